// Draws slots in proportion to their priorities (Schaul et al., 2016), from a tree of sums.
// A batch goes through the tree level by level, so that its waits overlap.
#pragma once

#include "kernels/math/binomial.hpp"
#include "kernels/math/decay.hpp"

namespace tdlab::TDLAB_TARGET {

struct Priorities {
  static constexpr double kLeastError = 1e-6;

  // Slot s is node n_leaves + s. Node i's children are the four from 4 i on, except that the root,
  // node 1, may have just 2 and 3.
  double* sums;
  u64 n_leaves;
  double exponent, correction;  // the paper's alpha and beta
  double largest;               // so far; 0 stands for the first, 1

  static u64 leaves_for(u64 capacity) {
    return capacity > 1 ? u64(2) << (63 - __builtin_clzll(capacity - 1)) : 1;
  }

  void add_up() {
    for (u64 width = n_leaves / 4; width > 0; width /= 4) add_up_level(width);
    add_up_short_root();
  }

  void admit(u32 slot) {
    sums[n_leaves + slot] = max(largest, 1);
    add_up_above(1, &slot);
  }

  // Both arrays have room for n, in whole vectors. The largest weight is 1.
  void draw(i64 n, Uniforms& uniform, u32* __restrict slots, double* __restrict weights) const {
    for (i64 i = 0; i < n; ++i) {
      slots[i] = 1;
      weights[i] = uniform() * sums[1];
    }
    if (has_short_root()) descend<2>(n, slots, weights);
    for (u64 width = n_leaves / 4; width > 0; width /= 4) descend<4>(n, slots, weights);
    double least = kInfinity;
    for (i64 i = 0; i < n; ++i) {
      weights[i] = sums[slots[i]];
      least = min(weights[i], least);
      slots[i] -= u32(n_leaves);
    }
    for (i64 i = 0; i < n; i += kLanes)
      pow(Wide::at(weights + i) / least, -correction).put(weights + i);
  }

  // Overwrites the errors, which have room for whole vectors.
  void update(i64 n, const u32* slots, double* __restrict errors) {
    for (i64 i = 0; i < n; i += kLanes)
      pow(abs(Wide::at(errors + i)) + kLeastError, exponent).put(errors + i);
    double top = largest;
    for (i64 i = 0; i < n; ++i) {
      sums[n_leaves + slots[i]] = errors[i];
      top = max(errors[i], top);
    }
    largest = top;
    add_up_above(n, slots);
  }

 private:
  TDLAB_INLINE bool has_short_root() const { return __builtin_ctzll(n_leaves) % 2; }

  TDLAB_INLINE void add_up(u64 node) {
    const double* children = sums + 4 * node;
    sums[node] = (children[0] + children[1]) + (children[2] + children[3]);
  }
  TDLAB_INLINE void add_up_level(u64 width) {
    for (u64 node = width; node < 2 * width; ++node) add_up(node);
  }
  TDLAB_INLINE void add_up_short_root() {
    if (has_short_root()) sums[1] = sums[2] + sums[3];
  }
  TDLAB_INLINE void add_up_above(i64 n, const u32* slots) {
    for (int shift = 2; const i64 width = n_leaves >> shift; shift += 2) {
      if (width <= n) {
        add_up_level(width);
      } else {
        for (i64 i = 0; i < n; ++i) add_up(width + (u64(slots[i]) >> shift));
      }
    }
    add_up_short_root();
  }

  // A mass is held to its node's sum, so rounding never leads on into the empty slots.
  template <int kChildren>
  TDLAB_INLINE void descend(i64 n, u32* __restrict nodes, double* __restrict masses) const {
    for (i64 i = 0; i < n; ++i) {
      const u64 first = kChildren * u64(nodes[i]);
      double before[kChildren] = {0, sums[first]};
      u64 child = masses[i] > before[1];
      TDLAB_UNROLL for (int k = 2; k < kChildren; ++k) {
        before[k] = before[k - 1] + sums[first + k - 1];
        child += masses[i] > before[k];
      }
      nodes[i] = u32(first + child);
      masses[i] = min(masses[i] - before[child], sums[first + child]);
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
