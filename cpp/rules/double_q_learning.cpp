// Double Q-learning (van Hasselt, 2010). The second table is the helper.
#include "kernels/control/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct DoubleQLearning {
  static constexpr Needs kNeeds{.sum = When::never, .helper = true};
  u64 coins;  // the counter behind them
  double* values;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.scratch(values, setup.choices.n_actions + kFew);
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
    const int table = word >> 63 ? kWeights : kHelper;
    const auto own = [&](u64 row) TDLAB_LAMBDA { return memory.dot_of(table, memory.row(row)); };
    const auto other = [&](u64 row)
                           TDLAB_LAMBDA { return memory.dot_of(kHelper - table, memory.row(row)); };
    Real next;
    if constexpr (kSame<Real, double>) {
      const auto some = [&](u64 first) TDLAB_LAMBDA {
        return t.actions.some(memory, table, t.next_state, first);
      };
      next = other(t.next_state * t.actions.count() +
                   choose(t.actions, some, t.next_state, false, word, values));
    } else {
      next = at_greedy(t.actions, own, other, t.next_state, word);
    }
    return {mul_add(t.discount, next, t.reward - own(t.state)), table};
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
