// A user's rule, called through tdlab_rule.h once per stretch of transitions.
#include "kernels/rule.hpp"
#include "tdlab_rule.h"

namespace tdlab::TDLAB_TARGET {

struct PluginMemory {
  static constexpr bool kInPlace = true;
  double* weights;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.array("weights", weights, vectors_for(setup.features.n_columns) * kLanes);
  }
  void start() {}
  const double* estimate(double, double*) const { return weights; }
};

struct Plugin {
  double *parameters, *memory, *reward, *discount, *ratio, *step_size;
  u32 *state, *next_state;
  unsigned char* last;

  // Unknown work: assume a pass over the weights, so that Ctrl-C is seen in time.
  static double cost(const Setup& setup) {
    return setup.features.storage == Storage::dense ? 4 : double(setup.features.n_columns);
  }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.array("parameters", parameters, setup.sizes[0]);
    field.array("memory", memory, setup.sizes[1]);
    field.scratch(state, kBlock), field.scratch(next_state, kBlock), field.scratch(last, kBlock);
    field.scratch(reward, kBlock), field.scratch(discount, kBlock), field.scratch(ratio, kBlock);
    field.scratch(step_size, kBlock);
  }

  void unpack(const Model model, const Cursor& cursor, double alpha, i64 n) const {
    const Plugin out = *this;  // a copy, which the stores below cannot alias
    const u32* ids = cursor.items;
    for (i64 t = 0; t < n; t += kLanes) {
      (alpha * Wide::at(cursor.decay + t)).put(out.step_size + t);
      if (!model.plain) continue;  // else the scratch's zeros are right for `last`
      Wide(model.details->discount).put(out.discount + t), Wide(1.0).put(out.ratio + t);
    }
    _Pragma("GCC unroll 4") for (i64 t = 0; t < n; ++t) {
      const u64 id = ids[t];
      out.state[t] = state_left(model.moves.slots, id);
      out.next_state[t] = TDLAB_TARGET::next_state(model.moves.slots, id);
      out.reward[t] = TDLAB_TARGET::reward(model.moves.slots, id);
    }
    for (i64 t = 0; t < n && !model.plain; ++t) {
      const Detail detail = detail_of(model, ids[t]);
      out.discount[t] = detail.discount, out.ratio[t] = detail.ratio, out.last[t] = !detail.going;
    }
  }
};

Kernel kernel_plugin(const Setup& setup) {
  if (setup.lanes || !setup.plugin) return {};
  using Learner = TDLAB_TARGET::Learner<double, Plugin, PluginMemory>;
  Kernel kernel = kernel_of<Learner, Plugin>(setup);
  kernel.advance = [](const Setup& setup, const Cursor* cursors, int count, i64 n) {
    const Matrix& features = setup.features;
    for (const Cursor* cursor = cursors; cursor < cursors + count; ++cursor) {
      Learner learner;
      learner.transfer<Pass::load>(setup, *cursor);
      const Plugin& rule = learner.rule;
      rule.unpack(setup.model, *cursor, learner.alpha, n);
      const tdlab_block block{n,
                              rule.state,
                              rule.next_state,
                              rule.reward,
                              rule.discount,
                              rule.ratio,
                              rule.last,
                              rule.step_size,
                              features.n_columns,
                              vectors_for(features.n_columns) * kLanes,
                              features.values,
                              features.offsets,
                              features.columns,
                              learner.memory.weights,
                              rule.memory,
                              setup.sizes[1],
                              rule.parameters,
                              cursor->position->time,
                              cursor->position->key};
      const int status = setup.plugin->learn(&block);
      if (status != TDLAB_OK) return status ? status : -1;
    }
    return 0;
  };
  return kernel;
}

}  // namespace tdlab::TDLAB_TARGET
