// The epsilon-greedy choice: uniform among the available actions if it explores, and else among
// those of greatest value. A word's high half says whether it explores, and its low half picks.
#pragma once

#include "kernels/control/actions.hpp"
#include "kernels/math/random.hpp"

namespace tdlab::TDLAB_TARGET {

// Each step's word. The leading 16 bits of both its halves, which nearly always decide, come from a
// draw that two steps share.
struct ChoiceWords {
  u64 key;

  TDLAB_INLINE u64 counter(u64 time) const { return key + time / 2 * kSplitmixStep; }
  TDLAB_INLINE u64 at(u64 time) const {
    constexpr u64 kLeading = 0xFFFF0000FFFF0000;
    const u64 leads = u32(mixed(counter(time)) >> time % 2 * 32);
    return ((leads << 32 | leads << 16) & kLeading) | (splitmix(~key, time) & ~kLeading);
  }
};

// The place of the k-th set bit.
TDLAB_INLINE constexpr u64 nth_bit(u64 bits, u64 k) {
#if defined(__BMI2__)
  if (!std::is_constant_evaluated()) return __builtin_ctzll(_pdep_u64(u64(1) << k, bits));
#endif
  for (; k > 0; --k) bits &= bits - 1;
  return __builtin_ctzll(bits);
}

// values(first) gives kFew actions' values. `space` has room for them all, in whole vectors.
template <Width kWidth>
TDLAB_INLINE u64 choose(const Actions<kWidth>& actions, auto values, u64 state, bool explores,
                        u64 word, double* space) {
  const u64 n = actions.count();
  const u64 any = -u64(explores);
  const auto candidates = [&](Few own, Few top, u64 first) TDLAB_LAMBDA {
    return (lanes_equal(own, top) | any) & lanes_positive(actions.limits(state, first));
  };
  const Few head = actions.capped(values(0), state, 0);
  if (kWidth != Width::any || n <= kFew) {
    const u64 bits = candidates(head, everywhere_max(head), 0);
    return nth_bit(bits, uniform_below(__builtin_popcountll(bits), word));
  }
  Few top = head;
  store(space, head);
  for (u64 a = kFew; a < n; a += kFew) {
    const Few own = actions.capped(values(a), state, a);
    store(space + a, own);
    top = max(top, own);
  }
  top = everywhere_max(top);
  const auto bits_from = [&](u64 first) TDLAB_LAMBDA {
    u64 bits = 0;
    for (u64 a = first, end = lesser(n, first + 64); a < end; a += kFew) {
      bits |= candidates(load<Few>(space + a), top, a) << (a - first);
    }
    return bits;
  };
  u64 bits = bits_from(0);
  u64 count = __builtin_popcountll(bits);
  for (u64 first = 64; first < n; first += 64) count += __builtin_popcountll(bits_from(first));
  u64 k = uniform_below(count, word);
  u64 first = 0;
  for (; k >= u64(__builtin_popcountll(bits)); bits = bits_from(first += 64)) {
    k -= __builtin_popcountll(bits);
  }
  return first + nth_bit(bits, k);
}

// In each lane, other(row) at the row that `choose` would take if it were greedy in own(row).
TDLAB_INLINE Wide at_greedy(const auto& actions, auto own, auto other, u64 state, u64 word) {
  Wide best = -kInfinity;
  Wide ties = 0.0;
  actions.each(state, [&](u64 row) TDLAB_LAMBDA {
    const Wide q = own(row);
    ties = if_exceeds(q, best, 1.0, ties + if_exceeds(best, q, 0.0, 1.0));
    best = max(best, q);
  });
  // The last of the greedy actions that has at most this many before it.
  Wide skipped = ties * (u32(word) * 0x1p-32);
  Wide found = 0.0;
  actions.each(state, [&](u64 row) TDLAB_LAMBDA {
    const Wide tied = if_exceeds(best, own(row), 0.0, 1.0);
    found = if_exceeds(if_exceeds(0.0, skipped, 0.0, tied), 0.0, other(row), found);
    skipped -= tied;
  });
  return found;
}

// The same choices among few actions, from a table. Any number of candidates divides twelve, so
// all that a word decides is which twelfth it lies in, and whether it explores.
class Picks {
  static constexpr int kShares = 12, kSets = 1 << kFew;

 public:
  static constexpr i64 kSteps = 64;  // that are prepared at once

  // For n steps from this time on, and one more for a rule that chooses ahead.
  TDLAB_INLINE void prepare(const ChoiceWords& words, i64 time, i64 n, u64 n_actions,
                            double epsilon) {
    typedef int Halves __attribute__((vector_size(sizeof(Words))));
    typedef u32 Leads __attribute__((vector_size(sizeof(Words))));
    const int limit = int(epsilon * 0x1p16);
    const int table = int(n_actions - 1) * 2 * kShares;
    Words z;
    for (int i = 0; i < kNative; ++i) z[i] = words.counter(time) + i * kSplitmixStep;
    for (i64 i = 0; i <= n + 1; i += 2 * kNative, z += kNative * kSplitmixStep) {
      const Leads leads = Leads(mixed(z));
      const Halves high = Halves(leads >> 16);
      const Halves low = Halves(leads & 0xFFFF) * kShares;
      const Halves on_an_edge = (high == limit) | (((low + kShares) & 0xFFFF) <= kShares);
      const Halves row = table + (low >> 16) + ((high < limit) & kShares);
      store(rows_ + i, row * kSets | on_an_edge);
    }
    if (time % 2) __builtin_memmove(rows_, rows_ + 1, (kSteps + 1) * sizeof(int));
  }

  // Whether step i's leading bits decide. If not, only `choose` can tell.
  TDLAB_INLINE bool knows(u64 i) const { return rows_[i] >= 0; }
  TDLAB_INLINE u64 action(u64 i, u64 greedy) const {
    return kTable.actions[u32(rows_[i]) + greedy];
  }

 private:
  struct Table {
    unsigned char actions[kFew * 2 * kShares * kSets];
  };
  static constexpr Table kTable = [] {
    Table table{};
    for (int n = 1; n <= kFew; ++n) {
      for (int row = 0; row < 2 * kShares; ++row) {
        for (int greedy = 0; greedy < kSets; ++greedy) {
          const u64 bits = (row < kShares ? greedy : -1) & ((1 << n) - 1);
          const u64 k = row % kShares * __builtin_popcountll(bits) / kShares;
          table.actions[((n - 1) * 2 * kShares + row) * kSets + greedy] =
              bits ? nth_bit(bits, k) : 0;
        }
      }
    }
    return table;
  }();

  int rows_[kSteps + 2 * kNative];
};

}  // namespace tdlab::TDLAB_TARGET
