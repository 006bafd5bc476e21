"""Plain NumPy: a Python loop over steps, vectorised over settings and runs."""

import numpy as np

from workloads import GAMMA, Call, Workload


def prepare(work: Workload) -> Call:
    (successors, _, rewards) = work.tables
    (keep, other) = work.alias
    phi = work.features
    alpha = np.repeat(work.alphas, work.runs)
    n = len(alpha)
    size = work.buffer_size
    batch = work.batch_size
    each = np.arange(n)

    def call() -> np.ndarray:
        rng = np.random.default_rng(0)
        state = np.zeros(n, int)
        w, trace, total = (np.zeros((n, work.n_features or work.n_states)) for _ in range(3))
        ring = np.zeros((2, n, size), int)
        for step in range(-size, work.steps):
            fraction, column = np.modf(rng.random(n) * work.branching)
            column = column.astype(int)
            column = np.where(fraction < keep[state, column], column, other[state, column])
            reward = rewards[state, column]
            following = successors[state, column]
            if size:
                ring[:, :, step % size] = state, column
                if step >= 0:
                    rows = each[:, None]
                    s, j = ring[:, rows, rng.integers(size, size=(n, batch))]
                    delta = rewards[s, j] + GAMMA * w[rows, successors[s, j]] - w[rows, s]
                    np.add.at(w, (rows, s), alpha[:, None] / batch * delta)
            elif work.n_features:
                delta = reward + np.einsum("ij,ij->i", GAMMA * phi[following] - phi[state], w)
                trace = GAMMA * work.lam * trace + phi[state]
                total += w
                w += (alpha * delta)[:, None] * trace
                w /= np.maximum(1, np.linalg.norm(w, axis=1, keepdims=True) / work.radius)
            else:
                change = alpha * (reward + GAMMA * w[each, following] - w[each, state])
                if work.lam:
                    trace *= GAMMA * work.lam
                    trace[each, state] += 1
                    w += change[:, None] * trace
                else:
                    w[each, state] += change
            state = following
        return (total / work.steps if work.n_features else w).reshape(work.n_alphas, work.runs, -1)

    return call
