"""After any fault, a rerun produces the same outputs as a fault-free run."""

import os
import resource
import signal
from functools import partial

import psutil
import pytest

from asrbridge.core.errors import InputError
from asrbridge.formats import registry


def find_worker_process(process):
    children = psutil.Process(process.pid).children()
    return next(child for child in children if "resource_tracker" not in " ".join(child.cmdline()))


def test_run_resumes_after_kill_in_each_stage(job, tmp_path):
    stages = ("language", "search-graph", "features", "pass-1", "adaptation-1", "pass-3", "pass-5")
    for pattern in (*(f"steps/{stage}" for stage in stages), "final.*"):
        process = job.start(tmp_path, "-j", 1)
        job.wait_for_file(process, tmp_path, pattern)
        process.kill()
        process.communicate()
        assert job.read_outputs(tmp_path).items() <= job.expected_outputs.items()
    assert "pass 2: 3 reused" in job.run_to_completion(tmp_path)
    assert job.read_outputs(tmp_path) == job.expected_outputs
    assert not [path for path in tmp_path.glob("steps/*/.partial-*") if path.is_file()]


def test_worker_crash_does_not_change_output(job, tmp_path):
    process = job.start(tmp_path, "-j", 1)
    job.wait_for_file(process, tmp_path, "steps/pass-1/*.npz")
    find_worker_process(process).send_signal(signal.SIGSEGV)
    job.wait_for_exit(process)
    assert job.read_outputs(tmp_path) == job.expected_outputs


def test_engine_timeout_fails_recording_and_rerun_recovers(job, tmp_path):
    process = job.start(tmp_path, "-j", 1, env=os.environ | {"ASRBRIDGE_TIMEOUT": "4"})
    job.wait_for_file(process, tmp_path, "steps/pass-1/*.npz")
    find_worker_process(process).suspend()
    assert "did nothing for 4 s" in job.wait_for_exit(process, status=1)
    assert len((tmp_path / "final.txt").read_text().splitlines()) == 2
    job.run_to_completion(tmp_path)
    assert job.read_outputs(tmp_path) == job.expected_outputs


def test_run_resumes_after_write_failure(job, tmp_path):
    for max_bytes in (2_000, 200_000):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
        assert "File too large" in job.run_to_completion(
            tmp_path, "-j", 1, status=1, preexec_fn=limit
        )
        assert not job.read_outputs(tmp_path)
    job.run_to_completion(tmp_path)
    assert job.read_outputs(tmp_path) == job.expected_outputs


def test_concurrent_run_waits_for_directory_lock(job, tmp_path):
    first = job.start(tmp_path, "-j", 2)
    job.wait_for_file(first, tmp_path, "steps/language")
    first.send_signal(signal.SIGSTOP)
    second = job.start(tmp_path)
    assert "another run is using" in second.stderr.readline()
    first.send_signal(signal.SIGCONT)
    job.wait_for_exit(first)
    assert "pass 5: 3 reused" in job.wait_for_exit(second)
    assert job.read_outputs(tmp_path) == job.expected_outputs


@pytest.mark.parametrize("name", ["copy.wav", "copy.flac", "copy.sph"])
@pytest.mark.parametrize("missing_bytes", [5, 10_000])
def test_failed_audio_write_preserves_existing_file(voice_wav, tmp_path, name, missing_bytes):
    recording, copy = registry.read(voice_wav, "audio"), tmp_path / name
    registry.write(recording, copy, "audio")
    expected = copy.read_bytes()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected) - missing_bytes, before[1]))
    try:
        with pytest.raises(InputError, match=f"{name}: could not be written whole"):
            registry.write(recording, copy, "audio")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert copy.read_bytes() == expected
