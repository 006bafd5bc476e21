// Differential TD for the average-reward setting (Wan, Naik and Sutton, 2021).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct DifferentialTD {
  static constexpr Needs kNeeds{};
  Real eta, rate;

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("eta", eta);
    field.learned("reward_rate", rate);
  }

  TDLAB_INLINE Real read(const auto& memory, const auto& t) const {
    return memory.error(t, 1.0) - rate;
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    const Real change = alpha * t.ratio * delta;
    memory.add(w, change, t.x);
    rate = mul_add(eta, change, rate);
  }

  Real reward_rate() const { return rate; }
};

Kernel kernel_differential_td(const Setup& setup) { return select<DifferentialTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
