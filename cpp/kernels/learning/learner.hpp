// A learner is a rule, its memory and its step size. This is the loop that drives it.
#pragma once

#include "kernels/learning/fields.hpp"
#include "kernels/sampling/walk.hpp"
#include "kernels/weights/memory.hpp"

namespace tdlab::TDLAB_TARGET {

// Reads transitions by id. On a plain model the constants fold away in the rule's arithmetic.
template <bool kPlain>
class Outcomes {
 public:
  TDLAB_INLINE explicit Outcomes(const Model& model)
      : model_(model), discount_(model.details->discount) {}

  template <class Row>
  struct Lookup {
    u64 id, state;
    Row x, next;
    double reward;
  };

  TDLAB_INLINE auto look_up(const auto& memory, u64 id, u64 state, u64 next) const {
    return Lookup<decltype(memory.row(0))>{id, state, memory.row(state), memory.row(next),
                                           reward(model_.moves.slots, id)};
  }
  TDLAB_INLINE auto look_up(const auto& memory, u64 id) const {
    return look_up(memory, id, state_left(model_.moves.slots, id),
                   next_state(model_.moves.slots, id));
  }
  template <class Row>
  TDLAB_INLINE Transition<Row> complete(const Lookup<Row>& t) const {
    const Detail detail = kPlain ? Detail{discount_, 1, 1} : detail_of(model_, t.id);
    return {t.id, t.state, t.x, t.next, t.reward, detail.discount, detail.ratio, detail.going};
  }
  TDLAB_INLINE auto at(const auto& memory, auto... id_and_states) const {
    return complete(look_up(memory, id_and_states...));
  }

 private:
  const Model model_;
  const double discount_;
};

// What the schedules multiply a step's two step sizes by.
struct Pace {
  double first = 1, second = 1;
};

// Where even a plain kernel asks at each step whether to write a tape: the question costs nothing.
constexpr bool always_tapes(bool sweep, bool dense, bool summed) {
  return sweep && dense && !summed;
}

template <class Real, class Rule, class Memory>
struct Learner {
  static constexpr bool kDense = kSame<decltype(Memory().row(0)), const double*>;
  static constexpr bool kAlwaysTapes = always_tapes(kSame<Real, Wide>, kDense, Memory::kSummed);
  Real alpha;
  Memory memory;
  Rule rule;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.setting("alpha", alpha);
    memory.fields(field, setup);
    rule.fields(field, setup);
  }

  template <Pass kPass>
  TDLAB_INLINE void transfer(const Setup& setup, const Cursor& cursor, Layout* layout = nullptr) {
    Fields<kPass> field(setup, cursor, layout);
    fields(field, setup);
  }

  // What the update needs from the old weights: the TD error, unless the rule asks for more.
  TDLAB_INLINE auto read(const auto& t) const {
    if constexpr (requires { rule.read(memory, t); }) {
      return rule.read(memory, t);
    } else {
      return memory.error(t);
    }
  }

  TDLAB_INLINE void update(const auto& t, const auto& seen, Pace pace, const auto& outcomes) {
    if constexpr (requires { rule.pace; }) rule.pace = pace.second;
    memory.begin_step();
    rule.update(memory, t, seen, alpha * pace.first, outcomes);
    memory.end_step();
  }

  TDLAB_INLINE void step(const auto& t, Pace pace, const auto& outcomes) {
    update(t, read(t), pace, outcomes);
  }

  TDLAB_INLINE void write_rate(double* rates) const {
    if constexpr (requires { rule.reward_rate(); }) store(rates, rule.reward_rate());
  }

  // Puts the estimate before step t of a stretch on the cursor's tape.
  TDLAB_INLINE void write_to_tape(const Setup& setup, const Cursor& cursor, i64 t) const {
    double* entry = cursor.tape + t * cursor.tape_stride;
    memory.write_estimate(double(cursor.position->time - setup.warmup + t), entry);
    write_rate(entry + cursor.tape_stride - kLanes);
  }
};

