"""tdlab run"""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from tdlab import plot
from tdlab._engine.experiment import read_horizon
from tdlab._results.result import Result
from tdlab._simulation import simulate
from tdlab.cli._config import read_config
from tdlab.cli._figures import panels


def _draw(results: dict[str, Result], output: Path) -> None:
    for metric in next(iter(results.values())).metrics:
        figure, (ax,) = panels()
        for name, result in results.items():
            plot.learning_curves(result, metric, label=name, ax=ax)
        figure.savefig(output / f"{metric}.png")
        for name, result in results.items():
            if swept := result.weights.ndim - 2:
                figure, (ax,) = panels()
                (plot.heat_map if swept == 2 else plot.sensitivity)(result, metric=metric, ax=ax)
                figure.savefig(output / f"{name}-{metric}.png")


def command(file: Path, output: Path | None, threads: int | None) -> None:
    problem, learners, settings = read_config(file)
    if not learners:
        raise ValueError(
            f"{file} has no [[learner]] table; add one with a rule, such as rule = 'TD'"
        )
    settings |= {} if threads is None else {"threads": threads}
    # A mistake in the last learner should show now, not after the others have run.
    unit = read_horizon(settings.get("steps"), settings.get("episodes"))[0] + "s"
    trial: dict[str, Any] = settings | {unit: 0, "runs": 1, "checkpoints": None}
    for learner in learners.values():
        simulate(problem, learner, **trial)

    output = output or file.with_name(f"{file.stem}-results")
    output.mkdir(parents=True, exist_ok=True)
    results = {
        name: simulate(problem, learner, **settings, save_to=output / f"{name}.nc")
        for name, learner in learners.items()
    }
    tables = [
        result.summary().reset_index().assign(learner=name) for name, result in results.items()
    ]
    table = pd.concat(tables).drop(columns="index", errors="ignore")
    figures = [name for name in ("metric", "mean", "low", "high", "diverged") if name in table]
    table = table[["learner", *table.columns.drop(["learner", *figures]), *figures]]
    table.to_csv(output / "summary.csv", index=False)
    print(table.to_string(index=False, na_rep="", float_format="{:.5g}".format))
    if importlib.util.find_spec("matplotlib"):
        _draw(results, output)
    else:
        print("tdlab: no plots, since matplotlib is not installed", file=sys.stderr)
    print(f"\nWritten to {output}")
