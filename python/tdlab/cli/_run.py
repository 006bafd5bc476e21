"""tdlab run"""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from tdlab import plot
from tdlab._learners.base import Learner
from tdlab._results.comparison import Comparison
from tdlab._simulation import compare, fit
from tdlab._support.optional import extra
from tdlab.cli._config import Log, read_config

_MOST_PRINTED = 40  # rows; of a larger study, each learner's best setting is printed


def _draw(study: Comparison, output: Path) -> None:
    pyplot = extra("matplotlib.pyplot", "plot")
    pyplot.switch_backend("agg")

    def save(ax: Any, name: str) -> None:
        ax.figure.savefig(output / f"{name}.png", dpi=120)
        pyplot.close(ax.figure)

    for metric in next(iter(study.values())).metrics:
        save(plot.learning_curves(study, metric), metric)
        for name, result in study.items():
            spare = list(result.experiment.axes)[2:]
            best = {x: value for x, value in result.best(metric).items() if x in spare}
            if swept := len(result.experiment.axes):
                draw = plot.sensitivity if swept == 1 else plot.heat_map
                save(draw(result.sel(**best), metric=metric), f"{name}-{metric}")


def _every_setting(study: Comparison) -> pd.DataFrame:
    tables = [result.summary().reset_index().assign(learner=name) for name, result in study.items()]
    table = pd.concat(tables).drop(columns="index", errors="ignore")
    figures = [name for name in ("metric", "mean", "low", "high", "diverged") if name in table]
    return table[["learner", *table.columns.drop(["learner", *figures]), *figures]]


def _fit(log: Log, learners: dict[str, Learner], settings: dict[str, Any], output: Path) -> None:
    columns = {}
    for name, learner in learners.items():
        result = fit(log.transitions, learner, features=log.features, **settings)
        output.mkdir(parents=True, exist_ok=True)
        result.save(output / f"{name}.nc")
        columns[name] = result.values.isel(run=0, drop=True).to_dataframe("value").reset_index()
    table = pd.concat(columns, names=["learner"]).reset_index("learner")
    table.to_csv(output / "values.csv", index=False)
    print(table.to_string(index=False, na_rep="", max_rows=_MOST_PRINTED))
    print(f"\nWritten to {output}")


def command(file: Path, output: Path | None, threads: int | None) -> None:
    problem, learners, settings = read_config(file)
    if not learners:
        raise ValueError(
            f"{file} has no [[learner]] table; add one with a rule, such as rule = 'TD'"
        )
    settings |= {} if threads is None else {"threads": threads}
    output = output or file.with_name(f"{file.stem}-results")
    if isinstance(problem, Log):
        return _fit(problem, learners, settings, output=output)
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    try:
        study = compare(problem, learners, **settings, save_to=output)
    finally:
        if is_new and not any(output.iterdir()):
            output.rmdir()
    table = _every_setting(study)
    table.to_csv(output / "summary.csv", index=False)
    if len(table) > _MOST_PRINTED and "metric" in table:
        print("Each learner at its best setting; summary.csv has them all.")
        table = study.summary().reset_index()
    print(table.to_string(index=False, na_rep="", float_format="{:.5g}".format))
    if importlib.util.find_spec("matplotlib"):
        _draw(study, output)
    else:
        print("tdlab: no plots, since matplotlib is not installed", file=sys.stderr)
    print(f"\nWritten to {output}")
