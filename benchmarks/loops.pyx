# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Hand-written Cython: typed memoryviews, alias tables and an inlined generator."""
from libc.math cimport sqrt
from libc.stdint cimport uint32_t, uint64_t

import numpy as np


cdef inline uint64_t next_bits(uint64_t* counter) noexcept nogil:
    counter[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = counter[0]
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL
    return z ^ z >> 31


def run(const uint32_t[:, ::1] keep, const uint32_t[:, ::1] other, const uint32_t[:, ::1] successors,
        const double[:, ::1] rewards, const double[:, ::1] phi, double[::1] out, uint64_t seed,
        long steps, double alpha, double gamma, double decay, double radius, long size, long batch):
    cdef long n = out.shape[0], step, i, head = 0
    cdef uint64_t counter = seed, bits, column, spare, state = 0, following, slot
    cdef double delta, squares
    cdef double[::1] w = np.zeros(n) if phi.shape[0] else out, trace = np.zeros(n if decay else 0)
    cdef double[::1] earned = np.empty(size), errors = np.empty(batch)
    cdef uint32_t[::1] states = np.empty(size, np.uint32), nexts = np.empty(size, np.uint32)
    cdef uint32_t[::1] picked = np.empty(batch, np.uint32)
    for step in range(-size, steps):
        bits = next_bits(&counter)
        column = (bits >> 32) * keep.shape[1] >> 32
        spare = other[state, column]
        column = spare + (<uint32_t>bits < keep[state, column]) * (column - spare)
        delta, following = rewards[state, column], successors[state, column]
        if size:
            states[head], nexts[head], earned[head] = state, following, delta
            head = head + 1 if head + 1 < size else 0
            if step >= 0:
                for i in range(batch):
                    slot = (next_bits(&counter) >> 32) * size >> 32
                    picked[i] = states[slot]
                    errors[i] = earned[slot] + gamma * w[nexts[slot]] - w[states[slot]]
                for i in range(batch):
                    w[picked[i]] += alpha / batch * errors[i]
        elif phi.shape[0]:
            for i in range(n):
                delta += w[i] * (gamma * phi[following, i] - phi[state, i])
            squares = 0
            for i in range(n):
                out[i] += w[i] / steps
                if decay:
                    trace[i] = decay * trace[i] + phi[state, i]
                w[i] += alpha * delta * (trace[i] if decay else phi[state, i])
                squares += w[i] * w[i]
            if squares > radius * radius:
                for i in range(n):
                    w[i] *= radius / sqrt(squares)
        else:
            delta = alpha * (delta + gamma * w[following] - w[state])
            if decay:
                trace[state] += 1
                for i in range(n):
                    w[i] += delta * trace[i]
                    trace[i] = decay * trace[i] if trace[i] > 1e-200 else 0
            else:
                w[state] += delta
        state = following
