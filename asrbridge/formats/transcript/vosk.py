"""Read the JSON results of Vosk's recognizer, and the JSON of `vosk-transcriber`."""

import logging
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any

from asrbridge.core.files import PathLike
from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.formats.common import fields
from asrbridge.formats.common.json_values import (
    locate_json_errors,
    parse_time_span,
    read_json_objects,
)
from asrbridge.formats.common.serialization import parse_finite_float
from asrbridge.formats.transcript import directories

_log = logging.getLogger(__name__)


def read_vosk_json(path: PathLike, *, encoding: str = "utf-8") -> Transcript:
    """Read a file, or a directory of them. The recording id is the file's stem.

    Each result with word times is a segment. Without times, the file is one segment.
    """
    suffixes = ".json", ".jsonl"
    return directories.read_transcript_files(Path(path), suffixes, partial(_read_file, encoding))


def _read_file(encoding: str, path: Path) -> Transcript:
    utterances: list[tuple[Word, ...]] = []
    partial_words: tuple[Word, ...] = ()
    has_alternatives = False
    for line, result in read_json_objects(path, encoding):
        with locate_json_errors("a Vosk result", path, line):
            if "partial" in result:
                partial_words = _parse_words(result, "partial_result", "partial") or partial_words
            elif "monologues" in result:
                utterances += (_parse_words(m, "terms", "text") for m in result["monologues"])
            else:
                best, *others = result.get("alternatives") or [result]
                utterances.append(_parse_words(best, "result", "text"))
                partial_words, has_alternatives = (), has_alternatives or bool(others)
    if partial_words:
        _log.warning("%s ends with a partial result, which is read as final", path)
    utterances = [words for words in (*utterances, partial_words) if words]
    omitted = ("all but the first of each result's alternatives",) * has_alternatives
    return Transcript(_build_segments(fields.derive_file_id(path), utterances), omitted=omitted)


def _parse_words(result: dict[str, Any], words_key: str, text_key: str) -> tuple[Word, ...]:
    if not result.get(words_key):
        return fields.create_untimed_words(unicodedata.normalize("NFC", result[text_key]).split())
    words = []
    for entry in result[words_key]:
        span = parse_time_span(entry["start"], entry["end"])
        value = entry.get("conf", entry.get("confidence"))
        confidence = None if value is None else parse_finite_float(value)
        text = unicodedata.normalize("NFC", entry.get("text") or entry["word"])
        words += [Word(token, *span, confidence) for token in text.split()]
    return tuple(words)


def _build_segments(recording: str, utterances: list[tuple[Word, ...]]) -> tuple[Segment, ...]:
    spans = [Segment("", recording, words=words).span for words in utterances]
    if not spans or not all(spans):
        words = tuple(word for utterance in utterances for word in utterance)
        return (Segment(recording, recording, words=words),)
    return fields.make_segment_ids_unique(
        Segment(fields.format_span_id(recording, *span), recording, *span, words=words)
        for span, words in zip(filter(None, spans), utterances, strict=True)
    )
