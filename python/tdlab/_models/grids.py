"""Grid worlds from a text map."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tdlab._models.edges import Shape
from tdlab._models.mdp import MDP
from tdlab._models.outcomes import Outcomes
from tdlab._numerics.graphs import hops
from tdlab._support import checks as check
from tdlab._support.types import Array

MOVES = {"U": (-1, 0), "R": (0, 1), "D": (1, 0), "L": (0, -1)}
WALL = "#"
_PLAIN = ".FS"
_N_ACTIONS = len(MOVES)


def _cells(rows: str | Sequence[str]) -> Array:
    lines = rows.split() if isinstance(rows, str) else list(rows) if np.iterable(rows) else []
    if not all(isinstance(x, str) for x in lines) or len(set(map(len, lines))) != 1 or not lines[0]:
        raise ValueError(
            f"rows={check.show(rows)}; pass strings of one length, such as ['S.', '#G']"
        )
    return np.array(list(map(list, lines)))


def _require_meanings(letters: Array, paid: Mapping[str, float], special: Sequence[str]) -> None:
    drawn = set(letters.tolist())
    if unknown := drawn - {*_PLAIN, WALL, *paid, *special}:
        raise ValueError(
            f"the map has {min(unknown)!r}, which means nothing; list it in rewards, terminal or "
            "restart"
        )
    if absent := [letter for letter in paid if letter not in drawn]:
        raise ValueError(f"rewards has {absent[0]!r}, which is not on the map; take it out")


def _landings(cells: Array, pushes: Array) -> Array:
    """(S, A, 3): where each action leads when it goes ahead, and when it slips to each side."""
    state = np.arange(cells.size)[:, None, None]
    row, column = np.divmod(state, cells.shape[1])
    taken = (np.arange(_N_ACTIONS)[:, None] + np.array([0, 1, -1])) % _N_ACTIONS
    down, right = np.moveaxis(np.array(list(MOVES.values()))[taken], -1, 0)
    down = down - np.resize(pushes, cells.size).reshape(state.shape)
    landing = np.ravel_multi_index((row + down, column + right), cells.shape, mode="clip")
    return np.where(cells.ravel()[landing] == WALL, state, landing)


def _outcomes(
    landings: Array, *, slip: float, on_entry: Array, sends_back: Array, starts: Array
) -> Outcomes:
    """A landing that sends back becomes one outcome for each start."""
    n_rows = len(landings) * _N_ACTIONS
    pair = np.arange(n_rows).repeat(3)
    chance = np.tile([1 - slip, slip / 2, slip / 2], n_rows)
    landing = landings.ravel()
    sent_back = sends_back[landing]
    copies = np.where(sent_back, len(starts), 1)
    next_state = landing.repeat(copies)
    next_state[sent_back.repeat(copies)] = np.tile(starts, sent_back.sum())
    return Outcomes.of(
        n_rows,
        row=pair.repeat(copies),
        probability=(chance / copies).repeat(copies),
        next_state=next_state,
        reward=on_entry[landing].repeat(copies),
    )


def _cut_off(outcomes: Outcomes, starts: Array, ends: Array) -> Array:
    """Whether each cell is reached from no start, and reaches no end."""
    moves = outcomes.matrix(outcomes.probability, outcomes.n_rows // _N_ACTIONS)
    first, *others = (moves[action::_N_ACTIONS] for action in range(_N_ACTIONS))
    links = sum(others, first)
    return np.asarray(np.isinf(hops(links, starts)) & np.isinf(hops(links.T, ends)))


def gridworld(
    rows: str | Sequence[str],
    rewards: Mapping[str, float] | None = None,
    *,
    step_reward: float = -1.0,
    slip: float = 0.0,
    gamma: float = 1.0,
    terminal: str = "G",
    restart: str = "",
    wind: ArrayLike = 0,
) -> MDP:
    """A grid from a map, in which S is a start, # a wall, and . or F a plain cell.

    State r * width + c is the cell in row r and column c. The actions are up, right, down and left;
    a move off the grid or into a wall stays put. A cell that is cut off from the starts and the
    ends counts as a wall.

    Parameters
    ----------
    rewards : {letter: number}, optional
        Paid for a step that ends on that letter, in place of `step_reward`.
    slip : float
        The chance of moving to one side or the other instead.
    terminal, restart : letters
        Those that end the episode, and those that lead back to a start.
    wind : number for each column
        How many cells upward the column that is left pushes.
    """
    cells = _cells(rows)
    height, width = cells.shape
    letters = cells.ravel()
    if not isinstance(paid := {} if rewards is None else rewards, Mapping):
        raise TypeError(f"rewards={check.show(rewards)}; pass a dict, such as {{'G': 1}}")
    ends = list(check.instance("terminal", terminal, str, remedy="letters, such as 'GH'"))
    returns = list(check.instance("restart", restart, str, remedy="letters, such as 'C'"))
    _require_meanings(letters, paid, special=ends + returns)
    starts = np.flatnonzero(letters == "S")
    if not starts.size:
        raise ValueError("the map has no S; mark the cell, or cells, where episodes begin")
    pushes = check.wholes("wind", wind, low=-height, high=height)
    if pushes.shape not in ((), (width,)):
        raise ValueError(
            f"wind has shape {pushes.shape}; pass one number for each of {width} columns"
        )
    check.memory(
        "the map", 1500 * letters.size * (1 + len(returns) * len(starts)), "draw a smaller one"
    )

    slip = check.real("slip", slip, low=0, high=1)
    on_entry = np.full(letters.size, check.real("step_reward", step_reward))
    for letter, reward in paid.items():
        on_entry[letters == letter] = check.real(f"rewards[{letter!r}]", reward)

    outcomes = _outcomes(
        _landings(cells, pushes),
        slip=slip,
        on_entry=on_entry,
        sends_back=np.isin(letters, returns),
        starts=starts,
    )
    is_end = np.isin(letters, ends)
    walled_in = _cut_off(outcomes, starts, np.flatnonzero(is_end))
    closed = np.flatnonzero(is_end | (letters == WALL) | walled_in)
    return MDP.from_outcomes(
        outcomes.ending_at(closed, _N_ACTIONS),
        gamma,
        Shape(letters.size, _N_ACTIONS),
        start=(letters == "S") / len(starts),
        terminal=closed,
        layout=tuple(map("".join, cells)),
    )
