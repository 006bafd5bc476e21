"""The learning rules as plain NumPy loops, written from their formulas and not from the core.

A loop is a generator `loop(learner, steps, w)`. It updates `w` in place and yields after each step,
when `run` projects and averages. Each of `steps` is (alpha, x, r, x', gamma', rho, last).
"""

from collections import Counter

import numpy as np

import tdlab as td


def td_lambda(learner, steps, w):
    lam = getattr(learner, "lam", 0.0)
    replacing = getattr(learner, "trace", None) == "replacing"
    z = np.zeros_like(w)
    for alpha, x, r, x_next, gamma, rho, last in steps:
        delta = r + gamma * (w @ x_next) - w @ x
        z = np.maximum(z, x) if replacing else rho * (z + x)
        w += alpha * delta * z
        z *= 0.0 if last else gamma * lam
        yield


def true_online(learner, steps, w):
    z = np.zeros_like(w)
    v_old = 0.0
    for alpha, x, r, x_next, gamma, _, last in steps:
        v = w @ x
        v_next = w @ x_next
        delta = r + gamma * v_next - v
        z = z + (1 - alpha * (z @ x)) * x
        w += alpha * (delta + v - v_old) * z - alpha * (v - v_old) * x
        z *= 0.0 if last else gamma * learner.lam
        v_old = 0.0 if last else v_next
        yield


def n_step(learner, steps, w):
    pending = []
    for alpha, x, r, x_next, gamma, rho, last in steps:
        pending.append((x, r, gamma, rho))
        while len(pending) == learner.n or (last and pending):
            target = w @ x_next
            for x_k, r_k, gamma_k, rho_k in reversed(pending):
                target = rho_k * (r_k + gamma_k * target) + (1 - rho_k) * (w @ x_k)
            oldest = pending.pop(0)[0]
            w += alpha * (target - w @ oldest) * oldest
        yield


def gradient_td(learner, steps, w):
    """GTD2, TDC and TDRC."""
    regularization = getattr(learner, "regularization", 0.0)
    z = np.zeros_like(w)
    h = np.zeros_like(w)
    for alpha, x, r, x_next, gamma, rho, last in steps:
        delta = r + gamma * (w @ x_next) - w @ x
        z = rho * (z + x)
        lead = (h @ x) * x if isinstance(learner, td.GTD2) else delta * z
        w += alpha * (lead - gamma * (1 - learner.lam) * (z @ h) * x_next)
        h += learner.beta * (delta * z - (h @ x) * x - regularization * h)
        z *= 0.0 if last else gamma * learner.lam
        yield


def emphatic(learner, steps, w):
    lam = learner.lam
    z = np.zeros_like(w)
    follow_on = 1.0
    for alpha, x, r, x_next, gamma, rho, last in steps:
        delta = r + gamma * (w @ x_next) - w @ x
        z = rho * (z + (lam + (1 - lam) * follow_on) * x)
        w += alpha * delta * z
        z *= 0.0 if last else gamma * lam
        follow_on = 1.0 if last else rho * gamma * follow_on + 1
        yield


def lstd(learner, steps, w):
    A = np.zeros((len(w), len(w)))
    b = np.zeros_like(w)
    z = np.zeros_like(w)
    for _, x, r, x_next, gamma, rho, last in steps:
        z = rho * (z + x)
        A += np.outer(z, x - gamma * x_next)
        b += r * z
        z *= 0.0 if last else gamma * learner.lam
        yield
    w += np.linalg.lstsq(A + learner.ridge * np.eye(len(w)), b - A @ w)[0]


def differential(learner, steps, w):
    rate = 0.0
    for alpha, x, r, x_next, _, rho, _ in steps:
        delta = r - rate + w @ x_next - w @ x
        w += alpha * rho * delta * x
        rate += learner.eta * alpha * rho * delta
        yield


def replay(learner, steps, w, slots):
    size = learner.buffer_size
    ring = steps[:size]
    for k, step in enumerate(steps[size:]):
        ring[(size + k) % size] = step
        batch = [ring[slot] for slot in slots[k]]
        total = sum(
            rho * (r + gamma * (w @ x_next) - w @ x) * x for _, x, r, x_next, gamma, rho, _ in batch
        )
        w += step[0] * total / learner.batch_size
        yield


def adjusted_values(weights, transitions, features, stationary, gamma):
    """The values of mean-adjusted TD, whose weights are those of averaged, projected TD(0)."""
    values = features @ weights
    return values - stationary @ values + transitions.reward.mean() / (1 - gamma)


LOOPS = {
    td.TD: td_lambda,
    td.MeanAdjustedTD: td_lambda,
    td.TrueOnlineTD: true_online,
    td.NStepTD: n_step,
    td.GTD2: gradient_td,
    td.TDC: gradient_td,
    td.EmphaticTD: emphatic,
    td.LSTD: lstd,
    td.DifferentialTD: differential,
    td.ReplayTD: replay,
}


def step_sizes(alpha, states):
    if isinstance(alpha, td.schedules.InverseSqrtHorizon):
        return [alpha.scale / len(states) ** 0.5] * len(states)
    if not isinstance(alpha, td.schedules.Polynomial):
        return [alpha] * len(states)
    counts = Counter()
    sizes = []
    for state in states:
        clock = state if isinstance(alpha, td.schedules.VisitCount) else "time"
        sizes.append(alpha.scale / (alpha.offset + counts[clock]) ** alpha.power)
        counts[clock] += 1
    return sizes


def run(learner, transitions, features, initial, slots=None, loop=None):
    """The final estimate. `features` is dense; `slots` are replay's draws, one row per step."""
    log = transitions
    filling = getattr(learner, "buffer_size", 0)
    alphas = [None] * filling + step_sizes(getattr(learner, "alpha", None), log.state[filling:])
    x = features[log.state]
    x_next = features[log.next_state]
    steps = list(zip(alphas, x, log.reward, x_next, log.discount, log.ratio, log.last, strict=True))
    radius = getattr(learner, "radius", None)
    w = np.zeros(features.shape[1], features.dtype) + initial
    total = np.zeros_like(w)
    previous = w.copy()
    for _ in (loop or LOOPS[type(learner)])(learner, steps, w, *([slots] if filling else [])):
        if radius is not None and w @ w > radius**2:
            w *= radius / np.sqrt(w @ w)
        total += previous
        previous = w.copy()
    return total / (len(log) - filling) if getattr(learner, "average", False) else w
