"""What is particular to users' rules. They also pass test_conformance.py."""

import dataclasses
import importlib
import random
import sys
import types

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tdlab as td
from helpers import assert_same, assert_within_standard_errors
from plugins import ClippedTD, MyTD
from tdlab.rules import CustomRule, add, dot, numba_rule

MRP = td.problems.cycle()


@numba_rule
def Fussy(w, t, alpha, limit=1.0):
    add(w, alpha * (t.reward + t.discount * dot(w, t.next_x) - dot(w, t.x)), t.x)
    if dot(w, t.x) > limit:
        raise ValueError("too high")


def test_an_exception_in_a_numba_rule_reaches_python():
    with pytest.raises(td.RuleError, match=r"Fussy.*too high") as caught:
        td.simulate(MRP, Fussy(0.1, td.sweep([100, 1])), 10**12, runs=3, threads=2)
    assert isinstance(caught.value.__cause__, ValueError)
    assert td.simulate(MRP, Fussy(0.1, 100), 99).summary()["diverged"].item() == 0


def test_an_index_out_of_range_is_an_error_and_not_a_crash():
    @numba_rule
    def Stray(w, t, alpha):
        w[t.state + 10**9] = alpha

    with pytest.raises(td.RuleError, match="IndexError"):
        td.simulate(MRP, Stray(0.1), 5)


def test_a_status_from_a_cython_rule_reaches_python():
    with pytest.raises(td.RuleError, match=r"ClippedTD.*returned 2"):
        td.simulate(MRP, ClippedTD(0.1, clip=-1), 5)


def test_rules_that_cannot_run_say_why():
    @dataclasses.dataclass(frozen=True)
    class Empty(CustomRule):
        pass

    with pytest.raises(ValueError, match=r"Empty\.kernel"):
        td.simulate(MRP, Empty(0.1), 5)
    with pytest.raises(td.RuleError, match="cannot compile"):
        td.simulate(MRP, numba_rule(lambda w, t, alpha: t.no_such_field)(0.1), 5)
    with pytest.raises(TypeError, match="alpha"):
        numba_rule(lambda w, t: None)
    with pytest.raises(ValueError, match="on-policy only"):
        td.simulate(
            td.problems.baird(), numba_rule(on_policy=True)(lambda w, t, alpha: None)(0.1), 5
        )


@pytest.mark.parametrize("learner", [MyTD(0.1, td.sweep([0, 0.5])), ClippedTD(0.1)])
def test_saved_results_find_their_rule_again(learner, tmp_path):
    td.simulate(MRP, learner, 77).save(tmp_path / "a.nc")
    assert_same(td.load(tmp_path / "a.nc").resume(200), td.simulate(MRP, learner, 200))


def test_a_rule_with_an_edited_helper_is_another_experiment(tmp_path):
    def rule(factor):
        helper = numba.njit(lambda x: factor * x)
        return numba_rule(lambda w, t, alpha, n=-0.5: add(w, helper(n), t.x))(0.1)

    for _ in range(2):
        td.simulate(MRP, rule(1.0), 5, save_to=tmp_path / "a.nc")
    with pytest.raises(ValueError, match="another experiment"):
        td.simulate(MRP, rule(2.0), 5, save_to=tmp_path / "a.nc")


SCRIPT = """
import numba, tdlab as td, config, helpers_of_mine
x = {x}
@td.rules.numba_rule
def Rule(w, t, alpha):
    td.rules.add(w, alpha * config.GAIN * helpers_of_mine.f(below(t.reward)), t.x)
@numba.njit
def below(reward):
    return reward + {below}
"""


def test_a_rule_is_identified_by_what_numba_compiles(tmp_path, monkeypatch):
    def run(x=0, below=1, gain=1.0, helper=1):
        config = types.ModuleType("config")
        helpers = types.ModuleType("helpers_of_mine")
        config.GAIN = gain
        config.UNUSED = x
        exec(f"import numba\nf = numba.njit(lambda reward: reward * {helper})", vars(helpers))
        monkeypatch.setitem(sys.modules, "config", config)
        monkeypatch.setitem(sys.modules, "helpers_of_mine", helpers)
        exec("\n" * x + SCRIPT.format(x=x, below=below), names := {"__name__": "script"})
        return td.simulate(MRP, names["Rule"](0.1), 5 + x, save_to=tmp_path / "a.nc")

    run()
    for edit in {"below": 2}, {"gain": 2.0}, {"helper": 2}:
        with pytest.raises(ValueError, match="another experiment"):
            run(**edit)
    assert run(x=3).steps == 8


GAIN = 1.0


@numba.njit
def gained(x):
    return GAIN * x


def test_a_global_that_changes_while_python_runs(monkeypatch):
    rule = numba_rule(lambda w, t, alpha: add(w, gained(alpha), t.x))(1.0)
    first = td.simulate(MRP, rule, 5)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert td.simulate(MRP, rule, 5).weights.sum() == 3 * first.weights.sum() == 15
    with pytest.raises(ValueError, match="has changed"):
        first.resume(9)


def test_an_edited_c_rule_is_another_experiment(tmp_path, monkeypatch):
    td.simulate(MRP, ClippedTD(0.1), 50, save_to=tmp_path / "a.nc")
    assert td.simulate(MRP, ClippedTD(0.1), 60, save_to=tmp_path / "a.nc").steps == 60
    other = numba_rule(lambda w, t, alpha, clip: add(w, alpha, t.x))
    monkeypatch.setattr(ClippedTD, "kernel", other._plugin.capsule(td.Problem(MRP).basis))
    with pytest.raises(ValueError, match="what the rule computes"):
        td.simulate(MRP, ClippedTD(0.1), 60, save_to=tmp_path / "a.nc")


