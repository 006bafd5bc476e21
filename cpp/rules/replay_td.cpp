// TD(0) with experience replay: Algorithm 1 of the replay paper.
#include "kernels/rule.hpp"
#include "kernels/sampling/ring.hpp"

namespace tdlab::TDLAB_TARGET {

// In eights, with none of the set-up that a compiler's own unrolling pays on every short loop.
TDLAB_INLINE void each(i64 n, auto visit) {
  i64 i = 0;
  for (; i + 8 <= n; i += 8) {
    TDLAB_UNROLL for (int k = 0; k < 8; ++k) visit(i + k);
  }
  for (; i < n; ++i) visit(i);
}

template <class Real>
struct ReplayTD {
  static constexpr Needs kNeeds{.batched = true, .hot = true};
  Ring ring;
  Stream *generator, *ahead;  // before and after the draw that holds the coming batch
  u32 *ids, *slots, *picked;
  Real* errors;
  u32 batch_size, n_batches, batch;

  static double cost(const Setup& setup) { return double(setup.sizes.batch_size); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    ring.capacity = u32(setup.sizes.buffer_size), batch_size = u32(setup.sizes.batch_size);
    n_batches = u32(batches_per_draw(batch_size));
    field.outcomes("ring", ids, ring.capacity, ring.capacity);
    field.generator("batch_generator", generator);
    field.working(ring.head);
    field.working(batch);
    field.working(ahead, 1);
    field.working(slots, whole_draws(n_batches * batch_size));
    field.scratch(picked, batch_size);
    field.scratch(errors, batch_size);
  }

  void start(const Position& position) {
    if (!is_seeded(*generator)) seed(*generator, position.key, Purpose::replay);
    ring.head = u32(position.time % ring.capacity);
    batch = u32(greater(position.time - ring.capacity, 0) % n_batches);
    *ahead = *generator;
    draw();
  }

  TDLAB_INLINE void draw() {
    *generator = *ahead;
    draw_slots(*ahead, ring.capacity, n_batches * batch_size, slots);
  }

  TDLAB_INLINE void observe(u32 id) { ids[ring.push()] = id; }

  TDLAB_INLINE void update(auto& memory, const auto& newest, Real, Real alpha,
                           const auto& outcomes) {
    observe(newest.id);
    const u32* drawn = slots + batch * batch_size;
    each(batch_size, [&](i64 i) TDLAB_LAMBDA {
      const auto t = outcomes.at(memory, ids[drawn[i]]);
      picked[i] = t.state;
      errors[i] = t.ratio * memory.error(t);
    });
    const Real share = alpha * (1.0 / batch_size);
    each(batch_size,
         [&](i64 i) TDLAB_LAMBDA { memory.add(w, share * errors[i], memory.row(picked[i])); });
    if (++batch == n_batches) batch = 0, draw();
  }
};

Kernel kernel_counted_replay_td(const Setup& setup);

Kernel kernel_replay_td(const Setup& setup) {
  constexpr i64 kBinomialCost = 32;  // in single draws
  const i64 kinds = lesser(setup.sizes.buffer_size, setup.model.n_ids / 2);
  const bool counted =
      setup.sizes.batch_size > greater(256, lesser(kBinomialCost * kinds, 1 << 24));
  return counted ? kernel_counted_replay_td(setup) : select<ReplayTD>(setup);
}

}  // namespace tdlab::TDLAB_TARGET
