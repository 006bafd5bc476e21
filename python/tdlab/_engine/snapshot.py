"""Where an experiment stands: what was measured, and the state to carry on from."""

from dataclasses import dataclass, replace

import numpy as np

from tdlab._support.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """That of some settings which ran together. It may lag behind the snapshot: `time` says."""

    settings: Array  # their numbers
    version: int
    learned: dict[str, Array]  # each (settings, runs, entries)
    observed: dict[str, Array]  # each (runs, entries): the settings' one trajectory decides it

    def clock(self, name: str) -> int:
        """The furthest "time" or "episodes". Where each setting acts, all its state is its own."""
        return int((self.learned | self.observed)[name].max())


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    done: int  # steps or episodes
    scores: Array  # (settings, runs, metrics, checkpoints so far)
    final: Array  # (settings, runs, metrics), at `done`, whether or not that is a checkpoint
    first: Array  # the same, at the start; NaN if it is not known
    scales: Array  # the same, for errors as large as the values themselves
    weights: Array  # (settings, runs, features)
    rates: Array  # (settings, runs)
    overflowed_at: Array  # (settings, runs)
    histories: dict[str, Array]  # each (settings, runs, checkpoints so far, entries)
    states: list[State]
    # In control, (settings, runs, 3, kinds): earnings at the last two checkpoints and at `done`.
    totals: Array | None = None

    def of_settings(self, chosen: Array) -> "Snapshot":
        states = []
        for state in self.states:
            row_of = {setting: row for row, setting in enumerate(state.settings.tolist())}
            kept = np.flatnonzero(np.isin(chosen, state.settings))
            rows = [row_of[setting] for setting in chosen[kept].tolist()]
            if rows:
                learned = {name: array[rows] for name, array in state.learned.items()}
                states.append(replace(state, settings=kept, learned=learned))
        arrays = {name: x[chosen] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        histories = {name: array[chosen] for name, array in self.histories.items()}
        return Snapshot(done=self.done, **arrays, histories=histories, states=states)
