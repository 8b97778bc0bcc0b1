"""Functions shared by Sphinx and HTK corpora: a file list with a sidecar transcript."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import create_text
from asrbridge.core.outputs import derive_sidecar
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats import registry
from asrbridge.formats.audio.pipes import Excerpt, parse_pipe_command
from asrbridge.formats.catalog.audio import SEARCH_SUFFIXES
from asrbridge.formats.common import fields
from asrbridge.formats.common.fields import FRAMES_PER_SECOND
from asrbridge.formats.transcript.coercion import check_lossy_conversion
from asrbridge.formats.transcript.files import identify_transcript

_log = logging.getLogger(__name__)


def find_audio(name: str, directories: Sequence[Path]) -> Path:
    """Return the audio file with the stem `name`, or a `.wav` path in `directories[0]`."""
    candidates = (
        directory / f"{name}{suffix}" for directory in directories for suffix in SEARCH_SUFFIXES
    )
    return next(filter(os.path.isfile, candidates), directories[0] / f"{name}.wav")


def build_corpus_from_transcript(transcript: Transcript, directory: Path) -> Corpus:
    """Build a corpus from `transcript` and its recordings' audio files in `directory`."""
    channels: dict[str, set[str | None]] = {}
    for segment in transcript:
        channels.setdefault(segment.recording, set()).add(segment.channel)
    recordings, segments = {}, []
    for segment in (s for s in transcript if not s.is_unscored):
        is_split = len(channels[segment.recording]) > 1
        name = f"{segment.recording}-{segment.channel}" if is_split else segment.recording
        if name not in recordings:
            file = find_audio(segment.recording, [directory])
            channel = fields.parse_channel_index(segment.channel)
            is_selected = is_split or (channel and _count_channels(file) > channel)
            nist_names = (segment.recording, segment.channel or "1") if is_split else None
            recordings[name] = Recording(
                name, file, None, channel if is_selected else None, nist_names
            )
        segments.append(replace(segment, recording=name, channel=None))
    if missing_ids := [r.id for r in recordings.values() if r.path and not r.path.is_file()]:
        _log.warning(
            "found no audio in %s for %s; see `audio_dir`",
            directory,
            format_truncated_list(missing_ids, 3),
        )
    return Corpus(recordings, tuple(segments))


def _count_channels(file: Path) -> int:
    from asrbridge.formats.audio.reader import read_audio_info

    return read_audio_info(Recording("", file)).channels if file.is_file() else 0


def assemble_corpus(
    path: Path,
    entries: Iterable[tuple[Path, Segment]],
    transcript_paths: Sequence[Path | None],
    encoding: str,
    allow_lossy: bool = False,
) -> Corpus:
    """Build the corpus of `path`. `transcript_paths` is the user's choice, then the defaults."""
    file_segments = list(entries)
    files = list(dict.fromkeys(file for file, _ in file_segments))
    names = dict(
        zip(files, fields.make_names_unique(map(fields.derive_file_id, files)), strict=True)
    )
    segments = fields.make_segment_ids_unique(
        replace(s, recording=names[file]) for file, s in file_segments
    )
    issues, unmatched_ids = {}, []
    if renamed := [
        new.id for (_, s), new in zip(file_segments, segments, strict=True) if s.id != new.id
    ]:
        issues["repeated ids, which got a numeric suffix"] = renamed
    if transcript_path := transcript_paths[0] or next(
        (candidate for candidate in transcript_paths if candidate and candidate.is_file()), None
    ):
        format = identify_transcript(transcript_path) or registry.get_format("kaldi-text")
        data = registry.read(transcript_path, format.kind, format.name, encoding=encoding)
        words_by_id = {s.id: s.words for s in data.segments}
        if untranscribed := [segment.id for segment in segments if segment.id not in words_by_id]:
            issues[f"utterances missing from {transcript_path.name}"] = untranscribed
        segments = tuple(replace(s, words=words_by_id.pop(s.id, None)) for s in segments)
        if unmatched_ids := list(words_by_id):
            issues[f"ids in {transcript_path.name} that have no audio"] = unmatched_ids
            if (duplicate_ids := data.problems.get("repeated ids")) and not allow_lossy:
                raise InputError(
                    f"has repeated ids: {format_truncated_list(duplicate_ids)}", transcript_path
                )
    recordings = {name: Recording(name, file) for file, name in names.items()}
    tables = (path, transcript_path) if transcript_path else (path,)
    return Corpus(recordings, segments, issues, (), tables, tuple(unmatched_ids))


def get_audio_paths(corpus: Corpus, allow_lossy: bool) -> dict[str, Path]:
    """Return each recording's file, for formats that cannot store a command or a channel."""
    files, processed_ids = {}, []
    split_recordings = {segment.recording for segment in corpus.segments if segment.channel}
    for name, recording in corpus.recordings.items():
        files[name] = recording.path.absolute() if recording.path else Path(f"{name}.wav")
        excerpt = (
            parse_pipe_command(recording.command) if recording.command else Excerpt(files[name])
        )
        has_channel = recording.channel is not None or name in split_recordings
        if excerpt is None or not excerpt.is_unmodified or has_channel:
            processed_ids.append(name)
    if processed_ids:
        check_lossy_conversion(
            "the command or channel that gives the audio "
            f"of {format_truncated_list(processed_ids, 3)}",
            allow_lossy,
        )
    return files


def compute_frame_range(segment: Segment) -> tuple[int, int | None]:
    """Return the first frame and the exclusive end frame, which is None without an end time."""
    end = None if segment.end is None else round(segment.end * FRAMES_PER_SECOND)
    return round((segment.start or 0.0) * FRAMES_PER_SECOND), end


def write_list_and_transcript(
    path: Path,
    lines: Iterable[str],
    corpus: Corpus,
    suffix: str,
    write_text: Callable[[Transcript, Path], None],
) -> None:
    """Write a file list and, if `corpus` has text, its sidecar transcript: both or neither."""
    transcript_path = path.with_suffix(suffix)
    has_text = any(segment.words is not None for segment in corpus.segments)
    if has_text and transcript_path == path:
        raise InputError(
            "is also the path of the corpus's transcript; use another suffix", transcript_path
        )
    with (
        derive_sidecar(transcript_path) if has_text else nullcontext(),
        create_text(path) as stream,
    ):
        stream.writelines(f"{line}\n" for line in lines)
        if has_text:
            write_text(corpus.transcript, transcript_path)
