// What a rule reads and writes: w, h and z on any layout, with projection and averaging.
//
// Neither extra costs a pass of its own. The projection shrinks a scalar, w = scale * weights.
// The iterates' sum is clock * weights + sum, where `clock` totals the scales so far: an update
// takes its own past share out of `sum`, along the direction that it moves in anyway.
#pragma once

#include "kernels/weights/dense_layout.hpp"
#include "kernels/weights/lazy_layout.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Row>
struct Transition {
  u64 id, state;
  Row x, next;
  double reward, discount, ratio;
  double going;  // 0 where an episode ends, else 1

  // The discount that links this transition's trace to the next one's.
  TDLAB_INLINE double continuation() const { return going * discount; }
};

template <class Real, Kept kKept, class Layout>
class Memory {
 public:
  using Row = typename Layout::Row;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    layout_.fields(field, setup.features);
    if (kKept.helper) field.value("helper_scale", helper_scale_);
    if (!kKept.extras) return;
    // Short enough to keep the sum accurate, long enough to hide a pass over the weights.
    period_ = greater(1 << 16, 8 * setup.features.n_columns);
    field.value("radius", radius_);
    field.value("scale", scale_);
    field.value("inverse_scale", inverse_scale_);
    field.value("limit", limit_);
    field.value("minus_clock", minus_clock_);
    field.value("steps_to_bank", due_, period_ + 1);
  }

  TDLAB_INLINE void start() {
    layout_.start();
    scale_ = inverse_scale_ = helper_scale_ = 1.0;
    if constexpr (kKept.extras) bank();
  }

  TDLAB_INLINE Row row(u64 state) const { return layout_.row(state); }
  TDLAB_INLINE void expect(Row x) { layout_.expect(x); }
  TDLAB_INLINE void prefetch(u64 state) const { layout_.prefetch(state); }

  TDLAB_INLINE Real dot(Named<kWeights>, const Row& x) {
    return kKept.extras ? scale_ * layout_.dot(w, x) : layout_.dot(w, x);
  }
  TDLAB_INLINE Real dot(Named<kTrace>, const Row& x) { return layout_.dot(z, x); }
  TDLAB_INLINE Real dot(Named<kHelper>, const auto& direction) {
    if constexpr (!kKept.trace && kSame<decltype(direction), const Named<kTrace>&>) {
      return trace_gain_ * dot(h, trace_row_);
    } else {
      return helper_scale_ * layout_.dot(h, direction);
    }
  }

  // delta = reward + discount w.x' - w.x
  TDLAB_INLINE Real error(const auto& t) { return error(t, t.discount); }
  TDLAB_INLINE Real error(const auto& t, double discount) {
    const Real difference = layout_.difference(t.x, discount, t.next);
    return kKept.extras ? mul_add(scale_, difference, t.reward) : difference + t.reward;
  }

  // Steps the trace, z <- merge(decay, z, gain * x) entry by entry, where merge(d, z, 0) = d z.
  // Use the result once, as the new z's first direction. With lam = 0 no trace is kept: z is a
  // multiple of x.
  [[nodiscard]] TDLAB_INLINE auto trace(const Real& decay, const auto& gain, const Row& x,
                                        auto merge) {
    if constexpr (kKept.trace) {
      return layout_.trace(decay, gain, x, merge);
    } else {
      trace_gain_ = gain, trace_row_ = x;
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
      layout_.add(direction, Gain<kHelper, Real>{amount * (1.0 / helper_scale_)});
    } else if constexpr (kKept.extras) {
      layout_.add(direction, Gain<kWeights, Real>{amount * inverse_scale_},
                  Gain<kSum, Real>{amount * inverse_scale_ * minus_clock_});
    } else {
      layout_.add(direction, Gain<kWeights, Real>{amount});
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
      add(vector, a, first), add(vector, b, second);
    }
  }

  TDLAB_INLINE void multiply(Named<kHelper>, const Real& factor) {
    helper_scale_ *= factor;
    if (__builtin_expect(exceeds(0x1p-200, abs(helper_scale_)), false)) {
      layout_.rescale(kHelper, if_exceeds(0x1p-200, abs(helper_scale_), helper_scale_, 1.0));
      helper_scale_ = if_exceeds(0x1p-200, abs(helper_scale_), 1.0, helper_scale_);
    }
  }

  TDLAB_INLINE void begin_step() {
    if (kKept.extras) minus_clock_ -= scale_;
  }

  TDLAB_INLINE void end_step() {
    if constexpr (kKept.extras) {
      if (__builtin_expect(layout_.may_exceed(limit_), false)) {
        const Real squared_norm = layout_.squared_norm(), norm = sqrt(squared_norm);
        inverse_scale_ =
            if_exceeds(squared_norm, limit_ * limit_, norm * (1.0 / radius_), inverse_scale_);
        scale_ = if_exceeds(squared_norm, limit_ * limit_, radius_ / norm, scale_);
        limit_ = radius_ * inverse_scale_;
        if (exceeds(0x1p-8, scale_)) due_ = 0;
      }
      if (__builtin_expect(--due_ < 0, false)) bank();
    }
  }

  static constexpr bool kInPlace = !kKept.extras && !Layout::kLazy;

  // The weights, or with `steps` above zero the mean of that many iterates. Changes no state, so
  // checkpoints do not alter a run.
  TDLAB_INLINE const double* estimate(double steps, double* space) const {
    if (kInPlace) return layout_.stored_weights();
    auto* out = reinterpret_cast<decltype(layout_.cell(0, 0))*>(space);
    for (i64 i = 0; i < layout_.n_cells; ++i) {
      out[i] = layout_.cell(kWeights, i);
      if constexpr (kKept.extras) {
        out[i] =
            steps > 0 ? (layout_.cell(kSum, i) - minus_clock_ * out[i]) / steps : scale_ * out[i];
      }
    }
    return space;
  }

 private:
  // Moves the scale and the clock into the vectors, before either costs accuracy.
  TDLAB_INLINE void bank() {
    layout_.bank(-minus_clock_);
    layout_.rescale(kWeights, scale_);
    scale_ = inverse_scale_ = 1.0, minus_clock_ = 0.0, limit_ = radius_, due_ = period_;
  }

  Layout layout_;
  Real radius_, scale_, inverse_scale_, limit_, minus_clock_, helper_scale_, trace_gain_;
  Row trace_row_;
  i64 period_, due_;
};

}  // namespace tdlab::TDLAB_TARGET
