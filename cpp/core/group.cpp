#include "core/group.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/recorder.hpp"
#include "core/state.hpp"
#include "kernels/control/ledger.hpp"
#include "kernels/sampling/outcome_id.hpp"

namespace tdlab {
namespace {

constexpr double kWorkBetweenLooks = 2e6;  // multiply-adds between looks at the stop flag
// Short enough that the lines and pages which the walk touched are still at hand for the rule.
constexpr i64 kFarBlock = 64;
constexpr i64 kTapeBytes = 20 << 10;  // it is scored while it is still in the nearest cache

struct Member {
  Unit unit;
  Stream block_stream;  // as it stood when the block was drawn, to give back what goes unused
  i64 block_time;
  i64 due;  // the time of its next checkpoint or of its end, as far as the block tells
  i64 recorded;
  i64 settles_at;
  bool live;
};

i64 tape_stride(const Batch& batch) {
  const i64 n = batch.setup.features.n_columns;
  return (batch.setup.lanes ? n * kLanes : padded(n)) + kLanes;
}

// The most steps in one call of the kernel.
i64 longest_stretch(const Batch& batch, int count) {
  i64 longest = i64(std::min(kWorkBetweenLooks / batch.kernel.cost / count, 1. * kBlock));
  if (batch.setup.taped) {
    const i64 fitting = kTapeBytes / (8 * tape_stride(batch) * batch.kernel.together);
    longest = std::min(longest, fitting < kLanes ? fitting : fitting / kLanes * kLanes);
    if (batch.kernel.estimate_cost > 1) longest = 1;
  }
  return std::max<i64>(longest, 1);
}

class Group {
 public:
  Group(const Plan& plan, const Batch& batch, int count, Signals& signals)
      : plan_(plan),
        batch_(batch),
        setup_(batch.setup),
        model_(batch.setup.model),
        signals_(signals),
        longest_(longest_stretch(batch, count)),
        recorder_(plan, batch, setup_.taped ? longest_ : 1),
        records_(count * batch.layout.size +
                 kLanes * sizeof(double)),  // an agent reads past the end
        scratch_(batch.layout.scratch_size),
        items_(count * kBlockStride),
        decays_((1 + 2 * count * is_scheduled()) * kBlockStride),
        tapes_(setup_.taped * batch.kernel.together * longest_ * tape_stride(batch)) {
    std::fill_n(decays_.data(), kBlockStride, 1.0);
    if (model_.source == Source::log) {
      horizon_ = std::min(horizon_, model_.n_outcomes - setup_.warmup);
    }
  }

  void add(const Unit& unit) {
    if (!recorder_.is_alive(unit)) return;
    auto* record = reinterpret_cast<Position*>(&records_[count_ * batch_.layout.size]);
    if (used_) std::memset(record, 0, batch_.layout.size);
    double* weights = batch_.shares_weights()
                          ? batch_.state[weights_ - batch_.layout.fields].at(unit.pack, unit.run)
                          : address_of(*weights_, record);
    cursors_[count_] = {.position = record,
                        .weights = weights,
                        .items = nullptr,
                        .decays = {decays_.data(), decays_.data()},
                        .scratch = scratch_.data(),
                        .stop = &signals_.stop,
                        .tape = nullptr,
                        .tape_stride = tape_stride(batch_),
                        .ledger = &ledgers_[count_],
                        .visits = visits_ ? address_of(*visits_, record) : nullptr};
    load_state(batch_, unit, record);
    plan_.target->begin(model_, plan_.seed, batch_.first_run + unit.run, *record);
    batch_.kernel.start(setup_, cursors_[count_]);
    if (batch_.acts()) {
      ledgers_[count_] = {plan_.marks, batch_.totals.at<Totals>(unit.pack, unit.run),
                          plan_.by_episode, kNever, 0};
      baseline::write_due_totals(ledgers_[count_], *record, record->time);
    }
    const i64 settles_at = batch_.next_settling(std::max<i64>(steps(count_), 0));
    members_[count_++] = {unit, {}, 0, 0, 0, settles_at, true};
  }

