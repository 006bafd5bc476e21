"""Time the models beside QuantEcon's, and the replay buffer beside cpprb's."""

from collections.abc import Callable

import cpprb
import numpy as np
import quantecon
import scipy.sparse as sp

import tdlab as td
from workloads import GAMMA, Workload, race

COLUMNS = {"s": {"dtype": int}, "r": {"dtype": float}, "t": {"dtype": int}, "d": {"dtype": float}}


def row(name: str, ours: Callable[[], object], theirs: Callable[[], object] | None) -> None:
    seconds = race({"ours": ours} | ({"theirs": theirs} if theirs else {}), 4)
    other = (
        f"{seconds['theirs'] * 1e3:.3g} | {seconds['theirs'] / seconds['ours']:.2g}x"
        if theirs
        else "- | -"
    )
    print(f"| {name} | {seconds['ours'] * 1e3:.3g} | {other} |", flush=True)


def chains(n: int) -> None:
    """At 100,000 states QuantEcon's dense elimination and sparse LU are out of reach."""
    mrp = Workload("", n, 1, 1).new_problem().mrp
    P = sp.csr_matrix(mrp.chain.P)
    rewards = np.array(mrp.expected_rewards)
    small = n <= 1000
    P = P.toarray() if small else P
    states = np.arange(n)
    actions = np.zeros(n, int)
    ours = td.MarkovChain(P)
    theirs = quantecon.MarkovChain(P)
    row(f"construction, {n:,} states", lambda: td.MarkovChain(P), lambda: quantecon.MarkovChain(P))
    row(
        f"stationary law, {n:,}",
        lambda: td.MarkovChain(P).stationary,
        (lambda: quantecon.MarkovChain(P).stationary_distributions) if small else None,
    )
    row(
        f"values, {n:,}",
        lambda: td.MRP(P, rewards, GAMMA).values,
        (
            lambda: quantecon.markov.DiscreteDP(rewards, P, GAMMA, states, actions).evaluate_policy(
                actions
            )
        )
        if small
        else None,
    )
    row(
        f"10^6 steps, {n:,}",
        lambda: ours.sample(10**6, start=0),
        lambda: theirs.simulate_indices(10**6, 0),
    )


def buffers() -> None:
    ours = td.ReplayBuffer(10_000)
    theirs = cpprb.ReplayBuffer(10_000, COLUMNS)

    def use_ours() -> None:
        for i in range(1000):
            ours.add(i, 1.0, i + 1, GAMMA)
            ours.sample(32)

    def use_theirs() -> None:
        for i in range(1000):
            theirs.add(s=i, r=1.0, t=i + 1, d=GAMMA)
            theirs.sample(32)

    row("1,000 x (add + sample(32)), against cpprb", use_ours, use_theirs)


def prioritized_buffers() -> None:
    ours = td.ReplayBuffer(10_000, scheme="prioritized")
    theirs = cpprb.PrioritizedReplayBuffer(10_000, COLUMNS)
    errors = np.random.default_rng(0).random(32)

    def use_ours() -> None:
        for i in range(1000):
            ours.add(i, 1.0, i + 1, GAMMA)
            ours.update_priorities(ours.sample(32).index, errors)

    def use_theirs() -> None:
        for i in range(1000):
            theirs.add(s=i, r=1.0, t=i + 1, d=GAMMA)
            theirs.update_priorities(theirs.sample(32)["indexes"], errors)

    row("the same with priorities, and their update", use_ours, use_theirs)


if __name__ == "__main__":
    print("| task | tdlab, ms | peer, ms | lead |\n|---|---|---|---|")
    for size in (10, 1000, 100_000):
        chains(size)
    buffers()
    prioritized_buffers()
