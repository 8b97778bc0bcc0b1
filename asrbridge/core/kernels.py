"""Decorators for loops that Numba compiles once and caches on disk.

Numba is imported when the first kernel is called, so a process that calls none never loads it.
It rebuilds a kernel only when its own file changes. After editing one that other files call, run
`make clean-kernels`.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, cast


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with strict IEEE arithmetic."""
    return cast(Function, _LazyKernel(function))


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with reassociation allowed, so that sums vectorize. Infinities are preserved.

    Calls from other kernels are inlined. Otherwise each caller holds a differently rounded copy
    under one symbol, and results depend on which kernel a process compiles or loads first.
    """
    flags = {"reassoc", "contract", "arcp", "nsz", "nnan"}
    return cast(Function, _LazyKernel(function, fastmath=flags, forceinline=True))


class _LazyKernel:
    """A proxy that creates its Numba dispatcher on first use, from Python or another kernel."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        return self._dispatcher._numba_type_

    @cached_property
    def _dispatcher(self) -> Any:
        from asrbridge.core.kernel_cache import create_dispatcher

        return create_dispatcher(self._function, **self._options)
