"""Array type names, and the decorator that compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[np.void]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with numba and cache on disk.

    Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning. numba notices a change
    only in a function's own file, so compiled code calls only compiled code of the same module.
    """
    loop = numba.njit(
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz"},
        forceinline=True,  # Else fresh and cached callers may reach differently optimised copies, and differ in a bit.
    )(function)
    with suppress(RuntimeError):  # Neither the install nor the home folder is writable: compile at every start.
        loop.enable_caching()
    return cast(Function, loop)
