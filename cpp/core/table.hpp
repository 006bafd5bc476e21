// The table of outcomes that every model and every log becomes.
#pragma once

#include "core/alias.hpp"

namespace tdlab {

// One entry per outcome, or a single entry that holds for all.
struct Details {
  std::span<const double> discount, ratio;
  std::span<const bool> last;
};

class Table {
 public:
  // A model to sample from.
  Table(const Rows& rows, const Details& details);
  // A log, to be read in order.
  Table(i64 n_states, std::span<const u32> state, std::span<const u32> next,
        std::span<const double> reward, const Details& details);

  // `starts` has one row, over the states. A log needs none.
  Model model(Source source, const AliasTable* starts) const;
  std::span<const u32> outcome_by_rank() const { return moves_.outcome_by_rank(); }
  // An id for each outcome. Built on first use, which must not race with another.
  const u32* id_by_outcome() const;

 private:
  void store_details(const Details& details, i64 n_outcomes, i64 n_entries, u32 shift,
                     auto outcome_of_entry);

  AliasTable moves_;
  Buffer<Slot> log_;
  Buffer<Detail> details_;
  mutable Buffer<u32> id_by_outcome_;
  u32 n_states_, n_outcomes_, detail_shift_ = 33;  // past every id: one detail serves all
};

}  // namespace tdlab
