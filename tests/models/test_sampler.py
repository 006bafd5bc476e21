import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tdlab as td
from helpers import assert_within_standard_errors, random_chain
from tdlab import _core

FOUR_ERRORS = 2 * stats.norm.sf(4)  # the p-value of four standard errors


def assert_fits(counts, expected):
    counts = np.ravel(counts)
    expected = np.ravel(expected)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > FOUR_ERRORS


def pair_counts(first, second, n):
    return np.bincount(first * n + second, minlength=n * n).reshape(n, n)


@pytest.mark.parametrize("sampling", ["markov", "iid"])
@pytest.mark.parametrize("n", [5, 70], ids=["even rows", "uneven rows"])
def test_transitions_follow_the_rows(n, sampling):
    P = np.random.default_rng(0).uniform(0.2, 1, (n, n)) * (
        np.arange(n) < 2 + np.arange(n)[:, None] ** 2 % 5
    )
    P[0] = np.arange(1, n + 1)
    P /= P.sum(axis=1, keepdims=True)
    mrp = td.MRP(P, np.zeros(n), 0.9)
    log = td.sample(mrp, 1_000_000, sampling=sampling)
    counts = pair_counts(log.state, log.next_state, n)
    assert_fits(counts, counts.sum(axis=1, keepdims=True) * P)
    if sampling == "iid":
        lumped = np.minimum(log.state, 2)
        mu = np.append(mrp.stationary[:2], mrp.stationary[2:].sum())
        assert_fits(pair_counts(lumped[::2], lumped[1::2], 3), np.outer(mu, mu) * 500_000)
    else:
        assert_array_equal(log.state[1:], log.next_state[:-1])


def test_runs_start_from_the_stationary_law_and_episodes_from_the_start():
    chain = td.MarkovChain(random_chain(6))
    assert_fits(np.bincount(chain.sample(1, runs=50_000)[:, 0]), chain.stationary * 50_000)
    start = np.array([0.5, 0, 0.125, 0.375, 0])
    log = td.sample(td.problems.random_walk(5), 500_000, start=start)
    firsts = log.state[1:][log.last[:-1]]
    assert_fits(np.bincount(firsts, minlength=5), start * len(firsts))
    assert_array_equal(log.discount == 0, log.last)


def test_runs_and_neighbouring_seeds_are_independent():
    coin = td.MarkovChain(np.full((4, 4), 0.25))
    paths = np.concatenate([coin.sample(20_000, runs=4, seed=seed) for seed in range(4)])
    others = [np.roll(paths, -k, axis=0)[:-k] for k in range(1, 16)]
    for shift in (0, 1, 16):
        tables = [
            pair_counts(a, np.roll(b, shift), 4)
            for rest in others
            for a, b in zip(paths, rest, strict=False)
        ]
        statistics = [stats.chi2_contingency(table).statistic for table in tables]
        assert_within_standard_errors(statistics, 9)
        assert stats.chi2.sf(max(statistics), 9) > FOUR_ERRORS / len(tables)


def test_a_trajectory_is_the_same_on_every_instruction_set_and_release(isa):
    chain = td.MarkovChain([[0.5, 0.375, 0.125], [0.25, 0.25, 0.5], [0.125, 0.125, 0.75]])
    paths = chain.sample(3000, runs=11, seed=7)
    assert_array_equal(
        paths[9, :700], td.sample(td.MRP(chain.P, [0] * 3, 0.5), 700, seed=7, run=9).state
    )
    # Pinned: a change here would alter users' seeded results and break resuming.
    assert paths[9, -12:].tolist() == [0, 1, 0, 1, 2, 1, 2, 2, 2, 0, 1, 2]


@pytest.mark.parametrize("size", [1, 7, 64, 1000])
def test_replay_draws_are_uniform_with_replacement(size):
    slots = _core.replay_slots(0, 0, size, 6, 50_000).astype(int)
    if size == 1:
        assert not slots.any()
        return
    assert_fits(np.bincount(slots.ravel()), np.full(size, slots.size / size))
    assert_within_standard_errors(slots[:, 0] == slots[:, 5], 1 / size)


def test_replay_draws_have_no_modulo_bias():
    # Without rejection, multiples of 3 would come up half the time.
    slots = _core.replay_slots(0, 0, 3 * 2**30, 32, 3000)
    assert_fits(np.bincount(slots.ravel() % 3), np.full(3, slots.size / 3))


@pytest.mark.parametrize(("size", "batch"), [(5, 300), (5, 10**9), (400, 2000), (400, 10**7)])
def test_large_batches_have_multinomial_counts(size, batch):
    # With gamma 0, rewards 1 and zero weights, one step leaves each state's share of the batch.
    mrp = td.MRP(random_chain(4), np.ones(4), 0.0)
    shares = td.simulate(mrp, td.ReplayTD(1, size, batch), 1, runs=1500, metrics=()).weights.values
    held = np.array(
        [np.bincount(path[1:], minlength=4) / size for path in mrp.chain.sample(size + 1, 1500)]
    )
    assert_allclose(shares * batch, np.round(shares * batch), atol=1e-5)
    assert_allclose(shares.sum(axis=1), 1)
    assert not shares[held == 0].any()
    assert_within_standard_errors(shares - held, 0)
    assert_within_standard_errors((shares - held) ** 2 * batch - held * (1 - held), 0)


def test_the_buffer_is_first_in_first_out():
    buffer = td.ReplayBuffer(5, seed=1)
    buffer.add(0, 0.5, 1, 0.9)
    assert buffer.sample(3).state.tolist() == [0, 0, 0]
    buffer.add(np.arange(1, 8), np.arange(1, 8) + 0.5, np.arange(2, 9), 0.9, ratio=2)
    batch = buffer.sample(50_000)
    assert len(buffer) == 5
    assert_fits(np.bincount(batch.state), np.array([0, 0, 0, 1, 1, 1, 1, 1]) * 10_000)
    assert_array_equal([batch.reward, batch.next_state], [batch.state + 0.5, batch.state + 1])
    assert (batch.ratio == 2).all()


def test_the_buffer_pickles_with_its_draws():
    buffer = td.ReplayBuffer(4)
    buffer.add(range(6), 1.0, range(6), 0.5)
    copy = pickle.loads(pickle.dumps(buffer))
    for each in (buffer, copy):
        each.add(9, 0.0, 9, 0.0)
    assert_array_equal(copy.sample(99).state, buffer.sample(99).state)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((-1, 0.0, 0, 0.9), "state"),
        ((0.5, 0.0, 0, 0.9), "state"),
        ((0, np.nan, 0, 0.9), "reward"),
        ((0, 0.0, 0, 1.5), "discount"),
        (([0, 1], [0.0] * 3, [0, 1], 0.9), "shape"),
    ],
)
def test_the_buffer_refuses_bad_transitions_whole(arguments, name):
    buffer = td.ReplayBuffer(4)
    with pytest.raises(ValueError, match=name):
        buffer.add(*arguments)
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
