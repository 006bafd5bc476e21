#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "arrays.hpp"
#include "core/require.hpp"
#include "core/runner.hpp"
#include "core/targets.hpp"
#include "sources.hpp"
#include "tdlab_rule.h"

namespace tdlab::bindings {
namespace {

using Reals = Array<double>;
using MaybeReals = std::optional<Reals>;

// A plain struct, and the Python objects that its pointers lead into.
template <class T>
struct Owned {
  T value;
  py::tuple owners;
};

struct OwnedBatch : Owned<Batch> {
  const Target* target;
};

i64 padded(i64 n) { return (n + kLanes - 1) / kLanes * kLanes; }

Owned<Matrix> make_matrix(i64 n_rows, i64 n_columns, MaybeReals values,
                          std::optional<Array<i64>> offsets, std::optional<Array<u32>> columns) {
  Matrix matrix{Storage::identity, n_rows, n_columns, nullptr, nullptr, nullptr, 0};
  if (!values) {
    require(n_rows == n_columns, "an identity matrix is square");
  } else if (!offsets || !columns) {
    require(values->size() == n_rows * padded(n_columns), "dense rows must be padded");
    matrix.storage = Storage::dense, matrix.values = values->data();
    for (const double* row = matrix.values; row < matrix.values + values->size();
         row += padded(n_columns)) {
      matrix.longest_row = std::max(matrix.longest_row,
                                    std::sqrt(std::inner_product(row, row + n_columns, row, 0.0)));
    }
  } else {
    const auto starts = view(*offsets);
    require(offsets->size() == n_rows + 1 && starts.front() == 0 &&
                starts.back() == values->size() && columns->size() == values->size() &&
                std::is_sorted(starts.begin(), starts.end()) &&
                std::all_of(columns->data(), columns->data() + columns->size(),
                            [&](u32 column) { return column < n_columns; }),
            "the sparse matrix is malformed");
    matrix = {Storage::sparse, n_rows,          n_columns, values->data(),
              starts.data(),   columns->data(), 0};
  }
  return {matrix, py::make_tuple(values, offsets, columns)};
}

Owned<Form> make_form(py::object rows, Reals weights, Reals targets, MaybeReals shifts,
                      MaybeReals center, double rate_gain, bool root, bool time_average) {
  const Matrix& matrix = rows.cast<const Owned<Matrix>&>().value;
  const i64 n = padded(matrix.n_rows);
  require(weights.size() == n && targets.size() == n &&
              (!shifts ||
               (shifts->size() == n && center && center->size() == padded(matrix.n_columns))),
          "a form's vectors must be padded");
  return {{matrix, weights.data(), targets.data(), shifts ? shifts->data() : nullptr,
           center ? center->data() : nullptr, rate_gain, root, time_average},
          py::make_tuple(rows, weights, targets, shifts, center)};
}

const tdlab_rule* open_plugin(const py::object& capsule) {
  if (capsule.is_none()) return nullptr;
  const auto* rule =
      static_cast<tdlab_rule*>(PyCapsule_GetPointer(capsule.ptr(), TDLAB_RULE_CAPSULE));
  if (!rule) throw py::error_already_set();
  require(rule->version == TDLAB_RULE_VERSION && rule->learn,
          "the rule was built for another version of tdlab_rule.h; rebuild it");
  return rule;
}

// For compilers that give a bare function address, as Numba does.
py::capsule rule_from_address(std::uintptr_t learn) {
  auto* rule =
      new tdlab_rule{TDLAB_RULE_VERSION, reinterpret_cast<int (*)(const tdlab_block*)>(learn)};
  return py::capsule(rule, TDLAB_RULE_CAPSULE, [](void* p) { delete static_cast<tdlab_rule*>(p); });
}

OwnedBatch make_kernel(const std::string& rule, py::object source, py::object features,
                       std::tuple<double, double, bool> schedule, std::array<i64, 2> sizes,
                       bool lanes, bool traced, bool extras, bool average, py::object plugin) {
  const auto [offset, power, by_visit] = schedule;
  const Setup setup{source.cast<const OwnedSource&>().model,
                    features.cast<const Owned<Matrix>&>().value,
                    {offset, power, by_visit},
                    {sizes[0], sizes[1]},
                    lanes,
                    traced,
                    extras,
                    average,
                    open_plugin(plugin)};
  const Target& target = active_target();
  return {{make_batch(target, rule.c_str(), setup), py::make_tuple(source, features, plugin)},
          &target};
}

// The array itself, never a converted copy: the core writes to it.
template <class T>
T* exactly(const py::handle& object, i64 size) {
  require(Array<T>::check_(object), "an output array has the wrong type or order");
  auto array = py::reinterpret_borrow<Array<T>>(object);
  require(array.size() == size, "an output array has the wrong size");
  return array.mutable_data();
}

// `work` holds (kernel, records, form_of, scores, weights or None, rates).
void run_work(const std::vector<py::tuple>& work, const std::vector<const Owned<Form>*>& forms,
              i64 n_metrics, u64 seed, i64 horizon, bool by_episode, Array<i64> checkpoints,
              int threads, py::function progress) {
  Plan plan{nullptr, seed, horizon, by_episode, view(checkpoints), n_metrics, {}};
  for (const auto* form : forms) plan.forms.push_back(form->value);
  std::vector<Batch> batches;
  for (const py::tuple& item : work) {
    const auto& kernel = item[0].cast<const OwnedBatch&>();
    plan.target = kernel.target;
    Batch& batch = batches.emplace_back(kernel.value);
    batch.n_units = py::len(item[1]);
    const i64 rows = batch.n_units * batch.lanes(), n_features = batch.setup.features.n_columns;
    batch.records = reinterpret_cast<std::byte*>(
        exactly<std::uint8_t>(item[1], batch.n_units * batch.layout.size));
    batch.form_of = exactly<u32>(item[2], rows * n_metrics);
    batch.scores = exactly<double>(item[3], rows * n_metrics * checkpoints.size());
    batch.weights = item[4].is_none() ? nullptr : exactly<double>(item[4], rows * n_features);
    batch.rates = exactly<double>(item[5], rows);
    require(reinterpret_cast<std::uintptr_t>(batch.records) % 64 == 0, "records must be aligned");
    require(std::all_of(batch.form_of, batch.form_of + rows * n_metrics,
                        [&](u32 i) {
                          return i < forms.size() && plan.forms[i].rows.n_columns == n_features;
                        }),
            "a metric's form does not suit the features");
    require(batch.setup.model.source != Source::log ||
                (!by_episode && 4 * batch.kernel.warmup < batch.setup.model.n_ids),
            "the log is too short");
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

}  // namespace

void bind_learning(py::module_& module) {
  py::exception<RuleFailure>(module, "RuleFailure", PyExc_RuntimeError);
  py::class_<Owned<Matrix>>(module, "Matrix").def(py::init(&make_matrix));
  py::class_<Owned<Form>>(module, "Form").def(py::init(&make_form));
  py::class_<OwnedBatch>(module, "Kernel")
      .def(py::init(&make_kernel))
      .def_property_readonly("record_size", [](const OwnedBatch& k) { return k.value.layout.size; })
      .def_property_readonly("scratch_size",
                             [](const OwnedBatch& k) { return k.value.layout.scratch_size; })
      .def_property_readonly("warmup", [](const OwnedBatch& k) { return k.value.kernel.warmup; })
      .def_property_readonly("in_place",
                             [](const OwnedBatch& k) { return k.value.kernel.in_place; })
      .def_property_readonly("fields", [](const OwnedBatch& k) {
        py::list fields;
        for (const Field& f : std::span(k.value.layout.fields, k.value.layout.n_fields)) {
          fields.append(py::make_tuple(f.name, f.type, f.offset, f.count, f.bound, f.ids));
        }
        return fields;
      });
  module.def("run", &run_work);
  module.def("rule_from_address", &rule_from_address);
}

}  // namespace tdlab::bindings
