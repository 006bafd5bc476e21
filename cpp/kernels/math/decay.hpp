// Decaying step sizes, eight at a time: std::pow would cost ten times a tabular update.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

TDLAB_INLINE Doubles all(double x) { return x - Doubles{}; }

// The sum of coefficient(k) x^k for k from 1 to 2 kPairs, over x. Its even and odd terms are summed
// apart, which halves the wait.
template <int kPairs>
TDLAB_INLINE Doubles series(Doubles x, auto coefficient) {
  const Doubles square = x * x;
  Doubles odd = all(coefficient(2 * kPairs - 1));
  Doubles even = all(coefficient(2 * kPairs));
  TDLAB_UNROLL for (int pair = kPairs - 1; pair > 0; --pair) {
    odd = mul_add(odd, square, all(coefficient(2 * pair - 1)));
    even = mul_add(even, square, all(coefficient(2 * pair)));
  }
  return mul_add(even, x, odd);
}

// x^power for a positive, normal x, to about |power log x| units in the last place.
TDLAB_INLINE Doubles pow(Doubles x, double power) {
  constexpr double kRounder = 0x1.8p52;
  constexpr double kLog2 = 0.69314718055994531;
  constexpr u64 kOne = 0x3FF0000000000000;
  constexpr u64 kRootHalf = 0x3FE6A09E667F3BCD;
  // x = 2^exponent * m with m near 1, and log m = 2 atanh s.
  const Words biased = (Words(x) + (kOne - kRootHalf)) >> 52;
  const Doubles exponent = Doubles(biased + Words(all(kRounder))) - (kRounder + 1023);
  const Doubles m = Doubles(Words(x) - (biased << 52) + kOne);
  const Doubles s = (m - 1) / (m + 1);
  const Doubles tail = series<5>(s * s, [](int k) TDLAB_LAMBDA { return 1. / (2 * k + 1); });
  Doubles y = power * mul_add((2 / kLog2) * s, mul_add(tail, s * s, all(1)), exponent);
  y = y > -1022 ? y : all(-1022);
  y = y < 1023 ? y : all(1023);

  // 2^y = 2^whole * exp(rest)
  const Doubles whole = y + kRounder;
  const Doubles rest = (y - (whole - kRounder)) * kLog2;
  const Doubles slope = series<7>(rest, [](int k) TDLAB_LAMBDA { return 1 / factorial(k); });
  return mul_add(slope, rest, all(1)) * Doubles((Words(whole) << 52) + kOne);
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
