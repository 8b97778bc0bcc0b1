import os
import subprocess
import sys
import tempfile

import pytest

from asrbridge.core.cache import get_cache_directory

KERNEL_SCRIPT = """
from asrbridge.core.kernels import kernel

@kernel
def add_one(value):
    return value + 1

print(add_one(1), sum(add_one._dispatcher.stats.cache_hits.values()))
"""


@pytest.fixture
def private_directory(tmp_path, monkeypatch):
    """The fallback for a home directory in which not even root can create anything."""
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / f"asrbridge-cache-{os.getuid()}"


def test_unwritable_home_uses_private_directory(private_directory):
    assert get_cache_directory() == private_directory
    assert private_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("is_link", [False, True])
def test_directory_that_others_could_control_is_not_used(private_directory, tmp_path, is_link):
    (prepared := tmp_path / "target" if is_link else private_directory).mkdir()
    prepared.chmod(0o700 if is_link else 0o777)
    if is_link:
        private_directory.symlink_to(prepared)
    assert get_cache_directory().resolve() != prepared.resolve()
    assert get_cache_directory().stat().st_mode & 0o777 == 0o700


def test_kernel_is_cached_when_source_and_home_are_unwritable(private_directory, tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL_SCRIPT)
    (tmp_path / "__pycache__").touch()
    printed = [subprocess.check_output([sys.executable, script], text=True) for _ in range(2)]
    assert printed == ["2 0\n", "2 1\n"]
    assert list(private_directory.rglob("*.nbc"))
