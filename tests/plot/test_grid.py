import gymnasium
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import tdlab as td

STEPS = {"U": (0, -1), "R": (1, 0), "D": (0, 1), "L": (-1, 0)}


def drawn(source, **options):
    return td.plot.grid(source, ax=Figure().subplots(), **options)


def assert_arrows_are_optimal(mdp, moves):
    ax = drawn(mdp)
    (arrows,) = ax.collections
    states = (arrows.Y * ax.images[0].get_array().shape[1] + arrows.X).astype(int)
    directions = [STEPS[move] for move in moves]
    actions = [directions.index(x) for x in zip(np.sign(arrows.U), np.sign(arrows.V), strict=True)]
    assert actions
    assert mdp.optimal_q_values[states, actions] == pytest.approx(mdp.optimal_values[states])


@pytest.mark.parametrize(
    ("name", "options", "shape", "moves"),
    [
        ("FrozenLake-v1", {}, (4, 4), "LDRU"),
        ("FrozenLake8x8-v1", {"is_slippery": False}, (8, 8), "LDRU"),
        ("FrozenLake-v1", {"desc": ["SFFG"]}, (1, 4), "LDRU"),
        ("CliffWalking-v1", {}, (4, 12), "URDL"),
        ("CliffWalking-v1", {"is_slippery": True}, (4, 12), "URDL"),
    ],
)
def test_gymnasiums_grids_need_no_shape_or_moves(name, options, shape, moves):
    mdp = td.MDP.from_gymnasium(name, 0.9, **options)
    assert drawn(mdp).images[0].get_array().shape == shape
    assert_arrows_are_optimal(mdp, moves)


@pytest.mark.parametrize("options", [{}, {"slip": 2 / 3}, {"slip": 1}, {"wind": [0, 1, 2, 0]}])
def test_a_map_with_the_lakes_letters_keeps_its_own_moves(options):
    mdp = td.problems.gridworld("SFFF FHFH FFFH HFFG", gamma=0.9, terminal="GH", **options)
    assert_arrows_are_optimal(mdp, "URDL")


def test_a_saved_lake_is_drawn_as_before(tmp_path):
    lake = td.MDP.from_gymnasium("FrozenLake-v1", 0.9)
    result = td.simulate(lake, td.QLearning(0.1, 0.5), 5000, save_to=tmp_path / "lake.nc")
    (arrows,) = drawn(td.load(tmp_path / "lake.nc")).collections
    (expected,) = drawn(result, shape=(4, 4), moves="LDRU").collections
    assert_array_equal([arrows.U, arrows.V], [expected.U, expected.V])


def test_a_result_that_was_saved_with_no_map_carries_on(tmp_path):
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    bare = td.MDP.from_gymnasium(table, 0.9, start=0)
    lake = td.MDP.from_gymnasium("FrozenLake-v1", 0.9)
    options = {"max_episode_steps": 100, "save_to": tmp_path / "lake.nc"}
    td.simulate(bare, td.QLearning(0.1, 0.5), 100, **options)
    assert td.simulate(lake, td.QLearning(0.1, 0.5), 200, **options).steps == 200


def test_taxi_is_no_grid():
    with pytest.raises(ValueError, match="does not fit 500 states"):
        drawn(td.MDP.from_gymnasium("Taxi-v4", 0.9))
