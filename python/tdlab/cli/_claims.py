"""One experiment for each of the papers' claims. Every figure in the findings is measured."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tdlab import bounds, exact, features, plot, problems, replay
from tdlab._evaluation.problem import Problem
from tdlab._learners.base import Learner
from tdlab._learners.prediction import TD, MeanAdjustedTD, ReplayTD
from tdlab._models.mrp import MRP
from tdlab._simulation import simulate
from tdlab._support.types import Array
from tdlab.errors import AccuracyError
from tdlab.schedules import InverseSqrtHorizon

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Report = tuple[pd.DataFrame, list[str]]
_HORIZONS = 10.0 ** np.arange(1, 4.1, 0.5)  # 1 / (1 - gamma)
_EFFECTIVE = "1/(1-gamma)"


def _garnet(gamma: float = 0.9) -> MRP:
    return problems.garnet(10, 2, 4, gamma, seed=0).with_policy("uniform")


def _slope(table: pd.DataFrame, x: str, y: str) -> str:
    """The least-squares slope on logarithmic axes."""
    table = table.dropna(subset=y)
    return f"{np.polyfit(np.log(table[x]), np.log(table[y]), 1)[0]:+.2f}"


def _draw(ax: "Axes", table: pd.DataFrame, x: str, columns: dict[str, str], title: str) -> None:
    for column, style in columns.items():
        ax.loglog(
            table[x], table[column], style, label=f"{column} (slope {_slope(table, x, column)})"
        )
    ax.set(xlabel=x, title=title)
    ax.legend(fontsize="small")


def _final(
    problem: Problem | MRP,
    learner: Learner,
    steps: int,
    metrics: list[str],
    runs: int,
    initial: Array | None = None,
) -> Any:
    result = simulate(
        problem, learner, steps, runs=runs, metrics=metrics, checkpoints=[steps], initial=initial
    )
    return result.summary()["mean"].to_numpy()


def replay_error(axes: "Sequence[Axes]", runs: int) -> Report:
    """the error falls with the buffer N and the batch L (Theorems 3.5 and 3.6)"""
    mrp = _garnet()
    alpha = 0.5
    steps = 100_000
    rows = []
    sizes = [10**k for k in range(1, 6)]
    batches = [4**k for k in range(5)]
    for N, L in dict.fromkeys(
        [(N, batches[-1]) for N in sizes] + [(sizes[-1], L) for L in batches]
    ):
        learner = ReplayTD(alpha, N, L)
        averaged = ReplayTD(alpha, N, L, average=True)
        bound = bounds.replay_final(mrp, learner, steps, mrp.values)
        last, mean = (
            _final(mrp, x, steps, ["sse"], runs, initial=mrp.values)[0] for x in (learner, averaged)
        )
        try:
            floor = exact.error_floor(mrp, learner, "sse")
        except AccuracyError:
            floor = np.nan
        direct = bounds.replay_direct(mrp, learner, steps, mrp.values)
        theorem = bounds.replay_average(mrp, learner, steps, mrp.values)
        rows.append(
            (N, L, last, mean, floor, bound.total, theorem.total, direct.total, bound.trivial)
        )
    names = [
        "last",
        "averaged",
        "predicted floor",
        "Theorem 3.6",
        "Theorem 3.5",
        "direct bound",
        "trivial",
    ]
    table = pd.DataFrame(rows, columns=["N", "L", *names])
    by_size = table[table["L"] == batches[-1]]
    by_batch = table[table["N"] == sizes[-1]].sort_values("L")
    styles = dict(zip(names[:-1], ["o-", "s-", "k--", ":", ":", ":"], strict=True))
    _draw(axes[0], by_size, "N", styles, f"sse at L = {batches[-1]}")
    _draw(axes[1], by_batch, "L", styles, f"sse at N = {sizes[-1]:,}")
    looseness = table["Theorem 3.6"] / table["last"]
    agreement = table["last"] / table["predicted floor"]
    return table, [
        f"Ten states, alpha = {alpha}, {steps:,} steps from the true values, {runs} runs.",
        f"Last iterate: slope {_slope(by_size, 'N', 'last')} in N "
        f"and {_slope(by_batch, 'L', 'last')} "
        "in L. The theorems' leading terms have slope -0.50.",
        f"Averaged iterate: slope {_slope(by_size, 'N', 'averaged')} in N and "
        f"{_slope(by_batch, 'L', 'averaged')} in L. Averaging already does what replay would.",
        f"The last iterate's error is {agreement.min():.2f} to "
        f"{agreement.max():.2f} times the predicted floor, where that holds.",
        f"Theorem 3.6 is {looseness.min():.0e} to {looseness.max():.0e} times that error, "
        "and above "
        f"the trivial bound in {(table['Theorem 3.6'] >= table['trivial']).sum()} "
        f"of {len(table)} settings.",
    ]


def replay_noise(axes: "Sequence[Axes]", runs: int) -> Report:
    """the two noise terms fall as 1/sqrt(L) and 1/sqrt(N) (Eq. 11, Lemma 3.3)"""
    mrp = _garnet()
    rows = []
    sizes = [4**k for k in range(2, 8)]
    for N, L in dict.fromkeys([(1024, L) for L in sizes] + [(N, 64) for N in sizes]):
        learner = ReplayTD(0.01, N, L)
        norms = replay.noise(mrp, learner, [50, 100, 200], runs=runs, initial=mrp.values).mean()
        rows.append(
            (
                N,
                L,
                *(float(norms[x]) for x in ("batch", "buffer", "total")),
                replay.lemmas(mrp, learner).first_moment,
            )
        )
    table = pd.DataFrame(
        rows, columns=["N", "L", "batch term", "buffer term", "total", "Lemma 3.3"]
    )
    by_batch = table[table["N"] == 1024]
    by_size = table[table["L"] == 64].sort_values("N")
    styles = {"batch term": "o-", "buffer term": "s-", "Lemma 3.3": ":"}
    _draw(axes[0], by_batch, "L", styles, "mean norm at N = 1024")
    _draw(axes[1], by_size, "N", styles, "mean norm at L = 64")
    return table, [
        f"Batch term: slope {_slope(by_batch, 'L', 'batch term')} in L. Buffer term: slope "
        f"{_slope(by_size, 'N', 'buffer term')} in N. The claim is -0.50 for each.",
        f"Lemma 3.3 is at least {(table['Lemma 3.3'] / table['total']).min():.0e} times the total.",
    ]


def splitting_identity(axes: "Sequence[Axes]", runs: int) -> Report:
    """TD's mean update splits a gradient, also without reversibility (Theorems 1 and 2)"""
    mrp = problems.cycle(8, bias=0.95, laziness=0.2, gamma=0.95)
    rows = []
    angles = 2 * np.pi * np.arange(8) / 8
    problem = Problem(mrp, np.column_stack([np.cos(angles), 0.7 * np.sin(angles)]))
    points = np.random.default_rng(0).normal(scale=3, size=(10 * runs, 2))
    for lam in (0.0, 0.5, 0.9):
        splitting = problem.splitting(lam)
        inner = ((splitting.center - points) * problem.mean_update(points, lam)).sum(axis=1)
        series = np.array([splitting.series(point) for point in points])
        skew = np.linalg.norm(splitting.matrix - splitting.symmetric) / np.linalg.norm(
            splitting.matrix
        )
        rows.append(
            (
                lam,
                np.abs(inner / series - 1).max(),
                np.polyfit(np.log(series), np.log(inner), 1)[0],
                skew,
            )
        )
        axes[1].loglog(series, inner, ".", label=f"lam={lam}")
    plot.splitting_field(problem, ax=axes[0])
    axes[1].set(xlabel="f(w), from the norms' series", ylabel="(w* - w) . mean update")
    axes[1].legend(fontsize="small")
    table = pd.DataFrame(rows, columns=["lam", "largest relative gap", "slope", "skew share of A"])
    return table, [
        f"On a biased ring (reversible: {mrp.chain.is_reversible}), "
        "the two sides differ by at most "
        f"{table['largest relative gap'].max():.0e} at {len(points)} random weights.",
        "The mean update is no gradient: "
        f"up to {table['skew share of A'].max():.0%} of its matrix is skew.",
    ]


