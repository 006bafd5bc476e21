// Spreads a call's units over threads.
#pragma once

#include <functional>

#include "core/group.hpp"

namespace tdlab {

// The most units that one thread works on at a time.

// Takes every unit to the plan's horizon. The calling thread only waits, and calls `poll` with the
// steps or episodes done about every 50 ms. If that or a worker throws, all stop and it is
// rethrown.
void run(const Plan& plan, std::span<const Batch> batches, int threads,
         const std::function<void(i64)>& poll);

}  // namespace tdlab
