// Wraps a learner type in the plain functions that the runner calls.
#pragma once

#include "kernels/learning/learner.hpp"

namespace tdlab::TDLAB_TARGET {

extern const Target target;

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

}  // namespace tdlab::TDLAB_TARGET
