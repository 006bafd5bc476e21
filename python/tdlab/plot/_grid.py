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

_MOST_ARROWS = 2500
_TIED = 1e-9  # of the values' size


def _figures(source: Result | MDP) -> tuple[MDP, Array, Array]:
    """Each state's value, and each action's share of the greedy choices."""
    if isinstance(source, MDP):
        mdp = source
        q = source.optimal_q_values[None]
    else:
        result = check.instance("source", source, Result, "a Result of control, or an MDP")
        for field in result.experiment.axes:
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


def grid(
    source: Result | MDP,
    *,
    shape: tuple[int, int] | None = None,
    moves: str = "URDL",
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Each cell's greatest action value as its colour, and the greedy actions as arrows.

    For an MDP they are the optimal ones. For a Result, values are means over the runs that did not
    diverge, and an arrow is as long as its action is often greedy. A model that is not from
    `gridworld` needs its `shape`, and its actions' directions as `moves`; FrozenLake's are "LDRU".
    """
    mdp, values, shares = _figures(source)
    cells = _cells(mdp, shape)
    if not isinstance(moves, str) or len(moves) != mdp.n_actions or not set(moves) <= MOVES.keys():
        raise ValueError(
            f"moves={moves!r}; pass one of U, R, D and L for each of {mdp.n_actions} actions"
        )
    height, width = cells.shape
    if ax is None:
        scale = min(6 / width, 4.5 / height, 0.8)
        size = scale * width + 1.5, max(scale * height + 0.5, 2)
        ax = (
            extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained").subplots()
        )
    idle = ~mdp.reachable_from(mdp.start_law)
    colours = extra("matplotlib", "plot").colormaps.get_cmap(style.pop("cmap", "viridis"))
    shown = np.ma.masked_array(values, idle).reshape(cells.shape)
    image = ax.imshow(shown, cmap=colours.with_extremes(bad="0.9"), **style)
    ax.imshow(
        np.ma.masked_array(np.ones(cells.shape), cells != WALL), cmap="Greys", vmin=0, vmax=1.3
    )
    bar = ax.inset_axes((1.02, 0, 0.035 * max(height / width, 0.7), 1))
    ax.figure.colorbar(image, cax=bar, label="value")
    ax.set(xticks=[], yticks=[])
    if cells.size > _MOST_ARROWS:
        return ax
    ink = np.where(np.asarray(image.to_rgba(values))[:, :3].mean(axis=1) > 0.45, "black", "white")
    ink[idle] = "black"
    states, actions = np.nonzero(shares * ~idle[:, None] > 0.1)
    down, right = (
        np.array([MOVES[x] for x in moves])[actions].T * 0.42 * shares[states, actions] ** 0.5
    )
    rows, columns = np.divmod(states, width)
    look: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "units": "xy",
        "width": 0.045,
    }
    ax.quiver(columns, rows, right, down, color=ink[states], **look)
    for state in np.flatnonzero(~np.isin(cells, [".", "F", WALL])):
        row, column = divmod(state, width)
        shift = 0 if idle[state] else 0.28
        place = column - shift, row - shift
        ax.text(
            *place, cells.flat[state], color=ink[state], ha="center", va="center", parse_math=False
        )
    return ax
