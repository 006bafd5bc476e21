// Exact binomial draws in constant expected time.
#pragma once

#include "kernels/math/random.hpp"

namespace tdlab::TDLAB_TARGET {

struct Uniforms {
  u64 key, used;

  // Inside (0, 1), never at an end.
  double operator()() { return (double(splitmix(key, used++) >> 12) + 0.5) * 0x1p-52; }
};

// log k! minus Stirling's approximation of it at k + 1.
inline double stirling_error(double k) {
  const double x = k + 1;
  const double y = 1 / (x * x);
  if (k >= 16) return (1. / 12 - (1. / 360 - (1. / 1260 - (1. / 1680 - y / 1188) * y) * y) * y) / x;
  return __builtin_log(factorial(int(k))) - (k + 0.5) * __builtin_log(x) + x - 0.91893853320467274;
}

// log(a! / b!), without the cancellation of two large logarithms.
inline double log_factorial_ratio(double a, double b) {
  return (b + 0.5) * __builtin_log1p((a - b) / (b + 1)) + (a - b) * (__builtin_log(a + 1) - 1) +
         stirling_error(a) - stirling_error(b);
}

inline double binomial_by_inversion(double n, double p, Uniforms& uniform) {
  const double odds = p / (1 - p);
  const double none = __builtin_exp(n * __builtin_log1p(-p));
  for (;;) {  // starts again only if rounding left the masses short of the uniform
    double u = uniform();
    double mass = none;
    for (double k = 0; mass > 0; ++k) {
      if ((u -= mass) < 0) return k;
      mass *= odds * (n - k) / (k + 1);
    }
  }
}

// Hörmann's transformed rejection with squeeze, BTRS (1993); needs n p >= 10 and p <= 1/2.
inline double binomial_by_rejection(double n, double p, Uniforms& uniform) {
  const double deviation = sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double squeeze = 0.92 - 4.2 / b;
  for (;;) {
    const double u = uniform() - 0.5;
    const double v = uniform();
    const double edge = 0.5 - abs(u);
    const double k = __builtin_floor((2 * a / edge + b) * u + n * p + 0.5);
    if (k < 0 || k > n) continue;
    if (edge >= 0.07 && v <= squeeze) return k;
    const double mode = __builtin_floor((n + 1) * p);
    const double height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b);
    if (__builtin_log(height) <= log_factorial_ratio(mode, k) +
                                     log_factorial_ratio(n - mode, n - k) +
                                     (k - mode) * __builtin_log(p / (1 - p))) {
      return k;
    }
  }
}

inline double binomial(double n, double p, Uniforms& uniform) {
  if (p > 0.5) return n - binomial(n, 1 - p, uniform);
  if (!(n * p > 0)) return 0;
  return n * p < 10 ? binomial_by_inversion(n, p, uniform) : binomial_by_rejection(n, p, uniform);
}

}  // namespace tdlab::TDLAB_TARGET
