// The one entry point of an instruction set. The build lists the files of rules/ in TDLAB_RULES.
#include "kernels/math/decay.hpp"
#include "kernels/sampling/walk.hpp"
#include "kernels/score.hpp"
#include "rule_list.hpp"

#define TDLAB_QUOTED(name) #name
#define TDLAB_NAME(name) TDLAB_QUOTED(name)

namespace tdlab::TDLAB_TARGET {

#define TDLAB_DECLARE(name) Kernel kernel_##name(const Setup&);
TDLAB_RULES(TDLAB_DECLARE)

static Kernel find_kernel(const char* rule, const Setup& setup) {
#define TDLAB_MATCH(name) \
  if (__builtin_strcmp(rule, #name) == 0) return kernel_##name(setup);
  TDLAB_RULES(TDLAB_MATCH)
  return {};
}

static void begin(const Model& model, u64 seed_value, i64 run, Position& position) {
  position.key = run_key(seed_value, run);
  if (position.time > 0) return;
  seed(position.stream, position.key, Purpose::moves);
  if (model.source != Source::log) position.state = restart(model, position.key, 0);
}

static void walk_any(const Model& model, const Cursor* cursors, int count, i64 n) {
  if (model.source == Source::log) {
    for (int r = 0; r < count; ++r) {
      const i64 time = cursors[r].position->time;
      for (i64 t = 0; t < n; ++t) cursors[r].items[t] = u32(4 * (time + t));
    }
  } else if (model.moves.rows) {
    walk<false>(model, cursors, count, n);
  } else {
    walk<true>(model, cursors, count, n);
  }
}

static void overlaps(const Model& model, const Matrix& features, double* by_rank) {
  for (u64 rank = 0; rank < model.n_ids / 2; ++rank) {
    const DenseRow x = DenseRow::of(features, state_left(model.moves.slots, id_of(rank)));
    by_rank[rank] =
        dot(x, DenseRow::of(features, next_state(model.moves.slots, id_of(rank))).values);
  }
}

extern const Target target;
constinit const Target target{.name = TDLAB_NAME(TDLAB_TARGET),
                              .kernel = find_kernel,
                              .begin = begin,
                              .words = words,
                              .walk = walk_any,
                              .overlaps = overlaps,
                              .decay = decay,
                              .score = score,
                              .squared_norms = squared_norms};

}  // namespace tdlab::TDLAB_TARGET
