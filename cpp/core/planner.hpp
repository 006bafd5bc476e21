// Value iteration, in place (Gauss-Seidel).
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/interface.hpp"

namespace tdlab {

// Row s * A + a holds the outcomes of action a in state s.
struct Planner {
  std::span<const i64> offsets;
  std::span<const u32> next;
  std::span<const double> reach;   // by outcome: its probability times its discount
  std::span<const double> reward;  // by row, in the mean
  std::span<const i64> order;      // the states, as each sweep takes them

  static constexpr double kRounding = 2e-14;    // in a value, relative to the terms that it sums
  static constexpr double kUnderflow = 1e-295;  // smaller values are taken as 0

  // An action gives way only to one that is better by more than rounding. Returns whether no value
  // moved by more than that.
  bool sweep(double* values, i64* policy) const {
    const i64 n_actions = std::ssize(reward) / std::ssize(order);
    bool still = true;
    for (const i64 state : order) {
      const i64 first = state * n_actions;
      const Worth held = worth(first + policy[state], values);
      Worth best = held;
      i64 best_action = policy[state];
      for (i64 action = 0; action < n_actions; ++action) {
        if (action == policy[state]) continue;
        const Worth other = worth(first + action, values);
        if (other.value > best.value) {
          best = other;
          best_action = action;
        }
      }
      const double noise = kRounding * std::max(held.size, best.size) + kUnderflow;
      if (best.value > held.value + noise) {
        policy[state] = best_action;
      } else {
        best = held;
      }
      still &= std::abs(best.value - values[state]) <= noise;
      values[state] = std::abs(best.value) < kUnderflow ? 0 : best.value;
    }
    return still;
  }

 private:
  struct Worth {
    double value, size;
  };

  Worth worth(i64 row, const double* values) const {
    Worth total{reward[row], std::abs(reward[row])};
    for (i64 i = offsets[row]; i < offsets[row + 1]; ++i) {
      const double term = reach[i] * values[next[i]];
      total.value += term;
      total.size += std::abs(term);
    }
    return total;
  }
};

}  // namespace tdlab
