"""The splitting paper's claims.

Its step size is 1/sqrt(T), so a run lasts sqrt(T) times the slowest rate of A in time constants.
Slopes differ between runs that have settled and runs that have barely begun, and are fitted apart.
"""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tdlab import bounds, features, plot, problems
from tdlab._evaluation.problem import Problem
from tdlab._learners.prediction import TD, MeanAdjustedTD
from tdlab.cli._claims.measure import Effort, Report, columns, garnet, split
from tdlab.cli._claims.panel import Panel
from tdlab.schedules import InverseSqrtHorizon

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = 10**7
_HORIZONS = 10.0 ** np.arange(0.5, 4.1, 0.5)
_HORIZON = "1/(1-gamma)"
_ELAPSED = "time constants"
_SETTLED = "settled"
_BEGUN = "barely begun"
_SETTLED_AFTER = 5  # time constants, which leave under 1% of the starting offset
_BEGUN_BEFORE = 0.5  # time constants, which leave most of it
_AT_REST = "from the fixed point"


def _elapsed(problem: Problem, steps: int, lam: float = 0.0) -> float:
    return float(np.sqrt(steps) * np.linalg.eigvals(problem.splitting(lam).matrix).real.min())


def _ranges(table: pd.DataFrame) -> "dict[str, pd.Series[bool]]":
    """In the order of the table's rows."""
    ranges = {_SETTLED: table[_ELAPSED] > _SETTLED_AFTER, _BEGUN: table[_ELAPSED] < _BEGUN_BEFORE}
    return dict(sorted(ranges.items(), key=lambda named: named[1].to_numpy().argmax()))


def _averaged(problem: Problem, lam: float = 0.0) -> TD:
    radius = 1.5 * float(np.linalg.norm(problem.fixed_point(lam)))
    return TD(InverseSqrtHorizon(), lam, radius, average=True)


