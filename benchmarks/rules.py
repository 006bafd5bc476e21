"""Time each rule beside a careful Numba version of it, and a plug-in beside the built-in TD(0)."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numba import uint64

import tdlab as td
from peer_numba import draw, inline, jit, over_runs
from tdlab.rules import add, dot, numba_rule
from workloads import GAMMA, Workload, race, require_agreement

LAM = 0.8
BETA = 0.05
N = 4
DECAY = GAMMA * LAM
Vector = np.ndarray


@inline
def _table_dot(v: Vector, phi: Vector, s: int) -> float:
    return v[s]


@inline
def _table_add(v: Vector, a: float, phi: Vector, s: int) -> None:
    v[s] += a


@inline
def _dense_dot(v: Vector, phi: Vector, s: int) -> float:
    total = 0.0
    for i in range(len(v)):
        total += v[i] * phi[s, i]
    return total


@inline
def _dense_add(v: Vector, a: float, phi: Vector, s: int) -> None:
    for i in range(len(v)):
        v[i] += a * phi[s, i]


@inline
def _follow(w: Vector, a: float, z: Vector) -> None:
    """w += a z, and the decay for the next step, in one pass."""
    for i in range(len(w)):
        w[i] += a * z[i]
        z[i] = DECAY * z[i] if abs(z[i]) > 1e-200 else 0.0


def numba_version(rule: str, tabular: bool) -> Callable[..., None]:
    """Numba drops the branches on `rule`, which is a constant here."""
    dot, add = (_table_dot, _table_add) if tabular else (_dense_dot, _dense_add)
    which = list(LEARNERS).index(rule)

    @jit
    def one_run(
        model: tuple, w: Vector, counter: int, steps: int, alpha: float, phi: Vector
    ) -> None:
        n = len(w)
        s = uint64(0)
        carry = 0.0
        z = np.zeros(n)
        h = np.zeros(n)
        A = np.zeros((n, n) if which == 8 else (1, 1))
        states = np.zeros(N, np.uint64)
        rewards = np.zeros(N)
        for step in range(steps):
            r, t = draw(model, s, counter + uint64(step))
            value = dot(w, phi, s)
            ahead = dot(w, phi, t)
            delta = r + GAMMA * ahead - value
            if which == 0:
                z[s] = 1.0
                _follow(w, alpha * delta, z)
            elif which == 1:
                add(z, 1 - alpha * dot(z, phi, s), phi, s)
                _follow(w, alpha * (delta + value - carry), z)
                add(w, alpha * (carry - value), phi, s)
                carry = ahead
            elif which == 2:
                states[step % N] = s
                rewards[step % N] = r
                if step >= N - 1:
                    for back in range(N):
                        ahead = rewards[(step - back) % N] + GAMMA * ahead
                    oldest = states[(step + 1) % N]
                    add(w, alpha * (ahead - dot(w, phi, oldest)), phi, oldest)
            elif which <= 5:
                expected = dot(h, phi, s)
                add(w, alpha * (expected if which == 3 else delta), phi, s)
                add(w, -alpha * GAMMA * expected, phi, t)
                if which == 5:
                    for i in range(n):
                        h[i] *= 1 - BETA
                add(h, BETA * (delta - expected), phi, s)
            elif which == 6:
                carry = GAMMA * carry + 1
                add(z, LAM + (1 - LAM) * carry, phi, s)
                _follow(w, alpha * delta, z)
            elif which == 7:
                change = alpha * (r - carry + ahead - value)
                add(w, change, phi, s)
                carry += 0.1 * change
            elif tabular:
                A[s, s] += 1
                A[s, t] -= GAMMA
                h[s] += r
            else:
                for j in range(n):
                    z[j] = phi[s, j] - GAMMA * phi[t, j]
                for i in range(n):
                    for j in range(n):
                        A[i, j] += phi[s, i] * z[j]
                add(h, r, phi, s)
            s = t
        if which == 8:
            w[:] = np.linalg.solve(A, h)

    return one_run


LEARNERS: dict[str, Callable[[object], td.Learner]] = {
    "replacing traces": lambda alpha: td.TD(alpha, LAM, trace="replacing"),
    "true online": lambda alpha: td.TrueOnlineTD(alpha, LAM),
    "4-step": lambda alpha: td.NStepTD(alpha, N),
    "GTD2": lambda alpha: td.GTD2(alpha, BETA),
    "TDC": lambda alpha: td.TDC(alpha, BETA),
    "TDRC": lambda alpha: td.TDC(alpha, BETA, regularization=1),
    "emphatic": lambda alpha: td.EmphaticTD(alpha, LAM),
    "differential": lambda alpha: td.DifferentialTD(alpha, 0.1),
    "LSTD": lambda alpha: td.LSTD(),
}


@numba_rule
def PluginTD(w: Vector, t: tuple, alpha: float) -> None:
    add(w, alpha * (t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)), t.x)


def lead(rule: str, work: Workload) -> str:
    if (rule == "replacing traces" and work.n_features) or (rule == "LSTD" and work.n_alphas > 1):
        return "-"
    ours = work.tdlab(LEARNERS[rule](td.sweep(work.alphas)))
    theirs = over_runs(work, numba_version(rule, not work.n_features), work.features)
    require_agreement(f"{rule}, {work.name}", ours(), theirs())
    seconds = race({"ours": ours, "theirs": theirs})
    return f"{seconds['theirs'] / seconds['ours']:.1f}x"


def main() -> None:
    single = Workload("tabular", 100, 32, 200_000), Workload("16 features", 1000, 32, 100_000, 16)
    sweeps = (dataclasses.replace(w, name=f"{w.name}, sweep", runs=8, n_alphas=16) for w in single)
    works = [*single, *sweeps]
    print("| lead over Numba |", " | ".join(work.name for work in works), "|\n" + "|---" * 5 + "|")
    for rule in LEARNERS:
        print(f"| {rule} |", " | ".join(lead(rule, work) for work in works), "|", flush=True)
    for work in single:
        seconds = race({"own": work.tdlab(PluginTD(0.05)), "built-in": work.tdlab(td.TD(0.05))}, 4)
        print(
            f"{work.name}: a Numba plug-in takes {seconds['own'] / seconds['built-in']:.1f}x "
            "the built-in's time"
        )


if __name__ == "__main__":
    main()
