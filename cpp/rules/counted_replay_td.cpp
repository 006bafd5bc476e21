// Replay with a mini-batch far larger than the number of different things in the ring. The batch
// enters the update only through how often each was drawn, so those counts are drawn directly:
// an exact multinomial, as a chain of binomials.
#include "kernels/math/binomial.hpp"
#include "kernels/rule.hpp"
#include "kernels/sampling/ring.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct CountedReplayTD {
  static constexpr Needs kNeeds{.extras = When::always, .batched = true};
  Ring ring;
  Uniforms uniform;
  u32 *ids, *copies, *picked;
  Real* errors;
  i64 n_kinds;
  double batch_size;
  bool by_outcome;  // else by slot, when the ring is smaller than the table

  static i64 warmup(const Setup& setup) { return setup.sizes[0]; }
  static i64 kinds(const Setup& setup) { return lesser(setup.sizes[0], setup.model.n_ids / 2); }
  static double cost(const Setup& setup) { return 32.0 * double(kinds(setup)); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    ring.capacity = u32(setup.sizes[0]), batch_size = double(setup.sizes[1]);
    n_kinds = kinds(setup), by_outcome = n_kinds == setup.model.n_ids / 2;
    field.value("head", ring.head, ring.capacity);
    field.value("size", ring.size, i64(ring.capacity) + 1);
    field.value("uniform_key", uniform.key);
    field.value("uniforms_used", uniform.used);
    field.ids("ring", ids, ring.capacity, setup.model);
    field.array("copies", copies, by_outcome ? n_kinds : 0);
    field.scratch(picked, n_kinds);
    field.scratch(errors, n_kinds);
  }

  void start(u64 key) { uniform.key = word_at(key, Purpose::counts, 0); }

  TDLAB_INLINE void observe(u32 id) {
    const bool full = ring.size == ring.capacity;
    u32& entry = ids[ring.push()];
    if (by_outcome) copies[rank_of(entry)] -= full, ++copies[rank_of(id)];
    entry = id;
  }

  TDLAB_INLINE void update(auto& memory, const auto& newest, Real, Real alpha,
                           const auto& outcomes) {
    observe(newest.id);
    double draws_left = batch_size, slots_left = ring.capacity;
    i64 n_picked = 0;
    for (i64 kind = 0; kind < n_kinds; ++kind) {
      const double slots = by_outcome ? copies[kind] : 1;
      if (slots == 0) continue;
      const double draws = binomial(draws_left, slots / slots_left, uniform);
      draws_left -= draws, slots_left -= slots;
      const auto t = outcomes.at(memory, by_outcome ? id_of(kind) : ids[kind]);
      picked[n_picked] = t.state;
      errors[n_picked++] = alpha * (draws / batch_size * t.ratio) * memory.error(t);
    }
    for (i64 i = 0; i < n_picked; ++i) memory.add(w, errors[i], memory.row(picked[i]));
  }
};

Kernel kernel_counted_replay_td(const Setup& setup) { return select<CountedReplayTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
