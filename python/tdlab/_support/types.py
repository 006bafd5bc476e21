"""The types of arguments and of arrays."""

import os
from collections.abc import Hashable, Iterable
from typing import Any, Literal, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray


class Sparse(Protocol):
    """Any of scipy.sparse's arrays and matrices."""

    def tocsr(self) -> object: ...


Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a CSR array; SciPy ships no types
MatrixLike: TypeAlias = ArrayLike | Sparse
Labels: TypeAlias = tuple[Hashable, ...] | None
Start: TypeAlias = Hashable | ArrayLike  # a state, or a distribution over the states
States: TypeAlias = Hashable | Iterable[Hashable]  # one, several, or a mask
SamplingName: TypeAlias = Literal["markov", "iid", "synchronous"]
FilePath: TypeAlias = str | os.PathLike[str]
