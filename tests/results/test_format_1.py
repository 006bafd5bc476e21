"""Results that a tdlab of format 1 saved. fixtures/format_1/make.py says what is in them."""

import zipfile

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import plugins  # noqa: F401 (defines the saved rules)
import tdlab as td
from helpers import DATA

ARCHIVE = DATA / "format_1" / "results.zip"
with zipfile.ZipFile(ARCHIVE) as listing:
    NAMES = [name.removesuffix(".nc") for name in listing.namelist() if name.endswith(".nc")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_a_format_1_result_opens_whole_and_resumes(name, folder):
    old = td.load(folder / f"{name}.nc")
    plain = xr.load_dataset(folder / f"{name}.nc")
    for variable in ("weights", *old.metrics):
        xr.testing.assert_equal(old.data[variable], plain[variable])
    totals = {101: {"steps": 700}, 20: {"episodes": 90}, 70_001: {"steps": 71_000}}
    resumed = old if name == "log" else old.resume(**totals[old.steps])
    with np.load(folder / f"{name}.npz") as expected:
        if name.startswith("counted"):
            # With a ring longer than the table, the counts are drawn in another order. Each batch's
            # mean then differs by its standard error, 1 / sqrt(10^5), and the average by far less.
            assert_allclose(resumed.weights[:, 1], expected["weights"][:, 1], atol=10**-2.5)
            assert_allclose(resumed.weights[:, 0], expected["weights"][:, 0], rtol=1e-10)
            return
        assert_allclose(resumed.weights, expected["weights"], rtol=1e-10, atol=1e-12)
        for metric in resumed.metrics:
            assert_allclose(resumed.final(metric), expected[metric], rtol=1e-10)
