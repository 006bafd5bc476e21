// Sarsa(lambda) (Rummery and Niranjan, 1994): TD(lambda) on the pairs of states and actions.
#include "kernels/control/rule.hpp"
#include "rules/td.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct Sarsa : TD<Real> {
  static constexpr Needs kNeeds{.trace = When::asked, .sum = When::never};
  static constexpr bool kChoosesAhead = true;
};

Kernel kernel_sarsa(const Setup& setup) { return select_control<Sarsa>(setup); }

}  // namespace tdlab::TDLAB_TARGET
