#include "arrays.hpp"
#include "core/targets.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace tdlab;
  module.doc() = "tdlab's compiled core. Private: use the package's own API.";
  module.attr("LANES") = kLanes;
  module.def("instruction_set", [] { return active_target().name; });
  module.def("instruction_sets", [] {
    std::vector<const char*> names;
    for (const Target* target : available_targets()) names.push_back(target->name);
    return names;
  });
  bindings::bind_sources(module);
  bindings::bind_matrices(module);
  bindings::bind_learning(module);
  bindings::bind_planning(module);
  bindings::bind_replay(module);
}
