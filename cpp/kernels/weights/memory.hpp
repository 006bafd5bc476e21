// What a rule reads and writes: w, h and z on any layout. The layout projects and averages.
#pragma once

#include "kernels/weights/dense_layout.hpp"
#include "kernels/weights/lazy_layout.hpp"
#include "kernels/weights/scaled_layout.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Row>
struct Transition {
  u64 id, state, next_state;  // in control, `state` is the pair's row
  Row x, next;
  double reward, discount, ratio;
  double going;  // 0 where an episode ends, else 1

  // The discount that links this transition's trace to the next one's.
  TDLAB_INLINE double continuation() const { return going * discount; }
};

template <class Real, Kept kKept, class Layout>
class Memory : public Layout {
 public:
  using Row = typename Layout::Row;
  static constexpr bool kSummed = kKept.sum;
  // Whether the named fields are current only once settled.
  static constexpr bool kLags = kKept.sum || kKept.helper || Layout::kLags;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    Layout::fields(field, setup);
    if (kKept.helper) field.working(helper_scale_);
  }

  TDLAB_INLINE void start(const Position& position) {
    Layout::start(position);
    helper_scale_ = 1.0;
  }

  TDLAB_INLINE void settle() {
    Layout::settle();
    if constexpr (kKept.helper) Layout::rescale(kHelper, helper_scale_);
    helper_scale_ = 1.0;
  }

  template <int kIndex>
  TDLAB_INLINE auto dot(Named<kIndex> vector, const auto& x) const {
    return kIndex == kHelper ? helper_scale_ * Layout::dot(vector, x) : Layout::dot(vector, x);
  }
  // h . (decay * z + more), given h . more
  TDLAB_INLINE Real helper_dot_next_trace(const Real& decay, const Real& more) const {
    if constexpr (kKept.trace) return mul_add(decay * helper_scale_, Layout::dot(h, z), more);
    return more;
  }

  // Steps the trace, z <- merge(decay, z, gain * x) entry by entry, where merge(d, z, 0) = d z.
  // Use the result once, as the new z's first direction. With lam = 0 no trace is kept: z is a
  // multiple of x.
  [[nodiscard]] TDLAB_INLINE auto trace(const Real& decay, const auto& gain, const Row& x,
                                        auto merge) {
    if constexpr (kKept.trace) {
      return Layout::trace(decay, gain, x, merge);
    } else {
      trace_gain_ = gain;
      trace_row_ = x;
      return z;
    }
  }

  // z <- decay * z + gain * x
  [[nodiscard]] TDLAB_INLINE auto trace(const Real& decay, const auto& gain, const Row& x) {
    return trace(decay, gain, x,
                 [](const auto& decay, const auto& old, const auto& gained)
                     TDLAB_LAMBDA { return mul_add(decay, old, gained); });
  }

  // vector += amount * direction, where the direction is a row or z.
  template <int kIndex, class Direction>
  TDLAB_INLINE void add(Named<kIndex> vector, const Real& amount, const Direction& direction) {
    if constexpr (!kKept.trace && kSame<Direction, Named<kTrace>>) {
      add(vector, amount * trace_gain_, trace_row_);
    } else if constexpr (kIndex == kHelper) {
      Layout::add(direction, Gain<kHelper, Real>{amount * (1.0 / helper_scale_)});
    } else {
      Layout::add(direction, Gain<kWeights, Real>{amount});
    }
  }

  // vector += a * first + b * second; for dense features, in one pass.
  template <int kIndex, class First>
  TDLAB_INLINE void add(Named<kIndex> vector, const Real& a, const First& first, const Real& b,
                        const Row& second) {
    if constexpr (!kKept.trace && kSame<First, Named<kTrace>>) {
      add(vector, a * trace_gain_, trace_row_, b, second);
    } else if constexpr (kSame<Row, const double*>) {
      add(vector, 1.0, Mix<Real, First>{a, b, first, second});
    } else {
      add(vector, a, first);
      add(vector, b, second);
    }
  }

  TDLAB_INLINE void multiply(Named<kHelper>, const Real& factor) {
    helper_scale_ *= factor;
    if (__builtin_expect(exceeds(kLeastHelperScale, abs(helper_scale_)), false)) {
      Layout::catch_up();
      Layout::rescale(kHelper, helper_scale_);
      helper_scale_ = 1.0;
    }
  }

 private:
  static constexpr double kLeastHelperScale = 0x1p-200;  // far from overflowing the stored helper

  Real helper_scale_, trace_gain_;
  Row trace_row_;
};

}  // namespace tdlab::TDLAB_TARGET
