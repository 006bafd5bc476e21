"""Four more learners as Numba plug-ins, and Monte Carlo as n-step TD, on the Collision task.

The off-policy traces are in the form for state values (Ghiassian and Sutton, 2021). `decay` is what
a transition hands on to the next one's trace.
"""

import numpy as np
from numpy import ndarray as Vector

import tdlab as td
from tdlab.rules import Transition, add, dot, numba_rule


@numba_rule(sizes={"decay": 1}, consecutive=True)
def VTrace(w: Vector, t: Transition, z: Vector, decay: Vector, alpha: float, lam: float) -> None:
    """Ratios are cut off at 1 in the trace (Espeholt et al., 2018)."""
    delta = t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)
    z *= decay[0]
    add(z, 1.0, t.x)
    for i in range(len(w)):
        w[i] += alpha * t.ratio * delta * z[i]
    decay[0] = 0.0 if t.last else t.discount * lam * min(t.ratio, 1.0)


@numba_rule(sizes={"decay": 1}, consecutive=True)
def TreeBackup(
    w: Vector, t: Transition, z: Vector, decay: Vector, alpha: float, lam: float
) -> None:
    """The trace decays by the target's probability of the action (Precup et al., 2000)."""
    delta = t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)
    z *= decay[0]
    add(z, 1.0, t.x)
    for i in range(len(w)):
        w[i] += alpha * t.ratio * delta * z[i]
    decay[0] = 0.0 if t.last else t.discount * lam * t.target_probability


@numba_rule(sizes={"decay": 1}, consecutive=True)
def HTD(
    w: Vector,
    t: Transition,
    h: Vector,
    z: Vector,
    plain: Vector,
    decay: Vector,
    alpha: float,
    beta: float,
    lam: float,
) -> None:
    """Hybrid TD (White and White, 2016). `plain` is the trace without ratios: on-policy it is z,
    and the correction vanishes.
    """
    delta = t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)
    z *= t.ratio * decay[0]
    add(z, t.ratio, t.x)
    plain *= decay[0]
    add(plain, 1.0, t.x)
    along_plain = dot(h, plain)
    correction = dot(h, z) - along_plain
    for i in range(len(w)):
        w[i] += alpha * delta * z[i]
        h[i] += beta * delta * z[i]
    add(w, alpha * correction, t.x)
    add(w, -alpha * correction * t.discount, t.next_x)
    add(h, -beta * along_plain, t.x)
    add(h, beta * along_plain * t.discount, t.next_x)
    decay[0] = 0.0 if t.last else t.discount * lam


@numba_rule
def AdagradTD(w: Vector, t: Transition, update: Vector, squares: Vector, alpha: float) -> None:
    """TD(0), where each weight's step falls with its past updates (Duchi et al., 2011)."""
    update[:] = 0.0
    add(update, t.ratio * (t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)), t.x)
    for i in range(len(w)):
        squares[i] += update[i] ** 2
        w[i] += alpha * update[i] / (np.sqrt(squares[i]) + 1e-8)


if __name__ == "__main__":
    alpha = td.sweep(2.0 ** np.arange(-12, 1))
    learners = {
        "TD": td.TD(alpha, 0.9),
        "V-trace": VTrace(alpha, 0.9),
        "Tree Backup": TreeBackup(alpha, 0.9),
        "HTD": HTD(alpha, alpha, 0.9),
        "Adagrad TD(0)": AdagradTD(alpha),
        "Monte Carlo": td.NStepTD(alpha, n=8),  # no episode is longer, so it never bootstraps
    }
    tasks = td.per_run([td.problems.collision(seed) for seed in range(20)])
    study = td.compare(tasks, learners, steps=20_000, metrics="rmsve_time_average")
    print(study.summary())
    td.plot.sensitivity(study, "alpha").figure.savefig("more_rules.png")
