// All that a rule's file includes. A rule is a struct, templated on Real (one setting or eight):
//
//   static constexpr Needs kNeeds;              what to compile for it
//   void fields(auto& field, const Setup&);     its parameters and state, by name
//   void update(auto& memory, const auto& t, Real delta, Real alpha, const auto& outcomes);
//
// If it needs more from the old weights than the TD error, a const `read(memory, t)` returns what
// replaces `delta`. It may also have start(position), observe(id) for the warm-up, cost(setup),
// reward_rate(), and a member `pace` that follows the second schedule.
// Its file defines `Kernel kernel_<file name>(const Setup&)`, usually as `select<Rule>(setup)`.
#pragma once

#include "kernels/learning/entry_points.hpp"

namespace tdlab::TDLAB_TARGET {

enum class When { never, asked, always };

struct Needs {
  When trace = When::never;  // asked: only if some lam is above zero
  When sum = When::asked;    // asked: only with a radius or averaging
  bool helper = false;
  bool batched = false;  // a step holds enough independent work without other runs
  bool hot = false;      // worth the compile time of every special case, also with a sum
};

template <class Real, class Rule, Kept kKept, class Layout, bool kPlain, int kTogether>
Kernel on_layout(const Setup& setup) {
  using Learner = TDLAB_TARGET::Learner<Real, Rule, Memory<Real, kKept, Layout>>;
  Kernel kernel = kernel_of<Learner>(setup);
  // A long step has few waits to fill, and needs the cache to itself.
  if (kernel.cost > (Rule::kNeeds.batched ? 8 : 256)) {
    kernel.advance = advance<Learner, kPlain>;
    return kernel;
  }
  kernel.advance = advance<Learner, kPlain, kTogether>;
  kernel.together = kTogether;
  if constexpr (kPlain && !Rule::kNeeds.batched) {
    constexpr bool cheap = kSame<typename Layout::Row, UnitRow> && !kKept.trace && !kKept.sum &&
                           (Rule::kNeeds.hot || kSame<Real, double>);
    const Model& model = setup.model;
    kernel.walks = model.source == Source::walk && !model.moves.rows && !model.far && !setup.taped;
    if (kernel.walks) kernel.advance = advance_walking<Learner, kTogether, cheap>;
  }
  return kernel;
}

// Tries the sizes whose weights fit in registers, smallest first.
template <class Real, class Rule, Kept kKept, bool kPlain, int kCells, int... kLarger>
Kernel on_dense(const Setup& setup) {
  constexpr bool sweep = kSame<Real, Wide>;
  if constexpr (kCells > 0) {
    const i64 n = setup.features.n_columns, cells = sweep ? n : vectors_for(n);
    if (cells > kCells) return on_dense<Real, Rule, kKept, kPlain, kLarger...>(setup);
  }
  // As many learners as the registers hold.
  constexpr int singles = kCells == 1 && Rule::kNeeds.hot ? 8 : 4;
  constexpr bool light = kCells ? kCells <= 8 : Rule::kNeeds.hot && !kKept.sum;
  constexpr int packs = light ? 2 : 1;
  constexpr int together = Rule::kNeeds.batched ? 1 : sweep ? packs : singles;
  return on_layout<Real, Rule, kKept, DenseLayout<Real, kKept, kCells>, kPlain, together>(setup);
}

template <class Real, class Rule, Kept kKept, bool kPlain, class Row>
Kernel on_sparse(const Setup& setup) {
  using Layout =
      std::conditional_t<kKept.trace, LazyLayout<Real, kKept, Row>, SparseLayout<Real, kKept, Row>>;
  constexpr bool light = kSame<Real, double> && !kKept.trace && !Rule::kNeeds.batched;
  constexpr int on_table = light ? 4 : 2, together = kSame<Row, UnitRow> ? on_table : 1;
  return on_layout<Real, Rule, kKept, Layout, kPlain, together>(setup);
}

template <class Real, class Rule, Kept kKept, bool kPlain>
Kernel on_features(const Setup& setup) {
  const Storage storage = setup.features.storage;
  if (storage == Storage::identity) return on_sparse<Real, Rule, kKept, kPlain, UnitRow>(setup);
  if (storage == Storage::sparse) return on_sparse<Real, Rule, kKept, false, SparseRow>(setup);
  constexpr bool held = kPlain && !Rule::kNeeds.batched && kNative > 2, sweep = kSame<Real, Wide>;
  if constexpr (held && !sweep && Rule::kNeeds.hot) {
    return on_dense<Real, Rule, kKept, kPlain, 1, 2, 3, 4, 0>(setup);
  } else if constexpr (held && !sweep && !kKept.trace) {
    return on_dense<Real, Rule, kKept, kPlain, 1, 2, 0>(setup);
  } else if constexpr (held && sweep && Rule::kNeeds.hot && kNative == kLanes) {
    return on_dense<Real, Rule, kKept, kPlain, 4, 8, 16, 0>(setup);
  } else if constexpr (held && sweep && Rule::kNeeds.hot && !kKept.sum) {
    return on_dense<Real, Rule, kKept, kPlain, 4, 6, 8, 0>(setup);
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

// Whether nothing but the outcome varies from step to step, and a plain kernel can do the taping.
inline bool is_plain(const Setup& setup) {
  const bool dense = setup.features.storage == Storage::dense;
  if (setup.taped && !always_tapes(setup.lanes, dense, setup.summed)) return false;
  return setup.model.plain && !setup.schedules[0].power && !setup.schedules[1].power;
}

template <template <class> class Rule>
Kernel select(const Setup& setup) {
  static constexpr Needs needs = Rule<double>::kNeeds;
  const bool plain = is_plain(setup);
  return with_flag<When::asked>(setup.lanes, [&]<bool kSweep>() {
    return with_flag<needs.trace>(setup.traced, [&]<bool kTraced>() {
      return with_flag<needs.sum>(setup.summed, [&]<bool kSummed>() {
        constexpr When specialized = (needs.hot || !kSummed) ? When::asked : When::never;
        return with_flag<specialized>(plain, [&]<bool kPlain>() {
          using Real = std::conditional_t<kSweep, Wide, double>;
          constexpr Kept kept{kTraced, needs.helper, kSummed};
          return on_features<Real, Rule<Real>, kept, kPlain>(setup);
        });
      });
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
