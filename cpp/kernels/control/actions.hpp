// The values of a state's actions. Row s * n + a of the features belongs to state s and action a.
#pragma once

#include "kernels/math/random.hpp"
#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// The place of the k-th set bit.
TDLAB_INLINE u64 nth_bit(u64 bits, u64 k) {
#if defined(__BMI2__)
  bits = _pdep_u64(u64(1) << k, bits);
#else
  for (; k > 0; --k) bits &= bits - 1;
#endif
  return __builtin_ctzll(bits);
}

class Actions {
 public:
  u64 n;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    n = setup.choices.n_actions;
    limits_ = setup.choices.limits;
    stride_ = setup.choices.limits_stride;
    field.scratch(space_, n + kFew);
  }

  // Calls visit(row) for each available action.
  TDLAB_INLINE void each(u64 state, auto visit) const {
    for (u64 a = 0; a < n; ++a) {
      if (limits_[state * stride_ + a] > 0) visit(state * n + a);
    }
  }

  template <class Real>
  TDLAB_INLINE Real best(const auto& memory, u64 state) const {
    if constexpr (kSame<Real, double>) {
      const auto values = [&](u64 first) TDLAB_LAMBDA { return some(memory, w, state, first); };
      Few top = capped(values(0), state, 0);
      for (u64 a = kFew; a < n; a += kFew) top = max(top, capped(values(a), state, a));
      return everywhere_max(top)[0];
    } else {
      Real top = -kInfinity;
      each(state, [&](u64 row) TDLAB_LAMBDA { top = max(top, memory.dot(w, memory.row(row))); });
      return top;
    }
  }

  // The values of kFew actions. Those past the last may be anything.
  TDLAB_INLINE Few some(const auto& memory, auto vector, u64 state, u64 first) const {
    if constexpr (requires { memory.neighbouring_dots(vector, memory.row(0), 0); }) {
      return memory.neighbouring_dots(vector, memory.row(state * n), first);
    } else {
      return few([&](int k) TDLAB_LAMBDA {
        return first + k < n ? memory.dot(vector, memory.row(state * n + first + k)) : 0;
      });
    }
  }

  // Uniform among the available actions if it explores, and else among those of greatest value.
  TDLAB_INLINE u64 choose(auto values, u64 state, bool explores, u64 word) const {
    const u64 any = -u64(explores);
    const auto candidates = [&](Few own, Few top, u64 first) TDLAB_LAMBDA {
      return (lanes_equal(own, top) | any) & lanes_positive(limits(state, first));
    };
    const Few head = capped(values(0), state, 0);
    if (n <= kFew) {
      const u64 bits = candidates(head, everywhere_max(head), 0);
      return nth_bit(bits, uniform_below(__builtin_popcountll(bits), word));
    }
    Few top = head;
    store(space_, head);
    for (u64 a = kFew; a < n; a += kFew) {
      const Few own = capped(values(a), state, a);
      store(space_ + a, own);
      top = max(top, own);
    }
    top = everywhere_max(top);
    const auto bits_from = [&](u64 first) TDLAB_LAMBDA {
      u64 bits = 0;
      for (u64 a = first; a < n && a < first + 64; a += kFew) {
        bits |= candidates(load<Few>(space_ + a), top, a) << (a - first);
      }
      return bits;
    };
    u64 bits = bits_from(0);
    u64 count = __builtin_popcountll(bits);
    for (u64 first = 64; first < n; first += 64) count += __builtin_popcountll(bits_from(first));
    u64 k = uniform_below(count, word);
    u64 first = 0;
    for (; k >= u64(__builtin_popcountll(bits)); bits = bits_from(first += 64)) {
      k -= __builtin_popcountll(bits);
    }
    return first + nth_bit(bits, k);
  }

 private:
  TDLAB_INLINE Few limits(u64 state, u64 first) const {
    return load<Few>(limits_ + state * stride_ + first);
  }
  // NaN becomes its limit too, so that a diverged learner still takes a real action.
  TDLAB_INLINE Few capped(Few values, u64 state, u64 first) const {
    return min(values, limits(state, first));
  }

  const double* limits_;
  u64 stride_;
  double* space_;
};

}  // namespace tdlab::TDLAB_TARGET
