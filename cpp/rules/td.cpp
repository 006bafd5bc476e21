// TD(lambda) with accumulating traces (Sutton, 1988) and per-decision importance ratios.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct TD {
  static constexpr Needs kNeeds{.trace = When::asked, .hot = true};
  Real lam;
  double gamma;  // the previous transition's

  void fields(auto& field, const Setup&) {
    field.value("lam", lam);
    field.value("gamma", gamma);
  }

  void step(auto& memory, const auto& t, Real alpha, const auto&) {
    const Real delta = memory.error(t);
    memory.accumulate(t.ratio * gamma * lam, t.ratio, t.x);
    memory.add(w, alpha * delta, z);
    gamma = t.continuation();
  }
};

Kernel kernel_td(const Setup& setup) { return select<TD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
