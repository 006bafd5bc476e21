// What a rule reads and writes: w, h and z on any layout, with projection and averaging.
//
// Neither extra costs a pass of its own. The projection shrinks a scalar, w = scale * weights.
// The iterates' sum is clock * weights + sum, where `clock` totals the scales so far: an update
// takes its own past share out of `sum`, along the direction that it moves in anyway.
#pragma once

#include "kernels/dense_layout.hpp"
#include "kernels/lazy_layout.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Row>
struct Transition {
  u32 id, state;
  Row x, next;
  double reward, discount, ratio;
  bool last;

  // The discount that links this transition's trace to the next one's.
  TDLAB_INLINE double continuation() const { return last ? 0 : discount; }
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
    bank_after_ = double(greater(1 << 16, 8 * setup.features.n_columns));
    field.value("radius", radius_);
    field.value("scale", scale_);
    field.value("inverse_scale", inverse_scale_);
    field.value("clock", clock_);
  }

  TDLAB_INLINE void start() {
    layout_.start();
    scale_ = inverse_scale_ = helper_scale_ = 1.0;
    if constexpr (kKept.extras) layout_.rescale(kWeights, 1.0);  // measures the initial weights
  }

  TDLAB_INLINE Row row(u32 state) const { return layout_.row(state); }
  TDLAB_INLINE void prefetch(u32 state) const { layout_.prefetch(state); }

  TDLAB_INLINE Real dot(Named<kWeights>, Row x) const { return scaled(layout_.dot(w, x)); }
  TDLAB_INLINE Real dot(Named<kTrace>, Row x) const { return layout_.dot(z, x); }
  TDLAB_INLINE Real dot(Named<kHelper>, Row x) const { return helper_scale_ * layout_.dot(h, x); }
  TDLAB_INLINE Real dot(Named<kHelper>, Named<kTrace>) const {
    if constexpr (kKept.trace) {
      return helper_scale_ * layout_.dot(h, z);
    } else {
      return trace_gain_ * dot(h, trace_row_);
    }
  }

  // delta = reward + discount w.x' - w.x
  TDLAB_INLINE Real error(const Transition<Row>& t) const {
    return scaled(layout_.difference(t.x, t.discount, t.next)) + t.reward;
  }

  // z <- merge(decay * z, x) entry by entry, where merge(a, 0) = a. With lam = 0 no trace is kept:
  // z is a multiple of x.
  TDLAB_INLINE void trace(const Real& decay, Row x, auto merge) {
    if constexpr (kKept.trace) {
      layout_.trace(decay, x, merge);
    } else {
      trace_gain_ = merge(Real(-0.0), Real(1.0)), trace_row_ = x;
    }
  }

  // z <- decay * z + gain * x
  TDLAB_INLINE void accumulate(const Real& decay, const Real& gain, Row x) {
    trace(decay, x, [&](const auto& decayed, const auto& entry) { return decayed + gain * entry; });
  }

  // vector += amount * direction, where the direction is a row or z.
  template <int kIndex, class Direction>
  TDLAB_INLINE void add(Named<kIndex> vector, const Real& amount, Direction direction) {
    if constexpr (!kKept.trace && kSame<Direction, Named<kTrace>>) {
      add(vector, amount * trace_gain_, trace_row_);
    } else if constexpr (kIndex == kHelper) {
      layout_.add(direction, Gain<kHelper, Real>{amount / helper_scale_});
    } else if constexpr (kKept.extras) {
      layout_.add(direction, Gain<kWeights, Real>{amount * inverse_scale_},
                  Gain<kSum, Real>{amount * (inverse_scale_ * -clock_)});
    } else {
      layout_.add(direction, Gain<kWeights, Real>{amount});
    }
  }

  TDLAB_INLINE void multiply(Named<kHelper>, const Real& factor) {
    helper_scale_ *= factor;
    if (__builtin_expect(exceeds(0x1p-200, abs(helper_scale_)), false)) {
      layout_.rescale(kHelper, helper_scale_);
      helper_scale_ = 1.0;
    }
  }

  TDLAB_INLINE void begin_step() {
    if (kKept.extras) clock_ += scale_;
  }

  TDLAB_INLINE void end_step() {
    if constexpr (kKept.extras) {
      const Real squared_norm = layout_.squared_norm() * (scale_ * scale_);
      bool due = exceeds(clock_, bank_after_);
      if (exceeds(squared_norm, radius_ * radius_)) {
        const Real excess = max(sqrt(squared_norm) / radius_, 1.0);
        inverse_scale_ *= excess;
        scale_ = 1.0 / inverse_scale_;
        due |= exceeds(inverse_scale_, 0x1p8);
      }
      if (__builtin_expect(due, false)) {
        layout_.bank(clock_);
        layout_.rescale(kWeights, scale_);
        scale_ = inverse_scale_ = 1.0, clock_ = 0.0;
      }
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
        out[i] = steps > 0 ? (clock_ * out[i] + layout_.cell(kSum, i)) / steps : scale_ * out[i];
      }
    }
    return space;
  }

 private:
  TDLAB_INLINE Real scaled(const Real& x) const { return kKept.extras ? scale_ * x : x; }

  Layout layout_;
  Real radius_, scale_, inverse_scale_, clock_, helper_scale_, trace_gain_;
  Row trace_row_;
  double bank_after_;
};

}  // namespace tdlab::TDLAB_TARGET
