// A learner that acts. Its next transition may depend on its weights, so it draws each one itself.
#pragma once

#include "kernels/control/greedy.hpp"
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
  double exploration;
  double* space;  // for a state's values

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    Rule::fields(field, setup);
    field.scratch(space, setup.choices.n_actions + kFew);
    if (kGreedy) field.setting("epsilon", exploration);
  }
};

// What a loop may assume.
struct Simple {
  bool steps = false;          // no schedule, tape or independent draws
  Width actions = Width::any;  // unless any, the table's rows are alike too
  bool model = false;          // it is plain
};

// What the agents of one call share.
template <Simple kSimple>
struct World : ControlOutcomes<kSimple.model, kSimple.actions> {
  const Setup& setup;

  TDLAB_INLINE explicit World(const Setup& setup) : World::ControlOutcomes(setup), setup(setup) {}
};

template <class Learner, Simple kSimple, bool kAlone>
class Agent {
  using Rule = decltype(Learner::rule);
  using World = TDLAB_TARGET::World<kSimple>;
  static constexpr bool kChoosesAhead = requires { Rule::kChoosesAhead; };
  static constexpr bool kBusy = !kSimple.steps;
  static constexpr bool kFewActions = kSimple.actions != Width::any;
  static constexpr bool kLooksUp = Rule::kIsGreedy && kSimple.steps && kFewActions;

 public:
  TDLAB_INLINE void load(const World& world, const Cursor& cursor, Picks& picks) {
    const Position& at = *cursor.position;
    learner_.template transfer<Pass::load>(world.setup, cursor);
    cursor_ = &cursor;
    picks_ = &picks;
    words_ = cursor.items;
    state_ = at.state;
    planned_ = at.planned;
    rewards_ = at.rewards;
    choices_ = {splitmix(at.key, u64(Purpose::actions))};
    first_time_ = at.time;
    next_event_ = next_event(world);
  }

  TDLAB_INLINE void save(const World& world, i64 taken) {
    learner_.template transfer<Pass::save>(world.setup, *cursor_);
    cursor_->position->state = u32(state_);
    cursor_->position->planned = u32(planned_);
    cursor_->position->rewards = rewards_;
    cursor_->ledger->taken = taken;
  }

  // Before every Picks::kSteps steps, of which n are left.
  TDLAB_INLINE void prepare(const World& world, i64 t, i64 n) {
    if constexpr (kLooksUp) {
      picks_->prepare(choices_, first_time_ + t, lesser(n, Picks::kSteps) - !kChoosesAhead,
                      world.actions.count(), learner_.rule.exploration);
    }
  }

  // A step is `act` and then `learn`.
  TDLAB_INLINE void act(const World& world, i64 t) {
    if (kBusy && world.setup.taped) learner_.write_to_tape(world.setup, *cursor_, t);
    if constexpr (Rule::kIsGreedy) {
      const u64 action = kChoosesAhead && planned_ ? planned_ - 1 : choose(world, state_, t, 0);
      row_ = state_ * world.actions.count() + action;
    }
    const Move taken = draw_from(world, Rule::kIsGreedy ? row_ : state_, t, words_[t]);
    id_ = taken.id;
    state_ = taken.next;
  }

  // Returns whether it has episodes left to do.
  TDLAB_INLINE bool learn(const World& world, i64 t) {
    auto& memory = learner_.memory;
    const u64 row = Rule::kIsGreedy ? row_ : row_of(world.model, id_);
    auto transition = world.at(memory, id_, row, state_, reward(world.model.moves.slots, id_));
    const bool event = t + 1 == next_event_ || !transition.going;
    if constexpr (kChoosesAhead) {
      if (__builtin_expect(event, false) && ends(world, t)) transition.going = 0;
      transition.next = memory.row(plan(world, transition.going, t));
    }

    Pace pace;
    if constexpr (kBusy) {
      const Schedule& schedule = world.setup.schedules[0];
      pace.first =
          schedule.by_visit ? decayed(schedule, cursor_->visits[row]) : cursor_->decays[0][t];
      if (cursor_->visits) ++cursor_->visits[row];
      if constexpr (requires { learner_.rule.pace; }) pace.second = second_pace(world, state_, t);
    }
    learner_.step(transition, pace, world);
    rewards_ += transition.reward;
    if (kBusy && world.model.source == Source::independent) state_ = restarted(world, t);
    return __builtin_expect(!event, true) || after_event(world, t);
  }

 private:
  TDLAB_INLINE Move draw_from(const World& world, u64 row, i64 t, u32 word) const {
    const Alias& moves = world.model.moves;
    if (!kFewActions && moves.rows) return move<false>(moves, row, word, *cursor_, t);
    return move<true, kAlone>(moves, row, word, *cursor_, t);
  }

  TDLAB_INLINE u32 restarted(const World& world, i64 t) const {
    return restart(world.model, cursor_->position->key, cursor_->position->time + t + 1);
  }

  // For epsilon, a visit count is the state's.
  TDLAB_INLINE double second_pace(const World& world, u64 state, i64 t) const {
    if (!world.setup.schedules[1].by_visit) return cursor_->decays[1][t];
    double visits = 0;
    world.actions.each(state, [&](u64 row) TDLAB_LAMBDA { visits += cursor_->visits[row]; });
    return decayed(world.setup.schedules[1], visits);
  }

  TDLAB_INLINE Few values(const World& world, u64 state, u64 first) const {
    const Few own = world.actions.some(learner_.memory, w, state, first);
    if constexpr (Rule::kNeeds.helper) {
      return own + world.actions.some(learner_.memory, h, state, first);
    }
    return own;
  }

