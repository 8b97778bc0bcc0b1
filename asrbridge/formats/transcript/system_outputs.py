"""Distinguish plain text, which is paired by line, from ASR output, which is paired by id."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.files import format_suffix, numbered_lines
from asrbridge.formats import registry
from asrbridge.formats.format import Format
from asrbridge.formats.transcript.files import MANIFEST_FORMATS, compare_first_fields
from asrbridge.formats.transcript.utterance_ids import detect_utterance_ids

_KINDS = ("transcript", "lattice")
_PLAIN_SUFFIXES = (".txt", ".text", ".tsv")


def detect_system_formats(
    paths: Sequence[Path], name: str | None, encoding: str
) -> list[Format] | None:
    """Return each file's transcript or lattice format, or None if all are plain text."""
    if name:
        return None if name.lower() == "plain" else [_get_system_format(name)] * len(paths)
    # Detection is slow, so skip the files with the same suffix as a plain first file.
    is_plain = _detect_structured_format(paths[0]) is None and _detect_ids(paths[0]) is False
    suffix = format_suffix(paths[0])
    detected = [
        None if is_plain and format_suffix(path) == suffix else _detect_structured_format(path)
        for path in paths
    ]
    has_ids = {
        p: _detect_ids(p) for p, format in zip(paths, detected, strict=True) if format is None
    }
    ambiguous = [path for path, is_id in has_ids.items() if is_id is None]
    # Combining as text is safe for ids that are in one order, since every system votes for them.
    is_keyed = len(ambiguous) < len(paths) or compare_first_fields(ambiguous) is True
    has_ids |= dict.fromkeys(ambiguous, is_keyed)
    if plain_path := next((path for path, is_id in has_ids.items() if not is_id), None):
        if structured_format := next(filter(None, detected), None):
            message = f"is plain text, but another input reads as {structured_format.description}"
            raise InputError(f"{message}; if all are text, pass `format='plain'`", plain_path)
        return None
    if not any(detected) and not all(next(numbered_lines(path, encoding), None) for path in paths):
        return None
    return [format or registry.get_format("kaldi-text") for format in detected]


def _get_system_format(name: str) -> Format:
    with suppress(InputError):
        return registry.get_format(name, "lattice")
    return registry.get_format(name, "corpus" if name.lower() in MANIFEST_FORMATS else "transcript")


def _detect_structured_format(path: Path) -> Format | None:
    """Return the format that the file's signature or a specific suffix identifies, if any."""
    suffix = format_suffix(path)
    for kind in _KINDS:
        with suppress(InputError):
            format = registry.detect_format(path, kind)
            matches_suffix = suffix in format.suffixes and suffix not in _PLAIN_SUFFIXES
            if matches_suffix or registry.has_signature(path, format):
                return format
    for name in MANIFEST_FORMATS:
        if registry.has_signature(path, manifest := registry.get_format(name, "corpus")):
            return manifest
    if path.is_dir():
        raise InputError("is a directory without lattices; pass each system's file", path)
    return None


def _detect_ids(path: Path) -> bool | None:
    registry.require_plain_text(path, "plain text, a transcript or lattices")
    return detect_utterance_ids(registry.read_sample(path))
