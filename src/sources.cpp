#include "sources.hpp"

#include "arrays.hpp"
#include "core/require.hpp"
#include "core/sample.hpp"
#include "core/targets.hpp"
#include "kernels/sampling/outcome_id.hpp"

namespace tdlab::bindings {
namespace {

// (runs, steps) values of pick(id).
Array<i64> draw(const OwnedSource& source, u64 seed, i64 first_run, i64 runs, i64 steps,
                auto pick) {
  require(source.model.source != Source::log, "a log cannot be sampled");
  const Target& target = active_target();
  Array<i64> result({runs, steps});
  i64* out = result.mutable_data();
  i64 stretches = 0;
  py::gil_scoped_release released;
  sample(target, source.model, seed, first_run, runs, steps,
         [&](i64 run, i64 time, const u32* ids, i64 n) {
           for (i64 t = 0; t < n; ++t) out[run * steps + time + t] = pick(ids[t]);
           if (++stretches % 1024) return;
           py::gil_scoped_acquire held;
           check_signals();
         });
  return result;
}

Array<i64> draw_outcomes(const OwnedSource& source, u64 seed, i64 first_run, i64 runs, i64 steps) {
  const auto pick = [model = source.model](u32 id) { return baseline::outcome_of(model, id); };
  return draw(source, seed, first_run, runs, steps, pick);
}

void set_rows(OwnedSource& source, std::span<const u32> row_of_outcome) {
  require(row_of_outcome.size() == source.model.n_outcomes, "the outcome arrays differ in length");
  for (const u32 outcome : source.table->outcome_by_rank()) {
    source.row_of_rank.push_back(row_of_outcome[outcome]);
  }
  source.model.row_of_rank = source.row_of_rank.data();
}

u32 outcome_of_id(const OwnedSource* source, u32 id) {
  require(id < source->model.n_ids && id % 4 < 2, "the saved learner state has a damaged id");
  return baseline::outcome_of(source->model, id);
}

Array<i64> draw_states(const OwnedSource& source, u64 seed, i64 first_run, i64 runs, i64 steps) {
  const auto pick = [moves = source.model.moves](u32 id) {
    return moves.rows ? baseline::state_left(moves.slots, id) : id >> moves.shift;
  };
  return draw(source, seed, first_run, runs, steps, pick);
}

}  // namespace

void bind_sources(py::module_& module) {
  py::enum_<Source>(module, "Drawing")
      .value("walk", Source::walk)
      .value("walk_with_restarts", Source::walk_with_restarts)
      .value("independent", Source::independent)
      .value("log", Source::log);

  py::class_<Table, std::shared_ptr<Table>>(module, "Table")
      .def(py::init([](Array<i64> offsets, Array<double> probability, Array<u32> next,
                       Array<double> reward, Array<double> discount, Array<double> ratio,
                       Array<bool> last) {
             py::gil_scoped_release released;
             return std::make_shared<Table>(
                 Rows{view(offsets), view(probability), view(next), view(reward)},
                 Details{view(discount), view(ratio), view(last)});
           }),
           py::kw_only(), "offsets"_a, "probability"_a, "next_state"_a, "reward"_a, "discount"_a,
           "ratio"_a, "last"_a)
      .def_static(
          "from_log",
          [](i64 n_states, Array<u32> state, Array<u32> next, Array<double> reward,
             Array<double> discount, Array<double> ratio, Array<bool> last) {
            py::gil_scoped_release released;
            return std::make_shared<Table>(n_states, view(state), view(next), view(reward),
                                           Details{view(discount), view(ratio), view(last)});
          },
          py::kw_only(), "n_states"_a, "state"_a, "next_state"_a, "reward"_a, "discount"_a,
          "ratio"_a, "last"_a);

  py::class_<OwnedSource>(module, "Source")
      .def(py::init([](std::shared_ptr<Table> table, Source drawing, i64 n_states,
                       Array<u32> starts, Array<double> chances, std::optional<i64> time_limit,
                       std::optional<Array<u32>> row_of_outcome) {
             auto source = std::make_unique<OwnedSource>(OwnedSource{table, {}, {}, {}});
             const i64 offsets[] = {0, starts.size()};
             if (drawing != Source::log) {
               source->starts = AliasTable({offsets, view(chances), view(starts), {}}, n_states);
             }
             source->model = table->model(drawing, &source->starts);
             source->model.time_limit = time_limit.value_or(kNever);
             if (row_of_outcome) set_rows(*source, view(*row_of_outcome));
             return source;
           }),
           py::kw_only(), "table"_a, "drawing"_a, "n_states"_a, "starts"_a, "chances"_a,
           "time_limit"_a, "row_of_outcome"_a)
      .def("outcomes", &draw_outcomes, py::kw_only(), "seed"_a, "first_run"_a, "runs"_a, "steps"_a)
      .def("outcome_of_id", py::vectorize(&outcome_of_id), "id"_a)
      .def("states", &draw_states, py::kw_only(), "seed"_a, "first_run"_a, "runs"_a, "steps"_a);
}

}  // namespace tdlab::bindings
