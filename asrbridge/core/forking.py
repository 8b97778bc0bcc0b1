"""Decide whether a worker may be forked, which saves it half a second of imports."""

import os
import sys
from pathlib import Path

_is_allowed = False


def allow_fork() -> None:
    """Allow one fork. Only the `asrbridge` program calls this, as it knows its process's state."""
    global _is_allowed
    _is_allowed = sys.platform == "linux" and sys.stdout is sys.__stdout__


def claim_fork() -> bool:
    """Return True at most once, if a forked worker would compute exactly as a spawned one does.

    That needs a process with no other thread, whose numerical libraries will start none.
    """
    global _is_allowed
    was_allowed, _is_allowed = _is_allowed, False
    return (
        was_allowed
        and os.environ.get("OPENBLAS_NUM_THREADS") == "1"
        and "torch" not in sys.modules
        and len(list(Path("/proc/self/task").glob("*"))) == 1
    )
