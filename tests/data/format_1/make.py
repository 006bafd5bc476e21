"""Writes results.zip: a small result of each rule on each layout, and what resuming it gives.

It needs a tdlab that writes format 1, such as commit b9497d6. Each sweep puts some settings in
vector lanes and leaves some alone, with and without a trace, a projection and an average.
"""

import dataclasses
import io
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import tdlab as td
from tdlab.schedules import Polynomial, VisitCount

sys.path.append(str(Path(__file__).parents[2]))
from plugins import ClippedTD, MyTD

ALPHA = td.sweep(np.linspace(0.01, 0.09, 9))
LAM = td.sweep([0, 0.7])
RADIUS = td.sweep([None, 0.4])
LEARNERS = {
    "td": td.TD(ALPHA, LAM, RADIUS),
    "td-averaged": td.TD(Polynomial(ALPHA, 1, 0.1), LAM, RADIUS, average=True),
    "replacing": td.TD(ALPHA, 0.7, RADIUS, trace="replacing"),
    "true-online": td.TrueOnlineTD(ALPHA, 0.7, RADIUS),
    "n-step": td.NStepTD(ALPHA, td.sweep([1, 3]), RADIUS),
    "gtd2": td.GTD2(ALPHA, 0.05, LAM, RADIUS),
    "tdrc": td.TDC(ALPHA, 0.05, LAM, 1.0, RADIUS),
    "emphatic": td.EmphaticTD(ALPHA, LAM, RADIUS),
    "differential": td.DifferentialTD(ALPHA, 0.5, RADIUS),
    "mean-adjusted": td.MeanAdjustedTD(ALPHA, RADIUS),
    "lstd": td.LSTD(LAM, td.sweep([0, 0.5])),
    "replay": td.ReplayTD(ALPHA, 7, td.sweep([3, 200]), radius=RADIUS),
    "counted-replay": td.ReplayTD(ALPHA, td.sweep([5, 300]), 10**5, average=True),
    "numba": MyTD(0.05, LAM),
    "cython": ClippedTD(0.05, td.sweep([0.1, 1])),
}
MRP = td.problems.garnet(9, 2, 3, gamma=0.8).with_policy("uniform")
LAYOUTS = {
    "table": None,
    "dense": td.features.binary(9, 4, 2),
    "sparse": td.features.aggregation(9, 9),
}
STEPS = {"steps": 101}, {"steps": 700}
EPISODES = {"episodes": 20}, {"episodes": 90}


def cases():
    for name, learner in LEARNERS.items():
        for layout, features in LAYOUTS.items():
            yield f"{name}-{layout}", td.Problem(MRP, features), learner, STEPS, {}
    walk, collision = td.problems.random_walk(7), td.problems.collision()
    for name in ("td-averaged", "n-step", "true-online", "replay"):
        yield f"{name}-episodes", walk, LEARNERS[name], EPISODES, {}
    for name in ("tdrc", "emphatic"):
        yield f"{name}-off-policy", collision, LEARNERS[name], EPISODES, {}
    yield "visits", MRP, td.TD(VisitCount(ALPHA, 1, 0.5)), STEPS, {"sampling": "iid"}
    yield "time-average", MRP, LEARNERS["td"], STEPS, {"metrics": ["sse", "sse_time_average"]}
    yield "diverged", MRP, td.TD(td.sweep([0.1, 1e9]), LAM), STEPS, {}
    long = {"steps": 70_001}, {"steps": 71_000}
    yield "long", MRP, dataclasses.replace(LEARNERS["tdrc"], average=True), long, {}


def add(archive, name, result, resumed):
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder, "a.nc"))
        archive.write(Path(folder, "a.nc"), f"{name}.nc")
    arrays = {"weights": resumed.weights} | {x: resumed.final(x) for x in resumed.metrics}
    np.savez(content := io.BytesIO(), **arrays)
    archive.writestr(f"{name}.npz", content.getvalue())


with zipfile.ZipFile(Path(__file__).with_name("results.zip"), "w", zipfile.ZIP_LZMA) as archive:
    for name, problem, learner, (first, last), options in cases():
        result = td.simulate(problem, learner, **first, runs=2, seed=3, initial=0.1, **options)
        add(archive, name, result, result.resume(**last))
    fitted = td.fit(td.sample(MRP, 60), LEARNERS["td"])
    add(archive, "log", fitted, fitted)
