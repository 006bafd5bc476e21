"""The exact second moments of a run's summed updates, while its weights stand still."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tdlab._support.types import Array
from tdlab.predict._rules import Rule
from tdlab.predict._traces import Recurrence
from tdlab.predict._walk import dots

N_TOTALS = 3  # the last update, the sum of all, and the sum of the earlier sums


def _kron(first: Array, second: Array) -> Array:
    """For each outcome."""
    height = first.shape[1] * second.shape[1]
    return np.asarray(np.einsum("oab,oij->oaibj", first, second).reshape(len(first), height, -1))


def _with_sums(recurrence: Recurrence) -> Recurrence:
    """Appends the two sums to its vectors."""
    vectors = np.insert(recurrence.vectors, [recurrence.vectors.shape[1]] * 2, 0, axis=2)
    vectors = np.pad(vectors, [(0, 0), (0, 2), (0, 0)])
    update, total, nested = range(vectors.shape[1])[-N_TOTALS:]
    vectors[:, total] = vectors[:, update]
    vectors[:, [total, nested, nested], [total, total, nested]] = 1
    return recurrence._replace(vectors=vectors)


def squared_totals(
    rule: Rule, point: Array, *, first: Array, curvature: Array, alphas: Array
) -> Iterator[Array]:
    """After each step at this point: E[v' curvature v] for each total v, less its long-run mean.

    It follows the moments of the recurrence's numbers u and vectors y, jointly with the state.
    """
    walk = rule.walk
    features = rule.features
    bent = features @ curvature
    feature_squares = dots(features, bent)[:, None, None]
    on_numbers, on_vectors = _with_sums(rule.trace.recurrence(rule.errors(point)))
    n_numbers = on_numbers.shape[1]
    n_vectors = on_vectors.shape[1]
    carry_numbers = walk.carrier(_kron(on_numbers, on_numbers))
    carry_products = walk.carrier(_kron(on_numbers, on_vectors))
    usual = -rule.td_matrix @ point[: rule.rank]

    numbers = np.zeros((walk.n, n_numbers, n_numbers))  # E[u u']
    numbers[:, 0, 0] = first
    products = np.zeros((walk.n, n_numbers, n_vectors, rule.rank))  # E[u y]
    squares = np.zeros((walk.n, n_vectors, n_vectors))  # E[y' curvature y]
    counts = np.array([1.0, 0, 0])  # how many updates each total holds
    for before, alpha in pairwise([alphas[0], *alphas]):
        units = np.ones(n_vectors)  # the sums are kept in units of the step size
        units[-2:] = before / alpha
        squares *= np.outer(units, units)
        products *= units[:, None]
        counts *= units[-N_TOTALS:]

        overlaps = np.einsum("sayk,sk->say", products, bent)
        squares = np.block(
            [[squares, overlaps.swapaxes(1, 2)], [overlaps, numbers * feature_squares]]
        )
        squares = walk.landed(on_vectors @ squares[walk.left] @ on_vectors.swapaxes(1, 2))
        sources = np.concatenate([products, numbers[..., None] * features[:, None, None]], axis=2)
        products = carry_products(sources.reshape(-1, rule.rank)).reshape(products.shape)
        numbers = carry_numbers(numbers.ravel()).reshape(numbers.shape)
        counts[1:] += counts[:-1]
        expected = np.outer(counts, usual)
        means = products[:, 0, -N_TOTALS:].sum(axis=0)
        raw = squares.sum(axis=0).diagonal()[-N_TOTALS:]
        yield alpha**2 * (raw + dots((expected - 2 * means) @ curvature, expected))


def white_totals(alphas: Array) -> tuple[Array, Array]:
    """The same two sums' squares, for independent updates of unit variance."""
    sums = np.cumsum(alphas**2)
    by_age = np.append(0, sums.cumsum()[:-1])
    return sums, 2 * by_age.cumsum() - by_age
