"""Read lhotse's manifests of recordings, supervisions and cuts, running no command."""

import unicodedata
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.transcript import Segment, Word
from asrbridge.formats.audio.pipes import Excerpt, format_pipe_command, parse_pipe_command
from asrbridge.formats.catalog.corpus import LHOTSE_KINDS, list_lhotse_manifests
from asrbridge.formats.common import fields
from asrbridge.formats.common.json_values import (
    locate_json_errors,
    parse_time_span,
    read_json_objects,
)
from asrbridge.formats.common.path_resolution import resolve_corpus_path
from asrbridge.formats.common.serialization import parse_finite_float

type _Entry = dict[str, Any]

_UNREAD_KEYS = ("language", "custom", "features")


def read_lhotse(
    path: PathLike, *, encoding: str = "utf-8", audio_dir: Path | None = None
) -> Corpus:
    """Read a manifest, or a directory with one set of them.

    Recordings and supervisions whose file names differ only in those words are read together.
    """
    manifests = _find_manifests(Path(path))
    builder = _CorpusBuilder(manifests[0], audio_dir)
    for manifest in manifests:
        for line, entry in read_json_objects(manifest, encoding):
            with locate_json_errors("a lhotse recording, supervision or cut", manifest, line):
                if "sources" in entry:
                    builder.add_recording(entry)
                elif "type" in entry:
                    builder.add_cut(entry)
                else:
                    builder.add_supervision(entry, _parse_id(entry["recording_id"]))
    return replace(builder.build_corpus(), tables=tuple(manifests))


def _find_manifests(path: Path) -> list[Path]:
    if path.is_dir():
        candidates = next(filter(None, (list_lhotse_manifests(path, k) for k in LHOTSE_KINDS)), [])
        if len(candidates) != 1:
            names = format_truncated_list(file.name for file in candidates) or "none"
            raise InputError(f"expected one set of lhotse manifests, got {names}; pass one", path)
        path = candidates[0]
    names_by_kind = (
        path.name.replace("supervisions", "recordings"),
        path.name.replace("recordings", "supervisions"),
    )
    files = dict.fromkeys(map(path.with_name, names_by_kind))
    return [file for file in files if file == path or file.is_file()]


