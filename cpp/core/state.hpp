// Moves a unit's state between the caller's named arrays and the record that a kernel works in.
#pragma once

#include "core/batch.hpp"

namespace tdlab {

template <class T = double>
T* address_of(const Field& field, const Position* record) {
  return reinterpret_cast<T*>(const_cast<char*>(reinterpret_cast<const char*>(record)) +
                              field.offset);
}

// Throws std::invalid_argument if an index is out of its bounds: the kernels trust them.
void load_state(const Batch& batch, const Unit& unit, Position* record);

// The record must be settled.
void store_state(const Batch& batch, const Unit& unit, const Position* record);

// One setting's entries of a field of doubles, or all of a field that has no lanes.
void read_field(const Field& field, const Position* record, int lane, void* entries);

}  // namespace tdlab
