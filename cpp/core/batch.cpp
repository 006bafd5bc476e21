#include "core/batch.hpp"

#include <algorithm>

#include "core/require.hpp"

namespace tdlab {

Batch make_batch(const Target& target, const char* rule, const Setup& setup) {
  require(setup.features.n_rows == setup.model.n_states && setup.features.n_columns > 0,
          "the features need one row per state");
  Batch batch{};
  batch.setup = setup;
  batch.kernel = target.kernel(rule, setup);
  require(batch.kernel.advance, "there is no such rule on this layout");
  Layout& layout = batch.layout;
  for (const Field& field : std::initializer_list<Field>{
           {"stream", 'Q', offsetof(Position, stream), 4 * kLanes, 0, false},
           {"diverged_at", 'd', offsetof(Position, diverged_at), kLanes, 0, false},
           {"error_total", 'd', offsetof(Position, error_total), kLanes, 0, false},
           {"key", 'Q', offsetof(Position, key), 1, 0, false},
           {"run", 'Q', offsetof(Position, run), 1, 0, false},
           {"time", 'Q', offsetof(Position, time), 1, i64(1) << 62, false},
           {"episodes", 'Q', offsetof(Position, episodes), 1, i64(1) << 62, false},
           {"state", 'I', offsetof(Position, state), 1, setup.model.n_states, false},
           {"started", 'I', offsetof(Position, started), 1, 2, false}}) {
    layout.fields[layout.n_fields++] = field;
  }
  batch.kernel.describe(setup, layout);
  return batch;
}

}  // namespace tdlab
