// Double Q-learning (van Hasselt, 2010). The second table is the helper.
#include "kernels/control/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct DoubleQLearning {
  static constexpr Needs kNeeds{.sum = When::never, .helper = true};
  Actions actions;
  u64 coins;  // the counter behind them

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    actions.fields(field, setup);
    field.working(coins);
  }

  void start(const Position& position) {
    coins = splitmix(position.key, u64(Purpose::coins)) + (position.time + 1) * kSplitmixStep;
  }

  struct Seen {
    Real delta;
    int table;
  };
  TDLAB_INLINE Seen read(const auto& memory, const auto& t) const {
    const u64 word = mixed(coins);
    const int own = word & 1 ? kWeights : kHelper;
    const auto value = [&](int table, u64 row)
                           TDLAB_LAMBDA { return memory.dot_of(table, memory.row(row)); };
    Real best = -kInfinity, ties = 0.0;
    actions.each(t.next_state, [&](u64 row) TDLAB_LAMBDA {
      const Real q = value(own, row);
      ties = if_exceeds(q, best, 1.0, ties + if_exceeds(best, q, 0.0, 1.0));
      best = max(best, q);
    });
    // The last of the greedy actions that has at most this many before it.
    Real skipped = ties * (double(i64(word >> 11)) * 0x1p-53), next = 0.0;
    actions.each(t.next_state, [&](u64 row) TDLAB_LAMBDA {
      const Real tied = if_exceeds(best, value(own, row), 0.0, 1.0);
      next = if_exceeds(if_exceeds(0.0, skipped, 0.0, tied), 0.0, value(kHelper - own, row), next);
      skipped -= tied;
    });
    return {mul_add(t.discount, next, t.reward - value(own, t.state)), own};
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, const Seen& seen, Real alpha, const auto&) {
    memory.add_to(seen.table, alpha * seen.delta, t.x);
    coins += kSplitmixStep;
  }
};

Kernel kernel_double_q_learning(const Setup& setup) {
  return select_control<DoubleQLearning>(setup);
}

}  // namespace tdlab::TDLAB_TARGET
