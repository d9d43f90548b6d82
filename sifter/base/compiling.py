"""Compile a loop with numba, which is loaded only when a loop first runs: half the commands run none."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Decorates a function at the top level of its module. The compiled code is cached on disk.

    Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning. numba notices a change
    only in a function's own file, so compiled code calls only compiled code of the same module.
    """
    return cast(Function, _Loop(function))


class _Loop:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: object) -> object:
        return self._dispatcher(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        import numba.extending

        typeof = numba.extending.typeof_impl  # numba asks this for a type when one loop calls another.
        typeof.register(_Loop, lambda loop, context: typeof(loop._dispatcher, context))
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            fastmath={"reassoc", "contract", "nsz"},
            forceinline=True,  # Without this, freshly compiled code and cached code can give different bits.
        )(self._function)
        with suppress(RuntimeError):  # Neither the install nor the home folder is writable: compile at every start.
            dispatcher.enable_caching()
        self._function.__globals__[self._function.__name__] = dispatcher  # Later calls go straight to it.
        return dispatcher
