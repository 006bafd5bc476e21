// Differential TD for the average-reward setting (Wan, Naik and Sutton, 2021).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct DifferentialTD {
  static constexpr Needs kNeeds{};
  Real eta, rate;

  void fields(auto& field, const Setup&) {
    field.value("eta", eta);
    field.value("reward_rate", rate);
  }

  void step(auto& memory, auto t, Real alpha, const auto&) {
    t.discount = 1;
    const Real change = alpha * t.ratio * (memory.error(t) - rate);
    memory.add(w, change, t.x);
    rate = mul_add(eta, change, rate);
  }

  Real reward_rate() const { return rate; }
};

Kernel kernel_differential_td(const Setup& setup) { return select<DifferentialTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
