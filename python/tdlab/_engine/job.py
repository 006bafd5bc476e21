"""Takes an experiment from one snapshot to a later one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tdlab import _core
from tdlab._engine import earnings
from tdlab._engine.batches import MISFIT, Batch, plan
from tdlab._engine.engine import Engine
from tdlab._engine.experiment import Experiment
from tdlab._engine.pieces import Piece, Report, Stretch, join
from tdlab._engine.scoring import Scoring
from tdlab._engine.snapshot import Snapshot, State
from tdlab._engine.validation import validate
from tdlab._evaluation import control
from tdlab._evaluation.metrics import is_time_average
from tdlab._support import checks as check
from tdlab._support.packing import zero_rows
from tdlab._support.types import Array

Runner: TypeAlias = Callable[[Sequence[Piece], Stretch], list[Report]]

_PAUSE_COST = 100  # in weights written out: past it, pausing at a checkpoint beats taping a step


def _histories(experiment: Experiment) -> dict[str, int]:
    """The core's name of each, and its number of entries."""
    sizes = {"reward_rate": 1, "memory": experiment.specs[0].sizes.memory_size}
    own = experiment.specs[0].plugin is not None
    names = ["memory" if own and name != "weights" else name for name in experiment.record]
    return {name: sizes.get(name, experiment.n_features) for name in names}


def _has_dense_checkpoints(experiment: Experiment) -> bool:
    if experiment.unit != "step" or experiment.record or not experiment.scored:
        return False
    if "regret" in experiment.metrics:
        return False
    gap = experiment.horizon / len(experiment.checkpoints)
    return gap <= 1 or gap * experiment.n_features <= _PAUSE_COST


