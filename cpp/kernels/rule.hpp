// All that a rule's file includes. A rule is a struct, templated on Real (one setting or eight):
//
//   static constexpr Needs kNeeds;                 what to compile for it
//   void fields(auto& field, const Setup&);        its parameters and state, by name
//   void step(auto& memory, const auto& t, Real alpha, const auto& outcomes);
//
// and, if it needs them: start(key), observe(id) with warmup(setup), cost(setup), reward_rate().
// Its file defines `Kernel kernel_<file name>(const Setup&)`, usually as `select<Rule>(setup)`.
#pragma once

#include "kernels/learner.hpp"

namespace tdlab::TDLAB_TARGET {

enum class When { never, asked, always };

struct Needs {
  When trace = When::never;   // asked: only if some lam is above zero
  When extras = When::asked;  // asked: only with a radius or averaging
  bool helper = false;
  bool batched = false;  // a step holds enough independent work without other runs
  bool hot = false;      // worth extra copies for plain models and for few features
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
  kernel.in_place = decltype(Learner::memory)::kInPlace;
  return kernel;
}

template <class Learner, bool kPlain, int kTogether, bool kUnrolled>
int advance(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  for (const Cursor* end = cursors + count; cursors < end;) {
    int size = int(lesser(end - cursors, kTogether));
    if constexpr (kTogether > 1 && !kUnrolled) {
      learn<Learner, kPlain, 0, kTogether>(setup, cursors, size, n);
    } else if (size == kTogether) {
      learn<Learner, kPlain, kTogether>(setup, cursors, size, n);
    } else {
      learn<Learner, kPlain, 1>(setup, cursors, size = 1, n);
    }
    cursors += size;
  }
  return 0;
}

template <class Real, class Rule, Kept kKept, class Layout>
Kernel on_layout(const Setup& setup) {
  using Memory = TDLAB_TARGET::Memory<Real, kKept, Layout>;
  using Learner = TDLAB_TARGET::Learner<Real, Rule, Memory>;
  constexpr bool table = kSame<typename Layout::Row, UnitRow>;
  // Updates to a table without traces overlap on their own; the others wait for the last one.
  constexpr bool alone = Rule::kNeeds.batched || (table && !kKept.trace);
  constexpr int together = alone ? 1 : table || kSame<Real, Wide> ? 2 : 4;
  Kernel kernel = kernel_of<Learner, Rule>(setup);
  kernel.advance = advance<Learner, false, together, false>;
  if constexpr (Rule::kNeeds.hot && !kSame<typename Layout::Row, SparseRow>) {
    const Model& model = setup.model;
    if (!model.plain || model.far || setup.schedule.power != 0) return kernel;
    kernel.advance = advance<Learner, true, together, true>;
    if constexpr (alone && !Rule::kNeeds.batched && !kKept.extras && kSame<Real, double>) {
      if (model.source != Source::walk || model.moves.rows) return kernel;
      kernel.walks = true;
      kernel.advance = [](const Setup& setup, const Cursor* cursors, int count, i64 n) {
        in_eights(count, [&]<int kCount>(int first) {
          walk_and_learn<Learner, kCount>(setup, cursors + first, n);
        });
        return 0;
      };
    }
  }
  return kernel;
}

template <class Real, class Rule, Kept kKept>
Kernel on_features(const Setup& setup) {
  return with_rows(setup.features, [&]<class Row>() {
    if constexpr (kSame<Row, DenseRow>) {
      if constexpr (Rule::kNeeds.hot && !Rule::kNeeds.batched && kSame<Real, double> &&
                    kNative > 2) {
        switch (vectors_for(setup.features.n_columns)) {
          case 1:
            return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept, 1>>(setup);
          case 2:
            return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept, 2>>(setup);
          case 4:
            return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept, 4>>(setup);
        }
      }
      return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept>>(setup);
    } else if constexpr (kKept.trace) {
      return on_layout<Real, Rule, kKept, LazyLayout<Real, kKept, Row>>(setup);
    } else {
      return on_layout<Real, Rule, kKept, SparseLayout<Real, kKept, Row>>(setup);
    }
  });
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

template <class Real, class Rule>
Kernel on_lanes(const Setup& setup) {
  return with_flag<Rule::kNeeds.trace>(setup.traced, [&]<bool kTraced>() {
    return with_flag<Rule::kNeeds.extras>(setup.extras, [&]<bool kExtras>() {
      return on_features<Real, Rule, Kept{kTraced, Rule::kNeeds.helper, kExtras}>(setup);
    });
  });
}

template <template <class> class Rule>
Kernel select(const Setup& setup) {
  return setup.lanes ? on_lanes<Wide, Rule<Wide>>(setup) : on_lanes<double, Rule<double>>(setup);
}

}  // namespace tdlab::TDLAB_TARGET
