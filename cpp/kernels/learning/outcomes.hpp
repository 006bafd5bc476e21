// Reads transitions by id. On a plain model the constants fold away in the rule's arithmetic.
#pragma once

#include "kernels/sampling/outcome_id.hpp"
#include "kernels/weights/memory.hpp"

namespace tdlab::TDLAB_TARGET {

template <bool kPlain>
class Outcomes {
 public:
  static constexpr bool kDiscountsVary = !kPlain;
  static constexpr bool kHasRatios = !kPlain;

  TDLAB_INLINE explicit Outcomes(const Setup& setup)
      : model_(setup.model), discount_(model_.details->discount) {}

  TDLAB_INLINE auto at(const auto& memory, u64 id, u64 state, u64 next, double reward) const {
    const Detail& detail = detail_of(model_, id);
    return Transition<decltype(memory.row(0))>{.id = id,
                                               .state = state,
                                               .next_state = next,
                                               .x = memory.row(state),
                                               .next = memory.row(next),
                                               .reward = reward,
                                               .discount = kPlain ? discount_ : detail.discount,
                                               .ratio = kPlain ? 1 : detail.ratio,
                                               .going = kPlain ? 1 : detail.going};
  }
  TDLAB_INLINE auto at(const auto& memory, u64 id, u64 state, u64 next) const {
    return at(memory, id, state, next, reward(model_.moves.slots, id));
  }
  TDLAB_INLINE auto at(const auto& memory, u64 id) const {
    return at(memory, id, state_left(model_.moves.slots, id), next_state(model_.moves.slots, id));
  }

 private:
  const Model model_;
  const double discount_;
};

}  // namespace tdlab::TDLAB_TARGET
