// Reads an outcome by its id.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

template <class T>
TDLAB_INLINE T read_slot(const Slot* slots, u64 id, u64 offset) {
  return load<T>(reinterpret_cast<const char*>(slots) + 8 * id + offset);
}

TDLAB_INLINE u32 next_state(const Slot* slots, u64 id) { return read_slot<u32>(slots, id, 0); }
TDLAB_INLINE u32 state_left(const Slot* slots, u64 id) { return read_slot<u32>(slots, id | 1, 4); }
TDLAB_INLINE double reward(const Slot* slots, u64 id) { return read_slot<double>(slots, id, 16); }

TDLAB_INLINE void prefetch_slot(const Slot* slots, u64 id) {
  __builtin_prefetch(reinterpret_cast<const char*>(slots) + 8 * id);
}

// Numbers the ids 0, 1, 2, ... with no gaps, and back. Several may stand for one outcome.
TDLAB_INLINE u64 rank_of(u64 id) { return (id + 1) >> 1; }
TDLAB_INLINE u32 id_of(u64 rank) { return u32(2 * rank - rank % 2); }

TDLAB_INLINE u32 outcome_of(const Model& model, u64 id) {
  return model.outcome_of_rank ? model.outcome_of_rank[rank_of(id)] : u32(id / 4);
}

// The row of the features that an outcome updates: its state's, or in control its pair's.
TDLAB_INLINE u32 row_of(const Model& model, u64 id) {
  return model.row_of_rank ? model.row_of_rank[rank_of(id)] : state_left(model.moves.slots, id);
}

TDLAB_INLINE const Detail& detail_of(const Model& model, u64 id) {
  return model.details[(id + 1) >> model.detail_shift];
}

}  // namespace tdlab::TDLAB_TARGET
