"""A rule of one's own, in Cython: TD(0) with its error clipped."""
import dataclasses

import tdlab as td

from tdlab_rule cimport (
    TDLAB_OK, TDLAB_RULE_VERSION, tdlab_add, tdlab_block, tdlab_capsule, tdlab_dot, tdlab_rule,
)


cdef int learn(const tdlab_block* b) noexcept nogil:
    cdef double delta, clip = b.parameters[0]
    cdef long t
    if clip < 0:
        return 2  # anything but TDLAB_OK raises td.RuleError
    for t in range(b.size):
        delta = b.reward[t] + b.discount[t] * tdlab_dot(b, b.weights, b.next_state[t])
        delta -= tdlab_dot(b, b.weights, b.state[t])
        tdlab_add(b, b.weights, b.alpha[t] * b.ratio[t] * max(-clip, min(delta, clip)), b.state[t])
    return TDLAB_OK


cdef tdlab_rule rule = tdlab_rule(TDLAB_RULE_VERSION, learn)


@dataclasses.dataclass(frozen=True)
class ClippedTD(td.rules.CustomRule):
    clip: float = 1.0
    kernel = tdlab_capsule(&rule)
