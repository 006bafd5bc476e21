// Weight operations for dense features. With one setting, a cell holds eight features; in a sweep
// it holds eight settings, and each feature is broadcast.
//
// Loads and stores are the limit, so one pass over the cells does all that it can: it steps the
// trace, moves the weights, adds two iterates to their sum, and forms the next step's dot product.
#pragma once

#include "kernels/sampling/outcome_id.hpp"
#include "kernels/weights/vectors.hpp"

namespace tdlab::TDLAB_TARGET {

// The next trace, z <- merge(decay, z, gain * x), worked out during the pass that first adds it.
template <class Real, class Gain, class Merge>
struct NextTrace {
  Real decay;
  Gain gain;
  const double* x;
  Merge merge;
};

// a * first + b * second
template <class Real, class First>
struct Mix {
  Real a, b;
  First first;
  const double* second;
};

template <class Real>
struct ScaledRow {
  Real amount;
  const double* x;
};

struct Dense {
  bool moves_once;  // a step adds to the weights exactly once
  bool foresees;    // and reads only its TD error, which the pass before can then prepare
  // Each step starts where the last one ended and moves along x alone. Then the new w . x' is the
  // old one plus a multiple of x . x', which is kept for each outcome: a step needs one dot.
  bool carries = false;
  bool one_trace = false;  // a sweep's lanes have the same trace, which is kept as a row
};

// Whether one setting's weights leave registers enough for several runs.
constexpr bool is_short(int n_cells) { return n_cells * kParts <= 4; }

// With kCells above 0, vectors have that many cells, and weights that fit stay in registers.
template <class Real, Kept kKept, Dense kDense, int kCells>
class DenseLayout : public Vectors<Wide, kKept> {
  using Base = Vectors<Wide, kKept>;
  using Base::cells;
  static constexpr bool kSweep = kSame<Real, Wide>;
  static constexpr bool kHeld = kCells > 0 && (kSweep || is_short(kCells));
  struct TraceRow {
    const double* x;
  };

 public:
  using Row = const double*;
  static constexpr bool kLags = kDense.carries || kDense.one_trace;
  static constexpr bool kForesees = kDense.foresees;
  static constexpr bool kAddsRowsAtOnce = kHeld;  // so a term may read the old weights

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    features_ = setup.features.values;
    n_features_ = setup.features.n_columns;
    stride_ = vectors_for(n_features_) * kLanes;
    overlaps_ = setup.overlaps;
    const i64 n_cells = kSweep ? n_features_ : stride_ / kLanes;
    Base::fields(field, setup, n_cells, kSweep ? stride_ : n_cells);
    repeat(kTimes<kHeld * kCells>,
           [&](int i) TDLAB_LAMBDA { field.mirror(held_[i], cells[kWeights], i); });
    if (kDense.carries) field.working(carried_);
    if (kDense.one_trace) field.working(trace_row_, stride_);
    if (kForesees && kSweep) field.scratch(drop_, stride_);
    if (!kKept.sum) return;
    field.setting("radius", radius_);
    field.setting("average_from", average_from_);
    field.working(room_);
    field.working(owes_);
    if (kKept.trace) field.working(trace_reach_);
    if (!field.kLoads) return;
    per_row_ = 1 / setup.features.longest_row;
    averages_ = exceeds(kInfinity, average_from_);
    steps_ = field.steps();
  }

  TDLAB_INLINE void start(const Position& position) {
    if constexpr (kDense.carries) carried_ = dot(w, row(position.state));
    for (i64 i = 0; kDense.one_trace && i < n_features_; ++i) {
      trace_row_[i] = first_lane(cell(kTrace, i));
    }
    if constexpr (kKept.sum) {
      room_ = -1.0;
      owes_ = averages_;
      if constexpr (kKept.trace) trace_reach_ = sqrt(dot(z, z)) * per_row_;
    }
  }

  // The sum runs from the start. The core settles where a lane's average begins, which empties it.
  TDLAB_INLINE void settle() {
    for (i64 i = 0; kDense.one_trace && i < n_features_; ++i) at(kTrace, i) = trace_row_[i];
    if constexpr (kKept.sum) {
      each([&](i64 i) TDLAB_LAMBDA {
        at(kSum, i) = if_exceeds(steps_, average_from_, total(i, cell(kWeights, i)), 0.0);
      });
    }
  }

