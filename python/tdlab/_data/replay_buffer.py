"""The core's replay ring, for users' own loops."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._data import columns
from tdlab._data.transitions import Transitions
from tdlab._support import checks as check
from tdlab._support.types import Array


class Batch(Transitions):
    """Works out `last` only if asked, which keeps `sample` quick."""

    states = None
    index: Array  # these two only with priorities
    weight: Array

    @property
    def last(self) -> Array:  # type: ignore[override]
        return np.asarray(self.discount == 0)

    @property
    def behavior_probability(self) -> Array:  # type: ignore[override]
        return np.full(len(self), np.nan)


class ReplayBuffer:
    """A first-in, first-out buffer of transitions between numbered states.

    Parameters
    ----------
    capacity : int
        Once it holds this many, each new transition replaces the oldest.
    seed : int
        Fixes the draws of `sample`.
    scheme : "uniform", "combined" or "prioritized"
        With "combined", a batch's first transition is the newest. With "prioritized", a batch also
        has `weight`, to multiply its errors by, and `index`, for `update_priorities`.
    priority, correction : float
        The exponents of "prioritized", as in `Prioritized`.
    """

    def __init__(
        self,
        capacity: int,
        seed: int = 0,
        scheme: Literal["uniform", "combined", "prioritized"] = "uniform",
        *,
        priority: float = 0.6,
        correction: float = 0.4,
    ) -> None:
        self.capacity = check.whole("capacity", capacity, low=1, high=2**31)
        self.scheme = check.choice("scheme", scheme, ("uniform", "combined", "prioritized"))
        size = (80 if scheme == "prioritized" else 48) * self.capacity
        check.memory(f"capacity={self.capacity:,}", size, "lower it")
        self._ring = _core.Ring(
            capacity=self.capacity,
            seed=check.seed(seed),
            scheme=getattr(_core.Scheme, self.scheme),
            priority=check.real("priority", priority, low=0, high=1),
            correction=check.real("correction", correction, low=0, high=1),
        )

    def __len__(self) -> int:
        return len(self._ring)

    def __repr__(self) -> str:
        return f"ReplayBuffer({len(self):,} of {self.capacity:,})"

    def add(
        self,
        state: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        discount: ArrayLike,
        ratio: ArrayLike = 1.0,
        action: ArrayLike | None = None,
    ) -> None:
        """Store one transition, or arrays of them in order. One with no action shows -1."""
        if self._ring.add_scalars(state, reward, next_state, discount, ratio, action):
            return
        given = {"state": state, "reward": reward, "next_state": next_state}
        given |= {"discount": discount, "ratio": ratio, "action": 0 if action is None else action}
        arrays = [check.floats(name, values) for name, values in given.items()]
        n = max((array.size for array in arrays if array.ndim), default=1)

        def states(name: str, values: ArrayLike) -> Array:
            columns.numbers(name, values, n)
            return np.broadcast_to(check.wholes(name, values), n)

        self._ring.add_arrays(
            state=states("state", state),
            reward=columns.numbers("reward", reward, n),
            next_state=states("next_state", next_state),
            discount=columns.numbers("discount", discount, n, low=0, high=1),
            ratio=columns.numbers("ratio", ratio, n, low=0),
            action=np.full(n, -1) if action is None else states("action", action),
        )

    def update_priorities(self, index: ArrayLike, errors: ArrayLike) -> None:
        """Give the transitions at a batch's `index` the priorities that these errors earn."""
        kinds = [x.dtype.char if isinstance(x, np.ndarray) else "" for x in (index, errors)]
        if kinds == ["l", "d"] and self._ring.update_priorities(index, errors):
            return
        if self.scheme != "prioritized":
            raise ValueError(
                f"this buffer has scheme={self.scheme!r}; make it with scheme='prioritized'"
            )
        slots = check.wholes("index", index, low=0, high=len(self) - 1).ravel()
        self._ring.update_priorities(slots, np.array(columns.numbers("errors", errors, len(slots))))

    def sample(self, batch_size: int) -> Batch:
        """Draw with replacement: `Transitions`, with an `action` if any was stored."""
        if type(batch_size) is not int or not 0 < batch_size < 10**6:
            batch_size = check.whole("batch_size", batch_size, 1)
            check.memory(f"batch_size={batch_size:,}", 80 * batch_size, "lower it")
        batch = object.__new__(Batch)
        self._ring.sample_into(batch_size, batch.__dict__)
        return batch
