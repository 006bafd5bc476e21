// The vectors that a learner may keep, and the names by which rules and layouts speak of them.
#pragma once

#include "kernels/weights/rows.hpp"

namespace tdlab::TDLAB_TARGET {

template <int kIndex>
struct Named {};
constexpr int kWeights = 0, kSum = 1, kHelper = 2, kTrace = 3;
constexpr Named<kWeights> w;
constexpr Named<kHelper> h;  // gradient TD's second weights
constexpr Named<kTrace> z;

// Which of them one kernel keeps. The sum comes with the projection's scale.
struct Kept {
  bool trace, helper, sum;
};

// How much of a direction goes into one vector.
template <int kIndex, class Real>
struct Gain {
  Real amount;
};

// What the loops ask of a learner's memory, for those that have nothing to do.
struct Idle {
  static constexpr bool kLags = false;
  static constexpr bool kForesees = false;
  static constexpr bool kAddsRowsAtOnce = false;

  TDLAB_INLINE void start(const Position&) {}
  TDLAB_INLINE void catch_up() {}  // makes the stored entries current
  TDLAB_INLINE void begin_step() {}
  TDLAB_INLINE void end_step() {}
};

// A Cell is one entry of a vector, or eight: eight settings' or eight features'.
template <class Cell, Kept kKept>
struct Vectors : Idle {
  Cell* cells[4];
  i64 n_cells;

  // Calls visit(index) for each vector that updates add to.
  TDLAB_INLINE static void each_learned(auto visit) {
    visit(kWeights);
    if (kKept.sum) visit(kSum);
    if (kKept.helper) visit(kHelper);
  }

  TDLAB_INLINE void fields(auto& field, const Setup& setup, i64 count, i64 padded) {
    const i64 n_features = setup.features.n_columns;
    n_cells = count;
    field.weights(cells[kWeights]);
    if (kKept.sum) field.learned("weights_sum", cells[kSum], n_features * setup.summed, padded);
    if (kKept.helper) field.learned("helper", cells[kHelper], n_features, padded);
    if (kKept.trace) field.learned("trace", cells[kTrace], n_features, padded);
  }
};

}  // namespace tdlab::TDLAB_TARGET