@numba_rule
def Noisy(w, t, alpha):
    w[0] += np.random.normal()  # noqa: NPY002
    w[1] += random.random()
    w[2] = np.random.randint(3)  # noqa: NPY002


def test_random_numbers_are_keyed_by_seed_and_run_and_survive_a_resume(tmp_path):
    whole = td.simulate(MRP, Noisy(0.1), 601, runs=400, threads=1)
    td.simulate(MRP, Noisy(0.1), 7, runs=400, threads=3).save(tmp_path / "a.nc")
    assert_same(td.load(tmp_path / "a.nc").resume(601), whole)
    sums = whole.weights.values[:, :2] - [0, 601 / 2]
    assert_within_standard_errors(sums, 0)
    assert_within_standard_errors(sums**2, [601, 601 / 12])
    assert_within_standard_errors(sums[:, 0] * sums[:, 1], 0)
    other = td.simulate(MRP, Noisy(0.1), 601, runs=400, seed=1).weights.values[:, 0]
    assert len({*other, *sums[:, 0]}) == 800


@numba.njit
def handed_back(weights, amount):
    weights = weights + amount
    return weights


def test_a_helper_may_rebind_what_it_hands_back_and_what_is_not_the_rules():
    def step(w, t, alpha):
        w[:] = handed_back(w, alpha)
        w[0] = handed_back(w[0], alpha)

    weights = td.simulate(MRP, numba_rule(step)(0.5), 4).weights.values[0]
    assert weights[:2].tolist() == [4, 2]


def test_a_rule_that_would_learn_nothing_is_refused():
    def rebinds(w, t, alpha):
        w = w + alpha

    def rebinds_its_trace(w, t, z, alpha):
        z = 0.9 * z
        w += z

    @numba.njit
    def forgets(weights, amount):
        amount = 2 * amount
        weights = weights + amount

    @numba.njit
    def then_loops(weights, amount):
        weights = weights + amount
        for i in range(2):
            weights[i] *= 0.5

    @numba.njit
    def passes_on(v, amount):
        then_loops(amount=amount, weights=v[:2])

    def drops_the_result(w, t, alpha):
        handed_back(w, alpha)

    for step, cause in (
        (lambda w, t, alpha: then_loops(w, alpha), "then_loops assigns to weights"),
        (lambda w, t, alpha: passes_on(w, alpha), "then_loops assigns to weights"),
        (drops_the_result, "handed_back assigns to weights"),
        (lambda w, t, alpha: forgets(w, alpha), "forgets assigns to weights"),
        (rebinds, "assigns to w"),
        (rebinds_its_trace, "assigns to z"),
        (lambda w, t, alpha: w + alpha, "returns an array"),
    ):
        with pytest.raises(td.RuleError, match=cause):
            td.simulate(MRP, numba_rule(step)(0.1), 5)


@numba_rule(sizes={"seen": 2})
def Watcher(w, t, seen, alpha):
    seen[0] = t.target_probability
    seen[1] = t.behavior_probability


def test_a_rule_sees_both_policies_probabilities(tmp_path):
    coin = td.MDP(np.ones((1, 2, 1)), [[0, 1]], 0.5).with_policy([[0.1, 0.9]], [[0.75, 0.25]])
    options = {"record": "seen", "checkpoints": range(1, 41)}
    td.simulate(coin, Watcher(0.1), 40, **options).save(tmp_path / "a.nc")
    seen = td.load(tmp_path / "a.nc").resume(80, checkpoints=range(81)).history("seen")[0]
    log = td.sample(coin, 80)
    assert_allclose(seen, np.where(log.reward[:, None], [0.9, 0.25], [0.1, 0.75]))
    assert td.fit(log, Watcher(0.1)).steps == 80
    with pytest.raises(ValueError, match="behavior_probability column"):
        td.fit(td.Transitions([0], [1], [0], gamma=0.5), Watcher(0.1))


def test_the_example_rules_match_their_formulas():
    problem = td.problems.collision()
    lam = 0.8
    log = td.sample(problem, 500)
    features = problem.features
    w = {name: np.zeros(6) for name in ("VTrace", "TreeBackup", "HTD", "AdagradTD")}
    v_trace, tree, z, plain, h, squares = np.zeros((6, 6))
    for i in range(500):
        x = features[log.state[i]]
        drop = features[log.state[i]] - log.discount[i] * features[log.next_state[i]]
        rho = log.ratio[i]
        delta = {name: log.reward[i] - drop @ w[name] for name in w}
        v_trace = v_trace + x
        tree = tree + x
        z = rho * (z + x)
        plain = plain + x
        w["VTrace"] += 0.02 * rho * delta["VTrace"] * v_trace
        w["TreeBackup"] += 0.02 * rho * delta["TreeBackup"] * tree
        w["HTD"] += 0.02 * (delta["HTD"] * z + drop * ((z - plain) @ h))
        h += 0.01 * (delta["HTD"] * z - drop * (plain @ h))
        squares += (update := rho * delta["AdagradTD"] * x) ** 2
        w["AdagradTD"] += 0.02 * update / (np.sqrt(squares) + 1e-8)
        decay = lam * log.discount[i]
        v_trace = decay * min(rho, 1) * v_trace
        tree = decay * (rho > 0) * tree
        z = decay * z
        plain = decay * plain
    rules = importlib.import_module("more_rules")
    fields = {"HTD": (0.01, lam), "AdagradTD": ()}
    for name, expected in w.items():
        learner = getattr(rules, name)(0.02, *fields.get(name, [lam]))
        assert_allclose(td.simulate(problem, learner, 500).weights[0], expected, atol=1e-10)
