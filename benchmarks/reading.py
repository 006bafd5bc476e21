"""Time reading logs and edge lists beside pandas.read_csv on the same files."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tdlab as td
from workloads import race


def tables(n: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    states = rng.integers(1000, size=n + 1)
    names = np.array([f"room {i}" for i in range(1000)])
    log = {"state": states[:-1], "reward": rng.random(n), "next_state": states[1:]}
    log["done"] = rng.random(n) < 0.01
    edges = {"from": np.arange(n) // 4, "to": rng.integers(n // 4, size=n), "probability": 0.25}
    return {
        "log": pd.DataFrame(log),
        "log with labels": pd.DataFrame(log | {x: names[log[x]] for x in ("state", "next_state")}),
        "edge list": pd.DataFrame(edges | {"reward": log["reward"]}),
    }


def main(path: Path) -> None:
    print("| file | rows | tdlab, s | pandas, s | ratio |\n|---|---|---|---|---|")
    for n in (10**5, 10**7):
        for name, table in tables(n).items():
            table.to_csv(path, index=False)
            read = td.read_model if name == "edge list" else td.Transitions.read_csv
            calls = {"ours": lambda read=read: read(path, 0.9), "pandas": lambda: pd.read_csv(path)}
            ours, theirs = race(calls, 15 if n < 10**6 else 2).values()
            print(
                f"| {name} | {n:,} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.1f} |", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "table.csv"))
