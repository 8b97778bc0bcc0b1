"""Lazy kernels and their disk cache, in fresh processes."""

import os
import subprocess
import sys

import pytest

_MODULE = """
import numpy as np
from asrbridge.core.kernels import kernel

@kernel
def square(value):
    return value * value

@kernel
def sum_squares(count):
    squares = np.empty(count)
    for index in range(count):
        squares[index] = square(index)
    return np.dot(squares, np.ones(count))
"""
_SCRIPT = """
import sys, loops
assert "numba" not in sys.modules
print(loops.sum_squares(4), bool({"numba.np.arraymath", "scipy.linalg"} & {*sys.modules}))
from scipy.linalg import cython_blas, det
assert det([[2.0]]) == 2
"""


@pytest.fixture
def start_script(tmp_path):
    (tmp_path / "loops.py").write_text(_MODULE)
    environment = os.environ | {"ASRBRIDGE_QUIET_COMPILE": "", "XDG_CACHE_HOME": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda: subprocess.Popen(
        [sys.executable, "-c", _SCRIPT], cwd=tmp_path, env=environment, text=True, **pipes
    )


def test_one_process_compiles_and_reports_and_the_others_skip_the_compiler(start_script):
    processes = [start_script(), start_script()]
    loaded, (stdout, stderr) = sorted(process.communicate() for process in processes)
    assert loaded == ("14.0 False\n", "")
    assert stdout == "14.0 True\n"
    notice, *progress = stderr.splitlines()
    assert notice.startswith("Compiling kernels on first use.")
    assert progress == ["compiling loops"]
