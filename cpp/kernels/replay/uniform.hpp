// Uniform draws with replacement: Algorithm 1 of the replay paper.
#pragma once

#include "kernels/replay/replay.hpp"
#include "kernels/replay/ring.hpp"

namespace tdlab::TDLAB_TARGET {

// Room for the ids of a mini-batch, each with a weight.
struct List {
  u32* ids;
  double* weights;
};

// How many were listed, and what the step size is multiplied by.
struct Drawn {
  i64 n;
  double share;
  bool one_by_one = false;  // each is a batch of its own
};

// A ring of outcome ids. Transition t is at t mod capacity.
struct History {
  Ring ring;
  u32* ids;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    ring.capacity = u32(setup.sizes.buffer_size);
    field.outcomes("ring", ids, ring.capacity, ring.capacity);
    field.working(ring.head);
    field.working(ring.size);
  }
  void start(const Position& position) {
    ring.head = u32(position.time % ring.capacity);
    ring.size = u32(lesser(position.time, ring.capacity));
  }
};

// The slots of each step's mini-batch. Once the ring is full, small ones are drawn several at a
// time.
class SlotDraws {
 public:
  u32 batch_size;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    batch_size = u32(setup.sizes.batch_size);
    capacity_ = u32(setup.sizes.buffer_size);
    n_batches_ = u32(batches_per_draw(batch_size));
    combined_ = setup.sizes.scheme == Scheme::combined;
    warmup_ = u32(setup.warmup);
    field.working(stored_);
    field.generator("batch_generator", generator_);
    field.working(batch_);
    field.working(ahead_, 1);
    field.working(slots_, whole_draws(n_batches_ * batch_size) + 1);  // read in pairs
  }

  void start(const Position& position) {
    if (!is_seeded(*generator_)) seed(*generator_, position.key, Purpose::replay);
    batch_ = u32(greater(position.time - capacity_, 0) % n_batches_);
    stored_ = u32(lesser(greater(position.time, warmup_), capacity_));
    *ahead_ = *generator_;
    draw();
  }

  // Combined replay (Zhang and Sutton, 2017) always has the newest transition in it.
  TDLAB_INLINE const u32* batch(const History& history) const {
    u32* slots = slots_ + batch_ * batch_size;
    // As a pair, or the load of that pair would have to wait for the store to finish.
    if (combined_) store(slots, history.ring.newest() | u64(slots[1]) << 32);
    return slots;
  }
  TDLAB_INLINE void move_on() {
    if (stored_ < capacity_) {
      ++stored_;
    } else if (++batch_ < n_batches_) {
      return;
    }
    batch_ = 0;
    draw();
  }

 private:
  TDLAB_INLINE void draw() {
    *generator_ = *ahead_;
    const bool full = stored_ == capacity_;
    draw_slots(*ahead_, stored_ + !full, (full ? n_batches_ : 1) * batch_size, slots_);
  }

  Stream *generator_, *ahead_;  // before and after the draw that holds the coming batch
  u32* slots_;
  u32 capacity_, warmup_, n_batches_, batch_;
  u32 stored_;  // before the coming step's own transition
  bool combined_;
};

// Each transition is also written out beside the ring, which spares a sample two loads. That pays
// while the ring is in the cache.
class NearUniform {
 public:
  static constexpr Tuning kTuning = Tuning::hot;
  static i64 largest_batch(const Setup& setup) { return setup.sizes.batch_size; }
  static double cost(const Setup& setup) { return double(setup.sizes.batch_size); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    model_ = &setup.model;
    share_ = 1 / double(setup.sizes.batch_size);
    history_.fields(field, setup);
    draws_.fields(field, setup);
    field.working(states_, setup.sizes.buffer_size);
    field.working(rewards_, setup.sizes.buffer_size);
    field.working(discounts_, setup.sizes.buffer_size);
    field.working(ratios_, setup.sizes.buffer_size);
  }

  void start(const Position& position) {
    history_.start(position);
    draws_.start(position);
    for (u32 slot = 0; slot < history_.ring.size; ++slot) put(slot, history_.ids[slot]);
  }

  TDLAB_INLINE void observe(u32 id) { put(history_.ring.push(), id); }

  TDLAB_INLINE void step(const auto& newest, const auto& memory, const auto& outcomes, auto apply) {
    const u32 head = history_.ring.push();
    put(head, u32(newest.id), newest.state | newest.next_state << 32, newest.reward);
    if (outcomes.kDiscountsVary) discounts_[head] = newest.discount;
    if (outcomes.kHasRatios) ratios_[head] = newest.ratio;

    const u32* slots = draws_.batch(history_);
    const auto at = [&](i64 first, int k) TDLAB_LAMBDA {
      const u64 slot = half(load<u64>(slots + first + k / 2 * 2), k);
      const u64 states = states_[slot];
      auto t = outcomes.at(memory, history_.ids[slot], u32(states), states >> 32, rewards_[slot]);
      if (outcomes.kDiscountsVary) t.discount = discounts_[slot];
      if (outcomes.kHasRatios) t.ratio = ratios_[slot];
      return t;
    };
    apply(draws_.batch_size, at, share_);
    draws_.move_on();
  }

 private:
  TDLAB_INLINE void put(u32 slot, u32 id, u64 states, double reward) {
    history_.ids[slot] = id;
    states_[slot] = states;
    rewards_[slot] = reward;
  }
  TDLAB_INLINE void put(u32 slot, u32 id) {
    const Slot* slots = model_->moves.slots;
    put(slot, id, row_of(*model_, id) | u64(next_state(slots, id)) << 32, reward(slots, id));
    discounts_[slot] = detail_of(*model_, id).discount;
    ratios_[slot] = detail_of(*model_, id).ratio;
  }

  History history_;
  SlotDraws draws_;
  const Model* model_;
  u64* states_;  // the one left in the low half
  double* rewards_;
  double *discounts_, *ratios_;  // kept up only by a loop that reads them
  double share_;
};

// The same draws, from a ring of any size.
class Uniform {
 public:
  static i64 largest_batch(const Setup& setup) { return setup.sizes.batch_size; }
  static double cost(const Setup& setup) { return double(setup.sizes.batch_size); }

  void fields(auto& field, const Setup& setup) {
    history_.fields(field, setup);
    draws_.fields(field, setup);
  }

  void start(const Position& position) {
    history_.start(position);
    draws_.start(position);
  }

  void observe(u32 id) { history_.ids[history_.ring.push()] = id; }

  Drawn draw(const List& list) {
    const u32* slots = draws_.batch(history_);
    const i64 n = draws_.batch_size;
    for (i64 i = 0; i < n; ++i) {
      list.ids[i] = history_.ids[slots[i]];
      list.weights[i] = 1;
    }
    draws_.move_on();
    return {n, 1 / double(n)};
  }

 private:
  History history_;
  SlotDraws draws_;
};

}  // namespace tdlab::TDLAB_TARGET
