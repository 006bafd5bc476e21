// Weight operations for dense features. With one setting, a cell holds eight features; in a sweep
// it holds eight settings, and each feature is broadcast.
#pragma once

#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// The next trace, z <- merge(decay, z, gain * x), worked out during the pass that first adds it.
template <class Real, class Gain, class Merge>
struct NextTrace {
  Real decay;
  Gain gain;
  const double* x;
  Merge merge;
};

// a * first + b * second
template <class Real, class First>
struct Mix {
  Real a, b;
  First first;
  const double* second;
};

// With kCells above 0, vectors have that many cells and the weights stay in registers.
template <class Real, Kept kKept, int kCells = 0>
class DenseLayout : public Vectors<Wide, kKept> {
  using Base = Vectors<Wide, kKept>;
  using Base::cells;
  static constexpr bool kSweep = kSame<Real, Wide>;

 public:
  using Row = const double*;
  static constexpr bool kLazy = false;

  TDLAB_INLINE void fields(auto& field, const Matrix& features) {
    features_ = features.values, longest_row_ = features.longest_row;
    upcoming_ = features_, n_features_ = features.n_columns;
    stride_ = vectors_for(features.n_columns) * kLanes;
    const i64 n_cells = kSweep ? n_features_ : stride_ / kLanes;
    Base::fields(field, n_features_, n_cells, kSweep ? stride_ : n_cells);
    TDLAB_UNROLL for (int i = 0; i < kCells; ++i) field.mirror(held_[i], cells[kWeights], i);
    if (kKept.sum) field.working(weights_reach_);
    if (kKept.sum && kKept.trace) field.working(trace_reach_);
  }
  TDLAB_INLINE void start() {
    weights_reach_ = __builtin_inf();
    if constexpr (kKept.sum && kKept.trace) trace_reach_ = sqrt(dot(z, z));
  }
  TDLAB_INLINE void settle() {}

  TDLAB_INLINE Row row(u64 state) const {
    return features_ + state * (kCells && !kSweep ? kCells * kLanes : stride_);
  }
  // The next update will fetch this row as it goes, while the load ports have time to spare.
  TDLAB_INLINE void expect(Row x) { upcoming_ = x; }
  TDLAB_INLINE void prefetch(u64 state) const {
    for (i64 i = 0; i < lesser(stride_, 8 * kLanes); i += kLanes)
      __builtin_prefetch(row(state) + i);
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex>, const auto& direction) const {
    return total(sum_over([&](i64 i, const Wide& sofar) TDLAB_LAMBDA {
      return mul_add(cell(kIndex, i), entry(direction, i), sofar);
    }));
  }

  // w . (discount * next - x)
  TDLAB_INLINE Real difference(Row x, double discount, Row next) const {
    if constexpr (kSweep) {  // two sums, so that each broadcast is a bare load
      return mul_add(discount, dot(w, next), -dot(w, x));
    } else {
      return total(sum_over([&](i64 i, const Wide& sofar) TDLAB_LAMBDA {
        return mul_add(cell(kWeights, i), mul_add(discount, entry(next, i), -entry(x, i)), sofar);
      }));
    }
  }

  template <class Gain, class Merge>
  TDLAB_INLINE auto trace(const Real& decay, const Gain& gain, Row x, Merge merge) {
    if (kKept.sum) trace_reach_ = mul_add(decay, trace_reach_, Real(abs(gain) * longest_row_));
    return NextTrace<Real, Gain, Merge>{decay, gain, x, merge};
  }

  // One pass serves the trace and every vector that moves along the direction. If the weights
  // move, they come first.
  template <int kFirst, int... kOther>
  TDLAB_INLINE void add(const auto& direction, const Gain<kFirst, Real> first,
                        const Gain<kOther, Real>... other) {
    each([&](i64 i) TDLAB_LAMBDA {
      if (!kCells && !kSweep) __builtin_prefetch(upcoming_ + i * kLanes);
      const Wide along = entry(direction, i);
      at(kFirst, i) = mul_add(first.amount, along, cell(kFirst, i));
      ((at(kOther, i) = mul_add(other.amount, along, cell(kOther, i))), ...);
    });
    if constexpr (kKept.sum && kFirst == kWeights) {
      weights_reach_ = mul_add(abs(first.amount), reach(direction), weights_reach_);
    }
  }

