"""What a learner converges to, which its metrics measure against."""

from typing import Literal, NamedTuple


class Aim(NamedTuple):
    lam: float = 0.0
    n: int = 1  # steps before bootstrapping
    emphatic: bool = False
    # "mean": values are shifted to the mean reward's level; "free": any constant is forgiven
    shift: Literal["none", "mean", "free"] = "none"
