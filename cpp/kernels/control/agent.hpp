// A learner that acts. Its next transition may depend on its weights, so it draws each one itself.
#pragma once

#include "kernels/control/actions.hpp"
#include "kernels/control/ledger.hpp"
#include "kernels/learning/learner.hpp"
#include "kernels/math/decay.hpp"
#include "kernels/sampling/walk.hpp"

namespace tdlab::TDLAB_TARGET {

// A rule for control, with the policy that acts for it: epsilon-greedy, or else the fixed
// behaviour that the table was made for.
template <class Rule, bool kGreedy>
struct Acting : Rule {
  static constexpr bool kIsGreedy = kGreedy;
  Actions choices;
  double exploration;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    Rule::fields(field, setup);
    choices.fields(field, setup);
    if (kGreedy) field.setting("epsilon", exploration);
  }
};

// What the agents of one call share.
struct World {
  const Setup& setup;
  const Model model;
  const Outcomes<false, true> outcomes;
};

template <class Learner>
class Agent {
  using Rule = decltype(Learner::rule);
  static constexpr bool kChoosesAhead = requires { Rule::kChoosesAhead; };

 public:
  TDLAB_INLINE void load(const World& world, const Cursor& cursor) {
    learner_.template transfer<Pass::load>(world.setup, cursor);
    cursor_ = &cursor;
    words_ = cursor.items;
    state_ = cursor.position->state;
    planned_ = cursor.position->planned;
    rewards_ = cursor.position->rewards;
    choices_ = splitmix(cursor.position->key, u64(Purpose::actions)) +
               cursor.position->time * kSplitmixStep;
    next_event_ = next_event(world);
  }

  TDLAB_INLINE void save(const World& world, i64 taken) {
    learner_.template transfer<Pass::save>(world.setup, *cursor_);
    cursor_->position->state = u32(state_);
    cursor_->position->planned = u32(planned_);
    cursor_->position->rewards = rewards_;
    cursor_->ledger->taken = taken;
  }

  // Returns whether it has episodes left to do.
  template <bool kBusy>
  TDLAB_INLINE bool step(const World& world, i64 t) {
    auto& memory = learner_.memory;
    const u64 n_actions = learner_.rule.choices.n;
    if (kBusy && world.setup.taped) learner_.write_to_tape(world.setup, *cursor_, t);

    u64 row = state_;
    if constexpr (Rule::kIsGreedy) {
      const u64 word = mixed(choices_ += kSplitmixStep);
      row = row * n_actions +
            (kChoosesAhead && planned_ ? planned_ - 1 : choose<kBusy>(world, state_, word, t));
    }
    const Move taken = draw_from(world, row, words_[t], t);
    if (!Rule::kIsGreedy) row = row_of(world.model, taken.id);
    auto transition = world.outcomes.at(memory, taken.id, row, taken.next);
    const bool event = t + 1 == next_event_ || !transition.going;
    if (__builtin_expect(event, false) && is_at_limit(world.model, *cursor_->position, t)) {
      transition.going = 0;
    }
    if constexpr (kChoosesAhead) transition.next = memory.row(plan<kBusy>(world, transition, t));

    Pace pace;
    if constexpr (kBusy) {
      pace.first = cursor_->decays[0][t];
      if (world.setup.schedules[0].by_visit)
        pace.first = decayed(world.setup.schedules[0], cursor_->visits[row]);
      if (cursor_->visits) ++cursor_->visits[row];
      if constexpr (requires { learner_.rule.pace; })
        pace.second = second_pace(world, taken.next, t);
    }
    learner_.step(transition, pace, world.outcomes);
    rewards_ += transition.reward;
    state_ = taken.next;
    if (kBusy && world.model.source == Source::independent) state_ = restarted(world, t);
    return __builtin_expect(!event, true) || after_event(world, t, !transition.going);
  }

 private:
  TDLAB_INLINE Move draw_from(const World& world, u64 row, u32 word, i64 t) const {
    if (world.model.moves.rows) return move<false>(world.model.moves, row, word, *cursor_, t);
    return move<true>(world.model.moves, row, word, *cursor_, t);
  }

