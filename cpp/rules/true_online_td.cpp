// True online TD(lambda) (van Seijen and Sutton, 2014): on-policy.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct TrueOnlineTD {
  static constexpr Needs kNeeds{.trace = When::always};
  Real lam, old_value;
  double gamma;  // the previous transition's

  void fields(auto& field, const Setup&) {
    field.value("lam", lam);
    field.value("old_value", old_value);
    field.value("gamma", gamma);
  }

  void step(auto& memory, const auto& t, Real alpha, const auto&) {
    const Real value = memory.dot(w, t.x), next_value = memory.dot(w, t.next);
    const Real delta = t.reward + t.discount * next_value - value, decay = gamma * lam;
    memory.accumulate(decay, 1.0 - alpha * decay * memory.dot(z, t.x), t.x);
    memory.add(w, alpha * (delta + value - old_value), z);
    memory.add(w, alpha * (old_value - value), t.x);
    old_value = t.last ? Real(0.0) : next_value;
    gamma = t.continuation();
  }
};

Kernel kernel_true_online_td(const Setup& setup) { return select<TrueOnlineTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
