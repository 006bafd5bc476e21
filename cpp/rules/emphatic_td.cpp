// Emphatic TD(lambda) with unit interest (Sutton, Mahmood and White, 2016).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct EmphaticTD {
  static constexpr Needs kNeeds{.trace = When::asked};
  Real lam;
  double gamma, inherited;  // the previous transition's discount, and its ratio * discount * F

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("lam", lam);
    field.observed("last_discount", gamma);
    field.observed("inherited_follow_on", inherited);
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    const double follow_on = inherited + 1;
    const Real emphasis = lam + (1.0 - lam) * follow_on;
    memory.add(w, alpha * delta, memory.trace(t.ratio * gamma * lam, t.ratio * emphasis, t.x));
    gamma = t.continuation();
    inherited = t.ratio * gamma * follow_on;
  }
};

Kernel kernel_emphatic_td(const Setup& setup) { return select<EmphaticTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
