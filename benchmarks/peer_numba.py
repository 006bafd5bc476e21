"""Careful Numba: alias tables, an inlined generator, unsigned indices and fastmath."""

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from workloads import GAMMA, Call, Workload

jit = njit(fastmath=True, error_model="numpy")
inline = njit(inline="always", fastmath=True)


@inline
def mix(counter: int) -> int:
    """SplitMix64's output."""
    z = counter * uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    return z ^ z >> uint64(31)


@inline
def below(bits: int, n: int) -> int:
    return (bits >> uint64(32)) * uint64(n) >> uint64(32)


@inline
def draw(model: tuple, state: int, counter: int) -> tuple[float, int]:
    keep, other, successors, rewards = model
    bits = mix(counter)
    column = below(bits, keep.shape[1])
    spare = uint64(other[state, column])
    column = spare + uint64(np.uint32(bits) < keep[state, column]) * (column - spare)
    return rewards[state, column], uint64(successors[state, column])


@jit
def _tabular(
    model: tuple, w: np.ndarray, counter: int, steps: int, alpha: float, decay: float
) -> None:
    state = uint64(0)
    trace = np.zeros(len(w) if decay else 0)
    for step in range(steps):
        reward, following = draw(model, state, counter + uint64(step))
        change = alpha * (reward + GAMMA * w[following] - w[state])
        if decay:
            trace[state] += 1
            for i in range(len(w)):
                w[i] += change * trace[i]
                trace[i] = decay * trace[i] if trace[i] > 1e-200 else 0.0  # subnormals are slow
        else:
            w[state] += change
        state = following


@jit
def _replay(
    model: tuple, w: np.ndarray, counter: int, steps: int, alpha: float, size: int, batch: int
) -> None:
    states = np.empty(size, np.uint32)
    nexts = np.empty(size, np.uint32)
    rewards = np.empty(size)
    picked = np.empty(batch, np.uint32)
    errors = np.empty(batch)
    state = uint64(0)
    head = 0
    for step in range(-size, steps):
        counter += uint64(1)
        rewards[head], following = draw(model, state, counter)
        states[head] = state
        nexts[head] = following
        state = following
        head = head + 1 if head + 1 < size else 0
        if step >= 0:
            for i in range(batch):
                counter += uint64(1)
                slot = below(mix(counter), size)
                picked[i] = states[slot]
                errors[i] = rewards[slot] + GAMMA * w[nexts[slot]] - w[states[slot]]
            for i in range(batch):
                w[picked[i]] += alpha / batch * errors[i]


@jit
def _linear(
    model: tuple,
    mean: np.ndarray,
    counter: int,
    steps: int,
    alpha: float,
    decay: float,
    phi: np.ndarray,
    radius: float,
) -> None:
    n = len(mean)
    state = uint64(0)
    w = np.zeros(n)
    trace = np.zeros(n)
    for step in range(steps):
        delta, following = draw(model, state, counter + uint64(step))
        for i in range(n):
            delta += w[i] * (GAMMA * phi[following, i] - phi[state, i])
        squares = 0.0
        if decay:
            for i in range(n):
                mean[i] += w[i]
                trace[i] = decay * trace[i] + phi[state, i]
                w[i] += alpha * delta * trace[i]
                squares += w[i] * w[i]
        else:
            for i in range(n):
                mean[i] += w[i]
                w[i] += alpha * delta * phi[state, i]
                squares += w[i] * w[i]
        if squares > radius**2:
            shrink = radius / np.sqrt(squares)
            for i in range(n):
                w[i] *= shrink
        state = following
    mean /= steps


@jit
def _replay_linear(
    model: tuple,
    w: np.ndarray,
    counter: int,
    steps: int,
    alpha: float,
    size: int,
    batch: int,
    phi: np.ndarray,
) -> None:
    states = np.empty(size, np.uint32)
    nexts = np.empty(size, np.uint32)
    rewards = np.empty(size)
    total = np.empty(len(w))
    state = uint64(0)
    head = 0
    for step in range(-size, steps):
        counter += uint64(1)
        rewards[head], following = draw(model, state, counter)
        states[head] = state
        nexts[head] = following
        state = following
        head = head + 1 if head + 1 < size else 0
        if step >= 0:
            total[:] = 0
            for _ in range(batch):
                counter += uint64(1)
                slot = below(mix(counter), size)
                left = uint64(states[slot])
                entered = uint64(nexts[slot])
                delta = rewards[slot]
                for i in range(len(w)):
                    delta += w[i] * (GAMMA * phi[entered, i] - phi[left, i])
                for i in range(len(w)):
                    total[i] += delta * phi[left, i]
            for i in range(len(w)):
                w[i] += alpha / batch * total[i]