// A read of dense weights ends in a long wait for sums. So all learners read before the first
// updates, and transitions are looked up well ahead, which keeps their cache misses out of it.
template <class Learner, bool kPlain, int... r>
TDLAB_INLINE void steps_in_phases(Learner (&learners)[sizeof...(r)],
                                  const Outcomes<kPlain>& outcomes, const u32* ids, auto prepare,
                                  i64 n) {
  constexpr i64 kAhead = 32;
  decltype(outcomes.look_up(learners->memory, 0)) ahead[kAhead][sizeof...(r)];
  for (i64 first = 0; first < n; first += kAhead) {
    const i64 length = lesser(kAhead, n - first);
    for (i64 t = 0; t < length; ++t) {
      ((ahead[t][r] = outcomes.look_up(learners[r].memory, ids[r * kBlockStride + first + t])),
       ...);
    }
    for (i64 t = 0; t < length; ++t) {
      const Pace paces[] = {prepare(learners[r], r, first + t)...};
      const decltype(outcomes.complete(**ahead)) now[] = {outcomes.complete(ahead[t][r])...};
      const decltype(learners->read(*now)) seen[] = {learners[r].read(now[r])...};
      (learners[r].memory.expect(ahead[lesser(t + 1, length - 1)][r].next), ...);
      (learners[r].update(now[r], seen[r], paces[r], outcomes), ...);
    }
  }
}

// Steps kCount learners together, so that each one's work fills the others' waits.
template <class Learner, bool kPlain, int kCount>
[[gnu::flatten, gnu::noinline]] void learn(const Setup& setup, const Cursor* cursors, i64 n) {
  [&]<int... r>(std::integer_sequence<int, r...>) TDLAB_LAMBDA {
    const Outcomes<kPlain> outcomes(setup.model);
    const u32* ids = cursors->items;
    const double* decays[][2] = {{cursors[r].decays[0], cursors[r].decays[1]}...};
    const bool taped = (!kPlain || Learner::kAlwaysTapes) && setup.taped;
    const auto prepare = [&](const Learner& learner, int run, i64 t) TDLAB_LAMBDA {
      if (taped) learner.write_to_tape(setup, cursors[run], t);
      if constexpr (kPlain) return Pace{};
      return Pace{decays[run][0][t], decays[run][1][t]};
    };
    Learner learners[kCount];
    (learners[r].template transfer<Pass::load>(setup, cursors[r]), ...);
    for (i64 t = 0; setup.model.far && t < n; ++t) {
      (learners[r].memory.prefetch(next_state(setup.model.moves.slots, ids[r * kBlockStride + t])),
       ...);
    }
    if constexpr (Learner::kDense) {
      steps_in_phases<Learner, kPlain, r...>(learners, outcomes, ids, prepare, n);
    } else {
      for (i64 t = 0; t < n; ++t) {
        (learners[r].step(outcomes.at(learners[r].memory, ids[r * kBlockStride + t]),
                          prepare(learners[r], r, t), outcomes),
         ...);
      }
    }
    (learners[r].template transfer<Pass::save>(setup, cursors[r]), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// For a step so cheap that writing the ids down would double its cost: the same rule, inlined into
// the sampler's loop.
template <class Learner, int kCount>
[[gnu::flatten, gnu::noinline]] void walk_and_learn(const Setup& setup, const Cursor* cursors,
                                                    i64 n) {
  const Outcomes<true> outcomes(setup.model);
  const Alias moves = setup.model.moves;
  const u32* words = cursors->items;
  Learner learners[kCount];
  u64 states[kCount];
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
    learners[r].template transfer<Pass::load>(setup, cursors[r]);
    states[r] = cursors[r].position->state;
  }
  for (i64 t = 0; t < n; ++t) {
    TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
      const u32 word = words[r * kBlockStride + t];
      const Move taken = move<true, (kCount < 5)>(moves, states[r], word, cursors[r], t);
      const auto transition = outcomes.at(learners[r].memory, taken.id, states[r], taken.next);
      learners[r].step(transition, {}, outcomes);
      states[r] = taken.next;
    }
  }
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
    learners[r].template transfer<Pass::save>(setup, cursors[r]);
    cursors[r].position->state = states[r];
  }
}

}  // namespace tdlab::TDLAB_TARGET
