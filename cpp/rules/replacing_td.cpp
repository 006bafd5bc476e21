// TD(lambda) with replacing traces (Singh and Sutton, 1996): binary features, on-policy.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct ReplacingTD {
  static constexpr Needs kNeeds{.trace = When::always};
  Real lam;
  double gamma;  // the previous transition's

  void fields(auto& field, const Setup&) {
    field.value("lam", lam);
    field.value("gamma", gamma);
  }

  void step(auto& memory, const auto& t, Real alpha, const auto&) {
    const Real delta = memory.error(t);
    memory.trace(gamma * lam, t.x, [](const auto& old, const auto& x) { return max(old, x); });
    memory.add(w, alpha * delta, z);
    gamma = t.continuation();
  }
};

Kernel kernel_replacing_td(const Setup& setup) { return select<ReplacingTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
