// Traces for tables and sparse features, at the cost of the non-zeros.
//
// Between two visits to feature i, its trace only decays and its weight only follows the trace.
// So time is cut into epochs, each with a running product `scale` of the decays and a running sum
// `gain` of step * scale. An entry stamped with the current epoch means
//
//     z_i = trace_i * scale         w_i = weights_i + trace_i * gain.
//
// An epoch ends before its scale leaves [2^-10, 2^10], which bounds the cancellation in w_i.
// Ending one touches no entry: each earlier epoch keeps the decay and gain since it began. It stops
// being updated once its traces have shrunk by 2^-64, so a handful are live at a time.
//
// A projection's `fold` touches no entry either. Each epoch then also keeps what is left of the
// weights as they were stored, and how much of them has gone into the sum.
#pragma once

#include "kernels/weights/sparse_layout.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real, Kept kKept, class Row>
class LazyLayout : public SparseLayout<Real, kKept, Row> {
  using Base = SparseLayout<Real, kKept, Row>;
  using Base::cells;
  // An epoch is named by its offset in `epochs_`, where it has a decay and then the gains.
  static constexpr int kGains = kKept.helper ? 3 : kKept.sum ? 2 : 1;
  static constexpr int kEpochSize = 1 + kGains + 3 * kKept.sum;
  static constexpr double kNegligible = 0x1p-64;
  static constexpr bool kProducts = kKept.sum || kKept.helper;

