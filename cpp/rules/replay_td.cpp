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
  Stream* stream;
  u32 *ids, *slots, *picked;
  Real* errors;
  u32 batch_size, n_batches, batch;

  static i64 warmup(const Setup& setup) { return setup.sizes[0]; }
  static double cost(const Setup& setup) { return double(setup.sizes[1]); }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    ring.capacity = u32(setup.sizes[0]), batch_size = u32(setup.sizes[1]);
    n_batches = u32(batches_per_draw(batch_size));
    field.value("head", ring.head, ring.capacity);
    field.value("batch", batch, n_batches);
    field.array("replay_stream", stream, 1);
    field.ids("ring", ids, ring.capacity, setup.model);
    field.array("slots", slots, whole_draws(n_batches * batch_size), ring.capacity);
    field.scratch(picked, batch_size);
    field.scratch(errors, batch_size);
  }

  void start(u64 key) { seed(*stream, key, Purpose::replay); }
  TDLAB_INLINE void observe(u32 id) { ids[ring.push()] = id; }

  TDLAB_INLINE void update(auto& memory, const auto& newest, Real, Real alpha,
                           const auto& outcomes) {
    observe(newest.id);
    if (batch == 0) draw_slots(*stream, ring.capacity, n_batches * batch_size, slots);
    const u32* drawn = slots + batch * batch_size;
    batch = batch + 1 == n_batches ? 0 : batch + 1;

    each(batch_size, [&](i64 i) TDLAB_LAMBDA {
      const auto t = outcomes.at(memory, ids[drawn[i]]);
      picked[i] = t.state;
      errors[i] = t.ratio * memory.error(t);
    });
    const Real share = alpha * (1.0 / batch_size);
    each(batch_size,
         [&](i64 i) TDLAB_LAMBDA { memory.add(w, share * errors[i], memory.row(picked[i])); });
  }
};

Kernel kernel_replay_td(const Setup& setup) { return select<ReplayTD>(setup); }

}  // namespace tdlab::TDLAB_TARGET
