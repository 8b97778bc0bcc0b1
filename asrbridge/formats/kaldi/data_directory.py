"""Kaldi data directories: `wav.scp`, with `segments`, `text`, `utt2spk` and `spk2gender`."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike, numbered_lines, write_lines
from asrbridge.core.outputs import atomic_path
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats.audio.pipes import Excerpt, format_pipe_command, parse_pipe_command
from asrbridge.formats.audio.reader import AudioInfo, read_audio_info
from asrbridge.formats.common import fields
from asrbridge.formats.common.path_resolution import resolve_corpus_path
from asrbridge.formats.kaldi import text

_PARTIAL_GENDERS = "spk2gender.partial"
"""Replaces `spk2gender` if some genders are unknown, since Kaldi requires all or none."""
TABLE_NAMES = (
    *("wav.scp", "segments", "text", "utt2spk", "spk2utt"),
    *("spk2gender", _PARTIAL_GENDERS, "reco2file_and_channel"),
)
_UNSUPPORTED_TABLES = re.compile(
    r"(utt|spk|reco)2(?!dur|num_frames)\w+|\w+\.scp|text[._]\w+|stm|glm"
)
_DUPLICATE_IDS_MESSAGE = "ids repeated in {}, whose first line was used"
_SENTENCE_MARKER = re.compile(r"(?<!\S)</?s>(?: |$)")
"""Kaldi's scripts reject these in `text`."""
_SHELL_CHARACTERS = re.compile(r"""[|&;<>$`\\"']""")
_log = logging.getLogger(__name__)


def read_data_directory(
    path: PathLike, *, encoding: str = "utf-8", allow_lossy: bool = False
) -> Corpus:
    """Read a data directory, running no command. `Corpus.problems` lists inconsistent tables.

    An id that a table repeats with another value is an error. `allow_lossy` keeps the first.
    """
    directory = Path(path) if Path(path).is_dir() else Path(path).parent
    if not any((directory / name).is_file() for name in ("wav.scp", "utt2spk", "segments")):
        raise InputError("is not a Kaldi data directory: it has no wav.scp", path)
    tables = _TableReader(directory, encoding)
    sources, texts, genders = (
        tables.read_table(name) for name in ("wav.scp", "text", "spk2gender")
    )
    genders = genders or tables.read_table(_PARTIAL_GENDERS)
    speakers, nist_names = tables.read_speakers(), tables.read_table("reco2file_and_channel")
    if tables.conflicts and not allow_lossy:
        raise next(iter(tables.conflicts.values()))
    if (directory / "segments").is_file():
        base_segments = text.read_segments(directory / "segments", encoding=encoding).segments
    else:
        base_segments = tuple(Segment(name, name) for name in sources or speakers)
    recordings = {
        name: replace(
            _parse_recording(name, source, directory),
            file_and_channel=_parse_pair(nist_names.get(name)),
        )
        for name, source in sources.items()
    }
    missing_recordings = dict.fromkeys(
        s.recording for s in base_segments if s.recording not in recordings
    )
    tables.add_problem("recordings that wav.scp does not list", missing_recordings)
    tables.check_ids("utt2spk", speakers, base_segments)
    tables.check_ids("text", texts, base_segments)
    segments = tuple(
        replace(
            segment,
            speaker=speakers.get(segment.id),
            gender=genders.get(speakers.get(segment.id, ""), "")[:1].lower() or None,
            words=fields.create_untimed_words(texts[segment.id].split())
            if segment.id in texts
            else None,
        )
        for segment in _close_open_segments(base_segments, recordings)
    )
    recordings |= {
        name: Recording(name, file_and_channel=_parse_pair(nist_names.get(name)))
        for name in missing_recordings
    }
    other_names = {file.name for file in directory.iterdir()}.difference(TABLE_NAMES)
    omitted = tuple(sorted(filter(_UNSUPPORTED_TABLES.fullmatch, other_names)))
    files = tuple(directory / name for name in TABLE_NAMES)
    segment_ids = {segment.id for segment in segments}
    unmatched_ids = tuple(name for name in texts | speakers if name not in segment_ids)
    return Corpus(recordings, segments, tables.problems, omitted, files, unmatched_ids)


