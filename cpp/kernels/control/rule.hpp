// All that a control rule's file includes. Such a rule is written as kernels/rule.hpp says. A
// transition's x is the row of its state and action, and its `actions` give a state's values.
// With a member kChoosesAhead, the next action is chosen before the update, and is the `next` row.
#pragma once

#include "kernels/control/agent.hpp"
#include "kernels/rule.hpp"

namespace tdlab::TDLAB_TARGET {

// Two tables that start alike, and whose mean is the estimate.
template <class Real, class Memory>
struct TwoTables : Memory {
  TDLAB_INLINE void start(const Position& position) {
    Memory::start(position);
    for (i64 i = 0; position.time == 0 && i < Memory::n_cells; ++i) {
      Memory::cells[kHelper][i] = Memory::cells[kWeights][i];
    }
  }
  // A coin picks the table, and a branch on it would be mispredicted half the time.
  TDLAB_INLINE Real dot_of(int table, const auto& x) const {
    Real total = -0.0;
    x.each([&](u64 i, double value)
               TDLAB_LAMBDA { total = plus_product(total, Memory::cell(table, i), value); });
    return total;
  }
  using Memory::neighbouring_dots;
  TDLAB_INLINE Few neighbouring_dots(int table, const auto& x, u64 shift) const
    requires kSame<Real, double>
  {
    return neighbours_in(Memory::cells[table] + shift, x);
  }
  TDLAB_INLINE void add_to(int table, const Real& amount, const auto& x) {
    x.each([&](u64 i, double value) TDLAB_LAMBDA { Memory::cells[table][i] += amount * value; });
  }
  TDLAB_INLINE void write_estimate(double, double* space) const {
    for (i64 i = 0; i < Memory::n_cells; ++i) {
      reinterpret_cast<Real*>(space)[i] =
          0.5 * (Memory::cell(kWeights, i) + Memory::cell(kHelper, i));
    }
  }
};

template <class Real, class Rule, Kept kKept, class Row>
Kernel acting_on(const Setup& setup) {
  using Usual = Memory<Real, kKept, decltype(sparse_layout<Real, Row, kKept, false>())>;
  using Learner =
      TDLAB_TARGET::Learner<Real, Rule,
                            std::conditional_t<kKept.helper, TwoTables<Real, Usual>, Usual>>;
  Kernel kernel = kernel_of<Learner>(setup);
  kernel.advance = act<Learner, Simple{}>;
  constexpr Tuning tuning = Rule::kNeeds.tuning;
  if constexpr (kTuned && kSame<Row, UnitRow> && !kKept.sum && tuning != Tuning::none) {
    const Model& model = setup.model;
    if (!setup.taped && !is_scheduled(setup) && model.source != Source::independent) {
      constexpr Simple many{.steps = true}, few{.steps = true, .actions = Width::few};
      constexpr Simple full{.steps = true, .actions = Width::full};
      constexpr Simple plain{.steps = true, .actions = Width::full, .model = true};
      if constexpr (!Rule::kNeeds.batched) kernel.advance = act<Learner, many>;
      if (has_few_actions(setup) && !model.moves.rows) {
        kernel.advance = act<Learner, few>;
        if constexpr (Rule::kNeeds.batched) {
          constexpr Simple plain_few{.steps = true, .actions = Width::few, .model = true};
          if (model.plain) kernel.advance = act<Learner, plain_few>;
        }
        if constexpr (tuning == Tuning::hot) {
          if (setup.choices.n_actions == kFew)
            kernel.advance = model.plain ? act<Learner, plain> : act<Learner, full>;
        }
      }
    }
  }
  kernel.observe = nullptr;
  kernel.cost *= setup.choices.n_actions;
  kernel.together = Rule::kNeeds.batched ? 1 : setup.taped ? kLanes : kMaxGroup;
  kernel.walks = true;
  return kernel;
}

template <template <class> class Rule>
Kernel select_control(const Setup& setup) {
  using One = Rule<double>;
  const bool greedy = setup.choices.greedy;
  const Storage storage = setup.features.storage;
  if (!setup.choices.n_actions || storage == Storage::dense || (greedy && setup.lanes)) return {};
  return with_flag<One::kNeeds.trace>(setup.traced, [&]<bool kTraced>() {
    return with_flag<One::kNeeds.sum>(setup.summed, [&]<bool kSummed>() {
      return with_flag<When::asked>(storage == Storage::identity, [&]<bool kTable>() {
        using Row = std::conditional_t<kTable, UnitRow, SparseRow>;
        constexpr Kept kept{kTraced, One::kNeeds.helper, kSummed};
        if (setup.lanes) return acting_on<Wide, Acting<Rule<Wide>, false>, kept, Row>(setup);
        if (greedy) return acting_on<double, Acting<One, true>, kept, Row>(setup);
        return acting_on<double, Acting<One, false>, kept, Row>(setup);
      });
    });
  });
}

}  // namespace tdlab::TDLAB_TARGET
