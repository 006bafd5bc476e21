// The plain structs that pass between the portable core and each instruction set's kernels.
// Nothing here has a member function, so the linker has no AVX-512 copy of anything to pick.
#pragma once

#include <cstddef>
#include <cstdint>

struct tdlab_rule;

namespace tdlab {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

// Eight lanes on every instruction set, so a state saved on one CPU resumes on another.
constexpr int kLanes = 8;
constexpr int kWordsPerDraw = 2 * kLanes;  // 32-bit words from one turn of the generator
constexpr int kBlock = 512;                // transitions drawn at once for each run
constexpr int kBlockStride = kBlock + 3 * kWordsPerDraw;  // room to skip, round up and look ahead
constexpr int kMaxGroup = 32;                             // runs that one thread interleaves

// One column of an alias table, with both its outcomes inside: a step costs one cache line.
// Sources, rings and rules name an outcome by the id 4 * slot + side, which is the offset of its
// `Side` in units of eight bytes and so needs no arithmetic to follow.
struct alignas(32) Slot {
  struct Side {
    u32 next;
    u32 tag;  // side 0: the high half of the slot's threshold; side 1: the state left
  } sides[2];
  double rewards[2];
};

struct Detail {
  double discount, ratio;
  double going;  // 0 where an episode ends, else 1
};

// A draw's column is the bits of its word under `mask`, in place.
struct RowPlace {
  u32 first_id, mask;
};

struct Alias {
  const Slot* slots;
  const u32* fine;       // each threshold's low half, read only when the high halves tie
  const RowPlace* rows;  // null when all rows are alike: row s then starts at id s << shift
  u32 shift, mask;
};

enum class Source { walk, walk_with_restarts, independent, log };

struct Model {
  Alias moves, starts;
  const Detail* details;  // at [(id + 1) >> detail_shift]
  u32 detail_shift;
  u32 n_states, n_ids;
  Source source;
  bool plain;  // one discount, no importance ratios, no episodes
  bool far;    // the table outgrows the cache, so prefetching pays
};

enum class Storage { identity, dense, sparse };

struct Matrix {
  Storage storage;
  i64 n_rows, n_columns;
  const double* values;  // dense rows are padded with zeros to whole vectors
  const i64* offsets;
  const u32* columns;
  double longest_row;  // the largest Euclidean norm; for dense rows only
};

// Every metric is sum_i weights_i (rows_i . w + shifts_i c - targets_i)^2, where
// c = rate_gain * reward rate - center . w. Vectors are padded like dense rows.
struct Form {
  Matrix rows;
  const double *weights, *targets;
  const double *shifts, *center;  // null when there is no shift
  double rate_gain;
  bool root, time_average;
};

// The step size is alpha * (offset + count)^-power; count is the step, or the state's visits.
struct Schedule {
  double offset, power;
  bool by_visit;
};

// What all learners of one batch share.
struct Setup {
  Model model;
  Matrix features;
  Schedule schedule;
  i64 sizes[2];  // the rule's whole-number settings
  bool lanes;    // one setting per vector lane
  bool traced;   // some lam is above zero
  bool extras;   // projection or averaging is on
  bool average;
  const tdlab_rule* plugin;
};

// Eight xoshiro256++ generators side by side.
struct alignas(64) Stream {
  u64 words[4][kLanes];
};

// The head of every learner's record: where its run stands.
struct Position {
  Stream stream;
  double diverged_at[kLanes];  // NaN until then
  double error_total[kLanes];  // behind the time-averaged metric
  u64 key;
  i64 run, time, episodes;
  u32 state, started;
};

// One learner's view of a stretch of transitions.
struct Cursor {
  Position* position;  // the rule's fields follow it in memory
  u32* items;          // outcome ids, or random words if the kernel walks; kBlockStride apart
  const double* decay;
  std::byte* scratch;
  const bool* stop;  // read atomically, by work that may take long
};

struct Field {
  const char* name;
  char type;  // NumPy's type code
  i64 offset, count;
  i64 bound;  // entries are indices below this; 0 if any value is safe
  bool ids;   // and they are outcome ids
};

struct Layout {
  Field fields[40];
  int n_fields;
  i64 size, scratch_size;
};

struct Estimate {
  const double* weights;  // [feature][lane]
  double reward_rate[kLanes];
};

// One rule on one layout.
struct Kernel {
  void (*describe)(const Setup&, Layout&);
  void (*start)(const Setup&, const Cursor&);
  void (*observe)(const Setup&, const Cursor&, i64 n);            // the warm-up, before any update
  int (*advance)(const Setup&, const Cursor*, int count, i64 n);  // non-zero if the rule failed
  Estimate (*estimate)(const Setup&, const Cursor&, double* space);
  i64 warmup;
  double cost;           // roughly the multiply-adds in a step
  double estimate_cost;  // the same for an estimate, per feature
  bool walks;            // draws its own transitions from random words
  bool in_place;         // the field "weights" is the estimate
};

// All that one instruction set exports.
struct Target {
  const char* name;
  Kernel (*kernel)(const char* rule, const Setup&);  // empty if there is none
  void (*begin)(const Model&, u64 seed, Position&);
  void (*words)(Stream&, i64 time, i64 n, u32* out);
  void (*walk)(const Model&, const Cursor*, int count, i64 n);
  void (*decay)(const Schedule&, double* counts, i64 n);
  double (*score)(const Form&, const double* weights, double reward_rate);
  bool (*bounded)(const double* weights, i64 n);
};

}  // namespace tdlab
