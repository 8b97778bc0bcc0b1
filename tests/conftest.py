import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import settings

from asrbridge.cli.main import TRACEBACK_VARIABLE, main
from asrbridge.wrappers import programs
from asrbridge.wrappers.programs import find_program, run_program
from tests.paths import REPOSITORY_ROOT

SHARED_DATA = REPOSITORY_ROOT.parent / "shared" / "data"

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"  # Over 24 days overflows httpcore2's connect.
os.environ[TRACEBACK_VARIABLE] = "1"
os.environ["ASRBRIDGE_QUIET_COMPILE"] = "1"  # Whether a test compiles depends on test order.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--plain",
        action="store_true",
        help="hide ../shared/data and the engines that are installed outside the PATH",
    )
    parser.addoption("--save-skipped", metavar="FILE", help="write the ids of the skipped tests")
    parser.addoption("--select-from", metavar="FILE", help="run only the tests with these ids")


def pytest_configure(config):
    if config.getoption("--plain"):
        programs._DEBIAN_DIRECTORIES = ()
        os.environ.pop("KALDI_ROOT", None)
        os.environ["XDG_DATA_HOME"] = os.devnull


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("--select-from"):
        selected = set(Path(path).read_text().splitlines())
        items[:] = [item for item in items if {item.nodeid, item.location[0]} & selected]


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--save-skipped"):
        reports = terminalreporter.stats.get("skipped", [])
        Path(path).write_text("".join(f"{report.nodeid}\n" for report in reports))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With ASRBRIDGE_REQUIRE_ENGINES set, any skip is a failure."""
    report = yield
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("ASRBRIDGE_REQUIRE_ENGINES"):
        report.outcome = "failed"
        report.longrepr = f"ASRBRIDGE_REQUIRE_ENGINES is set. {report.longrepr[-1]}"
    return report


pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture(scope="session")
def data(pytestconfig):
    """The public test data, which is read in place and never committed."""
    if pytestconfig.getoption("--plain") or not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def voice():
    """Return 1.5 s of amplitude-modulated harmonics in noise, as 16-bit samples at 16 kHz."""
    time = np.arange(24_037) / 16_000
    harmonics = sum(np.sin(2 * np.pi * 130 * k * (time + 0.1 * time**2)) / k for k in range(1, 25))
    noise = np.random.default_rng(0).normal(40, 30, len(time))
    return np.rint(5000 * harmonics * np.sin(5 * time) ** 4 + noise).astype(np.int16)


@pytest.fixture
def voice_wav(voice, tmp_path):
    soundfile.write(tmp_path / "voice.wav", voice, 16_000)
    return tmp_path / "voice.wav"


@pytest.fixture(scope="session")
def skip_missing():
    """Return a function that skips the test, given the name of an absent program or package."""

    def skip_test(name):
        pytest.skip(f"{name} is not installed")

    return skip_test


@pytest.fixture(scope="session")
def program(require_programs):
    """Run an external program and return its standard output as text. Skips if it is absent."""

    def run_external_program(name, *arguments, **options):
        require_programs(name)
        return run_program(name, *arguments, **options).stdout.decode(errors="replace")

    return run_external_program


@pytest.fixture(scope="session")
def require_programs(skip_missing):
    """Return a function that skips the test unless all the named programs are installed."""

    def check_programs(*names):
        for name in names:
            if find_program(name) is None:
                skip_missing(name)

    return check_programs


@pytest.fixture(scope="session")
def cli():
    """Run `asrbridge` with these arguments and check its exit status. A traceback fails."""

    def run_cli(*arguments, status=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_cli


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
