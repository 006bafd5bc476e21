// Turns random words into outcomes, by the alias method.
#pragma once

#include "kernels/random.hpp"

namespace tdlab::TDLAB_TARGET {

struct Move {
  u32 id, next;
};

TDLAB_INLINE u32 state_left(const Branch* branches, u32 id) { return branches[id | 1].tag; }

TDLAB_INLINE const Detail& detail_of(const Model& model, u32 id) {
  return model.details[u64(id) >> model.detail_shift];
}

template <bool kUniform>
TDLAB_INLINE u64 slot_of(const Alias& alias, u64 row, u64 word) {
  if (kUniform) return (word >> (32 - alias.log_width)) + (row << alias.log_width);
  return (word >> (32 - alias.rows[row].log_width)) + alias.rows[row].first_slot;
}

// A draw is 64 bits, but its low half matters once in billions, so it is made only then.
// `kAlone` loads both successors before the comparison: more work, but a shorter wait for a run
// that has no others to overlap with.
template <bool kUniform, bool kAlone = false>
TDLAB_INLINE Move draw(const Alias& alias, u64 row, u32 word, auto low_half) {
  const u64 slot = slot_of<kUniform>(alias, row, word);
  const Branch* pair = alias.branches + 2 * slot;
  u32 first = pair[0].next, second = pair[1].next;
  if (kAlone) asm("" : "+r"(first), "+r"(second));
  if (__builtin_expect(word == pair->tag, false)) {
    const bool side = low_half() >= alias.fine[slot];
    return {u32(2 * slot + side), pair[side].next};
  }
  const bool side = pair->tag < word;
  const u64 id = 2 * slot + side;
  if (!kAlone) return {u32(id), alias.branches[id].next};
  return {u32(id), __builtin_expect_with_probability(side, true, 0.5) ? second : first};
}

// The state from which the transition at `time` starts afresh.
TDLAB_INLINE u32 restart(const Model& model, u64 key, i64 time) {
  const u64 word = word_at(key, Purpose::restarts, time);
  return draw<true>(model.starts, 0, word >> 32, [&] { return u32(word); }).next;
}

template <bool kUniform, bool kAlone = false>
TDLAB_INLINE Move move(const Alias& moves, u32 state, u32 word, const Cursor& cursor, i64 t) {
  return draw<kUniform, kAlone>(moves, state, word, [&] {
    return u32(word_at(cursor.position->key, Purpose::ties, cursor.position->time + t));
  });
}

// Calls run.operator()<size>(first) on near-equal groups of at most eight, with the size known at
// compile time so that each run's state stays in a register.
template <int kSize = 8>
TDLAB_INLINE void with_size(int size, int first, auto& run) {
  if (size == kSize) return run.template operator()<kSize>(first);
  if constexpr (kSize > 1) with_size<kSize - 1>(size, first, run);
}

TDLAB_INLINE void in_eights(int count, auto run) {
  for (int first = 0, groups = (count + 7) / 8; groups > 0; --groups) {
    const int size = (count - first) / groups;
    with_size(size, first, run);
    first += size;
  }
}

// The small-table case: nothing but the chain of loads, overlapped across runs.
template <bool kUniform, int kCount>
void walk_near(const Alias moves, const Cursor* cursors, i64 n) {
  u32 states[kCount], *items[kCount];
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
    states[r] = cursors[r].position->state, items[r] = cursors[r].items;
  }
  for (i64 t = 0; t < n; ++t) {
    TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
      const Move taken = move<kUniform, (kCount < 4)>(moves, states[r], items[r][t], cursors[r], t);
      items[r][t] = taken.id, states[r] = taken.next;
    }
  }
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) cursors[r].position->state = states[r];
}

// The general case: restarts, and a prefetch that the other runs' steps give time to land.
template <bool kUniform>
void walk_far(const Model model, const Cursor* cursors, int count, i64 n) {
  for (i64 t = 0; t < n; ++t) {
    for (const Cursor* cursor = cursors; cursor < cursors + count; ++cursor) {
      Position& at = *cursor->position;
      Move taken = move<kUniform>(model.moves, at.state, cursor->items[t], *cursor, t);
      if (model.source == Source::independent ||
          (model.source == Source::walk_with_restarts && detail_of(model, taken.id).last)) {
        taken.next = restart(model, at.key, at.time + t + 1);
      }
      cursor->items[t] = taken.id, at.state = taken.next;
      const u64 slot = slot_of<kUniform>(model.moves, taken.next, cursor->items[t + 1]);
      __builtin_prefetch(model.moves.branches + 2 * slot);
    }
  }
}

// Replaces each cursor's n words by outcome ids, and moves its state (but not its time) past them.
template <bool kUniform>
void walk(const Model& model, const Cursor* cursors, int count, i64 n) {
  if (model.source != Source::walk || (model.far && count > 8)) {
    return walk_far<kUniform>(model, cursors, count, n);
  }
  in_eights(count, [&]<int kCount>(int first) {
    walk_near<kUniform, kCount>(model.moves, cursors + first, n);
  });
}

}  // namespace tdlab::TDLAB_TARGET
