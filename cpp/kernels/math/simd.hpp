// `Wide`: eight doubles in the target's native vectors, usable wherever a double is.
// Contraction is off in the build, so `mul_add` alone decides where products are fused.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <type_traits>
#include <utility>

#include "kernels/interface.hpp"

// Unoptimised builds skip the forced inlining, which would make sanitized ones take many minutes.
#ifdef __OPTIMIZE__
#define TDLAB_LAMBDA __attribute__((always_inline))
#else
#define TDLAB_LAMBDA
#endif
#define TDLAB_INLINE TDLAB_LAMBDA inline
#define TDLAB_UNROLL _Pragma("GCC unroll 16")

namespace tdlab::TDLAB_TARGET {

#if defined(__AVX512F__)
constexpr int kNative = 8;
#elif defined(__AVX2__)
constexpr int kNative = 4;
#else
constexpr int kNative = 2;
#endif
constexpr int kParts = kLanes / kNative;

typedef double Doubles __attribute__((vector_size(8 * kNative)));
typedef double Unaligned __attribute__((vector_size(8 * kNative), aligned(8)));
typedef u64 Words __attribute__((vector_size(8 * kNative)));
static_assert(sizeof(Doubles) == 8 * kNative && sizeof(Words) == 8 * kNative);

template <class A, class B>
constexpr bool kSame = std::is_same_v<A, B>;

template <class T>
TDLAB_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TDLAB_INLINE void store(void* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// The same value, which the compiler must have in a register here and may assume nothing about.
template <class T>
TDLAB_INLINE T opaque(T x) {
  asm volatile("" : "+r"(x));
  return x;
}

template <int kCount>
constexpr std::make_integer_sequence<int, kCount> kTimes;

// With kTimes<n>, unrolled early enough for arrays to dissolve into registers.
template <int... i>
TDLAB_INLINE void repeat(std::integer_sequence<int, i...>, auto&& visit) {
  (visit(i), ...);
}
TDLAB_INLINE void repeat(int count, auto&& visit) {
  _Pragma("GCC unroll 1") for (int i = 0; i < count; ++i) visit(i);
}

constexpr double kInfinity = __builtin_inf();

TDLAB_INLINE constexpr i64 vectors_for(i64 n) { return (n + kLanes - 1) / kLanes; }
TDLAB_INLINE constexpr i64 lesser(i64 a, i64 b) { return a < b ? a : b; }
TDLAB_INLINE constexpr i64 greater(i64 a, i64 b) { return a > b ? a : b; }

TDLAB_INLINE constexpr double factorial(int n) {
  double product = 1;
  TDLAB_UNROLL for (int k = 2; k <= n; ++k) product *= k;
  return product;
}

// A statement for each part i of a `Wide`. Loops or lambdas here would double the build's time.
#define TDLAB_PART(index, ...) \
  if constexpr (constexpr int i = index % kParts; index < kParts) __VA_ARGS__
#define TDLAB_EACH_PART(...)  \
  TDLAB_PART(0, __VA_ARGS__); \
  TDLAB_PART(1, __VA_ARGS__); \
  TDLAB_PART(2, __VA_ARGS__); \
  TDLAB_PART(3, __VA_ARGS__)
#define TDLAB_RETURN_PARTS(...)                  \
  Wide result;                                   \
  TDLAB_EACH_PART(result.part[i] = __VA_ARGS__); \
  return result

struct Wide {
  Doubles part[kParts];

  Wide() = default;
  // Part by part, or GCC copies through the stack.
  TDLAB_INLINE Wide(const Wide& other) { TDLAB_EACH_PART(part[i] = other.part[i]); }
  TDLAB_INLINE Wide& operator=(const Wide& other) {
    TDLAB_EACH_PART(part[i] = other.part[i]);
    return *this;
  }
  TDLAB_INLINE Wide(double x) { TDLAB_EACH_PART(part[i] = x - Doubles{}); }
  TDLAB_INLINE static Wide at(const double* x) {
    TDLAB_RETURN_PARTS(*reinterpret_cast<const Unaligned*>(x + i * kNative));
  }
  TDLAB_INLINE void put(double* x) const {
    TDLAB_EACH_PART(*reinterpret_cast<Unaligned*>(x + i * kNative) = part[i]);
  }
};

#define TDLAB_OPERATOR(op)                                      \
  TDLAB_INLINE Wide operator op(const Wide& a, const Wide& b) { \
    TDLAB_RETURN_PARTS(a.part[i] op b.part[i]);                 \
  }                                                             \
  TDLAB_INLINE void operator op## = (Wide & a, const Wide& b) { a = a op b; }
TDLAB_OPERATOR(+)
TDLAB_OPERATOR(-)
TDLAB_OPERATOR(*)
TDLAB_OPERATOR(/)
#undef TDLAB_OPERATOR

TDLAB_INLINE Wide operator-(const Wide& a) { TDLAB_RETURN_PARTS(-a.part[i]); }

TDLAB_INLINE double mul_add(double a, double b, double c) {
#if defined(__FMA__) || defined(__aarch64__)
  return __builtin_fma(a, b, c);
#else
  return a * b + c;
#endif
}

TDLAB_INLINE Doubles mul_add(Doubles a, Doubles b, Doubles c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

TDLAB_INLINE Wide mul_add(const Wide& a, const Wide& b, const Wide& c) {
  TDLAB_RETURN_PARTS(mul_add(a.part[i], b.part[i], c.part[i]));
}

// Gives the bits that -0 would, which the compiler does not drop from a fused product.
struct EmptySum {};
TDLAB_INLINE Wide mul_add(const Wide& a, const Wide& b, EmptySum) { return a * b; }

TDLAB_INLINE double first_lane(double a) { return a; }
TDLAB_INLINE double first_lane(const Wide& a) { return a.part[0][0]; }

TDLAB_INLINE double min(double a, double b) { return a < b ? a : b; }
TDLAB_INLINE double max(double a, double b) { return a > b ? a : b; }
TDLAB_INLINE Wide max(const Wide& a, const Wide& b) {
  TDLAB_RETURN_PARTS(a.part[i] > b.part[i] ? a.part[i] : b.part[i]);
}

TDLAB_INLINE double abs(double a) { return __builtin_fabs(a); }
TDLAB_INLINE Wide abs(const Wide& a) { TDLAB_RETURN_PARTS(Doubles(Words(a.part[i]) << 1 >> 1)); }

TDLAB_INLINE double sqrt(double a) { return __builtin_sqrt(a); }
TDLAB_INLINE Doubles sqrt(Doubles a) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(0xFF, a);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(a);
#else
  return Doubles{sqrt(a[0]), sqrt(a[1])};
#endif
}
TDLAB_INLINE Wide sqrt(const Wide& a) { TDLAB_RETURN_PARTS(sqrt(a.part[i])); }

// Whether a > b in some lane. A diverged lane holds NaN, so it never asks for extra work.
TDLAB_INLINE bool exceeds(double a, double b) { return a > b; }
TDLAB_INLINE bool exceeds(const Wide& a, const Wide& b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a.part[0], b.part[0], _CMP_GT_OQ);
#else
  auto found = a.part[0] > b.part[0];
  TDLAB_EACH_PART(if (i) found |= a.part[i] > b.part[i]);
#if defined(__AVX2__)
  return _mm256_movemask_pd(Doubles(found));
#else
  return found[0] | found[1];
#endif
#endif
}

// a > b ? yes : no, lane by lane.
TDLAB_INLINE double if_exceeds(double a, double b, double yes, double no) {
  return a > b ? yes : no;
}
TDLAB_INLINE Wide if_exceeds(const Wide& a, const Wide& b, const Wide& yes, const Wide& no) {
  TDLAB_RETURN_PARTS(a.part[i] > b.part[i] ? yes.part[i] : no.part[i]);
}

// The sum of the lanes. If only the first `used` can be non-zero, fewer rounds do.
TDLAB_INLINE double sum(const Wide& a, [[maybe_unused]] i64 used = kLanes) {
  Doubles x = a.part[0];
  TDLAB_EACH_PART(if (i) x += a.part[i]);
#if defined(__AVX512F__)
  auto four = __builtin_shufflevector(x, x, 0, 1, 2, 3);
  if (used > 4) four += __builtin_shufflevector(x, x, 4, 5, 6, 7);
#else
  auto four = x;
#endif
  auto two = __builtin_shufflevector(four, four, 0, 1);
#if defined(__AVX2__)
  if (used > 2) two += __builtin_shufflevector(four, four, 2, 3);
#endif
  return two[0] + two[1];
}

// The same sum, in every lane.
TDLAB_INLINE Wide everywhere_sum(const Wide& a) {
#if defined(__AVX512F__)
  Doubles x = a.part[0];
  x += __builtin_shufflevector(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
  x += __builtin_shufflevector(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
  TDLAB_RETURN_PARTS(x + __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6));
#elif defined(__AVX2__)
  Doubles x = a.part[0] + a.part[1];
  x += __builtin_shufflevector(x, x, 2, 3, 0, 1);
  TDLAB_RETURN_PARTS(x + __builtin_shufflevector(x, x, 1, 0, 3, 2));
#else
  return sum(a);
#endif
}

// A short native vector, for a few samples or actions side by side.
constexpr int kFew = kNative > 2 ? 4 : 2;
typedef double Few __attribute__((vector_size(8 * kFew)));

TDLAB_INLINE Few few(auto make) {
  return [&]<int... i>(std::integer_sequence<int, i...>)
             TDLAB_LAMBDA { return Few{make(i)...}; }(kTimes<kFew>);
}

// With NaN in a, both give b.
#if defined(__AVX2__)
TDLAB_INLINE Few min(Few a, Few b) { return _mm256_min_pd(a, b); }
TDLAB_INLINE Few max(Few a, Few b) { return _mm256_max_pd(a, b); }
#else
TDLAB_INLINE Few min(Few a, Few b) { return a < b ? a : b; }
TDLAB_INLINE Few max(Few a, Few b) { return a > b ? a : b; }
#endif

// The greatest lane, in every lane.
TDLAB_INLINE Few everywhere_max(Few a) {
#if defined(__AVX2__)
  a = max(a, __builtin_shufflevector(a, a, 2, 3, 0, 1));
  return max(a, __builtin_shufflevector(a, a, 1, 0, 3, 2));
#else
  return max(a, __builtin_shufflevector(a, a, 1, 0));
#endif
}

TDLAB_INLINE double greatest(Few a) {
#if defined(__AVX2__)
  const __m128d two = _mm_max_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
  return _mm_max_pd(two, _mm_unpackhi_pd(two, two))[0];
#else
  return max(a[0], a[1]);
#endif
}

// What two samples have, side by side.
typedef double Two __attribute__((vector_size(16)));
template <class T>
struct Both {
  T first, second;
};

#if defined(__AVX2__)
TDLAB_INLINE Two mul_add(Two a, Two b, Two c) { return _mm_fmadd_pd(a, b, c); }
#endif

TDLAB_INLINE Two greatest(const Both<Few>& both) {
  const auto [a, b] = both;
#if defined(__AVX2__)
  const Few four =
      max(__builtin_shufflevector(a, b, 0, 4, 2, 6), __builtin_shufflevector(a, b, 1, 5, 3, 7));
  return _mm_max_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd(four, 1));
#else
  return Two{greatest(a), greatest(b)};
#endif
}

// A bit for each lane.
#if defined(__AVX2__)
TDLAB_INLINE u64 lanes_equal(Few a, Few b) {
  return u32(_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_EQ_OQ)));
}
TDLAB_INLINE u64 lanes_positive(Few a) { return u32(_mm256_movemask_pd(a)) ^ 15; }
#else
TDLAB_INLINE u64 lanes_equal(Few a, Few b) { return u64(a[0] == b[0]) | u64(a[1] == b[1]) << 1; }
TDLAB_INLINE u64 lanes_positive(Few a) { return u64(a[0] > 0) | u64(a[1] > 0) << 1; }
#endif

