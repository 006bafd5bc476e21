// Writes down what an agent has earned, with no pause in its learning.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

TDLAB_INLINE void write_due_totals(Ledger& ledger, const Position& at, i64 time) {
  for (; *ledger.mark <= (ledger.by_episode ? at.episodes : time); ++ledger.mark) {
    *ledger.totals++ = {.steps = double(time),
                        .rewards = at.rewards,
                        .episodes = double(at.episodes),
                        .returns = at.returns,
                        .lengths = double(at.episode_start)};
  }
}

}  // namespace tdlab::TDLAB_TARGET