  TDLAB_INLINE Row row(u64 state) const {
    return features_ + state * (kCells && !kSweep ? kCells * kLanes : stride_);
  }
  TDLAB_INLINE void prefetch(u64 state) const {
    for (i64 i = 0; i < lesser(stride_, 8 * kLanes); i += kLanes) {
      __builtin_prefetch(row(state) + i);
    }
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex>, const auto& direction) const {
    return sum_over([&](i64 i, const auto& sofar) TDLAB_LAMBDA {
      return mul_add(cell(kIndex, i), entry(direction, i), sofar);
    });
  }

  // delta = reward + discount w . x' - w . x
  TDLAB_INLINE Real error(const auto& t, double discount) const {
    if constexpr (kDense.carries) {
      return mul_add(discount, foreseen_, t.reward - carried_);
    } else if constexpr (kForesees) {
      return foreseen_ + t.reward;
    } else if constexpr (kSweep) {  // two sums, so that each broadcast is a bare load
      return mul_add(discount, dot(w, t.next), -dot(w, t.x)) + t.reward;
    } else {
      return dot(w, Drop{t.x, t.next, discount}) + t.reward;
    }
  }

  // The errors of kFew transitions, which share the weights' loads and one sum across lanes, or
  // with the same bits that of one.
  template <int kCount = kFew>
  TDLAB_INLINE auto errors(const auto* t) const
    requires(!kSweep)
  {
    Wide totals[kCount];
    TDLAB_UNROLL for (int k = 0; k < kCount; ++k) totals[k] = cell(kWeights, 0) * drop(t[k], 0);
    each<1>([&](i64 i) TDLAB_LAMBDA {
      const Wide weights = cell(kWeights, i);
      TDLAB_UNROLL for (int k = 0; k < kCount; ++k) {
        totals[k] = mul_add(weights, drop(t[k], i), totals[k]);
      }
    });
    if constexpr (kCount == 1 && kHeld) {
      return everywhere_sum(*totals) + t->reward;
    } else if constexpr (kCount == 1) {
      return sum(*totals) + t->reward;
    } else {
      return sums(totals) + few([&](int k) TDLAB_LAMBDA { return t[k].reward; });
    }
  }

  // Before a stretch's first step.
  TDLAB_INLINE void foresee(const auto& first) {
    look_at(first);
    foreseen_ = dot(w, coming());
  }
  // Between a step's read and its update.
  TDLAB_INLINE void expect(const auto& now, const auto& then, const auto& later) {
    look_at(then);
    later_ = later.next;
    if constexpr (kDense.carries) {
      overlap_ = overlaps_[rank_of(now.id)];
      __builtin_prefetch(overlaps_ + rank_of(later.id));
    }
  }

  template <class Gain, class Merge>
  TDLAB_INLINE auto trace(const Real& decay, const Gain& gain, Row x, Merge merge) {
    if (kKept.sum) trace_reach_ = mul_add(decay, trace_reach_, Real(abs(gain)));
    if constexpr (kDense.one_trace) {
      const Wide shared_decay = first_lane(decay);
      each_vector([&](i64 i) TDLAB_LAMBDA {
        const Wide gained = first_lane(gain) * Wide::at(x + i);
        merge(shared_decay, Wide::at(trace_row_ + i), gained).put(trace_row_ + i);
      });
      return TraceRow{trace_row_};
    } else {
      return NextTrace<Real, Gain, Merge>{decay, gain, x, merge};
    }
  }

  TDLAB_INLINE void add(const auto& direction, const Gain<kHelper, Real> gain) {
    each([&](i64 i) TDLAB_LAMBDA {
      at(kHelper, i) = mul_add(gain.amount, entry(direction, i), cell(kHelper, i));
    });
  }

  // Every other step pays the sum both its own iterate and the next, unless a projection may
  // still change that one.
  TDLAB_INLINE void add(const auto& direction, const Gain<kWeights, Real> gain) {
    if constexpr (kDense.carries) carried_ = mul_add(gain.amount, overlap_, foreseen_);
    if constexpr (kKept.sum) room_ = mul_add(-abs(gain.amount), reach(direction), room_);
    if constexpr (kKept.sum && kDense.moves_once) {
      if (owes_) {
        if (__builtin_expect(!exceeds(0.0, room_), true)) {
          owes_ = false;
          return move<true>(direction, gain.amount);
        }
        pay();
      }
      owes_ = averages_;
    }
    move<false>(direction, gain.amount);
  }

