// A learner lists its state once, in `fields`. That one list lays out its record, loads and saves
// its scalars, and tells Python the names, so parameters, saving and resuming need no more code.
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

enum class Pass { describe, load, save };

// Visit counts, where a schedule needs them, sit between the position and the learner's fields.
TDLAB_INLINE i64 visit_counts(const Setup& setup) {
  return setup.schedule.by_visit ? setup.model.n_states : 0;
}

template <Pass kPass>
class Fields {
 public:
  TDLAB_INLINE Fields(const Setup& setup, const Cursor& cursor, Layout* layout = nullptr)
      : record_(reinterpret_cast<std::byte*>(cursor.position)),
        scratch_(cursor.scratch),
        stop_(cursor.stop),
        layout_(layout) {
    place<double>("visits", visit_counts(setup), 0);
  }

  // Kept in the learner while it runs. Python fills those named after a setting; the rest start
  // at zero. An index gives its bound, so that a loaded file can be checked.
  template <class T>
  TDLAB_INLINE void value(const char* name, T& x, i64 bound = 0) {
    const i64 offset = place<T>(name, 1, bound);
    if (kPass == Pass::load) x = *reinterpret_cast<T*>(record_ + offset);
    if (kPass == Pass::save) *reinterpret_cast<T*>(record_ + offset) = x;
  }

  template <class T>
  TDLAB_INLINE void array(const char* name, T*& x, i64 count, i64 bound = 0) {
    size_ = lines(size_);
    const i64 offset = place<T>(name, count, bound);
    if (kPass == Pass::load) x = reinterpret_cast<T*>(record_ + offset);
  }

  TDLAB_INLINE void ids(const char* name, u32*& x, i64 count, const Model& model) {
    array(name, x, count, model.n_ids);
    if (kPass == Pass::describe) layout_->fields[layout_->n_fields - 1].ids = true;
  }

  // Keeps a copy of an array's entry in the learner, as `value` does.
  template <class T>
  TDLAB_INLINE void mirror(T& x, T* array, i64 i) {
    if (kPass == Pass::load) x = array[i];
    if (kPass == Pass::save) array[i] = x;
  }

  // Space that need not outlive a step.
  template <class T>
  TDLAB_INLINE void scratch(T*& x, i64 count) {
    if (kPass == Pass::load) x = reinterpret_cast<T*>(scratch_ + scratch_size_);
    scratch_size_ += lines(count * sizeof(T));
    if (kPass == Pass::describe) layout_->scratch_size = scratch_size_;
  }

  TDLAB_INLINE const bool* stop() const { return stop_; }

 private:
  TDLAB_INLINE static i64 lines(i64 bytes) { return (bytes + 63) & -64; }

  template <class T>
  TDLAB_INLINE i64 place(const char* name, i64 count, i64 bound) {
    constexpr i64 alignment = sizeof(T) < 64 ? sizeof(T) : 64;
    const i64 offset = (size_ + alignment - 1) & -alignment;
    size_ = offset + count * sizeof(T);
    if (kPass == Pass::describe && count > 0) {
      constexpr bool real = kSame<T, double> || kSame<T, Wide>;
      constexpr char type = real ? 'd' : sizeof(T) == 2 ? 'H' : sizeof(T) == 4 ? 'I' : 'Q';
      const i64 numbers = count * greater(1, sizeof(T) / 8);
      layout_->fields[layout_->n_fields++] = {name, type, offset, numbers, bound, false};
      layout_->size = lines(size_);
    }
    return offset;
  }

  std::byte *record_, *scratch_;
  const bool* stop_;
  Layout* layout_;
  i64 size_ = sizeof(Position), scratch_size_ = 0;
};

}  // namespace tdlab::TDLAB_TARGET