// Each one's `sum`, to the last bit, for little more than the shuffles of one.
TDLAB_INLINE Few sums(const Wide (&a)[kFew]) {
#if defined(__AVX2__)
  const auto folded = [](const Wide& x) TDLAB_LAMBDA {
#if defined(__AVX512F__)
    return __builtin_shufflevector(x.part[0], x.part[0], 0, 1, 2, 3) +
           __builtin_shufflevector(x.part[0], x.part[0], 4, 5, 6, 7);
#else
    return x.part[0] + x.part[1];
#endif
  };
  const auto paired = [](Few x, Few y) TDLAB_LAMBDA {
    return __builtin_shufflevector(x, y, 0, 1, 6, 7) + __builtin_shufflevector(x, y, 2, 3, 4, 5);
  };
  const Few even = paired(folded(a[0]), folded(a[2]));
  const Few odd = paired(folded(a[1]), folded(a[3]));
  return __builtin_shufflevector(even, odd, 0, 4, 2, 6) +
         __builtin_shufflevector(even, odd, 1, 5, 3, 7);
#else
  return Few{sum(a[0]), sum(a[1])};
#endif
}

TDLAB_INLINE bool is_zero(Words a) {
#if defined(__AVX512F__)
  return !_mm512_test_epi64_mask(__m512i(a), __m512i(a));
#elif defined(__AVX2__)
  return _mm256_testz_si256(__m256i(a), __m256i(a));
#else
  return !(a[0] | a[1]);
#endif
}

