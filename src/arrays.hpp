#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

#include "core/require.hpp"

namespace tdlab::bindings {

namespace py = pybind11;
using namespace py::literals;

// A plain struct, and the Python objects that its pointers lead into.
template <class T>
struct Owned {
  T value;
  py::tuple owners;
};

template <class T>
const T& unwrap(py::handle object) {
  return object.cast<const Owned<T>&>().value;
}

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), std::size_t(array.size())};
}

// The array itself, never a converted copy: the core writes to it.
template <class T>
T* exactly(py::handle object, py::ssize_t size) {
  require(Array<T>::check_(object), "an output array has the wrong type or order");
  auto array = py::reinterpret_borrow<Array<T>>(object);
  require(array.size() == size, "an output array has the wrong size");
  return array.mutable_data();
}

// For use while the GIL is held: lets Ctrl-C through.
inline void check_signals() {
  if (PyErr_CheckSignals()) throw py::error_already_set();
}

void bind_sources(py::module_&);
void bind_matrices(py::module_&);
void bind_learning(py::module_&);
void bind_planning(py::module_&);
void bind_replay(py::module_&);

}  // namespace tdlab::bindings