  void run() {
    used_ = true;
    warm_up();
    for (int r = 0; r < count_; ++r) record_if_due(r);
    while (retire(), count_ && !signals_.stopped()) {
      i64 n = model_.far ? kFarBlock : kBlock;
      for (int r = 0; r < count_; ++r) {
        settle_if_due(r);
        if (a_tail_begins(r)) settle(r);
        n = std::min({n, members_[r].settles_at - steps(r), steps_to_tail(r)});
        if (!plan_.by_episode) n = std::min(n, horizon_ - steps(r));
      }
      batch_.acts() ? act(std::min(n, longest_)) : watch(n);
      signals_.done.fetch_add(std::exchange(done_, 0), std::memory_order_relaxed);
    }
  }

 private:
  bool is_scheduled() const { return setup_.schedules[0].power || setup_.schedules[1].power; }
  i64 time(int r) const { return cursors_[r].position->time; }
  i64 steps(int r) const { return time(r) - setup_.warmup; }
  i64 reached(int r) const { return plan_.by_episode ? cursors_[r].position->episodes : steps(r); }
  i64 checkpoint(int r) const { return plan_.checkpoint(members_[r].recorded); }
  u32* block(int r) const { return &items_[r * kBlockStride + kWordsPerDraw]; }
  u32 state_left(u32 id) const { return baseline::state_left(model_.moves.slots, id); }

  // A unit starts from time 0 or from past the warm-up. Runs of episodes may differ in that.
  void warm_up() {
    int fresh = 0;
    for (int r = 0; r < count_; ++r) {
      if (steps(r) >= 0) continue;
      std::swap(members_[fresh], members_[r]);
      std::swap(cursors_[fresh++], cursors_[r]);
    }
    while (fresh && steps(0) < 0 && !signals_.stopped()) {
      const i64 n = std::min<i64>(kBlock, -steps(0));
      draw(fresh, n);
      for (int r = 0; r < fresh; ++r) {
        batch_.kernel.observe(setup_, cursors_[r], n);
        cursors_[r].position->time += n;
      }
    }
  }

  // Writes out the units that have overflowed or reached the horizon, and drops them.
  void retire() {
    for (int r = count_ - 1; r >= 0 && !signals_.stopped(); --r) {
      if (members_[r].live && reached(r) < horizon_) continue;
      recorder_.finish(members_[r].unit, cursors_[r]);
      if (!batch_.kernel.settle) store_state(batch_, members_[r].unit, cursors_[r].position);
      if (r == --count_) continue;
      members_[r] = members_[count_];
      cursors_[r] = cursors_[count_];
    }
  }

  // A kernel that lags is settled at fixed steps, and its state is stored only then. A later call
  // redoes the steps since, and so rounds exactly as one longer call would have.
  void settle_if_due(int r) {
    Member& member = members_[r];
    if (steps(r) < member.settles_at) return;
    settle(r);
    member.settles_at = batch_.next_settling(steps(r));
    if (plan_.by_episode || member.settles_at >= horizon_) {
      store_state(batch_, member.unit, cursors_[r].position);
    }
  }

  void settle(int r) { batch_.kernel.settle(setup_, cursors_[r]); }

  // The step at which each lane's average begins.
  std::span<const double> tails(int r) const {
    if (!average_from_) return {};
    return {address_of(*average_from_, cursors_[r].position), std::size_t(batch_.lanes())};
  }

  bool a_tail_begins(int r) const {
    return steps(r) > 0 && std::ranges::count(tails(r), double(steps(r))) > 0;
  }

  i64 steps_to_tail(int r) const {
    double nearest = kBlock;
    for (const double first : tails(r)) {
      if (first > double(steps(r))) nearest = std::min(nearest, first - double(steps(r)));
    }
    return i64(nearest);
  }

