"""The built-in learners by name."""

import dataclasses

from tdlab._learners import control, prediction
from tdlab._learners.base import Learner

BY_NAME: dict[str, type[Learner]] = {
    name: kind
    for module in (prediction, control)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Learner) and dataclasses.fields(kind)
}
