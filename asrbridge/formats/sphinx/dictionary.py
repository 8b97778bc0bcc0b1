"""Sphinx dictionaries: `word PH PH`, with `word(2)` for a second pronunciation."""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import count, islice, takewhile
from pathlib import Path

from asrbridge.core.errors import format_truncated_list
from asrbridge.core.files import PathLike, read_text, write_lines
from asrbridge.core.garbage_collection import pause_garbage_collection
from asrbridge.core.lexicon import Lexicon, Pronunciation, strip_variant
from asrbridge.formats.dictionary.pronunciations import (
    MAX_VARIANTS,
    build_lexicon,
    check_unsupported_fields,
    replace_spaces_in_words,
)
from asrbridge.formats.dictionary.rows import Row, needs_row_parser, parse_rows, split_row
from asrbridge.formats.transcript.coercion import check_lossy_conversion

_COMMENT_PREFIXES = ("##", ";;")
_HEAD_ROWS = 100
_VARIANT = re.compile(r"(.+)\([^(]*\)")
"""pocketsphinx takes any text in closing parentheses for a variant, not only a number."""


@pause_garbage_collection()
def read_sphinx_dictionary(path: PathLike, *, encoding: str = "utf-8") -> Lexicon:
    file, text = Path(path), read_text(path, encoding)
    lines = text.split("\n")
    table, symbols = _split_plain_lines(lines)
    if table and not needs_row_parser(text, symbols):
        list(parse_rows(islice(_split_rows(lines), _HEAD_ROWS), file))  # Rejects a title or CSV.
        return Lexicon(table)
    entries = list(parse_rows(_split_rows(lines), file))
    words = {word for word, _ in entries}
    return build_lexicon(((_get_base_word(w, words), variant) for w, variant in entries), file)


def index_sphinx_dictionary(path: PathLike) -> Lexicon:
    """Index a dictionary without validation. Each word is parsed on lookup.

    The file must have no comments or blank lines, and must number each word's variants from 2.
    """
    return Lexicon(_IndexedEntries(path))


class _IndexedEntries(Mapping[str, tuple[Pronunciation, ...]]):
    def __init__(self, path: PathLike) -> None:
        text = read_text(path)
        self._phones = dict(line.split(" ", 1) for line in text.splitlines())
        self._n_words = len(self._phones) - text.count(") ")

    def __getitem__(self, word: str) -> tuple[Pronunciation, ...]:
        if word not in self:
            raise KeyError(word)
        labels = takewhile(self._phones.__contains__, (f"{word}({n})" for n in count(2)))
        return tuple(Pronunciation(tuple(self._phones[key].split())) for key in (word, *labels))

    def __contains__(self, word: object) -> bool:
        return word in self._phones and not str(word).endswith(")")

    def __iter__(self) -> Iterator[str]:
        return (label for label in self._phones if not label.endswith(")"))

    def __len__(self) -> int:
        return self._n_words


def _get_base_word(word: str, known_words: Container[str]) -> str:
    """Strip a variant's number, or any label if the base word is among `known_words`."""
    match = _VARIANT.fullmatch(word)
    return match[1] if match and match[1] in known_words else strip_variant(word)


def _split_plain_lines(lines: list[str]) -> tuple[dict[str, tuple[Pronunciation, ...]], set[str]]:
    """Return the entries and their phone set, or no entries if a line is invalid.

    This is twice as fast as `parse_rows`, and takes every field after the word for a phone.
    """
    table: dict[str, tuple[Pronunciation, ...]] = {}
    symbols: set[str] = set()
    create_tuple = tuple.__new__  # Bypasses the slower NamedTuple constructor.
    for fields in filter(None, map(str.split, lines)):
        word = fields.pop(0)
        if not fields:
            return {}, symbols
        symbols.update(fields)
        variants = (create_tuple(Pronunciation, (tuple(fields), None, None, ())),)
        if word[-1] == ")":
            word = _get_base_word(word, table)
        if (previous := table.setdefault(word, variants)) is not variants:
            if len(previous) == MAX_VARIANTS:
                return {}, symbols
            table[word] = previous + variants
    return table, symbols


def _split_rows(lines: list[str]) -> Iterator[Row]:
    stripped_lines = enumerate(map(str.strip, lines), 1)
    for row in (split_row(line, text) for line, text in stripped_lines if text):
        if "#" in row.fields and row.fields[-1] != "#" and not row.cells:  # CMUdict's comments
            row = row._replace(fields=row.fields[: row.fields.index("#")])
        if not row.word.startswith(_COMMENT_PREFIXES):
            yield row


def write_sphinx_dictionary(lexicon: Lexicon, path: PathLike, *, allow_lossy: bool = False) -> None:
    entries = replace_spaces_in_words(lexicon, allow_lossy).entries
    ambiguous_words = [
        w for w in entries if w.startswith(_COMMENT_PREFIXES) or _VARIANT.fullmatch(w)
    ]
    if ambiguous_words:
        description = (
            f"{format_truncated_list(ambiguous_words, 3)}, "
            "which Sphinx would read as comments or variants"
        )
        check_lossy_conversion(description, allow_lossy)
    check_unsupported_fields(lexicon, allow_lossy)
    omitted_words = set(ambiguous_words)
    lines = (
        f"{word}{f'({variant_number})' if variant_number > 1 else ''} {' '.join(variant.phones)}"
        for word, variants in entries.items()
        if word not in omitted_words
        for variant_number, variant in enumerate(variants, 1)
    )
    write_lines(path, lines)