class _CorpusBuilder:
    """Collects manifest entries. Each source of a lhotse recording becomes a `Recording`."""

    def __init__(self, manifest: Path, audio_dir: Path | None) -> None:
        self._manifest, self._audio_dir = manifest, audio_dir
        self._entries: dict[str, _Entry] = {}
        self._sources: dict[str, list[tuple[list[int], Recording]]] = {}
        self._segments: dict[tuple[Segment, tuple[int, ...]], None] = {}
        """Each segment with its channels. A supervision that several cuts overlap occurs once."""
        self._omitted: dict[str, None] = {}
        self._unreadable: dict[str, None] = {}

    def add_recording(self, entry: _Entry) -> str:
        name = _parse_id(entry["id"])
        if name in self._entries:
            if self._entries[name]["sources"] != entry["sources"]:
                raise ValueError(f"the recording id {name!r} is repeated with other sources")
            return name
        self._entries[name], self._sources[name] = entry, []
        for source in entry["sources"]:
            channels = list(_parse_channels(source["channels"]))
            recording = self._parse_source(name, source, entry.get("transforms") or ())
            if not recording.path and not recording.command:
                self._unreadable[name] = None
            if len(entry["sources"]) > 1:
                label = str(channels[0] + 1)
                recording = replace(recording, id=f"{name}-{label}", file_and_channel=(name, label))
            self._sources[name].append((channels, recording))
        return name

    def add_cut(self, entry: _Entry) -> None:
        tracks = [track for track in entry.get("tracks", ()) if "supervisions" in track["cut"]]
        if len(tracks) == 1:  # A padded cut.
            self.add_cut(tracks[0]["cut"])
        elif tracks:
            self._unreadable[name := _parse_id(entry["id"])] = None
            for track in tracks:
                for supervision in track["cut"]["supervisions"]:
                    mixed = supervision | {"alignment": None, "channel": 0}
                    self.add_supervision(mixed, name, track.get("offset", 0.0))
        elif entry["type"] != "PaddingCut":
            if entry.get("recording"):
                name = self.add_recording(entry["recording"])
            else:
                name = _parse_id((entry.get("features") or {}).get("recording_id") or entry["id"])
            self._record_unread_keys(entry)
            for supervision in entry.get("supervisions") or ():
                self.add_supervision(supervision, name, _parse_seconds(entry, "start"))
            if not entry.get("supervisions"):
                self.add_supervision(entry, name)

    def add_supervision(self, entry: _Entry, recording: str, offset: float = 0.0) -> None:
        """Add a segment. `offset` is the start of the cut, to which its times are relative."""
        start = round(offset + _parse_seconds(entry, "start"), fields.TIME_DIGITS)
        span = parse_time_span(start, start + _parse_seconds(entry, "duration"))
        gender = str(entry.get("gender") or "")[:1].lower()
        segment = Segment(
            _parse_id(entry["id"]),
            recording,
            *span,
            speaker=None if entry.get("speaker") in (None, "") else str(entry["speaker"]),
            words=self._parse_words(entry, span, offset),
            gender=gender if gender in ("m", "f") else None,
        )
        self._record_unread_keys(entry)
        self._segments[segment, _parse_channels(entry.get("channel", 0))] = None

    def build_corpus(self) -> Corpus:
        recordings = {r.id: r for sources in self._sources.values() for _, r in sources}
        multichannel = {s.recording for s, channels in self._segments if any(channels)}
        segments = [
            self._assign_source(segment, channels, segment.recording in multichannel)
            for segment, channels in self._segments
        ] or [Segment(name, name) for name in recordings]
        missing = dict.fromkeys(s.recording for s in segments if s.recording not in recordings)
        unique_segments = fields.make_segment_ids_unique(segments)
        renamed = zip(segments, unique_segments, strict=True)
        problems = {
            "audio that is remote, embedded, mixed or augmented": list(self._unreadable),
            "recordings that no manifest lists": list(missing) if recordings else [],
            "repeated ids, which got a numeric suffix": [b.id for a, b in renamed if a is not b],
        }
        return Corpus(
            recordings | {name: Recording(name) for name in missing},
            unique_segments,
            {message: ids for message, ids in problems.items() if ids},
            tuple(self._omitted),
        )

    def _assign_source(
        self, segment: Segment, channels: tuple[int, ...], is_multichannel: bool
    ) -> Segment:
        """Select the source that has the first of `channels`, and the channel within it."""
        if not (sources := self._sources.get(segment.recording)):
            is_selected = is_multichannel and len(channels) == 1
            return replace(segment, channel=str(channels[0] + 1)) if is_selected else segment
        for source_channels, recording in sources:
            if channels[0] in source_channels:
                if len(channels) > 1 and set(channels) != set(source_channels):
                    self._omitted["the channel lists that differ from an audio file's"] = None
                is_selected = len(channels) == 1 < len(source_channels)
                channel = str(source_channels.index(channels[0]) + 1) if is_selected else None
                return replace(segment, recording=recording.id, channel=channel)
        message = f"{segment.id} is on channel {channels[0]}, which {segment.recording} lacks"
        raise InputError(message, self._manifest)

    def _parse_source(self, name: str, source: _Entry, transforms: Any) -> Recording:
        """Return a recording, with neither path nor command if its audio is unsupported."""
        location, command = source["source"], None
        if source["type"] not in ("file", "command"):
            return Recording(name)
        if "\0" in location:
            raise ValueError(f"source must not contain NUL, got {location!r:.40}")
        if source["type"] == "command":
            command = location.strip()
        excerpt = Excerpt(Path(location)) if command is None else parse_pipe_command(command)
        if excerpt is None:
            return Recording(name, command=None if transforms else command)
        path = (
            self._audio_dir / excerpt.path.name
            if self._audio_dir
            else resolve_corpus_path(str(excerpt.path), self._manifest)
        )
        for transform in transforms:
            if transform["name"] == "Speed":
                excerpt = replace(excerpt, speed=excerpt.speed * transform["kwargs"]["factor"])
            elif transform["name"] == "Volume":
                excerpt = replace(excerpt, gain=excerpt.gain * transform["kwargs"]["factor"])
            elif transform["name"] == "Resample":
                excerpt = replace(excerpt, rate=int(transform["kwargs"]["target_sampling_rate"]))
            else:
                return Recording(name)
        if transforms:
            command = format_pipe_command(replace(excerpt, path=path))
            if not parse_pipe_command(command):
                raise ValueError(f"the transforms of {name} are out of range")
        return Recording(name, path, command, excerpt.channel)

    def _parse_words(
        self, entry: _Entry, span: tuple[float, float], offset: float
    ) -> tuple[Word, ...] | None:
        """Return the words of `text`, with the times of an alignment that has the same words."""
        alignment = entry.get("alignment") or {}
        words, phones = (
            _parse_alignment(alignment.get(key) or (), span, offset) for key in ("word", "phone")
        )
        if entry.get("text") is not None:
            tokens = unicodedata.normalize("NFC", entry["text"]).split()
            if [word.text.lower() for word in words] != [token.lower() for token in tokens]:
                if any(alignment.values()):
                    self._omitted["the alignments that differ from their text"] = None
                return fields.create_untimed_words(tokens)
            words = [replace(word, text=token) for word, token in zip(words, tokens, strict=True)]
        elif not words:
            return None
        starts = [word.start or 0.0 for word in words]
        groups: list[list[Word]] = [[] for _ in words]
        for phone in phones if words else ():
            middle = ((phone.start or 0.0) + (phone.end or 0.0)) / 2
            if (index := bisect_right(starts, middle) - 1) >= 0 and middle <= (
                words[index].end or 0
            ):
                groups[index].append(phone)
        return tuple(replace(w, phones=tuple(g)) for w, g in zip(words, groups, strict=True))

    def _record_unread_keys(self, entry: _Entry) -> None:
        self._omitted |= {f"the manifest key {k}": None for k in _UNREAD_KEYS if entry.get(k)}


