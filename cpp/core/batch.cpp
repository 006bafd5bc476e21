#include "core/batch.hpp"

#include <bit>

#include "core/require.hpp"

namespace tdlab {
namespace {

// Settling takes a call and a pass over the state. It must cost little beside the steps, and yet
// come often, since a resumed run redoes the steps since the last time.
i64 settling_period(const Machine& machine) {
  if (!machine.kernel.settle) return 0;
  const Setup& setup = machine.setup;
  const double numbers =
      double(machine.layout.size / 8 / machine.lanes() + setup.features.n_columns);
  const double passes = setup.model.far ? 2 : 16;  // a step on a far table waits for memory
  const double call = 4096 * std::min(machine.kernel.cost, 16.0);
  return std::bit_ceil(u64(1 + (call + passes * numbers) / machine.kernel.cost));
}

// With few features a dot product costs less than looking its result up. With very many products
// a short run would wait for them.
bool carrying_pays(const Setup& setup) {
  constexpr i64 kMostWork = 1 << 23;  // multiply-adds; about a millisecond
  const i64 n = setup.features.n_columns;
  const bool can = setup.features.storage == Storage::dense && setup.model.source == Source::walk &&
                   !setup.lanes && !setup.traced;
  return can && n > 2 * kLanes && n * (setup.model.n_ids / 2) <= kMostWork;
}

void add_field(Layout& layout, const char* name, Role role, char type, i64 offset, i64 count,
               i64 bound = 0, bool wide = false) {
  layout.fields[layout.n_fields++] = {name, role, type, wide, offset, count, bound, count};
}

void append_array(Layout& layout, const char* name, Role role, i64 count, bool wide) {
  add_field(layout, name, role, 'd', layout.size, count, 0, wide);
  layout.size += padded(count) * (wide ? kLanes : 1) * sizeof(double);
}

}  // namespace

const Field* Machine::field(std::string_view name) const {
  for (const Field& field : std::span(layout.fields, layout.n_fields)) {
    if (field.name == name) return &field;
  }
  return nullptr;
}

// The gaps double up to the period, so that a short run too has done half its steps by then.
i64 Machine::next_settling(i64 steps) const {
  if (period == 0) return kNever;
  const i64 least = std::max<i64>(1, period / (setup.model.far ? 1 : 16));
  return steps + std::clamp<i64>(std::bit_floor(u64(std::max<i64>(steps, 0))), least, period);
}

Machine make_machine(const Target& target, const char* rule, Setup setup, i64 n_time_averages) {
  const Choices& choices = setup.choices;
  const i64 n_rows = setup.features.n_rows;
  const i64 n_states = n_rows / std::max(choices.n_actions, 1u);
  require(setup.model.n_states == (setup.model.row_of_rank ? n_states : n_rows) &&
              setup.features.n_columns > 0,
          "the features need one row per state");
  const auto overlaps =
      std::make_shared<Buffer<double>>(carrying_pays(setup) * setup.model.n_ids / 2);
  setup.overlaps = overlaps->size() ? overlaps->data() : nullptr;
  Machine machine{setup, target.kernel(rule, setup), {}, 0, overlaps};
  if (machine.kernel.carries) target.overlaps(setup.model, setup.features, overlaps->data());
  require(machine.kernel.advance, "there is no such rule on this layout");
  require(machine.kernel.observe || setup.warmup == 0, "this rule has no warm-up");
  Layout& layout = machine.layout;
  const auto observed = [&](const char* name, char type, i64 offset, i64 count, i64 bound) {
    add_field(layout, name, Role::observed, type, offset, count, bound);
  };
  observed("time", 'Q', offsetof(Position, time), 1, kNever);
  observed("episodes", 'Q', offsetof(Position, episodes), 1, kNever);
  observed("state", 'I', offsetof(Position, state), 1, n_states);
  if (machine.acts()) {
    observed("planned_action", 'I', offsetof(Position, planned), 1, choices.n_actions + 1);
    observed("episode_start", 'Q', offsetof(Position, episode_start), 1, kNever / 2);
    observed("reward_total", 'd', offsetof(Position, rewards), 1, 0);
    observed("return_total", 'd', offsetof(Position, returns), 1, 0);
  }
  observed("generator", 'Q', offsetof(Position, stream), sizeof(Stream) / sizeof(u64), 0);
  machine.kernel.describe(setup, layout);
  machine.period = settling_period(machine);

  const i64 n_features = setup.features.n_columns;
  machine.weights_index = layout.n_fields;
  if (machine.shares_weights()) {
    add_field(layout, "weights", Role::learned, 'd', 0, n_features);
  } else {
    append_array(layout, "weights", Role::learned, n_features, setup.lanes);
  }
  if (setup.schedules[0].by_visit || setup.schedules[1].by_visit) {
    append_array(layout, "visits", Role::observed, n_rows, false);
  }
  if (n_time_averages) {
    append_array(layout, "metric_totals", Role::learned, n_time_averages, setup.lanes);
  }
  return machine;
}

}  // namespace tdlab
