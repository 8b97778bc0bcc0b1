"""Pronounce names as they are written: acronyms, and names with digits or symbols.

A G2P model does not record its language. The language is the one whose number words the model
pronounces as that language's rules file does, and the file then supplies the letter names.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from asrbridge.core.models.g2p import MAX_LETTERS, Phones
from asrbridge.core.phone_sets import detect_phone_set
from asrbridge.language.phone_mapping import Inventory
from asrbridge.language.rules import Rules, list_languages, load_rules
from asrbridge.language.tokenizer import WordSplitter

_MAX_ACRONYM_LETTERS = 5
_MIN_PROBE_ACCURACY = 0.3
_MAX_NUMBER_READINGS = 4
_READING_DECAY = 0.3
"""The prior of each reading of a number, relative to the previous reading."""
_MIN_PRIOR, _MAX_LOWERCASE_PRIOR, _MIN_CONSONANTS_PRIOR = 0.05, 0.4, 0.9
_VOWEL_LETTER_PRIOR = 0.2
_THRESHOLDS = {2: -15.0, 3: -17.5, 4: -22.0, 5: -26.0}
"""By length, the log probability as a word below which a run of letters is spelled out. They are
from held-out words of CMUdict's training set."""
_CAPITALS_THRESHOLDS = {2: -9.5, 3: -11.0, 4: -18.5, 5: -22.5}
_CLOSED_SYLLABLE_THRESHOLD = -15.0
"""For three capitals that are a consonant, a vowel and a consonant, such as `GIF`."""
_MIN_UPPERCASE_LIST_SIZE = 10
_VOWEL = re.compile("[aeiouy\x80-\uffff]")
_CLOSED_SYLLABLE = re.compile("[^aeiou][aeiou][^aeiou]")
_HAS_SYMBOL = re.compile(r"[\d&+%]|^[^\W\d_]\.[^\W\d_](?:\.|$)")
_HAS_CAPITALS_RUN = re.compile(
    r"[A-Z]{2}[a-z]|[A-Z]{2}['\-_ ]|[a-z\-_ ][A-Z]{2}|\b[a-z][A-Z]|\b[A-Z]\b"
)
_CHUNK = re.compile(
    r"\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th|er|e|'?s)\b)?|[&+%]|[A-Z]{2,}(?:'[sS]|s)(?![a-z])"
    r"|[^\W\d_a-z]+(?![^\W\d_A-Z]|'\w)|[^\W\d_](?:[^\W\d_A-Z]|'\w)*"
)
_PLURAL = re.compile("([A-Z]{2,})(?:'[sS]|s)")


class Reading(NamedTuple):
    prior: float
    words: tuple[str, ...]
    """Each has an entry in `NameReader.pronunciations`, or needs a prediction."""


class NameReader:
    """Lists the readings of written names in one language."""

    def __init__(self, rules: Rules, pronunciations: dict[str, Phones]) -> None:
        self.pronunciations = {w + "." * (len(w) == 1): p for w, p in pronunciations.items()}
        """A letter's key ends in a period, since the letter may also be a word."""
        self._rules, self._splitter = rules, WordSplitter(rules)

    def list_readings(self, chunk: str, prior: float) -> list[Reading]:
        """Return the readings of a number, a symbol, or letters that are spelled out by `prior`."""
        if not chunk[0].isalpha():
            return self._list_number_readings(chunk.lower())
        stem = _strip_plural(chunk)
        letters = [f"{letter}." for letter in stem.lower()]
        if stem != chunk and "'s" in self.pronunciations:
            plural = f"{stem[-1].lower()}'s"
            letters[-1:] = [plural] if plural in self.pronunciations else [letters[-1], "'s"]
        key = chunk.lower()
        if key in self._rules.titles and not (chunk.isupper() or _VOWEL.search(key)):
            return [Reading(1.0, (self._rules.titles[key],))]
        if len(key) > 2 and key in self._rules.function_words:
            prior = min(prior, _MIN_PRIOR)
        if not all(letter in self.pronunciations for letter in letters):
            prior = 0.0
        readings = Reading(prior, tuple(letters)), Reading(1 - prior, (chunk,))
        return [reading for reading in readings if reading.prior >= _MIN_PRIOR]

    def _list_number_readings(self, chunk: str) -> list[Reading]:
        texts = [chunk, *self._splitter.numbers.list_readings(chunk)]
        if self._rules.number_language == "en" and re.fullmatch(r"[1-9](?!00)\d\d", chunk):
            texts.insert(0, f"{chunk[0]} {'oh' * (chunk[1] == '0')} {int(chunk[1:])}")  # A 747.
        texts = texts[: 1 if len(chunk) < 3 else _MAX_NUMBER_READINGS]
        readings = dict.fromkeys(tuple(self._splitter.split_words(text)) for text in texts)
        return [Reading(_READING_DECAY**i, words) for i, words in enumerate(readings) if words]