def _near_one(horizon: float) -> tuple[MRP, float]:
    mrp = _garnet(1 - 1 / horizon)
    return mrp, 1.5 * float(np.linalg.norm(mrp.values))


def discount_dependence(axes: "Sequence[Axes]", runs: int) -> Report:
    """as gamma nears 1 the D-norm error grows, and the Dirichlet error does not (Eqs. 16, 17)"""
    steps = 100_000
    rows = []
    for horizon in _HORIZONS:
        mrp, radius = _near_one(horizon)
        learner = TD(InverseSqrtHorizon(), radius=radius, average=True)
        errors = _final(mrp, learner, steps, ["fixed_point_error", "dirichlet"], runs)
        rows.append(
            (
                horizon,
                *errors,
                *(f(mrp, learner, steps).total for f in (bounds.d_norm, bounds.dirichlet)),
            )
        )
    table = pd.DataFrame(rows, columns=[_EFFECTIVE, "D-norm", "Dirichlet", "Eq. 16", "Eq. 17"])
    _draw(axes[0], table, _EFFECTIVE, {"D-norm": "o-", "Eq. 16": ":"}, "squared D-norm error")
    _draw(axes[1], table, _EFFECTIVE, {"Dirichlet": "o-", "Eq. 17": ":"}, "squared Dirichlet error")
    slopes = {name: _slope(table[-3:], _EFFECTIVE, name) for name in table.columns[1:]}
    return table, [
        f"Slopes over the last decade, at T = {steps:,} from zero: D-norm {slopes['D-norm']}, "
        f"Dirichlet {slopes['Dirichlet']}.",
        f"Eq. 17 itself has slope {slopes['Eq. 17']}. It shows no 1/(1-gamma), "
        "but the ball must hold "
        "the fixed point, whose norm grows as 1/(1-gamma).",
    ]


