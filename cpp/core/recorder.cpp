#include "core/recorder.hpp"

#include <cmath>
#include <cstring>

#include "core/state.hpp"

namespace tdlab {
namespace {

constexpr double kLargestSquaredNorm = 1e300;  // beyond it, errors overflow

// Replaces each of n scores by the total before it if kKeep, and adds them all to the totals.
template <int kWidth, bool kKeep>
void add_up(double* scores, i64 n, double* totals) {
  double running[kWidth];
  std::copy_n(totals, kWidth, running);
  for (double* entry = scores; entry < scores + n * kWidth; entry += kWidth) {
    _Pragma("GCC unroll 8") for (int lane = 0; lane < kWidth; ++lane) {
      const double before = running[lane];
      running[lane] += entry[lane];
      if (kKeep) entry[lane] = before;
    }
  }
  std::copy_n(running, kWidth, totals);
}

void copy_lane(const Tape& tape, int lane, i64 n_features, double* weights) {
  if (!tape.lanes) return void(std::copy_n(tape.weights, n_features, weights));
  for (i64 i = 0; i < n_features; ++i) weights[i] = tape.weights[i * kLanes + lane];
}

}  // namespace

Recorder::Recorder(const Plan& plan, const Batch& batch, i64 tape_length)
    : plan_(plan),
      batch_(batch),
      n_features_(batch.setup.features.n_columns),
      lanes_(batch.lanes()),
      totals_(batch.field("metric_totals")),
      skims_(batch.setup.taped && !plan.by_episode && batch.histories.empty()),
      space_(batch.kernel.in_place ? 0 : padded(n_features_) * lanes_),
      scores_(tape_length * lanes_),
      other_scores_(tape_length * lanes_),
      settled_(batch.histories.empty() ? 0 : batch.layout.size) {}

bool Recorder::is_alive(const Unit& unit) const {
  for (int lane = 0; lane < unit.n_settings; ++lane) {
    if (std::isnan(*batch_.overflowed_at.at(unit.first_setting + lane, unit.run))) return true;
  }
  return false;
}

Tape Recorder::estimate(const Cursor& cursor) {
  const double* weights = batch_.kernel.estimate(batch_.setup, cursor, space_.data(), rates_);
  return {weights, rates_, 0, 1, batch_.setup.lanes};
}

const Form& Recorder::form(i64 setting, i64 metric) const {
  return batch_.forms[batch_.form_of[setting * plan_.n_metrics + metric]];
}

// Fills scores_. A pack's settings seldom differ in their form, and those that share one adjoin.
void Recorder::score(const Unit& unit, i64 metric, const Tape& tape) {
  const Form* first = &form(unit.first_setting, metric);
  plan_.target->score(*first, tape, scores_.data());
  const Form* other = nullptr;
  for (int lane = 1; lane < unit.n_settings; ++lane) {
    const Form* own = &form(unit.first_setting + lane, metric);
    if (own == first) continue;
    if (own != other) plan_.target->score(*(other = own), tape, other_scores_.data());
    for (i64 i = lane; i < tape.length * kLanes; i += kLanes) scores_[i] = other_scores_[i];
  }
}

void Recorder::note_overflow(const Unit& unit, const Tape& tape, std::span<const i64> times,
                             i64 origin) {
  if (plan_.target->squared_norms(tape, n_features_, kLargestSquaredNorm, scores_.data())) return;
  for (int lane = 0; lane < unit.n_settings; ++lane) {
    double& when = *batch_.overflowed_at.at(unit.first_setting + lane, unit.run);
    for (auto time = times.begin(); std::isnan(when) && time != times.end(); ++time) {
      if (!(scores_[(*time - origin) * lanes_ + lane] < kLargestSquaredNorm)) when = double(*time);
    }
  }
}

// From scores_, which for a time average holds the totals so far.
void Recorder::write_scores(const Unit& unit, i64 metric, Stops stops) {
  const i64* times = plan_.checkpoints.data();
  const bool averaged = form(unit.first_setting, metric).time_average;
  for (int lane = 0; lane < unit.n_settings; ++lane) {
    const i64 setting = unit.first_setting + lane;
    const double lost_at = *batch_.overflowed_at.at(setting, unit.run);
    double* curve = batch_.scores.at(setting, unit.run) + metric * std::ssize(plan_.checkpoints);
    for (i64 i = stops.first; i < stops.last && !(double(times[i]) >= lost_at); ++i) {
      const double value = scores_[(times[i] - stops.origin) * lanes_ + lane];
      curve[i] = averaged ? value / double(times[i]) : value;
    }
  }
}

i64 Recorder::read_tape(const Unit& unit, const Cursor& cursor, i64 length, i64 checkpoint) {
  const double* rates = cursor.tape + cursor.tape_stride - kLanes;
  const Tape tape{cursor.tape, rates, cursor.tape_stride, length, batch_.setup.lanes};
  Stops stops{checkpoint, checkpoint, cursor.position->time - batch_.setup.warmup};
  while (skims_ && plan_.checkpoint(stops.last) < stops.origin + length) ++stops.last;
  const auto times = plan_.checkpoints.subspan(stops.first, stops.last - stops.first);
  if (!times.empty()) note_overflow(unit, tape, times, stops.origin);

  double* totals = totals_ ? address_of(*totals_, cursor.position) : nullptr;
  for (i64 metric = 0; metric < plan_.n_metrics; ++metric) {
    const bool averaged = form(unit.first_setting, metric).time_average;
    if (averaged || !times.empty()) score(unit, metric, tape);
    if (averaged) {
      const auto add = lanes_ == 1     ? add_up<1, true>
                       : times.empty() ? add_up<kLanes, false>
                                       : add_up<kLanes, true>;
      add(scores_.data(), length, totals);
      totals += lanes_;
    }
    if (!times.empty()) write_scores(unit, metric, stops);
  }
  return stops.last;
}

// Puts each metric at place(setting, metric), for the lanes that have not overflowed.
void Recorder::score_now(const Unit& unit, const Cursor& cursor, const Tape& now, auto place) {
  const i64 steps = cursor.position->time - batch_.setup.warmup;
  const double* totals = totals_ ? address_of(*totals_, cursor.position) : nullptr;
  for (i64 metric = 0; metric < plan_.n_metrics; ++metric) {
    const bool averaged = form(unit.first_setting, metric).time_average && steps > 0;
    if (!averaged) score(unit, metric, now);
    for (int lane = 0; lane < unit.n_settings; ++lane) {
      const i64 setting = unit.first_setting + lane;
      if (!std::isnan(*batch_.overflowed_at.at(setting, unit.run))) continue;
      *place(setting, metric) = averaged ? totals[lane] / double(steps) : scores_[lane];
    }
    if (averaged) totals += lanes_;
  }
}

void Recorder::record(const Unit& unit, const Cursor& cursor, i64 checkpoint) {
  const i64 when = plan_.checkpoints[checkpoint];
  // With nothing to record, look for overflow only where that costs little beside the steps.
  const i64 since = when - (checkpoint ? plan_.checkpoints[checkpoint - 1] : 0);
  const double look = double(n_features_) * batch_.kernel.estimate_cost;
  const bool idle = plan_.n_metrics == 0 && batch_.histories.empty();
  if (idle && (when == 0 || when == plan_.horizon)) return;  // `finish` looks
  if (idle && double(since) * batch_.kernel.cost + 256 < look) return;

  const Tape now = estimate(cursor);
  note_overflow(unit, now, {&when, 1}, when);
  score_now(unit, cursor, now, [&](i64 setting, i64 metric) {
    return batch_.scores.at(setting, unit.run) + metric * std::ssize(plan_.checkpoints) +
           checkpoint;
  });
  write_history(unit, cursor, now, checkpoint);
}

void Recorder::write_history(const Unit& unit, const Cursor& cursor, const Tape& now,
                             i64 checkpoint) {
  const Position* record = batch_.kernel.settle ? nullptr : cursor.position;
  for (const History& history : batch_.histories) {
    const bool estimated = history.name == "weights" || history.name == "reward_rate";
    if (!estimated && !record) {  // a copy is settled, so that recording changes no bit of the run
      Cursor copy = cursor;
      record = copy.position =
          static_cast<Position*>(std::memcpy(settled_.data(), cursor.position, batch_.layout.size));
      copy.weights = address_of(*batch_.field("weights"), record);
      batch_.kernel.settle(batch_.setup, copy);
    }
    for (int lane = 0; lane < unit.n_settings; ++lane) {
      const i64 setting = unit.first_setting + lane;
      if (!std::isnan(*batch_.overflowed_at.at(setting, unit.run))) continue;
      double* values = history.values.at(setting, unit.run);
      if (history.name == "weights") {
        copy_lane(now, lane, n_features_, values + checkpoint * n_features_);
      } else if (history.name == "reward_rate") {
        values[checkpoint] = now.rates[lane];
      } else {
        const Field& field = *batch_.field(history.name);
        read_field(field, record, lane, values + checkpoint * field.count);
      }
    }
  }
}

void Recorder::finish(const Unit& unit, const Cursor& cursor) {
  const Tape now = estimate(cursor);
  note_overflow(unit, now, {&plan_.horizon, 1}, plan_.horizon);
  score_now(unit, cursor, now, [&](i64 setting, i64 metric) {
    return batch_.final_scores.at(setting, unit.run) + metric;
  });
  for (int lane = 0; lane < unit.n_settings; ++lane) {
    const i64 setting = unit.first_setting + lane;
    *batch_.rates.at(setting, unit.run) = now.rates[lane];
    if (batch_.kernel.in_place) continue;
    copy_lane(now, lane, n_features_, batch_.estimates.at(setting, unit.run));
  }
}

}  // namespace tdlab
