// Scores weights by a metric's quadratic form.
#pragma once

#include "kernels/weights/rows.hpp"

namespace tdlab::TDLAB_TARGET {

inline double score(const Form& form, const double* weights, double reward_rate) {
  const Matrix& rows = form.rows;
  const double shift =
      form.shifts ? form.rate_gain * reward_rate - dot(form.center, weights, rows.n_columns) : 0;
  const double total = with_rows(rows, [&]<class Row>() {
    return sum(accumulate(vectors_for(rows.n_rows), [&](i64 vector, const Wide& sofar) {
      const i64 first = vector * kLanes;
      double products[kLanes] = {};
      if constexpr (!kSame<Row, UnitRow>) {
        for (i64 i = first; i < lesser(first + kLanes, rows.n_rows); ++i) {
          products[i - first] = dot(Row::of(rows, i), weights);
        }
      }
      Wide residual = Wide::at(kSame<Row, UnitRow> ? weights + first : products);
      if (form.shifts) residual = mul_add(shift, Wide::at(form.shifts + first), residual);
      residual -= Wide::at(form.targets + first);
      return mul_add(Wide::at(form.weights + first) * residual, residual, sofar);
    }));
  });
  if (total != total) return __builtin_inf();
  return form.root ? sqrt(total) : total;
}

// Whether the weights' squared norm is below 1e300: beyond it errors overflow, and a run counts as
// diverged.
inline bool bounded(const double* weights, i64 n) { return dot(weights, weights, n) < 1e300; }

}  // namespace tdlab::TDLAB_TARGET