 public:
  static constexpr bool kLags = true;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    const Matrix& features = setup.features;
    Base::fields(field, setup);
    last_epoch_ = u32(greater(63, features.n_columns / 8)) * kEpochSize;
    field.working(stamps_, features.n_columns);
    field.working(epochs_, last_epoch_ + kEpochSize);
    field.working(now_);
    field.working(oldest_);
    field.working(scale_);
    Base::each_learned([&](int index) TDLAB_LAMBDA { field.working(gain_[index]); });
    if (kProducts) field.working(trace_dot_[kTrace]);
    each_product([&](int index) TDLAB_LAMBDA { field.working(trace_dot_[index]); });
  }
  TDLAB_INLINE void start(const Position& position) {
    Base::start(position);
    scale_ = 1.0;
    open_epoch(0);
    if (kProducts) trace_dot_[kTrace] = Base::product(kTrace, kTrace);
    each_product([&](int index) TDLAB_LAMBDA { trace_dot_[index] = Base::product(kTrace, index); });
  }
  TDLAB_INLINE void settle() { catch_up(); }
  TDLAB_INLINE void catch_up() {
    close_epoch();
    restart_epochs();
  }

  TDLAB_INLINE void prefetch(u64 state) const {
    Base::prefetch(state);
    Base::row(state).each([&](u64 i, double) TDLAB_LAMBDA {
      __builtin_prefetch(cells[kTrace] + i);
      __builtin_prefetch(stamps_ + i);
    });
  }

  TDLAB_INLINE Real cell(int index, i64 i) const {
    const u64 epoch = stamps_[i];
    const Real carried = cells[kTrace][i] * decay_since(epoch);
    if (index == kTrace) return carried * scale_;
    return mul_add(carried, gain_[index], before_this_epoch(index, i));
  }

  TDLAB_INLINE void write_estimate(double, double* space) const {
    Real* out = reinterpret_cast<Real*>(space);
    for (i64 i = 0; i < Base::n_cells; ++i) out[i] = cell(kWeights, i);
  }

  template <int kIndex>
  TDLAB_INLINE Real dot(Named<kIndex>, Row x) const {
    Real total = -0.0;
    x.each([&](u64 i, double value)
               TDLAB_LAMBDA { total = plus_product(total, cell(kIndex, i), value); });
    return total;
  }
  TDLAB_INLINE Real dot(Named<kHelper>, Named<kTrace>) const { return trace_dot_[kHelper]; }

  void neighbouring_dots() = delete;  // each entry has its own epoch

  TDLAB_INLINE Real difference(Row x, double discount, Row next) const {
    return mul_add(discount, dot(w, next), -dot(w, x));
  }

  TDLAB_INLINE Real error(const auto& t, double discount) const {
    return difference(t.x, discount, t.next) + t.reward;
  }

  TDLAB_INLINE auto trace(const Real& decay, const auto gain, Row x, auto merge) {
    scale_ *= decay;
    if (__builtin_expect(exceeds(0x1p-10, scale_) || exceeds(scale_, 0x1p10), false)) end_epoch();
    if (kProducts) trace_dot_[kTrace] *= decay * decay;
    each_product([&](int index) TDLAB_LAMBDA { trace_dot_[index] *= decay; });
    const Real inverse = 1.0 / scale_;
    x.each([&](u64 i, double value) TDLAB_LAMBDA {
      const Real old = cell(kTrace, i);
      const Real merged = merge(Real(1.0), old, Real(gain * value));
      const Real stored = merged * inverse;
      if (kProducts) trace_dot_[kTrace] += (merged - old) * (merged + old);
      Real current[3];
      Base::each_learned([&](int index) TDLAB_LAMBDA { current[index] = cell(index, i); });
      Base::each_learned([&](int index) TDLAB_LAMBDA {
        if (has_product(index)) trace_dot_[index] += (merged - old) * current[index];
        cells[index][i] = mul_add(-stored, gain_[index], current[index]);
      });
      cells[kTrace][i] = stored;
      stamps_[i] = now_;
    });
    return z;
  }

  template <int... kIndex>
  TDLAB_INLINE void add(Row x, const Gain<kIndex, Real>... gain) {
    x.each([&](u64 i, double value) TDLAB_LAMBDA {
      if (kKept.sum) restamp(i, now_);
      (add_at(kIndex, i, gain.amount * value), ...);
    });
  }
  template <int... kIndex>
  TDLAB_INLINE void add(Named<kTrace>, const Gain<kIndex, Real>... gain) {
    (add_trace(kIndex, gain.amount), ...);
  }

  // sum += share * w, and then w *= factor. An epoch drops out once its traces are gone and its
  // weights have shrunk to nothing after that, so each takes part in a few folds only.
  TDLAB_INLINE void fold(const Real& share, const Real& factor) {
    close_epoch();
    for (i64 epoch = now_; epoch >= 0; epoch -= kEpochSize) {
      Real& left = faded(epoch);
      if (!exceeds(if_exceeds(left, 0.0, abs(share) + (1.0 - factor), 0.0), 0.0)) break;
      if (epoch < oldest_) {  // its first factor may have built up before it, and so counts as 1
        const Real shrunk = if_exceeds(left, 1.0, 1.0, left * factor);
        left = if_exceeds(1.0, factor, if_exceeds(shrunk, kNegligible, shrunk, 0.0), left);
      }
      const Real kept = if_exceeds(left, 0.0, factor, 0.0);
      Real& gain = gain_since(epoch, kWeights);
      gain_since(epoch, kSum) = mul_add(share, gain, gain_since(epoch, kSum));
      summed_since(epoch) = mul_add(share, kept_since(epoch), summed_since(epoch));
      gain *= kept;
      kept_since(epoch) *= kept;
    }
    squared_norm_ *= factor * factor;
    trace_dot_[kWeights] *= factor;
    next_epoch();
  }

  // Only when caught up.
  TDLAB_INLINE void rescale(int index, const Real& factor) {
    Base::rescale(index, factor);
    trace_dot_[index] *= factor;
  }

 protected:
  using Base::squared_norm_;

 private:
  // z . w serves the projection's norm, and z . h serves gradient TD.
  TDLAB_INLINE static constexpr bool has_product(int index) {
    return index == kHelper || (index == kWeights && kKept.sum);
  }
  TDLAB_INLINE static void each_product(auto visit) {
    if (kKept.sum) visit(kWeights);
    if (kKept.helper) visit(kHelper);
  }
  TDLAB_INLINE Real& decay_since(u64 epoch) const { return epochs_[epoch]; }
  TDLAB_INLINE Real& gain_since(u64 epoch, int index) const { return epochs_[epoch + 1 + index]; }
  TDLAB_INLINE Real& kept_since(u64 epoch) const { return epochs_[epoch + 1 + kGains]; }
  TDLAB_INLINE Real& summed_since(u64 epoch) const { return epochs_[epoch + 2 + kGains]; }
  TDLAB_INLINE Real& faded(u64 epoch) const { return epochs_[epoch + 3 + kGains]; }

  TDLAB_INLINE Real before_this_epoch(int index, i64 i) const {
    const u64 epoch = stamps_[i];
    Real stored = cells[index][i];
    if (kKept.sum && index == kWeights) stored *= kept_since(epoch);
    if (index == kSum) stored = mul_add(summed_since(epoch), cells[kWeights][i], stored);
    return mul_add(cells[kTrace][i], gain_since(epoch, index), stored);
  }

  // Applies the closed epochs to an entry.
  TDLAB_INLINE void restamp(i64 i, u32 epoch) {
    Real current[3];
    Base::each_learned([&](int index)
                           TDLAB_LAMBDA { current[index] = before_this_epoch(index, i); });
    Base::each_learned([&](int index) TDLAB_LAMBDA { cells[index][i] = current[index]; });
    cells[kTrace][i] *= decay_since(stamps_[i]);
    stamps_[i] = epoch;
  }

  TDLAB_INLINE void add_at(int index, u64 i, const Real& change) {
    if (kKept.sum && index == kWeights) squared_norm_ += change * (2.0 * cell(index, i) + change);
    if (has_product(index)) trace_dot_[index] += change * cell(kTrace, i);
    cells[index][i] += change;
  }

  TDLAB_INLINE void add_trace(int index, const Real& amount) {
    gain_[index] = mul_add(amount, scale_, gain_[index]);
    if (!has_product(index)) return;
    const Real old = trace_dot_[index];
    trace_dot_[index] = mul_add(amount, trace_dot_[kTrace], old);
    if (index == kWeights) squared_norm_ += amount * (old + trace_dot_[index]);
  }

  // Moves the running scale and gains into the live epochs' totals.
  TDLAB_INLINE void close_epoch() {
    for (u64 epoch = oldest_; epoch <= now_; epoch += kEpochSize) {
      const Real decay = decay_since(epoch);
      Base::each_learned([&](int index) TDLAB_LAMBDA {
        gain_since(epoch, index) = mul_add(decay, gain_[index], gain_since(epoch, index));
      });
      decay_since(epoch) = decay * scale_;
    }
    scale_ = 1.0;
    Base::each_learned([&](int index) TDLAB_LAMBDA { gain_[index] = 0.0; });
  }

  TDLAB_INLINE void open_epoch(u32 epoch) {
    now_ = epoch;
    decay_since(epoch) = 1.0;
    Base::each_learned([&](int index) TDLAB_LAMBDA { gain_since(epoch, index) = 0.0; });
    if constexpr (kKept.sum) {
      kept_since(epoch) = 1.0;
      faded(epoch) = kInfinity;
      summed_since(epoch) = 0.0;
    }
  }

  TDLAB_INLINE void end_epoch() {
    close_epoch();
    next_epoch();
  }

  TDLAB_INLINE void next_epoch() {
    if (now_ + kEpochSize > last_epoch_) return restart_epochs();
    for (; oldest_ <= now_ && !exceeds(decay_since(oldest_), kNegligible); oldest_ += kEpochSize) {
      decay_since(oldest_) = 0.0;
    }
    open_epoch(now_ + kEpochSize);
  }

  // Brings every entry up to date, after close_epoch, and starts the epochs over.
  TDLAB_INLINE void restart_epochs() {
    for (i64 i = 0; i < Base::n_cells; ++i) restamp(i, 0);
    if (kKept.sum) squared_norm_ = Base::product(kWeights, kWeights);
    open_epoch(oldest_ = 0);
  }

  u32* stamps_;
  Real* epochs_;
  u32 last_epoch_, now_, oldest_;
  Real scale_, gain_[3], trace_dot_[4];
};

}  // namespace tdlab::TDLAB_TARGET
