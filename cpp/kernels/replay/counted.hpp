// Uniform mini-batches that are larger than the number of different things in the ring. A batch
// enters the update only through how often each was drawn, so each is learned from once.
#pragma once

#include "kernels/math/binomial.hpp"
#include "kernels/replay/uniform.hpp"

namespace tdlab::TDLAB_TARGET {

// Counts the very draws that `Uniform` makes.
class Tallied {
 public:
  static i64 largest_batch(const Setup& setup) { return setup.model.n_outcomes; }
  static double cost(const Setup& setup) { return double(setup.sizes.batch_size); }

  void fields(auto& field, const Setup& setup) {
    model_ = &setup.model;
    history_.fields(field, setup);
    draws_.fields(field, setup);
    field.working(kinds_, setup.sizes.buffer_size);
    field.working(examples_, model_->n_outcomes);
    field.working(counts_, model_->n_outcomes);
  }

  void start(const Position& position) {
    history_.start(position);
    draws_.start(position);
    for (u32 slot = 0; slot < history_.ring.size; ++slot) note(slot, history_.ids[slot]);
  }

  void observe(u32 id) { note(history_.ring.push(), id); }

  Drawn draw(const List& list) {
    count_draws();
    i64 n = 0;
    for (i64 kind = 0, n_kinds = model_->n_outcomes; kind < n_kinds; ++kind) {
      const u32 count = counts_[kind];
      counts_[kind] = 0;
      list.ids[n] = examples_[kind];
      list.weights[n] = count;
      n += count > 0;
    }
    return {n, 1.0 / draws_.batch_size};
  }

 private:
  // A turn at a time, a little behind the generator, so that the two overlap.
  TDLAB_INLINE void count_draws() {
    constexpr i64 kLead = 3 * kWordsPerDraw;
    SlotDraws draws = draws_;  // in registers
    const u32* slots = draws.batch(history_.ring);
    const i64 n = draws.batch_size;
    const auto count = [&, counts = counts_, kinds = kinds_](i64 i) { ++counts[kinds[slots[i]]]; };
    i64 done = 0;
    for (; done + kWordsPerDraw <= n; done += kWordsPerDraw) {
      repeat(kTimes<kWordsPerDraw>, [&](int i) TDLAB_LAMBDA { count(done + i); });
      draws.fill(lesser(done + kLead + kWordsPerDraw, n));
    }
    for (; done < n; ++done) count(done);
    draws.move_on(lesser(kLead, n));
    draws_ = draws;
  }

  TDLAB_INLINE void note(u32 slot, u32 id) {
    kinds_[slot] = outcome_of(*model_, id);
    history_.ids[slot] = examples_[kinds_[slot]] = id;
  }

  const Model* model_;
  History history_;
  SlotDraws draws_;
  u32* kinds_;               // each slot's outcome
  u32 *examples_, *counts_;  // for each outcome: an id of it, and how often it was drawn
};

// Draws the counts themselves: an exact multinomial, as a chain of binomials.
class Multinomial {
 public:
  static constexpr i64 kBinomialCost = 32;  // in single draws

  static bool is_by_outcome(const Setup& setup) {
    return setup.sizes.buffer_size >= setup.model.n_ids / 2;
  }
  static i64 largest_batch(const Setup& setup) {
    return 1 + (is_by_outcome(setup) ? setup.model.n_outcomes : setup.sizes.buffer_size);
  }
  static double cost(const Setup& setup) { return double(kBinomialCost * largest_batch(setup)); }

  void fields(auto& field, const Setup& setup) {
    model_ = &setup.model;
    batch_size_ = double(setup.sizes.batch_size);
    n_kinds_ = largest_batch(setup) - 1;
    combined_ = setup.sizes.scheme == Scheme::combined;
    by_outcome_ = is_by_outcome(setup);
    history_.fields(field, setup);
    field.observed("batch_draws", uniform_.used);
    field.working(uniform_.key);
    field.working(copies_, by_outcome_ ? n_kinds_ : 0);
    field.working(examples_, by_outcome_ ? n_kinds_ : 0);
  }

  void start(const Position& position) {
    history_.start(position);
    uniform_.key = word_at(position.key, Purpose::counts, 0);
    if (!by_outcome_) return;
    __builtin_memset(copies_, 0, n_kinds_ * sizeof(u32));
    for (u32 slot = 0; slot < history_.ring.size; ++slot) note(history_.ids[slot]);
  }

  void observe(u32 id) {
    const bool full = history_.ring.size == history_.ring.capacity;
    u32& entry = history_.ids[history_.ring.push()];
    if (by_outcome_) {
      copies_[outcome_of(*model_, entry)] -= full;
      note(id);
    }
    entry = id;
  }

  Drawn draw(const List& list) {
    list.ids[0] = history_.ids[history_.ring.newest()];
    list.weights[0] = 1;
    double draws_left = batch_size_ - combined_;
    double slots_left = history_.ring.size;
    i64 n = combined_;
    for (i64 kind = 0; kind < n_kinds_ && slots_left > 0; ++kind) {
      const double slots = by_outcome_ ? copies_[kind] : 1;
      if (slots == 0) continue;
      list.ids[n] = by_outcome_ ? examples_[kind] : history_.ids[kind];
      list.weights[n] = binomial(draws_left, slots / slots_left, uniform_);
      draws_left -= list.weights[n++];
      slots_left -= slots;
    }
    return {n, 1 / batch_size_};
  }

 private:
  TDLAB_INLINE void note(u32 id) {
    ++copies_[outcome_of(*model_, id)];
    examples_[outcome_of(*model_, id)] = id;
  }

  const Model* model_;
  History history_;
  Uniforms uniform_;
  u32 *copies_, *examples_;  // by outcome: how many the ring holds, and an id of it
  i64 n_kinds_;
  double batch_size_;
  bool combined_;
  bool by_outcome_;  // else by slot, when the ring is smaller than the table
};

}  // namespace tdlab::TDLAB_TARGET
