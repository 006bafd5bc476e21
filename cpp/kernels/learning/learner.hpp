// A learner is a rule, its memory and its step size.
#pragma once

#include "kernels/learning/fields.hpp"
#include "kernels/learning/outcomes.hpp"

namespace tdlab::TDLAB_TARGET {

// What the schedules multiply a step's two step sizes by.
struct Pace {
  double first = 1;
  double second = 1;
};

// What an update needs from the old weights: the TD error, unless the rule asks for more.
TDLAB_INLINE auto read_by(const auto& rule, const auto& memory, const auto& t) {
  if constexpr (requires { rule.read(memory, t); }) {
    return rule.read(memory, t);
  } else {
    return memory.error(t, t.discount);
  }
}

template <class Real, class Rule, class Memory>
struct Learner {
  static constexpr bool kSweep = kSame<Real, Wide>;
  Real alpha;
  Memory memory;
  Rule rule;

  template <Pass kPass>
  TDLAB_INLINE void transfer(const Setup& setup, const Cursor& cursor, Layout* layout = nullptr) {
    Fields<kPass> field(setup, cursor, layout);
    field.setting("alpha", alpha);
    memory.fields(field, setup);
    rule.fields(field, setup);
  }

  TDLAB_INLINE auto read(const auto& t) const { return read_by(rule, memory, t); }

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

}  // namespace tdlab::TDLAB_TARGET
