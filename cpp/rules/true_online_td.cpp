// True online TD(lambda) (van Seijen and Sutton, 2014): on-policy.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct TrueOnlineTD {
  static constexpr Needs kNeeds{.trace = When::always};
  Real lam, old_value;
  double gamma;  // the previous transition's

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("lam", lam);
    field.learned("old_value", old_value);
    field.observed("last_discount", gamma);
  }

  struct Seen {
    Real value, next_value, trace_value;
  };
  TDLAB_INLINE Seen read(const auto& memory, const auto& t) const {
    return {memory.dot(w, t.x), memory.dot(w, t.next), memory.dot(z, t.x)};
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, const Seen& seen, Real alpha, const auto&) {
    const Real delta = t.reward + t.discount * seen.next_value - seen.value;
    const Real decay = gamma * lam;
    const Real gain = 1.0 - alpha * decay * seen.trace_value;
    const Real change = alpha * (seen.value - old_value);
    memory.add(w, alpha * delta + change, memory.trace(decay, gain, t.x), -change, t.x);
    old_value = t.going * seen.next_value;
    gamma = t.continuation();
  }
};

Kernel kernel_true_online_td(const Setup& setup) { return select<TrueOnlineTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
