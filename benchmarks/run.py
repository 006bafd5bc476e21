"""Time tdlab beside plain NumPy, Cython, Numba and JAX on one core, and draw a chart."""

import argparse
import dataclasses
import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from workloads import HEADLINE, SHAPES, Workload, race, require_agreement

PEERS = ("NumPy", "Cython", "Numba", "JAX")
AVX2 = {
    "TDLAB_ISA": "avx2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def measure(work: Workload, peers: list[str]) -> dict[str, float]:
    """Nanoseconds per update. NumPy gets a shorter run, or it would take an hour."""
    calls = {}
    updates = {"tdlab": work.updates}
    for peer in peers if work.is_common else ["Numba"]:
        steps = (
            max(100, work.steps // 100 * 10 // max(1, 100 // work.runs))
            if peer == "NumPy"
            else work.steps
        )
        job = dataclasses.replace(work, steps=steps // 100 * 100)
        calls[peer] = importlib.import_module(f"peer_{peer.lower()}").prepare(job)
        require_agreement(f"{work.name}, {peer}", job.tdlab()(), calls[peer]())
        updates[peer] = job.updates
    calls["tdlab"] = work.tdlab()
    return {name: seconds / updates[name] * 1e9 for name, seconds in race(calls).items()}


def draw(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.33 * len(table)), dpi=110, layout="constrained")
    ax = figure.subplots()
    for (name, times), marker in zip(table.items(), "vs^Do"[-table.shape[1] :], strict=True):
        ax.semilogx(times, table.index, marker, label=name, color="k" if name == "tdlab" else None)
    ax.set(xlabel="nanoseconds per update (left is faster)")
    ax.invert_yaxis()
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", action="store_true", help="odd shapes, not the main workloads")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--chart", type=Path, default=Path("speed.png"))
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2")
    options = parser.parse_args()
    if options.avx2 and os.environ.get("TDLAB_ISA") != "avx2":  # they read these as they load
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | AVX2)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    rows = {}
    ratios = []
    print("| workload |", " | ".join(options.peers), "| tdlab | lead over the best peer |")
    print("|---" * (len(options.peers) + 3) + "|")
    for work in SHAPES if options.shapes else HEADLINE:
        measured = measure(work, options.peers)
        times = rows[work.name] = {x: measured.get(x, np.nan) for x in [*options.peers, "tdlab"]}
        ratios.append(np.nanmin([times[peer] for peer in options.peers]) / times["tdlab"])
        cells = " | ".join(f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in times.values())
        cells = cells.replace("nan", "-")
        print(f"| {work.name} | {cells} | {ratios[-1]:.1f}x |", flush=True)
    print(f"\nNanoseconds per update. Geometric mean lead: {np.exp(np.log(ratios).mean()):.1f}x")
    draw(pd.DataFrame(rows).T, options.chart)


if __name__ == "__main__":
    main()
