// All that a rule's file includes. A rule is a struct, templated on Real (one setting or eight):
//
//   static constexpr Needs kNeeds;              what to compile for it
//   void fields(auto& field, const Setup&);     its parameters and state, by name
//   void update(auto& memory, const auto& t, Real delta, Real alpha, const auto& outcomes);
//
// If it needs more from the old weights than the TD error, `read(memory, t)` returns what replaces
// `delta`. It may also have start(key), observe(id) with warmup(setup), cost(setup), reward_rate().
// Its file defines `Kernel kernel_<file name>(const Setup&)`, usually as `select<Rule>(setup)`.
#pragma once

#include "kernels/learner.hpp"

namespace tdlab::TDLAB_TARGET {

extern const Target target;

enum class When { never, asked, always };

struct Needs {
  When trace = When::never;   // asked: only if some lam is above zero
  When extras = When::asked;  // asked: only with a radius or averaging
  bool helper = false;
  bool batched = false;  // a step holds enough independent work without other runs
  bool hot = false;      // worth the compile time of every special case, also with extras
};

// The entry points that do not depend on how steps are looped over.
template <class Learner, class Rule>
Kernel kernel_of(const Setup& setup) {
  Kernel kernel{};
  kernel.describe = [](const Setup& setup, Layout& layout) {
    Learner{}.template transfer<Pass::describe>(setup, {}, &layout);
  };
  kernel.start = [](const Setup& setup, const Cursor& cursor) {
    Learner learner{};
    learner.template transfer<Pass::load>(setup, cursor);
    learner.memory.start();
    if constexpr (requires { learner.rule.start(0); }) learner.rule.start(cursor.position->key);
    learner.template transfer<Pass::save>(setup, cursor);
  };
  if constexpr (requires { Rule::warmup(setup); }) {
    kernel.warmup = Rule::warmup(setup);
    kernel.observe = [](const Setup& setup, const Cursor& cursor, i64 n) {
      Learner learner{};
      learner.template transfer<Pass::load>(setup, cursor);
      for (i64 t = 0; t < n; ++t) learner.rule.observe(cursor.items[t]);
      learner.template transfer<Pass::save>(setup, cursor);
    };
  }
  kernel.estimate = [](const Setup& setup, const Cursor& cursor, double* space) {
    Learner learner;
    learner.template transfer<Pass::load>(setup, cursor);
    i64 steps = cursor.position->time;
    if constexpr (requires { Rule::warmup(setup); }) steps -= Rule::warmup(setup);
    Estimate estimate{learner.memory.estimate(setup.average ? double(steps) : 0, space), {}};
    if constexpr (requires { learner.rule.reward_rate(); }) {
      store(estimate.reward_rate, learner.rule.reward_rate());
    }
    return estimate;
  };
  const Matrix& features = setup.features;
  kernel.cost = features.storage == Storage::identity ? 1
                : features.storage == Storage::dense
                    ? double(features.n_columns)
                    : 1 + double(features.offsets[features.n_rows]) / double(features.n_rows);
  if constexpr (requires { Rule::cost(setup); }) kernel.cost *= Rule::cost(setup);
  kernel.estimate_cost = 1;
  kernel.in_place = decltype(Learner::memory)::kInPlace;
  return kernel;
}

// Takes kTogether learners at a time, then halves that for the rest.
template <class Learner, bool kPlain, int kTogether = 1>
int advance(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  for (; count >= kTogether; cursors += kTogether, count -= kTogether) {
    learn<Learner, kPlain, kTogether>(setup, cursors, n);
  }
  if constexpr (kTogether > 1) advance<Learner, kPlain, kTogether / 2>(setup, cursors, count, n);
  return 0;
}

// Draws and learns in one loop: for any number of runs if the step is as cheap as a draw, and else
// for a lone run, whose two chains of waits then overlap.
template <class Learner, int kTogether, bool kCheap>
int advance_walking(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  if constexpr (kCheap) {
    in_eights(count, [&]<int kCount>(int first) {
      walk_and_learn<Learner, kCount>(setup, cursors + first, n);
    });
  } else if (count == 1) {
    walk_and_learn<Learner, 1>(setup, cursors, n);
  } else {
    target.walk(setup.model, cursors, count, n);
    advance<Learner, true, kTogether>(setup, cursors, count, n);
  }
  return 0;
}

template <class Real, class Rule, Kept kKept, class Layout, bool kPlain, int kTogether>
Kernel on_layout(const Setup& setup) {
  using Learner = TDLAB_TARGET::Learner<Real, Rule, Memory<Real, kKept, Layout>>;
  Kernel kernel = kernel_of<Learner, Rule>(setup);
  kernel.advance = advance<Learner, kPlain, kTogether>;
  if (kernel.cost >
      (Rule::kNeeds.batched ? 8 : 256)) {  // a long step has few waits, and needs the cache
    kernel.advance = advance<Learner, kPlain>;
    return kernel;
  }
  if constexpr (kPlain && !Rule::kNeeds.batched) {
    constexpr bool cheap = kSame<typename Layout::Row, UnitRow> && !kKept.trace && !kKept.extras &&
                           (Rule::kNeeds.hot || kSame<Real, double>);
    const Model& model = setup.model;
    kernel.walks = model.source == Source::walk && !model.moves.rows && !model.far;
    if (kernel.walks) kernel.advance = advance_walking<Learner, kTogether, cheap>;
  }
  return kernel;
}

// Tries the sizes whose weights fit in registers, smallest first.
template <class Real, class Rule, Kept kKept, bool kPlain, int kCells, int... kLarger>
Kernel on_dense(const Setup& setup) {
  constexpr bool sweep = kSame<Real, Wide>;
  if constexpr (kCells > 0) {
    const i64 n = setup.features.n_columns;
    if ((sweep ? n : vectors_for(n)) > kCells)
      return on_dense<Real, Rule, kKept, kPlain, kLarger...>(setup);
  }
  constexpr int together = Rule::kNeeds.batched         ? 1
                           : !sweep                     ? (kCells == 1 && Rule::kNeeds.hot ? 8 : 4)
                           : kCells == 4 || kCells == 8 ? 2
                                                        : 1;
  return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept, kCells>, kPlain, together>(setup);
}

template <class Real, class Rule, Kept kKept, bool kPlain, class Row>
Kernel on_sparse(const Setup& setup) {
  using Layout =
      std::conditional_t<kKept.trace, LazyLayout<Real, kKept, Row>, SparseLayout<Real, kKept, Row>>;
  constexpr bool light =
      kSame<Real, double> && kSame<Row, UnitRow> && !kKept.trace && !Rule::kNeeds.batched;
  return on_layout<Real, Rule, kKept, Layout, kPlain,
                   light                 ? 4
                   : kSame<Row, UnitRow> ? 2
                                         : 1>(setup);
}

template <class Real, class Rule, Kept kKept, bool kPlain>
Kernel on_features(const Setup& setup) {
  if (setup.features.storage == Storage::identity)
    return on_sparse<Real, Rule, kKept, kPlain, UnitRow>(setup);
  if (setup.features.storage == Storage::sparse)
    return on_sparse<Real, Rule, kKept, false, SparseRow>(setup);
  constexpr bool held = kPlain && !Rule::kNeeds.batched && kNative > 2, sweep = kSame<Real, Wide>;
  if constexpr (held && !sweep && Rule::kNeeds.hot) {
    return on_dense<Real, Rule, kKept, kPlain, 1, 2, 3, 4, 0>(setup);
  } else if constexpr (held && !sweep && !kKept.trace) {
    return on_dense<Real, Rule, kKept, kPlain, 1, 2, 0>(setup);
  } else if constexpr (held && sweep && Rule::kNeeds.hot && kNative == kLanes) {
    return on_dense<Real, Rule, kKept, kPlain, 4, 8, 16, 0>(setup);
  } else {
    return on_dense<Real, Rule, kKept, kPlain, 0>(setup);
  }
}

// Calls use.operator()<flag>(), compiling only the cases that `kWhen` allows.
template <When kWhen>
Kernel with_flag(bool asked, auto use) {
  if constexpr (kWhen == When::asked) {
    return asked ? use.template operator()<true>() : use.template operator()<false>();
  } else {
    return use.template operator()<kWhen == When::always>();
  }
}

template <template <class> class Rule>
Kernel select(const Setup& setup) {
  static constexpr Needs needs = Rule<double>::kNeeds;
  const bool plain = setup.model.plain && setup.schedule.power == 0;
  return with_flag<When::asked>(setup.lanes, [&]<bool kSweep>() {
    return with_flag<needs.trace>(setup.traced, [&]<bool kTraced>() {
      return with_flag<needs.extras>(setup.extras, [&]<bool kExtras>() {
        return with_flag < needs.hot || !kExtras
                   ? When::asked
                   : When::never > (plain, [&]<bool kPlain>() {
                       using Real = std::conditional_t<kSweep, Wide, double>;
                       return on_features<Real, Rule<Real>, Kept{kTraced, needs.helper, kExtras},
                                          kPlain>(setup);
                     });
      });
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