class _TableReader:
    """Reads the `key value` files of one directory and collects their inconsistencies."""

    def __init__(self, directory: Path, encoding: str) -> None:
        self._directory, self._encoding = directory, encoding
        self.problems: dict[str, list[str]] = {}
        self.conflicts: dict[str, InputError] = {}
        """For each table, the error for the first id that it repeats with another value."""

    def read_table(self, name: str) -> dict[str, str]:
        path = self._directory / name
        if not path.is_file():
            return {}
        table: dict[str, str] = {}
        duplicates = []
        for line, entry in numbered_lines(path, self._encoding, verbatim=name == "wav.scp"):
            raw_key, *value_fields = entry.split(maxsplit=1)
            key, value = unicodedata.normalize("NFC", raw_key), "".join(value_fields)
            if not value and name != "text":
                raise InputError(f"nothing follows the id {key[:80]!r}", path, line=line)
            if name == "utt2spk" and len(value.split()) > 1:
                raise fields.create_field_count_error(
                    "utterance speaker", len(entry.split()), path, line
                )
            if name == "reco2file_and_channel" and len(value.split()) != 2:
                raise fields.create_field_count_error(
                    "recording file channel", len(entry.split()), path, line
                )
            if key in table:
                duplicates.append(f"{key} (line {line})")
            if table.setdefault(key, value).split() != value.split():
                self._add_conflict(name, key, line)
        self.add_problem(_DUPLICATE_IDS_MESSAGE.format(name), duplicates)
        return table

    def _add_conflict(self, table_name: str, key: str, line: int | None = None) -> None:
        message = (
            f"the id {key[:80]!r} is repeated with another value; remove one, or keep the first "
            "with `asrbridge convert --allow-lossy`"
        )
        self.conflicts.setdefault(
            table_name, InputError(message, self._directory / table_name, line=line)
        )

    def read_speakers(self) -> dict[str, str]:
        """Return each utterance's speaker, from `utt2spk` or else `spk2utt`."""
        inverted_spk2utt: dict[str, str] = {}
        for speaker, utterances in self.read_table("spk2utt").items():
            for utterance in utterances.split():
                if inverted_spk2utt.setdefault(utterance, speaker) != speaker:
                    self._add_conflict("spk2utt", utterance)
        utt2spk = self.read_table("utt2spk")
        if utt2spk and all(
            inverted_spk2utt.get(second) == first != second for first, second in utt2spk.items()
        ):
            self.conflicts.pop("utt2spk", None)
            self.problems.pop(_DUPLICATE_IDS_MESSAGE.format("utt2spk"), None)
            self.add_problem(
                "speakers that utt2spk has in its first column, so spk2utt was used", utt2spk
            )
            return inverted_spk2utt
        if utt2spk and inverted_spk2utt:
            conflicting_ids = {
                utterance for utterance, _ in utt2spk.items() ^ inverted_spk2utt.items()
            }
            self.add_problem(
                "utterances on which spk2utt contradicts utt2spk", sorted(conflicting_ids)
            )
        return utt2spk or inverted_spk2utt

    def check_ids(self, name: str, table: Mapping[str, str], segments: Iterable[Segment]) -> None:
        ids = dict.fromkeys(segment.id for segment in segments)
        if table:
            self.add_problem(f"utterances missing from {name}", (i for i in ids if i not in table))
            self.add_problem(
                f"ids in {name} that have no audio", (i for i in table if i not in ids)
            )

    def add_problem(self, description: str, names: Iterable[str]) -> None:
        if affected_ids := list(names):
            self.problems[description] = affected_ids


def _parse_pair(value: str | None) -> tuple[str, str] | None:
    return (value.split()[0], value.split()[1]) if value else None


def _read_audio_info(recording: Recording | None) -> AudioInfo | None:
    """Return the audio's properties, or None if it is unreadable without running a command."""
    with suppress(InputError, OSError):
        return read_audio_info(recording) if recording else None
    return None


def _close_open_segments(
    segments: Iterable[Segment], recordings: Mapping[str, Recording]
) -> Iterator[Segment]:
    """Give each segment that has a start but no end the end of its recording, if it is known."""
    for segment in segments:
        is_open = segment.start is not None and segment.end is None
        info = _read_audio_info(recordings.get(segment.recording)) if is_open else None
        is_valid = info and info.duration > (segment.start or 0.0)
        yield replace(segment, end=info.duration) if info and is_valid else segment


def _parse_recording(name: str, source: str, directory: Path) -> Recording:
    if not source.endswith("|"):
        return Recording(name, resolve_corpus_path(source, directory / "wav.scp"))
    command = source[:-1].strip()
    if (excerpt := parse_pipe_command(command)) is None:
        return Recording(name, command=command)
    return Recording(
        name,
        resolve_corpus_path(str(excerpt.path), directory / "wav.scp"),
        command,
        excerpt.channel,
    )


