"""CoNLL-U treebanks: surface words with their tags and optional times."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines
from asrbridge.core.transcript import Word
from asrbridge.formats.common import fields

_N_COLUMNS = 10


@dataclass(frozen=True, slots=True)
class Sentence:
    metadata: Mapping[str, str]
    """The sentence's `# name = value` lines."""
    words: tuple[Word, ...]
    tags: tuple[str, ...]
    """Universal parts of speech. A contraction, such as `du`, has that of its first part."""
    relations: tuple[str, ...]
    """Dependency relations to each word's head, likewise."""


def read_conllu(path: PathLike, *, encoding: str = "utf-8") -> Iterator[Sentence]:
    """Yield the sentences. Times come from `AlignBegin` and `AlignEnd`, as in spoken treebanks."""
    metadata: dict[str, str] = {}
    rows: list[tuple[int, list[str]]] = []
    for line_number, line in numbered_lines(path, encoding, keep_blank=True):
        if rows and (not line or line.startswith("#")):
            yield _parse_sentence(metadata, rows, Path(path))
            metadata, rows = {}, []
        if line.startswith("#"):
            name, _, value = line[1:].partition("=")
            metadata[name.strip()] = value.strip()
        elif line:
            rows.append((line_number, line.split("\t")))
    if rows:
        yield _parse_sentence(metadata, rows, Path(path))


def _parse_sentence(
    metadata: dict[str, str], rows: list[tuple[int, list[str]]], path: Path
) -> Sentence:
    words: list[Word] = []
    tags: list[str] = []
    relations: list[str] = []
    contraction, last_part = "", ""
    for line, row in rows:
        if len(row) != _N_COLUMNS:
            message = f"expected CoNLL-U's {_N_COLUMNS} columns between tabs, found {len(row)}"
            raise InputError(message, path, line=line)
        if "-" in row[0]:
            contraction, last_part = row[1], row[0].partition("-")[2]
        elif "." not in row[0]:
            start, end = _parse_span(row[-1], path, line)
            if last_part and not contraction:
                words[-1] = Word(words[-1].text, words[-1].start, end or words[-1].end)
            else:
                words.append(Word(contraction or row[1], start, end))
                tags.append(row[3])
                relations.append(row[7])
            contraction, last_part = "", "" if row[0] == last_part else last_part
    return Sentence(metadata, tuple(words), tuple(tags), tuple(relations))


def _parse_span(misc: str, path: Path, line: int) -> tuple[float | None, float | None]:
    if "AlignBegin=" not in misc or "AlignEnd=" not in misc:
        return None, None
    values = dict(entry.partition("=")[::2] for entry in misc.split("|"))
    start, end = (
        fields.parse_number(values.get(name, ""), name, path, line) / 1000
        for name in ("AlignBegin", "AlignEnd")
    )
    return start, end
