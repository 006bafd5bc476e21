// A user's rule, called through tdlab_rule.h once per stretch of transitions.
#include "kernels/rule.hpp"
#include "tdlab_rule.h"

namespace tdlab::TDLAB_TARGET {

struct PluginMemory : Idle {
  double* weights;
  i64 n;

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    n = setup.features.n_columns;
    field.weights(weights);
  }
  void write_estimate(double, double* space) const {
    for (i64 i = 0; i < n; i += kLanes) Wide::at(weights + i).put(space + i);
  }
};

struct Plugin {
  double *parameters, *memory, *reward, *discount, *ratio, *step_size, *target, *behavior;
  u32 *state, *next_state;
  unsigned char* last;

  // Unknown work: assume a pass over the weights, so that Ctrl-C is seen in time.
  static double cost(const Setup& setup) {
    return setup.features.storage == Storage::dense ? 4 : double(setup.features.n_columns);
  }

  TDLAB_INLINE void fields(auto& field, const Setup& setup) {
    field.setting("parameters", parameters, setup.sizes.n_parameters);
    field.learned("memory", memory, setup.sizes.memory_size, setup.sizes.memory_size);
    field.scratch(state, kBlock);
    field.scratch(next_state, kBlock);
    field.scratch(last, kBlock);
    field.scratch(reward, kBlock);
    field.scratch(discount, kBlock);
    field.scratch(ratio, kBlock);
    field.scratch(step_size, kBlock);
    field.scratch(target, kBlock);
    field.scratch(behavior, kBlock);
  }

  void unpack(const Setup& setup, const Cursor& cursor, double alpha, i64 n) const {
    const Plugin out = *this;  // copies, which the stores below cannot alias
    const Model model = setup.model;
    const u32* ids = cursor.items;
    for (i64 t = 0; t < n; t += kLanes) {
      (alpha * Wide::at(cursor.decays[0] + t)).put(out.step_size + t);
      if (!model.plain) continue;  // else the scratch's zeros are right for `last`
      Wide(model.details->discount).put(out.discount + t);
      Wide(1.0).put(out.ratio + t);
    }
    _Pragma("GCC unroll 4") for (i64 t = 0; t < n; ++t) {
      const u64 id = ids[t];
      out.state[t] = state_left(model.moves.slots, id);
      out.next_state[t] = TDLAB_TARGET::next_state(model.moves.slots, id);
      out.reward[t] = TDLAB_TARGET::reward(model.moves.slots, id);
    }
    for (i64 t = 0; t < n && !model.plain; ++t) {
      const Detail detail = detail_of(model, ids[t]);
      out.discount[t] = detail.discount;
      out.ratio[t] = detail.ratio;
      out.last[t] = !detail.going;
    }
    for (i64 t = 0; t < n && setup.behavior && setup.plugin->version > 1; ++t) {
      out.behavior[t] = setup.behavior[outcome_of(model, ids[t]) * setup.behavior_stride];
      out.target[t] = out.ratio[t] * out.behavior[t];
    }
  }

  // Has the rule learn from n of the unpacked transitions.
  int learn(const Setup& setup, const Cursor& cursor, i64 first, i64 n) const {
    const Matrix& features = setup.features;
    const tdlab_block block{.size = n,
                            .state = state + first,
                            .next_state = next_state + first,
                            .reward = reward + first,
                            .discount = discount + first,
                            .ratio = ratio + first,
                            .last = last + first,
                            .alpha = step_size + first,
                            .n_features = features.n_columns,
                            .stride = vectors_for(features.n_columns) * kLanes,
                            .values = features.values,
                            .offsets = features.offsets,
                            .columns = features.columns,
                            .weights = cursor.weights,
                            .memory = memory,
                            .memory_size = setup.sizes.memory_size,
                            .parameters = parameters,
                            .step = cursor.position->time + first,
                            .key = cursor.position->key,
                            .target_probability = target + first,
                            .behavior_probability = behavior + first};
    const int status = setup.plugin->learn(&block);
    return status == TDLAB_OK ? 0 : status ? status : -1;
  }
};

Kernel kernel_plugin(const Setup& setup) {
  if (setup.lanes || !setup.plugin) return {};
  using Learner = TDLAB_TARGET::Learner<double, Plugin, PluginMemory>;
  Kernel kernel = kernel_of<Learner>(setup);
  kernel.walks = false;
  kernel.advance = [](const Setup& setup, const Cursor* cursors, int count, i64 n) {
    const i64 stretch = setup.taped ? 1 : n;
    for (const Cursor* cursor = cursors; cursor < cursors + count; ++cursor) {
      Learner learner;
      learner.transfer<Pass::load>(setup, *cursor);
      learner.rule.unpack(setup, *cursor, learner.alpha, n);
      for (i64 t = 0; t < n; t += stretch) {
        if (setup.taped) learner.write_to_tape(setup, *cursor, t);
        if (const int status = learner.rule.learn(setup, *cursor, t, stretch)) return status;
      }
    }
    return 0;
  };
  return kernel;
}

}  // namespace tdlab::TDLAB_TARGET
