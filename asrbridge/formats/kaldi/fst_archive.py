"""Kaldi's archives of FSTs and lattices, in binary or as text. They are streamed in batches."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from asrbridge.core.arrays import compute_offsets
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, create_binary, read_bytes, read_text_blocks
from asrbridge.core.fst import FINAL, NO_STATE, FstBatch
from asrbridge.formats.common.byte_cursor import TruncatedInputError
from asrbridge.formats.common.fields import replace_whitespace
from asrbridge.formats.kaldi.binary import BINARY_HEADER, MAX_TOKEN_BYTES, KaldiReader, open_kaldi
from asrbridge.formats.openfst.binary import (
    MAGIC,
    parse_compact_lattices,
    parse_fst,
    serialize_fsts,
)
from asrbridge.formats.openfst.text import format_fst_texts, parse_fst_text

type _Paragraph = tuple[int, str, str, bool]
"""The first line's number, the key, the rows, and whether a blank line follows."""

_INITIAL_WINDOW_BYTES, _BATCH_BYTES, _MAX_PREFETCH_BYTES = 1 << 16, 1 << 21, 1 << 24
_KEY = re.compile(rb"\s*([^\s\0]+) (?:\0B)?")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_ROW = re.compile(r"\d+\s+(\d+\s.*|\S*,\S*)")


class FstEntries(NamedTuple):
    """Consecutive FSTs of an archive, with their keys and where each starts."""

    keys: Sequence[str]
    fsts: FstBatch
    positions: Sequence[int]
    unit: Literal["line", "offset"]

    def split(self) -> Iterator[FstEntries]:
        """Yield each FST in a batch of its own."""
        for key, fst, position in zip(self.keys, self.fsts, self.positions, strict=True):
            yield FstEntries([key], FstBatch.from_fst(fst), [position], self.unit)


def read_fst_archive(path: PathLike, encoding: str = "utf-8") -> Iterator[FstEntries]:
    """Yield batches of compact lattices. Any other FST is alone in its batch."""
    if not (head := read_bytes(path, MAX_TOKEN_BYTES)):
        raise InputError("is empty", path, offset=0)
    if MAGIC in head or b" " + BINARY_HEADER in head:
        with open_kaldi(path) as reader:
            yield from _read_binary_entries(reader)
    else:
        for paragraphs in _read_paragraphs(path, encoding):
            yield from _parse_paragraphs(paragraphs, path)


def write_fst_archive(
    batches: Iterable[tuple[Sequence[str], FstBatch]], path: PathLike, *, binary: bool = True
) -> None:
    with create_binary(path) as stream:
        for keys, fsts in batches:
            prefixes = (f"{replace_whitespace(key)} ".encode() for key in keys)
            texts = ((b"\n", text, b"\n") for text in ([] if binary else format_fst_texts(fsts)))
            entries = zip(prefixes, serialize_fsts(fsts) if binary else texts, strict=True)
            stream.write(b"".join([part for key, parts in entries for part in (key, *parts)]))


def _read_binary_entries(reader: KaldiReader) -> Iterator[FstEntries]:
    """Parse from a read-ahead window that grows as needed, since no header has an FST's size."""
    window_size = _INITIAL_WINDOW_BYTES
    while not reader.is_at_end():
        data = reader.peek(window_size)
        if lattices := parse_compact_lattices(data):
            keys, fsts, offsets, n_consumed = lattices
            yield FstEntries(keys, fsts, (reader.offset + offsets).tolist(), "offset")
            max_entry_size = n_consumed // len(keys)
        else:
            n_consumed, max_entry_size = yield from _parse_window(reader, data, window_size)
        reader.read(n_consumed)
        window_size = (
            max(window_size, _BATCH_BYTES, min(8 * max_entry_size, _MAX_PREFETCH_BYTES))
            if n_consumed
            else 4 * window_size
        )


def _parse_window(
    reader: KaldiReader, data: bytes, window_size: int
) -> Generator[FstEntries, None, tuple[int, int]]:
    """Yield the whole FSTs of `data` singly. Return their total and maximum size in bytes."""
    n_consumed = max_entry_size = 0
    try:
        while key := _KEY.match(data, n_consumed):
            fst, end = parse_fst(data, key.end())
            keys, offsets = [key[1].decode(errors="replace")], [reader.offset + key.end()]
            yield FstEntries(keys, FstBatch.from_fst(fst), offsets, "offset")
            n_consumed, max_entry_size = end, max(max_entry_size, end - n_consumed)
            if fst.start == NO_STATE:  # The lattices after a failed utterance can share a batch.
                break
    except InputError as error:
        if not isinstance(error, TruncatedInputError) or len(data) < window_size:
            offset = reader.offset + (error.offset or 0)
            raise InputError(error.message, reader.path, offset=offset) from None
    if not key and not n_consumed:
        raise reader.create_error("expected an utterance's id, a space and a lattice")
    return n_consumed, max_entry_size


def _parse_paragraphs(paragraphs: Sequence[_Paragraph], path: PathLike) -> Iterator[FstEntries]:
    """Parse compact lattices as one text. If that fails, parse each paragraph alone."""
    lines, keys, texts, are_terminated = zip(*paragraphs, strict=True)
    if all(texts) and all(are_terminated) and not any(map(_ROW.fullmatch, keys)):
        with suppress(InputError):
            fst = parse_fst_text("\n".join(texts), path)
            first_rows = compute_offsets(np.array([text.count("\n") + 1 for text in texts]))
            if fst.alignments and not fst.output_symbols and first_rows[-1] == len(fst.sources):
                batch = FstBatch(fst, first_rows, fst.sources[first_rows[:-1]].astype(np.int64))
                if batch.state_counts.sum() <= 2 * first_rows[-1]:
                    yield FstEntries(keys, batch, lines, "line")
                    return
    for line, key, text, is_terminated in paragraphs:
        if _ROW.fullmatch(key):
            message = "expected an utterance's id; a blank line ends a lattice"
            raise InputError(message, path, line=line)
        fst = parse_fst_text(text, path, line + 1)
        if not is_terminated and (
            not text or {*fst.targets.tolist()} - {FINAL, *fst.sources.tolist()}
        ):
            message = f"the file ends in the middle of {key[:80]}"
            raise InputError(message, path, line=line + f"\n{text}".rstrip().count("\n"))
        yield FstEntries([key], FstBatch.from_fst(fst), [line], "line")


def _read_paragraphs(path: PathLike, encoding: str) -> Iterator[list[_Paragraph]]:
    """Yield the paragraphs that end in each block of the file."""

    def split_key(text: str, is_terminated: bool) -> list[_Paragraph]:
        body = text.lstrip()
        key, _, rows = body.partition("\n")
        first_line = line + text.count("\n", 0, len(text) - len(body))
        return [(first_line, key.strip(), rows, is_terminated)] if body else []

    pending, line = "", 1
    for _, block in read_text_blocks(path, encoding):
        search_start, pending, start = max(len(pending) - 1, 0), pending + block, 0
        paragraphs = []
        for blank in _BLANK_LINE.finditer(pending, search_start):
            text = pending[start : blank.start()]
            paragraphs += split_key(text, True)
            line, start = line + text.count("\n") + 2, blank.end()
        pending = pending[start:]
        if paragraphs:
            yield paragraphs
    if paragraphs := split_key(pending, False):
        yield paragraphs
