// A learner lists its members once, in `fields`. That one list lays out its record, moves its
// scalars to and from registers, and names what Python sets and saves.
//
//   setting    a parameter, which Python fills by name
//   learned    state that differs between settings
//   observed   state that depends on the trajectory alone, so that a sweep's settings share it
//   outcomes   the same, for transitions: ids in the record, and outcome numbers outside it
//   working    whatever `start` can derive from the above. It is never saved, so it may change
//   scratch    space that need not outlive a step
#pragma once

#include "kernels/math/simd.hpp"

namespace tdlab::TDLAB_TARGET {

enum class Pass { describe, load, save };

template <Pass kPass>
class Fields {
 public:
  TDLAB_INLINE Fields(const Setup& setup, const Cursor& cursor, Layout* layout = nullptr)
      : setup_(setup),
        cursor_(cursor),
        record_(reinterpret_cast<std::byte*>(cursor.position)),
        layout_(layout) {}

  template <class T>
  TDLAB_INLINE void setting(const char* name, T& x) {
    describe<T>(name, Role::setting, working(x), 1);
  }
  TDLAB_INLINE void setting(const char* name, double*& x, i64 count) {
    describe<double>(name, Role::setting, working(x, count), count);
  }

  template <class T>
  TDLAB_INLINE void learned(const char* name, T& x) {
    describe<T>(name, Role::learned, working(x), 1);
  }
  // Each setting has `count` numbers, at the head of `cells` entries.
  template <class T>
  TDLAB_INLINE void learned(const char* name, T*& x, i64 count, i64 cells) {
    describe<T>(name, Role::learned, working(x, cells), count);
  }
  // One setting's square matrix, whose rows are padded in the record.
  TDLAB_INLINE void matrix(const char* name, double*& x, i64 n) {
    learned(name, x, n * n, n * vectors_for(n) * kLanes);
    if (kPass == Pass::describe) layout_->fields[layout_->n_fields - 1].row_length = n;
  }
  // The core places these, since it may use the caller's own array.
  template <class T>
  TDLAB_INLINE void weights(T*& x) {
    if (kPass == Pass::load) x = reinterpret_cast<T*>(cursor_.weights);
  }

  // An index gives its bound, so that a loaded file can be checked.
  template <class T>
  TDLAB_INLINE void observed(const char* name, T& x, i64 bound = 0) {
    describe<T>(name, Role::observed, working(x), 1, bound);
  }
  TDLAB_INLINE void generator(const char* name, Stream*& x) {
    describe<u64>(name, Role::observed, working(x, 1), sizeof(Stream) / sizeof(u64));
  }
  TDLAB_INLINE void outcomes(const char* name, u32*& x, i64 count, i64 cells) {
    describe<u32>(name, Role::outcomes, working(x, cells), count);
  }

  // These two return the offset in the record.
  template <class T>
  TDLAB_INLINE i64 working(T& x) {
    const i64 offset = place<T>(1);
    if (kPass == Pass::load) x = *reinterpret_cast<T*>(record_ + offset);
    if (kPass == Pass::save) *reinterpret_cast<T*>(record_ + offset) = x;
    return offset;
  }
  template <class T>
  TDLAB_INLINE i64 working(T*& x, i64 count) {
    size_ = lines(size_);
    const i64 offset = place<T>(count);
    if (kPass == Pass::load) x = reinterpret_cast<T*>(record_ + offset);
    return offset;
  }

  // Keeps a copy of an array's entry in the learner.
  template <class T>
  TDLAB_INLINE void mirror(T& x, T* array, i64 i) {
    if (kPass == Pass::load) x = array[i];
    if (kPass == Pass::save) array[i] = x;
  }

  template <class T>
  TDLAB_INLINE void scratch(T*& x, i64 count) {
    if (kPass == Pass::load) x = reinterpret_cast<T*>(cursor_.scratch + scratch_size_);
    scratch_size_ += lines(count * sizeof(T));
    if (kPass == Pass::describe) layout_->scratch_size = scratch_size_;
  }

  // For what a learner derives each time that it is loaded.
  static constexpr bool kLoads = kPass == Pass::load;
  TDLAB_INLINE const bool* stop() const { return cursor_.stop; }
  TDLAB_INLINE double steps() const { return double(cursor_.position->time - setup_.warmup); }

 private:
  TDLAB_INLINE static i64 lines(i64 bytes) { return (bytes + 63) & -64; }

  template <class T>
  TDLAB_INLINE i64 place(i64 count) {
    constexpr i64 alignment = sizeof(T) < 64 ? sizeof(T) : 64;
    const i64 offset = (size_ + alignment - 1) & -alignment;
    size_ = offset + count * sizeof(T);
    if (kPass == Pass::describe) layout_->size = lines(size_);
    return offset;
  }

  template <class T>
  TDLAB_INLINE void describe(const char* name, Role role, i64 offset, i64 count, i64 bound = 0) {
    if (kPass != Pass::describe || count == 0) return;
    constexpr char type = kSame<T, u32> ? 'I' : kSame<T, u64> ? 'Q' : 'd';
    const bool wide = kSame<T, Wide> && setup_.lanes;
    layout_->fields[layout_->n_fields++] = {name, role, type, wide, offset, count, bound, count};
  }

  const Setup& setup_;
  const Cursor& cursor_;
  std::byte* record_;
  Layout* layout_;
  i64 size_ = sizeof(Position);
  i64 scratch_size_ = 0;
};

}  // namespace tdlab::TDLAB_TARGET
