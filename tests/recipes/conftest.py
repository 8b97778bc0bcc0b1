"""A small `transcribe` job, to compare runs with injected faults against a fault-free run."""

import subprocess
import sys
import time

import pytest
import soundfile

from asrbridge.formats import registry
from asrbridge.ngram.kneser_ney import build
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path
from tests import demo


class Job:
    def __init__(self, directory):
        self.directory = directory
        (directory / "clips").mkdir()
        for name, span in {"a": (0, 4.6), "b": (4.6, 11), "c": (11, 17)}.items():
            soundfile.write(directory / f"clips/{name}.wav", demo.read_samples(*span), demo.RATE)
        registry.write(build([demo.TEXT], order=3), directory / "story.arpa", "lm")
        (directory / "story.dic").write_text(filter_dictionary(set(demo.TEXT.split())))
        self.run_to_completion(directory / "clean", "-j", 1)
        self.expected_outputs = self.read_outputs(directory / "clean")

    def start(self, run, *options, **settings):
        files = "clips", "--lm", "story.arpa", "--dict", "story.dic"
        command = [sys.executable, "-m", "asrbridge", "transcribe", *files, "-o", run, *options]
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.directory,
            stderr=subprocess.PIPE,
            text=True,
            **settings,
        )

    def run_to_completion(self, run, *options, status=0, **settings):
        return self.wait_for_exit(self.start(run, *options, **settings), status)

    @staticmethod
    def wait_for_exit(process, status=0):
        _, output = process.communicate(timeout=300)
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    @staticmethod
    def wait_for_file(process, run, pattern):
        while not any(run.glob(pattern)):
            assert process.poll() is None or any(run.glob(pattern)), process.stderr.read()
            time.sleep(0.002)

    @staticmethod
    def read_outputs(run):
        """Return the output files' contents, except the two that contain timings."""
        files = [*run.glob("final.*"), *run.glob("pass*"), *run.glob("words.*")]
        return {file.name: file.read_bytes() for file in files if file.is_file()}


def filter_dictionary(words):
    lines = get_bundled_model_path("cmudict-en-us.dict").read_text().splitlines(keepends=True)
    return "".join(line for line in lines if line.split()[0].partition("(")[0] in words)


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))
