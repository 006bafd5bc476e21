"""Takes an experiment from one Result to a later one."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tdlab._engine import batches
from tdlab._engine.engine import Engine, Piece, Report, Stretch, copied
from tdlab._engine.experiment import Experiment
from tdlab._engine.snapshot import Progress
from tdlab._evaluation.forms import Form
from tdlab._evaluation.problem import Problem
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.checks import Array

Runner: TypeAlias = Callable[[Sequence[Piece], Stretch], list[Report]]


def _forms(problem: Problem, experiment: Experiment) -> tuple[tuple[Form, ...], Array]:
    """The distinct forms, and each setting's for each metric."""
    if set(experiment.metrics) - {"sse", "sse_time_average"}:
        problem.mrp._require_lasting()
    aims = [setting._aim() for setting in experiment.settings]
    forms: dict[Form, int] = {}
    by_aim = {
        aim: [forms.setdefault(problem._form(m, aim), len(forms)) for m in experiment.metrics]
        for aim in dict.fromkeys(aims)
    }
    return tuple(forms), np.array([by_aim[aim] for aim in aims], np.uint32)


class Job:
    def __init__(
        self, experiment: Experiment, problem: Problem | None, before: Progress | None, threads: int
    ) -> None:
        """Checks and plans; no learning happens yet."""
        self.experiment, origin = experiment, experiment.origin
        self._check_memory(0)
        experiment.validate()
        forms: tuple[Form, ...] = ()
        self.form_of, law = np.zeros((len(experiment.settings), 0), np.uint32), None
        if isinstance(origin, MRP):
            law = origin._first_law(experiment.start, experiment.sampling)
            forms, self.form_of = _forms(problem or experiment.problem, experiment)
        self.engine = Engine(
            origin,
            experiment.basis,
            law,
            experiment.sampling,
            experiment.seed,
            experiment.learner,
            forms,
        )
        if before:
            batches.require_match(before.batches, experiment, self.engine.source.n_outcomes)
        self.batches = (
            before.batches if before else batches.plan(experiment, self.engine.source.n_outcomes)
        )
        self.kernels = [self.engine.kernel(batch.variant) for batch in self.batches]
        sizes = zip(self.batches, self.kernels, strict=True)
        self.state_size = sum(len(b.settings) * experiment.runs * k.record_size for b, k in sizes)
        self._check_memory(
            self.state_size + threads * max(kernel.scratch_size for kernel in self.kernels)
        )
        self.n_units = experiment.runs * sum(len(batch.settings) for batch in self.batches)
        if before:
            before.require_layouts(self.kernels, experiment.unit == "episode")

    def _check_memory(self, state: int) -> None:
        experiment = self.experiment
        settings, recorded = math.prod(experiment.shape), len(experiment.checkpoints)
        numbers = recorded * len(experiment.metrics) * 3 + experiment.basis.n_features * 2 + 16
        check.memory(
            f"{settings:,} settings x {experiment.runs:,} runs of {experiment.learner}, with "
            f"{experiment.basis.n_features:,} weights and {recorded:,} checkpoints,",
            state + 8 * numbers * settings * experiment.runs,
            "use fewer runs, settings or checkpoints, or a smaller buffer",
        )

    def advance(self, before: Progress | None, stop: int, run: Runner) -> Progress:
        experiment, pieces = self.experiment, []
        for index, (batch, kernel) in enumerate(zip(self.batches, self.kernels, strict=True)):
            if before:
                records = copied(before.records[index])
            else:
                records = batches.new_records(experiment, batch, kernel)
            form_of = np.repeat(self.form_of[batch.settings], experiment.runs, axis=0)
            pieces.append(Piece(batch.variant, records, form_of))
        times = experiment.checkpoints
        due = times[(times > (before.done if before else -1)) & (times <= stop)]
        reports = run(pieces, Stretch(stop, experiment.unit == "episode", np.union1d(due, stop)))
        now = self._collect(reports, stop)
        scores = now.scores[..., : len(due)]
        scores = np.concatenate([before.scores, scores], -1) if before else scores
        return dataclasses.replace(now, scores=scores)

    def _by_setting(self, parts: Sequence[Array]) -> Array:
        """From each batch's (units, lanes, ...) to (settings, runs, ...)."""
        n, runs, tail = len(self.experiment.settings), self.experiment.runs, parts[0].shape[2:]
        order = self.batches[0].settings
        if order.shape == (n, 1) and (order[:, 0] == np.arange(n)).all():
            return parts[0].reshape(n, runs, *tail)  # a view: large weights are not copied
        result = np.empty((n, runs, *tail))
        for batch, part in zip(self.batches, parts, strict=True):
            packs, lanes = batch.settings.shape
            result[batch.settings] = part.reshape(packs, runs, lanes, *tail).swapaxes(1, 2)
        return result

    def _collect(self, reports: Sequence[Report], stop: int) -> Progress:
        weights, diverged, n_features = [], [], self.experiment.basis.n_features
        for report, kernel in zip(reports, self.kernels, strict=True):
            fields = batches.named(report.records, kernel)
            diverged.append(fields["diverged_at"][:, : report.rates.shape[1]])
            if report.weights is None:
                weights.append(fields["weights"][:, None, :n_features])
            else:
                weights.append(report.weights)
        diverged_at, rates = (
            self._by_setting(diverged).copy(),
            self._by_setting([o.rates for o in reports]),
        )
        estimates = self._by_setting(weights)
        if (lost := ~np.isnan(diverged_at)).any():
            estimates[lost] = rates[lost] = np.inf
            # Report a checkpoint, wherever the work happened to pause.
            times = np.append(self.experiment.checkpoints, self.experiment.horizon)
            diverged_at[lost] = times[np.searchsorted(times, diverged_at[lost])]
        scores = self._by_setting([report.scores for report in reports])
        return Progress(
            stop,
            scores,
            scores[..., -1],
            estimates,
            rates,
            diverged_at,
            self.batches,
            [kernel.fields for kernel in self.kernels],
            [report.records for report in reports],
        )
