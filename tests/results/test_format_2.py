"""A file that the first release with format 2 saved, which must open and resume in every later one.

It holds `study(300)`. Never save it again.
"""

from pathlib import Path

import xarray as xr

import tdlab as td

FILE = Path(__file__).parents[1] / "fixtures" / "format_2.nc"


def study(steps):
    alpha = td.sweep([0.01, 0.05])
    learners = {
        "GTD": td.TDC(alpha, alpha * td.sweep([1, 2], name="eta"), 0.5, average=td.Tail(20)),
        "replay": td.ReplayTD(td.schedules.Polynomial(alpha, 10, 0.1), 16, 4, radius=1),
        "n-step": td.NStepTD(0.01, 3),
    }
    tasks = td.sweep({"each": td.per_run([td.problems.collision(seed) for seed in range(2)])})
    options = {"metrics": ["rmsve_time_average", "max_error"], "record": "weights"}
    return td.compare(tasks, learners, steps, checkpoints=[0, 100, 300], **options)


def test_it_opens_whole_and_resumes():
    saved = td.load(FILE)
    for found, expected in (saved, study(300)), (saved.resume(900, checkpoints=[0]), study(900)):
        assert list(found) == list(expected)
        for name, result in expected.items():
            assert found[name].learner == result.learner
            xr.testing.assert_allclose(found[name].data, result.data, rtol=1e-10)
            xr.testing.assert_allclose(found[name].history(), result.history(), rtol=1e-10)
            xr.testing.assert_allclose(found[name].final(), result.final(), rtol=1e-10)
