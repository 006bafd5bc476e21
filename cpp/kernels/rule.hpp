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
//
// Every layout has one general loop. The special ones below give the same bits, faster; each costs
// build time, so it is compiled only where it was measured to pay.
#pragma once

#include "kernels/learning/entry_points.hpp"

namespace tdlab::TDLAB_TARGET {

enum class When { never, asked, always };
enum class Tuning { none, usual, hot };  // how many special loops a rule is worth

struct Needs {
  When trace = When::never;  // asked: only if some lam is above zero
  When sum = When::asked;    // asked: only with a radius or averaging
  bool helper = false;
  bool moves_once = true;  // a step adds to the weights exactly once
  bool batched = false;    // a step holds enough independent work without other runs
  Tuning tuning = Tuning::usual;
};

#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool kTuned = false;  // few such CPUs are left
#else
constexpr bool kTuned = true;
#endif

// Calls use.operator()<flag>(), compiling only the cases that `kWhen` allows.
template <When kWhen>
Kernel with_flag(bool asked, auto use) {
  if constexpr (kWhen == When::asked) {
    return asked ? use.template operator()<true>() : use.template operator()<false>();
  } else {
    return use.template operator()<kWhen == When::always>();
  }
}

inline bool is_scheduled(const Setup& setup) {
  return setup.schedules[0].power || setup.schedules[1].power;
}
inline bool is_plain(const Setup& setup) { return setup.model.plain && !is_scheduled(setup); }

template <class Real, class Row, Kept kKept, bool kProjects>
auto sparse_layout() {
  using Bare =
      std::conditional_t<kKept.trace, LazyLayout<Real, kKept, Row>, SparseLayout<Real, kKept, Row>>;
  return std::conditional_t<kKept.sum, ScaledLayout<Real, Bare, kProjects>, Bare>();
}

template <class Real, class Rule, Kept kKept>
class Selector {
 public:
  static Kernel on_sparse(const Setup& setup) {
    if (setup.features.storage == Storage::sparse) return general<Sparse<SparseRow>>(setup);
    using Layout = Sparse<UnitRow>;
    Kernel kernel = general<Layout>(setup);
    constexpr int runs = kNeeds.batched ? 1 : kSweep || kKept.trace ? 2 : 4;
    constexpr Loop plain{
        .plain = true, .paced = false, .tapes = false, .runs = runs, .unrolled = true};
    constexpr Loop varied{
        .plain = false, .paced = true, .tapes = false, .runs = runs, .unrolled = true};
    if constexpr (kHot && !kNeeds.batched && !kSweep) {
      if (!setup.taped) kernel.advance = advance<LearnerOn<Layout>, varied, kGeneral<Layout>>;
    }
    if constexpr (kHot && !kNeeds.batched && !kKept.trace) {
      constexpr Loop paced{
          .plain = true, .paced = true, .tapes = false, .runs = runs, .unrolled = true};
      if (setup.model.plain && !setup.taped && !setup.projected) {
        kernel.advance = advance<LearnerOn<Sparse<UnitRow, false>>, paced, kGeneral<Layout>>;
        if (kKept.sum) return kernel;
      }
    }
    if constexpr (kHot || (kUsual && !kKept.sum)) {
      if (!is_plain(setup) || setup.taped) return kernel;
      kernel.advance = advance<LearnerOn<Layout>, plain, kGeneral<Layout>>;
      if constexpr (kHot && !kNeeds.batched && !kKept.trace && !kKept.sum) {
        if (!kernel.walks) return kernel;
        kernel.advance = advance_walking<LearnerOn<Layout>>;
        kernel.together = kLanes;
      }
    }
    return kernel;
  }

  static Kernel on_dense(const Setup& setup) {
    using Table = Memory<Real, kKept, Sparse<UnitRow>>;
    constexpr bool reads =
        requires(Rule rule, Table table, Transition<UnitRow> t) { rule.read(table, t); };
    constexpr Dense usual{.moves_once = kNeeds.moves_once, .foresees = kNeeds.moves_once && !reads};
    constexpr bool held = kNative > 2;
    if constexpr (kTuned && usual.foresees && !kSweep && !kKept.trace) {
      constexpr Dense carrying{.moves_once = true, .foresees = true, .carries = true};
      if (setup.overlaps) return holding < carrying, held && kHot, 3, 4 > (setup);
    }
    if constexpr (kSweep && kHot && !kNeeds.batched) {
      constexpr Dense shared{.moves_once = true, .foresees = true, .one_trace = kKept.trace};
      if (kKept.trace && !setup.one_trace)
        return holding < usual, held && !kKept.sum, kNative > (setup);
      if constexpr (kNative == kLanes) {
        return holding<shared, true, 4, 8, 16>(setup);
      } else {
        return holding < shared, held && !kKept.sum, 4, 6, 8 > (setup);
      }
    } else if constexpr (kNeeds.batched) {
      return holding < usual, held && kHot && !kSweep, 1, 2, 3, 4 > (setup);
    } else if constexpr (kKept.trace) {
      return holding < usual, held && kHot, 1, 2, 4 > (setup);
    } else {
      return holding < usual, held && !kSweep && (kHot || kUsual), 1, 2 > (setup);
    }
  }

