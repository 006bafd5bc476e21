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

// Eight lanes on every instruction set, so that all of them group a sweep's settings alike.
constexpr int kLanes = 8;
constexpr int kWordsPerDraw = 2 * kLanes;  // 32-bit words from one turn of the generator
constexpr int kBlock = 512;                // transitions drawn at once for each run
constexpr int kBlockStride = kBlock + 3 * kWordsPerDraw;  // room to skip, round up and look ahead
constexpr int kLookAhead = 4;  // steps past a stretch whose words, or valid ids, may be read
constexpr i64 kNever = i64(1) << 62;
constexpr int kMaxGroup = 32;  // runs that one thread interleaves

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
  // A slot in eight bytes, so that more of a far table stays in the cache: from the low end, both
  // next states in `state_bits` each, and then the top of the threshold. Null for other tables.
  const u64* brief;
  u32 state_bits;
};

enum class Source { walk, walk_with_restarts, independent, log };

struct Model {
  Alias moves, starts;
  const Detail* details;  // at [(id + 1) >> detail_shift]
  u32 detail_shift;
  const u32* outcome_of_rank;  // null for a log, whose transition t has the id 4 t
  const u32* row_of_rank;      // under a fixed behaviour, state * n_actions + action; else null
  i64 time_limit;              // the most steps of an episode
  u32 n_states, n_ids, n_outcomes;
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
  bool largest;     // the largest term, not their sum
  bool triangular;  // dense row i starts with i zeros
  bool root, time_average;
};

// The step size is alpha * (offset + count)^-power; count is the step, or the state's visits.
struct Schedule {
  double offset, power;
  bool by_visit;
};

enum class Scheme { uniform, combined, reverse, prioritized, synchronous };

// The whole numbers that shape a rule's state. Each rule reads its own.
struct Sizes {
  i64 buffer_size, batch_size;  // replay
  Scheme scheme;
  i64 n_steps;                    // n-step returns
  i64 n_parameters, memory_size;  // plug-ins
};

// Orthonormal features that span the same values: Phi axes'. No rows if there is no need for them.
struct Whitening {
  Matrix features, axes;
};

// What control adds to a model. If it acts greedily, the table has a row for each state and action.
struct Choices {
  u32 n_actions;  // 0 in prediction
  bool greedy;
  const double* limits;  // by state, padded: infinity for an available action, else minus infinity
  i64 limits_stride;     // 0 if all states are alike
  const double* behavior;  // each pair's probability, if that is fixed
};

// What all learners of one batch share.
struct Setup {
  Model model;
  Choices choices;
  const u32* live_rows;  // those that synchronous sampling draws from
  i64 n_live_rows;
  Matrix features;
  Schedule schedules[2];  // for alpha, and for a second step size or epsilon
  Sizes sizes;
  i64 warmup;      // transitions that come before the first step
  bool lanes;      // one setting per vector lane
  bool traced;     // some lam is above zero
  bool one_trace;  // the lanes of each pack have the same lam
  bool summed;     // projection or averaging is on, which share their bookkeeping
  bool projected;
  bool taped;              // every step's estimate is written out
  const double* overlaps;  // x . x' by rank, where carrying values pays; else null
  Whitening whitening;
  const tdlab_rule* plugin;
  const double* behavior;  // each outcome's action's probability, at [outcome * behavior_stride]
  i64 behavior_stride;
};

// Eight xoshiro256++ generators side by side.
struct alignas(64) Stream {
  u64 words[4][kLanes];
};

// The head of every learner's record: where its run stands.
struct Position {
  Stream stream;
  u64 key;
  i64 time, episodes;
  u32 state;
  // The rest serves control.
  u32 planned;  // 1 + the action that is already chosen, or 0
  i64 episode_start;
  double rewards, returns;  // all so far, and those of the episodes that have ended
};

// The last three count the episodes that have ended.
struct Totals {
  double steps, rewards, episodes, returns, lengths;
};

// Where an agent writes its totals, and when it stops.
struct Ledger {
  const i64* mark;  // the next step or episode to write them at; the last is kNever
  Totals* totals;
  bool by_episode;
  i64 last_episode;
  i64 taken;  // the steps of the last stretch
};

// One learner's view of a stretch of transitions.
struct Cursor {
  Position* position;  // the rule's fields follow it in memory
  double* weights;
  u32* items;  // outcome ids, or random words if the kernel walks; kBlockStride apart
  const double* decays[2];
  std::byte* scratch;
  const bool* stop;  // read atomically, by work that may take long
  double* tape;      // takes the estimate before each step, if the setup is taped
  i64 tape_stride;   // an entry's weights, then its last eight numbers for the reward rates
  Ledger* ledger;    // in control
  double* visits;    // of each row of the features, if a schedule counts them
};

// Estimates, `stride` apart. Each is [feature][lane], and has a reward rate for each lane.
struct Tape {
  const double *weights, *rates;
  i64 stride, length;
  bool lanes;
};

// kernels/learning/fields.hpp says what each means.
enum class Role { setting, learned, observed, outcomes };

struct Field {
  const char* name;
  Role role;
  char type;  // NumPy's type code
  bool wide;  // each entry is followed by the other lanes'
  i64 offset, count;
  i64 bound;       // entries are indices below this; 0 if any value is safe
  i64 row_length;  // in the record, each row of this many is padded to whole vectors
};

struct Layout {
  Field fields[32];
  int n_fields;
  i64 size, scratch_size;
};

// Takes `count` learners through n transitions. Returns non-zero if the rule failed.
using Advance = int (*)(const Setup&, const Cursor*, int count, i64 n);

// One rule on one layout.
struct Kernel {
  void (*describe)(const Setup&, Layout&);
  void (*start)(const Setup&, const Cursor&);  // derives the working fields from the named ones
  // Makes the named fields current, and goes on as if started from them. Null if they always are.
  void (*settle)(const Setup&, const Cursor&);
  void (*observe)(const Setup&, const Cursor&, i64 n);  // the warm-up, before any update
  Advance advance;
  // Gives the weights, [feature][lane], and writes each lane's reward rate if the rule has one.
  const double* (*estimate)(const Setup&, const Cursor&, double* space, double* rates);
  double cost;           // roughly the multiply-adds in a step
  double estimate_cost;  // the same for an estimate, per feature
  int together;          // how many units are worth interleaving
  bool walks;            // draws its own transitions from random words
  bool carries;          // reads the setup's overlaps
  bool in_place;         // the cursor's weights are the estimate
};

// All that one instruction set exports.
struct Target {
  const char* name;
  Kernel (*kernel)(const char* rule, const Setup&);  // empty if there is none
  void (*begin)(const Model&, u64 seed, i64 run, Position&);
  void (*words)(Stream&, i64 time, i64 n, u32* out);
  void (*walk)(const Model&, const Cursor*, int count, i64 n);
  void (*overlaps)(const Model&, const Matrix& features, double* by_rank);
  void (*decay)(const Schedule&, double* counts, i64 n);
  void (*score)(const Form&, const Tape&, double* scores);
  bool (*squared_norms)(const Tape&, i64 n_features, double limit, double* norms);
};

}  // namespace tdlab
