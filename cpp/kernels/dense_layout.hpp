// Weight operations for dense features. With one setting, the lanes hold eight features; in a
// sweep they hold eight settings and each feature is broadcast.
#pragma once

#include "kernels/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// kCells is the vectors' length when it is known at compile time, else 0.
template <class Real, Kept kKept, int kCells = 0>
class DenseLayout : public Vectors<Wide, kKept> {
  using Base = Vectors<Wide, kKept>;
  using Base::cells;
  static constexpr bool kSweep = kSame<Real, Wide>;

 public:
  using Row = const double*;
  static constexpr bool kLazy = false;

  TDLAB_INLINE void fields(auto& field, const Matrix& features) {
    features_ = features.values;
    stride_ = vectors_for(features.n_columns) * kLanes;
    Base::fields(field, kSweep ? features.n_columns : vectors_for(features.n_columns));
    if (kKept.extras) field.value("squared_norm", squared_norm_);
  }
  TDLAB_INLINE void start() {}

  TDLAB_INLINE Row row(u64 state) const {
    return features_ + state * (kCells && !kSweep ? kCells * kLanes : stride_);
  }
  TDLAB_INLINE void prefetch(u64 state) const {
    for (i64 i = 0; i < lesser(stride_, 8 * kLanes); i += kLanes)
      __builtin_prefetch(row(state) + i);
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex>, auto direction) const {
    return total(accumulate(size(), [&](i64 i, const Wide& sofar) {
      return mul_add(cells[kIndex][i], entry(direction, i), sofar);
    }));
  }

  // w . (discount * next - x)
  TDLAB_INLINE Real difference(Row x, double discount, Row next) const {
    return total(accumulate(size(), [&](i64 i, const Wide& sofar) {
      return mul_add(cells[kWeights][i], mul_add(discount, entry(next, i), -entry(x, i)), sofar);
    }));
  }

  TDLAB_INLINE void trace(const Real& decay, Row x, auto merge) {
    const i64 n = size();
    _Pragma("GCC unroll 4") for (i64 i = 0; i < n; ++i) {
      cells[kTrace][i] = merge(decay * cells[kTrace][i], entry(x, i));
    }
  }

  // One pass serves every vector that moves along the direction.
  template <int... kIndex>
  TDLAB_INLINE void add(auto direction, const Gain<kIndex, Real>... gain) {
    constexpr bool measured = kKept.extras && ((kIndex == kWeights) || ...);
    const Wide squares = accumulate(size(), [&](i64 i, const Wide& sofar) {
      const Wide along = entry(direction, i);
      const Wide moved[] = {mul_add(gain.amount, along, cells[kIndex][i])...};
      int k = 0;
      ((cells[kIndex][i] = moved[k++]), ...);
      return mul_add(moved[0], moved[0], sofar);
    });
    if (measured) squared_norm_ = total(squares);
  }

  TDLAB_INLINE Real squared_norm() const { return squared_norm_; }
  TDLAB_INLINE void rescale(int index, const Real& factor) {
    const Wide squares = Base::multiply(index, factor);
    if (index == kWeights) squared_norm_ = total(squares);
  }
  TDLAB_INLINE Wide cell(int index, i64 i) const { return cells[index][i]; }

 private:
  TDLAB_INLINE i64 size() const { return kCells ? kCells : Base::n_cells; }
  TDLAB_INLINE static Wide entry(Row x, i64 i) { return kSweep ? x[i] : Wide::at(x + i * kLanes); }
  template <int kIndex>
  TDLAB_INLINE Wide entry(Named<kIndex>, i64 i) const {
    return cells[kIndex][i];
  }
  TDLAB_INLINE static Real total(const Wide& x) {
    if constexpr (kSweep) {
      return x;
    } else {
      return sum(x);
    }
  }

  const double* features_;
  i64 stride_;
  Real squared_norm_;
};

}  // namespace tdlab::TDLAB_TARGET
