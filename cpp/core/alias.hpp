// Builds alias tables (Walker, 1977; Vose, 1991) in exact integer arithmetic.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "kernels/interface.hpp"

namespace tdlab {

constexpr i64 kMaxSlots = i64(1) << 29;
constexpr u64 kCacheBytes = 4 << 20;  // a larger table is far

// Row s holds the outcomes from offsets[s] up to offsets[s + 1]; its probabilities sum to 1.
struct Rows {
  std::span<const i64> offsets;
  std::span<const double> probability;
  std::span<const u32> next;
  std::span<const double> reward;
};

class AliasTable {
 public:
  AliasTable() = default;
  // Throws std::invalid_argument unless the rows are well formed and lead to states below n_states.
  AliasTable(const Rows& rows, i64 n_states);

  i64 n_states() const { return n_states_; }
  Alias view() const {
    return {.slots = slots_.data(),
            .fine = fine_.data(),
            .rows = places_.data(),
            .shift = log_width_ + 2,
            .mask = (4u << log_width_) - 4,
            .brief = brief_.data(),
            .state_bits = state_bits_};
  }
  std::span<const u32> outcome_by_rank() const { return {outcomes_.data(), outcomes_.size()}; }

 private:
  i64 place_rows(std::span<const i64> offsets);
  void abbreviate();

  Buffer<Slot> slots_;
  Buffer<u64> brief_;
  Buffer<u32> fine_, outcomes_;
  Buffer<RowPlace> places_;
  u32 log_width_ = 0;
  u32 state_bits_ = 0;
  i64 n_states_ = 0;
};

}  // namespace tdlab
