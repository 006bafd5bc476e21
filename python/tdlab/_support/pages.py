"""Zeroed memory for learners' state.

On a virtual machine, fresh pages can cost more than the learning done in them. So the last large
block to be freed is kept for the next call, marked so that the system may take it back at will.
"""

import collections
import contextlib
import mmap
import sys
import weakref

import numpy as np

from tdlab._support.checks import Array

_spare: collections.deque[mmap.mmap] = collections.deque(maxlen=1)


def _advise(block: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # only a hint, which a system may lack
        block.madvise(getattr(mmap, advice))


def _release(block: mmap.mmap) -> None:
    _advise(block, "MADV_FREE")
    _spare.append(block)


def zero_bytes(size: int) -> Array:
    if not 2**26 <= size <= 2**30 or sys.platform != "linux":
        return np.zeros(size, np.uint8)
    block = None
    with contextlib.suppress(IndexError):  # pop, not test and pop: other threads may be here too
        block = _spare.pop()
    if block is not None and len(block) == size:
        space = np.frombuffer(block, np.uint8)
        space.fill(0)
    else:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        _advise(block, "MADV_HUGEPAGE")
        space = np.frombuffer(block, np.uint8)
    weakref.finalize(space, _release, block).atexit = False  # every view keeps `space` alive
    return space
