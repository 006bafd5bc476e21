// The work of one call: batches of learners that share a kernel, and what to record of them.
#pragma once

#include <span>
#include <vector>

#include "kernels/interface.hpp"

namespace tdlab {

// A unit is one run of one setting, or of eight when the setup has lanes. All its state is one
// record, which the caller owns and which starts with a Position.
struct Batch {
  Setup setup;
  Kernel kernel;
  Layout layout;
  std::byte* records;
  i64 n_units;
  const u32* form_of;  // [unit][lane][metric], indices into Plan::forms
  double* scores;      // [unit][lane][metric][checkpoint]
  double* weights;     // [unit][lane][feature], at the horizon; null if not wanted
  double* rates;       // [unit][lane]

  int lanes() const { return setup.lanes ? kLanes : 1; }
  Position& position(i64 unit) const {
    return *reinterpret_cast<Position*>(records + unit * layout.size);
  }
};

struct Plan {
  const Target* target;
  u64 seed;
  i64 horizon;  // where to stop, in steps or episodes
  bool by_episode;
  std::span<const i64> checkpoints;  // increasing, from where the units stand up to the horizon
  i64 n_metrics;
  std::vector<Form> forms;
};

// Finds the rule's kernel and the layout of its records. The caller fills in the rest.
Batch make_batch(const Target& target, const char* rule, const Setup& setup);

}  // namespace tdlab
