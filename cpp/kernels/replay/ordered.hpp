// The schemes that leave nothing out.
#pragma once

#include "kernels/replay/uniform.hpp"

namespace tdlab::TDLAB_TARGET {

// Each time that the ring is all new, it is replayed one by one, newest first (Rotinov, 2019).
class Reverse {
 public:
  static i64 largest_batch(const Setup& setup) { return setup.sizes.buffer_size; }
  static double cost(const Setup&) { return 2; }

  void fields(auto& field, const Setup& setup) { history_.fields(field, setup); }
  void start(const Position& position) { history_.start(position); }
  void observe(u32 id) { history_.ids[history_.ring.push()] = id; }

  Drawn draw(const List& list) {
    const i64 n = history_.ring.head == 0 ? history_.ring.capacity : 0;
    for (i64 i = 0; i < n; ++i) {
      list.ids[i] = history_.ids[n - 1 - i];
      list.weights[i] = 1;
    }
    return {.n = n, .share = 1, .one_by_one = true};
  }

 private:
  History history_;
};

// The generative model: no ring, but a fresh outcome for every row.
class Synchronous {
 public:
  static i64 largest_batch(const Setup& setup) { return setup.n_live_rows; }
  static double cost(const Setup& setup) { return double(setup.n_live_rows); }

  void fields(auto& field, const Setup& setup) {
    setup_ = &setup;
    field.observed("batch_draws", used_);
    field.working(key_);
    field.scratch(words_, setup.n_live_rows);
  }
  void start(const Position& position) { key_ = position.key; }
  void observe(u32) {}

  Drawn draw(const List& list) {
    const i64 n = setup_->n_live_rows;
    const Alias moves = setup_->model.moves;
    words_at(key_, Purpose::replay, used_, 1, n, words_);
    used_ += n;
    for (i64 i = 0; i < n; ++i) {
      const u64 row = setup_->live_rows[i];
      const u32 high = u32(words_[i] >> 32);
      const auto low = [&] { return u32(words_[i]); };
      const Move drawn = moves.rows ? TDLAB_TARGET::draw<false>(moves, row, high, low)
                                    : TDLAB_TARGET::draw<true>(moves, row, high, low);
      list.ids[i] = u32(drawn.id);
      list.weights[i] = 1;
    }
    return {n, 1};
  }

 private:
  const Setup* setup_;
  u64 key_, used_;
  u64* words_;
};

}  // namespace tdlab::TDLAB_TARGET
