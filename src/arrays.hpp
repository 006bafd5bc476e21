#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

namespace tdlab::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), std::size_t(array.size())};
}

// For use while the GIL is held: lets Ctrl-C through.
inline void check_signals() {
  if (PyErr_CheckSignals()) throw py::error_already_set();
}

void bind_sources(py::module_&);
void bind_learning(py::module_&);
void bind_replay(py::module_&);

}  // namespace tdlab::bindings
