// Exactly uniform slots of a ring (Lemire, 2019).
#pragma once

#include "kernels/math/random.hpp"
#include "kernels/replay/ring.hpp"

namespace tdlab::TDLAB_TARGET {

TDLAB_INLINE constexpr i64 whole_draws(i64 n) {
  return (n + kWordsPerDraw - 1) / kWordsPerDraw * kWordsPerDraw;
}

// A word times `size` has a slot in its high half, unless the low half is below `biased`.
struct SlotRange {
  static constexpr u32 kRejected = ~u32(0);
  u32 size, biased;
  u64 shift;  // for a power of two above 1, which rejects nothing, it does the product; else 0

  TDLAB_INLINE static SlotRange below(u32 size) {
    const u32 biased = -size % size;
    return {size, biased, biased == 0 && size > 1 ? __builtin_clz(size) + 1u : 0};
  }

  // Fills whole turns from `next` on, until that reaches `end`. False if it rejected a word.
  TDLAB_INLINE bool fill(Generator& generator, u32*& next, const u32* end) const {
    typedef u32 Halves __attribute__((vector_size(sizeof(Words))));
    const auto turns = [&](auto finish) TDLAB_LAMBDA {
      Generator local = generator;  // which no store can reach
      for (; next < end; next = opaque(next + kWordsPerDraw)) local.turn(next, finish);
      generator = local;
    };
    if (shift) {
      turns([&](Words pairs) TDLAB_LAMBDA { return Halves(pairs) >> shift; });
      return true;
    }
    constexpr u64 kHigh = ~u64(0) << 32;
    const Words sizes = Words{} + size;
    Halves rejected{};
    turns([&](Words pairs) TDLAB_LAMBDA {
      const Words even = low_product(pairs, sizes);
      const Words odd = low_product(pairs >> 32, sizes);
      const Halves reject = Halves(Halves(pairs) * size < biased);
      rejected |= reject;
      return Halves(even >> 32 | (odd & kHigh)) | reject;
    });
    return is_zero(Words(rejected));
  }
};

// Fills whole_draws(n) places.
[[gnu::noinline]] inline void draw_slots(Stream& stream, u32 size, i64 n, u32* slots) {
  const SlotRange range = SlotRange::below(size);
  Generator generator(stream);
  u32* end = slots;
  const bool done = range.fill(generator, end, slots + n);
  generator.put(stream);
  for (i64 spare = 0; !done && slots < end; ++slots) {
    while (*slots == SlotRange::kRejected) {
      const u64 product = (word_at(stream.words[0][0], Purpose::redraws, spare++) >> 32) * size;
      if (u32(product) >= range.biased) *slots = u32(product >> 32);
    }
  }
}

// Once the ring is full, small mini-batches share one `draw_slots`.
TDLAB_INLINE constexpr i64 batches_per_draw(i64 batch_size) { return greater(1, 256 / batch_size); }

// The slots of each step's mini-batch. A draw's turns are taken as they are needed, which hides
// their arithmetic behind the rule's loads.
class SlotDraws {
 public:
  u32 batch_size;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    batch_size = u32(setup.sizes.batch_size);
    capacity_ = u32(setup.sizes.buffer_size);
    longest_draw_ = u32(batches_per_draw(batch_size) * batch_size);
    combined_ = setup.sizes.scheme == Scheme::combined;
    warmup_ = u32(setup.warmup);
    field.generator("batch_generator", before_draw_);
    generator_.fields(field);
    field.working(stored_);
    field.working(range_);
    field.working(slots_, whole_draws(longest_draw_) + 1);  // read in pairs
    field.working(batch_);
    field.working(filled_);
    field.working(end_);
  }

  void start(const Position& position) {
    if (!is_seeded(*before_draw_)) seed(*before_draw_, position.key, Purpose::replay);
    generator_ = Generator(*before_draw_);
    stored_ = u32(lesser(greater(position.time, warmup_), capacity_));
    range_ = SlotRange::below(stored_ + (stored_ < capacity_));
    begin_draw();
    batch_ += greater(position.time - capacity_, 0) % batches_per_draw(batch_size) * batch_size;
    fill(batch_size);
  }

  // Combined replay (Zhang and Sutton, 2017) always has the newest transition in it.
  TDLAB_INLINE const u32* batch(const Ring& ring) const {
    // As a pair, or the load of that pair would have to wait for the store to finish.
    if (__builtin_expect(combined_, false)) store(batch_, ring.newest() | u64(batch_[1]) << 32);
    return batch_;
  }

  // To the next batch, of which only the first few need be ready.
  TDLAB_INLINE void move_on(i64 ready) {
    batch_ += batch_size;
    if (batch_ == end_) {
      generator_.put(*before_draw_);
      if (stored_ < capacity_ && ++stored_ < capacity_) range_ = SlotRange::below(stored_ + 1);
      begin_draw();
    }
    fill(ready);
  }

  // Makes the first n of the batch ready. It may undo what `batch` put first, so read that before.
  TDLAB_INLINE void fill(i64 n) {
    u32* next = filled_;
    const bool done = range_.fill(generator_, next, batch_ + n);
    filled_ = next;
    if (__builtin_expect(done, true)) return;
    Stream again = *before_draw_;
    draw_slots(again, range_.size, end_ - slots_, slots_);
    generator_ = Generator(again);
    filled_ = end_;
  }

 private:
  TDLAB_INLINE void begin_draw() {
    batch_ = filled_ = slots_;
    end_ = slots_ + (stored_ < capacity_ ? batch_size : longest_draw_);
  }

  Stream* before_draw_;  // the one that holds the coming batch
  Generator generator_;
  SlotRange range_;
  u32* slots_;
  u32 *batch_, *filled_, *end_;
  u32 capacity_, warmup_, longest_draw_;
  u32 stored_;  // before the coming step's own transition
  bool combined_;
};

}  // namespace tdlab::TDLAB_TARGET
