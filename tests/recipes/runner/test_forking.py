"""A forked worker behaves as a spawned one does."""

import subprocess
import sys

import pytest

_SCRIPT = """
import os, sys, tempfile, threading
from pathlib import Path
from asrbridge import Runner
from asrbridge.core import forking, protection

def describe_worker():
    global directory
    directory = tempfile.TemporaryDirectory(dir=".")
    return "wave" in sys.modules, protection._operation.get() is None

import wave
forking.allow_fork()
if sys.argv[1] == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
with protection.protect_inputs(), tempfile.TemporaryDirectory(dir=".") as own_directory:
    with Runner(None, 1) as runner:
        print(*runner.map("stage", describe_worker, {0: ()}).results[0].load())
    assert os.listdir() == [Path(own_directory).name]
"""


@pytest.mark.parametrize(("mode", "is_forked"), [("alone", True), ("thread", False)])
def test_only_a_single_threaded_program_forks(tmp_path, monkeypatch, mode, is_forked):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    stdout = subprocess.check_output([sys.executable, "-c", _SCRIPT, mode], cwd=tmp_path, text=True)
    assert stdout.split() == [str(is_forked and sys.platform == "linux"), "True"]
