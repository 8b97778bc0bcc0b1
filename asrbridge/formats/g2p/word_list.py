"""Lists of words or names, one per line."""

import re
from collections.abc import Collection
from itertools import starmap
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines
from asrbridge.core.lexicon import Lexicon, Pronunciation, strip_variant
from asrbridge.formats.dictionary.rows import (
    parse_with_phone_set,
    remove_comments_and_headers,
    split_row,
    split_rows,
)
from asrbridge.formats.registry import require_plain_text

_SINGLE_WORD = re.compile(r"[\w']\S*")
"""A line that can be neither a comment nor a header."""


def read_list_entries(path: PathLike, *, encoding: str = "utf-8") -> list[str]:
    """Read the distinct lines, each up to its first tab. Spaces are kept, as in `New York`."""
    require_plain_text(path, "a word list")
    texts = dict(numbered_lines(path, encoding))
    if all(_SINGLE_WORD.fullmatch(text) for text in texts.values()):
        return list(dict.fromkeys(texts.values()))
    rows = remove_comments_and_headers(starmap(split_row, texts.items()), Path(path))
    lines = (texts[row.line].partition("\t")[0] for row in rows)
    return list(dict.fromkeys(" ".join(text.split()) for text in lines))


def read_names(path: PathLike, *, encoding: str = "utf-8") -> list[str]:
    """Read the individual words of a list, or of a dictionary with an unknown phone set."""
    entries = [entry.split() for entry in read_list_entries(path, encoding=encoding)]
    trailing_fields = [field for fields in entries for field in fields[1:]]
    # Unlike the later words of names, phones are short and there are several per line.
    is_dictionary = 2 * len(entries) <= len(trailing_fields) and sum(
        map(len, trailing_fields)
    ) < 3 * len(trailing_fields)
    words = (word for fields in entries for word in (fields[:1] if is_dictionary else fields))
    return list(dict.fromkeys(map(strip_variant, words)))


def read_word_list(path: PathLike, phones: Collection[str], *, encoding: str = "utf-8") -> Lexicon:
    """Read individual words, each with any pronunciations that its lines give in `phones`.

    A dictionary is therefore a valid word list. `New York` is two words.
    """
    require_plain_text(path, "a word list")
    table: dict[str, tuple[Pronunciation, ...]] = {}
    file = Path(path)
    for row in remove_comments_and_headers(split_rows(file, encoding), file):
        word, variant = row.word, parse_with_phone_set(row, phones, file)
        pronunciation = list(variant.phones)
        unknown_phones = [phone for phone in pronunciation if phone not in phones]
        if pronunciation and not unknown_phones:
            word = strip_variant(word)
            table[word] = (*table.get(word, ()), variant)
        elif unknown_phones and (row.cells or _is_probably_pronunciation(pronunciation, phones)):
            message = (
                "expected one word and its phones, but the "
                f"model has no phone {unknown_phones[0]!r}"
            )
            raise InputError(message, path, line=row.line)
        else:
            table |= {token: () for token in (word, *row.fields) if token not in table}
    if not table:
        raise InputError("holds no words", path, line=1)
    return Lexicon(table)


def _is_probably_pronunciation(fields: list[str], phones: Collection[str]) -> bool:
    """Return whether most `fields` are phones, ignoring stress and case (not so `Andrew Ng`)."""
    unstressed = (field.rstrip("012") for field in fields)
    n_phones = sum(field in phones or field.swapcase() in phones for field in unstressed)
    return len(fields) > 1 and 2 * n_phones > len(fields)
