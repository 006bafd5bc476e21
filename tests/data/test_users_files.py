"""Small tables as people save them. The right values were worked out in exact fractions."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td
from helpers import DATA, random_chain
from tdlab.cli import main
from tdlab.cli._config import read_config

FILES = DATA / "files"
WEATHER = [18 / 7, 26 / 7]


def by_state(model):
    return dict(zip(model.states or range(model.n_states), model.values, strict=True))


@pytest.fixture
def write(tmp_path):
    def saved(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    ("file", "values"),
    [
        ("flag_isdone.csv", {0: 2, 1: 4}),
        ("savetxt_log.csv", {0: 24 / 7, 2: 34 / 7, 10: 40 / 7}),
        ("one_based.csv", {1: 1.5, 2: 0.5}),
        ("sparse_ids.csv", {110203: 8 / 3, 250101: 10 / 3}),
        *((x, {0: 8 / 3, 1: 10 / 3}) for x in ("short_names.csv", "r_table.tsv", "plain_log.csv")),
    ],
)
def test_logs(file, values):
    log = td.Transitions.read_csv(FILES / file, gamma=0.5)
    assert by_state(log.to_mrp()) == pytest.approx(values)
    assert log.to_mrp().is_episodic == ("done" in file)
    assert_allclose(td.fit(log, td.LSTD()).values[0].sel(state=list(values)), list(values.values()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, WEATHER) for name in ("labelled", "numbered_header", "bundle", "commented")),
        ("edge_list", [2, 6]),
        ("two_places", [2.956937799, 3.837320574, 4.947368421]),
        ("minus", [2 / 7, -22 / 7]),
        ("comma_rewards", "comma is ambiguous"),
        ("thousands", "ambiguous"),
        ("entry_reward", "reward_on='entry'"),
        ("stacked", "order='state-first'"),
        ("percent", "look like percentages"),
        ("error_cell", "line 1.*spreadsheet error"),
    ],
)
def test_experiment_files(name, expected):
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_config(FILES / f"{name}.toml")
    else:
        assert_allclose(read_config(FILES / f"{name}.toml").problem.mrp.values, expected)


@pytest.mark.parametrize(
    ("name", "remedy", "values"),
    [
        ("entry_reward", 'reward_on = "entry"', [0.75, 0, 0]),
        ("stacked", 'order = "state-first"', [2.5, 3.5]),
    ],
)
def test_their_remedies_work(name, remedy, values, write, tmp_path):
    shutil.copy(FILES / "stacked.csv", tmp_path)
    path = write((FILES / f"{name}.toml").read_text() + remedy, "e.toml")
    assert_allclose(read_config(path).problem.mrp.values, values)


def test_a_decomposed_accent_in_a_name():
    assert list(read_config(FILES / "nfd_name.toml").learners) == ["d\xe9but"]


def test_models():
    assert_allclose(td.read_model(FILES / "edges.csv", 0.5).values, [40 / 21, 20 / 21])
    with pytest.raises(ValueError, match="read_model"):
        td.Transitions.read_csv(FILES / "edges.csv", gamma=0.5)
    assert_allclose(td.read_model(FILES / "r_default.csv", 0.5, rewards=[1, 2]).values, WEATHER)
    path = FILES / "crosstab.csv"
    for source in path, pd.read_csv(path), pd.read_csv(path, index_col=0):
        assert_allclose(td.read_model(source, 1, rewards=1, terminal=3).values, [3, 2, 2, 0])
    assert_allclose(td.MRP(source, 1, 1, terminal=3).values, [3, 2, 2, 0])
    arrays = json.loads((FILES / "unavailable.json").read_text())
    assert_allclose(td.MDP(arrays["P"], arrays["R"], 0.5).with_policy([1, 2]).values, [4.8, 2.4])


def test_the_command_line_takes_a_log(write, tmp_path, capsys):
    log = shutil.copy(FILES / "plain_log.csv", tmp_path)
    assert main(["inspect", str(log), "--gamma", "0.5"]) == 0
    assert "2.66667 to 3.33333" in capsys.readouterr().out
    text = '[problem]\nlog = "plain_log.csv"\ngamma = 0.5\n[[learner]]\nrule = "LSTD"\n'
    assert main(["run", str(write(text, "fit.toml"))]) == 0
    assert_allclose(pd.read_csv(tmp_path / "fit-results/values.csv")["value"], [8 / 3, 10 / 3])
    assert main(["run", str(write("steps = 9\n" + text.replace("log =", "P ="), "e.toml"))]) == 0
    assert_allclose(td.load(tmp_path / "e-results/LSTD.nc").values[0], [8 / 3, 10 / 3])
    assert main(["inspect", str(write("PK", "model.xlsx"))]) == 2
    assert "does not read .xlsx" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "from,storm,calm\ncalm,.5,.5\nstorm,.75,.25",
        '"A title, over\ntwo lines"\n\n;calm;storm\ncalm;0,5;0,5\n;;\nstorm;0,25;0,75\n',
        '"calm" "storm"\n"calm" 0.5 0.5\n"storm" 0.25 0.75\n',
        "calm\tstorm\r\n50%\t50%\r\n25%\t75%\r\n",
        "STORM,from,CALM\n.5,calm,.5\n.75,storm,.25",
        "calm,0.5,0.5\nstorm,0.25,0.75\n",
        "Source|Target|Prob\nstorm|storm|.75\ncalm|calm|.5\ncalm|storm|.5\nstorm|calm|.25",
    ],
)
def test_one_labelled_model_in_many_forms(text, write):
    mrp = td.read_model(write(text), 0.5, rewards=pd.Series({"storm": 2, "calm": 1}))
    assert by_state(mrp) == pytest.approx({"calm": WEATHER[0], "storm": WEATHER[1]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("from,to,p\nhome,Home,1\nHome,home,1\nhome.,home,1", "letter case"),
        ("from,calm,strom\ncalm,.5,.5\nstorm,.25,.75", "'strom'.*all zero"),
        ("0.5,0.5\n0.25,\n", "line 2: an entry is missing"),
        ("from,to,p\n0,1,1\n", "state 1 has no way out"),
        ("from,to,p\n0,0,3\n0,1,1\n1,0,2", "counts"),
        ("from,to,p,stop\n0,1,1,false\n1,0,1,true", "'stop' holds true and false"),
    ],
)
def test_doubtful_models_name_the_cause(text, cause, write):
    with pytest.raises(ValueError, match=cause):
        td.read_model(write(text), 0.5, rewards=1)


def test_edges_with_named_actions_and_ends(write):
    text = "s,a,sp,share,r,done\nA,go,B,1,1,0\nA,stay,A,1,0,0\nB,go,,0.5,8,1\nB,go,A,0.5,0,0\n"
    mdp = td.read_model(write(text), 0.5, start="A", columns={"probability": "share"})
    assert (mdp.actions, mdp.available.tolist()) == (("go", "stay"), [[1, 1], [1, 0]])
    assert mdp.optimal_policy().tolist() == ["go", "go"]
    assert_allclose(mdp.with_policy(mdp.optimal_policy()).values, [24 / 7, 34 / 7])


@pytest.mark.parametrize(
    "header",
    [
        "s,r,s',done",
        "obs,rew,next_obs,dones",
        "# state,reward,nextState,terminal",
        "S,R,s_next,isDone",
    ],
)
@pytest.mark.parametrize("after", ["NA", "-1", "", "None", "0.0"])
def test_usual_names_and_no_state_after_the_end(header, after, write):
    path = write(f'"A title on\ntwo lines"\n{header}\n0,0,1e+00,False\n1.0,4,{after},True\n')
    for log in (
        td.Transitions.read_csv(path, 0.5),
        td.Transitions.from_dataframe(pd.read_csv(path, skiprows=1), 0.5),
    ):
        assert (len(log), log.states) == (2, None)
        assert_allclose(log.to_mrp().values, [2, 4])


def test_columns_names_the_rest(write):
    path = write("here,pay,there,over,importance_ratio,timeout\n0,1,1,no,2,1\n1,2,0,yes,0.5,0\n")
    names = {"state": "here", "reward": "pay", "next_state": "there"}
    with pytest.raises(ValueError, match=r"columns=\{'terminated': 'over'}"):
        td.Transitions.read_csv(path, 0.5, columns=names)
    log = td.Transitions.read_csv(path, 0.5, columns=names | {"terminated": "over"})
    assert [x.tolist() for x in (log.discount, log.ratio, log.last)] == [[0.5, 0], [2, 0.5], [1, 1]]
    log = td.Transitions.read_csv(path, 0.5, columns=names | {"terminated": None, "ratio": None})
    assert (log.is_episodic, log.is_off_policy) == (False, False)


def test_done_beside_a_time_limit_is_no_termination():
    frame = pd.DataFrame({"s": [0, 1], "r": 1, "sp": [1, 0], "done": True, "truncated": [1, 0]})
    assert td.Transitions(frame, gamma=0.5).discount.tolist() == [0.5, 0]


def test_large_ids_are_labels_unless_features_has_their_rows():
    ids = 10**7 - np.arange(100) % 5
    assert td.Transitions(ids, 1, np.roll(ids, -1), gamma=0.5).n_states == 5
    log = td.Transitions([3000, 7], [1, 2], [7, 3000], gamma=0.5)
    features = np.zeros((3001, 2))
    features[[3000, 7]] = np.eye(2)
    assert_allclose(td.fit(log, td.LSTD(), features=features).weights[0], [8 / 3, 10 / 3])


@pytest.mark.parametrize("late", ["-1,5", "1,200", "x"])
def test_trouble_far_down_a_file_is_named_by_its_line(late, write):
    text = "state;reward;next_state\n" + "0;0.5;0\n" * 500 + f"0;{late};0\n"
    with pytest.raises(ValueError, match="line 502"):
        td.Transitions.read_csv(write(text), 0.5)
    with pytest.raises(ValueError, match="line 502"):
        td.Transitions.read_csv(write(text.replace(late, "1;2")), 0.5)


@settings(max_examples=60)
@given(
    n=st.integers(2, 130),
    separator=st.sampled_from(",;\t|"),
    labels=st.sampled_from([0, 1, "s"]),
    index=st.booleans(),
    header=st.booleans(),
)
def test_what_pandas_writes_reads_back_exactly(
    n, separator, labels, index, header, tmp_path_factory
):
    P = random_chain(n)
    names = [f"s{i}" if labels == "s" else i + labels for i in range(n)]
    path = tmp_path_factory.mktemp("matrix") / "P.csv"
    decimal = "," if separator == ";" else "."
    pd.DataFrame(P, names, names).to_csv(
        path, sep=separator, index=index, header=header, decimal=decimal
    )
    mrp = td.read_model(path, 0.5, rewards=1)
    assert_array_equal(mrp.P, td.MRP(P, 1, 0.5).P)
    assert list(mrp.states or range(n)) == (names if index or header else list(range(n)))
