from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tdlab as td
from helpers import data, random_chain


def answers(case, kind):
    P = np.array(case["P"])
    expect = case["expect"]
    if P.ndim == 3:
        order = next((o for o in ("state-first", "action-first") if o in case["kind"]), None)
        mdp = td.MDP(P, case["rewards"], case["gamma"], order=order)
        return {"values": mdp.with_policy(mdp.optimal_policy()).values}
    chain = td.MarkovChain(kind(P))
    found = {}
    failing = "error_mentions" in expect
    if "values" in expect or (failing and case["gamma"]):
        found["values"] = td.MRP(kind(P), case["rewards"], case["gamma"]).values
    if "mixing_time" in expect or failing:
        found["mixing_time"] = chain.mixing_time()
    return found | {
        name: getattr(chain, name) for name in ("stationary", "period") if name in expect
    }


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("case", data("chains"), ids=lambda case: case["id"])
def test_cases_with_exact_answers(case, kind):
    if words := case["expect"].get("error_mentions"):
        with pytest.raises(ValueError, match="".join(f"(?=.*{word})" for word in words)):
            answers(case, kind)
        return
    found = answers(case, kind)
    for name, expected in case["expect"].items():
        assert_allclose(found[name], expected, rtol=case["rtol"])


def birth_death(up, down):
    """A sparse chain, and its stationary law by detailed balance."""
    P = sp.diags_array([down, 1 - np.append(up, 0) - np.append(0, down), up], offsets=[-1, 0, 1])
    logs = np.append(0, np.cumsum(np.log(np.longdouble(up) / down)))
    law = np.exp(logs - logs.max())
    return P.tocsr(), (law / law.sum()).astype(float)


@pytest.mark.parametrize("kind", [sp.csr_array.toarray, sp.csr_array])
@pytest.mark.parametrize("shape", ["slope", "two wells", "hill"])
@pytest.mark.parametrize("seed", range(3))
def test_masses_beyond_a_double_in_any_order(shape, seed, kind):
    steep = np.full(20, 1e-30)
    flat = np.full(20, 0.25)
    halves = {"slope": (steep, steep), "two wells": (steep, flat), "hill": (flat, steep)}[shape]
    down = [flat if half is steep else steep for half in halves]
    P, law = birth_death(np.concatenate(halves), np.concatenate(down))
    order = np.random.default_rng(seed).permutation(41)
    found = td.MarkovChain(kind(P[order][:, order])).stationary
    assert_allclose(found, law[order], rtol=1e-12, atol=1e-307)


@pytest.mark.parametrize("drift", [0.25, 0.2501, 0.4, 0.1])
def test_a_long_line(drift):
    P, law = birth_death(np.full(50_000, drift), np.full(50_000, 0.25))
    assert_allclose(td.MarkovChain(P).stationary, law, rtol=1e-9, atol=1e-270)


def regular_sparse(n, seed):
    """Doubly stochastic, so its stationary law is uniform."""
    rng = np.random.default_rng(seed)
    return sum(sp.eye_array(n, format="csr")[rng.permutation(n)] * p for p in (0.5, 0.3, 0.1, 0.1))


@pytest.mark.parametrize("coupling", [1e-6, 1e-12, 1e-17])
def test_large_weakly_coupled_blocks(coupling):
    n = 6000
    link = coupling * sp.eye_array(n)
    blocks = [
        [regular_sparse(n, 0) * (1 - coupling), link],
        [3 * link, regular_sparse(n, 1) * (1 - 3 * coupling)],
    ]
    law = td.MarkovChain(sp.block_array(blocks)).stationary
    assert_allclose(law, np.repeat([0.75, 0.25], n) / n, rtol=1e-9)


