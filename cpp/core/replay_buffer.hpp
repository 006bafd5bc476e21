// The kernels' ring and draws, over whole transitions, for use in a caller's own loop.
#pragma once

#include "core/buffer.hpp"
#include "core/require.hpp"
#include "kernels/replay/priorities.hpp"
#include "kernels/replay/slots.hpp"

namespace tdlab {

struct Stored {
  i64 state, action, next_state;
  double reward, discount, ratio;
};

struct ReplayBuffer {
  baseline::Ring ring;
  Stream stream;
  Buffer<Stored> entries;

  Scheme scheme;
  Buffer<double> sums;
  baseline::Priorities priorities;
  baseline::Uniforms uniform;
  bool has_actions = false;

  ReplayBuffer(u32 capacity, u64 seed, Scheme scheme, double exponent, double correction)
      : ring{capacity, 0, 0},
        entries(capacity),
        scheme(scheme),
        sums(is_prioritized() ? 2 * baseline::Priorities::leaves_for(capacity) : 0),
        priorities{sums.data(), sums.size() / 2, exponent, correction, 0},
        uniform{baseline::run_key(seed, 0), 0} {
    require(capacity > 0, "the capacity must be positive");
    baseline::seed(stream, baseline::run_key(seed, 0), baseline::Purpose::replay);
  }

  bool is_prioritized() const { return scheme == Scheme::prioritized; }

  void add(const Stored& transition) {
    const u32 slot = ring.push();
    entries[slot] = transition;
    has_actions |= transition.action >= 0;
    if (is_prioritized()) priorities.admit(slot);
  }

  // Draws n slots with replacement. Both arrays have room for whole_draws(n); only priorities
  // write the weights.
  void draw(i64 n, u32* slots, double* weights) {
    require(ring.size > 0, "cannot sample from an empty ReplayBuffer; add a transition first");
    if (is_prioritized()) return priorities.draw(n, uniform, slots, weights);
    for (i64 first = 0; first < n; first += kBlock) {
      baseline::draw_slots(stream, ring.size, baseline::lesser(kBlock, n - first), slots + first);
    }
    if (scheme == Scheme::combined) slots[0] = ring.newest();
  }
};

}  // namespace tdlab
