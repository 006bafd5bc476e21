"""Ghiassian and Sutton's study of off-policy learners on the Collision task, at its full size."""

import numpy as np

import tdlab as td

alpha = td.sweep(2.0 ** np.arange(-18, 1))
lam = td.sweep([0, 0.1, 0.2, 0.3, 0.5, 0.75, 0.875, 0.9, 0.9375, 0.96875, 0.984375, 1])
eta = td.sweep(2.0 ** np.arange(-6, 9, 2), name="eta")
learners = {
    "TD": td.TD(alpha, lam),
    "GTD": td.TDC(alpha, alpha * eta, lam),
    "GTD2": td.GTD2(alpha, alpha * eta, lam),
    "TDRC": td.TDC(alpha, alpha, lam, regularization=1),
    "Emphatic TD": td.EmphaticTD(alpha, lam),
}
tasks = td.per_run([td.problems.collision(seed) for seed in range(50)])
study = td.compare(tasks, learners, steps=20_000, metrics="rmsve_time_average")

print(study.summary())
print("At lam = 0, emphatic TD less TD:", study.sel(lam=0).difference("Emphatic TD", "TD"))
td.plot.sensitivity(study.sel(lam=0), "alpha").figure.savefig("collision_learners.png")
td.plot.sensitivity(study["TD"], "alpha").figure.savefig("collision_td.png")
td.plot.heat_map(study).figure.savefig("collision_maps.png")
