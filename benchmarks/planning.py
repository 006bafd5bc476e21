"""Time `optimal_policy` against value iteration on scipy.sparse, on grids with one reward."""

import numpy as np
import scipy.sparse as sp

import tdlab as td
from workloads import race

SLIP = 0.2


def grid(height: int, width: int) -> list[sp.csr_array]:
    row, column = np.divmod(np.arange(n := height * width), width)
    moves = []
    for down, right in (-1, 0), (0, 1), (1, 0), (0, -1):
        to = (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
        moves.append(sp.csr_array((np.ones(n), (np.arange(n), to)), shape=(n, n)))
    return [(1 - SLIP) * moves[a] + SLIP / 2 * (moves[a - 1] + moves[a - 3]) for a in range(4)]


def value_iteration(P: list[sp.csr_array], rewards: np.ndarray, gamma: float) -> np.ndarray:
    """Until each state's value has settled, relative to itself."""
    stacked = sp.vstack(P, format="csr")
    values = np.zeros(len(rewards))
    while True:
        Q = rewards + gamma * (stacked @ values).reshape(len(P), -1)
        before = values
        values = Q.max(axis=0)
        if (values - before <= 1e-10 * values).all():
            return Q.argmax(axis=0)


def compare(height: int, width: int, gamma: float) -> None:
    P = grid(height, width)
    rewards = np.zeros(height * width)
    rewards[-1] = 1
    calls = {
        "tdlab": lambda: td.MDP(P, rewards, gamma).optimal_policy(),
        "peer": lambda: value_iteration(P, rewards, gamma),
    }
    ours, theirs = race(calls, 2).values()
    print(
        f"| {height} x {width}, gamma {gamma} | {ours:.2g} | {theirs:.2g} | {theirs / ours:.1f}x |"
    )


if __name__ == "__main__":
    for case in (200, 200, 0.9), (200, 200, 0.99), (1, 3000, 0.9), (1, 3000, 0.999):
        compare(*case)
