"""Runs a job to its horizon, here or on an executor, with progress and periodic saves."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from tdlab._engine import signals
from tdlab._engine.distribute import Executor, spread
from tdlab._engine.job import Job
from tdlab._engine.pieces import Piece, Report, Stretch
from tdlab._engine.snapshot import Snapshot
from tdlab._support import checks as check
from tdlab._support.machine import default_threads

Saver: TypeAlias = Callable[[Snapshot], None]

_BAR_DELAY = 2.0  # seconds before a bar appears unasked
_USUAL_STRIDE = 1.0  # seconds; an interrupted call loses the stride under way
_FASTEST_GROWTH = 16  # from one stride to the next
_LEAST_GROWTH = 1.1  # less is the clock's noise


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to run. None of it changes a result."""

    threads: int
    progress: bool | None
    executor: Executor | None
    save_every: float

    @property
    def quiet(self) -> "Options":
        return replace(self, progress=False, executor=None)

    @classmethod
    def read(
        cls,
        *,
        threads: int | None,
        progress: bool | None,
        executor: Executor | None = None,
        save_every: float = 60.0,
    ) -> "Options":
        if threads is None:
            threads = default_threads() if executor is None else 1
        return cls(
            threads=check.whole("threads", threads, 1, 1024),
            progress=None if progress is None else check.flag("progress", progress),
            executor=executor,
            save_every=check.real("save_every", save_every, 0),
        )


@contextlib.contextmanager
def _bar(total: int, done: int, wanted: bool | None) -> Iterator[Callable[[float], object]]:
    """Gives a function that shows how far the work is. Unasked, it needs a person watching."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield float
        return
    from tqdm import tqdm

    delay = 0 if wanted else _BAR_DELAY
    with tqdm(total=total, initial=done, unit_scale=True, leave=bool(wanted), delay=delay) as bar:
        yield lambda reached: bar.update(max(min(int(reached), total) - bar.n, 0))
        bar.update(total - bar.n)


class _Pace:
    """Sizes the strides: short enough to lose little, long enough to hide the cost of pausing."""

    def __init__(self, save_every: float) -> None:
        self.save_every = save_every
        self.stride = 1
        self.pause = math.inf  # the quickest stride was little else
        self.elapsed = 0.0

    def note(self, took: float, *, state_moved: bool) -> None:
        self.pause = min(self.pause, took)
        self.elapsed += took
        efficient = min(self.elapsed / 10, 50 * self.pause)
        wanted = max(min(max(_USUAL_STRIDE, efficient), self.save_every), 4 * self.pause)
        # A stride never shrinks: latency would drive it to one step. And until the state moves,
        # each stride redoes the last.
        growth = max(min(wanted / max(took, 1e-6), _FASTEST_GROWTH), 1 if state_moved else 2)
        if growth > _LEAST_GROWTH:
            self.stride = math.ceil(self.stride * growth)


def _clock(snapshot: Snapshot | None) -> list[int]:
    return [x.clock("time") for x in snapshot.states] if snapshot else []


def _in_strides(
    go: Callable[[Snapshot | None, int], Snapshot],
    snapshot: Snapshot | None,
    *,
    horizon: int,
    save: Saver,
    save_every: float,
) -> Snapshot:
    """All learners pause at the same step, so a saved file is a whole Result."""
    pace = _Pace(save_every)
    saved = snapshot
    saved_at = time.monotonic()
    try:
        while snapshot is None or snapshot.done < horizon:
            began = time.monotonic()
            clock = _clock(snapshot)
            snapshot = go(snapshot, min((snapshot.done if snapshot else 0) + pace.stride, horizon))
            took = time.monotonic() - began
            pace.note(took, state_moved=clock != _clock(snapshot))
            if time.monotonic() + took / 2 >= saved_at + save_every:
                with signals.deferred():
                    save(snapshot)
                    saved = snapshot
                saved_at = time.monotonic()
    finally:
        if snapshot is not None and snapshot is not saved:
            with signals.deferred():
                save(snapshot)
    return snapshot


def drive(
    job: Job,
    snapshot: Snapshot | None,
    options: Options,
    *,
    save: Saver | None = None,
    horizon: int | None = None,
) -> Snapshot:
    """`horizon` stops it short of the experiment's own."""
    horizon = job.experiment.horizon if horizon is None else horizon
    if snapshot and snapshot.done >= horizon:
        return snapshot
    with contextlib.ExitStack() as stack:
        show = stack.enter_context(
            _bar(horizon, snapshot.done if snapshot else 0, options.progress)
        )
        advance: Callable[..., list[Report]] = job.engine.advance
        if options.executor is not None:
            advance = stack.enter_context(spread(options.executor, job.engine))

        def go(before: Snapshot | None, stop: int) -> Snapshot:
            done = before.done if before else 0

            def run(pieces: Sequence[Piece], stretch: Stretch) -> list[Report]:
                return advance(
                    pieces, stretch, options.threads, lambda n: show(done + n / job.n_units)
                )

            return job.advance(before, stop, run)

        if save is None:
            return go(snapshot, horizon)
        return _in_strides(go, snapshot, horizon=horizon, save=save, save_every=options.save_every)
