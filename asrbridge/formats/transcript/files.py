"""Read transcripts whose format depends on their context: other inputs, or the expected ids."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.transcript import Transcript
from asrbridge.formats import registry
from asrbridge.formats.format import Format
from asrbridge.formats.transcript.utterance_ids import AmbiguousIdsError

MANIFEST_FORMATS = ("nemo", "lhotse")
"""The corpus formats that also serve as transcripts."""
_MIN_DISTINCT_IDS = 20
"""From this count on, distinct first fields are almost certainly ids and not words."""


def identify_transcript(path: PathLike, format_name: str | None = None) -> Format | None:
    """Return the transcript or corpus format, or None if it is `kaldi-text` or `plain`."""
    if Path(path, "text").is_file() and Path(path, "wav.scp").is_file():
        return registry.get_format(format_name or "kaldi-data", "corpus")
    if format_name:
        kind = "corpus" if format_name.lower() in MANIFEST_FORMATS else "transcript"
        return registry.get_format(format_name, kind)
    manifests = (registry.get_format(name, "corpus") for name in MANIFEST_FORMATS)
    candidates = (*registry.list_formats("transcript"), *manifests)
    try:
        return registry.detect_format_among(path, candidates, "transcript format")
    except AmbiguousIdsError:
        return None


def read_transcript(path: PathLike, format: Format, **options: Any) -> Transcript:
    """Read a transcript, or the text of a corpus. Repeated utterance ids are an error."""
    data = registry.read(path, format.kind, format.name, **options)
    transcript: Transcript = data.transcript if format.kind == "corpus" else data
    for message, cases in transcript.problems.items():
        raise InputError(f"has {message}: {format_truncated_list(cases)}", path)
    return transcript


def read_keyed_transcript(path: PathLike, *, encoding: str = "utf-8") -> Transcript:
    """Read a transcript that the caller pairs by id, so ambiguous first fields are ids."""
    format = identify_transcript(path) or registry.get_format("kaldi-text")
    return read_transcript(path, format, encoding=encoding)


def read_first_fields(path: PathLike) -> list[str]:
    """Return the lower-case first field of each of the file's first lines."""
    return [row[0].lower() for row in registry.read_sample(path).rows]


def resolve_with_ids(path: PathLike, known_ids: Collection[str]) -> Format:
    """Return `kaldi-text` if half the first fields are in the lower-case `known_ids`."""
    fields = read_first_fields(path)
    has_ids = 2 * sum(field in known_ids for field in fields) >= len(fields)
    return registry.get_format("kaldi-text" if has_ids else "plain")


def compare_first_fields(paths: Sequence[PathLike]) -> bool | None:
    """Decide for ambiguous files together: True for ids, False for words, None if unknown."""
    first, *others = columns = [read_first_fields(path) for path in paths]
    shared = set(first).intersection(*others)
    if all(len(column) == len(shared) for column in columns):
        is_reordered = any(column != first for column in others)
        return True if is_reordered or len(shared) >= _MIN_DISTINCT_IDS else None
    if len(shared) >= _MIN_DISTINCT_IDS:
        return True
    is_parallel = len(set(map(len, columns))) == 1 and all(
        len({column.index(field) for column in columns}) == 1 for field in shared
    )
    return False if is_parallel or not shared else None
