#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "arrays.hpp"
#include "core/batch.hpp"

namespace tdlab::bindings {
namespace {

using Reals = Array<double>;
using MaybeReals = std::optional<Reals>;

Owned<Matrix> make_matrix(i64 n_rows, i64 n_columns, MaybeReals values,
                          std::optional<Array<i64>> offsets, std::optional<Array<u32>> columns) {
  Matrix matrix{Storage::identity, n_rows, n_columns, nullptr, nullptr, nullptr, 0};
  if (!values) {
    require(n_rows == n_columns, "an identity matrix is square");
  } else if (!offsets || !columns) {
    require(values->size() == n_rows * padded(n_columns), "dense rows must be padded");
    matrix.storage = Storage::dense;
    matrix.values = values->data();
    for (i64 i = 0; i < n_rows; ++i) {
      const double* row = matrix.values + i * padded(n_columns);
      const double norm = std::sqrt(std::inner_product(row, row + n_columns, row, 0.0));
      matrix.longest_row = std::max(matrix.longest_row, norm);
    }
  } else {
    const auto starts = view(*offsets);
    require(offsets->size() == n_rows + 1 && starts.front() == 0 &&
                starts.back() == values->size() && columns->size() == values->size() &&
                std::is_sorted(starts.begin(), starts.end()) &&
                std::all_of(columns->data(), columns->data() + columns->size(),
                            [&](u32 column) { return column < n_columns; }),
            "the sparse matrix is malformed");
    matrix.storage = Storage::sparse;
    matrix.values = values->data();
    matrix.offsets = starts.data();
    matrix.columns = columns->data();
  }
  return {matrix, py::make_tuple(values, offsets, columns)};
}

bool is_triangular(const Matrix& matrix) {
  for (i64 i = 0; i < matrix.n_rows && matrix.storage == Storage::dense; ++i) {
    const double* row = matrix.values + i * padded(matrix.n_columns);
    const double* diagonal = row + std::min(i, matrix.n_columns);
    if (std::any_of(row, diagonal, [](double x) { return x != 0; })) return false;
  }
  return matrix.storage == Storage::dense;
}

Owned<Form> make_form(py::object rows, Reals weights, Reals targets, MaybeReals shifts,
                      MaybeReals center, double rate_gain, bool largest, bool root,
                      bool time_average) {
  const Matrix& matrix = unwrap<Matrix>(rows);
  const i64 n = padded(matrix.n_rows);
  const bool centered = center && center->size() == padded(matrix.n_columns);
  require(
      weights.size() == n && targets.size() == n && (!shifts || (shifts->size() == n && centered)),
      "a form's vectors must be padded");
  const Form form{.rows = matrix,
                  .weights = weights.data(),
                  .targets = targets.data(),
                  .shifts = shifts ? shifts->data() : nullptr,
                  .center = center ? center->data() : nullptr,
                  .rate_gain = rate_gain,
                  .largest = largest,
                  .triangular = is_triangular(matrix),
                  .root = root,
                  .time_average = time_average};
  return {form, py::make_tuple(rows, weights, targets, shifts, center)};
}

}  // namespace

void bind_matrices(py::module_& module) {
  py::class_<Owned<Matrix>>(module, "Matrix")
      .def(py::init(&make_matrix), py::kw_only(), "n_rows"_a, "n_columns"_a,
           "values"_a = py::none(), "offsets"_a = py::none(), "columns"_a = py::none());
  py::class_<Owned<Form>>(module, "Form")
      .def(py::init(&make_form), py::kw_only(), "rows"_a, "weights"_a, "targets"_a, "shifts"_a,
           "center"_a, "rate_gain"_a, "largest"_a, "root"_a, "time_average"_a);
}

}  // namespace tdlab::bindings
