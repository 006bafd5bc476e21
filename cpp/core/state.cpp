#include "core/state.hpp"

#include <cstring>
#include <stdexcept>
#include <string>

#include "kernels/sampling/outcome_id.hpp"

namespace tdlab {
namespace {

// Calls copy(in the record, outside it, bytes) for each stretch of a lane's entries.
void each_stretch(const Field& field, const Position* record, int lane, void* entries, auto copy) {
  if (field.wide) {
    double* cells = address_of(field, record) + lane;
    double* outside = static_cast<double*>(entries);
    for (i64 i = 0; i < field.count; ++i) copy(cells + i * kLanes, outside + i, sizeof(double));
    return;
  }
  const i64 size = field.type == 'I' ? 4 : 8;
  char* inside = address_of<char>(field, record);
  for (i64 row = 0; row < field.count / field.row_length; ++row) {
    copy(inside + row * padded(field.row_length) * size,
         static_cast<char*>(entries) + row * field.row_length * size, field.row_length * size);
  }
}

void require_below(const Field& field, u64 index, u64 bound) {
  if (index < bound) return;
  throw std::invalid_argument(std::string("the saved learner state has a damaged '") + field.name +
                              "'; run it afresh");
}

// Calls visit(field, lane, the caller's entries) for all that the record holds.
void each_row(const Batch& batch, const Unit& unit, int lanes, auto visit) {
  for (int index = 0; index < batch.layout.n_fields; ++index) {
    const Field& field = batch.layout.fields[index];
    if (batch.shares_weights() && index == batch.weights_index) continue;
    const bool shared = field.role == Role::observed || field.role == Role::outcomes;
    for (int lane = 0; lane < (field.wide ? lanes : 1); ++lane) {
      const i64 setting = unit.first_setting + std::min(lane, unit.n_settings - 1);
      visit(field, lane, batch.state[index].at<void>(shared ? unit.pack : setting, unit.run));
    }
  }
}

}  // namespace

void read_field(const Field& field, const Position* record, int lane, void* entries) {
  each_stretch(field, record, lane, entries,
               [](void* inside, void* outside, i64 size) { std::memcpy(outside, inside, size); });
}

// Spare lanes repeat the pack's last setting.
void load_state(const Batch& batch, const Unit& unit, Position* record) {
  const auto copy = [](void* inside, void* outside, i64 size) {
    std::memcpy(inside, outside, size);
  };
  each_row(batch, unit, kLanes, [&](const Field& field, int lane, void* entries) {
    // Time comes first. At time 0 the rest is zero, and large arrays are best left untouched.
    const bool given =
        field.role == Role::setting || &field == &batch.layout.fields[batch.weights_index];
    if (record->time == 0 && !given && &field != batch.layout.fields) return;
    each_stretch(field, record, lane, entries, copy);
    u32* indices = address_of<u32>(field, record);
    if (field.bound) {
      require_below(field, field.type == 'I' ? *indices : *address_of<u64>(field, record),
                    field.bound);
    }
    for (i64 i = 0; field.role == Role::outcomes && i < field.count; ++i) {
      require_below(field, indices[i], batch.setup.model.n_outcomes);
      indices[i] = batch.id_by_outcome[indices[i]];
    }
  });
}

void store_state(const Batch& batch, const Unit& unit, const Position* record) {
  each_row(batch, unit, unit.n_settings, [&](const Field& field, int lane, void* entries) {
    if (field.role == Role::outcomes) {
      const u32* ids = address_of<u32>(field, record);
      std::transform(ids, ids + field.count, static_cast<u32*>(entries),
                     [&](u32 id) { return baseline::outcome_of(batch.setup.model, id); });
    } else if (field.role != Role::setting) {
      read_field(field, record, lane, entries);
    }
  });
}

}  // namespace tdlab
