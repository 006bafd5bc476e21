import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import tdlab as td
from helpers import EXAMPLES, assert_same, random_chain
from tdlab.cli import main

SMALL = 'steps = 200\n[problem]\nname = "cycle"\n[[learner]]\nrule = "TD"\nalpha = 0.1\n'


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(text):
    with open("e.toml", "w", encoding="utf-8") as file:
        file.write(text)
    return main(["run", "e.toml"])


def test_the_example_runs_reruns_and_can_be_inspected(tmp_path, capsys):
    shutil.copy(EXAMPLES / "experiment.toml", ".")
    assert main(["run", "experiment.toml"]) == main(["run", "experiment.toml"]) == 0
    output = tmp_path / "experiment-results"
    assert {"TD.nc", "decaying.nc", "msve.png", "TD-msve.png"} < {
        path.name for path in output.iterdir()
    }
    problem = td.Problem(
        td.problems.garnet(30, 2, 4, 0.9).with_policy("uniform"), td.features.fourier(30, 5)
    )
    expected = td.simulate(
        problem, td.TD(td.sweep([0.001, 0.01, 0.1]), td.sweep([0, 0.8])), 100_000, runs=50
    )
    assert_same(td.load(output / "TD.nc"), expected)
    np.testing.assert_allclose(
        pd.read_csv(output / "summary.csv")["mean"][:6], expected.summary()["mean"]
    )
    capsys.readouterr()
    for target, fact in (
        (str(output / "TD.nc"), "100,000 of 100,000 steps"),
        ("experiment.toml", "mixing time"),
        ("baird", "off-policy             True"),
    ):
        assert main(["inspect", target]) == 0
        assert fact in capsys.readouterr().out


@pytest.mark.parametrize("file", ["P.npy", "P.npz", "P.csv", "P.txt"])
def test_array_files(file, tmp_path):
    P = random_chain(3)
    np.save("P.npy", P)
    sp.save_npz("P.npz", sp.csr_array(P))
    pd.DataFrame(P).to_csv("P.csv", sep=";", decimal=",", header=False, index=False)
    np.savetxt("P.txt", P, header="a comment")
    (tmp_path / "r.csv").write_text("1\n\n2\n3\n")
    assert (
        run(SMALL.replace('name = "cycle"', f'P = "{file}"\nrewards = "r.csv"\ngamma = 0.5')) == 0
    )
    assert_same(td.load("e-results/TD.nc"), td.simulate(td.MRP(P, [1, 2, 3], 0.5), td.TD(0.1), 200))


def test_a_gymnasium_id():
    problem = 'gymnasium = "FrozenLake-v1"\ngamma = 0.9\npolicy = "optimal"\n'
    problem += "options = { is_slippery = false }"
    assert run(SMALL.replace('name = "cycle"', problem)) == 0
    assert td.load("e-results/TD.nc").problem.mrp.values[0] == pytest.approx(0.9**5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stpes", "'stpes' is unknown; did you mean 'steps'"),
        ("alpha", "Alpha", "'Alpha' is unknown; did you mean 'alpha'"),
        ("rule", "rul", "did you mean 'rule'"),
        ("name", "nmae", "did you mean 'name'"),
        ('"TD"', '"td"', "did you mean 'TD'"),
        ("cycle", "cycel", "did you mean 'cycle'"),
        ("cycle", "garnet", "lacks the key 'n_states'"),
        ("0.1", "-1", "alpha=-1"),
        ("0.1", '"0.1"', "not a number"),
        ("0.1", "0,1", "line 6"),
        ("0.1", "0.1\nruns = 3", "move it above"),
        ("0.1", '0.1\nname = "../x"', "cannot name"),
        ('name = "cycle"', 'P = "gone.npy"\ngamma = 0.5', "gone.npy"),
        ("steps = 200", "", "steps"),
    ],
)
def test_mistakes_get_a_message_and_exit_code_2(old, new, message, capsys, tmp_path):
    assert run(SMALL.replace(old, new)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "e-results").exists()


def test_an_edited_experiment_does_not_overwrite_results(capsys):
    assert (run(SMALL), run(SMALL.replace("0.1", "0.2"))) == (0, 2)
    assert "another experiment" in capsys.readouterr().err


def test_help_imports_no_numpy_and_info_names_the_instruction_set(capsys):
    command = [sys.executable, "-X", "importtime", "-m", "tdlab", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in shown.stdout
    assert "numpy" not in shown.stderr
    assert main(["info"]) == 0
    assert td._core.instruction_set() in capsys.readouterr().out


def test_reproduce(tmp_path):
    assert main(["reproduce", "--quick", "--pdf", "--threads", "2", "-o", "out"]) == 0
    assert len(list(tmp_path.glob("out/claim-*.p[nd][gf]"))) == 12
    assert pd.read_csv("out/claim-3.csv")["largest relative gap"].max() < 1e-12
    table = pd.read_csv("out/claim-4.csv")
    growth = table.iloc[-1] / table.iloc[0]
    assert growth["Dirichlet from the fixed point"] < 5 < 50 < growth["D-norm from the fixed point"]
    np.testing.assert_allclose(table["D-norm bias"] + table["D-norm variance"], table["D-norm"])
    # The mean path knows the bias, which here is what is left of the start.
    mrp = td.problems.garnet(10, 2, 4, 0.9, seed=0).with_policy("uniform")
    mean = td.predict.mean_path(mrp, td.TD(10**-3.5, average=True), [10**7])[0].values
    bias = td.Problem(mrp).error("msve", mean)
    assert table["D-norm bias, low"][1] < bias < table["D-norm bias, high"][1]
    assert "settled: the bias has slope -1.00" in (tmp_path / "out/claim-6.txt").read_text()


def test_a_file_can_say_a_whole_study():
    assert main(["run", str(EXAMPLES / "study.toml"), "-o", "out"]) == 0
    alpha = td.sweep([0.001, 0.004, 0.016, 0.064, 0.256])
    learners = {
        "TD": td.TD(alpha, td.sweep([0, 0.9]), average=td.Tail(10_000)),
        "GTD": td.TDC(alpha, alpha * td.sweep([1, 4, 16], name="eta")),
        "TreeBackup": sys.modules["more_rules"].TreeBackup(alpha, 0.9),
    }
    tasks = td.per_run(map(td.problems.collision, range(20)))
    study = td.compare(tasks, learners, 20_000, metrics="rmsve", checkpoints=range(0, 20_001, 100))
    for name, result in study.items():
        assert td.load(f"out/{name}.nc").data.identical(result.data)
    assert main(["inspect", str(EXAMPLES / "study.toml")]) == 0


def test_a_file_sweeps_the_problem_and_ties_fields():
    text = SMALL.replace('"cycle"', '"cycle"\nsweep = { gamma = [0.5, 0.9] }').replace(
        '"TD"', '"TDC"'
    )
    assert run(text.replace("0.1", '[0.1, 0.2]\nbeta = "alpha / 2"')) == 0
    found = td.load("e-results/TDC.nc").sel(gamma=0.5, alpha=0.2)
    assert (found.learner, found.problem.mrp.gamma) == (td.TDC(0.2, 0.1), 0.5)