  TDLAB_INLINE u64 choose_by(const World& world, u64 state, i64 t, u64 word) const {
    const auto some = [&](u64 first) TDLAB_LAMBDA { return values(world, state, first); };
    const double epsilon = learner_.rule.exploration * (kBusy ? second_pace(world, state, t) : 1);
    return TDLAB_TARGET::choose(world.actions, some, state, happens(epsilon, word), word,
                                learner_.rule.space);
  }

  // During step t, the action of step t + ahead.
  TDLAB_INLINE u64 choose(const World& world, u64 state, i64 t, int ahead) const {
    if constexpr (kLooksUp) {
      if (const u64 i = u64(t) % Picks::kSteps + ahead; __builtin_expect(picks_->knows(i), true)) {
        const Few own = world.actions.capped(values(world, state, 0), state, 0);
        return picks_->action(i, lanes_equal(own, everywhere_max(own)));
      }
    }
    return choose_by(world, state, t, choices_.at(first_time_ + t + ahead));
  }

  // The row of the next action, chosen before the update. Where the episode ends it is not taken.
  TDLAB_INLINE u64 plan(const World& world, bool going, i64 t) {
    const Position& at = *cursor_->position;
    const auto spare = [&]() TDLAB_LAMBDA { return word_at(at.key, Purpose::plans, at.time + t); };
    if constexpr (Rule::kIsGreedy) {
      const u64 action = going ? choose(world, state_, t, 1) : choose_by(world, state_, t, spare());
      planned_ = going ? action + 1 : 0;
      return state_ * world.actions.count() + action;
    } else {
      const u32 word = going ? words_[t + 1] : u32(spare());
      return row_of(world.model, draw_from(world, state_, t + 1, word).id);
    }
  }

  // How many steps into the stretch a mark or the time limit is next due.
  TDLAB_INLINE i64 next_event(const World& world) const {
    const Position& at = *cursor_->position;
    const Ledger& ledger = *cursor_->ledger;
    const i64 limit = at.episode_start + world.model.time_limit;
    return (ledger.by_episode ? limit : lesser(limit, *ledger.mark)) - at.time;
  }

  TDLAB_INLINE bool ends(const World& world, i64 t) const {
    return !detail_of(world.model, id_).going || is_at_limit(world.model, *cursor_->position, t);
  }

  TDLAB_INLINE bool after_event(const World& world, i64 t) {
    Position& at = *cursor_->position;
    if (ends(world, t)) {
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

  u64 state_, row_, id_, planned_;
  const u32* words_;
  i64 next_event_;
  double rewards_;
  Learner learner_;
  const Cursor* cursor_;
  ChoiceWords choices_;
  i64 first_time_;  // of the stretch
  Picks* picks_;
};

// Both halves of a step end in a long wait, so all agents take one before any takes the other. An
// agent that has done its episodes drops out.
template <class Learner, Simple kSimple>
[[gnu::flatten, gnu::noinline]] int act_together(const Setup& setup, const Cursor* cursors,
                                                 int count, i64 n) {
  using Agent = TDLAB_TARGET::Agent<Learner, kSimple, false>;
  const World<kSimple> world(setup);
  Picks picks[kMaxGroup];
  Agent agents[kMaxGroup];
  Agent* end = agents + count;
  const auto each = [&](auto use) TDLAB_LAMBDA {
    Agent* agent = end;
    do use(*--agent);
    while (agent > agents);
  };
  for (int r = 0; r < count; ++r) agents[r].load(world, cursors[r], picks[r]);
  for (i64 t = 0; t < n && end > agents; ++t) {
    if (t % Picks::kSteps == 0) each([&](Agent& a) TDLAB_LAMBDA { a.prepare(world, t, n - t); });
    each([&](Agent& agent) TDLAB_LAMBDA { agent.act(world, t); });
    each([&](Agent& agent) TDLAB_LAMBDA {
      if (__builtin_expect(agent.learn(world, t), true)) return;
      agent.save(world, t + 1);
      agent = *--end;
    });
  }
  while (end > agents) (--end)->save(world, n);
  return 0;
}

// A lone agent stays in registers.
template <class Learner, Simple kSimple>
[[gnu::flatten, gnu::noinline]] int act_alone(const Setup& setup, const Cursor& cursor, i64 n) {
  const World<kSimple> world(setup);
  Picks picks;
  Agent<Learner, kSimple, true> agent;
  agent.load(world, cursor, picks);
  i64 t = 0;
  for (bool going = true; going && t < n; ++t) {
    if (t % Picks::kSteps == 0) agent.prepare(world, t, n - t);
    agent.act(world, t);
    going = agent.learn(world, t);
  }
  agent.save(world, t);
  return 0;
}

template <class Learner, Simple kSimple>
int act(const Setup& setup, const Cursor* cursors, int count, i64 n) {
  using Rule = decltype(Learner::rule);
  if constexpr (Rule::kNeeds.batched) {  // its ring needs the cache to itself
    for (int r = 0; r < count; ++r) act_alone<Learner, kSimple>(setup, cursors[r], n);
  } else {
    if constexpr (kSimple.actions != Width::any && Rule::kIsGreedy) {
      if (count == 1) return act_alone<Learner, kSimple>(setup, *cursors, n);
    }
    act_together<Learner, kSimple>(setup, cursors, count, n);
  }
  return 0;
}

}  // namespace tdlab::TDLAB_TARGET
