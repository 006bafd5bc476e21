"""Checks an environment's table against a short seeded rollout of a copy of the environment."""

import copy
import math
from collections import Counter, defaultdict
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from tdlab._models.edges import Edges, Shape
from tdlab._support import distributions

_RESETS = 300
_SWEEPS = 8  # of value iteration, in each plan
_LINKS_PER_STEP = 500  # of the table, for each step between plans, so planning costs no more
_FORESIGHT = 0.97  # the explorer's discount
_STEPS_PER_ROW = 4
_FEWEST_STEPS = 3000
_MOST_STEPS = 12_000
_FALSE_ALARMS = 1e-9  # the chance that a right table is refused for its frequencies


def _silent_copy(env: Any) -> Any:
    """It opens no window and records no video."""
    try:
        outer = inner = copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        raise ValueError(
            f"env {env} cannot be copied for a check of its P ({error}); pass a fresh one, or "
            "the table itself: from_gymnasium(env.unwrapped.P, gamma, start=...)"
        ) from None
    above = None
    while inner is not inner.unwrapped:
        if not type(inner).__module__.startswith("gymnasium.wrappers.rendering"):
            above = inner
        elif above is None:
            outer = inner.env
        else:
            above.env = inner.env
        inner = inner.env
    inner.render_mode = None
    return outer


def _surprise(counts: Counter[Any], chances: dict[Any, float]) -> float:
    """The log of a likelihood ratio against the chances, whose exponential has a mean of 1.

    The alternative is the Dirichlet mixture around them. Its sum over rows needs no large counts,
    and passes log(1 / p) with a chance of at most p.
    """
    ratio = -math.lgamma(1 + counts.total())
    for outcome, count in counts.items():
        chance = chances[outcome]
        ratio += math.lgamma(count + chance) - math.lgamma(chance) - count * math.log(chance)
    return ratio


class _Explorer:
    """Plans by the table for the outcomes that it has seen least, and so finds a distant goal."""

    def __init__(self, edges: Edges, shape: Shape) -> None:
        size = shape.n_states * shape.n_actions
        going = _FORESIGHT * edges.probability * ~edges.terminated
        self.moves = sp.csr_array((going, (edges.row, edges.next_state)), (size, shape.n_states))
        self.ending = _FORESIGHT * np.bincount(
            edges.row, edges.probability * edges.terminated, size
        )
        listed = np.bincount(edges.row, edges.probability, size)
        self.novelty = np.where(listed > 0, listed, -np.inf).reshape(shape.n_states, -1)
        self.ahead = np.zeros(self.novelty.shape)
        self.start = 0

    def plan(self) -> None:
        for _ in range(_SWEEPS):
            values = (self.novelty + self.ahead).max(axis=1, initial=0)
            self.ahead.flat[:] = self.moves @ values + self.ending * values[self.start]

    def choose(self, state: int) -> int:
        return int((self.novelty[state] + self.ahead[state]).argmax())

    def note(self, row: int, chance: float, count: int) -> None:
        """An outcome that was seen n times is worth its chance over (n + 1)^2."""
        self.novelty.flat[row] += chance / (count + 1) ** 2 - chance / count**2


class Trial:
    def __init__(self, env: Any, edges: Edges, shape: Shape) -> None:
        options = getattr(getattr(env, "spec", None), "kwargs", None)
        self.name = f"{env}{f' with {options}' if options else ''}"
        self.env = _silent_copy(env)
        self.shape = shape
        self.explorer = _Explorer(edges, shape)
        self.table: dict[int, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        for row, probability, *outcome in zip(*(x.tolist() for x in edges), strict=True):
            if probability > 0:
                self.table[row][self._key(*outcome)] += probability
        self.env.reset(seed=0)

    @staticmethod
    def _key(state: int, reward: float, terminated: bool) -> tuple[int, float, bool]:
        return state, float(np.float32(reward)), bool(terminated)  # `step` may round its rewards

    def _refuse(self, fault: str) -> NoReturn:
        raise ValueError(
            f"env {self.name} does not do what its table says: {fault}. Mend the table; or for the "
            "task that it describes, pass env.unwrapped, or env.unwrapped.P with a start"
        )

    def _state(self, observation: Any) -> int:
        is_number = np.size(observation) == 1 and np.asarray(observation).dtype.kind in "iu"
        if not is_number or not 0 <= np.asarray(observation).item() < self.shape.n_states:
            self._refuse(f"it shows {observation!r}, which is not the number of a state")
        return int(np.asarray(observation).item())

    def _is_surprising(self, ratios: list[float]) -> bool:
        """Taken together, or in any one row."""
        limit = math.log(2 / _FALSE_ALARMS)
        return sum(ratios) > limit or max(ratios) > limit + math.log(len(ratios))

    def start_law(self, law: Any) -> Any:
        """The given law, once resets bear it out; with none, the state that they all give."""
        counts = Counter(self._state(self.env.reset()[0]) for _ in range(_RESETS))
        if law is None:
            return next(iter(counts)) if len(counts) == 1 else None
        row = distributions.start_law(law, self.shape.n_states, None)
        chances = dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))
        if counts.keys() - chances.keys() or self._is_surprising([_surprise(counts, chances)]):
            seen = dict(counts.most_common(4))
            raise ValueError(
                f"env {self.name} does not start as its start law says: {_RESETS} resets gave the "
                f"states and counts {seen}. Pass the real law as start="
            )
        return law

    def check_steps(self) -> None:
        n_actions = self.shape.n_actions
        explorer = self.explorer
        counts: dict[int, Counter[Any]] = defaultdict(Counter)
        state = explorer.start = self._state(self.env.reset()[0])
        steps = min(max(_STEPS_PER_ROW * len(self.table), _FEWEST_STEPS), _MOST_STEPS)
        between_plans = _SWEEPS + explorer.moves.nnz // _LINKS_PER_STEP
        for step in range(steps):
            if step % between_plans == 0:
                explorer.plan()
            if (row := state * n_actions + explorer.choose(state)) not in self.table:
                self._refuse(f"it stands in state {state}, for which the table has no action")
            observation, reward, terminated, truncated, _ = self.env.step(row % n_actions)
            state = self._state(observation)
            if (outcome := self._key(state, reward, terminated)) not in self.table[row]:
                self._refuse(
                    f"{self.shape.name_row(row)} lacks (next state, reward, terminated) = "
                    f"{outcome}, which `step` gave"
                )
            counts[row][outcome] += 1
            explorer.note(row, self.table[row][outcome], counts[row][outcome])
            if terminated or truncated:
                state = explorer.start = self._state(self.env.reset()[0])
        totals = {row: sum(self.table[row].values()) for row in counts}
        ratios = {
            row: _surprise(seen, {x: p / totals[row] for x, p in self.table[row].items()})
            for row, seen in counts.items()
        }
        if self._is_surprising(list(ratios.values())):
            row = max(ratios, key=ratios.__getitem__)
            self._refuse(f"for {self.shape.name_row(row)}, `step` gave {dict(counts[row])}")
