// Trajectories without a learner: the very ones that the runner's units see.
#pragma once

#include <algorithm>

#include "core/buffer.hpp"
#include "kernels/interface.hpp"

namespace tdlab {

// Calls emit(run - first_run, time, ids, n) for consecutive stretches of each run.
void sample(const Target& target, const Model& model, u64 seed, i64 first_run, i64 runs, i64 steps,
            auto emit) {
  Buffer<u32> items(std::min<i64>(runs, kMaxGroup) * kBlockStride);
  for (i64 first = 0; first < runs; first += kMaxGroup) {
    const int count = int(std::min<i64>(kMaxGroup, runs - first));
    Position positions[kMaxGroup];
    Cursor cursors[kMaxGroup] = {};
    for (int r = 0; r < count; ++r) {
      positions[r].time = positions[r].episode_start = 0;
      target.begin(model, seed, first_run + first + r, positions[r]);
      cursors[r].position = &positions[r];
      cursors[r].items = &items[r * kBlockStride + kWordsPerDraw];
    }
    for (i64 time = 0; time < steps; time += kBlock) {
      const i64 n = std::min<i64>(kBlock, steps - time);
      for (int r = 0; r < count; ++r) {
        positions[r].time = time;
        target.words(positions[r].stream, time, n, cursors[r].items);
      }
      target.walk(model, cursors, count, n);
      for (int r = 0; r < count; ++r) emit(first + r, time, cursors[r].items, n);
    }
  }
}

}  // namespace tdlab