  // The triangle inequality bounds the norm almost for free, so it is measured only near the limit.
  TDLAB_INLINE bool may_exceed(const Real& norm) const { return exceeds(weights_reach_, norm); }
  TDLAB_INLINE Real squared_norm() {
    const Real squares = dot(w, w);
    weights_reach_ = sqrt(squares) * (1 + 1e-9);  // room for rounding
    return squares;
  }

  TDLAB_INLINE void bank(const Real& share) { add(w, Gain<kSum, Real>{share}); }
  TDLAB_INLINE void rescale(int index, const Real& factor) {
    each([&](i64 i) TDLAB_LAMBDA { at(index, i) *= factor; });
    if (index == kWeights) weights_reach_ = __builtin_inf();
  }
  // By constant indices, which leave the weights in their registers.
  TDLAB_INLINE void copy_weights(Wide* to) const {
    each([&](i64 i) TDLAB_LAMBDA {
      if (!kCells || i < Base::n_cells) to[i] = cell(kWeights, i);
    });
  }
  TDLAB_INLINE Wide cell(int index, i64 i) const {
    return kCells && index == kWeights ? held_[i] : cells[index][i];
  }

 private:
  TDLAB_INLINE Wide& at(int index, i64 i) {
    return kCells && index == kWeights ? held_[i] : cells[index][i];
  }

  TDLAB_INLINE void each(auto visit) const {
    if constexpr (kCells > 0) {
      TDLAB_UNROLL for (int i = 0; i < kCells; ++i) visit(i);
    } else {
      const i64 n = Base::n_cells;
      _Pragma("GCC unroll 2") for (i64 i = 0; i < n; ++i) visit(i);
    }
  }
  TDLAB_INLINE Wide sum_over(auto term) const {
    if constexpr (kCells == 0) return accumulate(Base::n_cells, term);
    Wide totals[2] = {-0.0, -0.0};
    each([&](int i) TDLAB_LAMBDA { totals[i % 2] = term(i, totals[i % 2]); });
    return totals[0] + totals[1];
  }
  TDLAB_INLINE Real total(const Wide& x) const {
    if constexpr (kSweep) {
      return x;
    } else {
      return sum(x, kCells == 1 ? n_features_ : kLanes);
    }
  }

  // A direction's i-th cell.
  TDLAB_INLINE static Wide entry(Row x, i64 i) { return kSweep ? x[i] : Wide::at(x + i * kLanes); }
  template <int kIndex>
  TDLAB_INLINE Wide entry(Named<kIndex>, i64 i) const {
    return cell(kIndex, i);
  }
  template <class Gain, class Merge>
  TDLAB_INLINE Wide entry(const NextTrace<Real, Gain, Merge>& next, i64 i) {
    Wide merged = next.merge(Wide(next.decay), cell(kTrace, i), next.gain * entry(next.x, i));
    at(kTrace, i) = merged;
    return merged;
  }

  template <class First>
  TDLAB_INLINE Wide entry(const Mix<Real, First>& mix, i64 i) {
    return mul_add(mix.a, entry(mix.first, i), mix.b * entry(mix.second, i));
  }

  // At least a direction's norm.
  TDLAB_INLINE Real reach(Row) const { return longest_row_; }
  TDLAB_INLINE Real reach(const auto&) const { return trace_reach_; }
  template <class First>
  TDLAB_INLINE Real reach(const Mix<Real, First>& mix) const {
    return abs(mix.a) * reach(mix.first) + abs(mix.b) * longest_row_;
  }

  Wide held_[kCells ? kCells : 1];
  const double* features_;
  const double* upcoming_;
  i64 n_features_, stride_;
  double longest_row_;
  Real weights_reach_, trace_reach_;  // at least the norms of w and of z
};

}  // namespace tdlab::TDLAB_TARGET
