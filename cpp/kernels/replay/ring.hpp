// The replay ring's bookkeeping, apart from what it stores.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

struct Ring {
  u32 capacity, head, size;

  // The slot to write: the oldest entry's, once the ring is full.
  TDLAB_INLINE u32 push() {
    const u32 slot = head;
    head = head + 1 == capacity ? 0 : head + 1;
    size += size < capacity;
    return slot;
  }
  TDLAB_INLINE u32 newest() const { return (head ? head : capacity) - 1; }
};

}  // namespace tdlab::TDLAB_TARGET
