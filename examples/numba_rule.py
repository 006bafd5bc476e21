"""A rule of one's own, in Numba: TD(lambda), beside the built-in one on the same trajectories."""

from numpy import ndarray as Vector

import tdlab as td
from tdlab.rules import Transition, add, dot, numba_rule


@numba_rule(sizes={"gamma": 1})
def MyTD(
    w: Vector, t: Transition, z: Vector, gamma: Vector, alpha: float, lam: float = 0.0
) -> None:
    delta = t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)
    for i in range(len(z)):
        z[i] *= t.ratio * gamma[0] * lam
    add(z, t.ratio, t.x)
    for i in range(len(w)):
        w[i] += alpha * delta * z[i]
    gamma[0] = 0.0 if t.last else t.discount


if __name__ == "__main__":
    for rule in (MyTD, td.TD):
        learner = rule(alpha=0.02, lam=td.sweep([0, 0.5, 0.9]))
        print(td.simulate(td.problems.boyan(), learner, episodes=200, runs=50).summary())
