"""How many threads a call uses unless told."""

import os
import sys


def default_threads() -> int:
    """The CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
