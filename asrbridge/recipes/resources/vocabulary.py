"""Match words to a dictionary or a language model that may spell them in another case."""

import re
import unicodedata
from collections.abc import Container, Iterable

from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon, is_filler, is_spoken
from asrbridge.core.model import AcousticModel
from asrbridge.formats.model.dictionary import filter_by_model_phones, format_unknown_phones

_MAX_UNUSABLE_FRACTION = 0.01  # Large dictionaries have a few stray entries. More is a mismatch.
_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
_PUNCTUATION = r"""-–—.,;:!?¡¿…"“”„«»()*_"""
_EDGE_CHARACTERS = _PUNCTUATION + "'"
_COMPOUND_SEPARATOR = re.compile(r"[-–—/…]|\.\.\.")


def list_case_forms(word: str) -> tuple[str, ...]:
    """Return `word` in each case, and then also composed and decomposed."""
    forms = word, word.lower(), word.upper(), word.capitalize()
    if word.isascii():
        return forms
    return *forms, *(unicodedata.normalize(n, form) for n in ("NFC", "NFD") for form in forms)


def find_spelling(word: str, vocabulary: Container[str]) -> str | None:
    """Return the first of `word`'s case forms that is in `vocabulary`, or None."""
    return next((form for form in list_case_forms(word) if form in vocabulary), None)


def find_missing_words(words: Iterable[str], lexicon: Lexicon) -> list[str]:
    """Return the spoken `words` that have no pronunciation in `lexicon`."""
    return [word for word in words if is_spoken(word) and not find_spelling(word, lexicon)]


def match_dictionary_words(
    token: str, lexicon: Lexicon, fillers: Lexicon
) -> tuple[str, ...] | None:
    """Return the dictionary words that make up a written `token`, or None if it is OOV.

    Surrounding punctuation is ignored, and an OOV compound is split into its parts.
    """
    normalized = token.translate(_APOSTROPHES)
    for form in (
        token,
        normalized,
        normalized.strip(_PUNCTUATION),
        normalized.strip(_EDGE_CHARACTERS),
    ):
        if spelling := find_spelling(form, lexicon.entries) or find_spelling(form, fillers.entries):
            return (spelling,)
        if is_filler(form):
            return (form,)
    if not form:
        return ()
    parts = [part for part in _COMPOUND_SEPARATOR.split(form) if part]
    part_matches = (
        [match_dictionary_words(part, lexicon, fillers) for part in parts]
        if parts != [form]
        else [None]
    )
    if None in part_matches:
        return None
    return tuple(word for words in part_matches for word in words or ())


def find_oov_parts(token: str, lexicon: Lexicon, fillers: Lexicon) -> list[str]:
    """Return the parts of `token` that `match_dictionary_words` cannot match, lowercased."""
    if match_dictionary_words(token, lexicon, fillers) is not None:
        return []
    parts = (
        part.strip(_EDGE_CHARACTERS)
        for part in _COMPOUND_SEPARATOR.split(token.translate(_APOSTROPHES))
    )
    return [
        part.lower() for part in parts if match_dictionary_words(part, lexicon, fillers) is None
    ]


def has_no_digits(word: str) -> bool:
    """Return whether `word` suits G2P, which cannot learn numbers from a dictionary."""
    return not any(map(str.isdigit, word))


def build_decoding_lexicon(
    words: Iterable[str], lexicon: Lexicon, model: AcousticModel, dictionary: PathLike
) -> tuple[Lexicon, list[str]]:
    """Return the pronunciations of a language model's `words`, and OOV warnings."""
    spoken_words = list(filter(is_spoken, words))
    spellings = {word: find_spelling(word, lexicon.entries) for word in spoken_words}
    matched_lexicon = Lexicon({word: lexicon[form] for word, form in spellings.items() if form})
    if not matched_lexicon:
        message = (
            "has none of the language model's words, such "
            f"as {format_truncated_list(spoken_words, 5)}"
        )
        raise InputError(message, dictionary)
    usable_lexicon, warnings = filter_by_model_phones(matched_lexicon, model), []
    if unusable_words := [word for word in matched_lexicon.entries if word not in usable_lexicon]:
        unknown_phones = format_unknown_phones(matched_lexicon, model)
        message = (
            f"the model lacks the phones {unknown_phones}, which "
            f"these words need: {format_truncated_list(unusable_words)}"
        )
        if len(unusable_words) > _MAX_UNUSABLE_FRACTION * len(matched_lexicon):
            raise InputError(message, dictionary)
        warnings.append(f"{dictionary}: {message}")
    if oov_words := [word for word, form in spellings.items() if form is None]:
        warnings.append(
            f"{len(oov_words):,} of the language model's "
            f"{len(spoken_words):,} words are not in the "
            f"dictionary, and cannot be recognised: {format_truncated_list(oov_words)}"
        )
    return usable_lexicon, warnings