  void draw(int count, i64 n) {
    for (int r = 0; r < count; ++r) {
      Position& at = *cursors_[r].position;
      if (plan_.by_episode) {
        members_[r].block_stream = at.stream;
        members_[r].block_time = at.time;
      }
      plan_.target->words(at.stream, at.time, n, cursors_[r].items = block(r));
    }
    if (batch_.kernel.walks) return;
    plan_.target->walk(model_, cursors_, count, n);
    for (int r = 0; r < count; ++r) std::fill_n(block(r) + n, kLookAhead, 0);
  }

  // The step or episode of the next pause.
  i64 goal(int r) const { return recorder_.skims() ? horizon_ : std::min(checkpoint(r), horizon_); }

  // Prediction: the transitions are drawn first.
  void watch(i64 n) {
    draw(count_, n);
    bool in_step = true;
    for (int r = 0; r < count_; ++r) {
      look_ahead(r, n);
      in_step &= plan_.by_episode ? members_[r].due == kNever : time(r) == time(0);
    }
    if (in_step) return learn(0, count_, n);
    for (int r = 0; r < count_; ++r) learn(r, 1, n);
  }

  // Control: the kernel draws them, and stops each unit at its own last episode.
  void act(i64 n) {
    for (int r = 0; r < count_; ++r) {
      if (plan_.by_episode) {
        cursors_[r].ledger->last_episode = goal(r);
        done_ -= reached(r);
      } else {
        n = std::min(n, goal(r) - steps(r));
      }
    }
    draw(count_, n);
    for (int r = 0; r < count_; ++r) {  // Sarsa looks at the word after the block
      Stream ahead = cursors_[r].position->stream;
      plan_.target->words(ahead, time(r) + n, 1, block(r) + n);
    }
    advance(0, count_, n);
    for (int r = 0; r < count_; ++r) {
      if (plan_.by_episode) done_ += reached(r);
      if (cursors_[r].ledger->taken < n) rewind(r);
      record_if_due(r);
    }
  }

  i64 taken(int r, i64 n) const { return batch_.acts() ? cursors_[r].ledger->taken : n; }

  // Sets the unit's due time. Episodes are counted here, up to that time or over the n items left.
  void look_ahead(int r, i64 n) {
    const i64 goal = this->goal(r);
    members_[r].due = plan_.by_episode ? kNever : goal + setup_.warmup;
    if (!plan_.by_episode) return;
    i64 episodes = reached(r);
    i64 t = 0;
    for (; t < n && episodes < goal; ++t) {
      episodes += baseline::detail_of(model_, cursors_[r].items[t]).going == 0;
    }
    if (episodes >= goal) members_[r].due = time(r) + t;
    done_ += episodes - std::exchange(cursors_[r].position->episodes, episodes);
  }

  void record_if_due(int r) {
    if (signals_.stopped() || checkpoint(r) > reached(r)) return;
    settle_if_due(r);  // as it would be before a tape's entry for this step
    Member& member = members_[r];
    recorder_.record(member.unit, cursors_[r], member.recorded++);
    member.live = recorder_.is_alive(member.unit);
  }

  // Uses up the block for units that share their due times.
  void learn(int first, int count, i64 left) {
    while (left > 0 && !signals_.stopped()) {
      const i64 n = std::min({left, longest_, members_[first].due - time(first)});
      advance(first, count, n);
      left -= n;
      if (time(first) < members_[first].due) continue;
      for (int r = first; r < first + count; ++r) record_if_due(r);
      if (reached(first) >= horizon_) return give_back(first, left);
      look_ahead(first, left);
    }
  }

  void advance(int first, int count, i64 n) {
    const int end = first + count;
    for (int r = first; r < end && is_scheduled(); ++r) set_decays(r, r == first, n);
    const int together = batch_.kernel.together;
    for (int r = first; r < end; r += together) step(r, std::min(together, end - r), n);
    for (int r = first; r < end; ++r) {
      cursors_[r].items += n;
      cursors_[r].position->time += taken(r, n);
    }
    if (!plan_.by_episode) done_ += n * count;
  }

