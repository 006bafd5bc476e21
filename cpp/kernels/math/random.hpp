// Random bits. Bulk draws come from xoshiro256++ (Blackman and Vigna, 2021). Occasional ones come
// from SplitMix64 (Steele, Lea and Flood, 2014), which can be read at any position.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

enum class Purpose : u64 {
  moves = 1,
  ties,
  restarts,
  replay,
  redraws,
  counts,
  actions,
  plans,
  coins
};

constexpr u64 kSplitmixStep = 0x9E3779B97F4A7C15;

template <class T>  // one word, or a vector of them
TDLAB_INLINE T mixed(T z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

TDLAB_INLINE u64 splitmix(u64 key, u64 position) {
  return mixed(key + (position + 1) * kSplitmixStep);
}

// Whether an event of this chance happens, by the word's high half. On a tie, more bits decide.
TDLAB_INLINE bool happens(double chance, u64 word) {
  const double scaled = (chance < 1 ? chance : 1) * 0x1p32;
  const u64 limit = u64(i64(scaled));
  if (__builtin_expect(word >> 32 != limit, true)) return word >> 32 < limit;
  return double(i64(splitmix(word, 0) >> 11)) * 0x1p-53 < scaled - double(i64(limit));
}

// Exactly uniform, from the word's low half (Lemire, 2019).
TDLAB_INLINE u64 uniform_below(u64 count, u64 word) {
  u64 product = u32(word) * count;
  while (__builtin_expect(u32(product) < count, false) && u32(product) < -u32(count) % u32(count)) {
    product = u32(word = splitmix(word, 1)) * count;
  }
  return product >> 32;
}

// The seed is hashed before the run is added, so neighbouring seeds share no run.
TDLAB_INLINE u64 run_key(u64 seed, i64 run) { return splitmix(splitmix(seed, 0), run); }

TDLAB_INLINE u64 word_at(u64 key, Purpose purpose, u64 position) {
  return splitmix(splitmix(key, u64(purpose)), position);
}

// `word_at` for n positions, `stride` apart, in whole vectors.
TDLAB_INLINE void words_at(u64 key, Purpose purpose, u64 first, u64 stride, i64 n, u64* out) {
  Words z{};
  TDLAB_UNROLL for (int i = 0; i < kNative; ++i) z[i] = i * stride * kSplitmixStep;
  z += splitmix(key, u64(purpose)) + (first + 1) * kSplitmixStep;
  for (i64 i = 0; i < n; i += kNative, z += kNative * stride * kSplitmixStep)
    store(out + i, mixed(z));
}

inline void seed(Stream& stream, u64 key, Purpose purpose) {
  TDLAB_UNROLL for (int i = 0; i < 4; ++i) words_at(key, purpose, i, 4, kLanes, stream.words[i]);
}

// A generator's state is never all zero.
inline bool is_seeded(const Stream& stream) {
  return stream.words[0][0] | stream.words[1][0] | stream.words[2][0] | stream.words[3][0];
}

// A stream at work, which can stay in registers.
class Generator {
 public:
  Generator() = default;
  TDLAB_INLINE explicit Generator(const Stream& stream) {
    each([&](int part, int i)
             TDLAB_LAMBDA { state_[part][i] = load<Words>(&stream.words[i][part * kNative]); });
  }
  TDLAB_INLINE void put(Stream& stream) const {
    each([&](int part, int i)
             TDLAB_LAMBDA { store(&stream.words[i][part * kNative], state_[part][i]); });
  }
  TDLAB_INLINE void fields(auto& field) {
    each([&](int part, int i) TDLAB_LAMBDA { field.working(state_[part][i]); });
  }

  // Writes kWordsPerDraw words, the same ones on every instruction set. `finish` may change each
  // vector of them on its way.
  TDLAB_INLINE void turn(u32* out, auto finish) {
    repeat(kTimes<kParts>, [&](int part) TDLAB_LAMBDA {
      Words* s = state_[part];
      const Words total = s[0] + s[3];
      const Words shifted = s[1] << 17;
      store(out + part * 2 * kNative, finish(Words((total << 23 | total >> 41) + s[0])));
      s[2] ^= s[0];
      s[3] ^= s[1];
      s[1] ^= s[2];
      s[0] ^= s[3];
      s[2] ^= shifted;
      s[3] = s[3] << 45 | s[3] >> 19;
    });
  }

 private:
  TDLAB_INLINE static void each(auto visit) {
    repeat(kTimes<4 * kParts>, [&](int k) TDLAB_LAMBDA { visit(k / 4, k % 4); });
  }

  Words state_[kParts][4];
};

inline void generate(Stream& stream, i64 turns, u32* out) {
  Generator generator(stream);
  for (i64 turn = 0; turn < turns; ++turn) {
    generator.turn(out + turn * kWordsPerDraw, [](Words bits) TDLAB_LAMBDA { return bits; });
  }
  generator.put(stream);
}

// Writes the words for times [time, time + n), and up to a turn's worth on either side of them.
// The stream moves past whole turns only, so it depends on the time reached and not on how the way
// there was cut.
inline void words(Stream& stream, i64 time, i64 n, u32* out) {
  const i64 skip = time % kWordsPerDraw;
  const i64 turns = (skip + n) / kWordsPerDraw;
  generate(stream, turns, out - skip);
  if ((skip + n) % kWordsPerDraw) {
    Stream ahead = stream;
    generate(ahead, 1, out - skip + turns * kWordsPerDraw);
  }
}

}  // namespace tdlab::TDLAB_TARGET
