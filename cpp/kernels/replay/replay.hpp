// Replay, in front of a one-step rule: a scheme chooses mini-batches of old transitions, the rule
// reads each one's error at the old weights, and then all their updates are applied.
//
// A scheme has fields(field, setup), start(position), observe(id), largest_batch(setup),
// cost(setup) and step(newest, memory, outcomes, apply). The last stores the newest transition and
// calls apply(n, at, share) for each mini-batch, where at(first, k) gives transition first + k.
// Before the batch's updates comes after_reading(errors, n), which with kWeighs may change them.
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
    scheme.step(newest, memory, outcomes, [&](i64 n, auto at, double share) TDLAB_LAMBDA {
      if constexpr (!Chooser::kWeighs &&
                    std::remove_reference_t<decltype(memory)>::kAddsRowsAtOnce) {
        memory.add_rows(n, alpha * share, [&](i64 i) TDLAB_LAMBDA {
          const auto t = at(i, 0);
          return ScaledRow<Wide>{error_of(memory, t), t.x};
        });
        scheme.after_reading(errors, n);
      } else {
        read_errors(memory, n, at);
        scheme.after_reading(errors, n);
        add_updates(memory, n, alpha * share);
      }
    });
  }

 private:
  // Loads and stores are the limit, so samples share theirs in pairs. Calls visit(i) for those at
  // i and i + 1, and returns how many samples that took.
  TDLAB_INLINE static i64 in_pairs(i64 n, auto visit) {
    constexpr int kPairs = 4;  // in one turn of the loop
    i64 done = 0;
    if constexpr (kNeeds.tuning == Tuning::hot) {
      for (const i64 end = n & -(2 * kPairs); done < end; done += 2 * kPairs) {
        repeat(kTimes<kPairs>, [&](int pair) TDLAB_LAMBDA { visit(done + 2 * pair); });
      }
    }
    return done;
  }

  TDLAB_INLINE auto error_of(const auto& memory, const auto& t) const {
    if constexpr (requires { memory.errors(&t); }) {
      return t.ratio * memory.template errors<1>(&t);
    } else {
      return t.ratio * read_by(rule, memory, t);
    }
  }

  TDLAB_INLINE void note_states(i64 i, const auto& even, const auto& odd) {
    store(states + i, even.state | odd.state << 32);
  }

  template <class Memory>
  TDLAB_INLINE void read_errors(const Memory& memory, i64 n, auto at) {
    using Sample = decltype(at(0, 0));
    i64 done = 0;
    if constexpr (requires(Sample t) { memory.errors(&t); }) {
      for (Sample some[kFew]; done + kFew <= n; done += kFew) {
        repeat(kTimes<kFew>, [&](int k) TDLAB_LAMBDA { some[k] = at(done, k); });
        TDLAB_UNROLL for (int k = 0; k < kFew; k += 2) note_states(done + k, some[k], some[k + 1]);
        const auto ratio = [&](int k) TDLAB_LAMBDA { return some[k].ratio; };
        store(errors + done, few(ratio) * memory.errors(some));
      }
    } else {
      done = in_pairs(n, [&](auto i) TDLAB_LAMBDA {
        const Sample even = at(i, 0);
        const Sample odd = at(i, 1);
        if constexpr (kSame<Real, double> && !Memory::kSummed) {
          store(errors + i, error_of(memory, Paired(even, odd)));
        } else {
          errors[i] = error_of(memory, even);
          errors[i + 1] = error_of(memory, odd);
        }
        note_states(i, even, odd);
      });
    }
    for (; done < n; ++done) {
      const Sample t = at(done, 0);
      states[done] = u32(t.state);
      errors[done] = error_of(memory, t);
    }
  }

  TDLAB_INLINE void add_updates(auto& memory, i64 n, const Real& step) {
    if constexpr (kSame<decltype(memory.row(0)), const double*>) {
      memory.add_rows(n, step, [&](i64 i) TDLAB_LAMBDA {
        return ScaledRow<Real>{errors[i], memory.row(states[i])};
      });
    } else {
      i64 done = in_pairs(n, [&](i64 i) TDLAB_LAMBDA {
        const u64 both = load<u64>(states + i);
        const auto amount = scaled_pair(step, errors + i);
        repeat(kTimes<2>,
               [&](int k) TDLAB_LAMBDA { memory.add(w, amount(k), memory.row(half(both, k))); });
      });
      for (; done < n; ++done) memory.add(w, step * errors[done], memory.row(states[done]));
    }
  }
};

}  // namespace tdlab::TDLAB_TARGET
