// TD(lambda) with accumulating traces (Sutton, 1988) and per-decision importance ratios.
#pragma once

#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct TD {
  static constexpr Needs kNeeds{.trace = When::asked, .tuning = Tuning::hot};
  Real lam;
  double gamma;  // the previous transition's

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("lam", lam);
    field.observed("last_discount", gamma);
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, Real delta, Real alpha, const auto&) {
    memory.add(w, alpha * delta, memory.trace(t.ratio * gamma * lam, t.ratio, t.x));
    gamma = t.continuation();
  }
};

}  // namespace tdlab::TDLAB_TARGET
