"""Map written words onto a G2P model's alphabet."""

import re
import unicodedata
from collections.abc import Container
from typing import NamedTuple

from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import Lexicon, is_spoken
from asrbridge.core.models.g2p import MAX_LETTERS, Phones

_ASCII_PUNCTUATION = str.maketrans("’‘ʼ‐‑–", "'''---")
_SEPARATORS = "- _"
_SILENT = "'."
# Romanian is typed with both commas and cedillas. The others have no decomposition in Unicode.
_SUBSTITUTES = {
    **{"ş": "ș", "ș": "ş", "ţ": "ț", "ț": "ţ"},
    **{"œ": "oe", "æ": "ae", "ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ı": "i"},
}


class Spelling(NamedTuple):
    parts: tuple[str, ...]
    """Pronounced separately. A word is split at hyphens and spaces outside the alphabet."""
    replaced: dict[str, str]
    """The substitute for each letter outside the alphabet."""


def normalize_spelling(word: str, keep_case: bool) -> str:
    if word.isascii():
        return word if keep_case else word.lower()
    translated = word.translate(_ASCII_PUNCTUATION)
    return unicodedata.normalize("NFC", translated if keep_case else translated.lower())


def build_training_pairs(lexicon: Lexicon, keep_case: bool) -> list[tuple[str, Phones]]:
    """Return the distinct (spelling, phones) pairs of `lexicon`, without fillers."""
    pairs = dict.fromkeys(
        (normalize_spelling(word, keep_case), variant.phones)
        for word, variants in lexicon.entries.items()
        if 0 < len(word) <= MAX_LETTERS and is_spoken(word)
        for variant in variants
        if 0 < len(variant.phones) <= MAX_LETTERS
    )
    if not pairs:
        raise InputError("the dictionary has no words to learn from")
    return list(pairs)


def map_to_alphabet(word: str, alphabet: Container[str], keep_case: bool) -> Spelling:
    """Spell `word` in `alphabet`. Raise `InputError` if a letter has no substitute.

    >>> map_to_alphabet("Café-Noir", set("abcdefinor"), False)
    Spelling(parts=('cafe', 'noir'), replaced={'é': 'e'})
    """
    if len(word) > MAX_LETTERS:
        raise InputError(f"it has over {MAX_LETTERS} letters")
    letters = normalize_spelling(word, keep_case)
    if all(map(alphabet.__contains__, letters)):
        return Spelling((letters,) if letters else (), {})
    letters = "".join([_find_equivalent(letter, alphabet) for letter in letters])
    unseen = [letter for letter in dict.fromkeys(letters) if letter not in alphabet]
    substitutes = {
        c: _find_substitute(c, alphabet) for c in unseen if c not in _SEPARATORS + _SILENT
    }
    if unknown := [letter for letter, substitute in substitutes.items() if substitute is None]:
        raise InputError(f"the model has never seen {', '.join(map(repr, unknown))}")
    replaced = {letter: substitute or "" for letter, substitute in substitutes.items()}
    separators = {character: "\n" * (character in _SEPARATORS) for character in unseen}
    mapped = letters.translate(str.maketrans(separators | replaced))
    return Spelling(tuple(re.findall(r"[^\n]+", mapped)), replaced)


def _find_equivalent(letter: str, alphabet: Container[str]) -> str:
    """Return a canonically equivalent form of `letter` in `alphabet`, or else `letter`."""
    decomposed = unicodedata.normalize("NFD", letter)
    base, marks, forms = decomposed[0], decomposed[1:], [letter, decomposed]
    for index, mark in enumerate(marks):  # ệ is also ê with a dot, or ẹ with a circumflex.
        other_marks = marks[:index] + marks[index + 1 :]
        forms.append(unicodedata.normalize("NFC", base + mark) + other_marks)
    return next((form for form in forms if all(c in alphabet for c in form)), letter)


def _find_substitute(letter: str, alphabet: Container[str]) -> str | None:
    base_letter = "".join(
        c for c in unicodedata.normalize("NFKD", letter) if not unicodedata.combining(c)
    )
    options = (letter.swapcase(), _SUBSTITUTES.get(letter, letter), base_letter)
    return next((option for option in options if all(c in alphabet for c in option)), None)
