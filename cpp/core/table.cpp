#include "core/table.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "kernels/sampling/outcome_id.hpp"

namespace tdlab {
namespace {

bool constant(auto column) {
  return std::all_of(column.begin(), column.end(), [&](auto x) { return x == column[0]; });
}

auto entry(auto column, i64 outcome) { return column[column.size() == 1 ? 0 : outcome]; }

}  // namespace

void Table::store_details(const Details& details, i64 n_outcomes, i64 n_entries, u32 shift,
                          auto outcome_of_entry) {
  for (const i64 size : {details.discount.size(), details.ratio.size(), details.last.size()}) {
    require(size == 1 || size == n_outcomes, "the outcome arrays differ in length");
  }
  const bool alike =
      constant(details.discount) && constant(details.ratio) && constant(details.last);
  if (!alike) detail_shift_ = shift;
  details_ = Buffer<Detail>(alike ? 1 : n_entries);
  for (std::size_t i = 0; i < details_.size(); ++i) {
    const i64 o = outcome_of_entry(i);
    details_[i] = {entry(details.discount, o), entry(details.ratio, o),
                   1.0 - entry(details.last, o)};
  }
}

Table::Table(const Rows& rows, const Details& details)
    : moves_(rows, std::ssize(rows.offsets) - 1),
      n_states_(u32(rows.offsets.size() - 1)),
      n_outcomes_(u32(rows.next.size())) {
  const auto outcomes = moves_.outcome_by_rank();
  store_details(details, std::ssize(rows.next), std::ssize(outcomes), 1,
                [&](i64 rank) { return outcomes[rank]; });
}

Table::Table(i64 n_states, std::span<const u32> state, std::span<const u32> next,
             std::span<const double> reward, const Details& details)
    : n_states_(u32(n_states)), n_outcomes_(u32(state.size())) {
  const i64 n = std::ssize(state);
  require(n > 0 && n <= kMaxSlots && n_states <= kMaxSlots, "a log holds 1 to 2^29 transitions");
  require(std::ssize(next) == n && std::ssize(reward) == n, "the log's arrays differ in length");
  log_ = Buffer<Slot>(n);
  for (i64 t = 0; t < n; ++t) {
    require(state[t] < n_states && next[t] < n_states, "a logged state is outside the states");
    log_[t] = {{{next[t], 0}, {next[t], state[t]}}, {reward[t], reward[t]}};
  }
  store_details(details, n, n, 2, [](i64 t) { return t; });
}

const u32* Table::id_by_outcome() const {
  if (id_by_outcome_.data()) return id_by_outcome_.data();
  id_by_outcome_ = Buffer<u32>(n_outcomes_);
  const auto outcomes = outcome_by_rank();
  for (std::size_t rank = 0; rank < outcomes.size(); ++rank) {
    id_by_outcome_[outcomes[rank]] = baseline::id_of(rank);
  }
  for (std::size_t t = 0; t < log_.size(); ++t) id_by_outcome_[t] = u32(4 * t);
  return id_by_outcome_.data();
}

Model Table::model(Source source, const AliasTable* starts) const {
  require((source == Source::log) == (log_.size() > 0), "the source does not suit the table");
  Model model{};
  model.source = source;
  model.time_limit = kNever;
  model.n_states = n_states_;
  model.n_outcomes = n_outcomes_;
  model.details = details_.data();
  model.detail_shift = detail_shift_;
  model.plain = details_.size() == 1 && details_[0].ratio == 1 && details_[0].going;
  if (source == Source::log) {
    model.moves.slots = log_.data();
    model.n_ids = u32(4 * log_.size());
    model.far = n_states_ * sizeof(double) > kCacheBytes;
  } else {
    require(starts && starts->n_states() == n_states_, "the start law does not suit the table");
    model.moves = moves_.view();
    model.starts = starts->view();
    model.outcome_of_rank = outcome_by_rank().data();
    model.n_ids = u32(2 * moves_.outcome_by_rank().size());
    model.far = model.n_ids / 4 * sizeof(Slot) > kCacheBytes;
  }
  return model;
}

}  // namespace tdlab
