import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
import tdlab as td

CLEAN = "state,reward,next_state,terminated\nNA,0.5,b,false\nb,-1.25,007,false\n007,2,NA,true\n"
FILES = {
    "clean": CLEAN,
    "spreadsheet": "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";;\r\n"),
    "tabs": CLEAN.replace(",", "\t").replace("false", "0").replace("true", "1"),
    "title and gaps": "My log, by state\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "letter case": CLEAN.replace("state,reward,next_state", "State, REWARD, Next State").replace(
        "true", "TRUE"
    ),
    "other columns": "note,terminated,next_state,reward,state\n"
    '"a,b",0,b,.5,NA\n,,007,-1.25,b\nc,1,NA,2,007',
    "joined files": CLEAN.replace("\n007", "\nstate,reward,next_state,terminated\n007"),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(name, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(FILES[name].encode())
    log = td.Transitions.read_csv(path, gamma=0.9)
    assert log.states == ("007", "NA", "b")
    assert (log.state.tolist(), log.next_state.tolist()) == ([1, 2, 0], [2, 0, 1])
    assert (log.reward.tolist(), log.discount.tolist()) == ([0.5, -1.25, 2], [0.9, 0.9, 0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "state"),
        (CLEAN.replace("reward", "rewrd").encode(), "'reward'"),
        (CLEAN.replace("terminated", "over").encode(), "'over' holds true and false"),
        (CLEAN.replace("-1.25", "n/a").encode(), "line 3: reward is 'n/a'"),
        (CLEAN.replace("true", "maybe").encode(), "line 4: terminated"),
        (CLEAN.replace("-1.25", '"1,250"').encode(), "thousands"),
        (CLEAN.replace("0.5", "0,5").encode(), "line 2"),
        (CLEAN.replace(",007", ",").encode(), "next_state.* is missing"),
        (CLEAN.replace("\nb", "\nB").encode(), "letter case"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_unreadable_files_name_the_cause(content, cause, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        td.Transitions.read_csv(path, gamma=0.9)


def test_labels_of_any_kind():
    frame = pd.DataFrame(
        {"state": [10**12, -5], "reward": 1, "next_state": [-5, None], "terminated": [0, 1]}
    )
    log = td.Transitions(frame, gamma=0.5)
    values = td.fit(log, td.TD(1.0), features=pd.DataFrame({"x": [1, 0]}, [10**12, -5])).values
    assert values.sel(state=10**12).item() == 1
    cells = td.Transitions([(0, 1), (1, 1)], [1, 2], [(1, 1), (0, 1)], gamma=0.5)
    assert cells.states == ((0, 1), (1, 1))


LEARNERS = [
    td.TD(0.1, 0.9),
    td.TrueOnlineTD(0.1, 0.9),
    td.NStepTD(0.1, 4),
    td.EmphaticTD(0.01, 0.5),
    td.TDC(0.1, 0.1, 0.9),
    td.LSTD(0.9),
]


@pytest.mark.parametrize(
    "features", [np.eye(6), td.features.gaussian(6, 3)], ids=["sparse", "dense"]
)
@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: type(learner).__name__)
def test_breaks_and_time_limits_end_traces_but_still_bootstrap(learner, features):
    whole = td.sample(td.problems.cycle(6), 600)
    rng = np.random.default_rng(0)
    kept = rng.random(600) < 0.9
    columns = whole.state[kept], whole.reward[kept], whole.next_state[kept]
    truncated = rng.random(kept.sum()) < 0.05
    found = td.fit(
        td.Transitions(*columns, gamma=0.9, truncated=truncated), learner, features=features
    )
    last = truncated | np.append(columns[2][:-1] != columns[0][1:], False)
    marked = td.Transitions(*columns, discount=0.9, last=last)
    assert_allclose(
        found.weights[0],
        reference.run(learner, marked, features, np.zeros(features.shape[1])),
        atol=1e-10,
    )


def test_each_buffer_size_reads_the_whole_log():
    log = td.sample(td.problems.cycle(6), 100)
    alpha = td.schedules.InverseSqrtHorizon()
    swept = td.fit(log, td.ReplayTD(alpha, td.sweep([5, 60]), 3))
    for size in (5, 60):
        assert_array_equal(
            swept.weights.sel(buffer_size=size), td.fit(log, td.ReplayTD(alpha, size, 3)).weights
        )
    with pytest.raises(ValueError, match="buffer_size=100"):
        td.fit(log, td.ReplayTD(0.1, 100, 3))


def test_a_frame_of_features_is_matched_to_numbered_states():
    log = td.Transitions([1, 2], [1, 0], [2, 1], gamma=0.5)
    features = pd.DataFrame(np.eye(3), index=[2, 1, 3])
    assert_allclose(td.fit(log, td.LSTD(), features=features).weights[0], [2 / 3, 4 / 3, 0])
    with pytest.raises(ValueError, match="lacks the state 1"):
        td.fit(log, td.LSTD(), features=features.drop(1))


def test_mean_adjustment_on_a_log_uses_its_visits():
    log = td.sample(td.problems.cycle(6), 200)
    values = td.fit(log, td.MeanAdjustedTD(0.1, 10)).values[0].values
    assert_allclose(values[log.state].mean(), log.reward.mean() / (1 - 0.9))


@pytest.mark.parametrize(
    "mrp", [td.problems.cycle(), td.problems.boyan().mrp, td.problems.collision().mrp]
)
def test_the_empirical_model_has_lstds_values(mrp):
    log = td.sample(mrp, 3000)
    assert_allclose(log.to_mrp().values, td.fit(log, td.LSTD()).values[0], atol=1e-9)


def test_a_state_that_was_never_left_is_not_invented():
    log = td.Transitions(["a", "a"], [1, 3], ["a", "b"], gamma=0.5)
    with pytest.raises(ValueError, match=r"never leaves the states \['b'\]"):
        log.to_mrp()
    assert_allclose(log.to_mrp(terminal=["b"]).values, [2 / 0.75, 0])
