"""Checks the keys of an experiment file's tables."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from tdlab._support import checks as check

SETTINGS = (
    *("steps", "episodes", "runs", "seed", "initial", "start", "sampling", "metrics", "record"),
    *("checkpoints", "threads", "save_every", "behavior", "max_episode_steps"),
)


def known(where: str, table: object, keys: Collection[str]) -> dict[str, Any]:
    entries = check.instance(where, table, dict, remedy="a table of keys and values")
    for key in entries:
        hint = "; move it above the first [table]" if key in SETTINGS and key not in keys else ""
        try:
            check.choice(f"in {where}, the key", key, keys)
        except ValueError as error:
            raise ValueError(f"{error}{hint}") from None
    return dict(entries)


def call(
    where: str,
    function: Callable[..., Any],
    table: object,
    others: Collection[str] = (),
    **defaults: object,
) -> Any:
    """The function's own arguments are the table's keys."""
    parameters = inspect.signature(function).parameters
    given = defaults | known(where, table, [*parameters, *others])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise ValueError(f"{where} lacks the key {name!r}; add it")
    return function(**{name: value for name, value in given.items() if name in parameters})
