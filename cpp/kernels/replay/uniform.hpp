// Uniform draws with replacement: Algorithm 1 of the replay paper.
#pragma once

#include "kernels/replay/replay.hpp"
#include "kernels/replay/slots.hpp"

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

// Each transition is also written out beside the ring, which spares a sample two loads. That pays
// while the ring is in the cache.
class NearUniform {
 public:
  static constexpr Tuning kTuning = Tuning::hot;
  static constexpr bool kWeighs = false;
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

    const u32* slots = draws_.batch(history_.ring);
    const auto at = [&](i64 first, int k) TDLAB_LAMBDA {
      const u64 slot = half(load<u64>(slots + first + k / 2 * 2), k);
      const u64 states = states_[slot];
      auto t = outcomes.at(memory, history_.ids[slot], u32(states), states >> 32, rewards_[slot]);
      if (outcomes.kDiscountsVary) t.discount = discounts_[slot];
      if (outcomes.kHasRatios) t.ratio = ratios_[slot];
      return t;
    };
    apply(draws_.batch_size, at, share_);
  }

  TDLAB_INLINE void after_reading(const auto*, i64 n) { draws_.move_on(n); }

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
    const u32* slots = draws_.batch(history_.ring);
    const i64 n = draws_.batch_size;
    for (i64 i = 0; i < n; ++i) {
      list.ids[i] = history_.ids[slots[i]];
      list.weights[i] = 1;
    }
    draws_.move_on(n);
    return {n, 1 / double(n)};
  }

 private:
  History history_;
  SlotDraws draws_;
};

}  // namespace tdlab::TDLAB_TARGET
