"""The replay paper's claims."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tdlab import bounds, exact, replay
from tdlab._learners.prediction import ReplayTD
from tdlab.cli._claims.measure import Effort, Report, columns, garnet
from tdlab.cli._claims.panel import Panel
from tdlab.errors import AccuracyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZES = {"N": "buffer size N", "L": "batch size L"}


def _panels(
    axes: "Sequence[Axes]", table: pd.DataFrame, held: dict[str, int], ylabel: str
) -> list[Panel]:
    """Against N at the held L, and against L at the held N."""
    return [
        Panel(
            ax,
            table[table[other] == held[other]].sort_values(x),
            x,
            labels=(_SIZES[x], ylabel),
            title=f"{other} = {held[other]:,}",
        )
        for ax, (x, other) in zip(axes, [("N", "L"), ("L", "N")], strict=True)
    ]


def _crossing(
    sizes: Sequence[int], batches: Sequence[int], held: dict[str, int]
) -> list[tuple[int, int]]:
    return list(dict.fromkeys([(N, held["L"]) for N in sizes] + [(held["N"], L) for L in batches]))


def error(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """the error falls with the buffer N and the batch L (Theorems 3.5 and 3.6)"""
    mrp = garnet()
    alpha = 0.5
    steps = 100_000
    held = {"N": 100_000, "L": 256}
    rows = []
    for N, L in _crossing([10**k for k in range(1, 6)], [4**k for k in range(5)], held):
        learner = ReplayTD(alpha, N, L)
        row: dict[str, object] = {"N": N, "L": L}
        for name, setting in ("last", learner), ("averaged", ReplayTD(alpha, N, L, average=True)):
            values = effort.run(mrp, setting, steps, initial=mrp.values).values.to_numpy()
            row |= columns(name, ((values - mrp.values) ** 2).sum(axis=1))
        row["predicted floor"] = np.nan
        with contextlib.suppress(AccuracyError):
            row["predicted floor"] = float(exact.error_floor(mrp, learner, "sse"))
        final = bounds.replay_final(mrp, learner, steps, initial=mrp.values)
        row["Theorem 3.6"] = final.total
        row["Theorem 3.5"] = bounds.replay_average(mrp, learner, steps, initial=mrp.values).total
        row["direct bound"] = bounds.replay_direct(mrp, learner, steps, initial=mrp.values).total
        rows.append(row | {"trivial": final.trivial})
    table = pd.DataFrame(rows)
    styles = {"last": "o-", "averaged": "s-", "predicted floor": "k--", "trivial": "k-."}
    styles |= dict.fromkeys(["Theorem 3.6", "Theorem 3.5", "direct bound"], ":")
    by_size, by_batch = (
        x.draw(styles) for x in _panels(axes, table, held, ylabel="squared error (sse)")
    )
    looseness = table["Theorem 3.6"] / table["last"]
    agreement = table["last"] / table["predicted floor"]
    n_vacuous = (table["Theorem 3.6"] >= table["trivial"]).sum()
    return table, [
        f"Ten states, alpha = {alpha}, {steps:,} steps, {effort.runs} runs. They start at the true "
        "values, so all of the error is the noise's doing.",
        f"Last iterate: slope {by_size.slope('last')} in N and {by_batch.slope('last')} in L. The "
        "theorems' leading terms have slope -0.50.",
        f"Averaged iterate: slope {by_size.slope('averaged')} in N and "
        f"{by_batch.slope('averaged')} in L. Averaging already does what replay would.",
        f"The last iterate's error is {agreement.min():.2f} to {agreement.max():.2f} times the "
        "predicted floor, where that holds.",
        f"Theorem 3.6 is {looseness.min():.0e} to {looseness.max():.0e} times that error, and "
        f"above the trivial bound in {n_vacuous} of {len(table)} settings.",
    ]


def noise(axes: "Sequence[Axes]", effort: Effort) -> Report:
    """the two noise terms fall as 1/sqrt(L) and 1/sqrt(N) (Eq. 11, Lemma 3.3)"""
    mrp = garnet()
    sizes = [4**k for k in range(2, 8)]
    held = {"N": 1024, "L": 64}
    rows = []
    for N, L in _crossing(sizes, sizes, held):
        learner = ReplayTD(0.01, N, L)
        norms = replay.noise(
            mrp,
            learner,
            [50, 100, 200],
            runs=effort.runs,
            initial=mrp.values,
            threads=effort.threads,
        ).mean("step")
        row: dict[str, float] = {"N": N, "L": L}
        for name, part in ("batch term", "batch"), ("buffer term", "buffer"), ("total", "total"):
            row |= columns(name, norms[part].to_numpy())
        rows.append(row | {"Lemma 3.3": replay.lemmas(mrp, learner).first_moment})
    table = pd.DataFrame(rows)
    styles = {"batch term": "o-", "buffer term": "s-", "Lemma 3.3": ":"}
    by_size, by_batch = (
        x.draw(styles) for x in _panels(axes, table, held, ylabel="mean norm of the noise")
    )
    return table, [
        f"Batch term: slope {by_batch.slope('batch term')} in L. Buffer term: slope "
        f"{by_size.slope('buffer term')} in N. The claim is -0.50 for each.",
        f"Lemma 3.3 is at least {(table['Lemma 3.3'] / table['total']).min():.0e} times the total.",
    ]
