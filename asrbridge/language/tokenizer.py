"""Split typed text into tokens, and a token into spoken words."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise

from asrbridge.language.numbers import NumberSpeller
from asrbridge.language.rules import Rules, any_of

_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‘": "'", "ʼ": "'", "−": "-", "℃": "°C", "\xad": "", "\ufeff": ""}
)
_MARKS = (
    r"\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u09e3\u0c00-\u0c63\u0c81-\u0ce3"
)
"""Combining marks, which `\\w` does not match: Latin, Hebrew, Arabic and Indic."""
_WORD = rf"(?:[^\W\d_][{_MARKS}]*)+(?:'[^\W\d_]+)*"
_TAG = r"\[[^\[\]\n]{1,40}\]|<[^<>\s]{1,40}>|\{[^{}\s]{1,40}\}|\+\+[^+\s]{1,40}\+\+"
_FIELD = re.compile(rf"(?P<tag>{_TAG})[.,;:!?]*|(?:(?!{_TAG})\S)+")
_SEPARATOR = re.compile(
    r"(?<=\S)(?:(?:[—―…]|--|\.\.\.)+"
    r"|(?<!\d)[–/,;:!?]+|[–/,;:!?]+(?!\d)"  # Between digits, these are part of a number.
    r"|(?<=[^\W\d_]{2})\.(?=\W?[^\W\d_])|(?<=\d)\.(?=[^\W\d_]{2}))"
    r"(?=[\"'“‘(]?\w)"
)


def normalize_typography(token: str) -> str:
    return token if token.isascii() else token.translate(_TYPOGRAPHY)


def is_tag(token: str) -> bool:
    """Return whether `token` is an annotation, such as `[laughter]` or `<VOCNOISE>`."""
    return bool((match := _FIELD.fullmatch(token)) and match["tag"])


def split_tokens(text: str, is_known: Callable[[str], bool]) -> Iterator[str]:
    """Split at spaces, and after the dashes, slashes and punctuation that lack one.

    Tokens keep their punctuation. A tag, or a field for which `is_known` holds, is not split.

    >>> list(split_tokens("Wait—and/or go.Now [door slams] at 9:30", lambda _: False))
    ['Wait—', 'and/', 'or', 'go.', 'Now', '[door slams]', 'at', '9:30']
    """
    for match in _FIELD.finditer(text):
        field = match[0]
        ends = [] if field.isalpha() else [m.end() for m in _SEPARATOR.finditer(field)]
        if not ends or match["tag"] or is_known(field):
            yield field
        else:
            yield from (field[a:b] for a, b in pairwise([0, *ends, len(field)]))


class WordSplitter:
    def __init__(self, rules: Rules) -> None:
        self.numbers = NumberSpeller(rules)
        symbols = {sign: f" {word} " for sign, word in rules.symbols.items()}
        self._symbols = str.maketrans(symbols | rules.letters)
        compound = f"(?:-{_WORD})*" if rules.keeps_hyphens else ""
        enclitic = rf"-(?:{any_of(rules.enclitics)})"
        self._word_regex = re.compile(
            rf"(?:{any_of(rules.whole_words)})\b|(?:{any_of(rules.elisions)})'"
            rf"|{enclitic}(?=(?:{enclitic}){{0,2}}(?![\w-]))|{_WORD}{compound}"
        )

    def split_words(self, text: str) -> list[str]:
        """Return the words of the lowercase `text`, with its numbers and symbols spelled out."""
        if not text.isalpha() or not text.isascii():
            text = self.numbers.spell_numbers(text).translate(self._symbols)
            text = unicodedata.normalize("NFKC", text).lower()
        return self._word_regex.findall(text)
