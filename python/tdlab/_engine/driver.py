"""Runs an experiment to its horizon, here or on an executor, with progress and periodic saves."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tdlab._engine.engine import Piece, Report, Stretch
from tdlab._engine.experiment import Experiment
from tdlab._engine.job import Job
from tdlab._engine.snapshot import Progress
from tdlab._evaluation.problem import Problem
from tdlab._support import checks as check
from tdlab._support.machine import default_threads


@contextlib.contextmanager
def _bar(total: int, wanted: bool | None) -> Iterator[Callable[[float], None]]:
    """Gives a function that shows how far the work is. Unasked, it waits for a person and 2 s."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    began = time.monotonic()
    bars: list[Any] = []

    def show(done: float) -> None:
        if not bars and (wanted or (wanted is None and watched and time.monotonic() > began + 2)):
            from tqdm import tqdm

            bars.append(tqdm(total=total, initial=int(done), unit_scale=True, leave=bool(wanted)))
        for bar in bars:
            bar.update(int(done) - bar.n)

    try:
        yield show
        show(total)
    finally:
        for bar in bars:
            bar.close()


def _in_strides(
    go: Callable[[Progress | None, int], Progress],
    progress: Progress | None,
    horizon: int,
    save: Callable[[Progress], None],
    save_every: float,
    longest: float,
) -> Progress:
    """All learners pause at the same step, so a saved file is a whole Result. Strides last up to
    `longest` seconds, and Ctrl-C loses only the one under way.
    """
    stride, saved, saved_at = 64, progress, time.monotonic()
    try:
        while progress is None or progress.done < horizon:
            began = time.monotonic()
            progress = go(progress, min((progress.done if progress else 0) + stride, horizon))
            took = max(time.monotonic() - began, 1e-6)
            if time.monotonic() - saved_at >= 0.9 * save_every:
                save(progress)
                saved = progress
                saved_at = time.monotonic()
            wanted = min(max(saved_at + save_every - time.monotonic(), 0.01), longest)
            stride = max(1, int(stride * min(16, wanted / took)))
    finally:
        if progress is not None and progress is not saved:
            save(progress)
    return progress


def drive(
    experiment: Experiment,
    problem: Problem | None,
    progress: Progress | None,
    *,
    threads: int | None = None,
    show: bool | None = None,
    executor: Any = None,
    save: Callable[[Progress], None] | None = None,
    save_every: float = 60.0,
) -> Progress:
    if threads is None:
        threads = default_threads() if executor is None else 1
    threads, horizon = check.whole("threads", threads, 1, 1024), experiment.horizon
    show = None if show is None else check.flag("progress", show)
    job = Job(experiment, problem, progress, threads)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(_bar(horizon, show))
        advance: Callable[..., list[Report]] = job.engine.advance
        if executor is not None:
            from tdlab._engine.distribute import spread

            advance = stack.enter_context(spread(executor, job.engine))
        done = progress.done if progress else 0

        def run(pieces: Sequence[Piece], stretch: Stretch) -> list[Report]:
            return advance(pieces, stretch, threads, lambda n: bar(done + n / job.n_units))

        def go(before: Progress | None, stop: int) -> Progress:
            nonlocal done
            done = before.done if before else 0
            return job.advance(before, stop, run)

        if save is None:
            return progress if progress and done == horizon else go(progress, horizon)
        # A pause copies the state, and makes an executor's workers wait for the slowest.
        longest = max(1.0, job.state_size / 1e7) if executor is None else math.inf
        return _in_strides(go, progress, horizon, save, save_every, longest)
