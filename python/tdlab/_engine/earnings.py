"""Turns the totals that agents write down into means between checkpoints."""

import numpy as np

from tdlab._engine.experiment import Experiment
from tdlab._evaluation import control
from tdlab._support.types import Array


def fill_in(
    experiment: Experiment, *, scores: Array, final: Array, marked: Array, before: Array | None
) -> Array:
    """Writes the earnings into a stretch's `scores` and `final`, and returns the totals to keep.

    `marked` has those at the stretch's checkpoints and then at its end. What is kept, and given as
    `before`, has those at the last two checkpoints and at the end.
    """
    if before is None:
        before = np.zeros((*marked.shape[:2], 3, control.N_TOTALS))
    totals = np.concatenate([before[:, :, :2], marked], axis=2)
    kept = totals[:, :, -3:]
    ends_on_a_checkpoint = kept[:, :, 1:2, 0] == kept[:, :, 2:, 0]
    last_span = kept[:, :, 2] - np.where(ends_on_a_checkpoint, kept[:, :, 0], kept[:, :, 1])
    spans = np.diff(totals[:, :, 1:-1], axis=2)
    for index, metric in enumerate(experiment.metrics):
        if metric in control.EARNINGS:
            scores[:, :, index] = control.earned(metric, spans)
            final[:, :, index] = control.earned(metric, last_span)
    return kept.copy()