  // w += share * the sum of term(k) for k below n. Some cells at a time stay in registers.
  template <int kStrip = kCells ? kCells : kNative>
  TDLAB_INLINE void add_rows(i64 n, const Real& share, auto term, i64 first = 0) {
    for (; first + kStrip <= (kCells ? kCells : Base::n_cells); first += kStrip) {
      Wide totals[kStrip];
      TDLAB_UNROLL for (Wide& total : totals) total = -0.0;
      _Pragma("GCC unroll 4") for (i64 k = 0; k < n; ++k) {
        const auto [amount, x] = term(k);
        TDLAB_UNROLL for (int i = 0; i < kStrip; ++i) {
          totals[i] = mul_add(amount, entry(x, first + i), totals[i]);
        }
      }
      TDLAB_UNROLL for (int i = 0; i < kStrip; ++i) {
        at(kWeights, first + i) = mul_add(share, totals[i], cell(kWeights, first + i));
      }
    }
    if constexpr (!kCells && kStrip > 1) add_rows<kStrip / 2>(n, share, term, first);
    if constexpr (kKept.sum) room_ = if_exceeds(kInfinity, radius_, -1.0, kInfinity);
  }

  TDLAB_INLINE void begin_step() {
    if (kKept.sum && !kDense.moves_once && averages_) pay();
  }

  // The triangle inequality bounds the norm almost for free, so it is measured only near the limit.
  TDLAB_INLINE void end_step() {
    if constexpr (kKept.sum) {
      if (__builtin_expect(!exceeds(0.0, room_), true)) return;
      const Real norm = sqrt(dot(w, w));
      room_ = (radius_ - norm * kRoomForRounding) * per_row_;
      if (!exceeds(norm, radius_)) return;
      const Real factor = if_exceeds(norm, radius_, radius_ / norm, 1.0);
      rescale(kWeights, factor);
      if constexpr (kDense.carries) carried_ *= factor;
      if constexpr (kForesees) foreseen_ = dot(w, coming());
    }
  }

  TDLAB_INLINE void rescale(int index, const Real& factor) {
    each([&](i64 i) TDLAB_LAMBDA { at(index, i) *= factor; });
  }

  // By constant indices, which leave the weights in their registers.
  TDLAB_INLINE void write_estimate(double steps, double* space) const {
    Wide* out = reinterpret_cast<Wide*>(space);
    each([&](i64 i) TDLAB_LAMBDA {
      if (!kCells || i < Base::n_cells) out[i] = cell(kWeights, i);
    });
    if constexpr (kKept.sum) {
      const Real share = 1.0 / (steps - average_from_);
      for (i64 i = 0; averages_ && i < Base::n_cells; ++i) {
        out[i] = if_exceeds(steps, average_from_, share * total(i, out[i]), out[i]);
      }
    }
  }

 private:
  static constexpr double kRoomForRounding = 1 + 1e-9;

  // discount * next - x
  struct Drop {
    Row x, next;
    double discount;
  };

  TDLAB_INLINE Wide cell(int index, i64 i) const {
    return kHeld && index == kWeights ? held_[i] : cells[index][i];
  }
  TDLAB_INLINE Wide& at(int index, i64 i) {
    return kHeld && index == kWeights ? held_[i] : cells[index][i];
  }

  template <int kFirst = 0>
  TDLAB_INLINE void each(auto visit) const {
    if constexpr (kCells > 0) {
      repeat(kTimes<kCells - kFirst>, [&](int i) TDLAB_LAMBDA { visit(kFirst + i); });
    } else {
      for (i64 i = kFirst, n = Base::n_cells; i < n; ++i) visit(i);
    }
  }
  // For a sweep's rows.
  TDLAB_INLINE void each_vector(auto visit) const {
    const i64 n = kCells ? vectors_for(kCells) * kLanes : stride_;
    _Pragma("GCC unroll 2") for (i64 i = 0; i < n; i += kLanes) visit(i);
  }
  // In the same order for any kCells, so that the choice of a kernel changes no bit.
  TDLAB_INLINE Real sum_over(auto term) const {
    Wide totals[2] = {-0.0, -0.0};
    if constexpr (kCells > 0) {
      constexpr int kFirsts = lesser(kCells, 2);
      repeat(kTimes<kFirsts>, [&](int i) TDLAB_LAMBDA { totals[i] = term(i, EmptySum{}); });
      each<kFirsts>([&](int i) TDLAB_LAMBDA { totals[i % 2] = term(i, totals[i % 2]); });
    } else {
      totals[0] = accumulate(Base::n_cells, term);
    }
    if constexpr (kSweep) {
      return totals[0] + totals[1];
    } else {
      return sum(totals[0] + totals[1], kCells == 1 ? n_features_ : kLanes);
    }
  }