def identity(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """TD's mean update splits a gradient, also without reversibility (Theorems 1 and 2)"""
    mrp = problems.cycle(8, bias=0.95, laziness=0.2, gamma=0.95)
    angles = 2 * np.pi * np.arange(8) / 8
    problem = Problem(mrp, np.column_stack([np.cos(angles), 0.7 * np.sin(angles)]))
    points = np.random.default_rng(0).normal(scale=3, size=(10 * effort.runs, 2))
    rows = []
    for lam in (0.0, 0.5, 0.9):
        splitting = problem.splitting(lam)
        inner = ((splitting.center - points) * problem.mean_update(points, lam)).sum(axis=1)
        series = np.array([splitting.series(point) for point in points])
        skew = np.linalg.norm(splitting.matrix - splitting.symmetric)
        rows.append(
            {
                "lam": lam,
                "largest relative gap": np.abs(inner / series - 1).max(),
                "slope": np.polyfit(np.log(series), np.log(inner), 1)[0],
                "skew share of A": skew / np.linalg.norm(splitting.matrix),
            }
        )
        axes[1].loglog(series, inner, ".", label=f"lam={lam}")
    plot.splitting_field(problem, ax=axes[0])
    axes[1].set(xlabel="f(w), from the norms' series", ylabel="(w* - w) . mean update")
    axes[1].legend(fontsize="small")
    table = pd.DataFrame(rows)
    return table, [
        f"On a biased ring (reversible: {mrp.chain.is_reversible}), the two sides differ by at "
        f"most {table['largest relative gap'].max():.0e} at {len(points)} random weights.",
        f"The mean update is no gradient: up to {table['skew share of A'].max():.0%} of its matrix "
        "is skew.",
    ]


def discount_dependence(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """as gamma nears 1 the D-norm error grows, and the Dirichlet error does not (Eqs. 16, 17)"""
    effort = effort.fewer
    norms = {
        "D-norm": ("fixed_point_error", "Eq. 16", bounds.d_norm),
        "Dirichlet": ("dirichlet", "Eq. 17", bounds.dirichlet),
    }
    rows = []
    for horizon in _HORIZONS:
        problem = Problem(garnet(1 - 1 / horizon))
        learner = _averaged(problem)
        fresh, resting = (
            effort.run(problem, learner, _STEPS, initial=x).weights.to_numpy()
            for x in (None, problem.fixed_point())
        )
        row = {_HORIZON: horizon, _ELAPSED: _elapsed(problem, _STEPS)}
        for name, (metric, equation, bound) in norms.items():
            row |= split(name, problem, metric, weights=fresh)
            row |= columns(f"{name} {_AT_REST}", problem.error(metric, resting))
            row[equation] = bound(problem, learner, _STEPS).total
        rows.append(row)
    table = pd.DataFrame(rows)
    findings = [
        f"Ten states, {_STEPS:,} steps, {effort.runs} runs, from zero unless it says otherwise."
    ]
    for ax, (name, (_, equation, _)) in zip(axes, norms.items(), strict=True):
        bias, variance, resting_error = (f"{name} {x}" for x in ("bias", "variance", _AT_REST))
        labels = _HORIZON, f"squared {name} error"
        panel = Panel(ax, table, _HORIZON, labels=labels, title=name, ranges=_ranges(table))
        panel.draw({bias: "o-", variance: "s-", resting_error: "^-", equation: ":"})
        findings += [
            f"{name}, {part}: the bias has slope {panel.slope(bias, part)}, the variance "
            f"{panel.slope(variance, part)}, and the whole error {_AT_REST} "
            f"{panel.slope(resting_error, part)}. {equation} has {panel.slope(equation, part)}."
            for part in (_SETTLED, _BEGUN)
        ]
    return table, [
        *findings,
        "Only the settled slopes are about gamma at a long horizon. Where a run has barely begun, "
        "its bias is what is left of the starting error, and its variance has had no time to grow.",
        "Eq. 17 shows no 1/(1-gamma), but the ball must hold the fixed point, whose norm grows as "
        "1/(1-gamma).",
    ]


def mean_adjustment(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """mean-adjusted TD pays for gamma near 1 only through the mean (Corollary 3)"""
    effort = effort.fewer
    rows = []
    for horizon in _HORIZONS:
        problem = Problem(garnet(1 - 1 / horizon))
        plain = _averaged(problem)
        adjusted = MeanAdjustedTD(InverseSqrtHorizon(), plain.radius)
        bound = bounds.mean_adjusted(problem, adjusted, _STEPS)
        row = {_HORIZON: horizon, _ELAPSED: _elapsed(problem, _STEPS)}
        row["starting error"] = problem.error("msve", 0)
        for name, learner in ("plain", plain), ("adjusted", adjusted):
            fresh, resting = (
                effort.run(problem, learner, _STEPS, initial=x).values.to_numpy()
                for x in (None, problem.fixed_point())
            )
            row |= split(name, problem, "msve", weights=fresh)
            row |= columns(f"{name} {_AT_REST}", problem.error("msve", resting))
        rows.append(row | {"unavoidable": bound.terms["mean"], "Corollary 3": bound.total})
    table = pd.DataFrame(rows, dtype=float)
    ranges = _ranges(table)
    findings = [
        f"Ten states, {_STEPS:,} steps, {effort.runs} runs, from zero unless it says otherwise."
    ]
    for ax, name, other in zip(
        axes, ["plain", "adjusted"], ["starting error", "Corollary 3"], strict=True
    ):
        bias, variance, resting_error = (f"{name} {x}" for x in ("bias", "variance", _AT_REST))
        panel = Panel(
            ax, table, _HORIZON, labels=(_HORIZON, "msve"), title=f"{name} TD", ranges=ranges
        )
        panel.draw(
            {bias: "o-", variance: "s-", resting_error: "^-", "unavoidable": "k--", other: ":"}
        )
        findings += [
            f"{name.capitalize()} TD, {part}: the bias has slope {panel.slope(bias, part)}, and "
            f"the variance {panel.slope(variance, part)}."
            for part in (_SETTLED, _BEGUN)
        ]
    settled = table[ranges[_SETTLED]]
    ratios = settled["plain variance"] / settled["adjusted variance"]
    floors = table["adjusted variance"] / table["unavoidable"]
    end = table.iloc[-1]
    return table, [
        *findings,
        f"Once settled, plain TD's variance is {ratios.min():.2f} to {ratios.max():.2f} times the "
        f"adjusted one, which at every gamma is {floors.min():.2f} to {floors.max():.2f} times the "
        f"unavoidable Var/(1-gamma)^2; the runs give a variance to {np.sqrt(2 / effort.runs):.0%} "
        "(one standard error). The adjustment's gain is in the bias.",
        f"At gamma = {1 - 1 / end[_HORIZON]:g}, plain TD still has "
        f"{end['plain'] / end['starting error']:.0%} of its starting error, so a ratio to it "
        f"measures the start. From the fixed point, its error is {end[f'plain {_AT_REST}']:.1e} "
        f"and the adjusted one {end[f'adjusted {_AT_REST}']:.1e}.",
    ]


def horizon_dependence(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """f falls as 1/sqrt(T), up to a logarithm (Corollaries 2 and 4)"""
    effort = effort.fewer
    problem = Problem(garnet(), features.aggregation(10, 3))
    rows = []
    for lam, steps in itertools.product(
        (0.0, 0.7), np.round(10 ** np.arange(0.5, 7.1, 0.5)).astype(int).tolist()
    ):
        learner = _averaged(problem, lam)
        fresh, resting = (
            effort.run(problem, learner, steps, initial=x).weights.to_numpy()
            for x in (None, problem.fixed_point(lam))
        )
        bound = bounds.projected_td(problem, learner, steps)
        row = {"lam": lam, "T": steps, _ELAPSED: _elapsed(problem, steps, lam)}
        row |= split("f", problem, "splitting", weights=fresh, lam=lam)
        row |= columns(f"f {_AT_REST}", problem.error("splitting", resting, lam))
        rows.append(row | {"bound": bound.total, "trivial": bound.trivial})
    table = pd.DataFrame(rows)
    findings = [
        f"Ten states in three groups, {effort.runs} runs, from zero unless it says otherwise."
    ]
    for ax, number, (_, own) in zip(axes, (2, 4), table.groupby("lam"), strict=True):
        title = f"Corollary {number}, lam = {own['lam'].max()}"
        panel = Panel(
            ax,
            own,
            "T",
            labels=("steps T", "f of the averaged weights"),
            title=title,
            ranges=_ranges(own),
        )
        panel.draw(
            {
                "f bias": "o-",
                "f variance": "s-",
                f"f {_AT_REST}": "^-",
                "bound": ":",
                "trivial": "k--",
            }
        )
        findings += [
            f"Corollary {number}, {part}: the bias has slope {panel.slope('f bias', part)}, the "
            f"variance {panel.slope('f variance', part)}, and the bound "
            f"{panel.slope('bound', part)}."
            for part in (_BEGUN, _SETTLED)
        ]
        findings.append(
            f"That bound is at least {(own['bound'] / own['f']).min():.0e} times the error, and "
            f"vacuous at {(own['bound'] >= own['trivial']).sum()} of {len(own)} horizons."
        )
    return table, findings