def test_too_many_weak_blocks_raise_instead_of_guessing():
    n = 500
    count = 20
    rates = 1e-14 * np.arange(1, count + 1)
    ring = sp.kron(np.roll(np.diag(rates), 1, axis=1), sp.eye_array(n))
    P = sp.block_diag([regular_sparse(n, seed) for seed in range(count)]) + ring
    with pytest.raises(td.AccuracyError, match="nearly decomposable"):
        _ = td.MarkovChain(P).stationary


@pytest.mark.parametrize("gamma", [0.9, 0.9999, 1 - 1e-15])
@pytest.mark.parametrize("graph", ["random", "grid"])
def test_large_sparse_values(graph, gamma):
    line = birth_death(np.full(89, 0.5), np.full(89, 0.5))[0]
    P = regular_sparse(8100, 0) if graph == "random" else sp.kronsum(line, line) / 2
    # These rewards make V = 1 / (1 - gamma) + bumps, by the Bellman equation.
    bumps = np.random.default_rng(0).random(8100)
    mrp = td.MRP(P, 1 + bumps - gamma * (P @ bumps), gamma)
    assert_allclose(mrp.values, 1 / (1 - gamma) + bumps, rtol=1e-9)
    assert_allclose(mrp.stationary, 1 / 8100, rtol=1e-9)


@given(st.integers(2, 6), st.integers(0, 999), st.sampled_from([0.5, 1 - 1e-8, 1 - 1e-15]))
def test_values_match_rational_arithmetic(n, seed, gamma):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(2**40, rng.dirichlet(np.full(n, 0.1)), n)
    rewards = rng.integers(1, 9, n)
    g = Fraction(gamma)
    rows = [
        [(i == j) - g * Fraction(int(counts[i, j]), 2**40) for j in range(n)] + [int(rewards[i])]
        for i in range(n)
    ]
    for k in range(n):
        rows[k] = [x / rows[k][k] for x in rows[k]]
        rows = [
            row if i == k else [x - row[k] * y for x, y in zip(row, rows[k], strict=True)]
            for i, row in enumerate(rows)
        ]
    assert_allclose(
        td.MRP(counts / 2**40, rewards, gamma).values, [float(row[-1]) for row in rows], rtol=1e-13
    )


def test_blocked_elimination_on_a_dense_chain():
    P = random_chain(300)
    mrp = td.MRP(P, np.arange(300.0), 0.999)
    assert_allclose(mrp.stationary, np.linalg.matrix_power(P, 64)[0], rtol=1e-11)
    assert_allclose(
        mrp.values, np.linalg.solve(np.eye(300) - 0.999 * P, np.arange(300.0)), rtol=1e-10
    )


@pytest.mark.parametrize("rate", [0.1, 1e-12, 1e-17])
def test_gaps_and_mixing_of_two_states(rate):
    chain = td.MarkovChain([[1 - rate, rate], [3 * rate, 1 - 3 * rate]])
    assert chain.spectral_gap == pytest.approx(4 * rate, rel=1e-10, abs=0)
    assert chain.relaxation_time == pytest.approx(1 / (4 * rate), rel=1e-10)
    assert chain.mixing_time() == pytest.approx(
        np.ceil(np.log(1 / 3) / np.log1p(-4 * rate)), rel=1e-11
    )


@given(st.integers(2, 7), st.integers(0, 999))
def test_analysis_matches_the_definitions(n, seed):
    P = random_chain(n, seed)
    chain = td.MarkovChain(P)
    z = np.random.default_rng(seed).normal(size=n)
    mu = chain.stationary
    backwards = P.T * mu / mu[:, None]
    assert_allclose(chain.reversal.P, backwards, atol=1e-13)
    assert chain.is_reversible == (n == 2)
    assert chain.reversibilization.is_reversible
    assert_allclose(chain.spectral_gap, 1 - np.sort(np.abs(np.linalg.eigvals(P)))[-2], atol=1e-9)
    second = np.sort(np.linalg.eigvals((P + backwards) / 2).real)[-2]
    assert_allclose(chain.relaxation_time, 1 / (1 - second))
    assert_allclose(z @ chain.laplacian @ z, chain.dirichlet_norm(z) ** 2)
    assert_allclose(
        chain.dirichlet_norm(z, 3) ** 2,
        np.sum(mu[:, None] * (P @ P @ P) * (z - z[:, None]) ** 2) / 2,
    )
    assert chain.d_norm(z - mu @ z) ** 2 <= chain.relaxation_time * chain.dirichlet_norm(z) ** 2 * (
        1 + 1e-9
    )
    assert chain.pairs.mixing_time() == chain.mixing_time() + 1


