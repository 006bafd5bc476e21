// A learner is a rule, its memory and its step size. This is the loop that drives it.
#pragma once

#include "kernels/memory.hpp"
#include "kernels/record.hpp"
#include "kernels/walk.hpp"

namespace tdlab::TDLAB_TARGET {

// Reads transitions by id. On a plain model the constants fold away in the rule's arithmetic.
template <bool kPlain>
class Outcomes {
 public:
  TDLAB_INLINE explicit Outcomes(const Model& model)
      : model_(model), discount_(model.details->discount) {}

  TDLAB_INLINE auto at(const auto& memory, u32 id) const {
    return at(memory, id, state_left(model_.moves.branches, id), next_state(id));
  }
  template <class Memory>
  TDLAB_INLINE Transition<typename Memory::Row> at(const Memory& memory, u32 id, u32 state,
                                                   u32 next) const {
    const Detail detail = kPlain ? Detail{discount_, 1, false} : detail_of(model_, id);
    return {id,
            state,
            memory.row(state),
            memory.row(next),
            model_.moves.branches[id].reward,
            detail.discount,
            detail.ratio,
            detail.last};
  }
  TDLAB_INLINE u32 next_state(u32 id) const { return model_.moves.branches[id].next; }

 private:
  const Model model_;
  const double discount_;
};

template <class Real, class Rule, class Memory>
struct Learner {
  Real alpha;
  Memory memory;
  Rule rule;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.value("alpha", alpha);
    memory.fields(field, setup);
    rule.fields(field, setup);
  }

  template <Pass kPass>
  TDLAB_INLINE void transfer(const Setup& setup, const Cursor& cursor, Layout* layout = nullptr) {
    Fields<kPass> field(setup, cursor, layout);
    fields(field, setup);
  }

  TDLAB_INLINE void step(const auto& outcomes, const auto& transition, double decay) {
    memory.begin_step();
    rule.step(memory, transition, alpha * decay, outcomes);
    memory.end_step();
  }
};

// Steps `count` learners in turn, so that one's arithmetic fills another's waits. A count known at
// compile time keeps their scalars in registers.
template <class Learner, bool kPlain, int kCount, int kMost = kCount>
[[gnu::flatten, gnu::noinline]] void learn(const Setup& setup, const Cursor* cursors, int count,
                                           i64 n) {
  constexpr i64 kAhead = 24;
  if (kCount) count = kCount;
  const Outcomes<kPlain> outcomes(setup.model);
  const bool far = !kPlain && setup.model.far;
  Learner learners[kMost];
  const u32* ids[kMost];
  const auto each = [&](auto visit) {
    if constexpr (kCount > 0) {
      TDLAB_UNROLL for (int r = 0; r < kCount; ++r) visit(r);
    } else {
      _Pragma("GCC unroll 1") for (int r = 0; r < count; ++r) visit(r);
    }
  };
  each([&](int r) {
    learners[r].template transfer<Pass::load>(setup, cursors[r]);
    ids[r] = cursors[r].items;
  });
  for (i64 t = 0; t < n; ++t) {
    each([&](int r) {
      Learner& learner = learners[r];
      if (far && t + kAhead < n) learner.memory.prefetch(outcomes.next_state(ids[r][t + kAhead]));
      learner.step(outcomes, outcomes.at(learner.memory, ids[r][t]),
                   kPlain ? 1.0 : cursors[r].decay[t]);
    });
  }
  each([&](int r) { learners[r].template transfer<Pass::save>(setup, cursors[r]); });
}

// For a step so cheap that writing the ids down would double its cost: the same rule, inlined into
// the sampler's loop. The cursors' words lie kBlockStride apart.
template <class Learner, int kCount>
[[gnu::flatten, gnu::noinline]] void walk_and_learn(const Setup& setup, const Cursor* cursors,
                                                    i64 n) {
  const Outcomes<true> outcomes(setup.model);
  const Alias moves = setup.model.moves;
  const u32* words = cursors->items;
  Learner learners[kCount];
  u32 states[kCount];
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
    learners[r].template transfer<Pass::load>(setup, cursors[r]);
    states[r] = cursors[r].position->state;
  }
  for (i64 t = 0; t < n; ++t) {
    TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
      const u32 word = words[r * kBlockStride + t];
      const Move taken = move<true, (kCount < 4)>(moves, states[r], word, cursors[r], t);
      learners[r].step(outcomes, outcomes.at(learners[r].memory, taken.id, states[r], taken.next),
                       1.0);
      states[r] = taken.next;
    }
  }
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
    learners[r].template transfer<Pass::save>(setup, cursors[r]);
    cursors[r].position->state = states[r];
  }
}

}  // namespace tdlab::TDLAB_TARGET
