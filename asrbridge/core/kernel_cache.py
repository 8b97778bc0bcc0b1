"""Numba's disk cache, with faster loading, one compilation among processes, and progress lines.

This is the only module that uses Numba's internals.
"""

import fcntl
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import numba
import scipy
from numba.core import caching, environment
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from asrbridge.core.cache import get_cache_directory

QUIET_VARIABLE = "ASRBRIDGE_QUIET_COMPILE"
_BLAS_MODULE = "scipy.linalg.cython_blas"
_NOTICE = "Compiling kernels on first use. This takes up to a minute, and later runs reuse them."
_NOTICE_INTERVAL_SECONDS = 600

_compilations: list[ExitStack] = []
"""The file locks of each kernel that is being loaded or compiled, outermost first."""


def create_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Return the cached Numba dispatcher of `function`. `options` are those of `numba.njit`."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # Numba can write neither beside the source nor in the home directory.
        numba.config.CACHE_DIR = str(get_cache_directory() / "kernels")  # type: ignore[attr-defined]
        dispatcher._cache = _KernelCache(function)
    dispatcher.compile = partial(_track_compilation, dispatcher.compile)
    return dispatcher


def _track_compilation(compile_signature: Callable[[Any], Any], signature: Any) -> Any:
    with global_compiler_lock, ExitStack() as locks:
        _compilations.append(locks)
        locks.callback(_compilations.pop)
        return compile_signature(signature)


class _KernelCache(caching.FunctionCache):
    """Loads machine code without importing Numba's compiler, which takes half a second."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._load_data = self._read_overload  # type: ignore[method-assign]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        if (overload := self._load_overload(sig, target_context)) or len(_compilations) > 1:
            return overload  # Only the outermost kernel takes a lock, so none can deadlock.
        with suppress(OSError):  # Some cluster file systems are mounted without locks.
            source = Path(self._py_func.__code__.co_filename)
            fcntl.flock(_compilations[0].enter_context(source.open("rb")), fcntl.LOCK_EX)
        overload = self._load_overload(sig, target_context)  # From the lock's previous holder.
        if not overload and not os.environ.get(QUIET_VARIABLE):
            _report_compilation(self._py_func.__module__)
        return overload

    def _read_overload(self, name: str) -> Any:
        with Path(self.cache_path, name).open("rb") as stream:
            data = _OverloadUnpickler(stream).load()
        object_code = data[0][2][0]
        if b"_numba_hashsecret" in object_code:  # Importing this module defines those symbols.
            from numba.cpython import hashing  # noqa: F401
        if b"numba_xx" in object_code:  # A BLAS routine, such as numba_xxgemm.
            _import_blas()
        return data


def _import_blas() -> None:
    """Import the BLAS bindings that Numba calls, without the 0.2 s that `scipy.linalg` takes."""
    directories = [str(Path(scipy.__file__).with_name("linalg"))]
    spec = PathFinder.find_spec(_BLAS_MODULE, directories)
    if _BLAS_MODULE not in sys.modules and spec and spec.loader:
        sys.modules[_BLAS_MODULE] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


class _OverloadUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (environment.__name__, "_rebuild_env"):
            return _rebuild_environment
        return super().find_class(module, name)


def _rebuild_environment(module_name: str, constants: list[Any], name: str) -> Any:
    """Rebuild an environment without importing its module: nopython code reads no globals."""
    if (result := environment.lookup_environment(name)) is None:
        result = environment.Environment({"__name__": module_name})
        result.consts[:], result.env_name = constants, name
        environment.Environment._memo[name] = result
    return result


@cache
def _report_compilation(module_name: str) -> None:
    """Write to standard error. A marker file stops the workers from repeating `_NOTICE`."""
    marker, text = get_cache_directory() / "compiling", f"compiling {module_name}\n"
    with suppress(OSError):
        if not marker.exists() or time.time() - marker.stat().st_mtime > _NOTICE_INTERVAL_SECONDS:
            text = f"{_NOTICE}\n{text}"
        marker.touch()
        os.write(2, text.encode())
