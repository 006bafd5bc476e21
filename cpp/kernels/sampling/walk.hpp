// Turns random words into outcomes, by the alias method.
#pragma once

#include "kernels/math/random.hpp"
#include "kernels/sampling/outcome_id.hpp"

namespace tdlab::TDLAB_TARGET {

struct Move {
  u64 id, next;
};

template <bool kUniform>
TDLAB_INLINE u64 column_of(const Alias& alias, u64 row, u32 word) {
  if (kUniform) return (row << alias.shift) + (word & alias.mask);
  return alias.rows[row].first_id + u64(word & alias.rows[row].mask);
}

// A draw is 64 bits, but its low half matters once in billions, so it is made only then.
// `kAlone` loads both successors before the comparison: more work, but a shorter wait for a run
// that has no others to overlap with.
template <bool kUniform, bool kAlone = false>
TDLAB_INLINE Move draw(const Alias& alias, u64 row, u32 word, auto low_half) {
  const u64 column = column_of<kUniform>(alias, row, word);
  // A lone run waits for the row, so that is added last.
  const u64 known = kAlone && kUniform ? word & alias.mask : 0;
  const char* base = reinterpret_cast<const char*>(alias.slots) + 8 * known;
  const u64 offset = kAlone && kUniform ? row << (alias.shift + 3) : 8 * column;
  const auto read = [&](int byte) TDLAB_LAMBDA {
    return load<u32>((kAlone ? opaque(base) : base) + offset + byte);
  };
  const u32 limit = read(4);
  if (__builtin_expect(word == limit, false)) {
    const u64 id = column + (low_half() >= alias.fine[column / 4]);
    return {id, next_state(alias.slots, id)};
  }
  const u64 id = column + (limit < word);
  if (!kAlone) return {id, next_state(alias.slots, id)};
  const u64 first = opaque(u64(read(0)));
  const u64 second = opaque(u64(read(8)));
  return {id, __builtin_expect_with_probability(limit < word, true, 0.5) ? second : first};
}

TDLAB_INLINE u32 first_state(const Model& model, u64 word) {
  return draw<true>(model.starts, 0, word >> 32, [&] { return u32(word); }).next;
}

// The state from which the transition at `time` starts afresh.
TDLAB_INLINE u32 restart(const Model& model, u64 key, i64 time) {
  return first_state(model, word_at(key, Purpose::restarts, time));
}

template <bool kUniform, bool kAlone = false>
TDLAB_INLINE Move move(const Alias& moves, u64 state, u32 word, const Cursor& cursor, i64 t) {
  return draw<kUniform, kAlone>(moves, state, word, [&] {
    return u32(word_at(cursor.position->key, Purpose::ties, cursor.position->time + t));
  });
}

// Whether step t of a stretch is the last that the episode's time limit allows.
TDLAB_INLINE bool is_at_limit(const Model& model, const Position& at, i64 t) {
  return at.time + t + 1 - at.episode_start >= model.time_limit;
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
  u64 states[kCount];
  u32* const items = cursors->items;
  TDLAB_UNROLL for (int r = 0; r < kCount; ++r) { states[r] = cursors[r].position->state; }
  for (i64 t = 0; t < n; ++t) {
    TDLAB_UNROLL for (int r = 0; r < kCount; ++r) {
      u32& item = items[r * kBlockStride + t];
      const Move taken = move<kUniform, (kCount < 5)>(moves, states[r], item, cursors[r], t);
      item = taken.id;
      states[r] = taken.next;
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
      if (model.source == Source::walk_with_restarts &&
          (!detail_of(model, taken.id).going || is_at_limit(model, at, t))) {
        at.episode_start = at.time + t + 1;
        taken.next = restart(model, at.key, at.time + t + 1);
      }
      cursor->items[t] = taken.id;
      at.state = taken.next;
      const u64 column = column_of<kUniform>(model.moves, taken.next, cursor->items[t + 1]);
      prefetch_slot(model.moves.slots, column);
    }
  }
}

// Too few runs to hide the wait for a far slot: they follow the brief table, and only fetch it.
template <bool kUniform>
void walk_briefly(const Alias moves, const Cursor* cursors, int count, i64 n) {
  const u32 bits = moves.state_bits;
  for (i64 t = 0; t < n; ++t) {
    for (const Cursor* cursor = cursors; cursor < cursors + count; ++cursor) {
      u32& state = cursor->position->state;
      const u32 word = cursor->items[t];
      const u64 column = column_of<kUniform>(moves, state, word);
      const u64 entry = moves.brief[column / 4];
      const u64 limit = entry >> 2 * bits;
      const u64 drawn = u64(word) << 32 >> 2 * bits;
      const u64 side = limit < drawn;
      Move taken{column + side, entry >> (bits & -side) & ((u64(1) << bits) - 1)};
      if (__builtin_expect(limit == drawn, false))
        taken = move<kUniform>(moves, state, word, *cursor, t);
      if (cursor->weights) __builtin_prefetch(moves.slots + column / 4, 0, 0);
      cursor->items[t] = u32(taken.id);
      state = u32(taken.next);
    }
  }
}

// No draw waits for another, so one run at a time is quickest.
template <bool kUniform>
void draw_independently(const Model model, const Cursor cursor, i64 n) {
  u64 starts[kBlock];
  words_at(cursor.position->key, Purpose::restarts, cursor.position->time, 1, n, starts);
  _Pragma("GCC unroll 4") for (i64 t = 0; t < n; ++t) {
    const u32 state = first_state(model, starts[t]);
    cursor.items[t] = move<kUniform>(model.moves, state, cursor.items[t], cursor, t).id;
  }
}

// Replaces each cursor's n words by outcome ids, and moves its state (but not its time) past them.
// The cursors' items lie kBlockStride apart.
template <bool kUniform>
void walk(const Model& model, const Cursor* cursors, int count, i64 n) {
  if (model.source == Source::independent) {
    for (int r = 0; r < count; ++r) draw_independently<kUniform>(model, cursors[r], n);
    return;
  }
  if (model.source == Source::walk && model.moves.brief && count <= 4) {
    return walk_briefly<kUniform>(model.moves, cursors, count, n);
  }
  if (model.source != Source::walk || (model.far && count > 8)) {
    return walk_far<kUniform>(model, cursors, count, n);
  }
  in_eights(count, [&]<int kCount>(int first) {
    walk_near<kUniform, kCount>(model.moves, cursors + first, n);
  });
}

}  // namespace tdlab::TDLAB_TARGET
