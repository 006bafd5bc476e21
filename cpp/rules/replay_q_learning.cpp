// Q-learning with experience replay (Lin, 1992).
#include "kernels/replay/schemes.hpp"
#include "rules/q_learning.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Chooser>
struct ReplayedQ {
  template <class Real>
  struct Q : Replay<Real, QLearning<Real>, Chooser> {
    // Only synchronous sampling averages.
    static constexpr Needs kNeeds{.sum = kSame<Chooser, Listed> ? When::asked : When::never,
                                  .batched = true,
                                  .tuning = Chooser::kTuning};
  };
};

Kernel kernel_replay_q_learning(const Setup& setup) {
  return with_scheme(setup, [&]<class Chooser>() {
    return select_control<ReplayedQ<Chooser>::template Q>(setup);
  });
}

}  // namespace tdlab::TDLAB_TARGET
