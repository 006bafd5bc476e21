"""Where an experiment stands: what was measured, and the state to carry on from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdlab import _core
from tdlab._engine import batches
from tdlab._support.checks import Array


@dataclass(frozen=True, eq=False)
class Progress:
    done: int  # steps or episodes
    scores: Array  # (settings, runs, metrics, checkpoints so far)
    final: Array  # (settings, runs, metrics), at `done`, whether or not that is a checkpoint
    weights: Array  # (settings, runs, features)
    rates: Array  # (settings, runs)
    diverged_at: Array  # (settings, runs)
    batches: list[batches.Batch]
    layouts: list[list[tuple[str, str, int, int, int, bool]]]  # see Field in the core
    records: list[Array]

    def require_layouts(self, kernels: Sequence[_core.Kernel], by_episode: bool) -> None:
        """Check records before the core reads them: it trusts their sizes and indices."""
        for batch, layout, records, kernel in zip(
            self.batches, self.layouts, self.records, kernels, strict=True
        ):
            units = len(batch.settings) * self.weights.shape[1]
            if layout != kernel.fields or records.shape != (units, kernel.record_size):
                raise ValueError("the saved learner state does not fit its learner; run it afresh")
            fields = batches.named(records, kernel)
            faults = [
                name
                for name, *_, bound, ids in layout
                if (bound and fields[name].max() >= bound) or (ids and (fields[name] % 4 > 1).any())
            ]
            live = np.isnan(fields["diverged_at"][:, : batch.settings.shape[1]]).any(axis=1)
            clock, start = ("episodes", 0) if by_episode else ("time", kernel.warmup)
            if (fields[clock][live] != self.done + start).any() or not fields["started"].all():
                faults.append(clock)
            if faults:
                raise ValueError(
                    f"the saved learner state has a damaged {faults[0]!r}; run it afresh"
                )
