#include "rules/q_learning.hpp"

namespace tdlab::TDLAB_TARGET {

Kernel kernel_q_learning(const Setup& setup) { return select_control<QLearning>(setup); }

}  // namespace tdlab::TDLAB_TARGET
