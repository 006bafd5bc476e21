// n-step TD with per-decision ratios and control variates (Sutton and Barto, 2018, Eq. 7.13).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct NStepTD {
  static constexpr Needs kNeeds{};
  u32* history;  // a ring of n, stored twice over so that no window wraps
  u32 n, head, n_pending;

  static double cost(const Setup& setup) { return double(setup.sizes[0]); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    n = u32(setup.sizes[0]);
    field.ids("history", history, 2 * i64(n), setup.model);
    field.value("head", head, n);
    field.value("n_pending", n_pending, n);
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real, Real alpha, const auto& outcomes) {
    history[head] = history[head + n] = t.id;
    const u32* newest = history + head + n;
    head = head + 1 == n ? 0 : head + 1;
    for (++n_pending; n_pending == n || (!t.going && n_pending > 0); --n_pending) {
      Real target = memory.dot(w, t.next);
      auto past = t;
      for (u32 back = 0; back < n_pending; ++back) {
        past = outcomes.at(memory, *(newest - back));
        target = mul_add(past.discount, target, past.reward);
        if (past.ratio == 1) continue;
        target = past.ratio * target + (1 - past.ratio) * memory.dot(w, past.x);
      }
      memory.add(w, alpha * (target - memory.dot(w, past.x)), past.x);
    }
  }
};

Kernel kernel_n_step_td(const Setup& setup) { return select<NStepTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
