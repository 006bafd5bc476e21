"""The core's replay ring, for users' own loops."""

import numpy as np
from numpy.typing import ArrayLike

from tdlab import _core
from tdlab._data import columns
from tdlab._data.transitions import Transitions
from tdlab._support import checks as check
from tdlab._support.types import Array


class _Batch(Transitions):
    """Works out `last` only if asked, which keeps `sample` quick."""

    states = None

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
    """

    def __init__(self, capacity: int, seed: int = 0) -> None:
        self.capacity = check.whole("capacity", capacity, 1, 2**31)
        check.memory(f"capacity={self.capacity:,}", 40 * self.capacity, "lower it")
        self._ring = _core.Ring(capacity=self.capacity, seed=check.seed(seed))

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
    ) -> None:
        """Store one transition, or arrays of them in order."""
        if self._ring.add_scalars(state, reward, next_state, discount, ratio):
            return
        given = {"state": state, "reward": reward, "next_state": next_state}
        given |= {"discount": discount, "ratio": ratio}
        arrays = [check.floats(name, values) for name, values in given.items()]
        n = max((array.size for array in arrays if array.ndim), default=1)

        def states(name: str, values: ArrayLike) -> Array:
            columns.numbers(name, values, n)
            return np.broadcast_to(check.wholes(name, values), n)

        self._ring.add_arrays(
            state=states("state", state),
            reward=columns.numbers("reward", reward, n),
            next_state=states("next_state", next_state),
            discount=columns.numbers("discount", discount, n, 0, 1),
            ratio=columns.numbers("ratio", ratio, n, 0),
        )

    def sample(self, batch_size: int) -> Transitions:
        """Draw uniformly, with replacement."""
        if type(batch_size) is not int or not 0 < batch_size < 10**6:
            batch_size = check.whole("batch_size", batch_size, 1)
            check.memory(f"batch_size={batch_size:,}", 40 * batch_size, "lower it")
        batch = object.__new__(_Batch)
        columns = batch.__dict__
        (
            columns["state"],
            columns["reward"],
            columns["next_state"],
            columns["discount"],
            columns["ratio"],
        ) = self._ring.sample(batch_size)
        return batch
