"""Time what surrounds the kernels, and cases that no peer here covers."""

import tempfile
import uuid
from pathlib import Path

import numpy as np

import tdlab as td
from workloads import Workload, race

TABLE = Workload("", 100, 64, 1_000_000)


def ratios() -> None:
    with tempfile.TemporaryDirectory() as folder:
        long = Workload("", 100, 64, 300_000_000)
        saving = {"save_to": Path(folder, f"{uuid.uuid4()}.nc"), "save_every": 5}
        saved = race({"plain": long.tdlab(), "saving": long.tdlab(**saving)}, 1)
    seconds = race(
        {
            "plain": TABLE.tdlab(),
            "two": TABLE.tdlab(threads=2),
            "metrics": TABLE.tdlab(metrics=None),
        },
        7,
    )
    print(f"two threads: {seconds['plain'] / seconds['two']:.2f}x as fast as one")
    print(f"default metrics: {seconds['metrics'] / seconds['plain'] - 1:+.1%}")
    print(
        f"saving every 5 s of {saved['plain']:.0f} s: {saved['saving'] / saved['plain'] - 1:+.1%}"
    )
    walk = td.problems.random_walk()
    tiny = race({"call": lambda: td.simulate(walk, td.TD(0.1), 100)["msve"]}, 20)["call"]
    print(f"a tiny call: {tiny * 1e3:.2f} ms")


def cases() -> None:
    table = TABLE.new_problem()
    plain = td.TD(0.05)
    n = 100_000
    garnet = td.problems.garnet(n, 1, 4).with_policy("uniform")
    tiles = td.Problem(garnet, td.features.tile_coding(n, 8, 10_000))
    uneven = np.random.default_rng(0).random((100, 100)) ** 8 * np.tri(100, k=1)
    uneven = td.MRP(uneven / uneven.sum(axis=1, keepdims=True), np.ones(100), 0.9)
    silent = td.MRP(table.mrp.chain.P, np.zeros(100), 0.5)
    mdp = td.problems.garnet(100, 4, 4)
    cliff = td.problems.cliff_walking()
    on_tiles = td.Problem(mdp, td.features.tile_coding(100, 8, 10))
    decaying = td.TD(td.schedules.Polynomial(power=0.7), average=True)
    jobs = {
        "plain TD(0), 100 states": (table, plain, {}),
        "step size 1/(1 + t)^0.7": (table, td.TD(td.schedules.Polynomial(power=0.7)), {}),
        "step size by visits": (table, td.TD(td.schedules.VisitCount(power=0.7)), {}),
        "independent sampling": (table, plain, {"sampling": "iid", "start": None}),
        "the same, decaying and averaged": (table, decaying, {"sampling": "iid", "start": None}),
        "rows of 2 to 100 successors": (uneven, plain, {}),
        "a binding projection on a table": (table, td.TD(0.05, radius=1), {}),
        "values that decay to subnormals": (silent, td.TD(0.5), {"initial": 1e-300}),
        "episodes of 9 steps, lam 0.9": (
            td.problems.random_walk(),
            td.TD(0.05, 0.9),
            {"start": None},
        ),
        "msve at every step": (table, plain, {"metrics": None, "checkpoints": range(100_001)}),
        "msve averaged over every step": (table, plain, {"metrics": "msve_time_average"}),
        "80,000 tile features, lam 0.9": (tiles, td.TrueOnlineTD(0.01, 0.9), {}),
        **{
            f"{kind.__name__} on the cliff": (cliff, kind(0.5, 0.1), {"start": None})
            for kind in (td.QLearning, td.Sarsa, td.ExpectedSarsa, td.DoubleQLearning)
        },
        "Q-learning on 8 tilings": (on_tiles, td.QLearning(0.01, 0.1), {}),
        **{
            f"Q-learning, {scheme} replay of {size}": (
                mdp,
                td.ReplayQLearning(0.05, 4096, size, 0.1, scheme),
                {},
            )
            for scheme, size in [
                ("uniform", 8),
                ("combined", 8),
                ("prioritized", 8),
                ("reverse", 1),
            ]
        },
    }
    print("\n| case | ns per step |\n|---|---|")
    for name, (problem, learner, changes) in jobs.items():
        options = {"runs": 32, "start": 0, "metrics": (), "threads": 1} | changes
        call = {name: lambda a=(problem, learner), o=options: td.simulate(*a, 100_000, **o)}
        print(f"| {name} | {race(call)[name] / 3.2e6 * 1e9:.3g} |", flush=True)
    small = td.problems.garnet(10, 1, 4).with_policy("uniform")
    log = td.sample(table, 5_000_000)
    for batch in (10**3, 10**5, 10**9):
        learner = td.ReplayTD(0.1, 10_000, batch)
        seconds = race({"": lambda x=learner: td.simulate(small, x, 10_000, metrics=())})[""]
        print(f"| a batch of {batch:,} from 40 outcomes | {seconds * 1e5:.0f} |")
    columns = log.state, log.reward, log.next_state
    seconds = race({"": lambda: td.fit(td.Transitions(*columns, gamma=0.9), plain)})[""]
    print(f"| checking and fitting a log | {seconds / len(log) * 1e9:.3g} |")


if __name__ == "__main__":
    ratios()
    cases()
