"""Runs each rule and layout once, quickly enough for an emulator or a fresh wheel.

An argument names the instruction set that must have been chosen.
"""

import itertools
import sys

import numpy as np

import tdlab as td
from tdlab import _core

assert sys.argv[1:] in ([], [_core.instruction_set()])
mrp = td.problems.cycle(16, gamma=0.5)
bases = None, td.features.fourier(16, 15) / 3, td.features.aggregation(16, 16)
for features, alpha in itertools.product(bases, (0.02, td.sweep([0.02] * 8))):
    for learner in (
        td.TD(alpha, 0.5, radius=50, average=True),
        td.ReplayTD(alpha, 100, td.sweep([3, 10**5])),
        td.MeanAdjustedTD(alpha, 50),
        td.TrueOnlineTD(alpha, 0.5),
        td.NStepTD(alpha, 3),
        td.TDC(alpha, 0.01),
        td.EmphaticTD(alpha),
        td.LSTD(),
    ):
        errors = td.simulate(td.Problem(mrp, features), learner, 4000, runs=2)["msve"].values
        assert (errors[..., -1] < errors[..., 0] / 4).all(), learner
grid = td.problems.gridworld(["S..", "..G"])
for behavior in None, "uniform":
    alpha = td.sweep([0.2] * 8)
    for learner in (
        td.QLearning(alpha, 0.3),
        td.Sarsa(alpha, 0.3, 0.5),
        td.ExpectedSarsa(alpha, 0.3),
        td.DoubleQLearning(alpha, 0.3),
        td.ReplayQLearning(alpha, 50, 9, 0.3, td.sweep(["uniform", "prioritized"])),
    ):
        result = td.simulate(grid, learner, 2000, behavior=behavior)
        assert (result.q_values[..., 2, :].argmax("action") == 2).all(), learner
buffer = td.ReplayBuffer(5)
buffer.add(np.arange(9), 0.0, 0, 0.9)
assert buffer.sample(99).state.min() == 4
print("every rule learned, on", _core.instruction_set())
