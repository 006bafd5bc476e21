// LSTD(lambda) (Boyan, 2002). It keeps A and b in place of weights, and solves at checkpoints.
#include "kernels/math/least_norm.hpp"
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class RowType>
struct Statistics : Idle {
  using Row = RowType;
  static constexpr bool kSolves = true;  // the weights are not the estimate
  Matrix features, axes;                 // with axes, A and b are those of the whitened features
  double *initial, *a_columns, *b, *trace, ridge;
  double *workspace, *units, *residual, *change;
  i64 n, stride;
  const bool* stop;

  static const Matrix& features_of(const Setup& setup) {
    return setup.whitening.axes.n_rows ? setup.whitening.features : setup.features;
  }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    features = features_of(setup);
    axes = setup.whitening.axes;
    stop = field.stop();
    n = features.n_columns;
    stride = vectors_for(n) * kLanes;
    field.setting("ridge", ridge);
    field.weights(initial);
    field.matrix("a_columns", a_columns, n);
    field.learned("b", b, n, stride);
    field.learned("trace", trace, n, stride);
    field.scratch(workspace, least_norm_space(n));
    field.scratch(units, stride);
    field.scratch(residual, stride);
    field.scratch(change, stride);
  }

  Row row(u64 state) const { return Row::of(features, state); }
  double error(const Transition<Row>&, double) const { return 0; }
  void prefetch(u32) const {}

  // A += z (x - discount x')', b += reward z, where z = gain * direction.
  TDLAB_INLINE void add(const Transition<Row>& t, double gain, const auto& direction) {
    const auto add_column = [&](u64 j, double x) {
      add_scaled(a_columns + j * stride, gain * x, direction);
    };
    if constexpr (kSame<Row, DenseRow>) {
      t.x.each([&](u64 j, double x) { add_column(j, x - t.discount * t.next.values[j]); });
    } else {
      t.x.each(add_column);
      t.next.each([&](u64 j, double x) { add_column(j, -t.discount * x); });
    }
    add_scaled(b, gain * t.reward, direction);
  }

  // Solves for the change from the initial weights, which so keep what the sums leave open.
  [[gnu::noinline]] void write_estimate(double, double* weights) const {
    __builtin_memcpy(residual, b, stride * sizeof(double));
    for (i64 j = 0; j < n; ++j) {
      double coordinate = initial[j];
      units[j] = 1;
      if (axes.n_rows) {
        const DenseRow axis = DenseRow::of(axes, j);
        units[j] = sqrt(dot(axis, axis.values));
        coordinate = dot(axis, initial) / (units[j] * units[j]);
      }
      add_scaled(residual, -coordinate, a_columns + j * stride, stride);
    }
    least_norm(a_columns, ridge, units, residual, n, workspace, change, stop);
    __builtin_memcpy(weights, initial, (axes.n_rows ? axes.n_columns : n) * sizeof(double));
    if (!axes.n_rows) return add_scaled(weights, 1, change, n);
    for (i64 j = 0; j < n; ++j) add_scaled(weights, change[j], DenseRow::of(axes, j));
  }
};

template <bool kTraced>
struct LSTD {
  double lam, gamma;

  static double cost(const Setup& setup) { return double(setup.features.n_columns); }

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("lam", lam);
    field.observed("last_discount", gamma);
  }

  TDLAB_INLINE void update(auto& statistics, const auto& t, double, double, const auto&) {
    if (!kTraced) return statistics.add(t, t.ratio, t.x);
    multiply(statistics.trace, t.ratio * gamma * lam, statistics.n);
    add_scaled(statistics.trace, t.ratio, t.x);
    statistics.add(t, 1, DenseRow{statistics.trace, statistics.n});
    gamma = t.continuation();
  }
};

Kernel kernel_lstd(const Setup& setup) {
  if (setup.lanes) return {};
  return with_flag<When::asked>(setup.traced, [&]<bool kTraced>() {
    return with_rows(Statistics<UnitRow>::features_of(setup), [&]<class Row>() {
      using Learner = TDLAB_TARGET::Learner<double, LSTD<kTraced>, Statistics<Row>>;
      Kernel kernel = kernel_of<Learner>(setup);
      kernel.advance = advance_generally<Learner, 1>;
      if (is_plain(setup) && !setup.taped) {
        // On a table, a step is so short that a lone walk's waits would set the pace.
        constexpr int runs = kSame<Row, UnitRow> && !kTraced ? 2 : 1;
        constexpr Loop loop{
            .plain = true, .paced = false, .tapes = false, .runs = runs, .unrolled = true};
        kernel.advance = advance<Learner, loop, nullptr>;
        kernel.together = runs;
      }
      kernel.estimate_cost = 10.0 * double(setup.features.n_columns * setup.features.n_columns);
      return kernel;
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
