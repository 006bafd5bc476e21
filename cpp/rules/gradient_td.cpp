// TDC and GTD2 (Sutton et al., 2009) with traces (Maei, 2011), and TDRC (Ghiassian et al., 2020).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct GradientTD {
  static constexpr Needs kNeeds{.trace = When::asked, .helper = true};
  Real beta, lam, regularization;
  double gamma;  // the previous transition's
  double gtd2;   // 1 for GTD2, 0 for TDC
  double pace;   // of beta

  TDLAB_INLINE void fields(auto& field, const Setup&) {
    field.setting("gtd2", gtd2);
    field.setting("beta", beta);
    field.setting("lam", lam);
    field.setting("regularization", regularization);
    field.observed("last_discount", gamma);
  }

  struct Seen {
    Real delta, expected_delta, overlap;  // the last two are h . x, and h . z for the coming z
  };
  TDLAB_INLINE Seen read(const auto& memory, const auto& t) const {
    const Real expected_delta = memory.dot(h, t.x);
    const Real overlap = t.ratio * memory.helper_dot_next_trace(gamma * lam, expected_delta);
    return {memory.error(t, t.discount), expected_delta, overlap};
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, const Seen& seen, Real alpha, const auto&) {
    const auto [delta, expected_delta, overlap] = seen;
    const Real step = beta * pace;
    memory.multiply(h, 1.0 - step * regularization);
    const auto trace = memory.trace(t.ratio * gamma * lam, t.ratio, t.x);
    memory.add(h, step * delta, trace, -step * expected_delta, t.x);
    const Real correction = -alpha * t.discount * (1.0 - lam) * overlap;
    if (gtd2) {
      memory.add(w, alpha * expected_delta, t.x, correction, t.next);
    } else {
      memory.add(w, alpha * delta, z, correction, t.next);
    }
    gamma = t.continuation();
  }
};

Kernel kernel_gradient_td(const Setup& setup) { return select<GradientTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
