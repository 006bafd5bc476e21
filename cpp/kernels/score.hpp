// Scores estimates by a metric's quadratic form.
//
// The order of the arithmetic depends on the form and on `lanes` alone. So an estimate has the same
// score to the last bit, whether it comes alone or on a long tape.
#pragma once

#include "kernels/weights/rows.hpp"

namespace tdlab::TDLAB_TARGET {

constexpr i64 kMostTransposed = 32;  // features up to which eight estimates are scored as lanes

template <class Real>
TDLAB_INLINE Real with_square(const Form& form, const Real& total, const Real& weight,
                              const Real& residual) {
  if (form.largest) return max(total, weight * residual * residual);
  return mul_add(weight * residual, residual, total);
}

template <class Real>
TDLAB_INLINE Real finished(const Form& form, const Real& total) {
  const Real value = form.root ? sqrt(total) : total;
  return if_exceeds(Real(kInfinity), value, value, Real(kInfinity));  // never NaN
}

template <class Real>
TDLAB_INLINE Real read(const double* from) {
  if constexpr (kSame<Real, Wide>) {
    return Wide::at(from);
  } else {
    return *from;
  }
}
TDLAB_INLINE void write(double* to, double x) { *to = x; }
TDLAB_INLINE void write(double* to, const Wide& x) { x.put(to); }

// Scores kCount estimates row by row. Each is one setting's, or eight settings' in lanes.
template <class Real, class Row, int kCount>
TDLAB_INLINE void score_rows(const Form& form, const Tape& tape, i64 first, double* scores) {
  constexpr int width = sizeof(Real) / sizeof(double);
  const Matrix& rows = form.rows;
  const double* weights = tape.weights + first * tape.stride;
  const auto weight = [&](int entry, i64 j) TDLAB_LAMBDA {
    return read<Real>(weights + entry * tape.stride + j * width);
  };
  const auto each = [](auto visit) TDLAB_LAMBDA {
    TDLAB_UNROLL for (int entry = 0; entry < kCount; ++entry) visit(entry);
  };

  Real shifts[kCount], totals[kCount], residuals[kCount];
  each([&](int e) TDLAB_LAMBDA { shifts[e] = totals[e] = 0.0; });
  for (int entry = 0; form.shifts && entry < kCount; ++entry) {
    Real shift = form.rate_gain * read<Real>(tape.rates + (first + entry) * tape.stride);
    for (i64 j = 0; j < rows.n_columns; ++j) {
      shift = mul_add(Real(-form.center[j]), weight(entry, j), shift);
    }
    shifts[entry] = shift;
  }
  for (i64 i = 0; i < rows.n_rows; ++i) {
    const auto add = [&](u64 j, double x) TDLAB_LAMBDA {
      each([&](int e)
               TDLAB_LAMBDA { residuals[e] = mul_add(Real(x), weight(e, j), residuals[e]); });
    };
    each([&](int e) TDLAB_LAMBDA { residuals[e] = -form.targets[i]; });
    if (form.shifts) each([&](int e) TDLAB_LAMBDA { residuals[e] += form.shifts[i] * shifts[e]; });
    const Row row = Row::of(rows, i);
    if constexpr (kSame<Row, DenseRow>) {
      for (i64 j = form.triangular ? i : 0; j < row.size; ++j) add(j, row.values[j]);
    } else {
      row.each(add);
    }
    each([&](int e) TDLAB_LAMBDA {
      totals[e] = with_square(form, totals[e], Real(form.weights[i]), residuals[e]);
    });
  }
  each([&](int e) TDLAB_LAMBDA { write(scores + (first + e) * width, finished(form, totals[e])); });
}

// Whether the form is a plain sum of squares over a triangle, as most value errors become.
inline bool is_plain_triangle(const Form& form) {
  const Matrix& rows = form.rows;
  bool plain = form.triangular && !form.shifts && !form.largest;
  plain &= rows.n_rows == rows.n_columns || rows.n_rows == rows.n_columns + 1;
  for (i64 i = 0; plain && i < rows.n_rows; ++i) plain = form.weights[i] == 1;
  return plain;
}

// `score_rows` for such a form with few features, whose loops would cost more than its arithmetic.
template <int kSize = kLanes>
void score_small_triangle(const Form form, const Tape tape, double* scores) {
  if constexpr (kSize > 1) {
    if (form.rows.n_columns < kSize) return score_small_triangle<kSize - 1>(form, tape, scores);
  }
  double negated[kSize];
  for (int i = 0; i < kSize; ++i) negated[i] = -form.targets[i];
  const double last = form.rows.n_rows > kSize ? form.targets[kSize] : 0;
  Wide total = 0.0;
  for (i64 entry = 0; entry <= tape.length; ++entry) {
    // A root is slow, so it is taken beside the next entry's sum.
    if (entry > 0) finished(form, total).put(scores + (entry - 1) * kLanes);
    if (entry == tape.length) return;
    Wide weights[kSize];
    total = 0.0;
    TDLAB_UNROLL for (int j = 0; j < kSize; ++j) {
      weights[j] = Wide::at(tape.weights + entry * tape.stride + j * kLanes);
    }
    TDLAB_UNROLL for (int i = 0; i < kSize; ++i) {
      Wide residual = negated[i];
      TDLAB_UNROLL for (int j = i; j < kSize; ++j) {
        residual = mul_add(form.rows.values[i * kLanes + j], weights[j], residual);
      }
      total = mul_add(residual, residual, total);
    }
    total = mul_add(Wide(last), last, total);
  }
}

// Several entries at a time share each row's loads, and fill each other's waits.
template <class Real, class Row>
void score_tape(const Form form, const Tape tape, double* scores) {
  if (kSame<Real, Wide> && form.rows.n_columns <= kLanes && is_plain_triangle(form)) {
    return score_small_triangle(form, tape, scores);
  }
  constexpr int together = kSame<Real, Wide> ? 4 * kNative / kLanes : 1;
  i64 first = 0;
  for (; first + together <= tape.length; first += together) {
    score_rows<Real, Row, together>(form, tape, first, scores);
  }
  for (; first < tape.length; ++first) score_rows<Real, Row, 1>(form, tape, first, scores);
}

// One setting's short estimates: eight consecutive ones take the place of eight settings.
inline void score_transposed(const Form& form, Tape tape, double* scores) {
  const i64 n = form.rows.n_columns;
  constexpr i64 kMostEntries = 8;
  alignas(64) double lanes[kMostEntries * (kMostTransposed + 1) * kLanes];
  const i64 stride = (n + 1) * kLanes;
  while (const i64 entries = lesser(tape.length / kLanes, kMostEntries)) {
    for (i64 step = 0; step < entries * kLanes; ++step) {
      double* lane = lanes + step / kLanes * stride + step % kLanes;
      for (i64 j = 0; j < n; ++j) lane[j * kLanes] = tape.weights[j];
      lane[n * kLanes] = *tape.rates;
      tape.weights += tape.stride;
      tape.rates += tape.stride;
    }
    score_tape<Wide, DenseRow>(form, {lanes, lanes + n * kLanes, stride, entries, true}, scores);
    tape.length -= entries * kLanes;
    scores += entries * kLanes;
  }
  score_tape<double, DenseRow>(form, tape, scores);
}

// One setting's long estimate, with eight of the form's rows in the lanes.
template <class Row>
double score_long(const Form& form, const double* weights, double reward_rate) {
  const Matrix& rows = form.rows;
  const double shift =
      form.shifts ? form.rate_gain * reward_rate - dot(form.center, weights, rows.n_columns) : 0;
  const auto term = [&](i64 vector, const Wide& sofar) TDLAB_LAMBDA {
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
    return with_square(form, sofar, Wide::at(form.weights + first), residual);
  };
  if (!form.largest) return finished(form, sum(accumulate(vectors_for(rows.n_rows), term)));
  Wide by_lane = 0.0;
  for (i64 vector = 0; vector < vectors_for(rows.n_rows); ++vector) by_lane = term(vector, by_lane);
  double largest = 0;
  for (int i = 0; i < kLanes; ++i) largest = max(largest, by_lane.part[i / kNative][i % kNative]);
  return finished(form, largest);
}

// Writes scores[entry][lane].
inline void score(const Form& form, const Tape& tape, double* scores) {
  with_rows(form.rows, [&]<class Row>() {
    if (tape.lanes) return score_tape<Wide, Row>(form, tape, scores);
    if (kSame<Row, SparseRow>) return score_tape<double, SparseRow>(form, tape, scores);
    if (kSame<Row, DenseRow> && form.rows.n_columns <= kMostTransposed) {
      return score_transposed(form, tape, scores);
    }
    for (i64 entry = 0; entry < tape.length; ++entry) {
      const i64 at = entry * tape.stride;
      scores[entry] = score_long<Row>(form, tape.weights + at, tape.rates[at]);
    }
  });
}

// Writes norms[entry][lane], and returns whether all are below the limit.
inline bool squared_norms(const Tape& tape, i64 n_features, double limit, double* norms) {
  bool below = true;
  for (i64 entry = 0; entry < tape.length; ++entry) {
    const double* weights = tape.weights + entry * tape.stride;
    if (!tape.lanes) {
      below &= (norms[entry] = dot(weights, weights, n_features)) < limit;
      continue;
    }
    const Wide squares = accumulate(n_features, [&](i64 j, const Wide& total) TDLAB_LAMBDA {
      return mul_add(Wide::at(weights + j * kLanes), Wide::at(weights + j * kLanes), total);
    });
    squares.put(norms + entry * kLanes);
    below &= sum(squares) < limit;
  }
  return below;
}

}  // namespace tdlab::TDLAB_TARGET