def mean_adjustment(axes: "Sequence[Axes]", runs: int) -> Report:
    """mean-adjusted TD pays for gamma near 1 only through the mean (Corollary 3)"""
    steps = 1_000_000
    rows = []
    for horizon in _HORIZONS:
        mrp, radius = _near_one(horizon)
        plain = TD(InverseSqrtHorizon(), radius=radius, average=True)
        adjusted = MeanAdjustedTD(InverseSqrtHorizon(), radius)
        bound = bounds.mean_adjusted(mrp, adjusted, steps)
        errors = (_final(mrp, learner, steps, ["msve"], runs)[0] for learner in (plain, adjusted))
        rows.append((horizon, *errors, bound.terms["mean"], bound.total))
    table = pd.DataFrame(
        rows, columns=[_EFFECTIVE, "plain", "mean-adjusted", "unavoidable", "Corollary 3"]
    )
    _draw(
        axes[0],
        table,
        _EFFECTIVE,
        {"plain": "o-", "mean-adjusted": "s-", "unavoidable": "k--"},
        "msve",
    )
    _draw(
        axes[1],
        table,
        _EFFECTIVE,
        {"mean-adjusted": "C1s-", "Corollary 3": "C2:"},
        "msve and its bound",
    )
    end = table.iloc[-1]
    slopes = {name: _slope(table[-3:], _EFFECTIVE, name) for name in table.columns[1:]}
    return table, [
        f"At gamma = {1 - 1 / end[_EFFECTIVE]:g} and T = {steps:,}, "
        "the adjustment divides the error by "
        f"{end['plain'] / end['mean-adjusted']:.1e}, "
        f"to {end['mean-adjusted'] / end['unavoidable']:.2f} "
        "times the unavoidable Var/(1-gamma)^2.",
        f"Slopes over the last decade: plain {slopes['plain']}, mean-adjusted "
        f"{slopes['mean-adjusted']}, unavoidable {slopes['unavoidable']}. "
        "Both learners' errors grow; "
        "the gain is in the constant.",
    ]


def horizon_dependence(axes: "Sequence[Axes]", runs: int) -> Report:
    """f falls as 1/sqrt(T), up to a logarithm (Corollaries 2 and 4)"""
    problem = Problem(_garnet(), features.gaussian(10, 4))
    rows = []
    for lam, steps in itertools.product((0.0, 0.7), [10**k for k in range(3, 8)]):
        radius = 1.5 * np.linalg.norm(problem.fixed_point(lam))
        learner = TD(InverseSqrtHorizon(), lam, float(radius), average=True)
        bound = bounds.projected_td(problem, learner, steps)
        rows.append(
            (
                lam,
                steps,
                _final(problem, learner, steps, ["splitting"], max(2, runs // 3))[0],
                bound.total,
                bound.trivial,
            )
        )
    table = pd.DataFrame(rows, columns=["lam", "T", "measured", "bound", "trivial"])
    findings = []
    for ax, number, (_, part) in zip(axes, (2, 4), table.groupby("lam"), strict=True):
        _draw(
            ax,
            part,
            "T",
            {"measured": "o-", "bound": ":", "trivial": "k--"},
            f"Corollary {number}, lam = {part['lam'].max()}",
        )
        findings.append(
            f"Corollary {number}: the bound has slope {_slope(part, 'T', 'bound')} and the error "
            f"{_slope(part, 'T', 'measured')}. "
            f"The bound is at least {(part['bound'] / part['measured']).min():.0e} "
            f"times the error, and vacuous at {(part['bound'] >= part['trivial']).sum()} "
            f"of {len(part)} horizons."
        )
    return table, findings


CLAIMS = (
    replay_error,
    replay_noise,
    splitting_identity,
    discount_dependence,
    mean_adjustment,
    horizon_dependence,
)
