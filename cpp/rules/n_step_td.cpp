// n-step TD with per-decision ratios and control variates (Sutton and Barto, 2018, Eq. 7.13).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct NStepTD {
  static constexpr Needs kNeeds{.moves_once = false};
  u32* history;  // transition t is at t mod n, and again n later so that no window wraps
  u32 n, head, n_pending;

  static double cost(const Setup& setup) { return double(setup.sizes.n_steps); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    n = u32(setup.sizes.n_steps);
    field.outcomes("recent", history, n, 2 * i64(n));
    field.observed("n_pending", n_pending, n);
    field.working(head);
  }

  void start(const Position& position) {
    head = u32(position.time % n);
    __builtin_memcpy(history + n, history, n * sizeof(u32));
  }

  TDLAB_INLINE Real read(const auto& memory, const auto& t) const { return memory.dot(w, t.next); }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real next_value, Real alpha,
                           const auto& outcomes) {
    history[head] = history[head + n] = t.id;
    const u32* newest = history + head + n;
    head = head + 1 == n ? 0 : head + 1;
    if (++n_pending < n && t.going) return;
    // Once; or at an episode's end, for all that are pending.
    for (;; next_value = read(memory, t)) {
      Real target = next_value;
      const u32* oldest = newest - --n_pending;
      for (const u32* id = newest; id >= oldest; --id) {
        const auto past = outcomes.at(memory, *id);
        target = mul_add(past.discount, target, past.reward);
        if (past.ratio != 1)
          target = past.ratio * target + (1 - past.ratio) * memory.dot(w, past.x);
      }
      const auto x = outcomes.at(memory, *oldest).x;
      memory.add(w, alpha * (target - memory.dot(w, x)), x);
      if (t.going || n_pending == 0) return;
    }
  }
};

Kernel kernel_n_step_td(const Setup& setup) { return select<NStepTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