  void step(int first, int count, i64 n) {
    Cursor* cursors = cursors_ + first;
    for (int i = 0; i < count && setup_.taped; ++i) {
      cursors[i].tape = &tapes_[i * longest_ * cursors[i].tape_stride];
    }
    if (const int status = batch_.kernel.advance(setup_, cursors, count, n)) {
      throw RuleFailure{status};
    }
    for (int i = 0; i < count && setup_.taped; ++i) {
      Member& member = members_[first + i];
      const i64 recorded =
          recorder_.read_tape(member.unit, cursors[i], taken(first + i, n), member.recorded);
      if (std::exchange(member.recorded, recorded) < recorded) {
        member.live = recorder_.is_alive(member.unit);
      }
    }
  }

  void set_decays(int r, bool leads, i64 n) {
    Cursor& cursor = cursors_[r];
    const bool counts_visits = visits_ && !batch_.acts();  // an agent counts its own
    if (!leads && !counts_visits && time(r) == time(r - 1)) {
      std::copy_n(cursors_[r - 1].decays, 2, cursor.decays);
      return;
    }
    double* const counts[] = {&decays_[(1 + 2 * r) * kBlockStride],
                              &decays_[(2 + 2 * r) * kBlockStride]};
    for (i64 t = 0; counts_visits && t < n; ++t) {
      double& visits = cursor.visits[state_left(cursor.items[t])];
      counts[0][t] = counts[1][t] = visits++;
    }
    for (int k = 0; k < 2; ++k) {
      const Schedule& schedule = setup_.schedules[k];
      if (!schedule.power || (schedule.by_visit && !counts_visits)) continue;
      const double step = double(steps(r));
      for (int t = 0; !schedule.by_visit && t < int(n); ++t) counts[k][t] = step + t;
      plan_.target->decay(schedule, counts[k], n);
      cursor.decays[k] = counts[k];
    }
  }

  // The last episode ended inside the block: put the walk back there, for a later resume.
  void give_back(int r, i64 unused) {
    if (unused == 0) return;
    cursors_[r].position->state = state_left(*cursors_[r].items);
    rewind(r);
  }

  // Puts the generator where it would stand had the block ended now.
  void rewind(int r) {
    Position& at = *cursors_[r].position;
    const Member& member = members_[r];
    at.stream = member.block_stream;
    plan_.target->words(at.stream, member.block_time, at.time - member.block_time, block(r));
  }

  const Plan& plan_;
  const Batch& batch_;
  const Setup& setup_;
  const Model& model_;
  Signals& signals_;
  const Field* weights_ = batch_.field("weights");
  const Field* visits_ = batch_.field("visits");
  const Field* average_from_ = batch_.field("average_from");
  const i64 longest_;
  Recorder recorder_;
  Buffer<std::byte> records_, scratch_;
  Buffer<u32> items_;
  Buffer<double> decays_, tapes_;  // the first block of decays is all ones
  i64 horizon_ = plan_.horizon;
  i64 done_ = 0;
  int count_ = 0;
  bool used_ = false;  // until then the records are fresh pages, which are best left untouched
  Cursor cursors_[kMaxGroup];
  Member members_[kMaxGroup];
  Ledger ledgers_[kMaxGroup];
};

}  // namespace

// More runs hide more of the sampler's latency, but compete for the cache and delay a stop.
i64 largest_group(const Machine& machine) {
  const double cost = machine.kernel.cost;
  if (cost < 4 && machine.setup.model.far) return kMaxGroup;
  return cost < 512 ? 8 : cost < 1e5 ? 4 : 1;
}

void run_groups(const Plan& plan, const Batch& batch, i64 first_unit, int count, Signals& signals) {
  const int size = std::min(count, int(largest_group(batch)));
  Group group(plan, batch, size, signals);
  for (int r = 0; r < count && !signals.stopped(); ++r) {
    group.add(batch.unit(first_unit + r));
    if ((r + 1) % size == 0 || r + 1 == count) group.run();
  }
}

}  // namespace tdlab
