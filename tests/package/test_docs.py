"""The examples, and every Python block of the documentation."""

import re
import runpy
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from helpers import EXAMPLES

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _no_windows_and_no_litter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def example(name):
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_pages_blocks_run_in_order(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(block, namespace)


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
        for name in re.findall(r"`(test_\w+)`", page.read_text()):
            assert f"def {name}(" in tests, (page, name)


def test_the_api_reference_is_current():
    assert (
        runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
        == (ROOT / "docs" / "api.md").read_text()
    )


def test_the_architecture_pages_rule_compiles():
    code = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    command = ["c++", "-std=c++20", "-fsyntax-only", "-DTDLAB_TARGET=baseline", "-I", ROOT / "cpp"]
    assert subprocess.run([*command, "-xc++", "-"], input=code.encode()).returncode == 0


def test_example_6_2():
    errors = example("example_6_2.py")["result"].summary()["mean"]
    # The published figures' standard error is 0.001.
    np.testing.assert_allclose(errors, [0.0356, 0.0558, 0.0707], atol=3 * 0.001)


def test_figures_7_2_12_6_and_12_8():
    best = example("figures_7_2_12_6_12_8.py")["best"]
    # Standard errors: 0.002 in the reference values and 0.003 here.
    assert best == pytest.approx(
        {"7.2": 0.264, "12.6": 0.263, "12.8": 0.255}, abs=3 * np.hypot(0.002, 0.003)
    )


def test_the_collision_study():
    study = example("collision_study.py")["study"]
    assert study["GTD"].final().shape == (19, 8, 12, 50)
    # Ghiassian and Sutton's code gives 0.326 and 0.125, on other draws of the features. Those put a
    # standard error of 0.012 and 0.007 on each difference.
    plain = study["TD"].final().sel(alpha=2**-5, lam=0).mean()
    emphatic = study["Emphatic TD"].final().sel(alpha=2**-8, lam=0).mean()
    assert plain == pytest.approx(0.326, abs=4 * 0.012)
    assert emphatic == pytest.approx(0.125, abs=4 * 0.007)
    assert study.sel(lam=0).difference("Emphatic TD", "TD").high < 0


def test_extrapolation_cancels_the_tail_averages_bias():
    names = example("tail_averaging.py")
    small, large = names["result"].final().mean("run").values
    assert 3 < large / small < 5
    assert names["errors"][-1] < small / 10


def test_example_6_6():
    study = example("example_6_6.py")["study"]
    late = {name: result["return"][:, 300:].mean() for name, result in study.items()}
    assert late == pytest.approx({"Sarsa": -27, "Q-learning": -50}, abs=3)  # read off the book
    assert (study["Q-learning"].policy[:, 24:35] == 1).all()  # along the edge


def test_figure_6_3_at_a_smaller_size():
    source = (EXAMPLES / "figure_6_3.py").read_text()
    exec(source.replace("50_000", "200").replace("100_000", "3000"), names := {})
    interim, asymptotic = (
        {name: result.auc().mean("run") for name, result in study.items()}
        for study in names["studies"].values()
    )
    assert (interim["Expected Sarsa"] > np.maximum(interim["Sarsa"], interim["Q-learning"])).all()
    assert asymptotic["Sarsa"][-1] < asymptotic["Q-learning"].min() < asymptotic["Sarsa"][0]


def test_figure_6_5():
    left = example("figure_6_5.py")["left"]
    assert left["Q-learning"].max() > 0.9
    assert left["Double Q-learning"].max() < 0.5 + 4 * 0.005  # the standard error of 10,000 coins
    assert 0.05 < left["Double Q-learning"][-50:].mean() < left["Q-learning"][-50:].mean()


def test_combined_replay_is_better_at_every_buffer_size():
    table = example("combined_replay.py")["result"].summary(over="auc").unstack("scheme")
    assert (table["low", "combined"] > table["high", "uniform"]).all()


def test_the_further_rules_learn():
    assert (example("more_rules.py")["study"].summary()["mean"] < 0.4).all()


def test_bairds_divergence():
    curves = {
        name: result["rmspbe"].mean("run")
        for name, result in example("baird.py")["results"].items()
    }
    assert curves["TD"][-1] > 1000 * curves["TD"][0]
    assert curves["TDC"][-1] < curves["TDC"][0] / 100


def test_the_numba_example_prints_the_built_in_rules_table():
    lines = subprocess.check_output([sys.executable, EXAMPLES / "numba_rule.py"]).splitlines()
    assert len(lines) == 10
    assert lines[:5] == lines[5:]
