// Weight operations for tables and sparse features, without a trace: each costs the non-zeros.
#pragma once

#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// sofar + a * x. A table's x is the constant 1, which needs no product.
template <class Real>
TDLAB_INLINE Real plus_product(const Real& sofar, const Real& a, double x) {
  return __builtin_constant_p(x) && x == 1 ? sofar + a : mul_add(a, x, sofar);
}

// x . v, for the v that start at `vector` and at the next few places. It reads past their end.
TDLAB_INLINE Few neighbours_in(const double* vector, const auto& x) {
  Few total = -Few{};
  x.each([&](u64 i, double value) TDLAB_LAMBDA { total += value * load<Few>(vector + i); });
  return total;
}

template <class Real, Kept kKept, class RowType>
class SparseLayout : public Vectors<Real, kKept> {
 protected:
  using Base = Vectors<Real, kKept>;
  using Base::cells;

 public:
  using Row = RowType;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    features_ = setup.features;
    const i64 n = features_.n_columns;
    Base::fields(field, setup, n, vectors_for(n) * kLanes);
  }
  TDLAB_INLINE void start(const Position&) {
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

  TDLAB_INLINE Two dot(auto vector, Both<Row> rows) const {
    return Two{dot(vector, rows.first), dot(vector, rows.second)};
  }

  // With x moved along by `shift` columns, and by the next few.
  template <int kIndex>
  TDLAB_INLINE Few neighbouring_dots(Named<kIndex>, Row x, u64 shift) const
    requires kSame<Real, double>
  {
    return neighbours_in(cells[kIndex] + shift, x);
  }

  TDLAB_INLINE auto difference(auto x, auto discount, auto next) const {
    return mul_add(discount, dot(w, next), -dot(w, x));
  }

  // delta = reward + discount w . x' - w . x
  TDLAB_INLINE auto error(const auto& t, auto discount) const {
    return difference(t.x, discount, t.next) + t.reward;
  }

  template <int... kIndex>
  TDLAB_INLINE void add(Row x, const Gain<kIndex, Real>... gain) {
    x.each([&](u64 i, double value)
               TDLAB_LAMBDA { (add_at<kIndex>(i, gain.amount * value), ...); });
  }

  TDLAB_INLINE void write_estimate(double, double* space) const {
    Real* to = reinterpret_cast<Real*>(space);
    const Real* from = cells[kWeights];
    const i64 n = Base::n_cells;
    i64 i = 0;
    if constexpr (kSame<Real, double>) {
      for (; i + kLanes <= n; i += kLanes) Wide::at(from + i).put(to + i);
    }
    for (; i < n; ++i) to[i] = from[i];
  }

  // sum += share * w, and then w *= factor.
  TDLAB_INLINE void fold(const Real& share, const Real& factor) {
    constexpr bool sweep = kSame<Real, Wide>;
    double* weights = reinterpret_cast<double*>(cells[kWeights]);
    double* totals = reinterpret_cast<double*>(cells[kSum]);
    const i64 n = sweep ? Base::n_cells : vectors_for(Base::n_cells);
    const Wide squares = accumulate(n, [&](i64 i, const Wide& sofar) TDLAB_LAMBDA {
      const Wide before = Wide::at(weights + i * kLanes);
      const Wide after = factor * before;
      mul_add(share, before, Wide::at(totals + i * kLanes)).put(totals + i * kLanes);
      after.put(weights + i * kLanes);
      return mul_add(after, after, sofar);
    });
    if constexpr (sweep) {
      squared_norm_ = squares;
    } else {
      squared_norm_ = sum(squares);
    }
  }
  TDLAB_INLINE void rescale(int index, const Real& factor) {
    for (i64 i = 0; i < Base::n_cells; ++i) cells[index][i] *= factor;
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
  Real squared_norm_ = 0.0;  // kept up to date by each change, and recomputed now and then

 private:
  template <int kIndex>
  TDLAB_INLINE void add_at(u64 i, const Real& change) {
    const Real old = cells[kIndex][i];
    const Real moved = cells[kIndex][i] = old + change;
    if (kKept.sum && kIndex == kWeights) {
      squared_norm_ = mul_add(change, old + moved, squared_norm_);
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