  TDLAB_INLINE u32 restarted(const World& world, i64 t) const {
    return restart(world.model, cursor_->position->key, cursor_->position->time + t + 1);
  }

  // For epsilon, a visit count is the state's.
  TDLAB_INLINE double second_pace(const World& world, u64 state, i64 t) const {
    if (!world.setup.schedules[1].by_visit) return cursor_->decays[1][t];
    double visits = 0;
    learner_.rule.choices.each(state,
                               [&](u64 row) TDLAB_LAMBDA { visits += cursor_->visits[row]; });
    return decayed(world.setup.schedules[1], visits);
  }

  template <bool kBusy>
  TDLAB_INLINE u64 choose(const World& world, u64 state, u64 word, i64 t) const {
    const Actions& choices = learner_.rule.choices;
    const auto values = [&](u64 first) TDLAB_LAMBDA {
      const Few own = choices.some(learner_.memory, w, state, first);
      if constexpr (Rule::kNeeds.helper)
        return own + choices.some(learner_.memory, h, state, first);
      return own;
    };
    const double epsilon = learner_.rule.exploration * (kBusy ? second_pace(world, state, t) : 1);
    return choices.choose(values, state, happens(epsilon, word), word);
  }

  // The row of the next action, chosen before the update. Where the episode ends it is not taken.
  template <bool kBusy>
  TDLAB_INLINE u64 plan(const World& world, const auto& now, i64 t) {
    u64 word = Rule::kIsGreedy ? mixed(choices_ + kSplitmixStep) : words_[t + 1];
    if (!now.going)
      word = word_at(cursor_->position->key, Purpose::plans, cursor_->position->time + t);
    if constexpr (Rule::kIsGreedy) {
      const u64 action = choose<kBusy>(world, now.next_state, word, t);
      planned_ = now.going ? action + 1 : 0;
      return now.next_state * learner_.rule.choices.n + action;
    } else {
      return row_of(world.model, draw_from(world, now.next_state, u32(word), t + 1).id);
    }
  }

  // How many steps into the stretch a mark or the time limit is next due.
  TDLAB_INLINE i64 next_event(const World& world) const {
    const Position& at = *cursor_->position;
    const Ledger& ledger = *cursor_->ledger;
    const i64 limit = at.episode_start + world.model.time_limit;
    return (ledger.by_episode ? limit : lesser(limit, *ledger.mark)) - at.time;
  }

  TDLAB_INLINE bool after_event(const World& world, i64 t, bool ended) {
    Position& at = *cursor_->position;
    if (ended) {
      state_ = restarted(world, t);
      at.episode_start = at.time + t + 1;
      at.returns = rewards_;
      ++at.episodes;
    }
    at.rewards = rewards_;
    write_due_totals(*cursor_->ledger, at, at.time + t + 1);
    next_event_ = next_event(world);
    return at.episodes < cursor_->ledger->last_episode;
  }

  Learner learner_;
  const Cursor* cursor_;
  const u32* words_;
  u64 state_, planned_;
  u64 choices_;  // the counter behind its random choices
  i64 next_event_;
  double rewards_;
};

// Each agent's work fills the others' waits. One that has done its episodes drops out.
template <class Learner, bool kBusy>
[[gnu::flatten, gnu::noinline]] int act_and_learn(const Setup& setup, const Cursor* cursors,
                                                  int count, i64 n) {
  const World world{setup, setup.model, Outcomes<false, true>(setup)};
  Agent<Learner> agents[kMaxGroup];
  Agent<Learner>* end = agents + count;
  for (int r = 0; r < count; ++r) agents[r].load(world, cursors[r]);
  for (i64 t = 0; t < n && end > agents; ++t) {
    for (Agent<Learner>* agent = end; agent-- > agents;) {
      if (__builtin_expect(agent->template step<kBusy>(world, t), true)) continue;
      agent->save(world, t + 1);
      *agent = *--end;
    }
  }
  while (end > agents) (--end)->save(world, n);
  return 0;
}

}  // namespace tdlab::TDLAB_TARGET
