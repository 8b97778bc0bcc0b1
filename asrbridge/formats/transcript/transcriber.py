"""Transcriber's `.trs` XML. Noises become `[laugh]`, or `[laugh-]` ... `[-laugh]` for a span."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from asrbridge.core.errors import format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats.common import fields
from asrbridge.formats.common.xml import XML_CONTROL_CHARACTER, XmlParser, read_xml_text
from asrbridge.formats.transcript import directories
from asrbridge.formats.transcript.coercion import assign_spans, check_lossy_conversion

_GENDERS = {"male": "m", "female": "f"}
_NOISE = re.compile(r"\[(-?)([^\[\]-](?:[^\[\]]*[^\[\]-])?)(-?)\]")
_NOISE_FORMS = {"begin": "[{}-]", "end": "[-{}]"}
_OMITTED_ELEMENTS = {"Topic": "topics", "Background": "background sounds", "Comment": "comments"}
_CONDITIONS = {
    "mode": ("spontaneous", "planned"),
    "fidelity": ("high", "medium", "low"),
    "channel": ("telephone", "studio"),
}


@dataclass(slots=True)
class _Turn:
    start: float
    end: float
    speakers: list[str]
    labels: tuple[str, ...]
    speaker_index: int = 0
    texts: dict[int, list[str]] = field(default_factory=dict)
    """Each speaker's text since the last `Sync`, by speaker index."""


class _TrsParser(XmlParser):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "Transcriber")
        self._recording = fields.derive_file_id(path)
        self._speakers: dict[str, tuple[str, str | None]] = {}
        self._segments: list[Segment] = []
        self._omitted: dict[str, None] = {}
        self._turn: _Turn | None = None

    def parse(self, text: str) -> Transcript:
        self._parser.StartElementHandler = self._start_root
        self._parser.EndElementHandler = self._end_element
        self._parser.CharacterDataHandler = self._add_text
        self.feed(text)
        return Transcript(
            fields.make_segment_ids_unique(self._segments), omitted=tuple(self._omitted)
        )

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag != "Trans":
            raise self._create_error(f"expected Transcriber's <Trans>, found <{tag[:40]}>")
        if audio := attributes.get("audio_filename", "").strip():
            self._recording = fields.replace_whitespace(
                re.sub(r"(?i)^.*[/\\]|\.(wav|sph|mp3|flac|ogg)$", "", audio)
            )
        self._parser.StartElementHandler = self._start_element

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "Speaker":
            name = attributes.get("name") or attributes.get("id", "")
            self._speakers[attributes.get("id", "")] = (
                name,
                _GENDERS.get(attributes.get("type", "")),
            )
        elif tag == "Turn":
            times = attributes.get("startTime", ""), attributes.get("endTime", "")
            start, end = fields.parse_span(*times, self._path, self._parser.CurrentLineNumber)
            labels = tuple(f"{key}={attributes[key]}" for key in _CONDITIONS if key in attributes)
            self._turn = _Turn(start, end, attributes.get("speaker", "").split(), labels)
        elif tag in _OMITTED_ELEMENTS:
            self._omitted[_OMITTED_ELEMENTS[tag]] = None
            self._add_text(" ")
        elif self._turn:
            self._start_turn_element(self._turn, tag, attributes)

    def _start_turn_element(self, turn: _Turn, tag: str, attributes: dict[str, str]) -> None:
        if tag == "Sync":
            time = fields.parse_number(
                attributes.get("time", ""), "the time", self._path, self._parser.CurrentLineNumber
            )
            if time > turn.start:
                self._end_segment(turn, min(time, turn.end))
        elif tag == "Who":
            if (nb := attributes.get("nb", "")) not in map(str, range(1, len(turn.speakers) + 1)):
                raise self._create_error(
                    f"<Who> nb must be 1 to {len(turn.speakers)}, got {nb[:40]!r}"
                )
            turn.speaker_index = int(attributes["nb"]) - 1
        elif attributes.get("type", "noise") == "noise" and "desc" in attributes:
            template = _NOISE_FORMS.get(attributes.get("extent", ""), "[{}]")
            self._add_text(f" {template.format(fields.replace_whitespace(attributes['desc']))} ")
        else:
            self._omitted["notes on pronunciation, language and entities"] = None

    def _add_text(self, text: str) -> None:
        if self._turn:
            self._turn.texts.setdefault(self._turn.speaker_index, []).append(text)

    def _end_element(self, tag: str) -> None:
        if tag == "Turn" and self._turn:
            self._end_segment(self._turn, self._turn.end)
            self._turn = None

    def _end_segment(self, turn: _Turn, end: float) -> None:
        for speaker_index, key in enumerate(turn.speakers or [""]):
            words = fields.create_untimed_words("".join(turn.texts.get(speaker_index, ())).split())
            speaker, gender = self._speakers.get(key, (key, None))
            if words or (key and end > turn.start):
                name = fields.format_span_id(self._recording, turn.start, end)
                self._segments.append(
                    Segment(
                        name,
                        self._recording,
                        turn.start,
                        end,
                        speaker or None,
                        None,
                        words,
                        gender,
                        turn.labels,
                    )
                )
        turn.start, turn.texts = end, {}


