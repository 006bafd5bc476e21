// The values of a state's actions. Row s * n + a of the features belongs to state s and action a.
#pragma once

#include "kernels/learning/outcomes.hpp"

namespace tdlab::TDLAB_TARGET {

// And all of them in every state.
inline bool has_few_actions(const Setup& setup) {
  const Choices& choices = setup.choices;
  const u64 available = lanes_positive(load<Few>(choices.limits));
  return choices.limits_stride == 0 && choices.n_actions <= kFew &&
         available + 1 == u64(1) << choices.n_actions;
}

// Unless it is `any`, `has_few_actions` holds, and one vector takes a state's values. Those of a
// grid world fill it.
enum class Width { any, few, full };

template <Width kWidth>
class Actions {
 public:
  static constexpr bool kShort = kWidth != Width::any;

  Actions() = default;
  TDLAB_INLINE explicit Actions(const Choices& choices)
      : n_(choices.n_actions),
        limits_(choices.limits),
        stride_(choices.limits_stride),
        only_limits_(load<Few>(limits_)) {}

  TDLAB_INLINE u64 count() const { return kWidth == Width::full ? kFew : n_; }

  // Calls visit(row) for each available action.
  TDLAB_INLINE void each(u64 state, auto visit) const {
    if constexpr (kShort) {
      repeat(kTimes<kFew>, [&](u64 a) TDLAB_LAMBDA {
        if (a == 0 || a < count()) visit(state * count() + a);
      });
    } else {
      for (u64 a = 0; a < count(); ++a) {
        if (limits_[state * stride_ + a] > 0) visit(state * count() + a);
      }
    }
  }

  template <class Real>
  TDLAB_INLINE Real best(const auto& memory, u64 state) const {
    if constexpr (kSame<Real, double>) {
      return greatest(best_few(memory, state));
    } else {
      Real top = -kInfinity;
      each(state, [&](u64 row) TDLAB_LAMBDA { top = max(top, memory.dot(w, memory.row(row))); });
      return top;
    }
  }

  template <class Real>
  TDLAB_INLINE Two best(const auto& memory, Both<u64> states) const {
    return greatest({best_few(memory, states.first), best_few(memory, states.second)});
  }

  // The values of kFew actions. Those past the last may be anything.
  TDLAB_INLINE Few some(const auto& memory, auto vector, u64 state, u64 first) const {
    if constexpr (requires { memory.neighbouring_dots(vector, memory.row(0), 0); }) {
      return memory.neighbouring_dots(vector, memory.row(state * count()), first);
    } else {
      return few([&](int k) TDLAB_LAMBDA {
        return first + k < count() ? memory.dot(vector, memory.row(state * count() + first + k))
                                   : 0;
      });
    }
  }

  // Infinity for those of kFew actions that are available, else minus infinity.
  TDLAB_INLINE Few limits(u64 state, u64 first) const {
    return kShort ? only_limits_ : load<Few>(limits_ + state * stride_ + first);
  }
  // NaN becomes its limit too, so that a diverged learner still takes a real action.
  TDLAB_INLINE Few capped(Few values, u64 state, u64 first) const {
    return min(values, limits(state, first));
  }

 private:
  // The best value is among these.
  TDLAB_INLINE Few best_few(const auto& memory, u64 state) const {
    const auto values = [&](u64 first) TDLAB_LAMBDA { return some(memory, w, state, first); };
    if (kWidth == Width::full) return values(0);
    Few top = capped(values(0), state, 0);
    for (u64 a = kFew; !kShort && a < count(); a += kFew) {
      top = max(top, capped(values(a), state, a));
    }
    return top;
  }

  u64 n_;
  const double* limits_;
  u64 stride_;
  Few only_limits_;
};

template <class Row, Width kWidth>
struct ControlTransition : Transition<Row> {
  const Actions<kWidth>& actions;
};

template <bool kPlain, Width kWidth>
class ControlOutcomes {
 public:
  static constexpr bool kDiscountsVary = !kPlain;
  static constexpr bool kHasRatios = false;
  const Model model;
  const Actions<kWidth> actions;

  TDLAB_INLINE explicit ControlOutcomes(const Setup& setup)
      : model(setup.model), actions(setup.choices), outcomes_(setup) {}

  TDLAB_INLINE auto at(const auto& memory, u64 id, u64 row, u64 next, double reward) const {
    auto transition = outcomes_.at(memory, id, row, next * actions.count(), reward);
    transition.next_state = next;
    transition.ratio = 1;
    return ControlTransition<decltype(transition.x), kWidth>{transition, actions};
  }
  TDLAB_INLINE auto at(const auto& memory, u64 id) const {
    const Slot* slots = model.moves.slots;
    return at(memory, id, row_of(model, id), next_state(slots, id), reward(slots, id));
  }

 private:
  const Outcomes<kPlain> outcomes_;
};

}  // namespace tdlab::TDLAB_TARGET