// The 64-bit products of the lanes' low halves.
TDLAB_INLINE Words low_product(Words a, Words b) {
#if defined(__AVX512F__)
  return Words(_mm512_maskz_mul_epu32(0xFF, __m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return Words(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#else
  return Words{u64(u32(a[0])) * u32(b[0]), u64(u32(a[1])) * u32(b[1])};
#endif
}

// term(i, total) adds the i-th of n terms to a total. Two totals halve the dependency chain.
TDLAB_INLINE Wide accumulate(i64 n, auto term) {
  Wide even = -0.0;  // adding -0 is the identity
  Wide odd = -0.0;
  i64 i = 0;
  for (; i + 1 < n; i += 2) {
    even = term(i, even);
    odd = term(i + 1, odd);
  }
  if (i < n) even = term(i, even);
  return even + odd;
}

// Vectors of n numbers, padded with zeros to whole `Wide`s.
TDLAB_INLINE double dot(const double* a, const double* b, i64 n) {
  return sum(accumulate(vectors_for(n), [&](i64 i, const Wide& total) {
    return mul_add(Wide::at(a + i * kLanes), Wide::at(b + i * kLanes), total);
  }));
}

TDLAB_INLINE void multiply(double* x, double factor, i64 n) {
  for (i64 i = 0; i < n; i += kLanes) (factor * Wide::at(x + i)).put(x + i);
}

TDLAB_INLINE void add_scaled(double* to, double gain, const double* from, i64 n) {
  for (i64 i = 0; i < n; i += kLanes) {
    mul_add(gain, Wide::at(from + i), Wide::at(to + i)).put(to + i);
  }
}

}  // namespace tdlab::TDLAB_TARGET