@inline
def greatest(q: np.ndarray, first: int, n: int) -> float:
    top = q[first]
    for a in range(1, n):
        top = max(top, q[first + uint64(a)])
    return top


@inline
def act(q: np.ndarray, first: int, n: int, epsilon: float, bits: int) -> int:
    """The row of an epsilon-greedy action. Ties go to the first from a random one on."""
    action = below(bits, n)
    if np.uint32(bits) < epsilon * 2.0**32:
        return first + action
    top = greatest(q, first, n)
    ties = uint64(0)
    for a in range(n):
        ties |= uint64(q[first + uint64(a)] == top) << uint64(a)
    turned = (ties | ties << uint64(n)) >> action
    action += uint64(trailing_zeros(turned))
    return first + action - uint64(n) * uint64(action >= n)


@jit
def _q_learning(
    model: tuple,
    q: np.ndarray,
    counter: int,
    steps: int,
    alpha: float,
    actions: tuple,
    epsilon: float,
    size: int,
    batch: int,
) -> None:
    """`actions` is a tuple, which makes their number a constant."""
    n = len(actions)
    state = uint64(0)
    head = 0
    rows = np.empty(size, np.uint32)
    nexts = np.empty(size, np.uint32)
    rewards = np.empty(size)
    picked = np.empty(batch, np.uint32)
    errors = np.empty(batch)
    for step in range(steps):
        counter += uint64(2)
        row = act(q, state * uint64(n), n, epsilon, mix(counter - uint64(1)))
        reward, state = draw(model, row, counter)
        if size == 0:
            q[row] += alpha * (reward + GAMMA * greatest(q, state * uint64(n), n) - q[row])
            continue
        rows[head] = row
        nexts[head] = state * uint64(n)
        rewards[head] = reward
        head = head + 1 if head + 1 < size else 0
        for i in range(batch):
            counter += uint64(1)
            slot = below(mix(counter), min(step + 1, size))
            picked[i] = rows[slot]
            errors[i] = rewards[slot] + GAMMA * greatest(q, uint64(nexts[slot]), n) - q[rows[slot]]
        for i in range(batch):
            q[picked[i]] += alpha / batch * errors[i]


def over_runs(work: Workload, one_run: object, *arguments: object) -> Call:
    """Calls one_run(model, weights, counter, steps, alpha, *arguments) for each setting and run."""
    (successors, _, rewards) = work.tables
    (keep, other) = work.alias
    model = (
        (keep.clip(0, 1) * (2**32 - 1)).astype(np.uint32),
        other,
        successors.astype(np.uint32),
        rewards,
    )

    @jit
    def all_runs(
        model: tuple, out: np.ndarray, steps: int, alphas: np.ndarray, rest: tuple
    ) -> None:
        for setting, run in np.ndindex(out.shape[:2]):
            one_run(model, out[setting, run], uint64(run << 40), steps, alphas[setting], *rest)

    def call() -> np.ndarray:
        out = np.zeros((work.n_alphas, work.runs, work.n_features or work.n_rows))
        all_runs(model, out, work.steps, work.alphas, arguments)
        return out

    return call


def prepare(work: Workload) -> Call:
    sizes = work.buffer_size, work.batch_size
    if work.n_actions:
        return over_runs(work, _q_learning, (0,) * work.n_actions, float(work.epsilon), *sizes)
    if work.buffer_size and work.n_features:
        return over_runs(work, _replay_linear, *sizes, work.features)
    if work.buffer_size:
        return over_runs(work, _replay, *sizes)
    if work.n_features:
        return over_runs(work, _linear, GAMMA * work.lam, work.features, work.radius)
    return over_runs(work, _tabular, GAMMA * work.lam)
