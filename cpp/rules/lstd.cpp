// LSTD(lambda) (Boyan, 2002). It keeps A and b in place of weights, and solves at checkpoints.
#include "kernels/math/least_norm.hpp"
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class RowType>
struct Statistics {
  using Row = RowType;
  static constexpr bool kInPlace = false;
  Matrix features;
  double *a_columns, *b, *trace, *workspace, ridge;
  i64 n, stride;
  const bool* stop;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    features = setup.features, stop = field.stop();
    n = features.n_columns, stride = vectors_for(n) * kLanes;
    field.value("ridge", ridge);
    field.array("a_columns", a_columns, n * stride);
    field.array("b", b, stride);
    field.array("trace", trace, stride);
    field.scratch(workspace, least_norm_space(n));
  }

  Row row(u64 state) const { return Row::of(features, state); }
  double error(const Transition<Row>&) const { return 0; }
  void start() {}
  void prefetch(u32) const {}
  void begin_step() {}
  void end_step() {}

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

  const double* estimate(double, double* space) const {
    least_norm(a_columns, ridge, b, n, workspace, space, stop);
    return space;
  }
};

template <bool kTraced>
struct LSTD {
  double lam, gamma;

  static double cost(const Setup& setup) { return double(setup.features.n_columns); }

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.value("lam", lam);
    field.value("gamma", gamma);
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
    return with_rows(setup.features, [&]<class Row>() {
      using Learner = TDLAB_TARGET::Learner<double, LSTD<kTraced>, Statistics<Row>>;
      Kernel kernel = kernel_of<Learner, LSTD<kTraced>>(setup);
      kernel.advance = advance<Learner, false>;
      if (setup.model.plain) kernel.advance = advance<Learner, true>;
      kernel.estimate_cost = 10.0 * double(setup.features.n_columns * setup.features.n_columns);
      return kernel;
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
