"""The structure of a transition matrix, which depends only on where its entries are."""

import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from tdlab._support.inputs import rows_of
from tdlab._support.types import Array, Matrix

WIDEST_FOR_LU = 3000  # past this bandwidth the fill may not fit in memory


def bandwidth(graph: Matrix) -> int:
    """Small where small cuts split the graph, as on a grid, so that LU makes little fill."""
    place = np.argsort(csgraph.reverse_cuthill_mckee(graph))
    return int(np.abs(place[rows_of(graph)] - place[graph.indices]).max(initial=0))


def closed_classes(graph: Matrix) -> list[Array]:
    """The communicating classes that are never left, ordered by their first states."""
    n = graph.shape[0]
    if not sp.issparse(graph):
        if graph.all():
            return [np.arange(n)]
        graph = sp.csr_array(graph)
    count, component = csgraph.connected_components(graph, connection="strong")
    if count == 1:
        return [np.arange(n)]
    origins = component[rows_of(graph)]
    closed = np.ones(count, bool)
    closed[origins[origins != component[graph.indices]]] = False
    states = np.flatnonzero(closed[component])
    states = states[np.argsort(component[states], kind="stable")]
    classes = np.split(states, np.flatnonzero(np.diff(component[states])) + 1)
    return sorted(classes, key=lambda members: int(members[0]))


def hops(graph: Matrix, sources: Array) -> Array:
    """The fewest moves from any source to each state; infinite where there is no way."""
    found: Array = csgraph.dijkstra(graph, indices=sources, unweighted=True, min_only=True)
    return found


def phases(graph: Matrix) -> tuple[int, Array]:
    """An irreducible graph's period, and each state's place in the cycle."""
    if graph.diagonal().any():
        return 1, np.zeros(graph.shape[0], np.int64)
    depth = hops(graph, np.zeros(1, int)).astype(np.int64)
    period = math.gcd(*np.unique(depth[rows_of(graph)] + 1 - depth[graph.indices]).tolist())
    return period, depth % period


def restricted(matrix: Matrix, states: Array) -> Matrix:
    """The rows and columns of some states, in increasing order."""
    return matrix if len(states) == matrix.shape[0] else matrix[states][:, states]


def without_diagonal(matrix: Matrix) -> Matrix:
    result = matrix.copy()
    if sp.issparse(result):
        result.data[rows_of(result) == result.indices] = 0
        result.eliminate_zeros()
    else:
        np.fill_diagonal(result, 0)
    return result
