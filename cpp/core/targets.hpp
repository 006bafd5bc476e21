// Chooses among the instruction sets that the kernels were compiled for.
#pragma once

#include <vector>

#include "kernels/interface.hpp"

namespace tdlab {

// Those that this CPU can run, the fastest first.
std::vector<const Target*> available_targets();

// The one that the environment variable TDLAB_ISA names, or else the fastest.
const Target& active_target();

}  // namespace tdlab
