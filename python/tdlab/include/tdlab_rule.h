/* The interface between tdlab and a user's own learning rule. See docs/your-own-rule.md. */
#ifndef TDLAB_RULE_H
#define TDLAB_RULE_H

#include <stdint.h>

#define TDLAB_RULE_VERSION 2            /* rules that were built for version 1 still run */
#define TDLAB_RULE_CAPSULE "tdlab.rule" /* the name of the PyCapsule that holds a tdlab_rule */

/* Success is not 0, because a callback that raises returns 0. */
#define TDLAB_OK 1

/* Consecutive transitions of one run, and the state of one setting's learner. */
typedef struct tdlab_block {
  int64_t size;
  const uint32_t* state;
  const uint32_t* next_state;
  const double* reward;
  const double* discount; /* 0 on termination */
  const double* ratio;
  const uint8_t* last; /* the episode ends here */
  const double* alpha; /* the step size, after its schedule */

  /* Tabular: values is null. Dense: offsets is null, and state s starts at values[s * stride].
     Sparse: state s has the entries from offsets[s] up to offsets[s + 1]. */
  int64_t n_features;
  int64_t stride;
  const double* values;
  const int64_t* offsets;
  const uint32_t* columns;

  double* weights;
  double* memory; /* the rule's own numbers: zero at first, then kept between calls */
  int64_t memory_size;
  const double* parameters; /* the learner's fields after alpha, in order */
  int64_t step;             /* transitions that came before this block */
  uint64_t key;             /* differs by seed and run, for rules that draw random numbers */

  /* Since version 2: the chance of the action taken, under each policy. NaN if a log lacks it. */
  const double* target_probability;
  const double* behavior_probability;
} tdlab_block;

/* `learn` is called from several threads at once, without the GIL. */
typedef struct tdlab_rule {
  int64_t version;
  int (*learn)(const tdlab_block*);
} tdlab_rule;

/* vector . x(state) */
static inline double tdlab_dot(const tdlab_block* b, const double* vector, uint32_t state) {
  double total = 0;
  if (!b->values) return vector[state];
  if (b->offsets) {
    for (int64_t i = b->offsets[state]; i < b->offsets[state + 1]; ++i) {
      total += b->values[i] * vector[b->columns[i]];
    }
    return total;
  }
  const double* x = b->values + state * b->stride;
  double totals[4] = {0, 0, 0, 0}; /* independent sums, which the compiler can vectorise */
  int64_t i = 0;
  for (; i + 4 <= b->n_features; i += 4) {
    for (int k = 0; k < 4; ++k) totals[k] += x[i + k] * vector[i + k];
  }
  for (; i < b->n_features; ++i) total += x[i] * vector[i];
  return total + ((totals[0] + totals[2]) + (totals[1] + totals[3]));
}

/* vector += amount * x(state) */
static inline void tdlab_add(const tdlab_block* b, double* vector, double amount, uint32_t state) {
  if (!b->values) {
    vector[state] += amount;
  } else if (b->offsets) {
    for (int64_t i = b->offsets[state]; i < b->offsets[state + 1]; ++i) {
      vector[b->columns[i]] += amount * b->values[i];
    }
  } else {
    const double* x = b->values + state * b->stride;
    for (int64_t i = 0; i < b->n_features; ++i) vector[i] += amount * x[i];
  }
}

#endif
