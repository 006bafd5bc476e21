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
from typing import Any, NamedTuple

import numpy as np

from tdlab._engine.engine import Engine, Piece, Report, Stretch, copied
from tdlab._support import checks as check


class _Parcel(NamedTuple):
    """The engine, left in a file: an Executor has no other way to send something once."""

    path: Path
    digest: str


@functools.lru_cache(maxsize=1)
def _open(parcel: _Parcel) -> Engine | None:
    """None on a machine that cannot see the file."""
    data = parcel.path.read_bytes() if parcel.path.is_file() else b""
    return pickle.loads(data) if hashlib.sha256(data).hexdigest() == parcel.digest else None


def _work(shared: Any, piece: Piece, stretch: Stretch, threads: int) -> Report | None:
    engine = _open(shared) if isinstance(shared, _Parcel) else shared
    if engine is None:
        return None
    # A scheduler may run a task again, so its input must stay as it was.
    reports = engine.advance([piece._replace(records=copied(piece.records))], stretch, threads)
    return reports[0]


def _cut(pieces: Sequence[Piece], tasks: int) -> list[tuple[int, Piece]]:
    size = math.ceil(sum(len(piece.records) for piece in pieces) / tasks)
    return [
        (index, Piece(variant, records[first : first + size], form_of[first : first + size]))
        for index, (variant, records, form_of) in enumerate(pieces)
        for first in range(0, len(records), size)
    ]


def _join(parts: Sequence[Report]) -> Report:
    joined: list[Any] = [
        None if x[0] is None else np.concatenate(x) for x in zip(*parts, strict=True)
    ]
    return Report(*joined)


@contextlib.contextmanager
def _share(executor: Any, engine: Engine) -> Iterator[tuple[Callable[..., Any], Any, int]]:
    """A way to submit, what stands for the engine in a task, and the number of workers."""
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client):
        import cloudpickle
        import dask

        # A task, not a scatter: the scheduler can then give it to a dead worker's replacement.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            submit = functools.partial(executor.submit, pure=False)
            shared = submit(pickle.loads, cloudpickle.dumps(engine))
            yield submit, shared, sum(executor.nthreads().values()) or 32
        return
    remedy = "a concurrent.futures.Executor or a Dask Client"
    check.instance("executor", executor, concurrent.futures.Executor, remedy)
    workers = getattr(executor, "_max_workers", os.cpu_count() or 1)
    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        yield executor.submit, engine, workers
        return
    with tempfile.TemporaryDirectory(prefix="tdlab-") as folder:
        data, path = pickle.dumps(engine), Path(folder, "engine")
        path.write_bytes(data)
        yield executor.submit, _Parcel(path, hashlib.sha256(data).hexdigest()), workers


@contextlib.contextmanager
def spread(executor: Any, engine: Engine) -> Iterator[Callable[..., list[Report]]]:
    """Gives a stand-in for `engine.advance`."""
    with _share(executor, engine) as (submit, shared, workers):
        reached = 0

        def advance(
            pieces: Sequence[Piece], stretch: Stretch, threads: int, progress: Callable[[int], None]
        ) -> list[Report]:
            nonlocal reached
            cuts, units = _cut(pieces, 2 * workers), 0
            futures = [submit(_work, shared, cut, stretch, threads) for _, cut in cuts]
            parts: list[list[Report]] = [[] for _ in pieces]
            try:
                for task, (_, cut) in enumerate(cuts):
                    if futures[task].result() is None:
                        futures[task] = submit(_work, engine, cut, stretch, threads)
                    units += len(cut.records)
                    progress(units * (stretch.stop - reached))
                for (index, _), future in zip(cuts, futures, strict=True):
                    parts[index].append(future.result())
            except BaseException:
                for future in futures:
                    future.cancel()
                raise
            reached = stretch.stop
            return list(map(_join, parts))

        yield advance
