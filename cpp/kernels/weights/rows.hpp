// The feature vector of a state, in each of the three storages.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

struct UnitRow {
  u64 index;

  TDLAB_INLINE static UnitRow of(const Matrix&, u64 state) { return {state}; }
  TDLAB_INLINE void each(auto visit) const { visit(index, 1.0); }
};

struct SparseRow {
  const u32* columns;
  const double* values;
  i64 size;

  TDLAB_INLINE static SparseRow of(const Matrix& matrix, u64 state) {
    const i64 first = matrix.offsets[state];
    return {matrix.columns + first, matrix.values + first, matrix.offsets[state + 1] - first};
  }
  TDLAB_INLINE void each(auto visit) const {
    for (i64 i = 0; i < size; ++i) visit(u64(columns[i]), values[i]);
  }
};

struct DenseRow {
  const double* values;
  i64 size;

  TDLAB_INLINE static DenseRow of(const Matrix& matrix, u64 state) {
    return {matrix.values + state * vectors_for(matrix.n_columns) * kLanes, matrix.n_columns};
  }
  TDLAB_INLINE void each(auto visit) const {
    for (i64 i = 0; i < size; ++i) visit(u64(i), values[i]);
  }
};

TDLAB_INLINE double dot(const auto& row, const double* to) {
  double total = -0.0;
  row.each([&](u64 i, double x) { total += x * to[i]; });
  return total;
}
TDLAB_INLINE double dot(const DenseRow& row, const double* to) {
  return dot(row.values, to, row.size);
}

TDLAB_INLINE void add_scaled(double* to, double gain, const auto& row) {
  row.each([&](u64 i, double x) { to[i] += gain * x; });
}
TDLAB_INLINE void add_scaled(double* to, double gain, const DenseRow& row) {
  add_scaled(to, gain, row.values, row.size);
}

// Calls use.operator()<Row>() with the matrix's kind of row.
TDLAB_INLINE auto with_rows(const Matrix& matrix, auto use) {
  if (matrix.storage == Storage::identity) return use.template operator()<UnitRow>();
  if (matrix.storage == Storage::sparse) return use.template operator()<SparseRow>();
  return use.template operator()<DenseRow>();
}

}  // namespace tdlab::TDLAB_TARGET
