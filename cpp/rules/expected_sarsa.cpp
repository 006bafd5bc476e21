// Expected Sarsa (van Seijen et al., 2009), for the epsilon-greedy policy or for the behaviour.
#include "kernels/control/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct ExpectedSarsa {
  static constexpr Needs kNeeds{.sum = When::never};
  Real epsilon;
  double pace;  // of epsilon
  double follows_behavior;
  const double* behavior;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.setting("epsilon", epsilon);
    field.setting("follows_behavior", follows_behavior);
    behavior = setup.choices.behavior;
  }

  struct Seen {
    Real greedy_delta, shortfall;  // what exploring always would take off the target
  };
  TDLAB_INLINE Seen read(const auto& memory, const auto& t) const {
    Real best = -kInfinity;
    Real total = 0.0;
    double mass = 0;
    t.actions.each(t.next_state, [&](u64 row) TDLAB_LAMBDA {
      const Real value = memory.dot(w, memory.row(row));
      const double share = follows_behavior ? behavior[row] : 1;
      best = max(best, value);
      total = mul_add(share, value, total);
      mass += share;
    });
    return {mul_add(t.discount, best, t.reward - memory.dot(w, t.x)),
            t.discount * (best - total * (1 / mass))};
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, const Seen& seen, Real alpha, const auto&) {
    const Real exploring = if_exceeds(epsilon * pace, 1.0, 1.0, epsilon * pace);
    memory.add(w, alpha * mul_add(-exploring, seen.shortfall, seen.greedy_delta), t.x);
  }
};

Kernel kernel_expected_sarsa(const Setup& setup) { return select_control<ExpectedSarsa>(setup); }

}  // namespace tdlab::TDLAB_TARGET