def create_name_reader(
    phones: Collection[str], predict_best: Callable[[list[str]], list[Phones]]
) -> NameReader | None:
    """Return the reader for the language of a model with `phones`, or None if it is unknown."""
    if not (phone_set := detect_phone_set(phones)):
        return None
    inventory = Inventory(phone_set, phones)
    best_reader, best_accuracy = None, _MIN_PROBE_ACCURACY
    for rules in map(load_rules, list_languages()):
        converted = {w: inventory.convert(ipa.split()) for w, ipa in rules.pronunciations.items()}
        probes = [word for word in converted if len(word) > 1 and word.isalpha()]
        matches = map(tuple.__eq__, predict_best(probes), map(converted.get, probes))
        if probes and (accuracy := sum(matches) / len(probes)) > best_accuracy:
            pronunciations = {word: phones for word, phones in converted.items() if phones}
            best_reader, best_accuracy = NameReader(rules, pronunciations), accuracy
        if best_accuracy > 2 * _MIN_PROBE_ACCURACY:
            break
    return best_reader


def is_uppercase_list(words: Sequence[str]) -> bool:
    """Return whether `words` are ordinary words in capitals, so that case marks no acronym."""
    return (
        len(words) >= _MIN_UPPERCASE_LIST_SIZE
        and sum(map(str.isupper, words)) > 0.9 * len(words)
        and 2 * sum(len(word) >= _MAX_ACRONYM_LETTERS for word in words) > len(words)
    )


def is_possible_name(word: str) -> bool:
    """Return False for most ordinary words, which are too long to be acronyms."""
    is_uniform = word.isalpha() and (word.islower() or word.isupper() or word.istitle())
    return bool(word) and not (is_uniform and len(word) > _MAX_ACRONYM_LETTERS)


def split_name(word: str, ignores_case: bool = False) -> list[str]:
    """Split `word` at digits and symbols, and around runs of capitals.

    >>> split_name("R2D2"), split_name("OpenAI"), split_name("McCoy")
    (['R', '2', 'D', '2'], ['Open', 'AI'], ['McCoy'])
    """
    is_compound = _HAS_SYMBOL.search(word) or (
        not ignores_case and _HAS_CAPITALS_RUN.search(word) and not re.match(r"M[Cc]|\w'\w\w", word)
    )
    if not is_compound or len(word) > MAX_LETTERS or re.search(r"[^\w&+%'.,\- ]", word):
        return [word]
    return _CHUNK.findall(word) or [word]


def compute_spelling_prior(chunk: str, log_prob: float | None, is_part: bool) -> float:
    """Return the probability that `chunk` is spelled out, and not read as a word.

    `log_prob` is that of `chunk` as a word, if the model has one. `is_part` is True if `chunk`
    is part of a longer name.
    """
    stem = _strip_plural(chunk)
    letters, length, is_upper = stem.lower(), len(stem), stem.isupper()
    if length > _MAX_ACRONYM_LETTERS or not stem.isalpha():
        return 0.0
    has_vowel = bool(_VOWEL.search(letters))
    if length == 1:
        return 1.0 if is_part or is_upper or not has_vowel else _VOWEL_LETTER_PRIOR
    if log_prob is None:
        prior = _MAX_LOWERCASE_PRIOR * (is_upper and length <= 3)
    else:
        threshold = (_CAPITALS_THRESHOLDS if is_upper else _THRESHOLDS)[length]
        if is_upper and _CLOSED_SYLLABLE.fullmatch(letters):
            threshold = _CLOSED_SYLLABLE_THRESHOLD
        prior = 1 / (1 + math.exp(min(2 * (log_prob - threshold), 50)))
    if has_vowel:
        return prior if is_upper else min(prior, _MAX_LOWERCASE_PRIOR)
    is_abbreviation = not (is_upper or is_part or log_prob is None) and length == 2  # Mr, St
    return max(prior, _MAX_LOWERCASE_PRIOR if is_abbreviation else _MIN_CONSONANTS_PRIOR)


def needs_reader(chunks: list[str], priors: list[float]) -> bool:
    return len(chunks) > 1 or priors[0] >= _MIN_PRIOR or bool(_HAS_SYMBOL.search(chunks[0]))


def _strip_plural(chunk: str) -> str:
    return match[1] if (match := _PLURAL.fullmatch(chunk)) else chunk
