// Q-learning (Watkins, 1989).
#pragma once

#include "kernels/control/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct QLearning {
  static constexpr Needs kNeeds{.tuning = Tuning::hot};

  TDLAB_INLINE void fields(auto&, const Setup&) {}

  TDLAB_INLINE auto read(const auto& memory, const auto& t) const {
    const auto best = t.actions.template best<Real>(memory, t.next_state);
    return mul_add(t.discount, best, t.reward - memory.dot(w, t.x));
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    memory.add(w, alpha * delta, t.x);
  }
};

}  // namespace tdlab::TDLAB_TARGET
