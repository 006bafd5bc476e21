// The loops that take learners through transitions. Each learner's work fills the others' waits.
#pragma once

#include "kernels/learning/learner.hpp"
#include "kernels/learning/trail.hpp"

namespace tdlab::TDLAB_TARGET {

struct Loop {
  bool plain;  // the model is
  bool paced;  // step sizes may follow a schedule
  bool tapes;  // it can write a tape
  int runs;
  bool unrolled;  // exactly that many, in registers; else up to that many, in memory
};

template <class Learner, Loop kLoop>
[[gnu::flatten, gnu::noinline]] void learn(const Setup& setup, const Cursor* cursors, int count,
                                           i64 n) {
  using Memory = decltype(Learner::memory);
  const auto runs = [&] {
    if constexpr (kLoop.unrolled) {
      return kTimes<kLoop.runs>;
    } else {
      return count;
    }
  }();
  const Outcomes<kLoop.plain> outcomes(setup);
  Trail<kLoop.unrolled ? kLoop.runs : 0> trail(setup, cursors, count, n);
  const bool taped = kLoop.tapes && setup.taped;
  Learner learners[kLoop.runs];
  const double* decays[kLoop.runs][2];

  const auto transition = [&](int r, i64 t) TDLAB_LAMBDA {
    return outcomes.at(learners[r].memory, trail.id(r, t));
  };
  const auto ahead = [&](int r, i64 t) TDLAB_LAMBDA {
    return outcomes.at(learners[r].memory, trail.id_ahead(r, t));
  };
  const auto prepare = [&](int r, i64 t) TDLAB_LAMBDA {
    if (taped) learners[r].write_to_tape(setup, cursors[r], t);
    return kLoop.paced ? Pace{decays[r][0][t], decays[r][1][t]} : Pace{};
  };

  repeat(runs, [&](int r) TDLAB_LAMBDA {
    learners[r].template transfer<Pass::load>(setup, cursors[r]);
    decays[r][0] = cursors[r].decays[0];
    decays[r][1] = cursors[r].decays[1];
    if constexpr (Memory::kForesees) learners[r].memory.foresee(transition(r, 0));
  });
  for (i64 t = 0; setup.model.far && t < n; ++t) {
    repeat(runs, [&](int r) TDLAB_LAMBDA {
      learners[r].memory.prefetch(next_state(setup.model.moves.slots, trail.id(r, t)));
    });
  }
  for (i64 t = 0; t < n; ++t) {
    trail.lead(t, runs, Memory::kForesees);
    if constexpr (Memory::kForesees) {
      repeat(runs, [&](int r) TDLAB_LAMBDA {
        const Pace pace = prepare(r, t);
        const auto now = transition(r, t);
        const auto seen = learners[r].read(now);
        learners[r].memory.expect(now, ahead(r, t + 1), ahead(r, t + 2));
        learners[r].update(now, seen, pace, outcomes);
      });
    } else if constexpr (kSame<typename Memory::Row, const double*> && kLoop.runs > 1) {
      // A read of dense weights ends in a long wait for sums, so all read before any updates.
      decltype(learners->read(transition(0, 0))) seen[kLoop.runs];
      repeat(runs, [&](int r) TDLAB_LAMBDA { seen[r] = learners[r].read(transition(r, t)); });
      repeat(runs, [&](int r) TDLAB_LAMBDA {
        learners[r].update(transition(r, t), seen[r], prepare(r, t), outcomes);
      });
    } else {
      repeat(runs, [&](int r) TDLAB_LAMBDA {
        learners[r].step(transition(r, t), prepare(r, t), outcomes);
      });
    }
  }
  repeat(runs,
         [&](int r) TDLAB_LAMBDA { learners[r].template transfer<Pass::save>(setup, cursors[r]); });
  trail.save();
}

// For a step so cheap that writing the ids down would double its cost.
template <class Learner, int kRuns>
[[gnu::flatten, gnu::noinline]] void walk_and_learn(const Setup& setup, const Cursor* cursors,
                                                    i64 n) {
  const Outcomes<true> outcomes(setup);
  const Alias moves = setup.model.moves;
  const u32* words = cursors->items;
  Learner learners[kRuns];
  u64 states[kRuns];
  repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
    learners[r].template transfer<Pass::load>(setup, cursors[r]);
    states[r] = cursors[r].position->state;
  });
  for (i64 t = 0; t < n; ++t) {
    repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
      const u32 word = words[r * kBlockStride + t];
      const Move taken = move<true, (kRuns < 5)>(moves, states[r], word, cursors[r], t);
      const auto transition = outcomes.at(learners[r].memory, taken.id, states[r], taken.next);
      learners[r].step(transition, {}, outcomes);
      states[r] = taken.next;
    });
  }
  repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
    learners[r].template transfer<Pass::save>(setup, cursors[r]);
    cursors[r].position->state = states[r];
  });
}

}  // namespace tdlab::TDLAB_TARGET
