#include <algorithm>
#include <optional>

#include "arrays.hpp"
#include "core/runner.hpp"
#include "core/targets.hpp"
#include "sources.hpp"
#include "tdlab_rule.h"

namespace tdlab::bindings {
namespace {

struct OwnedMachine : Owned<Machine> {
  const Target* target;
  std::shared_ptr<Table> table;
};

struct OwnedBatch : Owned<Batch> {
  const Target* target;
  i64 n_metrics, n_checkpoints, n_marks;
};

const tdlab_rule* open_plugin(const py::object& capsule) {
  if (capsule.is_none()) return nullptr;
  const auto* rule =
      static_cast<tdlab_rule*>(PyCapsule_GetPointer(capsule.ptr(), TDLAB_RULE_CAPSULE));
  if (!rule) throw py::error_already_set();
  require(rule->version >= 1 && rule->version <= TDLAB_RULE_VERSION && rule->learn,
          "the rule was built for another version of tdlab_rule.h; rebuild it");
  return rule;
}

// For compilers that give a bare function address, as Numba does.
py::capsule rule_from_address(std::uintptr_t learn, i64 version) {
  auto* rule = new tdlab_rule{version, reinterpret_cast<int (*)(const tdlab_block*)>(learn)};
  return py::capsule(rule, TDLAB_RULE_CAPSULE, [](void* p) { delete static_cast<tdlab_rule*>(p); });
}

// `limits` has a padded row for each state, or one for all.
Owned<Choices> new_choices(u32 n_actions, bool greedy, Array<double> limits,
                           Array<double> behavior) {
  require(limits.ndim() == 2 && limits.shape(1) == padded(n_actions), "the limits must be padded");
  return {{.n_actions = n_actions,
           .greedy = greedy,
           .limits = limits.data(),
           .limits_stride = limits.shape(0) > 1 ? limits.shape(1) : 0,
           .behavior = behavior.data()},
          py::make_tuple(limits, behavior)};
}

OwnedMachine new_machine(const std::string& rule, py::object source, py::object features,
                         std::array<Schedule, 2> schedules, Sizes sizes, i64 warmup, bool lanes,
                         bool traced, bool one_trace, bool summed, bool projected, bool taped,
                         i64 n_time_averages, py::object whitened, py::object axes,
                         py::object plugin, Array<double> behavior, py::object choices,
                         Array<u32> live_rows) {
  const auto& drawn = source.cast<const OwnedSource&>();
  require(behavior.size() == 1 || behavior.size() == drawn.model.n_outcomes,
          "the outcome arrays differ in length");
  require(drawn.model.source != Source::log || warmup < drawn.model.n_outcomes,
          "the log is too short");
  Setup setup{.model = drawn.model,
              .choices = choices.is_none() ? Choices{} : unwrap<Choices>(choices),
              .live_rows = live_rows.data(),
              .n_live_rows = live_rows.size(),
              .features = unwrap<Matrix>(features),
              .schedules = {schedules[0], schedules[1]},
              .sizes = sizes,
              .warmup = warmup,
              .lanes = lanes,
              .traced = traced,
              .one_trace = one_trace,
              .summed = summed,
              .projected = projected,
              .taped = taped,
              .overlaps = nullptr,
              .whitening = {},
              .plugin = open_plugin(plugin),
              .behavior = behavior.data(),
              .behavior_stride = behavior.size() > 1};
  if (!axes.is_none()) setup.whitening = {unwrap<Matrix>(whitened), unwrap<Matrix>(axes)};
  const Target& target = active_target();
  return {{make_machine(target, rule.c_str(), setup, n_time_averages),
           py::make_tuple(source, features, whitened, axes, plugin, behavior, choices, live_rows)},
          &target,
          drawn.table};
}

// The array itself, never a converted copy: the core writes to it. Each of its rows for a setting
// and a run holds `count` contiguous entries.
Grid grid_of(py::handle object, char type, i64 n_rows, i64 n_runs, i64 count) {
  require(py::isinstance<py::array>(object), "an array is missing");
  auto array = py::reinterpret_borrow<py::array>(object);
  require(array.dtype().equal(py::dtype(std::string(1, type))) && array.ndim() >= 2 &&
              array.shape(0) == n_rows && array.shape(1) == n_runs &&
              array.size() == n_rows * n_runs * count,
          "the saved learner state does not fit its learner; run it afresh");
  for (i64 axis = array.ndim() - 1, step = array.itemsize(); axis >= 2 && count; --axis) {
    require(array.shape(axis) == 1 || array.strides(axis) == step, "rows must be contiguous");
    step *= array.shape(axis);
  }
  return {static_cast<std::byte*>(const_cast<void*>(array.data())), array.strides(0),
          array.strides(1)};
}

void bind_state(Batch& batch, const py::dict& state, const Table& table) {
  for (const Field& field : std::span(batch.layout.fields, batch.layout.n_fields)) {
    const bool shared = field.role == Role::observed || field.role == Role::outcomes;
    const i64 n_rows = shared ? batch.n_packs() : batch.n_settings;
    batch.state.push_back(
        grid_of(state[field.name], field.type, n_rows, batch.n_runs, field.count));
    if (field.role == Role::outcomes) batch.id_by_outcome = table.id_by_outcome();
  }
  if (!batch.shares_weights()) return;
  const Grid& weights = batch.state[batch.field("weights") - batch.layout.fields];
  const i64 address = reinterpret_cast<std::intptr_t>(weights.data);
  require((address | weights.setting_stride | weights.run_stride) % 64 == 0,
          "weights must be aligned, and padded to whole vectors");
}

OwnedBatch new_batch(py::object machine, i64 first_run, py::dict state, py::list forms,
                     Array<u32> form_of, py::array overflowed_at, py::array scores,
                     py::array final_scores, py::array rates, py::object estimates,
                     py::dict histories, py::array totals) {
  const auto& owned = machine.cast<const OwnedMachine&>();
  require(scores.ndim() == 4, "scores are by setting, run, metric and checkpoint");
  Batch batch{owned.value};
  batch.n_settings = scores.shape(0);
  batch.first_run = first_run;
  batch.n_runs = scores.shape(1);
  const i64 n_metrics = scores.shape(2);
  const i64 n_checkpoints = scores.shape(3);
  const i64 n_features = batch.setup.features.n_columns;
  const auto grid = [&](py::handle array, i64 count) {
    return grid_of(array, 'd', batch.n_settings, batch.n_runs, count);
  };
  bind_state(batch, state, *owned.table);
  for (const py::handle form : forms) batch.forms.push_back(unwrap<Form>(form));
  batch.form_of = form_of.data();
  const auto suits = [&](u32 i) {
    return i < batch.forms.size() && batch.forms[i].rows.n_columns == n_features;
  };
  require(form_of.size() == batch.n_settings * n_metrics &&
              std::all_of(form_of.data(), form_of.data() + form_of.size(), suits),
          "a metric's form does not suit the features");
  batch.overflowed_at = grid(overflowed_at, 1);
  batch.scores = grid(scores, n_metrics * n_checkpoints);
  batch.final_scores = grid(final_scores, n_metrics);
  batch.rates = grid(rates, 1);
  if (!batch.kernel.in_place) batch.estimates = grid(estimates, n_features);
  for (const auto& [key, values] : histories) {
    const auto name = key.cast<std::string>();
    const bool is_rate = name == "reward_rate";
    const Field* field = batch.field(name);
    require(is_rate || (field && field->role == Role::learned), "there is no such history");
    batch.histories.push_back({is_rate ? "reward_rate" : field->name,
                               grid(values, n_checkpoints * (is_rate ? 1 : field->count))});
  }
  require(totals.ndim() == 4, "totals are by pack, run, mark and kind");
  const i64 n_marks = totals.shape(2);
  batch.totals = grid_of(totals, 'd', batch.n_packs(), batch.n_runs,
                         n_marks * sizeof(Totals) / sizeof(double));
  const auto owners = py::make_tuple(machine, state, forms, form_of, overflowed_at, scores,
                                     final_scores, rates, estimates, histories, totals);
  return {{batch, owners}, owned.target, n_metrics, n_checkpoints, n_marks};
}

void run_batches(const std::vector<const OwnedBatch*>& owned, u64 seed, i64 horizon,
                 bool by_episode, Array<i64> checkpoints, std::vector<i64> marks, int threads,
                 py::function progress) {
  require(!owned.empty(), "there is nothing to run");
  const i64 n_marks = std::ssize(marks);
  marks.push_back(kNever);
  const Plan plan{.target = owned[0]->target,
                  .seed = seed,
                  .horizon = horizon,
                  .by_episode = by_episode,
                  .checkpoints = view(checkpoints),
                  .n_metrics = owned[0]->n_metrics,
                  .marks = marks.data()};
  std::vector<Batch> batches;
  for (const OwnedBatch* batch : owned) {
    require(batch->n_metrics == plan.n_metrics && batch->n_checkpoints == checkpoints.size() &&
                batch->n_marks == n_marks,
            "an output array has the wrong size");
    batches.push_back(batch->value);
  }
  try {
    py::gil_scoped_release released;
    run(plan, batches, threads, [&](i64 done) {
      py::gil_scoped_acquire held;
      check_signals();
      progress(done);
    });
  } catch (const RuleFailure& failure) {
    const auto error = py::module_::import("tdlab._core").attr("RuleFailure");
    py::set_error(error, py::int_(failure.status));
    throw py::error_already_set();
  }
}

void bind_machine(py::module_& module) {
  py::class_<Schedule>(module, "Schedule")
      .def(py::init<double, double, bool>(), py::kw_only(), "offset"_a, "power"_a, "by_visit"_a);
  py::enum_<Scheme>(module, "Scheme")
      .value("uniform", Scheme::uniform)
      .value("combined", Scheme::combined)
      .value("reverse", Scheme::reverse)
      .value("prioritized", Scheme::prioritized)
      .value("synchronous", Scheme::synchronous);
  py::class_<Owned<Choices>>(module, "Choices")
      .def(py::init(&new_choices), py::kw_only(), "n_actions"_a, "greedy"_a, "limits"_a,
           "behavior"_a);
  py::class_<Sizes>(module, "Sizes")
      .def(py::init<i64, i64, Scheme, i64, i64, i64>(), py::kw_only(), "buffer_size"_a,
           "batch_size"_a, "scheme"_a, "n_steps"_a, "n_parameters"_a, "memory_size"_a);
  py::enum_<Role>(module, "Role")
      .value("setting", Role::setting)
      .value("learned", Role::learned)
      .value("observed", Role::observed)
      .value("outcomes", Role::outcomes);
  py::class_<Field>(module, "Field")
      .def_readonly("name", &Field::name)
      .def_readonly("role", &Field::role)
      .def_readonly("type", &Field::type)
      .def_readonly("count", &Field::count);

  using Self = const OwnedMachine&;
  py::class_<OwnedMachine>(module, "Machine")
      .def(py::init(&new_machine), py::kw_only(), "rule"_a, "source"_a, "features"_a, "schedules"_a,
           "sizes"_a, "warmup"_a, "lanes"_a, "traced"_a, "one_trace"_a, "summed"_a, "projected"_a,
           "taped"_a, "n_time_averages"_a, "whitened"_a, "axes"_a, "plugin"_a, "behavior"_a,
           "choices"_a, "live_rows"_a)
      .def_property_readonly("record_size", [](Self self) { return self.value.layout.size; })
      .def_property_readonly("scratch_size",
                             [](Self self) { return self.value.layout.scratch_size; })
      .def_property_readonly("in_place", [](Self self) { return self.value.kernel.in_place; })
      .def_property_readonly("largest_group", [](Self self) { return largest_group(self.value); })
      .def_property_readonly("fields", [](Self self) {
        const Layout& layout = self.value.layout;
        return std::vector<Field>(layout.fields, layout.fields + layout.n_fields);
      });
}

}  // namespace

void bind_learning(py::module_& module) {
  py::exception<RuleFailure>(module, "RuleFailure", PyExc_RuntimeError);
  bind_machine(module);
  py::class_<OwnedBatch>(module, "Batch")
      .def(py::init(&new_batch), py::kw_only(), "machine"_a, "first_run"_a, "state"_a, "forms"_a,
           "form_of"_a, "overflowed_at"_a, "scores"_a, "final_scores"_a, "rates"_a, "estimates"_a,
           "histories"_a, "totals"_a);
  module.def("run", &run_batches, py::kw_only(), "batches"_a, "seed"_a, "horizon"_a, "by_episode"_a,
             "checkpoints"_a, "marks"_a, "threads"_a, "progress"_a);
  module.def("rule_from_address", &rule_from_address, py::kw_only(), "learn"_a, "version"_a);
}

}  // namespace tdlab::bindings
