// Chooses the scheme. All but the commonest list their mini-batches, and so share one kernel.
#pragma once

#include "kernels/replay/counted.hpp"
#include "kernels/replay/ordered.hpp"
#include "kernels/replay/prioritized.hpp"

namespace tdlab::TDLAB_TARGET {

enum class Drawing {
  near_uniform,
  uniform,
  tallied,
  multinomial,
  reverse,
  prioritized,
  synchronous
};

inline Drawing drawing_of(const Setup& setup) {
  constexpr i64 kLargestNear = 1 << 16;  // a ring of a megabyte
  constexpr i64 kLeastTallied = 4;       // draws per outcome
  const Sizes& sizes = setup.sizes;
  if (sizes.scheme == Scheme::reverse) return Drawing::reverse;
  if (sizes.scheme == Scheme::prioritized) return Drawing::prioritized;
  if (sizes.scheme == Scheme::synchronous) return Drawing::synchronous;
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
    if (drawing_ == Drawing::reverse) return use(reverse_);
    if (drawing_ == Drawing::prioritized) return use(prioritized_);
    if (drawing_ == Drawing::synchronous) return use(synchronous_);
    return use(uniform_);
  }
  static auto ask(const Setup& setup, auto question) {
    Listed listed;
    listed.drawing_ = drawing_of(setup);
    return listed.with_chosen(question);
  }

 public:
  static constexpr Tuning kTuning = Tuning::none;
  static constexpr bool kWeighs = true;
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

  TDLAB_INLINE void step(const auto& newest, const auto& memory, const auto& outcomes, auto apply) {
    observe(u32(newest.id));
    const Drawn drawn = draw();
    const i64 size = drawn.one_by_one ? 1 : drawn.n;
    for (i64 done = 0; done < drawn.n; done += size) {
      const List list{list_.ids + done, weights_ = list_.weights + done};
      const auto at = [&](i64 first, int k) TDLAB_LAMBDA {
        auto t = outcomes.at(memory, list.ids[first + k]);
        list.weights[first + k] *= t.ratio;
        t.ratio = 1;
        return t;
      };
      apply(size, at, drawn.share);
    }
  }

  template <class Real>
  TDLAB_INLINE void after_reading(Real* errors, i64 n) {
    if constexpr (kSame<Real, double>) {
      if (drawing_ == Drawing::prioritized) note(errors);
    }
    for (i64 i = 0; i < n; ++i) errors[i] *= weights_[i];
  }

 private:
  [[gnu::noinline]] void note(const double* errors) { prioritized_.note(errors); }
  [[gnu::noinline]] Drawn draw() {
    return with_chosen([&](auto& scheme) { return scheme.draw(list_); });
  }

  Drawing drawing_;
  List list_;
  double* weights_;  // of the batch that is being applied
  Uniform uniform_;
  Tallied tallied_;
  Multinomial multinomial_;
  Reverse reverse_;
  Prioritized prioritized_;
  Synchronous synchronous_;
};

// Calls use.operator()<Chooser>().
Kernel with_scheme(const Setup& setup, auto use) {
  if (setup.lanes && setup.sizes.scheme == Scheme::prioritized) return {};
  if constexpr (kTuned) {
    if (drawing_of(setup) == Drawing::near_uniform) return use.template operator()<NearUniform>();
  }
  return use.template operator()<Listed>();
}

}  // namespace tdlab::TDLAB_TARGET
