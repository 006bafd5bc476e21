// Weight operations for tables and sparse features, without a trace: each costs the non-zeros.
#pragma once

#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// sofar + a * x. A table's x is the constant 1, which needs no product.
template <class Real>
TDLAB_INLINE Real plus_product(const Real& sofar, const Real& a, double x) {
  return __builtin_constant_p(x) && x == 1 ? sofar + a : mul_add(a, x, sofar);
}

template <class Real, Kept kKept, class RowType>
class SparseLayout : public Vectors<Real, kKept> {
 protected:
  using Base = Vectors<Real, kKept>;
  using Base::cells;

 public:
  using Row = RowType;
  static constexpr bool kLazy = false;

  TDLAB_INLINE void fields(auto& field, const Matrix& features) {
    features_ = features;
    const i64 n = features.n_columns;
    Base::fields(field, n, n, vectors_for(n) * kLanes);
    if (kKept.sum) field.working(squared_norm_);
  }
  TDLAB_INLINE void start() {
    if (kKept.sum) squared_norm_ = product(kWeights, kWeights);
  }
  TDLAB_INLINE void settle() {}

  TDLAB_INLINE Row row(u64 state) const { return Row::of(features_, state); }
  TDLAB_INLINE void prefetch(u64 state) const {
    row(state).each([&](u64 i, double) TDLAB_LAMBDA {
      Base::each_learned([&](int index) TDLAB_LAMBDA { __builtin_prefetch(cells[index] + i); });
    });
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex>, Row x) const {
    Real total = -0.0;
    x.each([&](u64 i, double value)
               TDLAB_LAMBDA { total = plus_product(total, cells[kIndex][i], value); });
    return total;
  }

  TDLAB_INLINE Real difference(Row x, double discount, Row next) const {
    return mul_add(discount, dot(w, next), -dot(w, x));
  }

  template <int... kIndex>
  TDLAB_INLINE void add(Row x, const Gain<kIndex, Real>... gain) {
    x.each([&](u64 i, double value)
               TDLAB_LAMBDA { (add_at<kIndex>(i, gain.amount * value), ...); });
  }

  TDLAB_INLINE void copy_weights(Real* to) const {
    const Real* from = cells[kWeights];
    const i64 n = Base::n_cells;
    i64 i = 0;
    if constexpr (kSame<Real, double>) {
      for (; i + kLanes <= n; i += kLanes) Wide::at(from + i).put(to + i);
    }
    for (; i < n; ++i) to[i] = from[i];
  }

  TDLAB_INLINE bool may_exceed(const Real& norm) const {
    return exceeds(squared_norm_, norm * norm);
  }
  TDLAB_INLINE Real squared_norm() const { return squared_norm_; }
  TDLAB_INLINE void bank(const Real& share) {
    for (i64 i = 0; i < Base::n_cells; ++i) {
      cells[kSum][i] = mul_add(share, cells[kWeights][i], cells[kSum][i]);
    }
  }
  TDLAB_INLINE void rescale(int index, const Real& factor) {
    Real squares = 0.0;
    for (i64 i = 0; i < Base::n_cells; ++i) {
      const Real x = cells[index][i] = factor * cells[index][i];
      squares = mul_add(x, x, squares);
    }
    if (index == kWeights) squared_norm_ = squares;
  }
  TDLAB_INLINE Real cell(int index, i64 i) const { return cells[index][i]; }

 protected:
  TDLAB_INLINE Real product(int first, int second) const {
    Real total = 0.0;
    for (i64 i = 0; i < Base::n_cells; ++i)
      total = mul_add(cells[first][i], cells[second][i], total);
    return total;
  }

  Matrix features_;
  Real squared_norm_;  // kept up to date by each change, and recomputed by each rescaling

 private:
  template <int kIndex>
  TDLAB_INLINE void add_at(u64 i, const Real& change) {
    const Real old = cells[kIndex][i], moved = cells[kIndex][i] = old + change;
    if (kKept.sum && kIndex == kWeights) {
      squared_norm_ = mul_add(change, old + moved, squared_norm_);
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
