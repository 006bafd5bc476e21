// What a rule reads and writes: w, h and z on any layout, with projection and averaging.
//
// Neither costs a pass of its own. The projection shrinks a scalar, w = scale * weights.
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
  static constexpr bool kSummed = kKept.sum;

  using Row = typename Layout::Row;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    layout_.fields(field, setup.features);
    if (kKept.helper) field.working(helper_scale_);
    if (!kKept.sum) return;
    field.setting("radius", radius_);
    field.setting("average_from", average_from_);
    field.working(scale_);
    field.working(inverse_scale_);
    field.working(limit_);
    field.working(minus_clock_);
    if (field.kLoads) minus_counting_ = if_exceeds(average_from_, field.steps(), 0.0, -1.0);
  }

  static constexpr bool kInPlace = !kKept.sum && !kKept.helper && !Layout::kLazy;
  static constexpr bool kLags = !kInPlace;  // the named fields are current only once settled

  TDLAB_INLINE void start() {
    layout_.start();
    helper_scale_ = 1.0;
    if constexpr (kKept.sum) restart_scale();
  }

  TDLAB_INLINE void settle() {
    layout_.settle();
    if constexpr (kKept.helper) layout_.rescale(kHelper, helper_scale_), helper_scale_ = 1.0;
    if constexpr (kKept.sum) {
      layout_.bank(-minus_clock_);
      layout_.rescale(kWeights, scale_);
      restart_scale();
    }
  }

  TDLAB_INLINE Row row(u64 state) const { return layout_.row(state); }
  TDLAB_INLINE void expect(Row x) { layout_.expect(x); }
  TDLAB_INLINE void prefetch(u64 state) const { layout_.prefetch(state); }

  TDLAB_INLINE Real dot(Named<kWeights>, const Row& x) const {
    return kKept.sum ? scale_ * layout_.dot(w, x) : layout_.dot(w, x);
  }
  TDLAB_INLINE Real dot(Named<kTrace>, const Row& x) const { return layout_.dot(z, x); }
  TDLAB_INLINE Real dot(Named<kHelper>, const Row& x) const {
    return helper_scale_ * layout_.dot(h, x);
  }
  // h . (decay * z + more), given h . more
  TDLAB_INLINE Real helper_dot_next_trace(const Real& decay, const Real& more) const {
    if constexpr (kKept.trace) return mul_add(decay * helper_scale_, layout_.dot(h, z), more);
    return more;
  }

  // delta = reward + discount w.x' - w.x
  TDLAB_INLINE Real error(const auto& t) const { return error(t, t.discount); }
  TDLAB_INLINE Real error(const auto& t, double discount) const {
    const Real difference = layout_.difference(t.x, discount, t.next);
    return kKept.sum ? mul_add(scale_, difference, t.reward) : difference + t.reward;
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
    } else if constexpr (kKept.sum) {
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
    if (__builtin_expect(exceeds(kLeastHelperScale, abs(helper_scale_)), false)) settle();
  }

  TDLAB_INLINE void begin_step() {
    if (kKept.sum) minus_clock_ = mul_add(minus_counting_, scale_, minus_clock_);
  }

  TDLAB_INLINE void end_step() {
    if constexpr (kKept.sum) {
      if (__builtin_expect(layout_.may_exceed(limit_), false)) {
        const Real squared_norm = layout_.squared_norm(), norm = sqrt(squared_norm);
        inverse_scale_ =
            if_exceeds(squared_norm, limit_ * limit_, norm * (1.0 / radius_), inverse_scale_);
        scale_ = if_exceeds(squared_norm, limit_ * limit_, radius_ / norm, scale_);
        limit_ = radius_ * inverse_scale_;
        if (exceeds(kLeastScale, scale_)) settle();
      }
    }
  }

  // The weights after this many steps, or the mean of the iterates from `average_from` on. It
  // changes no state, so checkpoints do not alter a run.
  TDLAB_INLINE void write_estimate(double steps, double* space) const {
    auto* out = reinterpret_cast<decltype(layout_.cell(0, 0))*>(space);
    const i64 n = layout_.n_cells;
    if constexpr (kKept.sum) {
      const Real of_sum = if_exceeds(steps, average_from_, 1.0 / (steps - average_from_), 0.0);
      const Real of_weights = if_exceeds(steps, average_from_, -minus_clock_ * of_sum, scale_);
      for (i64 i = 0; i < n; ++i) {
        out[i] = mul_add(of_sum, layout_.cell(kSum, i), of_weights * layout_.cell(kWeights, i));
      }
    } else if constexpr (Layout::kLazy) {
      for (i64 i = 0; i < n; ++i) out[i] = layout_.cell(kWeights, i);
    } else {
      layout_.copy_weights(out);
    }
  }

 private:
  static constexpr double kLeastScale = 0x1p-8;          // the sum loses as many bits to it
  static constexpr double kLeastHelperScale = 0x1p-200;  // far from overflowing the stored helper

  TDLAB_INLINE void restart_scale() {
    scale_ = inverse_scale_ = 1.0;
    minus_clock_ = 0.0;
    limit_ = radius_;
  }

  Layout layout_;
  Real radius_, scale_, inverse_scale_, limit_, helper_scale_, trace_gain_;
  Real average_from_, minus_clock_;
  Real minus_counting_;  // -1 once the average has begun, else 0; the core pauses when it begins
  Row trace_row_;
};

}  // namespace tdlab::TDLAB_TARGET
