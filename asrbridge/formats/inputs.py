"""Read the INPUT arguments of commands: audio files, directories of audio, and corpora."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from asrbridge.core.arguments import to_list
from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike, format_suffix
from asrbridge.core.outputs import OutputDirectory
from asrbridge.core.protection import is_earlier_output, register_inputs
from asrbridge.core.transcript import Segment
from asrbridge.formats import registry
from asrbridge.formats.audio.channels import apply_channel_choice
from asrbridge.formats.catalog.audio import VIDEO_SUFFIXES, has_audio_header
from asrbridge.formats.catalog.corpus import is_lhotse_directory
from asrbridge.formats.common.fields import derive_file_id, make_names_unique

_AUDIO_SUFFIXES = {suffix for known in registry.list_formats("audio") for suffix in known.suffixes}
CLIP_DIRECTORY = "report-audio"
"""The subdirectory of a run directory for the report's clips, which are not inputs."""
_log = logging.getLogger(__name__)


type CorpusLike = Corpus | PathLike | Iterable[PathLike]


def read_inputs(
    paths: CorpusLike,
    *,
    encoding: str = "utf-8",
    channel: int | str | None = None,
    allow_pipes: bool = False,
) -> Corpus:
    """Read audio files, directories and corpora as one corpus, without decoding any audio.

    An audio file becomes a recording and a segment whose id is its stem, with `_` for spaces.
    Files with the same stem get their directory's name as a prefix. A missing or corrupt file stays
    in the corpus, so that only its own segment fails when it is decoded.

    Args:
        paths: Audio files, directories of them, Kaldi data directories, file lists or manifests.
            A `Corpus` is returned unchanged, unless `channel` is given.
        encoding: The encoding of the corpus's tables.
        channel: A channel's number from 1 or its letter, `"mix"` for the average of all channels,
            or `"each"` for a segment per channel. With None, `transcribe`, `diarize` and `align`
            detect whether each channel has its own talker.
        allow_pipes: Run a shell command in `wav.scp` to count its channels for `"each"`.

    Returns:
        The recordings and their segments.

    Raises:
        InputError: A directory has no audio, a table is empty or malformed, or `channel` is
            invalid.

    Example:
        >>> [segment.id for segment in asrbridge.read_corpus("speech.wav").segments]
        ['speech']
    """
    if isinstance(paths, Corpus):
        return apply_channel_choice(paths, channel, allow_pipes)
    corpora: list[Corpus] = []
    files: list[Path] = []
    for path in _deduplicate_paths(map(Path, to_list(paths))):
        if _is_corpus(path):
            corpora.append(registry.read(path, "corpus", encoding=encoding))
            for message, cases in corpora[-1].problems.items():
                _log.warning("%s: %s: %s", path, message, format_truncated_list(cases))
            if not corpora[-1].segments:
                raise InputError("lists no utterances", path)
        elif not path.is_dir():
            files.append(path)
        elif audio_files := sorted(_find_audio_files(path)):
            files += audio_files
        else:
            raise InputError("contains neither audio files nor a wav.scp", path)
    corpus = _merge_corpora([*corpora, _build_corpus_from_files(_deduplicate_paths(files))])
    register_inputs(corpus.files)
    return apply_channel_choice(corpus, channel, allow_pipes)


def _deduplicate_paths(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.normpath(path.absolute()): path for path in paths}.values())


def _is_corpus(path: Path) -> bool:
    if path.is_dir():
        return (path / "wav.scp").is_file() or is_lhotse_directory(path)
    return format_suffix(path) in (
        ".fileids",
        ".scp",
        ".jsonl",
        ".json",
    ) and not _has_audio_signature(path)


def _find_audio_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield audio files recursively, except outputs of a run and links to `ancestors`."""
    try:
        paths = [
            path for path in directory.iterdir() if not path.name.startswith((".", "lost+found"))
        ]
    except OSError as error:
        raise InputError(f"cannot be listed: {error.strerror}", directory) from error
    ancestors = (*ancestors, directory.resolve())
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif not (
            path.name == CLIP_DIRECTORY
            or (path.name == "steps" and _is_run_directory(directory))
            or any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors)
        ):
            outputs = set(OutputDirectory(path).list_files() if is_earlier_output(path) else ())
            yield from (file for file in _find_audio_files(path, ancestors) if file not in outputs)
    videos = [f for f in files if format_suffix(f) in VIDEO_SUFFIXES]
    files = [f for f in files if format_suffix(f) not in VIDEO_SUFFIXES]
    audio = [f for f in files if format_suffix(f) in _AUDIO_SUFFIXES or _has_audio_signature(f)]
    stems = {file.stem for file in audio}
    yield from audio
    yield from (video for video in videos if video.stem not in stems)


def _is_run_directory(path: Path) -> bool:
    return (path / "run.json").is_file() or is_earlier_output(path)


def _has_audio_signature(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        return has_audio_header(stream.read(12))


def _build_corpus_from_files(files: list[Path]) -> Corpus:
    stems = [derive_file_id(file) for file in files]
    stem_counts = Counter(stems)
    directories_by_stem: dict[str, set[Path]] = {}
    for stem, file in zip(stems, files, strict=True):
        directories_by_stem.setdefault(stem, set()).add(file.absolute().parent)
    ids = make_names_unique(
        f"{derive_file_id(file.absolute().parent)}-{stem}"
        if len(directories_by_stem[stem]) > 1
        else stem
        for stem, file in zip(stems, files, strict=True)
    )
    renamed = [
        f"{f} is {i}" for f, i, s in zip(files, ids, stems, strict=True) if stem_counts[s] > 1
    ]
    if renamed:
        _log.warning("duplicate file stems; assigned ids: %s", format_truncated_list(renamed, 4))
    recordings = {name: Recording(name, file) for name, file in zip(ids, files, strict=True)}
    return Corpus(recordings, tuple(Segment(name, name) for name in ids))


def _merge_corpora(corpora: list[Corpus]) -> Corpus:
    """Merge `corpora`, adding a numeric suffix to each id that an earlier corpus uses."""
    old_ids = [segment.id for corpus in corpora for segment in corpus.segments]
    new_ids = make_names_unique(old_ids)
    if renamed := [new for old, new in zip(old_ids, new_ids, strict=True) if old != new]:
        _log.warning(
            "duplicate ids across inputs were renamed to %s", format_truncated_list(renamed, 4)
        )
    segment_ids = iter(new_ids)
    recording_ids = iter(
        make_names_unique(name for corpus in corpora for name in corpus.recordings)
    )
    recordings: dict[str, Recording] = {}
    segments = []
    for corpus in corpora:
        names = {name: next(recording_ids) for name in corpus.recordings}
        recordings |= {new: replace(corpus.recordings[old], id=new) for old, new in names.items()}
        segments += [
            replace(s, id=next(segment_ids), recording=names[s.recording]) for s in corpus.segments
        ]
    tables = tuple(table for corpus in corpora for table in corpus.tables)
    return Corpus(recordings, tuple(segments), tables=tables)
