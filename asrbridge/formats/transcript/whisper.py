"""Read the JSON output of Whisper and WhisperX, with or without word times."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from asrbridge.core.files import PathLike, read_text
from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.formats.common import fields
from asrbridge.formats.common.json_values import parse_time_span
from asrbridge.formats.common.serialization import parse_finite_float, parse_json, wrap_parse_errors
from asrbridge.formats.transcript import directories


def read_whisper_json(path: PathLike, *, encoding: str = "utf-8") -> Transcript:
    """Read a `.json` file, or a directory of them. The recording id is the file's stem."""
    transcript = directories.read_transcript_files(
        Path(path), (".json",), partial(_read_file, encoding)
    )
    return replace(transcript, has_cues=True)


def _read_file(encoding: str, path: Path) -> Transcript:
    recording, text, segments = fields.derive_file_id(path), read_text(path, encoding), []
    with wrap_parse_errors("Whisper's JSON output", path):
        for entry in parse_json(text)["segments"]:
            start, end = _parse_span(entry)
            words = _parse_words(entry.get("words") or ())
            if words := words or fields.create_untimed_words(entry["text"].split()):
                segment_id = fields.format_span_id(recording, start, end)
                speaker = str(entry.get("speaker") or "") or None
                segments.append(Segment(segment_id, recording, start, end, speaker, words=words))
    return Transcript(fields.make_segment_ids_unique(segments))


def _parse_span(entry: dict[str, Any]) -> tuple[float, float]:
    return parse_time_span(entry["start"], entry["end"])


def _parse_words(entries: Any) -> tuple[Word, ...]:
    """Join the parts of a word such as " 10" + "-minute", where leading spaces mark new words.

    WhisperX and languages without spaces have no such marks, and give one word for each entry.
    """
    has_leading_spaces = any(entry["word"].startswith(" ") for entry in entries)
    words: list[Word] = []
    for entry in entries:
        start, end = _parse_span(entry) if "start" in entry else (None, None)
        probability = entry.get("probability", entry.get("score"))
        confidence = None if probability is None else parse_finite_float(probability)
        tokens = entry["word"].split()
        if tokens and words and has_leading_spaces and not entry["word"].startswith(" "):
            words[-1] = replace(words[-1], text=words[-1].text + tokens.pop(0), end=end)
        words += (Word(token, start, end, confidence) for token in tokens)
    return tuple(words)
