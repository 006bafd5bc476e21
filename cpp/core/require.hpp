#pragma once

#include <stdexcept>

namespace tdlab {

// The core's own guard. Python checks users' input first, with fuller messages.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

}  // namespace tdlab
