"""The published bounds, term by term.

Each takes `(problem, learner, steps, initial=None, *, start=None, sampling="markov")` and returns a
`Bound`. `steps` may be an array and the learner may hold sweeps. A violated assumption raises
`td.AssumptionError`. A bound says which iterate it concerns, and ignores the learner's `average`.
"""

from tdlab.bounds._bound import Bound
from tdlab.bounds._inverse import least
from tdlab.bounds._projected import (
    bhandari_constant,
    bhandari_decaying,
    bhandari_schedule,
    d_norm,
    dirichlet,
    mean_adjusted,
    mean_reward_variance,
    projected_td,
)
from tdlab.bounds._replay import replay_average, replay_direct, replay_final

__all__ = [
    "Bound", "bhandari_constant", "bhandari_decaying", "bhandari_schedule", "d_norm", "dirichlet",
    "least", "mean_adjusted", "mean_reward_variance", "projected_td", "replay_average",
    "replay_direct", "replay_final",
]  # fmt: skip
