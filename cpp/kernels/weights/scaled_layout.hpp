// Projection and averaging for a sparse layout, at the cost of the non-zeros.
//
// The projection shrinks a scalar, w = scale * weights. The iterates' sum is clock * weights + sum,
// where `clock` totals the scales so far: an update takes its own past share out of `sum`, along
// the direction that it moves in anyway.
#pragma once

#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// Without kProjects it gives the same bits for an infinite radius, sooner.
template <class Real, class Layout, bool kProjects = true>
class ScaledLayout : public Layout {
 public:
  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    Layout::fields(field, setup);
    Real unused = 0.0;  // so that the compiler drops the norm's upkeep
    field.working(kProjects ? Layout::squared_norm_ : unused);
    field.setting("radius", radius_);
    field.setting("average_from", average_from_);
    field.working(scale_);
    field.working(inverse_scale_);
    field.working(squared_limit_);
    field.working(minus_clock_);
    if (field.kLoads) minus_counting_ = if_exceeds(average_from_, field.steps(), 0.0, -1.0);
  }

  TDLAB_INLINE void start(const Position& position) {
    Layout::start(position);
    restart_clock(1.0);
  }

  TDLAB_INLINE void settle() {
    Layout::fold(-minus_clock_, scale_);
    Layout::settle();
    restart_clock(1.0);
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex> vector, const auto& x) const {
    return kIndex == kWeights ? scale_ * Layout::dot(vector, x) : Layout::dot(vector, x);
  }
  TDLAB_INLINE Real error(const auto& t, double discount) const {
    return mul_add(kProjects ? scale_ : 1.0, Layout::difference(t.x, discount, t.next), t.reward);
  }

  TDLAB_INLINE void add(const auto& direction, const Gain<kWeights, Real>& gain) {
    const Real stored = kProjects ? gain.amount * inverse_scale_ : gain.amount;
    Layout::add(direction, Gain<kWeights, Real>{stored}, Gain<kSum, Real>{stored * minus_clock_});
  }
  TDLAB_INLINE void add(const auto& direction, const Gain<kHelper, Real>& gain) {
    Layout::add(direction, gain);
  }

  TDLAB_INLINE void begin_step() {
    minus_clock_ = mul_add(minus_counting_, kProjects ? scale_ : 1.0, minus_clock_);
  }

  TDLAB_INLINE void end_step() {
    if (!kProjects) return;
    const Real squared_norm = Layout::squared_norm_;
    if (__builtin_expect(!exceeds(squared_norm, squared_limit_), true)) return;
    const Real norm = sqrt(squared_norm);
    const auto if_outside = [&](const Real& yes, const Real& no) TDLAB_LAMBDA {
      return if_exceeds(squared_norm, squared_limit_, yes, no);
    };
    inverse_scale_ = if_outside(norm * (1.0 / radius_), inverse_scale_);
    scale_ = if_outside(radius_ / norm, scale_);
    squared_limit_ = if_outside(squared_norm, squared_limit_);
    const Real least = if_exceeds(0.0, minus_counting_, kLeastAveragedScale, kLeastScale);
    if (exceeds(least, scale_)) fold_lanes_below(kJoining * least);
  }

  TDLAB_INLINE void write_estimate(double steps, double* space) const {
    Real* out = reinterpret_cast<Real*>(space);
    const Real of_sum = if_exceeds(steps, average_from_, 1.0 / (steps - average_from_), 0.0);
    const Real of_weights = if_exceeds(steps, average_from_, -minus_clock_ * of_sum, scale_);
    for (i64 i = 0, n = Layout::n_cells; i < n; ++i) {
      out[i] = mul_add(of_sum, Layout::cell(kSum, i), of_weights * Layout::cell(kWeights, i));
    }
  }

 private:
  static constexpr double kLeastScale = 0x1p-200;        // far from overflowing the squared norm
  static constexpr double kLeastAveragedScale = 0x1p-8;  // the sum loses as many bits to it
  static constexpr double kJoining = 16;  // lanes this near to their least scale fold together

  TDLAB_INLINE void restart_clock(const Real& scale) {
    scale_ = scale;
    inverse_scale_ = 1.0 / scale;
    minus_clock_ = 0.0;
    squared_limit_ = radius_ * inverse_scale_ * (radius_ * inverse_scale_);
  }

  // Moves the scale and the clock into the vectors.
  TDLAB_INLINE void fold_lanes_below(const Real& bound) {
    const Real other_clocks = if_exceeds(bound, scale_, 0.0, minus_clock_);
    Layout::fold(other_clocks - minus_clock_, if_exceeds(bound, scale_, scale_, 1.0));
    restart_clock(if_exceeds(bound, scale_, 1.0, scale_));
    minus_clock_ = other_clocks;
  }

  Real radius_, scale_, inverse_scale_, squared_limit_;
  Real average_from_, minus_clock_;
  Real minus_counting_;  // -1 once the average has begun, else 0; the core pauses when it begins
};

}  // namespace tdlab::TDLAB_TARGET
