// Replay with a mini-batch far larger than the number of different things in the ring. The batch
// enters the update only through how often each was drawn, so those counts are drawn directly:
// an exact multinomial, as a chain of binomials.
#include "kernels/math/binomial.hpp"
#include "kernels/rule.hpp"
#include "kernels/sampling/ring.hpp"

namespace tdlab::TDLAB_TARGET {

template <class Real>
struct CountedReplayTD {
  static constexpr Needs kNeeds{.sum = When::always, .batched = true};
  const Model* model;
  Ring ring;
  Uniforms uniform;
  u32 *ids, *copies, *example, *picked;  // by outcome: how many the ring holds, and an id of it
  Real* errors;
  i64 n_kinds;
  double batch_size;
  bool by_outcome;  // else by slot, when the ring is smaller than the table

  static bool is_by_outcome(const Setup& setup) {
    return setup.sizes.buffer_size >= setup.model.n_ids / 2;
  }
  static i64 kinds(const Setup& setup) {
    return is_by_outcome(setup) ? setup.model.n_outcomes : setup.sizes.buffer_size;
  }
  static double cost(const Setup& setup) { return 32.0 * double(kinds(setup)); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    model = &setup.model;
    ring.capacity = u32(setup.sizes.buffer_size), batch_size = double(setup.sizes.batch_size);
    n_kinds = kinds(setup), by_outcome = is_by_outcome(setup);
    field.outcomes("ring", ids, ring.capacity, ring.capacity);
    field.observed("batch_draws", uniform.used);
    field.working(uniform.key);
    field.working(ring.size);
    field.working(ring.head);
    field.working(copies, by_outcome ? n_kinds : 0);
    field.working(example, by_outcome ? n_kinds : 0);
    field.scratch(picked, n_kinds);
    field.scratch(errors, n_kinds);
  }

  void start(const Position& position) {
    uniform.key = word_at(position.key, Purpose::counts, 0);
    ring.head = u32(position.time % ring.capacity);
    ring.size = u32(lesser(position.time, ring.capacity));
    if (!by_outcome) return;
    __builtin_memset(copies, 0, n_kinds * sizeof(u32));
    for (i64 slot = 0; slot < ring.size; ++slot) count(ids[slot]);
  }

  TDLAB_INLINE void count(u32 id) {
    ++copies[outcome_of(*model, id)];
    example[outcome_of(*model, id)] = id;
  }

  TDLAB_INLINE void observe(u32 id) {
    const bool full = ring.size == ring.capacity;
    u32& entry = ids[ring.push()];
    if (by_outcome) copies[outcome_of(*model, entry)] -= full, count(id);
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
      const auto t = outcomes.at(memory, by_outcome ? example[kind] : ids[kind]);
      picked[n_picked] = t.state;
      errors[n_picked++] = alpha * (draws / batch_size * t.ratio) * memory.error(t);
    }
    for (i64 i = 0; i < n_picked; ++i) memory.add(w, errors[i], memory.row(picked[i]));
  }
};

Kernel kernel_counted_replay_td(const Setup& setup) { return select<CountedReplayTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
