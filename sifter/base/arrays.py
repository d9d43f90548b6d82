"""Names for the types of arrays, and quick copies of arrays of records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Spectra = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[np.void]


def join_rows(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """`np.concatenate` for arrays of one type."""
    return np.concatenate([_as_bytes(array) for array in arrays]).view(arrays[0].dtype)


def take_rows(array: NDArray[Any], rows: list[int] | Ints | Bools) -> NDArray[Any]:
    """`array[rows]`"""
    return _as_bytes(array)[rows].view(array.dtype)


def _as_bytes(array: NDArray[Any]) -> NDArray[np.void]:
    """NumPy copies records one field at a time. As plain bytes they are copied several times faster."""
    return array.view(np.dtype((np.void, array.dtype.itemsize)))
