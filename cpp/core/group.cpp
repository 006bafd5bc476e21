#include "core/group.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/recorder.hpp"
#include "kernels/sampling/outcome_id.hpp"

namespace tdlab {
namespace {

constexpr double kWorkBetweenLooks = 2e6;  // multiply-adds between looks at the stop flag
// Short enough that the lines and pages which the walk touched are still at hand for the rule.
constexpr i64 kFarBlock = 64;
constexpr i64 kNever = i64(1) << 62;

struct Unit {
  i64 index;
  Stream block_stream;  // as it stood when the block was drawn, to give back what goes unused
  i64 block_time;
  i64 due;  // the time of its next checkpoint or of its end, as far as the block tells
  i64 recorded;
  bool live;
};

class Group {
 public:
  Group(const Plan& plan, const Batch& batch, int count, Signals& signals)
      : plan_(plan),
        batch_(batch),
        model_(batch.setup.model),
        signals_(signals),
        recorder_(plan, batch),
        items_(count * kBlockStride),
        decay_((batch.setup.schedule.power ? count : 1) * kBlockStride),
        scratch_(batch.layout.scratch_size),
        longest_(i64(std::clamp(kWorkBetweenLooks / batch.kernel.cost / count, 1., 1. * kBlock))) {
    std::fill_n(decay_.data(), decay_.size(), 1.0);
    if (recorder_.every_step()) longest_ = 1;
    if (model_.source == Source::log) {
      horizon_ = std::min(horizon_, model_.n_ids / 4 - batch.kernel.warmup);
    }
  }

  void add(i64 index) {
    Position& at = batch_.position(index);
    const Cursor& cursor =
        cursors_[count_] = {&at, nullptr, decay_.data(), scratch_.data(), &signals_.stop};
    units_[count_++] = {index, {}, 0, 0, 0, true};
    if (!at.started) {
      at.started = true;
      std::fill_n(at.diverged_at, kLanes, NAN);
      plan_.target->begin(model_, plan_.seed, at);
      batch_.kernel.start(batch_.setup, cursor);
    }
    units_[count_ - 1].live = std::any_of(at.diverged_at, at.diverged_at + batch_.lanes(),
                                          [](double when) { return std::isnan(when); });
  }

  void run() {
    retire();
    while (count_ && time() < batch_.kernel.warmup && !signals_.stopped()) {
      const i64 n = std::min<i64>(kBlock, batch_.kernel.warmup - time());
      draw(n);
      for (int r = 0; r < count_; ++r) {
        batch_.kernel.observe(batch_.setup, cursors_[r], n);
        cursors_[r].position->time += n;
      }
    }
    for (int r = 0; r < count_; ++r) record_if_due(r);
    while (retire(), count_ && !signals_.stopped()) {
      const i64 most = model_.far ? kFarBlock : kBlock;
      const i64 n = plan_.by_episode ? most : std::min(most, horizon_ - reached(0));
      draw(n);
      bool in_step = true;
      for (int r = 0; r < count_; ++r) {
        look_ahead(r, n);
        in_step &= !plan_.by_episode || units_[r].due == kNever;
      }
      if (in_step) {
        learn(0, count_, n);
      } else {
        for (int r = 0; r < count_; ++r) learn(r, 1, n);
      }
      signals_.done.fetch_add(std::exchange(done_, 0), std::memory_order_relaxed);
    }
  }

 private:
  i64 time(int r = 0) const { return cursors_[r].position->time; }
  i64 reached(int r) const {
    return plan_.by_episode ? cursors_[r].position->episodes : time(r) - batch_.kernel.warmup;
  }
  u32* block(int r) const { return &items_[r * kBlockStride + kWordsPerDraw]; }
  u32 state_left(u32 id) const { return baseline::state_left(model_.moves.slots, id); }

  // Writes out the units that have diverged or reached the horizon, and drops them.
  void retire() {
    for (int r = count_ - 1; r >= 0 && !signals_.stopped(); --r) {
      if (units_[r].live &&
          (time(r) < batch_.kernel.warmup || reached(r) < horizon_ || checkpoint(r) <= horizon_)) {
        continue;
      }
      recorder_.finish(units_[r].index, cursors_[r]);
      --count_;
      units_[r] = units_[count_], cursors_[r] = cursors_[count_];
    }
  }

