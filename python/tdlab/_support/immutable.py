"""The base of the models, which cache what they derive and so must not change."""

from functools import cached_property
from typing import Any

import numpy as np


class Immutable:
    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"cannot set {name}: a {type(self).__name__} is immutable; make anew")

    def __getstate__(self) -> dict[str, Any]:
        """Cached properties stay behind: some are large, and some live in the compiled core."""
        cached = [
            x for x in vars(self) if isinstance(getattr(type(self), x, None), cached_property)
        ]
        return {key: value for key, value in vars(self).items() if key not in cached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self._set(**state)
