// Algorithm 1 of Liu and Olshevsky (2020): projected TD(0), and the mean reward beside it.
// The metrics and `Result.values` apply the adjustment.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct MeanAdjustedTD {
  static constexpr Needs kNeeds{.sum = When::always};
  double total, lost, count;  // a compensated sum, accurate at any horizon

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.observed("reward_total", total);
    field.observed("reward_lost", lost);
    field.observed("reward_count", count);
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    memory.add(w, alpha * delta, t.x);
    const double before = total;
    total += t.reward;
    count += 1;
    lost += t.reward - (total - before);
  }

  Real reward_rate() const { return (total + lost) / max(count, 1); }
};

Kernel kernel_mean_adjusted_td(const Setup& setup) { return select<MeanAdjustedTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
