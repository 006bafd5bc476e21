#include "core/alias.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/require.hpp"

namespace tdlab {
namespace {

constexpr u64 kWhole = u64(1) << 63;
constexpr u64 kMostAbbreviated = 128 << 20;  // bytes; a quarter of more would fit no cache either

u32 log_width_for(i64 count) { return std::bit_width(u64(count - 1)); }

// Masses that sum to exactly kWhole. The rounding goes to the largest; the padding gets nothing.
void quantize(std::span<const double> probability, std::vector<u64>& masses) {
  u64 total = 0;
  double sum = 0;
  for (std::size_t i = 0; i < probability.size(); ++i) {
    require(probability[i] >= 0 && probability[i] <= 1 + 1e-9, "a probability is outside [0, 1]");
    total += masses[i] = u64(probability[i] * 0x1p63 + 0.5);
    sum += probability[i];
  }
  require(sum > 1 - 1e-9 && sum < 1 + 1e-9, "a row of probabilities does not sum to 1");
  *std::max_element(masses.begin(), masses.end()) += kWhole - total;
}

}  // namespace

// Equal widths save a lookup on every step, so rows are padded alike unless that wastes much.
i64 AliasTable::place_rows(std::span<const i64> offsets) {
  const i64 n_rows = std::ssize(offsets) - 1;
  i64 packed = 0;
  for (i64 row = 0; row < n_rows; ++row) {
    require(offsets[row] < offsets[row + 1], "a state has no outcome");
    const u32 log_width = log_width_for(offsets[row + 1] - offsets[row]);
    log_width_ = std::max(log_width_, log_width);
    packed += i64(1) << log_width;
  }
  require(packed <= kMaxSlots, "the model has too many outcomes: the limit is 2^28");
  const i64 uniform = n_rows << log_width_;
  if (uniform <= std::clamp<i64>(packed * 3 / 2, 1024, kMaxSlots)) return uniform;
  places_ = Buffer<RowPlace>(n_rows);
  for (u32 row = 0, first_id = 0; row < n_rows; ++row) {
    const u32 n_ids = 4 << log_width_for(offsets[row + 1] - offsets[row]);
    places_[row] = {first_id, n_ids - 4};
    first_id += n_ids;
  }
  return packed;
}

AliasTable::AliasTable(const Rows& rows, i64 n_states) : n_states_(n_states) {
  const auto n_outcomes = rows.probability.size();
  require(rows.offsets.size() > 1 && rows.offsets.front() == 0 &&
              rows.offsets.back() == i64(n_outcomes) && rows.next.size() == n_outcomes &&
              (rows.reward.empty() || rows.reward.size() == n_outcomes),
          "the outcome arrays differ in length");
  require(std::all_of(rows.next.begin(), rows.next.end(), [&](u32 s) { return s < n_states; }),
          "an outcome leads outside the states");
  const i64 n_slots = place_rows(rows.offsets);
  slots_ = Buffer<Slot>(n_slots);
  outcomes_ = Buffer<u32>(2 * n_slots);
  fine_ = Buffer<u32>(n_slots);

  std::vector<u64> masses;
  std::vector<u32> light, heavy;
  for (u32 row = 0; row + 1 < rows.offsets.size(); ++row) {
    const RowPlace place =
        places_.data() ? places_[row] : RowPlace{row << view().shift, view().mask};
    const int log_width = std::popcount(place.mask);
    const i64 first = rows.offsets[row];
    const u64 capacity = kWhole >> log_width;
    // A column keeps its own outcome for `mass` of its capacity, and else gives `other`.
    const auto fill = [&](u32 column, u64 mass, u32 other) {
      // Every word that lands here has the column in the same bits, so the threshold has it too.
      const u64 index = place.first_id / 4 + column;
      const u64 high = (2 * mass) >> 32;
      const u32 threshold = u32(high >> 2 << (log_width + 2) | column << 2 | (high & 3));
      const u32 tags[] = {threshold, row}, picks[] = {mass ? column : other, other};
      fine_[index] = u32(2 * mass);
      for (int side = 0; side < 2; ++side) {
        const u32 outcome = outcomes_[2 * index + side] = u32(first + picks[side]);
        slots_[index].sides[side] = {rows.next[outcome], tags[side]};
        slots_[index].rewards[side] = rows.reward.empty() ? 0 : rows.reward[outcome];
      }
    };

    masses.assign(std::size_t(1) << log_width, 0);
    quantize(rows.probability.subspan(first, rows.offsets[row + 1] - first), masses);
    light.clear(), heavy.clear();
    for (u32 i = 0; i < masses.size(); ++i) (masses[i] < capacity ? light : heavy).push_back(i);
    while (!light.empty()) {  // the masses are exact, so a light column always finds a heavy one
      const u32 taker = light.back();
      const u32 giver = heavy.back();
      light.pop_back();
      fill(taker, masses[taker], giver);
      if ((masses[giver] -= capacity - masses[taker]) < capacity) {
        heavy.pop_back();
        light.push_back(giver);
      }
    }
    for (const u32 column : heavy) fill(column, 0, column);
  }
  const u64 bytes = n_slots * sizeof(Slot);
  if (bytes > kCacheBytes && bytes <= kMostAbbreviated && rows.offsets.size() > 2) abbreviate();
}

void AliasTable::abbreviate() {
  state_bits_ = std::bit_width(u64(n_states_));
  brief_ = Buffer<u64>(slots_.size());
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const auto& sides = slots_[i].sides;
    const u64 top = u64(sides[0].tag) << 32 >> 2 * state_bits_;
    brief_[i] = (top << state_bits_ | sides[1].next) << state_bits_ | sides[0].next;
  }
}

}  // namespace tdlab
