// Wraps a learner type in the plain functions that the runner calls.
#pragma once

#include "kernels/learning/learner.hpp"

namespace tdlab::TDLAB_TARGET {

extern const Target target;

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
  Kernel kernel{};
  kernel.describe = [](const Setup& setup, Layout& layout) {
    Learner{}.template transfer<Pass::describe>(setup, {}, &layout);
  };
  kernel.start = [](const Setup& setup, const Cursor& cursor) {
    change<Learner>(setup, cursor, [&](Learner& learner) {
      learner.memory.start();
      const Position& position = *cursor.position;
      if constexpr (requires { learner.rule.start(position); }) learner.rule.start(position);
    });
  };
  if constexpr (Memory::kLags) {
    kernel.settle = [](const Setup& setup, const Cursor& cursor) {
      change<Learner>(setup, cursor, [](Learner& learner) { learner.memory.settle(); });
    };
  }
  if constexpr (requires(Rule rule) { rule.observe(0); }) {
    kernel.observe = [](const Setup& setup, const Cursor& cursor, i64 n) {
      change<Learner>(setup, cursor, [&](Learner& learner) {
        for (i64 t = 0; t < n; ++t) learner.rule.observe(cursor.items[t]);
      });
    };
  }
  kernel.estimate = [](const Setup& setup, const Cursor& cursor, [[maybe_unused]] double* space) {
    Learner learner;
    learner.template transfer<Pass::load>(setup, cursor);
    Estimate estimate{Memory::kInPlace ? cursor.weights : space, {}};
    if constexpr (!Memory::kInPlace) {
      learner.memory.write_estimate(double(cursor.position->time - setup.warmup), space);
    }
    learner.write_rate(estimate.reward_rate);
    return estimate;
  };
  const Matrix& features = setup.features;
  kernel.cost = features.storage == Storage::identity ? 1
                : features.storage == Storage::dense
                    ? double(features.n_columns)
                    : 1 + double(features.offsets[features.n_rows]) / double(features.n_rows);
  if constexpr (requires { Rule::cost(setup); }) kernel.cost *= Rule::cost(setup);
  kernel.estimate_cost = 1;
  kernel.together = 1;
  kernel.in_place = Memory::kInPlace;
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

}  // namespace tdlab::TDLAB_TARGET
