// Takes a group of units to the horizon on one thread: draw a block, learn from it, record.
#pragma once

#include <atomic>

#include "core/batch.hpp"

namespace tdlab {

// Shared by a call's threads.
struct Signals {
  bool stop = false;         // accessed atomically; plain, so that kernels can read it too
  std::atomic<i64> done{0};  // steps or episodes, over all units

  bool stopped() const { return __atomic_load_n(&stop, __ATOMIC_RELAXED); }
  void request_stop() { __atomic_store_n(&stop, true, __ATOMIC_RELAXED); }
};

// A user's rule returned this status.
struct RuleFailure {
  int status;
};

// How many units one thread takes through their steps together.
i64 largest_group(const Machine& machine);

// Takes the units a group at a time. After a stop or an exception the state is not fit to resume
// from.
void run_groups(const Plan& plan, const Batch& batch, i64 first_unit, int count, Signals& signals);

}  // namespace tdlab
