#include <algorithm>

#include "arrays.hpp"
#include "core/planner.hpp"
#include "core/require.hpp"

namespace tdlab::bindings {
namespace {

Owned<Planner> make_planner(Array<i64> offsets, Array<u32> next, Array<double> reach,
                            Array<double> reward, Array<i64> order) {
  require(offsets.size() == reward.size() + 1 && view(offsets).back() == next.size() &&
              reach.size() == next.size() && reward.size() % order.size() == 0,
          "the outcome arrays differ in length");
  return {{view(offsets), view(next), view(reach), view(reward), view(order)},
          py::make_tuple(offsets, next, reach, reward, order)};
}

// Whether the values came to rest.
bool improve(const Owned<Planner>& planner, py::handle values, py::handle policy, i64 sweeps) {
  const i64 n_states = std::ssize(planner.value.order);
  double* own_values = exactly<double>(values, n_states);
  i64* own_policy = exactly<i64>(policy, n_states);
  for (i64 sweep = 0; sweep < sweeps; ++sweep) {
    check_signals();
    py::gil_scoped_release released;
    if (planner.value.sweep(own_values, own_policy)) return true;
  }
  return false;
}

}  // namespace

void bind_planning(py::module_& module) {
  py::class_<Owned<Planner>>(module, "Planner")
      .def(py::init(&make_planner), py::kw_only(), "offsets"_a, "next_state"_a, "reach"_a,
           "reward"_a, "order"_a)
      .def("improve", &improve, py::kw_only(), "values"_a, "policy"_a, "sweeps"_a);
}

}  // namespace tdlab::bindings
