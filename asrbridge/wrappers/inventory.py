"""Report which engines and optional packages are installed, and how to install the others."""

import platform
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib import metadata

from asrbridge import __version__
from asrbridge.core.extras import format_install_command
from asrbridge.wrappers.optional import OPTIONAL_ENGINES, OptionalEngine
from asrbridge.wrappers.programs import build_environment, find_program


@dataclass(frozen=True, slots=True)
class DependencyStatus:
    name: str
    purpose: str
    found: str | None
    """The installed version or directory, or None if the dependency is missing or incomplete."""
    remedy: str
    required: bool = False


_EXTRAS = (
    ("kaldiio", "kaldiio", "writing compressed Kaldi features (evaluation-only licence)"),
    ("pynini", "openfst", "binary OpenFst files"),
    ("dask-jobqueue", "cluster", "--cluster"),
    ("piper-tts", "piper", "natural voices for speak and rephrase"),
    ("onnx", "neural", "CTC models and neural LMs from Hugging Face"),
    ("transformers", "translate", "translate --model"),
)
"""(package, the extra that installs it, purpose) for each optional package."""
_LIBRARIES = ("pocketsphinx", "numpy", "numba", "scipy", "soundfile", "soxr", "av")
_VERSION_PROBES = {
    # Kaldi has no --version option, but its error message contains the version.
    "kaldi": ("latgen-faster-mapped", r"\[(\d[^\]]*)\]"),
    "sox": ("sox", r"v(\d\S*)"),
}


@cache
def get_versions(engines: tuple[str, ...] = tuple(_VERSION_PROBES)) -> dict[str, str]:
    """Return the versions of Python, of `_LIBRARIES` and of the installed `engines`."""
    versions = {"asrbridge": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    for name, (program, pattern) in _VERSION_PROBES.items():
        if name in engines and (path := find_program(program)):
            process = subprocess.run(
                [path, "--version"], env=build_environment(), capture_output=True
            )
            version_match = re.search(
                pattern, (process.stdout + process.stderr).decode(errors="replace")
            )
            versions[name] = version_match[1] if version_match else "unknown"
    return versions


def check_dependencies() -> list[DependencyStatus]:
    purpose, remedy = "the default decoder, with a US English model", "pip install pocketsphinx"
    return [
        DependencyStatus(
            "pocketsphinx", purpose, _get_package_version("pocketsphinx"), remedy, required=True
        ),
        *(
            DependencyStatus(
                name, extra_purpose, _get_package_version(name), format_install_command(extra)
            )
            for name, extra, extra_purpose in _EXTRAS
        ),
        *map(_check_engine, OPTIONAL_ENGINES),
    ]


def _get_package_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _check_engine(engine: OptionalEngine) -> DependencyStatus:
    paths = {program: find_program(program) for program in engine.programs}
    missing_programs = [program for program, path in paths.items() if not path]
    remedy = engine.install_hint
    if 0 < len(missing_programs) < len(paths):
        remedy += f"  # {', '.join(missing_programs)} not found"
    first_path = paths[engine.programs[0]]
    return DependencyStatus(
        engine.name,
        engine.purpose,
        str(first_path.parent) if first_path and not missing_programs else None,
        remedy,
    )
