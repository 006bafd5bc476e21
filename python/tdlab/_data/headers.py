"""Which column holds what: the names that people use, and `columns=` for the rest."""

import functools
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

from tdlab._support import checks as check

Columns: TypeAlias = Mapping[str, Hashable | None]

# Written as `plain` leaves them. Each also counts with an s on its end.
_ALIASES = {
    "state": "s st s0 obs observation from fromstate statefrom source src currentstate",
    "next_state": "sp sprime s1 s2 st1 stp1 ns nexts snext next statenext stateprime newstate "
    "nextobs obsnext newobs obs2 nextobservation to tostate stateto target dst dest destination",
    "action": "a at act",
    "reward": "r rt rt1 rew",
    "probability": "p pr prob proba chance weight transitionprobability transitionprob",
    "terminated": "terminal isterminal isterminated termination term absorbing gameover",
    "done": "isdone episodedone",  # an end of either kind, if another column tells them apart
    "truncated": "timeout istruncated truncation trunc timelimit timelimittruncated",
    "last": "islast",
    "discount": "gamma",
    "ratio": "rho importanceratio importanceweight importancesamplingratio isratio isweight",
    "behavior_probability": "behaviourprobability behaviorprob behaviourprob propensity actionprob",
    "target_probability": "targetprob",
}
_COUNTERS = re.compile(r"|unnamed\d+|episode(id)?|ep|step|t|time(step)?|run|seed|trial|index|id")


@functools.lru_cache(maxsize=256)
def plain(header: Hashable) -> str:
    """Letter case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]", "", re.sub("['\N{PRIME}\u2019]", "prime", str(header))).casefold()


_ROLES = {
    word + ending: role
    for ending in ("s", "")
    for role, words in _ALIASES.items()
    for word in [plain(role), *words.split()]
}


def role_of(header: object) -> str | None:
    return _ROLES.get(plain(header))


def is_counter(header: object) -> bool:
    """Such a column may hold only 0 and 1 without being a flag."""
    return bool(_COUNTERS.fullmatch(plain(header)))


def checked(columns: Columns | None) -> Columns:
    """An experiment file has no None, and writes false."""
    given = {} if columns is None else columns
    if not isinstance(given, Mapping) or not all(isinstance(x, Hashable) for x in given.values()):
        raise TypeError(f"columns={check.show(columns)}; pass a dict such as {{'reward': 'pay'}}")
    return {
        check.choice("in columns, the key", role, _ALIASES): None if x is False else x
        for role, x in given.items()
    }


def names_states(headers: Sequence[object], columns: Columns) -> bool:
    """Whether this is the header of a list of transitions, even one with a name wrong.

    Short names count only if all are there, since S, I and R may be the states of a matrix.
    """
    given = {plain(name): role for role, name in columns.items() if name is not None}
    roles = {plain(header): given.get(plain(header)) or role_of(header) for header in headers}
    every = set(roles.values())
    spelled_out = {role for name, role in roles.items() if len(name) > 2 or name == "to"}
    complete = {"state", "next_state"} <= every and bool(every & {"reward", "probability"})
    return complete or len(spelled_out & {"state", "next_state", "reward", "probability"}) > 1


def places(headers: Sequence[object], columns: Columns, required: Sequence[str]) -> dict[str, int]:
    """Where each role's column stands. Its own name goes before its other names."""
    found: dict[str, int] = {}
    for role in sorted(_ALIASES, key=lambda role: role not in columns):
        name = columns.get(role, role)
        free = {i: header for i, header in enumerate(headers) if i not in found.values()}
        matches = [i for i, header in free.items() if header == name]
        matches = matches or [i for i, header in free.items() if plain(header) == plain(name)]
        if role not in columns and not (role == "done" and "terminated" in columns):
            matches = matches or [i for i, header in free.items() if role_of(header) == role]
        elif columns.get(role) is None:
            matches = []
        wanted = role in required or columns.get(role) is not None
        if len(matches) > 1 or (wanted and not matches):
            how_many = "more than one column" if matches else "no column"
            raise ValueError(
                f"there is {how_many} for {name!r} among {list(headers)}; name it, as in "
                f"columns={{{role!r}: 'its header'}}"
            )
        if matches:
            found[role] = matches[0]
    return found
