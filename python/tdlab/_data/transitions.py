"""Logs of transitions."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tdlab._data import columns as log_columns
from tdlab._data import headers
from tdlab._data.headers import Columns
from tdlab._models.acting import Acting, require_no_acting
from tdlab._models.mdp import MDP, Policy
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import Outcomes, compact, taken
from tdlab._models.sampling import ModelSampling, Sampling, sampling_name
from tdlab._support import checks as check
from tdlab._support import labels
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, FilePath, Labels, SamplingName, Start, States

if TYPE_CHECKING:
    import pandas as pd


class HasModel(Protocol):
    """A Problem."""

    model: MRP | MDP


class Transitions(Immutable):
    """A log: one entry of each array per transition.

    Parameters
    ----------
    state, next_state : arrays
        Whole numbers from 0 are state numbers, unless they are large and far between. Anything
        else is a label: the sorted labels become `states`, and the arrays hold their positions.
        A DataFrame given as `state` supplies every column.
    reward : array
    discount : array or number, optional
        Each transition's discount, 0 on termination. Give this or `gamma`.
    ratio : array or number, optional
        Importance ratios.
    last : array of flags, optional
        Where an episode ends, by termination or by a time limit.
    gamma, terminated, truncated : optional
        The discount and Gymnasium's two flags, in place of `discount` and `last`.
    behavior_probability : array or number, optional
        The chance of the action that was taken. Only plug-in rules read it.
    states : sequence, optional
        Every state's label, in the order wanted; `range(S)` includes states that the log missed.
    columns : dict, optional
        For a DataFrame: the header of any column that has no usual name, as in
        `{"terminated": "over"}`. None says that there is no such column.
    """

    state: Array
    reward: Array
    next_state: Array
    discount: Array
    ratio: Array
    last: Array
    behavior_probability: Array  # NaN where it is not known
    states: Labels
    action: Array | None = None  # known for what `sample` draws from an MDP

    def __init__(
        self,
        state: "ArrayLike | Sequence[Hashable] | pd.DataFrame",
        reward: ArrayLike | None = None,
        next_state: ArrayLike | Sequence[Hashable] | None = None,
        discount: ArrayLike | None = None,
        ratio: ArrayLike | None = None,
        last: ArrayLike | None = None,
        *,
        gamma: float | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        behavior_probability: ArrayLike | None = None,
        states: Sequence[Hashable] | None = None,
        columns: Columns | None = None,
    ) -> None:
        given = {"state": state, "reward": reward, "next_state": next_state, "discount": discount}
        given |= {"ratio": ratio, "last": last, "terminated": terminated, "truncated": truncated}
        given["behavior_probability"] = behavior_probability
        found = {name: value for name, value in given.items() if value is not None}
        if labels.is_frame(state):
            from tdlab._data import records

            del found["state"]
            named = {**headers.checked(columns), **dict.fromkeys(found)}
            required = [role for role in log_columns.REQUIRED if role not in found]
            found |= records.read(state, named, required, from_file=False)
        elif columns is not None:
            raise ValueError(f"columns={check.show(columns)} needs a DataFrame; leave it out")
        self._set(**log_columns.read(found, gamma, states))

    @classmethod
    def from_dataframe(
        cls,
        frame: "pd.DataFrame",
        gamma: float | None = None,
        states: Sequence[Hashable] | None = None,
        *,
        columns: Columns | None = None,
    ) -> "Transitions":
        """From columns state, reward and next_state; optionally terminated, truncated and ratio.

        Their usual other names work too, such as s, r, sp, obs, next_obs, done, timeout and rho.
        """
        if not labels.is_frame(frame):
            raise TypeError(f"frame is {check.show(frame)}; pass a pandas DataFrame")
        return cls(frame, gamma=gamma, states=states, columns=columns)

    @classmethod
    def read_csv(
        cls,
        path: FilePath,
        gamma: float | None = None,
        states: Sequence[Hashable] | None = None,
        *,
        columns: Columns | None = None,
    ) -> "Transitions":
        """From a UTF-8 file with the columns of `from_dataframe`.

        Commas, semicolons, tabs, bars or spaces may separate them. Titles above the header and
        empty rows are passed over.
        """
        from tdlab._data import records, tables

        named = headers.checked(columns)
        with tables.opened(path) as text:
            if (table := records.table_of(text, named)) is None:
                raise ValueError(
                    "no row is a header with state, reward and next_state; add one, or name its "
                    "columns, as in columns={'state': 'here', 'next_state': 'there'}"
                )
            found = records.read(
                table, named, log_columns.REQUIRED, from_file=True, listed=states is not None
            )
            log = cls.__new__(cls)
            log._set(**log_columns.read(found, gamma, states, copy=False))
        return log

    @classmethod
    def from_sound(cls, columns: dict[str, Array], states: Labels, n_states: int) -> "Transitions":
        log = cls.__new__(cls)
        log._set(**{name: check.frozen(column) for name, column in columns.items()})
        log._set(states=states, _n_states=n_states)
        return log

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} transitions, n_states={self.n_states})"

    @property
    def n_states(self) -> int:
        """How many states there are; by default, enough for those in the log."""
        known: int | None = vars(self).get("_n_states")
        return known or int(max(self.state.max(initial=-1), self.next_state.max(initial=-1))) + 1

    @property
    def is_episodic(self) -> bool:
        """Whether some transition terminates an episode."""
        return bool((self.last & (self.discount == 0)).any())

    @property
    def is_off_policy(self) -> bool:
        """Whether some ratio differs from 1."""
        return bool((compact(self.ratio) != 1).any())

    def _require_known_rows(self, ended: Array, terminal: Array) -> None:
        visits = np.bincount(self.state, minlength=self.n_states)
        target_visits = np.bincount(self.state, self.ratio, self.n_states)
        faults = {
            "never leaves": self.next_state[~ended & (visits[self.next_state] == 0)],
            "has only ratios of 0 in": np.flatnonzero((visits > 0) & (target_visits == 0)),
        }
        for why, states in faults.items():
            if (missing := np.setdiff1d(states, terminal)).size:
                names = [self.states[s] for s in missing] if self.states else missing.tolist()
                raise ValueError(
                    f"the log {why} the states {check.show(names)}, so their rows are unknown; "
                    "log more. If their value really is 0, say so with to_mrp(terminal=[...])"
                )

    def to_mrp(self, terminal: States | None = None) -> MRP:
        """The empirical MRP: each distinct outcome of a state, at its frequency in the log.

        Episodes start as those in the log do. Ratios are scaled to a mean of 1 in each state.
        States that only end episodes are terminal, and so are those in `terminal`.
        Those that never occur are terminal too if there are episodes. Otherwise they are left out,
        and the model's `states` lists the rest.
        """
        import pandas as pd

        n = self.n_states
        gamma = float(self.discount.max(initial=0))
        if len(self) == 0 or not np.isin(self.discount, (0, gamma)).all():
            raise ValueError(
                f"the log has the discounts {check.show(np.unique(self.discount).tolist())}; an "
                "MRP needs one gamma, and 0 on termination"
            )
        ended = (self.discount == 0) & (self.last | (gamma > 0))
        visits = np.bincount(self.state, minlength=n)
        named = labels.state_indices("terminal", terminal, n, labels=self.states)
        self._require_known_rows(ended, named)
        target_visits = np.bincount(self.state, self.ratio, n)
        columns = [self.state, self.next_state, self.reward, ended, self.ratio]
        counts = pd.DataFrame(dict(enumerate(columns))).value_counts(sort=False).sort_index()
        state, following, reward, stops, ratio = (
            counts.index.get_level_values(i).to_numpy() for i in range(5)
        )
        ratio = ratio * (visits / np.maximum(target_visits, check.TINY))[state]
        chances = counts.to_numpy() / visits[state]
        ends = np.union1d(named, np.flatnonzero(visits == 0))
        states = self.states
        if len(ends) and not (stops.any() or len(named)):
            place = np.cumsum(visits > 0) - 1
            state = place[state]
            following = place[following]
            states = tuple((states or range(n))[s] for s in np.flatnonzero(visits).tolist())
            n = len(states)
            ends = ends[:0]
        outcomes = Outcomes.of(
            n,
            row=state,
            probability=chances,
            next_state=following,
            reward=reward,
            terminated=stops,
            ratio=ratio,
            behavior=np.nan,
        )
        mrp = MRP.from_outcomes(outcomes.ending_at(ends), gamma, terminal=ends, states=states)
        if not mrp.is_episodic:
            return mrp
        firsts = np.bincount(self.state[np.append(True, self.last[:-1])], minlength=n)
        firsts[ends] = 0
        return mrp.with_start(firsts / firsts.sum()) if firsts.any() else mrp


def _at_limit(ended: Array, limit: int) -> Array:
    time = np.arange(1, len(ended) + 1)
    began = np.maximum.accumulate(np.append(0, time * ended))[:-1]
    return np.asarray((time - began) % limit == 0)


def sample(
    mrp: MRP | MDP | HasModel,
    steps: int,
    *,
    seed: int = 0,
    run: int = 0,
    start: Start | None = None,
    sampling: SamplingName = "markov",
    behavior: Policy | None = None,
    max_episode_steps: float | None = None,
) -> Transitions:
    """The transitions that run `run` of `simulate` sees, given the same arguments.

    An MDP needs a `behavior`. Those from an MDP, or from its `with_policy`, have an `action` too.
    """
    given = getattr(mrp, "model", mrp)
    if sampling_name(sampling) == "synchronous":
        raise ValueError("sampling='synchronous' has no trajectory to show; use 'markov' or 'iid'")
    drawn: Sampling
    limit = None
    if isinstance(given, MDP):
        drawn = Acting.of(
            given,
            behavior=behavior,
            start=start,
            sampling=sampling,
            max_episode_steps=max_episode_steps,
        )
        limit = drawn.time_limit
    else:
        require_no_acting(behavior, max_episode_steps)
        process = check.instance("mrp", given, MRP, remedy="an MRP, an MDP or a Problem")
        drawn = ModelSampling.of(process, start, sampling, weighted=False)
    model = drawn.mrp
    steps = check.whole("steps", steps)
    check.memory(f"steps={steps:,}", 72 * steps, "sample fewer")
    first_run = check.whole("run", run)
    ids = drawn.source.outcomes(seed=check.seed(seed), first_run=first_run, runs=1, steps=steps)[0]
    outcomes = model.outcomes
    ended = outcomes.terminated[ids]
    columns = {
        "state": outcomes.row[ids].astype(np.int64),
        "reward": outcomes.reward[ids],
        "next_state": outcomes.next_state[ids].astype(np.int64),
        "discount": np.where(ended, 0.0, model.gamma),
        "ratio": taken(outcomes.ratio, ids),
        "behavior_probability": taken(outcomes.behavior, ids),
        "last": ended | _at_limit(ended, limit) if limit else ended,
    }
    if outcomes.action[0] >= 0:
        columns["action"] = outcomes.action[ids].astype(np.int64)
    return Transitions.from_sound(columns, model.states, model.n_states)