class Job:
    def __init__(self, experiment: Experiment, before: Snapshot | None, threads: int) -> None:
        """Checks and plans; no learning happens yet."""
        self.experiment = experiment
        self._check_memory(0)
        validate(experiment)
        self.batches = plan(experiment, before.states if before else None)
        self.scoring = Scoring(experiment)
        self.places = list(experiment.each_task())
        n_time_averages = sum(map(is_time_average, experiment.metrics))
        self.engine = Engine(
            tasks=[task for _, _, task in self.places],
            forms=self.scoring.forms,
            metrics=experiment.metrics,
            acts=experiment.acts,
            seed=experiment.seed,
            by_episode=experiment.unit == "episode",
            taped=n_time_averages > 0 or _has_dense_checkpoints(experiment),
            n_time_averages=n_time_averages,
            histories=_histories(experiment),
            plugin=experiment.specs[0].plugin,
            learner_name=str(experiment.learner),
        )
        self.n_units = experiment.runs * sum(batch.n_packs for batch in self.batches)
        self.fields = [self._fields(batch) for batch in self.batches]
        self.parameters = list(map(self._parameters, self.batches, self.fields))
        self._check_memory(self._state_size(threads))

    def _tasks_of(self, batch: Batch) -> list[int]:
        return [i for i, (problem, _, _) in enumerate(self.places) if problem == batch.problem]

    def _fields(self, batch: Batch) -> list[_core.Field]:
        """Enough for each of its tasks, whose kernels may differ."""
        machines = [self.engine.machine(task, batch.variant) for task in self._tasks_of(batch)]
        fields = sorted((x for machine in machines for x in machine.fields), key=lambda x: x.count)
        return list({field.name: field for field in fields}.values())

    def _parameters(self, batch: Batch, fields: list[_core.Field]) -> dict[str, Array]:
        specs = self.experiment.specs
        step_sizes = self.experiment.step_sizes
        indices = (batch.settings % len(specs)).tolist()

        def column(name: str) -> Array:
            if name in step_sizes[0]:
                values: list[object] = [step_sizes[i][name][0] for i in indices]
            else:
                values = [specs[i].parameters.get(name, 0.0) for i in indices]
            return np.array(values, float).reshape(len(indices), 1, -1)

        return {x.name: column(x.name) for x in fields if x.role == _core.Role.setting}

    def _state_size(self, threads: int) -> int:
        """In bytes: the named arrays, and the records that the threads work in."""
        runs = self.experiment.runs
        kept = working = 0
        for batch, fields in zip(self.batches, self.fields, strict=True):
            for field in fields:
                rows = len(batch.settings) if field.role == _core.Role.learned else batch.n_packs
                kept += rows * runs * field.count * np.dtype(field.type).itemsize
            machine = self.engine.machine(self._tasks_of(batch)[0], batch.variant)
            units = min(threads * machine.largest_group, batch.n_packs * runs)
            working = max(working, units * machine.record_size + threads * machine.scratch_size)
        return kept + working

    def _check_memory(self, state: int) -> None:
        experiment = self.experiment
        recorded = len(experiment.checkpoints)
        entries = len(experiment.metrics) + (sum(self.engine.histories.values()) if state else 0)
        entries += control.N_TOTALS * experiment.acts
        numbers = 3 * recorded * entries + 2 * experiment.n_features + 16
        size = state + 8 * numbers * experiment.n_settings * experiment.runs
        check.memory(
            f"{experiment.n_settings:,} settings x {experiment.runs:,} runs of "
            f"{type(experiment.learner).__name__}, with {experiment.n_features:,} weights and "
            f"{recorded:,} checkpoints,",
            size,
            "use fewer runs, settings or checkpoints, or a smaller buffer",
        )

    def _require_fit(self, index: int, before: Snapshot) -> None:
        batch = self.batches[index]
        state = before.states[index]
        counts = {field.name: field.count for field in self.fields[index]}
        saved = state.learned | state.observed
        longer = any(saved[name].shape[-1] > counts[name] for name in saved.keys() & counts)
        clock, start = ("episodes", 0) if self.engine.by_episode else ("time", batch.variant.warmup)
        if longer or state.clock(clock) > before.done + start:
            raise ValueError(MISFIT)

    def _whole_piece(self, index: int, before: Snapshot | None) -> Piece:
        """All runs of a batch, in new arrays. What a saved state lacks starts at zero."""
        batch = self.batches[index]
        rows = len(batch.settings), self.experiment.runs
        learned: dict[str, Array] = {}
        observed: dict[str, Array] = {}
        for field in self.fields[index]:
            if field.role == _core.Role.learned:
                make = zero_rows if field.name == "weights" else np.zeros
                learned[field.name] = make((*rows, field.count))
            elif field.role != _core.Role.setting:
                observed[field.name] = np.zeros((batch.n_packs, rows[1], field.count), field.type)
        if before:
            self._require_fit(index, before)
            state = before.states[index]
            for name, saved in (state.learned | state.observed).items():
                if (array := (learned | observed).get(name)) is not None:
                    array[..., : saved.shape[-1]] = saved
        elif self.experiment.initial.any():
            learned["weights"][:] = self.experiment.initial
        # Without pauses, overflow shows only at the end; so no earlier call may have seen it.
        known = before.overflowed_at[batch.settings] if before and self.engine.pauses else None
        return Piece(
            task=-1,
            variant=batch.variant,
            first_run=0,
            parameters=self.parameters[index],
            form_of=np.zeros(0),
            learned=learned,
            observed=observed,
            overflowed_at=np.full(rows, np.nan) if known is None else known,
        )

    def _pieces(self, index: int, before: Snapshot | None) -> list[Piece]:
        """One for each of the batch's tasks."""
        batch = self.batches[index]
        whole = self._whole_piece(index, before)
        own = batch.settings % len(self.experiment.specs)
        pieces = []
        for task in self._tasks_of(batch):
            piece = whole.part(slice(0, batch.n_packs), self.places[task][1])
            pieces.append(piece._replace(task=task, form_of=self.scoring.form_of[task][own]))
        return pieces

    def advance(self, before: Snapshot | None, stop: int, run: Runner) -> Snapshot:
        by_batch = [self._pieces(index, before) for index in range(len(self.batches))]
        times = self.experiment.checkpoints
        first, last = np.searchsorted(times, [before.done if before else -1, stop], "right")
        reports = iter(run([x for row in by_batch for x in row], Stretch(stop, times[first:last])))
        joined = [join([next(reports) for _ in pieces], axis=1) for pieces in by_batch]
        return self._collect(joined, before, stop)

    def _by_setting(self, parts: Sequence[Array]) -> Array:
        order = self.batches[0].settings
        if len(parts) == 1 and (order[1:] > order[:-1]).all():
            return parts[0]  # large weights are not copied
        result = np.empty((self.experiment.n_settings, *parts[0].shape[1:]))
        for batch, part in zip(self.batches, parts, strict=True):
            result[batch.settings] = part
        return result

    def _state(self, batch: Batch, report: Report) -> State:
        """Every pack saw the same trajectory, but one that overflowed may have stopped early."""
        version = self.experiment.specs[0].version
        if self.experiment.first_task.sampling.is_greedy:  # but not if each acts
            learned = report.learned | report.observed
            return State(settings=batch.settings, version=version, learned=learned, observed={})
        furthest = report.observed["time"][..., 0].argmax(axis=0), np.arange(self.experiment.runs)
        return State(
            settings=batch.settings,
            version=version,
            learned=report.learned,
            observed={
                name: x[furthest if len(x) > 1 else 0] for name, x in report.observed.items()
            },
        )

    def _collect(self, reports: Sequence[Report], before: Snapshot | None, stop: int) -> Snapshot:
        weights = self._by_setting([report.weights for report in reports])
        rates = self._by_setting([report.rates for report in reports])
        overflowed_at = self._by_setting([report.overflowed_at for report in reports])
        if (lost := ~np.isnan(overflowed_at)).any():
            weights = np.where(lost[..., None], np.inf, weights)
            rates[lost] = np.inf
            # Report a checkpoint, wherever the work happened to pause.
            times = np.append(self.experiment.checkpoints, self.experiment.horizon)
            overflowed_at[lost] = times[np.searchsorted(times, overflowed_at[lost])]
        scores = self._by_setting([report.scores for report in reports])
        final = self._by_setting([report.final for report in reports])
        totals = None
        if self.experiment.acts:
            totals = earnings.fill_in(
                self.experiment,
                scores=scores,
                final=final,
                marked=self._by_setting([report.totals for report in reports]),
                before=before.totals if before else None,
            )
        histories = {
            name: self._by_setting([report.histories[name] for report in reports])
            for name in self.engine.histories
        }
        if plugin := self.engine.plugin:
            memory = histories.pop("memory", np.zeros(0))
            places = plugin.arrays(self.experiment.n_features)
            histories |= {x: memory[..., places[x]] for x in self.experiment.record if x in places}
        if before:
            scores = (
                np.concatenate([before.scores, scores], -1) if scores.shape[-1] else before.scores
            )
            histories = {
                x: np.concatenate([before.histories[x], histories[x]], 2) for x in histories
            }
        return Snapshot(
            done=stop,
            scores=scores,
            final=final,
            totals=totals,
            first=self.scoring.first,
            scales=self.scoring.scales,
            weights=weights,
            rates=rates,
            overflowed_at=overflowed_at,
            histories=histories,
            states=list(map(self._state, self.batches, reports)),
        )
