"""Where an agent's transitions come from: an MDP, and perhaps a fixed behaviour."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from tdlab import _core
from tdlab._models.mdp import MDP, Policy
from tdlab._models.mrp import MRP
from tdlab._models.outcomes import source
from tdlab._models.sampling import Sampling, sampling_name
from tdlab._support import checks as check
from tdlab._support.packing import padded
from tdlab._support.types import Array, Matrix, SamplingName, Start


def require_no_acting(behavior: object, max_episode_steps: object) -> None:
    if behavior is not None:
        raise ValueError(
            "`behavior` acts in an MDP, but this is an MRP; for off-policy evaluation, use "
            "mdp.with_policy(policy, behavior=...)"
        )
    if max_episode_steps is not None:
        raise ValueError(
            f"max_episode_steps={check.show(max_episode_steps)} is defined only for control, since "
            "it would move the weights of prediction's metrics; leave it out"
        )


class Acting(Sampling):
    mdp: MDP
    policy: Array | None  # the behaviour's probabilities
    start: Matrix | None  # only where it is not the model's own
    time_limit: int | None

    def __init__(
        self,
        mdp: MDP,
        policy: Array | None,
        start: Matrix | None,
        name: str,
        time_limit: int | None,
    ) -> None:
        self._set(mdp=mdp, policy=policy, start=start, name=name, time_limit=time_limit)
        self._set(n_states=mdp.n_states, states=mdp.states, gamma=mdp.gamma, is_off_policy=False)
        self._set(is_episodic=mdp.is_episodic or time_limit is not None)

    @classmethod
    def of(
        cls,
        mdp: MDP,
        *,
        behavior: Policy | None,
        start: Start | None,
        sampling: SamplingName,
        max_episode_steps: float | None,
    ) -> "Acting":
        """From a call's arguments."""
        name = sampling_name(sampling)
        limit = mdp.max_episode_steps if name == "markov" else None
        if max_episode_steps is not None:
            unlimited = isinstance(max_episode_steps, float) and max_episode_steps == np.inf
            limit = None if unlimited else check.whole("max_episode_steps", max_episode_steps, 1)
        if limit and name != "markov":
            raise ValueError(
                f"max_episode_steps={limit} has no meaning with sampling={name!r}; leave it out"
            )
        if name == "iid" and behavior is None:
            raise ValueError("sampling='iid' needs a fixed `behavior`; pass one, such as 'uniform'")
        if name == "synchronous" and behavior is not None:
            raise ValueError("sampling='synchronous' tries every action; leave `behavior` out")
        policy = None if behavior is None else mdp.probabilities("behavior", behavior)
        law = None if start is None else mdp.law_of(start)
        return cls(mdp, policy, start=law, name=name, time_limit=limit)

    def __getstate__(self) -> dict[str, object]:
        return {key: x for key, x in vars(self).items() if key not in ("source", "choices")}

    @property
    def is_greedy(self) -> bool:
        return self.policy is None and self.name != "synchronous"

    @property
    def own_start(self) -> Matrix | None:
        return self.mdp.start_law if self.start is None else self.start

    @cached_property
    def _under_behavior(self) -> MRP:
        """With no fixed behaviour, under the one that tries everything."""
        policy = (
            self.mdp.probabilities("behavior", "uniform") if self.policy is None else self.policy
        )
        return self.mdp.under(policy, policy, self.own_start)

    @property
    def mrp(self) -> MRP:
        if self.policy is None:
            raise ValueError(
                "a learner that acts by its epsilon follows no one process; pass `behavior`"
            )
        return self._under_behavior

    @property
    def mass(self) -> Array:
        return self.mrp.stationary

    @property
    def terminal(self) -> Array:
        return self.mdp.terminal

    @property
    def behavior(self) -> Array:
        return np.full(1, np.nan)

    @property
    def endless_states(self) -> Array:
        return np.zeros(0) if self.time_limit else self._under_behavior.endless_states

    @cached_property
    def start_law(self) -> Matrix:
        """The law of an episode's first state."""
        if (law := self.own_start) is not None:
            return law
        if self.mdp.is_episodic and self.name != "synchronous":
            raise ValueError("the task has episodes but start=None; pass `start`, where they begin")
        if self.policy is not None:
            return sp.csr_array(self.mass[None])
        live = np.ones(self.n_states)
        live[self.terminal] = 0
        return sp.csr_array(live[None] / max(live.sum(), 1))

    @cached_property
    def reachable(self) -> Array:
        """(S, A): the available pairs of the states in which some policy can stand."""
        return np.asarray(self.mdp.available & self.mdp.reachable_from(self.own_start)[:, None])

    @property
    def live_rows(self) -> Array:
        return np.flatnonzero(self.mdp.available & self.mdp.reachable_from(None)[:, None])

    @cached_property
    def source(self) -> _core.Source:
        drawing = _core.Drawing.walk_with_restarts if self.is_episodic else _core.Drawing.walk
        law = self.start_law
        if self.policy is None:
            wide = sp.csr_array(
                (law.data, law.indices, law.indptr), shape=(1, self.mdp.available.size)
            )
            return source(self.mdp.table, drawing, wide, time_limit=self.time_limit)
        if self.independent:
            drawing = _core.Drawing.independent
            law = sp.csr_array(self.mass[None])
        rows = self.mrp.outcomes.row * self.mdp.n_actions + self.mrp.outcomes.action
        return source(self.mrp.table, drawing, law, time_limit=self.time_limit, rows=rows)

    @cached_property
    def choices(self) -> _core.Choices:
        available = self.mdp.available
        offered = padded(available[:1] if available.all() else available)
        return _core.Choices(
            n_actions=self.mdp.n_actions,
            greedy=self.is_greedy,
            limits=np.where(offered, np.inf, -np.inf),
            behavior=np.zeros(0) if self.policy is None else self.policy,
        )
