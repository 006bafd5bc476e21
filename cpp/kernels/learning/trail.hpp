// The outcomes that some runs pass through in one stretch. A plain walk is drawn here, a few steps
// ahead of the rule, whose waits it then fills. Other sources come drawn by the core.
#pragma once

#include "kernels/sampling/walk.hpp"

namespace tdlab::TDLAB_TARGET {

extern const Target target;

inline bool walks_along(const Setup& setup) {
  const Model& model = setup.model;
  // The core reads the ids first, to warm up or to count episodes or visits.
  const bool by_visit = setup.schedules[0].by_visit || setup.schedules[1].by_visit;
  const bool needs_ids = setup.warmup || !model.plain || by_visit;
  return model.source == Source::walk && !model.moves.rows && !model.far && !needs_ids;
}

// kRuns is 0 if their number is not fixed. Their states would then not stay in registers, so the
// whole stretch is drawn at once.
template <int kRuns>
class Trail {
 public:
  static constexpr i64 kLead = 4;  // in steps

  TDLAB_INLINE Trail(const Setup& setup, const Cursor* cursors, int count, i64 n)
      : moves_(setup.model.moves),
        cursors_(cursors),
        items_(cursors->items),
        to_draw_(kRuns && walks_along(setup) ? n : 0) {
    if (!kRuns && walks_along(setup)) target.walk(setup.model, cursors, count, n);
    repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA { states_[r] = cursors[r].position->state; });
    for (i64 t = 0; t < lesser(kLead, to_draw_); ++t) draw(t);
  }

  TDLAB_INLINE u32& id(int r, i64 t) const { return items_[r * kBlockStride + t]; }

  // Before the rule's step t.
  TDLAB_INLINE void lead(i64 t) {
    if (t + kLead < to_draw_) draw(t + kLead);
  }
  // Fetches a later step's slot, unless drawing it does.
  TDLAB_INLINE void prefetch(int r, i64 t) const {
    if (!to_draw_) prefetch_slot(moves_.slots, id(r, t + kLead));
  }

  TDLAB_INLINE void save() const {
    repeat(kTimes<kRuns>,
           [&](int r) TDLAB_LAMBDA { cursors_[r].position->state = u32(states_[r]); });
  }

 private:
  TDLAB_INLINE void draw(i64 t) {
    repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
      const Move taken = move<true, kRuns == 1>(moves_, states_[r], id(r, t), cursors_[r], t);
      id(r, t) = u32(taken.id);
      states_[r] = taken.next;
    });
  }

  const Alias moves_;
  const Cursor* cursors_;
  u32* items_;
  const i64 to_draw_;
  u64 states_[kRuns ? kRuns : 1];
};

}  // namespace tdlab::TDLAB_TARGET
