"""Kernels that are interpreted until the workload justifies Numba's 0.5 s of start-up time."""

import inspect
import sys
import time
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, cast

_MAX_INTERPRETED_SIZE = 40_000
"""The largest array size or integer argument with which a kernel is interpreted."""
_MAX_INTERPRETED_SECONDS = 0.1
"""The total CPU time for which a kernel is interpreted before it is compiled."""


def deferred_kernel[Function: Callable[..., Any]](
    *helpers: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Defer `core.kernels.kernel`, for a kernel that may call `helpers` and no other function.

    Interpreted array elements keep their dtype, so convert with `int` any that could overflow.
    """

    def decorate(function: Function) -> Function:
        compiled: Callable[..., Any] | None = None
        interpreted_seconds = 0.0

        @wraps(function)
        def dispatch(*arguments: Any) -> Any:
            nonlocal compiled, interpreted_seconds
            if not _should_interpret(arguments, interpreted_seconds):
                compiled = compiled or _compile_with_helpers(function, helpers)
                return compiled(*arguments)
            start_time = time.process_time()
            result = function(*arguments)
            interpreted_seconds += time.process_time() - start_time
            return result

        dispatch.helpers = helpers  # type: ignore[attr-defined]
        return cast(Function, dispatch)

    return decorate


def _should_interpret(arguments: tuple[Any, ...], interpreted_seconds: float) -> bool:
    return (
        "numba" not in sys.modules
        and interpreted_seconds < _MAX_INTERPRETED_SECONDS
        and is_small_workload(arguments)
    )


def is_small_workload(arguments: tuple[Any, ...]) -> bool:
    return (
        max(a if isinstance(a, int) else getattr(a, "size", 0) for a in arguments)
        <= _MAX_INTERPRETED_SIZE
    )


def _compile_with_helpers[Function: Callable[..., Any]](
    function: Function, helpers: tuple[Callable[..., Any], ...]
) -> Function:
    from asrbridge.core.kernels import kernel

    for helper in helpers:
        _register_helper(helper)
    return kernel(function)


@cache
def _register_helper(helper: Callable[..., Any]) -> None:
    """Let kernels call `helper`, which is a plain function or another deferred kernel."""
    from numba.extending import overload

    function = inspect.unwrap(helper)
    overload(helper, {"error_model": "numpy"}, strict=False)(lambda *arguments: function)
    for inner_helper in getattr(helper, "helpers", ()):
        _register_helper(inner_helper)
