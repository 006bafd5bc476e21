"""Spreads pieces of work over an executor that the user supplies."""

import concurrent.futures
import contextlib
import functools
import hashlib
import math
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tdlab._engine.engine import Engine
from tdlab._engine.pieces import Piece, Report, Stretch, join
from tdlab._support import checks as check

_FEWEST_DASK_TASKS = 32  # workers that join later find work, and an adaptive cluster asks for them


class Executor(Protocol):
    """A concurrent.futures.Executor, or a Dask Client."""

    @property
    def submit(self) -> Callable[..., object]: ...


class _Parcel(NamedTuple):
    """The engine, left in a file: an Executor has no other way to send something once."""

    path: Path
    digest: str


@functools.lru_cache(maxsize=1)
def _open(parcel: _Parcel) -> Engine | None:
    """None on a machine that cannot see the file."""
    data = parcel.path.read_bytes() if parcel.path.is_file() else b""
    return pickle.loads(data) if hashlib.sha256(data).hexdigest() == parcel.digest else None


def _work(
    shared: Engine | _Parcel | bytes, pieces: Sequence[Piece], stretch: Stretch, threads: int
) -> list[Report] | None:
    engine = _open(shared) if isinstance(shared, _Parcel) else shared
    if engine is None:
        return None
    loaded: Engine = pickle.loads(engine) if isinstance(engine, bytes) else engine
    # A scheduler may run a task again, so its input must stay as it was.
    return loaded.advance([piece.copy() for piece in pieces], stretch, threads)


def _pickled(engine: Engine) -> bytes:
    """With the code of a rule that the workers could not import."""
    import cloudpickle

    return bytes(cloudpickle.dumps(engine))


class _Workers(NamedTuple):
    submit: Callable[..., Any]
    shared: object  # what stands for the engine in a task
    n_tasks: Callable[[], int]


@contextlib.contextmanager
def _workers(executor: Executor, engine: Engine) -> Iterator[_Workers]:
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client):
        import dask

        # A task, not a scatter: the scheduler can then give it to a dead worker's replacement.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            submit = functools.partial(executor.submit, pure=False)
            yield _Workers(
                submit,
                shared=submit(pickle.loads, _pickled(engine)),
                n_tasks=lambda: max(2 * sum(executor.nthreads().values()), _FEWEST_DASK_TASKS),
            )
        return
    if not isinstance(executor, concurrent.futures.Executor):
        raise TypeError(
            f"executor is {check.show(executor)}; pass a concurrent.futures.Executor or a Dask "
            "Client"
        )

    def n_tasks() -> int:
        return 2 * getattr(executor, "_max_workers", os.cpu_count() or 1)

    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        yield _Workers(executor.submit, engine, n_tasks)
        return
    with tempfile.TemporaryDirectory(prefix="tdlab-") as folder:
        data = _pickled(engine)
        path = Path(folder, "engine")
        path.write_bytes(data)
        yield _Workers(executor.submit, _Parcel(path, hashlib.sha256(data).hexdigest()), n_tasks)


def _units(pieces: Sequence[Piece]) -> int:
    return sum(piece.n_packs * piece.n_runs for piece in pieces)


def _bundles(pieces: Sequence[Piece], size: int) -> list[list[Piece]]:
    """Small pieces, as a problem for each run makes, share a task."""
    bundles: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        if room < _units([piece]):
            bundles.append([])
            room = size
        bundles[-1].append(piece)
        room -= _units([piece])
    return bundles


@contextlib.contextmanager
def spread(executor: Executor, engine: Engine) -> Iterator[Callable[..., list[Report]]]:
    """Gives a stand-in for `engine.advance`."""
    with _workers(executor, engine) as workers:
        reached = 0

        def advance(
            pieces: Sequence[Piece], stretch: Stretch, threads: int, progress: Callable[[int], None]
        ) -> list[Report]:
            nonlocal reached
            size = math.ceil(_units(pieces) / workers.n_tasks())
            grids = [piece.split(size) for piece in pieces]
            bundles = _bundles([part for grid in grids for row in grid for part in row], size)
            futures = [workers.submit(_work, workers.shared, x, stretch, threads) for x in bundles]
            try:
                units = 0
                for task, bundle in enumerate(bundles):
                    if futures[task].result() is None:
                        futures[task] = workers.submit(
                            _work, _pickled(engine), bundle, stretch, threads
                        )
                    units += _units(bundle)
                    progress(units * (stretch.stop - reached))
                reports = iter([report for future in futures for report in future.result()])
            except BaseException:
                for future in futures:
                    future.cancel()
                raise
            reached = stretch.stop
            rows = [[join([next(reports) for _ in row], axis=1) for row in grid] for grid in grids]
            return [join(row, axis=0) for row in rows]

        yield advance
