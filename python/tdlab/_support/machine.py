"""What this process may use of the machine, under containers and batch schedulers too.

Dask and joblib look only at the root control group or the innermost one. Slurm sets its limits on a
group in between, so all of them are read here.
"""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of their ancestors, in v1 and in v2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (GROUPS / controllers / each for each in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Empty where a file is missing, or says that there is no limit."""
    with contextlib.suppress(OSError, ValueError):
        found = [int(word) for name in names for word in (group / name).read_text().split()]
        if min(found) > 0:
            return found
    return []


def memory_limit() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return min(limits)


@functools.cache  # reading it takes as long as a short simulation
def cpu_quota() -> float:
    """In CPUs; infinite if there is none."""
    shares = [
        _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _groups("cpu")
    ]
    return min((time / period for time, period in filter(None, shares)), default=math.inf)


def default_threads() -> int:
    """The CPUs that this process may run on, or as many as its quota keeps busy."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min(cpus, cpu_quota()))