def read_trs(path: PathLike, *, encoding: str = "utf-8") -> Transcript:
    """Read a file or a directory. A file that is not valid UTF-8 uses its declared encoding."""
    return directories.read_transcript_files(Path(path), (".trs",), partial(_read_file, encoding))


def _read_file(encoding: str, path: Path) -> Transcript:
    return _TrsParser(path).parse(read_xml_text(path, encoding))


def write_trs(transcript: Transcript, path: PathLike, *, allow_lossy: bool = False) -> None:
    """Write a file, or a directory with one file per recording."""
    directories.write_transcript_files(
        transcript, Path(path), ".trs", partial(_format_document, allow_lossy), allow_lossy
    )


def _format_document(allow_lossy: bool, segments: list[Segment]) -> Iterator[str]:
    if affected_ids := [s.id for s in segments if XML_CONTROL_CHARACTER.search(s.text)]:
        check_lossy_conversion(
            f"the control characters in {format_truncated_list(affected_ids, 3)}", allow_lossy
        )
    turns = _group_into_turns(segments, allow_lossy)
    speaker_segments = [
        s
        for _, _, turn_segments in turns
        for s in turn_segments
        if s.speaker or len(turn_segments) > 1
    ]
    genders = {segment.speaker: segment.gender for segment in speaker_segments}
    keys = {speaker: f"spk{number}" for number, speaker in enumerate(genders, 1)}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE Trans SYSTEM "trans-14.dtd">'
    yield f"<Trans audio_filename={quoteattr(segments[0].recording if segments else '')}>"
    yield "<Speakers>"
    for speaker, gender in genders.items():
        kind = next((name for name, letter in _GENDERS.items() if letter == gender), "unknown")
        name = quoteattr(speaker or "unknown")
        yield f'<Speaker id="{keys[speaker]}" name={name} type="{kind}"/>'
    yield "</Speakers>\n<Episode>"
    yield f'<Section type="report" {_format_time_attributes(0.0, turns[-1][1] if turns else 0.0)}>'
    for start, end, turn_segments in turns:
        yield from _format_turn(start, end, turn_segments, keys)
    yield "</Section>\n</Episode>\n</Trans>"


def _group_into_turns(
    segments: list[Segment], allow_lossy: bool
) -> list[tuple[float, float, list[Segment]]]:
    """Group `segments` into contiguous turns. Overlapping segments share one turn."""
    turns: list[tuple[float, float, list[Segment]]] = []
    merged_ids = []
    for start, end, segment in sorted(
        assign_spans(segments, allow_lossy), key=lambda entry: entry[0]
    ):
        last_start, last_end, turn_segments = turns[-1] if turns else (0.0, 0.0, [])
        if turns and start < last_end:
            if (start, end) != (last_start, last_end) or segment.speaker in (
                s.speaker for s in turn_segments
            ):
                merged_ids.append(segment.id)
            turns[-1] = last_start, max(end, last_end), [*turn_segments, segment]
            continue
        if start > last_end:
            turns.append((last_end, start, []))
        turns.append((start, end, [segment]))
    if merged_ids:
        check_lossy_conversion(
            f"the times of {format_truncated_list(merged_ids, 3)}, which overlap other segments",
            allow_lossy,
        )
    return turns


def _format_turn(
    start: float, end: float, turn_segments: list[Segment], keys: dict[str | None, str]
) -> Iterator[str]:
    speakers = list(dict.fromkeys(segment.speaker for segment in turn_segments))
    speaker_ids = " ".join(keys[s] for s in speakers if s or len(speakers) > 1)
    labels = (label.partition("=")[::2] for segment in turn_segments for label in segment.labels)
    attributes = {"speaker": speaker_ids} | {k: v for k, v in labels if v in _CONDITIONS.get(k, ())}
    attribute_text = "".join(f'{key}="{value}" ' for key, value in attributes.items() if value)
    yield f"<Turn {attribute_text}{_format_time_attributes(start, end)}>"
    yield f'<Sync time="{fields.format_seconds(start)}"/>'
    for number, speaker in enumerate(speakers, 1):
        if len(speakers) > 1:
            yield f'<Who nb="{number}"/>'
        yield " ".join(
            _format_word(w.text)
            for s in turn_segments
            if s.speaker == speaker
            for w in s.words or ()
        )
    yield "</Turn>"


def _format_word(text: str) -> str:
    text = XML_CONTROL_CHARACTER.sub("", text)
    if (noise := _NOISE.fullmatch(text)) is None or (noise[1] and noise[3]):
        return escape(text)
    extent = "end" if noise[1] else "begin" if noise[3] else "instantaneous"
    return f'<Event desc={quoteattr(noise[2])} type="noise" extent="{extent}"/>'


def _format_time_attributes(start: float, end: float) -> str:
    return f'startTime="{fields.format_seconds(start)}" endTime="{fields.format_seconds(end)}"'
