"""LSTD, whose error is that of a solution for sums with noise in them."""

from typing import Any

import numpy as np

from tdlab._support.types import Array
from tdlab.predict import _lumps
from tdlab.predict._curve import DEEPEST, RIPPLE, Curve
from tdlab.predict._rules import Rule
from tdlab.predict._score import Score
from tdlab.predict._task import Task
from tdlab.predict._walk import dots, scaled

# How many times over a run must have seen each feature, the chain's memory and the noise in A.
_ENOUGH = 20


def mean(rule: Rule, setting: Any, start: Array, time: float) -> Array:
    """The solution for sums with no noise. The ridge draws it toward the start."""
    if not (time and setting.ridge):
        return np.asarray(start[:-1] * (time == 0))
    matrix = time * rule.matrix + setting.ridge * np.eye(rule.rank)
    return np.linalg.solve(matrix, setting.ridge * start[:-1])


def curve(task: Task, setting: Any, metric: str, times: Array) -> Curve:
    system = task.system(setting, int(times[-1]))
    rule = system.rule
    walk = task.walk
    probes = system.find_probes()
    start, center = task.start(setting)
    score = Score(task.form(metric, setting), center, task.span)
    one = np.eye(rule.rank)
    inverse = np.linalg.inv(rule.matrix)

    limit = rule.solved(probes.noise_at_rest)
    means = np.array([mean(rule, setting, start, time) for time in times])
    variance, scatter = np.zeros((2, len(times)))
    covariance = limit
    for index in np.flatnonzero(times):
        time = float(times[index])
        covariance = limit / time
        if setting.ridge:
            gain = np.linalg.inv(time * rule.matrix + setting.ridge * one)
            noise = np.tensordot(
                probes.weights(np.append(means[index], 1), 0 * one), probes.noises, 1
            )
            covariance = time * gain @ noise @ gain.T
        variance[index] = score.variance(covariance)
        scatter[index] = score.scatter(means[index], covariance)
    bias = score.squares(means)

    gram = task.features.T @ scaled(walk.mass, task.features)
    rarity = dots(task.features @ np.linalg.pinv(gram, hermitian=True), task.features).max()
    felt = inverse.T @ rule.energy[:-1, :-1] @ inverse
    directions = np.linalg.pinv(rule.energy[:-1, :-1], hermitian=True)
    weights = probes.weights(0 * start, directions)
    shaking = np.vdot(felt, np.tensordot(weights, probes.noises, 1))
    lasting = walk.relaxation_time + rule.trace.memory + walk.transient_time(task.first_law)
    needed = _ENOUGH * max(rarity, shaking, lasting)
    rounding = DEEPEST * abs(score.squares(start[None, :-1])[0])
    ripple = score.variance(rule.solved_ripple) / times**2.0
    doubts = {
        "the weights follow the chain's cycles": (times > 0)
        & (ripple > RIPPLE * (bias + variance) + rounding),
        "LSTD's matrix is still too noisy": (times > 0)
        & ((times < needed) | score.form.time_average),
    }
    if score.form.root:
        lumpy = _lumps.Lumps(rule, score).matter(variance, bias + variance, times)
        doubts[_lumps.REASON] = lumpy & (variance > rounding)
    return Curve(
        times=times,
        error=score.expected(bias + variance, scatter),
        bias=np.sqrt(bias) if score.form.root else bias,
        mean=score.weights(means),
        covariance=covariance,
        doubts=doubts,
    )
