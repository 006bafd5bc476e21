// The replay ring's bookkeeping, apart from what it stores.
#pragma once

#include "kernels/math/random.hpp"

namespace tdlab::TDLAB_TARGET {

struct Ring {
  u32 capacity, head, size;

  // The slot to write: the oldest entry's, once the ring is full.
  TDLAB_INLINE u32 push() {
    const u32 slot = head;
    head = head + 1 == capacity ? 0 : head + 1;
    size += size < capacity;
    return slot;
  }
  TDLAB_INLINE u32 newest() const { return (head ? head : capacity) - 1; }
};

TDLAB_INLINE constexpr i64 whole_draws(i64 n) {
  return (n + kWordsPerDraw - 1) / kWordsPerDraw * kWordsPerDraw;
}

// Fills whole_draws(n) places with exactly uniform slots below `size` (Lemire, 2019).
[[gnu::noinline]] inline void draw_slots(Stream& stream, u32 size, i64 n, u32* __restrict slots) {
  n = whole_draws(n);
  const i64 turns = n / kWordsPerDraw;
  typedef u32 Halves __attribute__((vector_size(sizeof(Words))));
  constexpr u64 kHigh = ~u64(0) << 32;
  const u32 biased = -size % size;
  if (biased == 0 && size > 1) {  // a power of two: the product is a shift, and rejects nothing
    const int shift = __builtin_clz(size) + 1;
    return generate(stream, turns, slots,
                    [&](Words pairs) TDLAB_LAMBDA { return Halves(pairs) >> shift; });
  }
  Halves rejected{};
  const Words sizes = Words{} + size;
  generate(stream, turns, slots, [&](Words pairs) TDLAB_LAMBDA {
    const Words even = low_product(pairs, sizes);
    const Words odd = low_product(pairs >> 32, sizes);
    const Halves reject = Halves(Halves((even & ~kHigh) | odd << 32) < biased);
    rejected |= reject;
    return Halves(even >> 32 | (odd & kHigh)) | reject;
  });
  u64 any = 0;
  TDLAB_UNROLL for (int i = 0; i < kNative; ++i) any |= Words(rejected)[i];
  if (!any) return;
  for (i64 i = 0, spare = 0; i < n; ++i) {
    while (slots[i] == ~u32(0)) {
      const u64 product = (word_at(stream.words[0][0], Purpose::redraws, spare++) >> 32) * size;
      if (u32(product) >= biased) slots[i] = u32(product >> 32);
    }
  }
}

// Mini-batches are drawn ahead, several at a time when they are small.
TDLAB_INLINE constexpr i64 batches_per_draw(i64 batch_size) { return greater(1, 256 / batch_size); }

}  // namespace tdlab::TDLAB_TARGET
