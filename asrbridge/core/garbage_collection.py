"""Garbage collector settings for code that allocates many small objects."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would rescan a growing table repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def raise_collection_thresholds() -> None:
    """Collect less often in our own processes: imports and parsers create few cycles."""
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)  # The collections at exit would scan every imported module.
