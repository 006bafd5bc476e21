#include "rules/td.hpp"

namespace tdlab::TDLAB_TARGET {

Kernel kernel_td(const Setup& setup) { return select<TD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
