"""Inputs that could be misread in silence."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td

P = np.array([[0.5, 0.125, 0.375], [0, 1, 0], [0, 0, 1]])
ENDS = {"start": 0, "terminal": [1, 2]}
MODELS = {
    "MRP": lambda rewards, **options: td.MRP(P, rewards, 1, **ENDS, **options),
    "MDP": lambda rewards, **options: td.MDP([P, P], rewards, 1, **ENDS, **options).with_policy(
        "uniform"
    ),
    "MDP, by action": lambda rewards, **options: MODELS["MDP"](
        np.column_stack([rewards] * 2), **options
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_a_terminal_states_reward_needs_reward_on(model):
    with pytest.raises(ValueError, match="reward_on='entry'"):
        MODELS[model]([0, 0, 1])
    assert_allclose(MODELS[model]([0, 0, 1], reward_on="entry").values, [0.75, 0, 0])
    assert_allclose(MODELS[model]([3, 0, 1], reward_on="exit").values, [6, 0, 0])
    assert_allclose(MODELS[model]([-1, -1, -1]).values, [-2, 0, 0])


def test_rewards_of_transitions_have_no_entry():
    with pytest.raises(ValueError, match="leave reward_on out"):
        td.MRP(P, P, 0.5, reward_on="entry")


def chain_of(row, kind=np.array):
    return td.MarkovChain(kind(np.tile(row, (len(row), 1))))


@pytest.mark.parametrize("kind", [np.array, np.float32, sp.csr_array])
@given(
    st.integers(2, 20), st.integers(0, 999), st.sampled_from([".3f", ".4f", ".6f", ".3g", ".2e"])
)
def test_printed_rows_are_accepted(kind, n, seed, form):
    row = np.random.default_rng(seed).dirichlet(np.full(n, 20))
    printed = np.array([float(format(x, form)) for x in row])
    assert_allclose(chain_of(printed, kind).stationary, printed / printed.sum(), rtol=1e-6)


def test_two_places_can_miss_by_a_hundredth():
    assert_allclose(chain_of([0.33] * 3).stationary, 1 / 3)


@pytest.mark.parametrize(
    "row",
    [
        np.random.default_rng(0).dirichlet(np.ones(30)) * 0.991,
        np.random.default_rng(0).dirichlet(np.ones(30)) * (1 - 1e-5),
        [0.99, 0],
        [0.495, 0.495],
        [0.9, 0.09],
        [0.14] * 7,
    ],
)
def test_a_miss_that_the_digits_do_not_explain_is_refused(row):
    with pytest.raises(ValueError, match=r"sums to 0\.9"):
        chain_of(row)


FRAME = pd.DataFrame(P, list("abc"), list("abc"))
LABELLED = td.MRP(FRAME, [1, 0, 0], 0.9, start="a", terminal=["b", "c"])


@pytest.mark.parametrize("kind", [bool, int])
def test_a_terminal_mask_is_matched_by_label(kind):
    mask = pd.Series({"c": 1, "a": 0, "b": 0}).astype(kind)
    assert td.MRP(FRAME, [1, 0, 0], 0.9, terminal=mask).terminal.tolist() == [2]
    assert td.MRP(P, [0, 1, 1], 0.9, terminal=mask.to_numpy()).terminal.tolist() == [0]
    assert td.MRP(FRAME, [1, 0, 0], 0.9, terminal=pd.Series(["c"])).terminal.tolist() == [2]


def test_weights_are_matched_by_label():
    weights = pd.Series({"c": 3, "a": 1, "b": 2})
    problem = td.Problem(LABELLED)
    for given_as in weights, weights.rename_axis("state").to_xarray():
        assert_array_equal(
            td.simulate(problem, td.TD(0.1), 0, initial=given_as).weights, [[1, 2, 3]]
        )
        assert problem.error("sse", given_as) == problem.error("sse", [1, 2, 3])
    named = td.Problem(LABELLED, pd.DataFrame({"x": [1, 2, 3], "y": [1, 1, 1]}, list("abc")))
    rows = pd.DataFrame({"y": [5, 7], "x": [1, 2]})
    assert_array_equal(named.mean_update(rows), named.mean_update([[1, 5], [2, 7]]))
    with pytest.raises(ValueError, match="labelled"):
        problem.error("sse", weights.rename({"c": "d"}))


def test_points_policies_and_log_columns_are_matched_by_label():
    points = pd.Series({"c": 1.0, "a": 0.0, "b": 0.5})
    for basis in (
        td.features.fourier,
        lambda x, k: td.features.normalize(td.features.polynomial(x, k)),
    ):
        assert_allclose(td.Problem(LABELLED, basis(points, 2)).features, basis(3, 2))
    mdp = td.problems.garnet(3, 2, 2)
    policy = pd.DataFrame({1: [1.0] * 3, 0: [0.0] * 3})
    assert_allclose(mdp.with_policy(policy).values, mdp.with_policy([1, 1, 1]).values)
    log = td.Transitions(pd.Series([0, 1]), pd.Series([7, 5], [1, 0]), [1, 0], gamma=0.5)
    assert log.reward.tolist() == [5, 7]


def test_the_remedy_for_an_absorbing_state_that_pays_keeps_the_values():
    mrp = td.MRP([[0.5, 0.5], [0, 1]], [1.0, 0.9], 0.9)
    with pytest.raises(ValueError, match=r"metrics=\['sse'\]") as caught:
        td.simulate(mrp, td.TD(0.1), 5)
    assert "terminal" not in str(caught.value)
    assert td.simulate(mrp, td.TD(0.1), 0, start=0, metrics="sse").final().item() == pytest.approx(
        mrp.values @ mrp.values
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.MRP([["0.5", "0.5"]] * 2, [0, 1], 0.5), "holds text; pass"),
        (lambda: td.MRP([[1], [0, 1]], [0, 1], 0.5), "rows of unequal length"),
        (lambda: td.problems.random_walk(left_reward=np.inf), "pass a finite number$"),
        (lambda: td.TD(0.1, lam=2), "pass a number from 0 to 1$"),
        (lambda: td.sample(LABELLED, -1), "pass a whole number of at least 0$"),
    ],
)
def test_messages_are_plain(call, message):
    with pytest.raises(ValueError, match=message):
        call()
