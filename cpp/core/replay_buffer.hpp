// The kernels' ring and draws, over whole transitions, for use in a caller's own loop.
#pragma once

#include "core/buffer.hpp"
#include "core/require.hpp"
#include "kernels/replay/ring.hpp"

namespace tdlab {

struct Stored {
  i64 state, next_state;
  double reward, discount, ratio;
};

struct ReplayBuffer {
  baseline::Ring ring;
  Stream stream;
  Buffer<Stored> entries;

  ReplayBuffer(u32 capacity, u64 seed) : ring{capacity, 0, 0}, entries(capacity) {
    require(capacity > 0, "the capacity must be positive");
    baseline::seed(stream, baseline::run_key(seed, 0), baseline::Purpose::replay);
  }

  void add(const Stored& transition) { entries[ring.push()] = transition; }

  // Calls take(i, transition) for each of n uniform draws with replacement.
  void sample(i64 n, auto take) {
    require(ring.size > 0, "cannot sample from an empty ReplayBuffer; add a transition first");
    u32 slots[kBlock];
    for (i64 first = 0; first < n; first += kBlock) {
      const i64 count = baseline::lesser(kBlock, n - first);
      baseline::draw_slots(stream, ring.size, count, slots);
      for (i64 i = 0; i < count; ++i) take(first + i, entries[slots[i]]);
    }
  }
};

}  // namespace tdlab
