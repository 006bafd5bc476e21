#include "core/recorder.hpp"

#include <algorithm>
#include <cmath>

namespace tdlab {

Recorder::Recorder(const Plan& plan, const Batch& batch)
    : plan_(plan),
      batch_(batch),
      n_features_(batch.setup.features.n_columns),
      space_(batch.kernel.in_place ? 0 : (n_features_ + kLanes) * batch.lanes()),
      lane_(batch.setup.lanes ? n_features_ + kLanes : 0) {
  for (i64 metric = 0; metric < plan.n_metrics; ++metric) {
    if (form(0, 0, metric).time_average) averaged_metric_ = metric;
  }
}

const Form& Recorder::form(i64 unit, int lane, i64 metric) const {
  return plan_.forms[batch_.form_of[(unit * batch_.lanes() + lane) * plan_.n_metrics + metric]];
}

// Calls visit(lane, weights, reward rate) with each setting's estimate.
void Recorder::each_lane(const Cursor& cursor, auto visit) {
  const Estimate estimate = batch_.kernel.estimate(batch_.setup, cursor, space_.data());
  if (!batch_.setup.lanes) return visit(0, estimate.weights, estimate.reward_rate[0]);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (i64 i = 0; i < n_features_; ++i) lane_[i] = estimate.weights[i * kLanes + lane];
    visit(lane, lane_.data(), estimate.reward_rate[lane]);
  }
}

bool Recorder::alive(const Cursor& cursor, int lane, const double* weights, i64 when) const {
  double& diverged_at = cursor.position->diverged_at[lane];
  if (std::isnan(diverged_at) && !plan_.target->bounded(weights, n_features_)) {
    diverged_at = double(when);
  }
  return std::isnan(diverged_at);
}

void Recorder::tally(i64 unit, const Cursor& cursor) {
  each_lane(cursor, [&](int lane, const double* weights, double rate) {
    cursor.position->error_total[lane] +=
        plan_.target->score(form(unit, lane, averaged_metric_), weights, rate);
  });
}

bool Recorder::record(i64 unit, i64 index, const Cursor& cursor) {
  Position& at = *cursor.position;
  const i64 when = plan_.checkpoints[index];
  // With nothing to score, look for divergence only where that costs little beside the steps.
  const i64 since = when - (index ? plan_.checkpoints[index - 1] : 0);
  const double look = double(n_features_) * batch_.kernel.estimate_cost;
  if (plan_.n_metrics == 0 && double(since) * batch_.kernel.cost + 256 < look) return true;

  const i64 steps = at.time - batch_.kernel.warmup;
  bool any_alive = false;
  each_lane(cursor, [&](int lane, const double* weights, double rate) {
    if (!alive(cursor, lane, weights, when)) return;  // its scores stay infinite
    any_alive = true;
    for (i64 metric = 0; metric < plan_.n_metrics; ++metric) {
      const i64 curve = (unit * batch_.lanes() + lane) * plan_.n_metrics + metric;
      batch_.scores[curve * std::ssize(plan_.checkpoints) + index] =
          metric == averaged_metric_ && steps > 0
              ? at.error_total[lane] / double(steps)
              : plan_.target->score(form(unit, lane, metric), weights, rate);
    }
  });
  return any_alive;
}

void Recorder::finish(i64 unit, const Cursor& cursor) {
  each_lane(cursor, [&](int lane, const double* weights, double rate) {
    const i64 row = unit * batch_.lanes() + lane;
    alive(cursor, lane, weights, plan_.horizon);
    batch_.rates[row] = rate;
    if (batch_.weights) std::copy_n(weights, n_features_, batch_.weights + row * n_features_);
  });
}

}  // namespace tdlab
