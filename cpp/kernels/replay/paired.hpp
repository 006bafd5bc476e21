// Two transitions as one. A rule that reads it works out both errors, side by side in one vector.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Transition>
struct Paired : Transition {
  Both<u64> next_state;
  Both<decltype(Transition::x)> x, next;
  Two reward, discount, ratio;

  TDLAB_INLINE Paired(const Transition& a, const Transition& b)
      : Transition(a),
        next_state{a.next_state, b.next_state},
        x{a.x, b.x},
        next{a.next, b.next},
        reward{a.reward, b.reward},
        discount{a.discount, b.discount},
        ratio{a.ratio, b.ratio} {}
};

}  // namespace tdlab::TDLAB_TARGET
