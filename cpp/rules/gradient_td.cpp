// TDC and GTD2 (Sutton et al., 2009) with traces (Maei, 2011), and TDRC (Ghiassian et al., 2020).
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct GradientTD {
  static constexpr Needs kNeeds{.trace = When::asked, .helper = true};
  Real beta, lam, regularization;
  double gamma;  // the previous transition's
  bool gtd2;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    gtd2 = setup.sizes[0];
    field.value("beta", beta);
    field.value("lam", lam);
    field.value("regularization", regularization);
    field.value("gamma", gamma);
  }

  struct Seen {
    Real delta, expected_delta, overlap;  // the last two are h . x and h . z
  };
  TDLAB_INLINE Seen read(auto& memory, const auto& t) {
    return {memory.error(t), memory.dot(h, t.x),
            memory.dot(h, memory.trace(t.ratio * gamma * lam, t.ratio, t.x))};
  }

  TDLAB_INLINE void update(auto& memory, const auto& t, const Seen& seen, Real alpha, const auto&) {
    const auto [delta, expected_delta, overlap] = seen;
    const Real correction = -alpha * t.discount * (1.0 - lam) * overlap;
    if (gtd2) {
      memory.add(w, alpha * expected_delta, t.x, correction, t.next);
    } else {
      memory.add(w, alpha * delta, z, correction, t.next);
    }
    memory.multiply(h, 1.0 - beta * regularization);
    memory.add(h, beta * delta, z, -beta * expected_delta, t.x);
    gamma = t.continuation();
  }
};

Kernel kernel_gradient_td(const Setup& setup) { return select<GradientTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
