"""Advances pieces of work in the compiled core. This is all that a remote worker runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab import _core
from tdlab._engine.batches import Variant
from tdlab._engine.failures import reporting
from tdlab._engine.pieces import Piece, Report, Stretch
from tdlab._engine.tasks import Task
from tdlab._evaluation.forms import Form
from tdlab._learners.spec import Plugin
from tdlab.schedules import Decay


@dataclass(frozen=True, eq=False, kw_only=True)
class Engine:
    """What every piece of a call shares."""

    tasks: Sequence[Task]
    forms: Sequence[Sequence[Form]]  # each task's
    seed: int
    by_episode: bool
    taped: bool  # whether the estimate is wanted at nearly every step
    n_time_averages: int
    histories: dict[str, int]  # the core's name of each, and its number of entries
    plugin: Plugin | None
    learner_name: str

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _machines(self) -> dict[tuple[int, Variant], _core.Machine]:
        return {}

    def machine(self, task_number: int, variant: Variant) -> _core.Machine:
        if known := self._machines.get((task_number, variant)):
            return known
        task = self.tasks[task_number]
        whitened, axes = task.whitened
        decays = (*variant.decays, Decay(), Decay())[:2]
        machine = self._machines[task_number, variant] = _core.Machine(
            rule=variant.rule,
            source=task.sampling.source,
            features=task.basis.compiled,
            schedules=[_core.Schedule(**decay._asdict()) for decay in decays],
            sizes=_core.Sizes(**variant.sizes._asdict()),
            warmup=variant.warmup,
            lanes=variant.lanes,
            traced=variant.traced,
            one_trace=variant.one_trace,
            summed=variant.summed,
            projected=variant.projected,
            taped=self.taped,
            n_time_averages=self.n_time_averages,
            whitened=whitened,
            axes=axes,
            plugin=self.plugin and self.plugin.capsule(task.basis),
            behavior=task.sampling.behavior,
        )
        return machine

    def _prepare(self, piece: Piece, n_checkpoints: int) -> tuple[_core.Batch, Report]:
        machine = self.machine(piece.task, piece.variant)
        rows = piece.overflowed_at.shape
        n_metrics = piece.form_of.shape[1]
        weights = piece.learned["weights"]
        # What the core leaves alone is that of a run which overflowed.
        report = Report(
            learned=piece.learned,
            observed=piece.observed,
            overflowed_at=piece.overflowed_at,
            scores=np.full((*rows, n_metrics, n_checkpoints), np.inf),
            final=np.full((*rows, n_metrics), np.inf),
            rates=np.empty(rows),
            weights=weights if machine.in_place else np.empty(weights.shape),
            histories={
                name: np.full((*rows, n_checkpoints, size), np.inf)
                for name, size in self.histories.items()
            },
        )
        state = piece.learned | piece.observed
        for name, values in piece.parameters.items():
            state[name] = np.broadcast_to(values, (*rows, values.shape[-1]))
        batch = _core.Batch(
            machine=machine,
            first_run=piece.first_run,
            state={field.name: state[field.name][..., : field.count] for field in machine.fields},
            forms=[form.compiled for form in self.forms[piece.task]],
            form_of=piece.form_of,
            overflowed_at=report.overflowed_at,
            scores=report.scores,
            final_scores=report.final,
            rates=report.rates,
            estimates=report.weights,
            histories=report.histories,
        )
        return batch, report

    def advance(
        self,
        pieces: Sequence[Piece],
        stretch: Stretch,
        threads: int,
        progress: Callable[[int], object] = int,
    ) -> list[Report]:
        """Changes the pieces' state in place."""
        prepared = [self._prepare(piece, len(stretch.checkpoints)) for piece in pieces]
        with reporting(self.learner_name, listen=self.plugin is not None):
            _core.run(
                batches=[batch for batch, _ in prepared],
                seed=self.seed,
                horizon=stretch.stop,
                by_episode=self.by_episode,
                checkpoints=stretch.checkpoints,
                threads=threads,
                progress=progress,
            )
        return [report for _, report in prepared]
