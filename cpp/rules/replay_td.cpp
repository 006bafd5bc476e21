// TD(0) with experience replay.
#include "kernels/replay/schemes.hpp"

namespace tdlab::TDLAB_TARGET {

struct OneStepTD {
  TDLAB_INLINE void fields(auto&, const Setup&) {}
};

template <class Chooser>
struct Replayed {
  template <class Real>
  using TD = Replay<Real, OneStepTD, Chooser>;
};

Kernel kernel_replay_td(const Setup& setup) {
  return with_scheme(
      setup, [&]<class Chooser>() { return select<Replayed<Chooser>::template TD>(setup); });
}

}  // namespace tdlab::TDLAB_TARGET
