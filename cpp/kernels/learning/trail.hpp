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
  TDLAB_INLINE Trail(const Setup& setup, const Cursor* cursors, int count, i64 n)
      : moves_(setup.model.moves),
        cursors_(cursors),
        items_(cursors->items),
        draws_(kRuns && walks_along(setup)),
        n_(n) {
    if (!kRuns && walks_along(setup)) target.walk(setup.model, cursors, count, n);
    repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
      states_[r] = cursors[r].position->state;
      overrun_[r] = load<Overrun>(&id(r, n));
    });
    for (i64 t = 0; draws_ && t < kLookAhead; ++t) draw(t);
  }

  TDLAB_INLINE u32& id(int r, i64 t) const { return items_[r * kBlockStride + t]; }
  // For a step that may lie past the stretch, where any outcome will do.
  TDLAB_INLINE u32 id_ahead(int r, i64 t) const { return id(r, kRuns ? t : lesser(t, n_ - 1)); }

  // Before the rule's step t, draws a later one. Else, if asked, fetches that one's slots.
  TDLAB_INLINE void lead(i64 t, auto runs, bool fetches) {
    if (draws_) {
      draw(t + kLookAhead);
    } else if (fetches) {
      repeat(runs, [&](int r) TDLAB_LAMBDA { prefetch_slot(moves_.slots, id(r, t + kLookAhead)); });
    }
  }

  TDLAB_INLINE void save() const {
    repeat(kTimes<kRuns>, [&](int r) TDLAB_LAMBDA {
      if (draws_) cursors_[r].position->state = next_state(moves_.slots, id(r, n_ - 1));
      store(&id(r, n_), overrun_[r]);
    });
  }

 private:
  // The words past the stretch, which the draws overwrite and the next stretch needs.
  struct Overrun {
    u32 words[kLookAhead];
  };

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
  const bool draws_;
  const i64 n_;
  u64 states_[kRuns ? kRuns : 1];
  Overrun overrun_[kRuns ? kRuns : 1];
};

}  // namespace tdlab::TDLAB_TARGET
