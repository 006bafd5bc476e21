"""What is particular to users' rules. They also pass test_conformance.py."""

import dataclasses

import numba
import pytest

import tdlab as td
from helpers import assert_same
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
