// Chooses the scheme. All but the commonest list their mini-batches, and so share one kernel.
#pragma once

#include "kernels/replay/counted.hpp"

namespace tdlab::TDLAB_TARGET {

enum class Drawing { near_uniform, uniform, tallied, multinomial };

inline Drawing drawing_of(const Setup& setup) {
  constexpr i64 kLargestNear = 1 << 16;  // a ring of a megabyte
  constexpr i64 kLeastTallied = 4;       // draws per outcome
  const Sizes& sizes = setup.sizes;
  const i64 kinds = lesser(sizes.buffer_size, setup.model.n_ids / 2);
  if (sizes.batch_size > greater(256, lesser(Multinomial::kBinomialCost * kinds, 1 << 24))) {
    return Drawing::multinomial;
  }
  if (sizes.batch_size >= kLeastTallied * setup.model.n_outcomes) return Drawing::tallied;
  return sizes.buffer_size <= kLargestNear ? Drawing::near_uniform : Drawing::uniform;
}

class Listed {
  // Calls use(scheme) on the one that was chosen.
  auto with_chosen(auto use) {
    if (drawing_ == Drawing::tallied) return use(tallied_);
    if (drawing_ == Drawing::multinomial) return use(multinomial_);
    return use(uniform_);
  }
  static auto ask(const Setup& setup, auto question) {
    Listed listed;
    listed.drawing_ = drawing_of(setup);
    return listed.with_chosen(question);
  }

 public:
  static constexpr Tuning kTuning = Tuning::none;
  static i64 largest_batch(const Setup& setup) {
    return ask(setup, [&](auto& scheme) { return scheme.largest_batch(setup); });
  }
  static double cost(const Setup& setup) {
    return ask(setup, [&](auto& scheme) { return scheme.cost(setup); });
  }

  [[gnu::noinline]] void fields(auto& field, const Setup& setup) {
    drawing_ = drawing_of(setup);
    with_chosen([&](auto& scheme) { scheme.fields(field, setup); });
    field.scratch(list_.ids, largest_batch(setup));
    field.scratch(list_.weights, largest_batch(setup));
  }
  [[gnu::noinline]] void start(const Position& position) {
    with_chosen([&](auto& scheme) { scheme.start(position); });
  }
  [[gnu::noinline]] void observe(u32 id) {
    with_chosen([&](auto& scheme) { scheme.observe(id); });
  }

  TDLAB_INLINE void step(const auto& memory, const auto& outcomes, auto apply) {
    const Drawn drawn = draw();
    const auto at = [&, list = list_](i64 first, int k) TDLAB_LAMBDA {
      auto t = outcomes.at(memory, list.ids[first + k]);
      t.ratio *= list.weights[first + k];
      return t;
    };
    apply(drawn.n, at, drawn.share);
  }

 private:
  [[gnu::noinline]] Drawn draw() {
    return with_chosen([&](auto& scheme) { return scheme.draw(list_); });
  }

  Drawing drawing_;
  List list_;
  Uniform uniform_;
  Tallied tallied_;
  Multinomial multinomial_;
};

// Calls use.operator()<Scheme>().
Kernel with_scheme(const Setup& setup, auto use) {
  if constexpr (kTuned) {
    if (drawing_of(setup) == Drawing::near_uniform) return use.template operator()<NearUniform>();
  }
  return use.template operator()<Listed>();
}

}  // namespace tdlab::TDLAB_TARGET