  void draw(i64 n) {
    for (int r = 0; r < count_; ++r) {
      Position& at = *cursors_[r].position;
      if (plan_.by_episode) units_[r].block_stream = at.stream, units_[r].block_time = at.time;
      plan_.target->words(at.stream, at.time, n, cursors_[r].items = block(r));
    }
    if (!batch_.kernel.walks) plan_.target->walk(model_, cursors_, count_, n);
  }

  i64 checkpoint(int r) const {
    const i64 recorded = units_[r].recorded;
    return recorded < std::ssize(plan_.checkpoints) ? plan_.checkpoints[recorded] : kNever;
  }

  // Sets the unit's due time. Episodes are counted here, up to that time or over the n items left.
  void look_ahead(int r, i64 n) {
    const i64 goal = std::min(checkpoint(r), horizon_);
    units_[r].due = plan_.by_episode ? kNever : goal + batch_.kernel.warmup;
    if (!plan_.by_episode) return;
    i64 episodes = reached(r), t = 0;
    for (; t < n && episodes < goal; ++t) {
      episodes += baseline::detail_of(model_, cursors_[r].items[t]).going == 0;
    }
    if (episodes >= goal) units_[r].due = time(r) + t;
    done_ += episodes - std::exchange(cursors_[r].position->episodes, episodes);
  }

  void record_if_due(int r) {
    if (signals_.stopped() || checkpoint(r) > reached(r)) return;
    Unit& unit = units_[r];
    unit.live &= recorder_.record(unit.index, unit.recorded++, cursors_[r]);
  }

  // Uses up the block for units that share their due times.
  void learn(int first, int count, i64 left) {
    while (left > 0 && !signals_.stopped()) {
      const i64 n = std::min({left, longest_, units_[first].due - time(first)});
      advance(first, count, n);
      left -= n;
      if (time(first) < units_[first].due) continue;
      for (int r = first; r < first + count; ++r) record_if_due(r);
      if (reached(first) >= horizon_) return give_back(first, left);
      look_ahead(first, left);
    }
  }

  void advance(int first, int count, i64 n) {
    for (int r = first; r < first + count; ++r) {
      if (recorder_.every_step()) recorder_.tally(units_[r].index, cursors_[r]);
      if (batch_.setup.schedule.power != 0) set_decay(r, r == first, n);
    }
    const int status = batch_.kernel.advance(batch_.setup, cursors_ + first, count, n);
    if (status) throw RuleFailure{status};
    for (int r = first; r < first + count; ++r) {
      cursors_[r].items += n;
      cursors_[r].position->time += n;
    }
    if (!plan_.by_episode) done_ += n * count;
  }

  void set_decay(int r, bool leads, i64 n) {
    const Schedule& schedule = batch_.setup.schedule;
    Cursor& cursor = cursors_[r];
    if (!leads && !schedule.by_visit && time(r) == time(r - 1)) {
      cursor.decay = cursors_[r - 1].decay;
      return;
    }
    double* counts = &decay_[r * kBlockStride];
    if (schedule.by_visit) {
      double* visits = reinterpret_cast<double*>(cursor.position + 1);
      for (i64 t = 0; t < n; ++t) counts[t] = visits[state_left(cursor.items[t])]++;
    } else {
      const double step = double(time(r) - batch_.kernel.warmup);
      for (int t = 0; t < int(n); ++t) counts[t] = step + t;
    }
    plan_.target->decay(schedule, counts, n);
    cursor.decay = counts;
  }

  // The last episode ended inside the block: put the walk back there, for a later resume.
  void give_back(int r, i64 unused) {
    if (unused == 0) return;
    Position& at = *cursors_[r].position;
    const Unit& unit = units_[r];
    at.state = state_left(*cursors_[r].items);
    at.stream = unit.block_stream;
    plan_.target->words(at.stream, unit.block_time, at.time - unit.block_time, block(r));
  }

  const Plan& plan_;
  const Batch& batch_;
  const Model& model_;
  Signals& signals_;
  Recorder recorder_;
  Buffer<u32> items_;
  Buffer<double> decay_;
  Buffer<std::byte> scratch_;
  i64 longest_, horizon_ = plan_.horizon, done_ = 0;
  int count_ = 0;
  Cursor cursors_[kMaxGroup];
  Unit units_[kMaxGroup];
};

}  // namespace

void run_group(const Plan& plan, const Batch& batch, i64 first_unit, int count, Signals& signals) {
  Group group(plan, batch, count, signals);
  for (int r = 0; r < count && !signals.stopped(); ++r) group.add(first_unit + r);
  group.run();
}

}  // namespace tdlab
