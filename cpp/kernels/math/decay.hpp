// Decaying step sizes, eight at a time: std::pow would cost ten times a tabular update.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

TDLAB_INLINE Doubles all(double x) { return x - Doubles{}; }

// x^power for a positive, normal x, to about |power log x| units in the last place.
TDLAB_INLINE Doubles pow(Doubles x, double power) {
  constexpr double kRounder = 0x1.8p52, kLog2 = 0.69314718055994531;
  constexpr u64 kOne = 0x3FF0000000000000, kRootHalf = 0x3FE6A09E667F3BCD;
  // x = 2^exponent * m with m near 1, and log m = 2 atanh s.
  const Words biased = (Words(x) + (kOne - kRootHalf)) >> 52;
  const Doubles exponent = Doubles(biased + Words(all(kRounder))) - (kRounder + 1023);
  const Doubles m = Doubles(Words(x) - (biased << 52) + kOne), s = (m - 1) / (m + 1), s2 = s * s;
  Doubles series = all(1. / 21);
  _Pragma("GCC unroll 10") for (int k = 19; k > 0; k -= 2) series =
      mul_add(series, s2, all(1. / k));
  Doubles y = power * (exponent + (2 / kLog2) * s * series);
  y = y > -1022 ? y : all(-1022);
  y = y < 1023 ? y : all(1023);

  // 2^y = 2^whole * exp(rest)
  const Doubles whole = y + kRounder, rest = (y - (whole - kRounder)) * kLog2;
  double coefficient = 1. / 6227020800;  // 1 / 13!
  Doubles taylor = all(coefficient);
  _Pragma("GCC unroll 13") for (int k = 13; k > 0; --k) {
    coefficient = k > 2 ? coefficient * k : 1;
    taylor = mul_add(taylor, rest, all(coefficient));
  }
  return taylor * Doubles((Words(whole) << 52) + kOne);
}

TDLAB_INLINE Wide pow(const Wide& x, double power) { TDLAB_RETURN_PARTS(pow(x.part[i], power)); }

TDLAB_INLINE double decayed(const Schedule& schedule, double count) {
  const double x = count + schedule.offset;
  return schedule.power == 1 ? 1 / x : pow(all(x), -schedule.power)[0];
}

// Replaces each count, in whole vectors, by (offset + count)^-power.
inline void decay(const Schedule& schedule, double* counts, i64 n) {
  for (i64 i = 0; i < n; i += kLanes) {
    const Wide x = Wide::at(counts + i) + schedule.offset;
    if (schedule.power == 1) {
      (1.0 / x).put(counts + i);
    } else {
      pow(x, -schedule.power).put(counts + i);
    }
  }
}

}  // namespace tdlab::TDLAB_TARGET