def write_data_directory(
    corpus: Corpus,
    path: PathLike,
    *,
    allow_lossy: bool = False,
    prefix_speakers: bool = False,
    keep_ids: bool = False,
) -> None:
    """Write sorted tables. `prefix_speakers` starts each utterance id with its speaker.

    Kaldi requires utterance ids to sort by speaker, so ids that do not are prefixed anyway,
    and each channel that segments select becomes a recording. `keep_ids` prevents both.
    """
    corpus = corpus if keep_ids else _split_channels(corpus)
    segments = _sort_segments(corpus.segments, prefix_speakers)
    if duplicates := [name for name, count in Counter(s.id for s in segments).items() if count > 1]:
        raise InputError(
            f"utterance ids must be unique, got {format_truncated_list(duplicates)} twice", path
        )
    if not keep_ids and any((a.speaker or "") > (b.speaker or "") for a, b in pairwise(segments)):
        _log.warning("utterance ids become speaker#id, since Kaldi needs them to sort by speaker")
        segments = _sort_segments(corpus.segments, True)
    speakers = [segment.speaker or "" for segment in segments]
    has_segments = any(s.start is not None for s in segments)
    recordings = {
        fields.replace_whitespace(s.recording if has_segments else s.id): corpus.recordings[
            s.recording
        ]
        for s in segments
    }
    genders = {s.speaker or s.id: fields.replace_whitespace(s.gender) for s in segments if s.gender}
    has_all_genders = all(genders.get(speaker) in ("m", "f") for speaker in speakers)
    utterances: dict[str, list[str]] = {}
    for speaker, segment in zip(speakers, segments, strict=True):
        utterances.setdefault(speaker, []).append(segment.id)
    tables: dict[str, dict[str, str]] = {
        "wav.scp": {
            name: source for name, r in recordings.items() if (source := _format_wav_entry(r))
        },
        "reco2file_and_channel": _format_nist_names(recordings),
        "text": {
            s.id: _SENTENCE_MARKER.sub("", s.text).strip() for s in segments if s.words is not None
        },
        "utt2spk": {s.id: s.speaker or s.id for s in segments},
        "spk2utt": {
            speaker: " ".join(utterance_ids) for speaker, utterance_ids in utterances.items()
        },
        "spk2gender" if has_all_genders else _PARTIAL_GENDERS: genders,
    }
    with atomic_path(path) as directory:
        directory.mkdir()
        for name, table in tables.items():
            if lines := [f"{key} {value}".rstrip() for key, value in sorted(table.items())]:
                write_lines(directory / name, lines)
        if has_segments:
            timed_segments = (replace(s, start=s.start or 0.0) for s in segments)
            timed_transcript = Transcript(
                tuple(_close_open_segments(timed_segments, corpus.recordings))
            )
            text.write_segments(timed_transcript, directory / "segments", allow_lossy=allow_lossy)


def _split_channels(corpus: Corpus) -> Corpus:
    """Make each channel that segments select a recording: Kaldi's scripts reject a fifth field."""
    recordings, segments = dict(corpus.recordings), []
    has_channels = any(fields.parse_channel_index(s.channel) for s in corpus.segments)
    for segment in corpus.segments:
        recording, index = (
            recordings[segment.recording],
            fields.parse_channel_index(segment.channel),
        )
        if has_channels and index is not None and recording.path and not recording.command:
            name, nist_names = f"{recording.id}-{segment.channel}", (recording.id, str(index + 1))
            channel = index if recording.channel is None else recording.channel
            recordings[name] = Recording(name, recording.path, None, channel, nist_names)
            segments.append(replace(segment, recording=name, channel=None))
        else:
            segments.append(segment)
    return Corpus(recordings, tuple(segments))


def _format_nist_names(recordings: Mapping[str, Recording]) -> dict[str, str]:
    """Return `reco2file_and_channel`, which lists every recording or none. Kaldi rejects `2`."""
    if not any(recording.file_and_channel for recording in recordings.values()):
        return {}
    pairs = {name: r.file_and_channel or (name, "A") for name, r in recordings.items()}
    letters = {"1": "A", "2": "B"} if any(pair[1] == "2" for pair in pairs.values()) else {}
    return {
        name: f"{fields.replace_whitespace(file)} {letters.get(channel, channel)}"
        for name, (file, channel) in pairs.items()
    }


def _sort_segments(segments: Iterable[Segment], prefix_speakers: bool) -> list[Segment]:
    return sorted(
        (_normalize_segment_ids(s, prefix_speakers) for s in segments), key=lambda s: s.id
    )


def _normalize_segment_ids(segment: Segment, prefix_speakers: bool) -> Segment:
    name, speaker = (
        fields.replace_whitespace(segment.id),
        fields.replace_whitespace(segment.speaker or segment.id),
    )
    if prefix_speakers and segment.speaker:
        name = f"{speaker}#{name}"  # `#` sorts before the letters, digits, `-` and `_` of names.
    return replace(segment, id=name, speaker=speaker)


def _format_wav_entry(recording: Recording) -> str | None:
    """Format a `wav.scp` entry. Kaldi reads only 16-bit WAV, so other audio gets a command."""
    if recording.command or recording.path is None:
        command = fields.require_single_line(recording.command or "", "a wav.scp command")
        return f"{command} |" if command else None
    file = fields.require_single_line(str(recording.path.absolute()), "an audio path")
    # Kaldi rejects a bare path with `|`, and its scripts paste bare paths into shell commands.
    is_plain_path = recording.path.suffix.lower() == ".wav" and not _SHELL_CHARACTERS.search(file)
    info = _read_audio_info(recording) if is_plain_path else None
    is_pcm_wav = not info or (info.container in ("WAV", "WAVEX") and info.encoding == "PCM_16")
    if is_plain_path and is_pcm_wav and recording.channel is None:
        return file
    return f"{format_pipe_command(Excerpt(recording.path, recording.channel))} |"
