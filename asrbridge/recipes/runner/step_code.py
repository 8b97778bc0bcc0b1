"""Fingerprint the code of a step: asrbridge's source, and a user's modules."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType

import asrbridge
from asrbridge.core.manifest import compute_digest

_PACKAGE_DIRECTORY = Path(asrbridge.__file__).parent


@cache
def fingerprint_package() -> str:
    """Hash the package's modules and bundled data."""
    digest = hashlib.sha256()
    for parent, directories, names in _PACKAGE_DIRECTORY.walk():
        directories[:] = sorted(set(directories) - {"__pycache__"})
        for name in sorted(name for name in names if not name.startswith(".")):
            content = (parent / name).read_bytes()
            digest.update(f"{name} {len(content)}".encode())
            digest.update(content)
    return digest.hexdigest()


def is_builtin_step(function: Callable[..., object]) -> bool:
    return function.__module__.partition(".")[0] == asrbridge.__name__


def describe_code(function: Callable[..., object]) -> list[object]:
    """Return the name and, for a user's function, digests of its file and local imports."""
    parts: list[object] = [function.__module__, function.__qualname__]
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code and not is_builtin_step(function):
        path = Path(code.co_filename).absolute()
        # A function from an interactive session has bytecode and no file.
        parts += [_describe_constant(code), *map(compute_digest, _find_modules(path))]
    return parts


def _describe_constant(value: object) -> object:
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, *map(_describe_constant, value.co_consts)]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _find_modules(path: Path) -> list[Path]:
    """Return `path` and, transitively, the modules that it imports from its own directory tree."""
    root = next(parent for parent in path.parents if not (parent / "__init__.py").is_file())
    modules = [path] if path.is_file() else []
    for module in modules:
        for imported in _list_imports(module, root):
            candidates = imported.parent / f"{imported.name}.py", imported / "__init__.py"
            modules += [file for file in candidates if file.is_file() and file not in modules]
    return modules


def _list_imports(module: Path, root: Path) -> Iterator[Path]:
    """Yield where each imported module and its parent packages would be, without a suffix."""
    with suppress(SyntaxError, ValueError, IndexError):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, prefix = getattr(node, "level", 0), getattr(node, "module", None) or ""
                for alias in node.names:
                    name = Path(*prefix.split("."), *alias.name.split("."))
                    base = module.parents[level - 1] if level else root
                    if level or name.parts[0] != asrbridge.__name__:
                        yield from (base / part for part in (name, *name.parents[:-1]))
