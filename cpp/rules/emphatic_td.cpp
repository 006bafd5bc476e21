// Emphatic TD(lambda) with unit interest (Sutton, Mahmood and White, 2016).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct EmphaticTD {
  static constexpr Needs kNeeds{.trace = When::asked};
  Real lam;
  double gamma, inherited;  // the previous transition's discount, and its ratio * discount * F

  void fields(auto& field, const Setup&) {
    field.value("lam", lam);
    field.value("gamma", gamma);
    field.value("inherited", inherited);
  }

  void step(auto& memory, const auto& t, Real alpha, const auto&) {
    const double follow_on = inherited + 1;
    const Real delta = memory.error(t), emphasis = lam + (1.0 - lam) * follow_on;
    memory.accumulate(t.ratio * gamma * lam, t.ratio * emphasis, t.x);
    memory.add(w, alpha * delta, z);
    gamma = t.continuation();
    inherited = t.ratio * gamma * follow_on;
  }
};

Kernel kernel_emphatic_td(const Setup& setup) { return select<EmphaticTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
