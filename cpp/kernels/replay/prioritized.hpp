// Prioritised replay (Schaul et al., 2016).
#pragma once

#include "kernels/replay/priorities.hpp"
#include "kernels/replay/uniform.hpp"

namespace tdlab::TDLAB_TARGET {

class Prioritized {
 public:
  static i64 largest_batch(const Setup& setup) { return setup.sizes.batch_size; }
  static double cost(const Setup& setup) { return 16 * double(setup.sizes.batch_size); }

  void fields(auto& field, const Setup& setup) {
    batch_size_ = setup.sizes.batch_size;
    const i64 n_leaves = tree_.n_leaves = Priorities::leaves_for(setup.sizes.buffer_size);
    history_.fields(field, setup);
    field.setting("priority", tree_.exponent);
    field.setting("correction", tree_.correction);
    field.learned("largest_priority", tree_.largest);
    field.observed("batch_draws", uniform_.used);
    field.working(uniform_.key);
    // The leaves follow the inner nodes directly.
    double* leaves = nullptr;
    field.working(tree_.sums, vectors_for(n_leaves) * kLanes);
    field.learned("priorities", leaves, setup.sizes.buffer_size, n_leaves);
    if (field.kLoads) tree_.sums = leaves - n_leaves;
    field.scratch(slots_, batch_size_);
    field.scratch(errors_, batch_size_);
  }

  void start(const Position& position) {
    history_.start(position);
    uniform_.key = word_at(position.key, Purpose::replay, 0);
    tree_.add_up();
  }

  void observe(u32 id) {
    const u32 slot = history_.ring.push();
    history_.ids[slot] = id;
    tree_.admit(slot);
  }

  Drawn draw(const List& list) {
    tree_.draw(batch_size_, uniform_, slots_, list.weights);
    // A damaged file may hold priorities for slots that are empty.
    for (i64 i = 0; i < batch_size_; ++i)
      list.ids[i] = history_.ids[lesser(slots_[i], history_.ring.size - 1)];
    return {batch_size_, 1 / double(batch_size_)};
  }

  void note(const double* errors) {
    __builtin_memcpy(errors_, errors, batch_size_ * sizeof(double));
    tree_.update(batch_size_, slots_, errors_);
  }

 private:
  History history_;
  Priorities tree_;
  Uniforms uniform_;
  u32* slots_;
  double* errors_;
  i64 batch_size_;
};

}  // namespace tdlab::TDLAB_TARGET
