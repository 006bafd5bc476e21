// TD(lambda) with replacing traces (Singh and Sutton, 1996): binary features, on-policy.
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct ReplacingTD {
  static constexpr Needs kNeeds{.trace = When::always};
  Real lam;
  double gamma;  // the previous transition's

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("lam", lam);
    field.observed("last_discount", gamma);
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    const auto replace = [](const auto& decay, const auto& old, const auto& x)
                             TDLAB_LAMBDA { return max(decay * old, x); };
    memory.add(w, alpha * delta, memory.trace(gamma * lam, 1.0, t.x, replace));
    gamma = t.continuation();
  }
};

Kernel kernel_replacing_td(const Setup& setup) { return select<ReplacingTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
