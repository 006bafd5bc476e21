// Draws slots in proportion to their priorities (Schaul et al., 2016), from a tree of sums.
// A batch goes through the tree level by level, so that its waits overlap.
#pragma once

#include "kernels/math/binomial.hpp"
#include "kernels/math/decay.hpp"

namespace tdlab::TDLAB_TARGET {

struct Priorities {
  static constexpr double kLeastError = 1e-6;

  double* sums;  // node i's children are 2 i and 2 i + 1; slot s is node n_leaves + s
  u64 n_leaves;
  double exponent, correction;  // the paper's alpha and beta
  double largest;               // so far; 0 stands for the first, 1

  static u64 leaves_for(u64 capacity) {
    return capacity > 1 ? u64(2) << (63 - __builtin_clzll(capacity - 1)) : 1;
  }

  void add_up() {
    for (u64 node = n_leaves - 1; node > 0; --node)
      sums[node] = sums[2 * node] + sums[2 * node + 1];
  }

  void admit(u32 slot) {
    u64 node = n_leaves + slot;
    for (double sum = sums[node] = max(largest, 1); node > 1; sums[node /= 2] = sum)
      sum += sums[node ^ 1];
  }

  // Both arrays have room for n, in whole vectors. The largest weight is 1.
  void draw(i64 n, Uniforms& uniform, u32* __restrict slots, double* __restrict weights) const {
    for (i64 i = 0; i < n; ++i) {
      slots[i] = 1;
      weights[i] = uniform() * sums[1];
    }
    for (u64 width = 1; width < n_leaves; width *= 2) {
      for (i64 i = 0; i < n; ++i) {
        const double* children = sums + 2 * u64(slots[i]);
        const bool right = (weights[i] >= children[0]) & (children[1] > 0);  // never an empty slot
        weights[i] -= __builtin_bit_cast(double, load<u64>(children) & -u64(right));
        slots[i] = 2 * slots[i] + right;
      }
    }
    double least = kInfinity;
    for (i64 i = 0; i < n; ++i) {
      weights[i] = sums[slots[i]];
      least = weights[i] < least ? weights[i] : least;
      slots[i] -= u32(n_leaves);
    }
    for (i64 i = 0; i < n; i += kLanes)
      pow(Wide::at(weights + i) / least, -correction).put(weights + i);
  }

  // Overwrites the errors, which have room for whole vectors.
  void update(i64 n, const u32* slots, double* __restrict errors) {
    for (i64 i = 0; i < n; i += kLanes)
      pow(abs(Wide::at(errors + i)) + kLeastError, exponent).put(errors + i);
    for (i64 i = 0; i < n; ++i) {
      sums[n_leaves + slots[i]] = errors[i];
      largest = max(errors[i], largest);
    }
    for (int level = 1; n_leaves >> level; ++level) {
      for (i64 i = 0; i < n; ++i) {
        const u64 node = (n_leaves + slots[i]) >> level;
        sums[node] = sums[2 * node] + sums[2 * node + 1];
      }
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
