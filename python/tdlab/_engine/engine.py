"""Advances pieces of work in the compiled core. This is all that a remote worker runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab import _core
from tdlab._engine.batches import Variant
from tdlab._engine.failures import reporting
from tdlab._engine.pieces import Piece, Report, Stretch, join
from tdlab._engine.tasks import Task
from tdlab._evaluation import control
from tdlab._evaluation.forms import Form
from tdlab._learners.spec import Plugin
from tdlab.schedules import Decay

_MOST_HELD_WEIGHTS = 2**24  # from all checkpoints, while their policies wait to be evaluated


@dataclass(frozen=True, eq=False, kw_only=True)
class Engine:
    """What every piece of a call shares."""

    tasks: Sequence[Task]
    forms: Sequence[Sequence[Form]]  # each task's
    metrics: tuple[str, ...]
    acts: bool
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

    @cached_property
    def _regrets(self) -> list[control.Regret]:
        return [control.Regret(task.acting, task.basis) for task in self.tasks]

    @property
    def pauses(self) -> bool:
        """Whether learners stop at checkpoints. Agents write their earnings down without."""
        return not self.acts or bool(self.histories or set(self.metrics) - control.EARNINGS.keys())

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
            sizes=_core.Sizes(
                **variant.sizes._asdict() | {"scheme": getattr(_core.Scheme, variant.sizes.scheme)}
            ),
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
            choices=task.sampling.choices,
            live_rows=np.array(
                task.sampling.live_rows if task.sampling.name == "synchronous" else [], np.uint32
            ),
        )
        return machine

    def _prepare(
        self, piece: Piece, n_checkpoints: int, n_marks: int
    ) -> tuple[_core.Batch, Report]:
        machine = self.machine(piece.task, piece.variant)
        rows = piece.overflowed_at.shape
        n_metrics = piece.form_of.shape[1]
        weights = piece.learned["weights"]
        histories = self.histories | (
            {"weights": weights.shape[-1]} if "regret" in self.metrics else {}
        )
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
                for name, size in histories.items()
            },
            totals=np.full((piece.n_packs, piece.n_runs, n_marks, control.N_TOTALS), np.nan),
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
            totals=report.totals,
        )
        return batch, report

    def _for_control(self, piece: Piece, report: Report, n_checkpoints: int) -> Report:
        """Gives every metric its place, and works out the regrets. The job adds the earnings."""
        rows = report.overflowed_at.shape
        scores = np.empty((*rows, len(self.metrics), n_checkpoints))
        final = np.empty(scores.shape[:-1])
        scored = [i for i, name in enumerate(self.metrics) if name not in control.OWN_NAMES]
        if scored:
            scores[:, :, scored] = report.scores
            final[:, :, scored] = report.final
        if "regret" in self.metrics:
            weights = np.concatenate([report.histories["weights"], report.weights[:, :, None]], 2)
            regrets = self._regrets[piece.task](weights)
            scores[:, :, self.metrics.index("regret")] = regrets[..., :-1]
            lost = ~np.isnan(report.overflowed_at)
            final[:, :, self.metrics.index("regret")] = np.where(lost, np.inf, regrets[..., -1])
        return report._replace(
            scores=scores,
            final=final,
            histories={name: report.histories[name] for name in self.histories},
            totals=report.totals.repeat(_core.LANES, 0)[: rows[0]]
            if piece.variant.lanes
            else report.totals,
        )

    def advance(
        self,
        pieces: Sequence[Piece],
        stretch: Stretch,
        threads: int,
        progress: Callable[[int], object] = int,
    ) -> list[Report]:
        """Changes the pieces' state in place."""
        if "regret" not in self.metrics:
            return self._advance(pieces, stretch, threads, progress)

        def in_parts(piece: Piece) -> Report:
            each = piece.learned["weights"].shape[-1] * (len(stretch.checkpoints) + 1)
            size = _MOST_HELD_WEIGHTS // (each * (_core.LANES if piece.variant.lanes else 1))
            rows = [
                [self._advance([x], stretch, threads, progress)[0] for x in row]
                for row in piece.split(max(size, threads))
            ]
            return join([join(row, axis=1) for row in rows], axis=0)

        return list(map(in_parts, pieces))

    def _advance(
        self,
        pieces: Sequence[Piece],
        stretch: Stretch,
        threads: int,
        progress: Callable[[int], object],
    ) -> list[Report]:
        pauses = stretch.checkpoints if self.pauses else stretch.checkpoints[:0]
        marks = [*stretch.checkpoints.tolist(), stretch.stop] if self.acts else []
        prepared = [self._prepare(piece, len(pauses), len(marks)) for piece in pieces]
        with reporting(self.learner_name, listen=self.plugin is not None):
            _core.run(
                batches=[batch for batch, _ in prepared],
                seed=self.seed,
                horizon=stretch.stop,
                by_episode=self.by_episode,
                checkpoints=pauses,
                marks=marks,
                threads=threads,
                progress=progress,
            )
        reports = [report for _, report in prepared]
        if not self.acts:
            return reports
        return [
            self._for_control(*both, len(stretch.checkpoints))
            for both in zip(pieces, reports, strict=True)
        ]
