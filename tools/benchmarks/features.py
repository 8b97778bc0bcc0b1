"""`features` against `compute-mfcc-feats` and `sphinx_fe`, and `convert` against `copy-feats`."""

import filecmp
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path

import pocketsphinx

from asrbridge.acoustic.frontend import static_features
from asrbridge.core.features import Features
from asrbridge.core.files import write_lines
from asrbridge.formats import registry
from asrbridge.formats.audio import audio_duration, read_audio
from asrbridge.formats.audio_copy import write_samples
from asrbridge.formats.kaldi.conf import read_kaldi_conf
from asrbridge.wrappers.programs import require_program
from benchmarks import ASRBRIDGE, Row, time_call, time_command

RATE = 16000
REPEATS = 8
"""How often the large job lists each recording."""
ARCHIVE_COPIES = 30


def run(data: Path, scratch: Path) -> Iterator[Row]:
    (scratch / "wav").mkdir()
    for file in (data / "speech/librispeech/eval").rglob("*.flac"):
        write_samples(read_audio(file, RATE), RATE, scratch / "wav" / f"{file.stem}.wav")
    files = sorted((scratch / "wav").iterdir())
    yield _benchmark_kaldi(files[:1], "--dither=0", scratch)
    yield _benchmark_kaldi(files * REPEATS, "--dither=1", scratch)
    yield _benchmark_kaldi(files, "--dither=0", scratch)
    yield (large := _benchmark_kaldi(files * REPEATS, "--dither=0", scratch))
    yield _benchmark_python_api(files * REPEATS, large, scratch)
    yield _benchmark_copy(scratch)
    yield _benchmark_sphinx(files, scratch)


def _benchmark_kaldi(files: list[Path], option: str, scratch: Path) -> Row:
    write_lines(scratch / "data/wav.scp", (f"u{n:06} {file}" for n, file in enumerate(files)))
    write_lines(scratch / "mfcc.conf", [option])
    program = require_program("compute-mfcc-feats")
    peer = time_command(
        program, "--config=mfcc.conf", "scp:data/wav.scp", "ark:peer.ark", cwd=scratch
    )
    command = *ASRBRIDGE, "features", "data", "-o", "ours.ark", "-C", "mfcc.conf", "--jobs", 1
    if len(files) == 1:
        time_command(*command, cwd=scratch)  # Compiles the kernels.
    timing = time_command(*command, cwd=scratch)
    archives = (registry.read(scratch / name) for name in ("ours.ark", "peer.ark"))
    quality = _format_max_difference(*archives) if option == "--dither=0" else ""
    return Row(
        f"MFCC, {_format_duration(files)}, `{option}`", program.name, peer.cpu, timing.cpu, quality
    )


def _benchmark_python_api(files: list[Path], command_row: Row, scratch: Path) -> Row:
    front_end = read_kaldi_conf(scratch / "mfcc.conf")

    def count_frames(paths: list[Path]) -> int:
        return sum(len(static_features(read_audio(file, RATE), front_end)) for file in paths)

    count_frames(files[:1])
    timing = time_call(lambda: count_frames(files))
    return Row("the same, from Python", command_row.peer, command_row.peer_seconds, timing.cpu)


def _benchmark_copy(scratch: Path) -> Row:
    archive = (scratch / "peer.ark").read_bytes()
    with (scratch / "peer.ark").open("ab") as stream:
        stream.writelines([archive] * (ARCHIVE_COPIES - 1))
    peer = time_command(require_program("copy-feats"), "ark:peer.ark", "ark:a.ark", cwd=scratch)
    timing = time_command(*ASRBRIDGE, "convert", "peer.ark", "b.ark", cwd=scratch)
    is_identical = filecmp.cmp(scratch / "a.ark", scratch / "b.ark", shallow=False)
    return Row(
        f"copy {ARCHIVE_COPIES} times that archive",
        "copy-feats",
        peer.cpu,
        timing.cpu,
        "identical" if is_identical else "differs",
    )


def _benchmark_sphinx(files: list[Path], scratch: Path) -> Row:
    params = pocketsphinx.get_model_path("en-us/en-us/feat.params")
    for repeat, file in product(range(1, REPEATS), files):
        file.with_stem(f"{file.stem}-{repeat}").symlink_to(file)
    files = sorted((scratch / "wav").iterdir())
    write_lines(scratch / "ids", (file.stem for file in files))
    options = {"-argfile": params, "-c": "ids", "-di": "wav", "-ei": "wav", "-do": "peer"}
    options |= {"-eo": "mfc", "-mswav": "yes", "-remove_silence": "no"}
    (scratch / "peer").mkdir()
    peer = time_command(require_program("sphinx_fe"), *chain(*options.items()), cwd=scratch)
    command = *ASRBRIDGE, "features", "-C", params, "--jobs", 1
    time_command(*command, files[0], "-o", "warm.mfc", cwd=scratch)
    timing = time_command(*command, "wav", "-o", "ours", cwd=scratch)
    quality = _format_max_difference(
        *(registry.read(scratch / n, dimension=13) for n in ("ours", "peer"))
    )
    return Row(
        f"Sphinx MFCC, {_format_duration(files)}", "sphinx_fe", peer.cpu, timing.cpu, quality
    )


def _format_max_difference(actual: Iterable[Features], expected: Iterable[Features]) -> str:
    max_difference = max(
        abs(a.values - b.values).max() for a, b in zip(actual, expected, strict=True)
    )
    return f"within {max_difference:.1e}"


def _format_duration(files: list[Path]) -> str:
    seconds = sum(map(audio_duration, files))
    return f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 3600:.1f} h"