def _parse_alignment(items: Any, span: tuple[float, float], offset: float) -> list[Word]:
    """Parse `[symbol, start, duration, score]` items, which older manifests store as objects.

    lhotse leaves their times on the recording's clock when it cuts a recording. An alignment
    that was added later is on the cut's clock, and is shifted by `offset`.
    """
    rows: list[list[Any]] = [
        [item.get(key) for key in ("symbol", "start", "duration", "score")]
        if isinstance(item, dict)
        else [*item, None][:4]
        for item in items
    ]
    if not rows:
        return []
    first, last = rows[0][1], rows[-1][1] + rows[-1][2]
    shift = min(0.0, offset, key=lambda s: max(span[0] - first - s, last + s - span[1], 0))
    return [
        Word(
            unicodedata.normalize("NFC", fields.replace_whitespace(symbol)),
            *parse_time_span(start + shift, start + shift + duration),
            score if score is not None and 0 <= parse_finite_float(score) <= 1 else None,
        )
        for symbol, start, duration, score in rows
        if symbol.strip()
    ]


def _parse_seconds(entry: _Entry, key: str) -> float:
    if not fields.is_number(str(entry[key])):
        raise ValueError(f"{key} must be a number, got {entry[key]!r:.40}")
    return float(entry[key])


def _parse_id(value: Any) -> str:
    if not isinstance(value, str | int) or "\0" in str(value):
        raise ValueError(f"an id must be a string, got {value!r:.40}")
    return unicodedata.normalize("NFC", fields.replace_whitespace(str(value)))


def _parse_channels(value: Any) -> tuple[int, ...]:
    channels = tuple(value) if isinstance(value, list) else (value,)
    if not channels or not all(channel in range(1024) for channel in channels):
        raise ValueError(f"channels must be integers from 0 to 1023, got {value!r:.40}")
    return tuple(map(int, channels))
