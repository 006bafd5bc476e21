#include "core/alias.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/require.hpp"

namespace tdlab {
namespace {

constexpr u64 kWhole = u64(1) << 63;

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
  require(packed <= kMaxSlots, "the model has too many outcomes: the limit is 2^29");
  const i64 uniform = n_rows << log_width_;
  if (uniform <= std::clamp<i64>(packed * 3 / 2, 1024, kMaxSlots)) return uniform;
  places_ = Buffer<RowPlace>(n_rows);
  for (u32 row = 0, first = 0; row < n_rows; first += 1 << places_[row++].log_width) {
    places_[row] = {first, log_width_for(offsets[row + 1] - offsets[row])};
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
  branches_ = Buffer<Branch>(2 * n_slots);
  outcomes_ = Buffer<u32>(2 * n_slots);
  fine_ = Buffer<u32>(n_slots);

  std::vector<u64> masses;
  std::vector<u32> light, heavy;
  for (u32 row = 0; row + 1 < rows.offsets.size(); ++row) {
    const RowPlace place = places_.data() ? places_[row] : RowPlace{row << log_width_, log_width_};
    const i64 first = rows.offsets[row];
    const u64 capacity = kWhole >> place.log_width;
    // Column `column` keeps its own outcome for `mass` of its capacity, and else gives `other`.
    const auto fill = [&](u32 column, u64 mass, u32 other) {
      const u64 slot = place.first_slot + column, threshold = 2 * (column * capacity + mass);
      const u32 tags[] = {u32(threshold >> 32), row}, picks[] = {mass ? column : other, other};
      fine_[slot] = u32(threshold);
      for (int side = 0; side < 2; ++side) {
        const u32 outcome = outcomes_[2 * slot + side] = u32(first + picks[side]);
        const double reward = rows.reward.empty() ? 0 : rows.reward[outcome];
        branches_[2 * slot + side] = {tags[side], rows.next[outcome], reward};
      }
    };

    masses.assign(std::size_t(1) << place.log_width, 0);
    quantize(rows.probability.subspan(first, rows.offsets[row + 1] - first), masses);
    light.clear(), heavy.clear();
    for (u32 i = 0; i < masses.size(); ++i) (masses[i] < capacity ? light : heavy).push_back(i);
    while (!light.empty()) {  // the masses are exact, so a light column always finds a heavy one
      const u32 taker = light.back(), giver = heavy.back();
      light.pop_back();
      fill(taker, masses[taker], giver);
      if ((masses[giver] -= capacity - masses[taker]) < capacity) {
        heavy.pop_back();
        light.push_back(giver);
      }
    }
    for (const u32 column : heavy) fill(column, 0, column);
  }
}

}  // namespace tdlab
