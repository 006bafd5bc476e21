// Wraps a learner type in the plain functions that the runner calls.
#pragma once

#include "kernels/learning/loops.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Learner>
TDLAB_INLINE void change(const Setup& setup, const Cursor& cursor, auto how) {
  Learner learner{};
  learner.template transfer<Pass::load>(setup, cursor);
  how(learner);
  learner.template transfer<Pass::save>(setup, cursor);
}

// The entry points that do not depend on how steps are looped over.
template <class Learner>
Kernel kernel_of(const Setup& setup) {
  using Rule = decltype(Learner::rule);
  using Memory = decltype(Learner::memory);
  constexpr bool in_place = !Memory::kLags && !requires { Memory::kSolves; };
  Kernel kernel{};
  kernel.describe = [](const Setup& setup, Layout& layout) {
    Learner{}.template transfer<Pass::describe>(setup, {}, &layout);
  };
  kernel.start = [](const Setup& setup, const Cursor& cursor) {
    change<Learner>(setup, cursor, [&](Learner& learner) {
      const Position& position = *cursor.position;
      learner.memory.start(position);
      if constexpr (requires { learner.rule.start(position); }) learner.rule.start(position);
    });
  };
  if constexpr (Memory::kLags) {
    kernel.settle = [](const Setup& setup, const Cursor& cursor) {
      change<Learner>(setup, cursor, [&](Learner& learner) {
        learner.memory.settle();
        learner.memory.start(*cursor.position);
      });
    };
  }
  if constexpr (requires(Rule rule) { rule.observe(0); }) {
    kernel.observe = [](const Setup& setup, const Cursor& cursor, i64 n) {
      change<Learner>(setup, cursor, [&](Learner& learner) {
        for (i64 t = 0; t < n; ++t) learner.rule.observe(cursor.items[t]);
      });
    };
  }
  kernel.estimate = [](const Setup& setup, const Cursor& cursor, [[maybe_unused]] double* space,
                       double* rates) -> const double* {
    Learner learner;
    learner.template transfer<Pass::load>(setup, cursor);
    if constexpr (!in_place) {
      learner.memory.write_estimate(double(cursor.position->time - setup.warmup), space);
    }
    learner.write_rate(rates);
    return in_place ? cursor.weights : space;
  };
  const Matrix& features = setup.features;
  kernel.cost = features.storage == Storage::identity ? 1
                : features.storage == Storage::dense
                    ? double(features.n_columns)
                    : 1 + double(features.offsets[features.n_rows]) / double(features.n_rows);
  if constexpr (requires { Rule::cost(setup); }) kernel.cost *= Rule::cost(setup);
  kernel.estimate_cost = 1;
  kernel.together = 1;
  kernel.walks = walks_along(setup);
  kernel.in_place = in_place;
  return kernel;
}

template <class Learner, int kRuns>
int advance_generally(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  constexpr Loop loop{
      .plain = false, .paced = true, .tapes = true, .runs = kRuns, .unrolled = kRuns == 1};
  for (int first = 0; first < count; first += kRuns) {
    learn<Learner, loop>(setup, cursors + first, int(lesser(count - first, kRuns)), n);
  }
  return 0;
}

// An unrolled loop takes its own number of learners, or a lone one. kRest takes what is left.
template <class Learner, Loop kLoop, Advance kRest>
int advance(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  for (; count >= kLoop.runs; cursors += kLoop.runs, count -= kLoop.runs) {
    learn<Learner, kLoop>(setup, cursors, kLoop.runs, n);
  }
  if (count == 1)
    learn<Learner, Loop{kLoop.plain, kLoop.paced, kLoop.tapes, 1, true}>(setup, cursors, 1, n);
  if constexpr (kLoop.runs > 2) return count > 1 ? kRest(setup, cursors, count, n) : 0;
  return 0;
}

template <class Learner>
int advance_walking(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  in_eights(count, [&]<int kCount>(int first) {
    walk_and_learn<Learner, kCount>(setup, cursors + first, n);
  });
  return 0;
}

}  // namespace tdlab::TDLAB_TARGET
