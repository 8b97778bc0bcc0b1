"""Write lhotse's manifests of recordings, supervisions and cuts."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import format_truncated_list
from asrbridge.core.files import PathLike, format_suffix, write_lines
from asrbridge.core.outputs import atomic_path
from asrbridge.core.transcript import Segment, Word
from asrbridge.formats.audio.pipes import format_pipe_command, parse_pipe_command
from asrbridge.formats.audio.reader import read_audio_info
from asrbridge.formats.catalog.corpus import is_json_name
from asrbridge.formats.common import fields
from asrbridge.formats.transcript.coercion import check_lossy_conversion

type _Entry = dict[str, Any]


def write_lhotse(
    corpus: Corpus, path: PathLike, *, allow_lossy: bool = False, allow_pipes: bool = False
) -> None:
    """Write a directory of recordings and supervisions, or else one `.json` or `.jsonl` file.

    A file holds the recordings or the supervisions if its name says so, and otherwise cuts.
    """
    output, builder = Path(path), _ManifestBuilder(corpus, allow_lossy, allow_pipes)
    if not is_json_name(output):
        with atomic_path(output) as directory:
            directory.mkdir()
            _write_entries(builder.build_recordings(), directory / "recordings.jsonl.gz")
            _write_entries(builder.build_supervisions(), directory / "supervisions.jsonl.gz")
    elif "supervisions" in output.name:
        _write_entries(builder.build_supervisions(), output)
    elif "recordings" in output.name:
        _write_entries(builder.build_recordings(), output)
    else:
        _write_entries(map(builder.build_cut, builder.build_supervisions()), output)


def _write_entries(entries: Iterable[_Entry], path: Path) -> None:
    # lhotse reads text in the locale's encoding, so the output is ASCII.
    if format_suffix(path) == ".json":
        write_lines(path, [json.dumps(list(entries), indent=2)])
    else:
        write_lines(path, map(json.dumps, entries))


class _ManifestBuilder:
    def __init__(self, corpus: Corpus, allow_lossy: bool, allow_pipes: bool) -> None:
        self._corpus, self._allow_lossy = corpus, allow_lossy
        self._get_recording = cache(
            lambda n: _describe_recording(corpus.recordings[n], allow_pipes)
        )
        self._allow_pipes = allow_pipes

    def build_recordings(self) -> Iterator[_Entry]:
        return (self._get_recording(name)[0] for name in self._corpus.recordings)

    def build_supervisions(self) -> Iterator[_Entry]:
        empty_ids = []
        for segment in self._corpus.segments:
            if (supervision := self._build_supervision(segment))["duration"] > 0:
                yield supervision
            else:
                empty_ids.append(segment.id)
        if empty_ids:
            description = f"{format_truncated_list(empty_ids)}, whose spans hold no audio"
            check_lossy_conversion(description, self._allow_lossy)

    def build_cut(self, supervision: _Entry) -> _Entry:
        return {key: supervision[key] for key in ("id", "start", "duration", "channel")} | {
            "supervisions": [supervision | {"start": 0.0}],
            "recording": self._get_recording(supervision["recording_id"])[0],
            "type": "MultiCut" if isinstance(supervision["channel"], list) else "MonoCut",
        }

    def _build_supervision(self, segment: Segment) -> _Entry:
        """Describe `segment`, clipped to its audio. One with an end needs no readable audio."""
        recording = self._corpus.recordings[segment.recording]
        start, end = segment.span or (segment.start or 0.0, segment.end)
        start, channel = max(start, 0.0), fields.parse_channel_index(segment.channel)
        is_readable = recording.path.is_file() if recording.path else self._allow_pipes
        if end is None or (is_readable and (recording.path or recording.command)):
            entry, selected = self._get_recording(segment.recording)
            end = entry["duration"] if end is None else min(end, entry["duration"])
            channels = [channel] if channel in selected else selected
        else:
            channels = [(channel if recording.channel is None else recording.channel) or 0]
        words = segment.words or ()
        alignment = {
            "word": _format_alignment(words),
            "phone": _format_alignment([phone for word in words for phone in word.phones]),
        }
        supervision = {
            "id": segment.id,
            "recording_id": recording.id,
            "start": start,
            "duration": round(end - start, fields.TIME_DIGITS),
            "channel": channels if len(channels) > 1 else channels[0],
            "text": None if segment.words is None else segment.text,
            "speaker": segment.speaker,
            "gender": segment.gender,
            "alignment": {key: items for key, items in alignment.items() if items} or None,
        }
        return {key: value for key, value in supervision.items() if value is not None}


def _describe_recording(recording: Recording, allow_pipes: bool) -> tuple[_Entry, list[int]]:
    """Return the manifest entry of `recording`, and the channels of it that `recording` selects."""
    info = read_audio_info(recording, allow_pipes=allow_pipes)
    source = {"type": "command", "source": recording.command}
    channel_count, channel = info.channels, recording.channel
    excerpt = parse_pipe_command(recording.command or "")
    if excerpt:
        channel = channel if excerpt.channel is None else excerpt.channel
        excerpt = replace(excerpt, path=recording.path or excerpt.path, channel=channel)
    if excerpt and (excerpt.rate or not excerpt.is_unmodified):
        source["source"] = format_pipe_command(replace(excerpt, rate=info.rate))
        channel_count, channel = (channel_count if channel is None else 1), None
    elif path := excerpt.path if excerpt else recording.path:
        source = {"type": "file", "source": str(path.absolute())}
    sample_count, channels = round(info.duration * info.rate), list(range(channel_count))
    entry = {
        "id": recording.id,
        "sources": [source | {"channels": channels}],
        "sampling_rate": info.rate,
        "num_samples": sample_count,
        "duration": sample_count / info.rate,
        "channel_ids": channels,
    }
    return entry, channels if channel is None else [channel]


def _format_alignment(words: Iterable[Word]) -> list[tuple[str, float, float, float | None]]:
    return [
        (word.text, word.start, round(word.end - word.start, fields.TIME_DIGITS), word.confidence)
        for word in words
        if word.start is not None and word.end is not None
    ]