 private:
  static constexpr Needs kNeeds = Rule::kNeeds;
  static constexpr bool kSweep = kSame<Real, Wide>;
  static constexpr bool kHot = kTuned && kNeeds.tuning == Tuning::hot;
  static constexpr bool kUsual = kTuned && kNeeds.tuning == Tuning::usual;
  // A longer step has fewer waits to fill, and needs more of the nearest cache to itself.
  static constexpr double kInterleavedCost = 640;  // of all the runs together

  template <class Layout>
  using LearnerOn = Learner<Real, Rule, Memory<Real, kKept, Layout>>;
  template <class Row, bool kProjects = true>
  using Sparse = decltype(sparse_layout<Real, Row, kKept, kProjects>());
  template <class Layout>
  static constexpr int kRuns = kNeeds.batched || kSame<typename Layout::Row, SparseRow> ? 1
                               : kSweep                                                 ? 2
                                                                                        : 4;
  template <class Layout>
  static constexpr Advance kGeneral = advance_generally<LearnerOn<Layout>, kRuns<Layout>>;

  template <class Layout>
  static Kernel general(const Setup& setup) {
    Kernel kernel = kernel_of<LearnerOn<Layout>>(setup);
    kernel.advance = kGeneral<Layout>;
    kernel.together = kRuns<Layout>;
    while (kernel.together > 1 && kernel.together * kernel.cost > kInterleavedCost) {
      kernel.together /= 2;
    }
    return kernel;
  }

  // Keeps the weights in registers, if that is wanted and they have one of these sizes.
  template <Dense kDense, bool kWanted, int... kSizes>
  static Kernel holding(const Setup& setup) {
    using Layout = DenseLayout<Real, kKept, kDense, 0>;
    Kernel kernel = general<Layout>(setup);
    kernel.carries = kDense.carries;
    if constexpr (kHot && !(kSweep && kNeeds.batched)) {
      constexpr Loop loop{.plain = true,
                          .paced = false,
                          .tapes = false,
                          .runs = kNeeds.batched ? 1 : 2,
                          .unrolled = true};
      if (is_plain(setup) && !setup.taped)
        kernel.advance = advance<LearnerOn<Layout>, loop, kGeneral<Layout>>;
    }
    if constexpr (kWanted) (void)(hold<kDense, kSizes>(setup, kernel) || ...);
    return kernel;
  }

  template <Dense kDense, int kCells>
  static bool hold(const Setup& setup, Kernel& kernel) {
    // In a sweep a tape costs nothing to ask for. Its cells, unlike a row's, can be padded.
    constexpr Loop loop{.plain = true,
                        .paced = false,
                        .tapes = kSweep && !kKept.sum,
                        .runs = kSweep             ? (kCells <= 8 ? 2 : 1)
                                : kNeeds.batched   ? 1
                                : is_short(kCells) ? 4
                                                   : 2,
                        .unrolled = true};
    const i64 n = setup.features.n_columns;
    const bool fits = kSweep ? n <= kCells : vectors_for(n) == kCells;
    if (!fits || !is_plain(setup) || (setup.taped && !loop.tapes)) return false;
    kernel.advance = advance<LearnerOn<DenseLayout<Real, kKept, kDense, kCells>>, loop,
                             kGeneral<DenseLayout<Real, kKept, kDense, 0>>>;
    return true;
  }
};

// A kernel that can project and average also runs without either. That costs dense features
// little, and spares half of their kernels.
template <template <class> class Rule>
Kernel select(const Setup& setup) {
  using One = Rule<double>;
  if (setup.choices.n_actions) return {};
  return with_flag<When::asked>(setup.lanes, [&]<bool kSweep>() {
    return with_flag<One::kNeeds.trace>(setup.traced, [&]<bool kTraced>() {
      using Real = std::conditional_t<kSweep, Wide, double>;
      constexpr Needs needs = One::kNeeds;
      constexpr bool lean = kTuned && kSweep && needs.tuning == Tuning::hot && !needs.batched;
      if (setup.features.storage == Storage::dense) {
        return with_flag<(lean ? When::asked : When::always)>(setup.summed, [&]<bool kSummed>() {
          return Selector<Real, Rule<Real>, Kept{kTraced, One::kNeeds.helper, kSummed}>::on_dense(
              setup);
        });
      }
      return with_flag<(kTuned ? needs.sum : When::always)>(setup.summed, [&]<bool kSummed>() {
        return Selector<Real, Rule<Real>, Kept{kTraced, One::kNeeds.helper, kSummed}>::on_sparse(
            setup);
      });
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