  template <bool kPays>
  TDLAB_INLINE void move(const auto& direction, const Real& amount) {
    const auto moved = [&](i64 i) TDLAB_LAMBDA {
      const Wide before = cell(kWeights, i);
      const Wide after = mul_add(amount, entry(direction, i), before);
      at(kWeights, i) = after;
      if constexpr (kPays) at(kSum, i) += before + after;
      return after;
    };
    if constexpr (kForesees) {
      foreseen_ = sum_over([&, next = coming()](i64 i, const auto& sofar) TDLAB_LAMBDA {
        if (!kCells && !kSweep) __builtin_prefetch(later_ + i * kLanes);
        const Wide weights = moved(i);
        return mul_add(weights, entry(next, i), sofar);
      });
    } else {
      each(moved);
    }
  }
  TDLAB_INLINE void pay() {
    each([&](i64 i) TDLAB_LAMBDA { at(kSum, i) += cell(kWeights, i); });
  }
  // Of the iterates before the current one.
  TDLAB_INLINE Wide total(i64 i, const Wide& current) const {
    return owes_ ? cell(kSum, i) : cell(kSum, i) - current;
  }

  TDLAB_INLINE void look_at(const auto& t) {
    coming_ = {t.x, t.next, t.discount};
    if constexpr (kSweep) {
      each_vector([&](i64 i) TDLAB_LAMBDA {
        mul_add(t.discount, Wide::at(t.next + i), -Wide::at(t.x + i)).put(drop_ + i);
      });
    }
  }
  // What the next read needs the weights' product with.
  TDLAB_INLINE auto coming() const {
    if constexpr (kSweep || kDense.carries) {
      return kSweep ? drop_ : coming_.next;
    } else {
      return coming_;
    }
  }

  // A direction's i-th cell.
  TDLAB_INLINE static Wide entry(Row x, i64 i) { return kSweep ? x[i] : Wide::at(x + i * kLanes); }
  TDLAB_INLINE static Wide entry(TraceRow trace, i64 i) { return entry(trace.x, i); }
  TDLAB_INLINE static Wide entry(const Drop& t, i64 i) { return drop(t, i); }
  TDLAB_INLINE static Wide drop(const auto& t, i64 i) {
    return mul_add(t.discount, entry(t.next, i), -entry(t.x, i));
  }
  template <int kIndex>
  TDLAB_INLINE Wide entry(Named<kIndex>, i64 i) const {
    return cell(kIndex, i);
  }
  template <class Gain, class Merge>
  TDLAB_INLINE Wide entry(const NextTrace<Real, Gain, Merge>& next, i64 i) {
    const Wide merged = next.merge(Wide(next.decay), cell(kTrace, i), next.gain * entry(next.x, i));
    at(kTrace, i) = merged;
    return merged;
  }
  template <class First>
  TDLAB_INLINE Wide entry(const Mix<Real, First>& mix, i64 i) {
    return mul_add(mix.a, entry(mix.first, i), mix.b * entry(mix.second, i));
  }

  // At least a direction's norm. Like `room_`, it is in units of the longest row's.
  TDLAB_INLINE Real reach(Row) const { return 1.0; }
  TDLAB_INLINE Real reach(const auto&) const { return trace_reach_; }
  template <class First>
  TDLAB_INLINE Real reach(const Mix<Real, First>& mix) const {
    return abs(mix.a) * reach(mix.first) + abs(mix.b);
  }

  Wide held_[kCells ? kCells : 1];
  const double* features_;
  i64 n_features_, stride_;
  double *trace_row_, *drop_;

  Drop coming_;
  Row later_;      // fetched along the way
  Real foreseen_;  // w . coming()
  Real carried_;   // w . x
  const double* overlaps_;
  double overlap_;

  Real radius_, average_from_, trace_reach_;
  Real room_;  // at most the distance from w to the ball's surface
  double per_row_, steps_;
  bool averages_, owes_;  // whether the sum lacks the current iterate
};

}  // namespace tdlab::TDLAB_TARGET
