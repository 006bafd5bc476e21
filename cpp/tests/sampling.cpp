#include <algorithm>
#include <bit>
#include <set>

#include "check.hpp"
#include "core/alias.hpp"
#include "core/replay_buffer.hpp"
#include "core/targets.hpp"
#include "kernels/learning/fields.hpp"
#include "kernels/math/binomial.hpp"
#include "kernels/sampling/walk.hpp"

using namespace tdlab;
using namespace tdlab::baseline;

TEST(generators_give_their_published_sequences) {
  CHECK(splitmix(1234567, 0) == 6457827717110365317u &&
        splitmix(1234567, 1) == 3203168211198807973u);
  for (const Target* target : available_targets()) {
    Stream stream;
    for (int i = 0; i < 4; ++i) std::fill_n(stream.words[i], kLanes, i + 1);
    u64 out[4][kLanes];
    target->words(stream, 0, 4 * kWordsPerDraw, reinterpret_cast<u32*>(out));
    const u64 expected[] = {41943041, 58720359, 3588806011781223, 3591011842654386};
    for (int i = 0; i < 4 * kLanes; ++i) CHECK(load<u64>(&out[i / 8][i % 8]) == expected[i / 8]);
  }
}

TEST(words_do_not_depend_on_how_time_is_cut) {
  Stream whole, cut;
  seed(whole, 5, Purpose::moves), seed(cut, 5, Purpose::moves);
  u32 expected[128], piece[96];
  words(whole, 0, 128, expected);
  i64 time = 0;
  for (const i64 n : {1, 14, 1, 16, 37, 3}) {
    words(cut, time, n, piece + kWordsPerDraw);
    CHECK(std::equal(expected + time, expected + time + n, piece + kWordsPerDraw));
    time += n;
  }
}

// Finds where each column switches sides by bisection over all 64 bits, ties included.
TEST(the_alias_table_honours_tiny_probabilities_and_never_draws_zero) {
  const std::vector<double> chances = {0.3, 1e-15, 0, 0.25, 0.45 - 1e-15};
  const std::vector<u32> next = {0, 1, 2, 3, 4};
  const i64 offsets[] = {0, 5};
  const AliasTable table({offsets, chances, next, {}}, 5);
  double found[5] = {};
  for (u32 column = 0; column < 8; ++column) {
    const auto at = [&](u64 fraction) {
      const u32 high = u32(fraction >> 32), word = high >> 2 << 5 | column << 2 | (high & 3);
      const auto low = [&] { return u32(fraction); };
      const Move taken = draw<true>(table.view(), 0, word, low);
      CHECK(taken.next == draw<true, true>(table.view(), 0, word, low).next);
      return taken;
    };
    const u64 end = u64(1) << 61;
    u64 low = 0, high = end;
    while (low < high)
      at((low + high) / 2).id % 2 ? high = (low + high) / 2 : low = (low + high) / 2 + 1;
    found[at(0).next] += double(low) * 0x1p-64;
    found[at(end - 1).next] += double(end - low) * 0x1p-64;
  }
  for (int i = 0; i < 5; ++i) CHECK(near(found[i], chances[i], 0x1p-52));
  CHECK(found[2] == 0 && near(found[1], 1e-15, 0x1p-63));
}

TEST(malformed_rows_are_refused) {
  const i64 offsets[] = {0, 2};
  const u32 next[] = {0, 1};
  const double fair[] = {0.5, 0.5}, heavy[] = {0.9, 0.9};
  CHECK(throws<std::invalid_argument>([&] { AliasTable({offsets, heavy, next, {}}, 2); }));
  CHECK(throws<std::invalid_argument>([&] { AliasTable({offsets, fair, next, {}}, 1); }));
}

TEST(the_ring_keeps_the_newest) {
  ReplayBuffer buffer(3, 0, Scheme::uniform, 0, 0);
  for (i64 i = 0; i < 8; ++i) buffer.add({i, 0, 0, 0, 0, 0});
  std::set<i64> seen;
  std::vector<u32> slots(baseline::whole_draws(700));
  buffer.draw(700, slots.data(), nullptr);
  for (const u32 slot : slots) seen.insert(buffer.entries[slot].state);
  CHECK(seen == std::set<i64>{5, 6, 7});
}

