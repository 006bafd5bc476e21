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
  i64 *out = result.mutable_data(), stretches = 0;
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
      }))
      .def_static(
          "from_log", [](i64 n_states, Array<u32> state, Array<u32> next, Array<double> reward,
                         Array<double> discount, Array<double> ratio, Array<bool> last) {
            py::gil_scoped_release released;
            return std::make_shared<Table>(n_states, view(state), view(next), view(reward),
                                           Details{view(discount), view(ratio), view(last)});
          });

  py::class_<OwnedSource>(module, "Source")
      .def(py::init([](std::shared_ptr<Table> table, Source drawing, i64 n_states,
                       Array<u32> starts, Array<double> chances) {
        auto source = std::make_unique<OwnedSource>(OwnedSource{table, {}, {}});
        const i64 offsets[] = {0, starts.size()};
        if (drawing != Source::log) {
          source->starts = AliasTable({offsets, view(chances), view(starts), {}}, n_states);
        }
        source->model = table->model(drawing, &source->starts);
        return source;
      }))
      .def_property_readonly("n_outcomes",
                             [](const OwnedSource& source) { return source.model.n_ids / 2; })
      .def("outcomes",
           [](const OwnedSource& source, u64 seed, i64 first_run, i64 runs, i64 steps) {
             return draw(source, seed, first_run, runs, steps,
                         [of = source.table->outcome_by_rank()](u32 id) {
                           return of[baseline::rank_of(id)];
                         });
           })
      .def("states", [](const OwnedSource& source, u64 seed, i64 first_run, i64 runs, i64 steps) {
        return draw(
            source, seed, first_run, runs, steps,
            [slots = source.model.moves.slots](u32 id) { return baseline::state_left(slots, id); });
      });
}

}  // namespace tdlab::bindings
