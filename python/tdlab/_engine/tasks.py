"""What a run learns on: a source of transitions, and features. A call may have many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tdlab import _core
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.problem import Problem, as_problem
from tdlab._models.acting import Acting
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._models.sampling import Sampling
from tdlab._support import checks as check
from tdlab._support.packing import dense_matrix
from tdlab._support.sweeps import Sweep
from tdlab._support.types import Array


@dataclass(frozen=True, eq=False)
class Task:
    sampling: Sampling
    basis: Basis
    whitening: Array | None = None  # for LSTD, whose sums are then those of Phi @ whitening
    given: Problem | None = None  # the user's own object, for what it has cached

    def __getstate__(self) -> dict[str, object]:
        return {"sampling": self.sampling, "basis": self.basis, "whitening": self.whitening}

    @cached_property
    def problem(self) -> Problem:
        if isinstance(self.sampling, Acting) and self.basis.by_state:
            return self.given or Problem.from_basis(self.sampling.mdp, self.basis.by_state)
        mrp = self.sampling.mrp
        return self.given.on(mrp) if self.given else Problem.from_basis(mrp, self.basis)

    @property
    def acting(self) -> Acting:
        if not isinstance(self.sampling, Acting):
            raise ValueError(
                "prediction has no actions; simulate an MDP with a learner such as td.QLearning"
            )
        return self.sampling

    @cached_property
    def whitened(self) -> tuple[_core.Matrix | None, _core.Matrix | None]:
        """The whitened features, and the axes that they lie along."""
        if self.whitening is None:
            return None, None
        return dense_matrix(self.basis.features @ self.whitening), dense_matrix(self.whitening.T)


@dataclass(frozen=True, eq=False)
class PerRun:
    """What `per_run` returns."""

    problems: tuple[Problem, ...]

    def __repr__(self) -> str:
        return f"per_run({len(self.problems):,} like {self.problems[0]})"


Problems: TypeAlias = Problem | MRP | MDP | PerRun | Sweep


def per_run(problems: Iterable[Problem | MRP | MDP]) -> PerRun:
    """Give run i problem i. They have equal numbers of states and of weights."""
    if not np.iterable(problems) or not (listed := tuple(problems)):
        raise ValueError(f"per_run got {check.show(problems)}; pass a list with a problem per run")
    return PerRun(tuple(map(as_problem, listed)))


def _size(problem: Problem) -> tuple[int, ...]:
    model = problem.model
    return model.n_states, problem.n_features, model.n_actions if isinstance(model, MDP) else 0


def _require_alike(problems: Sequence[Problem]) -> None:
    first = problems[0]
    for problem in problems:
        if _size(problem) != _size(first):
            raise ValueError(
                f"the problems include {first} and {problem}; one call needs equal numbers of "
                "states, actions and weights, so run these apart"
            )
        if problem.model.states != first.model.states:
            raise ValueError(
                f"the problems have the states {check.show(first.model.states)} and "
                f"{check.show(problem.model.states)}; give them the same labels, in the same order"
            )


def read_problems(
    given: Problems, runs: int | None
) -> tuple[list[tuple[Problem, ...]], dict[str, list[object]], int]:
    """For each swept problem, its one Problem or each run's; their axis, if any; and the runs."""
    entries: Sequence[object] = [given]
    axis: dict[str, list[object]] = {}
    if isinstance(given, Sweep):
        entries = given.values
        dimension = given.dimensions[0]
        axis[dimension.name or "problem"] = list(
            range(len(entries)) if given.plain else dimension.labels
        )
    counts = [len(entry.problems) for entry in entries if isinstance(entry, PerRun)]
    runs = min(counts, default=1) if runs is None else check.whole("runs", runs, 1)
    if counts and runs > min(counts):
        raise ValueError(f"runs={runs:,} but per_run has {min(counts):,} problems; leave runs out")
    rows = [x.problems[:runs] if isinstance(x, PerRun) else (as_problem(x),) for x in entries]
    _require_alike([problem for row in rows for problem in row])
    return rows, axis, runs
