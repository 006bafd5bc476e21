#include "core/targets.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace tdlab {

// clang-format off
namespace baseline { extern const Target target; }
namespace avx2 { extern const Target target; }
namespace avx512 { extern const Target target; }
// clang-format on

std::vector<const Target*> available_targets() {
  std::vector<const Target*> targets;
#ifdef TDLAB_HAS_avx512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    targets.push_back(&avx512::target);
  }
#endif
#ifdef TDLAB_HAS_avx2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    targets.push_back(&avx2::target);
  }
#endif
  targets.push_back(&baseline::target);
  return targets;
}

const Target& active_target() {
  const char* variable = std::getenv("TDLAB_ISA");
  const std::string wanted = variable ? variable : "";
  std::string names;
  for (const Target* target : available_targets()) {
    if (wanted.empty() || wanted == target->name) return *target;
    names += std::string(" ") + target->name;
  }
  throw std::invalid_argument("TDLAB_ISA=" + wanted +
                              " cannot run on this CPU; unset it or choose from:" + names);
}

}  // namespace tdlab
