"""Unavailable actions, and other people's Gymnasium environments."""

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_allclose, assert_array_equal

import tdlab as td

# Puterman's two-state example, as in QuantEcon's lecture: state 1 has only its first action.
P = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
REWARDS = np.array([[5, 10], [-1, 99.0]])
AVAILABLE = np.array([[True, True], [True, False]])
BARRED = np.where(AVAILABLE, REWARDS, -np.inf)


@pytest.mark.parametrize(
    "arguments",
    [
        {"P": P, "rewards": BARRED},
        {"P": P * AVAILABLE[..., None], "rewards": REWARDS},
        {"P": P, "rewards": REWARDS, "available": AVAILABLE},
        {"P": P, "rewards": np.repeat(BARRED[..., None], 2, axis=2)},
        {"P": sp.csr_array(P.reshape(4, 2)), "rewards": BARRED},
    ],
)
def test_each_way_to_bar_an_action(arguments):
    mdp = td.MDP(**arguments, gamma=0.95, order="state-first")
    assert_array_equal(mdp.available, AVAILABLE)
    assert_array_equal(mdp.P, P * AVAILABLE[..., None])
    assert_array_equal(mdp.rewards, REWARDS * AVAILABLE)
    assert mdp.optimal_policy().tolist() == [0, 0]
    assert_allclose(mdp.with_policy([0, 0]).values, [-60 / 7, -20])
    uniform = mdp.with_policy("uniform")
    assert_allclose(uniform.P, [[0.25, 0.75], [0, 1]])
    assert_allclose(uniform.rewards, [7.5, -1])
    with pytest.raises(ValueError, match="action 1 in state 1, where it is unavailable"):
        mdp.with_policy([0, 1])


def test_the_first_action_may_be_the_unavailable_one():
    mdp = td.MDP(P[:, ::-1], BARRED[:, ::-1], 0.95, order="state-first")
    assert mdp.optimal_policy().tolist() == [1, 1]
    with pytest.raises(ValueError, match="state 1 has no available action"):
        td.MDP(P, REWARDS, 0.9, order="state-first", available=[[1, 1], [0, 0]])


class Loop(gymnasium.Env):
    """0 -> 1 -> 2, and from there the episode ends in state 0. Its P lists one of two actions."""

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Discrete(3)
        self.P = {s: {0: [(1.0, (s + 1) % 3, 1.0, s == 2)]} for s in range(3)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(3, p=getattr(self, "isd", [1, 0, 0])))
        return self.s, {}

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][0]
        return self.s, reward, terminated, False, {}


def test_a_state_entered_only_at_an_end_can_be_alive():
    for source in Loop(), Loop().P:
        assert_allclose(td.MDP.from_gymnasium(source, 1).with_policy("uniform").values, [3, 2, 1])
    env = Loop()
    env.isd = np.array([0.25, 0.75, 0])
    mdp = td.MDP.from_gymnasium(env, 1)
    assert (mdp.n_actions, mdp.start.tolist()) == (2, [0.25, 0.75, 0])
    assert not hasattr(env, "s"), "the user's own environment must stay untouched"


class DoubledReward(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = {0: {0: [(1, 1, 2, False)]}, 1: {0: [(1, 2, 2, False)]}, 2: {0: [(1, 0, 2, True)]}}

    def reward(self, reward):
        return 2 * reward


def test_a_wrappers_own_table_counts():
    mdp = td.MDP.from_gymnasium(DoubledReward(Loop()), 1)
    assert_allclose(mdp.with_policy("uniform").values, [6, 4, 2])


class StartsElsewhere(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.s = 2
        return 2, {}


class RichGoal(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class LessSlippery(FrozenLakeEnv):
    """Every outcome is in its table, but not at that frequency."""

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][
            self.np_random.choice(3, p=[0.1, 0.8, 0.1]) % len(self.P[self.s][action])
        ]
        return self.s, reward, terminated, False, {}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: StartsElsewhere(FrozenLakeEnv()), "does not start as"),
        (lambda: RichGoal(map_name="8x8"), r"\(63, 10.0, True\)"),
        (LessSlippery, "`step` gave"),
    ],
)
def test_a_table_that_the_environment_belies_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        td.MDP.from_gymnasium(make(), 0.9)


def test_harmless_wrappers_of_any_name_pass():
    class Counter(gymnasium.Wrapper):
        def step(self, action):
            return self.env.step(action)

    env = Counter(gymnasium.make("FrozenLake-v1", render_mode="ansi_list"))
    mdp = td.MDP.from_gymnasium(env, 0.9)
    assert_array_equal(mdp.P, td.MDP.from_gymnasium(env.unwrapped.P, 0.9, start=0).P)
    assert mdp.max_episode_steps == 100
    assert td.MDP.from_gymnasium(StartsElsewhere(FrozenLakeEnv()), 0.9, start=2).start[2] == 1