// A ring of 3 * 2^30 rejects a quarter of the words, and one of 2^32 / 200.5 a few in each draw.
TEST(slots_drawn_step_by_step_are_those_of_whole_draws) {
  using namespace baseline;
  for (const u32 capacity : {1u, 64u, 1000u, 21421283u, 3u << 30}) {
    for (const i64 batch_size : {1, 7, 32, 300}) {
      Setup setup{};
      setup.sizes.buffer_size = setup.warmup = capacity;
      setup.sizes.batch_size = batch_size;
      Buffer<std::byte> record(1 << 13);
      Cursor cursor{};
      cursor.position = reinterpret_cast<Position*>(record.data());
      cursor.position->time = capacity;
      Fields<Pass::load> field(setup, cursor);
      SlotDraws draws;
      draws.fields(field, setup);
      draws.start(*cursor.position);

      Stream stream;
      seed(stream, cursor.position->key, Purpose::replay);
      const i64 n = batches_per_draw(batch_size) * batch_size;
      std::vector<u32> whole(whole_draws(n));
      for (i64 first = 0; first < 20 * n; first += batch_size) {
        if (first % n == 0) draw_slots(stream, capacity, n, whole.data());
        const u32* batch = draws.batch({});
        CHECK(std::equal(batch, batch + batch_size, &whole[first % n]));
        CHECK(*std::max_element(batch, batch + batch_size) < capacity);
        draws.move_on(batch_size);
      }
    }
  }
}

// Trees of odd and of even depth, part full. Counts are within five standard errors.
TEST(slots_are_drawn_in_proportion_to_their_priorities) {
  constexpr int kDraws = 1 << 16;
  for (const u32 capacity : {1, 2, 4, 7, 13, 30, 100}) {
    ReplayBuffer buffer(capacity, 0, Scheme::prioritized, 1, 0);
    const u32 n = capacity - capacity / 4;
    for (u32 slot = 0; slot < n; ++slot) {
      buffer.add({});
      double error[kLanes] = {slot + 1.0};
      buffer.priorities.update(1, &slot, error);
    }
    std::vector<u32> slots(kDraws);
    std::vector<double> weights(kDraws);
    buffer.draw(kDraws, slots.data(), weights.data());
    CHECK(std::ranges::max(slots) < n);
    for (u32 slot = 0; slot < n; ++slot) {
      const double expected = kDraws * (slot + 1.0) / (n * (n + 1) / 2);
      CHECK(near(double(std::ranges::count(slots, slot)), expected, 5 * std::sqrt(expected)));
    }
  }
}

// A chi-square statistic within four standard errors of its mean.
TEST(binomial_draws_have_the_binomial_law) {
  for (const auto& [n, p] : {std::pair{30., 0.1}, {25., 0.45}, {400., 0.9}, {1e6, 2e-5}}) {
    constexpr int kDraws = 200000;
    Uniforms uniform{1, 0};
    std::vector<double> counts(401);
    for (int i = 0; i < kDraws; ++i) ++counts.at(std::size_t(binomial(n, p, uniform)));
    double statistic = 0, cells = 0;
    for (double k = 0; k <= std::min(n, 400.); ++k) {
      const double ways = std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1);
      const double expected = kDraws * std::exp(ways + k * std::log(p) + (n - k) * std::log1p(-p));
      if (expected > 5)
        statistic += std::pow(counts[std::size_t(k)] - expected, 2) / expected, ++cells;
    }
    CHECK(near(statistic, cells, 4 * std::sqrt(2 * cells)));
  }
}

TEST(decaying_step_sizes_match_pow) {
  for (const Target* target : available_targets()) {
    for (const double power : {0.01, 0.5, 0.7, 1.0, 3.0}) {
      double counts[64];
      for (int i = 0; i < 64; ++i) counts[i] = std::floor(std::pow(1.9, i)) - 1;
      const std::vector<double> given(counts, counts + 64);
      target->decay({0.25, power, false}, counts, 64);
      for (int i = 0; i < 64; ++i)
        CHECK(near(counts[i] * std::pow(given[i] + 0.25, power), 1, 5e-14));
    }
  }
}
