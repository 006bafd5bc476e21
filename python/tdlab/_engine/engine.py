"""Advances learners' records in the compiled core. This is all that a remote worker runs."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdlab import _core
from tdlab._data.transitions import Transitions
from tdlab._engine.batches import Variant
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.forms import Form
from tdlab._learners.prediction import Learner
from tdlab._models.mrp import MRP
from tdlab._support.checks import Array, Matrix
from tdlab._support.packing import aligned_zeros
from tdlab.errors import RuleError
from tdlab.rules import CustomRule


class Piece(NamedTuple):
    """Some units of one batch."""

    variant: Variant
    records: Array  # (units, bytes)
    form_of: Array  # (units, lanes, metrics)


class Report(NamedTuple):
    """What became of a piece."""

    records: Array
    scores: Array  # (units, lanes, metrics, checkpoints)
    weights: Array | None  # (units, lanes, features); None if the records hold them as they are
    rates: Array  # (units, lanes)


class Stretch(NamedTuple):
    """How far to go, and where to record on the way."""

    stop: int
    by_episode: bool
    checkpoints: Array


@dataclass(frozen=True, eq=False)
class Engine:
    """What every piece of a call shares."""

    origin: MRP | Transitions
    basis: Basis
    first_law: Matrix | None
    sampling: str
    seed: int
    learner: Learner
    forms: tuple[Form, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def source(self) -> _core.Source:
        if isinstance(self.origin, MRP):
            return self.origin._source(self.first_law, self.sampling)
        return self.origin._source(self.basis.n_states)

    def kernel(self, variant: Variant) -> _core.Kernel:
        return variant.kernel(self.source, self.basis, self.learner._plugin(self.basis))

    def advance(
        self,
        pieces: Sequence[Piece],
        stretch: Stretch,
        threads: int,
        progress: Callable[[int], object] = int,
    ) -> list[Report]:
        """Changes the records in place, unless they have to be moved onto cache lines first."""
        work, reports = [], []
        for variant, records, form_of in pieces:
            if records.ctypes.data % 64 or not records.flags.writeable:
                records = copied(records)
            kernel, rows = self.kernel(variant), form_of.shape[:2]
            as_is = kernel.in_place and not variant.lanes
            report = Report(
                records,
                np.full((*form_of.shape, len(stretch.checkpoints)), np.inf),
                None if as_is else np.empty((*rows, self.basis.n_features)),
                np.empty(rows),
            )
            reports.append(report)
            work.append((kernel, records, np.array(form_of, np.uint32, order="C"), *report[1:]))
        forms, n_metrics = [form.compiled for form in self.forms], pieces[0].form_of.shape[2]
        with _reporting(self.learner):
            _core.run(work, forms, n_metrics, self.seed, *stretch, threads, progress)
        return reports


@contextlib.contextmanager
def _reporting(learner: Learner) -> Iterator[None]:
    """Compiled callbacks cannot raise; they pass their exception to the unraisable hook."""
    causes: list[BaseException | None] = [None]
    usual = sys.unraisablehook

    def keep(unraisable: Any) -> None:
        if threading.current_thread().name.startswith("Dummy"):  # a thread of the core's
            causes.append(unraisable.exc_value)
        else:
            usual(unraisable)

    if isinstance(learner, CustomRule):
        sys.unraisablehook = keep
    try:
        yield
    except _core.RuleFailure as failure:
        cause = causes[-1]
        how = f"raised {cause!r}" if cause else f"returned {failure.args[0]} instead of TDLAB_OK"
        raise RuleError(f"the rule {learner} {how}; fix it and run again") from cause
    finally:
        if sys.unraisablehook is keep:
            sys.unraisablehook = usual


def copied(records: Array) -> Array:
    copy = aligned_zeros(records.shape, np.uint8)
    copy[:] = records
    return copy
