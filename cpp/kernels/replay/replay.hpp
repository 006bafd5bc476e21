// Replay, in front of a one-step rule: a scheme chooses mini-batches of old transitions, the rule
// reads each one's error at the old weights, and then all their updates are applied.
//
// A scheme has fields(field, setup), start(position), observe(id), largest_batch(setup),
// cost(setup) and step(memory, outcomes, apply). The last calls apply(n, at, share) for each
// mini-batch, where at(first, k) gives transition first + k. It may then weigh(errors, n).
#pragma once

#include "kernels/replay/paired.hpp"
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

// The first or second of two 32-bit numbers that were loaded as one.
TDLAB_INLINE u64 half(u64 pair, int which) { return u32(pair >> 32 * (which % 2)); }

// k -> step * pair[k]
TDLAB_INLINE auto scaled_pair(double step, const double* pair) {
  return [both = step * load<Two>(pair)](int k) TDLAB_LAMBDA { return both[k]; };
}
TDLAB_INLINE auto scaled_pair(const Wide& step, const Wide* pair) {
  return [&step, pair](int k) TDLAB_LAMBDA { return step * pair[k]; };
}

template <class Real, class Rule, class Chooser>
struct Replay {
  static constexpr Needs kNeeds{.moves_once = false, .batched = true, .tuning = Chooser::kTuning};
  Rule rule;
  Chooser scheme;
  u32* states;
  Real* errors;

  static double cost(const Setup& setup) { return Chooser::cost(setup); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    rule.fields(field, setup);
    scheme.fields(field, setup);
    field.scratch(states, Chooser::largest_batch(setup));
    field.scratch(errors, Chooser::largest_batch(setup));
  }

  void start(const Position& position) { scheme.start(position); }
  TDLAB_INLINE void observe(u32 id) { scheme.observe(id); }
  TDLAB_INLINE double read(const auto&, const auto&) const { return 0; }

  TDLAB_INLINE void update(auto& memory, const auto& newest, double, Real alpha,
                           const auto& outcomes) {
    observe(newest.id);
    scheme.step(memory, outcomes, [&](i64 n, auto at, double share) TDLAB_LAMBDA {
      constexpr bool weighs = requires { scheme.weigh(errors, n); };
      if constexpr (!weighs && std::remove_reference_t<decltype(memory)>::kAddsRowsAtOnce) {
        memory.add_rows(n, alpha * share, [&](i64 i) TDLAB_LAMBDA {
          const auto t = at(i, 0);
          return ScaledRow<Wide>{error_of(memory, t), t.x};
        });
      } else {
        read_errors(memory, n, at);
        if constexpr (weighs) scheme.weigh(errors, n);
        add_updates(memory, n, alpha * share);
      }
    });
  }

 private:
  // Loads and stores are the limit, so samples share theirs in pairs.
  static constexpr int kPairs = kNeeds.tuning == Tuning::hot ? 4 : 0;  // in one turn of a loop

  TDLAB_INLINE auto error_of(const auto& memory, const auto& t) const {
    const std::remove_cvref_t<decltype(t)> lone[] = {t};
    if constexpr (requires { memory.errors(lone); }) {
      return t.ratio * memory.errors(lone);
    } else {
      return t.ratio * read_by(rule, memory, t);
    }
  }

  TDLAB_INLINE void read_errors(const auto& memory, i64 n, auto at) {
    decltype(at(0, 0)) some[kFew];
    const auto note_states = [&](i64 first, int k) TDLAB_LAMBDA {
      store(states + first + k, some[k].state | some[k + 1].state << 32);
    };
    i64 first = 0;
    if constexpr (requires { memory.errors(some); }) {
      for (; first + kFew <= n; first += kFew) {
        repeat(kTimes<kFew>, [&](int k) TDLAB_LAMBDA { some[k] = at(first, k); });
        repeat(kTimes<kFew / 2>, [&](int k) TDLAB_LAMBDA { note_states(first, 2 * k); });
        const auto ratio = [&](int k) TDLAB_LAMBDA { return some[k].ratio; };
        store(errors + first, few(ratio) * memory.errors(some));
      }
    } else if constexpr (kPairs > 0) {
      for (; first + 2 * kPairs <= n; first += 2 * kPairs) {
        repeat(kTimes<kPairs>, [&](int pair) TDLAB_LAMBDA {
          const i64 i = first + 2 * pair;
          repeat(kTimes<2>, [&](int k) TDLAB_LAMBDA { some[k] = at(i, k); });
          if constexpr (kSame<Real, double> && !std::remove_cvref_t<decltype(memory)>::kSummed) {
            store(errors + i, error_of(memory, Paired(some[0], some[1])));
          } else {
            repeat(kTimes<2>,
                   [&](int k) TDLAB_LAMBDA { errors[i + k] = error_of(memory, some[k]); });
          }
          note_states(i, 0);
        });
      }
    }
    for (; first < n; ++first) {
      const auto t = at(first, 0);
      states[first] = u32(t.state);
      errors[first] = error_of(memory, t);
    }
  }

  TDLAB_INLINE void add_updates(auto& memory, i64 n, const Real& step) {
    if constexpr (kSame<decltype(memory.row(0)), const double*>) {
      memory.add_rows(n, step, [&](i64 i) TDLAB_LAMBDA {
        return ScaledRow<Real>{errors[i], memory.row(states[i])};
      });
    } else {
      i64 first = 0;
      for (; kPairs && first + 2 * kPairs <= n; first += 2 * kPairs) {
        repeat(kTimes<kPairs>, [&](int pair) TDLAB_LAMBDA {
          const i64 i = first + 2 * pair;
          const u64 both = load<u64>(states + i);
          const auto amounts = scaled_pair(step, errors + i);
          repeat(kTimes<2>,
                 [&](int k) TDLAB_LAMBDA { memory.add(w, amounts(k), memory.row(half(both, k))); });
        });
      }
      for (; first < n; ++first) memory.add(w, step * errors[first], memory.row(states[first]));
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
