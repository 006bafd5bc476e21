"""Values and a policy on a grid world."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab._models.grids import MOVES, WALL
from tdlab._models.mdp import MDP
from tdlab._results.result import Result
from tdlab._support import checks as check
from tdlab._support.optional import extra
from tdlab._support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL_MOVES = "URDL"
_LAKE_MOVES = "LDRU"
_MOST_ARROWS = 2500
_TIED = 1e-9  # of the values' size
_LEAST_SHARE = 0.1  # of the greedy choices, below which an action has no arrow
_LONGEST_ARROW = 0.42  # of a cell, so that neighbours' arrows do not touch
_LIGHT = 0.45  # the brightness above which black shows better than white
_CORNER = 0.28  # how far a letter moves from the middle to clear the arrows
_IN_CELLS: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy"}


def _figures(source: Result | MDP) -> tuple[MDP, Array, Array]:
    """Each state's value, and each action's share of the greedy choices."""
    if isinstance(source, MDP):
        mdp = source
        q = source.optimal_q_values[None]
    else:
        result = check.instance("source", source, Result, remedy="a Result of control, or an MDP")
        if field := next(iter(result.experiment.axes), None):
            raise ValueError(
                f"the result sweeps {field}; choose one setting, with .sel({field}=...)"
            )
        q = result.q_values.to_numpy()[result.diverged_at.isnull().to_numpy()]
        mdp = result.problems[0].mdp
        if not len(q):
            raise ValueError("every run diverged, so there are no values to draw; lower alpha")
    best = q.max(axis=-1, keepdims=True)
    greedy = q >= best - _TIED * np.abs(best)
    shares = (greedy / greedy.sum(axis=-1, keepdims=True)).mean(axis=0)
    return mdp, best[..., 0].mean(axis=0), shares


def _cells(mdp: MDP, shape: tuple[int, int] | None) -> Array:
    if shape is None and mdp.layout:
        return np.array(list(map(list, mdp.layout)))
    sizes = check.wholes("shape", () if shape is None else shape)
    if sizes.shape != (2,) or sizes.prod() != mdp.n_states:
        raise ValueError(
            f"shape={check.show(shape)} does not fit {mdp.n_states} states; pass (rows, columns)"
        )
    return np.full(sizes, ".")


def _moves_like_the_lake(mdp: MDP, shape: tuple[int, ...]) -> bool:
    """Whether each action can go FrozenLake's way, and never goes against it.

    A saved map does not say where it came from, and `gridworld` takes the lake's letters too.
    """
    outcomes = mdp.outcomes
    state, action = np.divmod(outcomes.row, mdp.n_actions)
    row, column = np.divmod(state, shape[1])
    down, right = np.array([MOVES[move] for move in _LAKE_MOVES])[action].T
    ahead = np.ravel_multi_index((row + down, column + right), shape, mode="clip")
    behind = np.ravel_multi_index((row - down, column - right), shape, mode="clip")
    advances = (outcomes.next_state == ahead) | np.isin(state, mdp.terminal)
    retreats = (outcomes.next_state == behind) & (behind != state)
    return bool(outcomes.totals(advances).all() and not retreats.any())


def _new_axes(height: int, width: int) -> "Axes":
    scale = min(6 / width, 4.5 / height, 0.8)
    size = scale * width + 1.5, max(scale * height + 0.5, 2)
    figure = extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    ax: Axes = figure.subplots()
    return ax


def _draw_arrows(ax: "Axes", shares: Array, *, moves: str, width: int, ink: Array) -> None:
    states, actions = np.nonzero(shares > _LEAST_SHARE)
    directions = np.array([MOVES[move] for move in moves])[actions]
    down, right = directions.T * _LONGEST_ARROW * np.sqrt(shares[states, actions])
    rows, columns = np.divmod(states, width)
    ax.quiver(columns, rows, right, down, color=ink[states], width=0.045, **_IN_CELLS)


def _draw_letters(ax: "Axes", cells: Array, *, idle: Array, ink: Array) -> None:
    for state in np.flatnonzero(~np.isin(cells, [".", "F", WALL])):
        row, column = divmod(state, cells.shape[1])
        shift = 0 if idle[state] else _CORNER
        place = column - shift, row - shift
        ax.text(
            *place, cells.flat[state], color=ink[state], ha="center", va="center", parse_math=False
        )


def grid(
    source: Result | MDP,
    *,
    shape: tuple[int, int] | None = None,
    moves: str | None = None,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Each cell's greatest action value as its colour, and the greedy actions as arrows.

    For an MDP they are the optimal ones. For a Result, values are means over the runs that did not
    diverge, and an arrow is as long as its action is often greedy. A model that is not from
    `gridworld`, FrozenLake or CliffWalking needs its `shape`, and its actions' directions as
    `moves` unless they are "URDL".
    """
    mdp, values, shares = _figures(source)
    cells = _cells(mdp, shape)
    if moves is None:
        is_lake = (
            mdp.layout
            and mdp.n_actions == len(_LAKE_MOVES)
            and _moves_like_the_lake(mdp, cells.shape)
        )
        moves = _LAKE_MOVES if is_lake else _USUAL_MOVES
    if not isinstance(moves, str) or len(moves) != mdp.n_actions or not set(moves) <= MOVES.keys():
        raise ValueError(
            f"moves={moves!r}; pass one of U, R, D and L for each of {mdp.n_actions} actions"
        )
    height, width = cells.shape
    if ax is None:
        ax = _new_axes(height, width)
    idle = ~mdp.reachable_from(mdp.start_law)
    colours = extra("matplotlib", "plot").colormaps.get_cmap(style.pop("cmap", "viridis"))
    shown = np.ma.masked_array(values, idle).reshape(cells.shape)
    image = ax.imshow(shown, cmap=colours.with_extremes(bad="0.9"), **style)
    walls = np.ma.masked_array(np.ones(cells.shape), cells != WALL)
    ax.imshow(walls, cmap="Greys", vmin=0, vmax=1.3)
    bar = ax.inset_axes((1.02, 0, 0.035 * max(height / width, 0.7), 1))
    ax.figure.colorbar(image, cax=bar, label="value")
    ax.set(xticks=[], yticks=[])
    if cells.size > _MOST_ARROWS:
        return ax
    brightness = np.asarray(image.to_rgba(values))[:, :3].mean(axis=1)
    ink = np.where(idle | (brightness > _LIGHT), "black", "white")
    _draw_arrows(ax, shares * ~idle[:, None], moves=moves, width=width, ink=ink)
    _draw_letters(ax, cells, idle=idle, ink=ink)
    return ax