@pytest.mark.parametrize(("n", "p"), [(100, 0.1), (400, 0.1), (300, 0.4), (300, 0.5)])
def test_gaps_of_a_drifting_line(n, p):
    chain = td.MarkovChain(birth_death(np.full(n - 1, p), np.full(n - 1, 1 - p))[0])
    gap = 1 - 2 * np.sqrt(p * (1 - p)) * np.cos(np.pi / n)
    assert_allclose([chain.spectral_gap, 1 / chain.relaxation_time], gap, rtol=1e-9)


def test_structure():
    chain = td.MarkovChain([[0, 1, 0, 0], [1, 0, 0, 0], [0.5, 0, 0, 0.5], [0, 0, 0, 1]])
    assert [list(states) for states in chain.closed_classes] == [[0, 1], [3]]
    assert (chain.period, chain.is_irreducible, chain.spectral_gap) == (2, False, 0)


P3 = np.array([[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]])
FORMS = {
    "fortran": np.asfortranarray(P3),
    "read-only": np.broadcast_to(P3, (3, 3)),
    "matrix": P3.view(np.matrix),
    "big-endian": P3.astype(">f4"),
    "shuffled frame": pd.DataFrame(P3, list("abc"), list("abc"))[list("cab")],
    "shuffled numbered frame": pd.DataFrame(P3, columns=list("012"))[list("201")],
    "frame with float labels": pd.DataFrame(P3, columns=[0.0, 1.0, 2.0])[[2.0, 0.0, 1.0]],
    "duplicates and zeros": sp.csr_matrix(
        ([0.25, 0.5, 0.25, 0, 0.75, 0.25, 1], [1, 0, 1, 2, 2, 1, 0], [0, 4, 6, 7])
    ),
    "lil": sp.lil_array(P3),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_input(form):
    mrp = td.MRP(FORMS[form], [1, 2, 3], 0.5)
    assert_allclose(mrp.stationary, np.array([6, 4, 3]) / 13)
    assert_allclose(mrp.values, np.linalg.solve(np.eye(3) - P3 / 2, [1, 2, 3]))


def test_labels_align_every_input():
    rewards = pd.Series({"c": 3, "a": 1, "b": 2})
    mrp = td.MRP(FORMS["shuffled frame"], rewards, 1, start="a", terminal="c", reward_on="exit")
    assert_allclose(mrp.values, [2 + 8 / 3, 8 / 3, 0])
    assert_allclose(
        td.Problem(mrp, pd.DataFrame({"x": [3, 2, 1]}, list("cba"))).features, [[1], [2], [3]]
    )
    assert list(td.simulate(mrp, td.TD(0.1), 5).values.state) == list("abc")


def test_models_copy_their_input_and_stay_fixed():
    P = P3.copy()
    chain = td.MarkovChain(P)
    P[0] = 0
    assert_allclose(chain.P, P3)
    with pytest.raises(AttributeError, match="immutable"):
        chain.P = P
    with pytest.raises(ValueError, match="read-only"):
        chain.stationary[0] = 1


def test_dense_work_is_refused_past_its_limit():
    chain = td.MarkovChain(regular_sparse(5000, 0))
    for ask in (chain.mixing_time, lambda: chain.spectral_gap, lambda: chain.relaxation_time):
        with pytest.raises(td.TooLargeError, match="4,096"):
            ask()
