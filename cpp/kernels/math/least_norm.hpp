// The least-norm least-squares solution of a square system, by two Gram-Schmidt passes.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

constexpr double kRounding = 1e-15;        // relative, in a few operations
constexpr double kSummedRounding = 1e-12;  // and in the sums of a long run

TDLAB_INLINE constexpr i64 least_norm_space(i64 n) { return (3 * n + 3) * vectors_for(n) * kLanes; }

// Pivoted modified Gram-Schmidt. Vector j of `count` becomes sum_k factors[k][j] basis[k], with
// the orthonormal basis[k] left in the place of vector order[k]. Returns the rank. A vector that
// keeps less than `tolerance` of its length is dependent, so no feature's scale matters.
inline i64 orthogonalize(double* vectors, i64 count, i64 stride, double tolerance, double* factors,
                         double* order, const bool* stop) {
  double* floors = order + stride;
  for (i64 j = 0; j < count; ++j) {
    floors[j] = tolerance * tolerance * dot(vectors + j * stride, vectors + j * stride, stride);
  }
  for (i64 rank = 0;; ++rank) {
    i64 pivot = -1;
    double longest = 0;
    for (i64 j = 0; j < count; ++j) {
      if (floors[j] == 0) continue;
      const double left = dot(vectors + j * stride, vectors + j * stride, stride);
      if (left <= floors[j]) floors[j] = 0;
      if (left > floors[j] && left > longest && floors[j] != 0) {
        longest = left;
        pivot = j;
      }
    }
    if (pivot < 0 || __atomic_load_n(stop, __ATOMIC_RELAXED)) return rank;
    double* basis = vectors + pivot * stride;
    double* factor = factors + rank * stride;
    __builtin_memset(factor, 0, stride * sizeof(double));
    order[rank] = double(pivot);
    floors[pivot] = 0;
    factor[pivot] = sqrt(longest);
    multiply(basis, 1 / factor[pivot], stride);
    for (i64 j = 0; j < count; ++j) {
      if (floors[j] == 0) continue;
      factor[j] = dot(basis, vectors + j * stride, stride);
      if (factor[j] != 0) add_scaled(vectors + j * stride, -factor[j], basis, stride);
    }
  }
}

// Solves (A + ridge U^2) x = b, given A's padded columns, for the x whose U x is least in norm. U
// is diagonal, with the `units` of x. First A = Q R, so R x = Q'b in the least squares sense; then
// R / U = L P with orthonormal rows P, whose span holds U x.
inline void least_norm(const double* columns, double ridge, const double* units, const double* b,
                       i64 n, double* space, double* x, const bool* stop) {
  const i64 stride = vectors_for(n) * kLanes;
  double* q = space;
  double* r = q + n * stride;
  double* l = r + n * stride;
  double* target = l + n * stride;
  double* order = target + stride;
  __builtin_memcpy(q, columns, n * stride * sizeof(double));
  for (i64 j = 0; j < n; ++j) q[j * stride + j] += ridge * units[j] * units[j];
  const i64 rank = orthogonalize(q, n, stride, kSummedRounding, r, order, stop);

  __builtin_memcpy(x, b, stride * sizeof(double));
  for (i64 k = 0; k < rank; ++k) {
    const double* basis = q + i64(order[k]) * stride;
    target[k] = dot(basis, x, stride);
    add_scaled(x, -target[k], basis, stride);
  }
  __builtin_memset(x, 0, stride * sizeof(double));
  if (rank == n) {
    for (i64 k = n - 1; k >= 0; --k) {
      const i64 j = i64(order[k]);
      x[j] = (target[k] - dot(r + k * stride, x, stride)) / r[k * stride + j];
    }
  } else {
    const auto divide = [&](double* row) {
      for (i64 j = 0; j < n; ++j) row[j] /= units[j];
    };
    for (i64 k = 0; k < rank; ++k) divide(r + k * stride);
    const i64 kept = orthogonalize(r, rank, stride, kRounding, l, order, stop);
    for (i64 k = 0; k < kept; ++k) {
      const i64 j = i64(order[k]);
      const double amount = target[j] / l[k * stride + j];
      add_scaled(target, -amount, l + k * stride, rank);
      add_scaled(x, amount, r + j * stride, stride);
    }
    divide(x);
  }
  // Statistics that overflowed must not pass for a singular system.
  for (i64 j = 0; j < n; ++j) x[j] += 0 * dot(columns + j * stride, b, stride);
}

}  // namespace tdlab::TDLAB_TARGET
