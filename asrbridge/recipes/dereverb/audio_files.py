"""The paths and formats of dereverberated and separated recordings."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asrbridge.core.arguments import to_list
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.files import COMPRESSED_SUFFIXES, PathLike, write_lines
from asrbridge.core.outputs import PARTIAL_PREFIX, OutputDirectory, atomic_path, derive_outputs
from asrbridge.core.protection import register_inputs
from asrbridge.formats.audio.decoding import FULL_SCALE
from asrbridge.formats.audio.reader import read_audio_info, read_channel_blocks
from asrbridge.formats.audio_copy import select_output_encoding, write_blocks
from asrbridge.formats.catalog.audio import PYAV_FORMATS, is_pyav_file
from asrbridge.formats.kaldi import data_directory
from asrbridge.formats.transcript.directories import escape_file_name
from asrbridge.recipes.features.chunks import AudioSource
from asrbridge.recipes.fingerprints import compute_fingerprint

LOSSLESS_SUFFIX = ".rf64"
"""WAV with no limit on its length."""


def get_output_paths(
    corpus: Corpus, directory: Path, roots: Sequence[PathLike] = ()
) -> dict[str, Path]:
    """Return each recording's output path: its file name, or its path relative to a root.

    Pipe commands, and files whose names would collide, are named by recording id.
    """
    relative_paths = {
        name: _get_relative_output_path(recording, to_list(roots))
        for name, recording in corpus.recordings.items()
    }
    path_counts = Counter(str(path).casefold() for path in relative_paths.values())
    return {
        name: directory
        / (path if path_counts[str(path).casefold()] == 1 else escape_file_name(name) + path.suffix)
        for name, path in relative_paths.items()
    }


def check_outputs(
    corpus: Corpus, directory: Path, paths: Mapping[str, Sequence[Path]], overwrite: bool
) -> dict[str, OutputDirectory]:
    """Raise unless each recording's `paths` may be written, and return where each is recorded.

    Without `overwrite`, an output replaces only an earlier output for the same recording.
    """
    register_inputs(corpus.files)
    directories = {}
    for name, recording in corpus.recordings.items():
        source = str(recording.command or (recording.path and recording.path.resolve()))
        directories[name] = OutputDirectory(directory, compute_fingerprint(source), overwrite)
        directories[name].check_paths(paths[name])
    return {name: replace(d, path=directory.absolute()) for name, d in directories.items()}


def read_unclipped_blocks(audio: AudioSource) -> Iterator[Floats]:
    """Return `[time, channel]` blocks, attenuating float audio that exceeds full scale."""

    def read_blocks() -> Iterator[Floats]:
        return read_channel_blocks(audio.recording, allow_pipes=audio.allow_pipes)

    encoding = read_audio_info(audio.recording, allow_pipes=audio.allow_pipes).encoding
    if encoding not in ("FLOAT", "DOUBLE"):
        return read_blocks()
    peak = max([FULL_SCALE, *(float(abs(block).max(initial=0)) for block in read_blocks())])
    return (block * (FULL_SCALE / peak) for block in read_blocks())


def write_in_source_format(
    audio: AudioSource, blocks: Iterable[Floats], path: PathLike, n_channels: int
) -> None:
    """Write `blocks` at the source's rate and in its format, or as WAV if that is not writable.

    A `path` that ends in `LOSSLESS_SUFFIX` avoids encoding MP3 or Ogg audio a second time.
    """
    info = read_audio_info(audio.recording, allow_pipes=audio.allow_pipes)
    is_writable = not audio.recording.command and info.container.lower() not in PYAV_FORMATS
    container = info.container if is_writable else "WAV"
    if Path(path).suffix == LOSSLESS_SUFFIX:
        container = "RF64"
    encoding = select_output_encoding(container, info.encoding)
    write_blocks(
        audio.mute_excluded(blocks, info.rate), path, info.rate, n_channels, container, encoding
    )


def check_tables(directory: Path) -> None:
    """Raise if `write_tables` would replace or contradict a table that it did not write."""
    OutputDirectory(directory).check_paths(directory / name for name in data_directory.TABLE_NAMES)


def write_tables(corpus: Corpus, output_directory: Path) -> None:
    """Write Kaldi data directory tables next to the processed audio."""
    check_tables(output_directory)
    with tempfile.TemporaryDirectory(
        prefix=PARTIAL_PREFIX, dir=output_directory
    ) as temporary_directory:
        data_directory.write_data_directory(
            corpus, Path(temporary_directory), allow_lossy=True, keep_ids=True
        )
        paths = {r.id: r.path.absolute() for r in corpus.recordings.values() if r.path}
        if not Path(temporary_directory, "segments").exists():
            paths = {segment.id: paths[segment.recording] for segment in corpus.segments}
        # Plain paths, as the writer's sox pipes for FLAC would change the format in a next step.
        write_lines(
            Path(temporary_directory, "wav.scp"),
            (f"{name} {paths[name]}" for name in sorted(paths)),
        )
        with derive_outputs(directory := OutputDirectory(output_directory)):
            for name in data_directory.TABLE_NAMES:
                if Path(temporary_directory, name).exists():
                    with atomic_path(output_directory / name) as temporary:
                        Path(temporary_directory, name).replace(temporary)
                else:
                    directory.remove_files([output_directory / name])


def _get_relative_output_path(recording: Recording, roots: Sequence[PathLike]) -> Path:
    if recording.command or not recording.path:
        return Path(f"{escape_file_name(recording.id)}.wav")
    path = recording.path
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = path.with_suffix("")
    if is_pyav_file(recording.path):
        path = path.with_suffix(".wav")
    relative_paths = (path.relative_to(root) for root in roots if Path(root) in path.parents)
    return next(
        (relative_path for relative_path in relative_paths if ".." not in relative_path.parts),
        Path(path.name),
    )
