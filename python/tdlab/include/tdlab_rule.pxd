# Cython's view of tdlab_rule.h, where each member is explained.
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cdef extern from "tdlab_rule.h" nogil:
    enum:
        TDLAB_RULE_VERSION
        TDLAB_OK
    const char* TDLAB_RULE_CAPSULE

    ctypedef struct tdlab_block:
        int64_t size
        const uint32_t* state
        const uint32_t* next_state
        const double* reward
        const double* discount
        const double* ratio
        const uint8_t* last
        const double* alpha
        int64_t n_features
        int64_t stride
        const double* values
        const int64_t* offsets
        const uint32_t* columns
        double* weights
        double* memory
        int64_t memory_size
        const double* parameters
        int64_t step
        uint64_t key
        const double* target_probability
        const double* behavior_probability

    ctypedef struct tdlab_rule:
        int64_t version
        int (*learn)(const tdlab_block*) noexcept nogil

    double tdlab_dot(const tdlab_block* block, const double* vector, uint32_t state)
    void tdlab_add(const tdlab_block* block, double* vector, double amount, uint32_t state)


# `rule` must outlive the capsule: declare it at module level.
cdef inline object tdlab_capsule(tdlab_rule* rule):
    return PyCapsule_New(rule, TDLAB_RULE_CAPSULE, NULL)
