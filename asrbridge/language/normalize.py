"""Turn written text into sentences of spoken words, for a language model."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.tokens import Vocabulary, normalize_spaces, tokenize
from asrbridge.language.numbers import expand_numeric_dates
from asrbridge.language.quantities import QuantityRewriter
from asrbridge.language.roman import RomanNumeralRewriter, parse_roman_numeral
from asrbridge.language.rules import Rules, any_of, load_rules
from asrbridge.language.tokenizer import WordSplitter, normalize_typography

# For speed, each distinct token is verbalized once. Decisions that depend on a neighbor are
# encoded in its spoken form as control characters, and resolved by `str.replace`.
_SENTENCE_END_MARKER, _CAPITAL_MARKER = "\x01", "\x02"

BRACKET_MODES = ("inline", "apart", "drop")

_MAX_CACHE_SIZE = 1 << 20
_MAX_TOKEN_CHARS = 200
_MAX_ABBREVIATION_CHARS = 8
_SIMPLE_TOKEN = re.compile(r"""["'“‘(]?([A-Za-z]{2,})(?:[,;:]|([.!?]))?["'”’)]?""")
"""The fast path: an ASCII word with optional punctuation."""
_UNSPOKEN = re.compile(r"://|^\W*www\.|\w@\w+\.\w|^\W*\[\d+\]\W*$")
_MARKUP = re.compile(r"</?\w+/?>|\[\d+\]")
_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_STEM_AND_PERIOD = re.compile(r"[^\w&]*(.*?)(\.?)\W*")
_INITIALS = re.compile(r"(?:[^\W\d_]\.)*[^\W\d_]")
_SENTENCE_END = re.compile(r"[.!?…؟।]\W*$")
_INNER_SENTENCE_END = re.compile(r"[.!?][\"'”’]? +[\"'“‘]?[A-Z]")
_BRACKETED = re.compile(r"[(\[](?<![^\W\d]\()[^()\[\]\n]{1,300}[)\]]")
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.,](?!\d))")
_SOFT_LINE_BREAK = re.compile(r"(?<=[^\n]{40})(?<![.!?\"”])\n(?=[^\n])")


class Normalizer:
    """Splits sentences, spells out numbers and abbreviations, and drops case and punctuation.

    >>> Normalizer().sentences('Dr. Lee paid $3.50 in 1984. "Why?" she asked.')
    ['doctor lee paid three dollars fifty cents in nineteen eighty four', 'why she asked']
    """

    def __init__(self, language: str = "en", brackets: str = "inline") -> None:
        """`language` is a language code or a rules file. `brackets` says whether bracketed words
        stay in their sentence (`inline`), become sentences (`apart`) or are removed (`drop`)."""
        if brackets not in BRACKET_MODES:
            raise InputError(
                f"brackets must be one of {format_truncated_list(BRACKET_MODES)}, got {brackets!r}"
            )
        self._brackets = brackets
        self._rules = load_rules(language)
        self._verbalizer = _TokenVerbalizer(self._rules)
        self._quantities = QuantityRewriter(self._rules)
        self._numerals = RomanNumeralRewriter(self._rules)
        self._context_regex = _compile_context_pattern(self._rules)

    def sentences(self, text: str) -> list[str]:
        """Return the normalized sentences of `text`."""
        return self.normalize(text).splitlines()

    def normalize(self, text: str) -> str:
        """Return one sentence per line. A line end closes a sentence, except in wrapped prose."""
        text = normalize_spaces(unicodedata.normalize("NFC", _ANSI_COLOR.sub("", text)))
        if self._rules.locale:
            text = _NON_ASCII_DIGIT.sub(lambda match: str(int(match[0])), text)
        if _is_wrapped(text):
            text = _SOFT_LINE_BREAK.sub(" ", text)
        if self._brackets != "inline":
            text, bracketed_texts = _extract_bracketed(text)
            text = "\n".join([text, *bracketed_texts]) if self._brackets == "apart" else text
        text = _apply_replacements(expand_numeric_dates(text, self._rules), self._rules.rewrites)
        text = self._numerals.rewrite(self._quantities.rewrite(text))
        text = self._context_regex.sub(self._rewrite_match, f" {text}".replace("\n", " \n "))
        spoken_text = self._verbalizer.verbalize_text(text)
        spoken_text = (
            spoken_text.replace(_SENTENCE_END_MARKER + _CAPITAL_MARKER, "\n")
            .replace(_SENTENCE_END_MARKER, "")
            .replace(_CAPITAL_MARKER, "")
        )
        spoken_text = _apply_replacements(spoken_text, self._rules.corrections)
        return "".join([f"{line[:-1]}\n" for line in spoken_text.split("\n") if line])

    def _rewrite_match(self, match: re.Match[str]) -> str:
        """Rewrite context-dependent tokens so that each can be verbalized alone."""
        rules = self._rules
        if match["title"]:
            return f" {rules.titles[match['title'].lower()].capitalize()} "
        if match["label"]:
            expansion = rules.before_numbers[match["label"].lower()]
            expansion = expansion.capitalize() if match["label"].istitle() else expansion
            is_date = match["date"] and expansion.capitalize() in rules.months
            suffix = rules.ordinal_suffixes[-1] if is_date else ""
            return f" {expansion} {match['date'] or ''}{suffix}"
        if match["nth"]:
            return f" {parse_roman_numeral(match['nth'])}{rules.ordinal_suffixes[-1]}"
        if match["month"]:
            return f" {match['month']} {match['day']}{rules.ordinal_suffixes[-1]}"
        return f" {match['quantity']}{match['unit']}"


def _apply_replacements(text: str, replacements: Iterable[list[str]]) -> str:
    for pattern, replacement in replacements:
        text = re.sub(pattern, replacement, text)
    return text


def _extract_bracketed(text: str) -> tuple[str, list[str]]:
    bracketed_texts: list[str] = []

    def extract_match(match: re.Match[str]) -> str:
        if not match[0][1:-1].isdigit() or match[0][0] == "(":  # [12] is a footnote.
            bracketed_texts.append(match[0][1:-1])
        return ""

    for _ in range(2):  # The second pass handles nested brackets.
        text = _BRACKETED.sub(extract_match, text)
    return _SPACE_BEFORE_PUNCTUATION.sub("", text), bracketed_texts


def _compile_context_pattern(rules: Rules) -> re.Pattern[str]:
    def build_cased_alternation(words: Iterable[str]) -> str:
        return any_of(form for word in words for form in (word.capitalize(), word.upper()))

    number = r"\d[\d.,:]{0,20}"
    day = r"(?:[12]?\d|3[01])\b(?![.,:]\d)"
    capitals = "".join(filter(str.isupper, map(chr, range(0x530))))
    return re.compile(
        rf" (?=[^a-z]|[a-zà-ž]{{1,4}}\.)[\"'“‘„«(]?"
        rf"(?:(?P<title>{build_cased_alternation(rules.titles)})\.? (?=[{capitals}])"
        rf"|(?P<label>{build_cased_alternation(rules.before_numbers)}"
        rf"|{any_of(rules.before_numbers)})\. ?(?=\d)"
        rf"(?P<date>{day})?"
        rf"|(?P<nth>[IVX]{{1,8}})(?:{any_of(rules.roman_suffixes)})\b"
        rf"|(?P<month>{any_of(rules.months)}) (?P<day>{day})"
        rf"|(?P<quantity>{number}) (?P<unit>(?i:{any_of(rules.units)}))\b)"
    )


def _is_wrapped(text: str) -> bool:
    """Return whether `text` is hard-wrapped: short lines, with sentence ends inside them."""
    sample = text[:20_000]
    lines = [line for line in sample.split("\n") if line]
    n_full = sum(50 <= len(line) <= 100 for line in lines)
    return 2 * n_full >= len(lines) and len(_INNER_SENTENCE_END.findall(sample)) * 8 > len(lines)


class _TokenVerbalizer:
    """Replaces each token with its spoken words, each followed by a space."""

    _spoken_forms: NDArray[np.object_]
    """The spoken form of a line end, followed by that of each token in the vocabulary."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._splitter = rules, WordSplitter(rules)
        self._special_words = {*rules.abbreviations, *rules.elisions}
        self._clear_cache()

    def verbalize_text(self, text: str) -> str:
        if len(self._vocabulary) > _MAX_CACHE_SIZE:
            self._clear_cache()
        tokens, n_known = tokenize(text), len(self._vocabulary)
        ids = self._vocabulary.add_tokens(tokens)
        if len(self._vocabulary) >= len(self._spoken_forms):
            self._spoken_forms = np.resize(self._spoken_forms, 2 * len(self._vocabulary))
        new_forms = [
            self._verbalize_token(token) for token in self._vocabulary.get_words_from(n_known)
        ]
        self._spoken_forms[n_known + 1 : len(self._vocabulary) + 1] = new_forms
        return "".join(
            self._spoken_forms[np.insert(ids + 1, tokens.line_lengths.cumsum(), 0)].tolist()
        )

    def _clear_cache(self) -> None:
        self._vocabulary = Vocabulary()
        self._spoken_forms = np.array(["\n"], object)

    def _verbalize_token(self, token: str) -> str:
        if len(token) > _MAX_TOKEN_CHARS:
            return ""
        if (simple_match := _SIMPLE_TOKEN.fullmatch(token)) and simple_match[
            1
        ].lower() not in self._special_words:
            end_marker = _SENTENCE_END_MARKER * bool(simple_match[2])
            return (
                f"{_CAPITAL_MARKER * simple_match[1][0].isupper()}{simple_match[1].lower()} "
                f"{end_marker}"
            )
        end_marker = _SENTENCE_END_MARKER * bool(_SENTENCE_END.search(token))
        if _UNSPOKEN.search(token):
            return end_marker
        text = _MARKUP.sub(" ", normalize_typography(token))
        first = next((letter for letter in text if letter.isalnum()), "")
        text = text.lower()
        if len(text) <= _MAX_ABBREVIATION_CHARS and (
            stem_match := _STEM_AND_PERIOD.fullmatch(text)
        ):
            stem, period = stem_match.groups()
            text = self._rules.abbreviations.get(stem, text)
            if period and stem != "i" and _INITIALS.fullmatch(stem):
                end_marker = ""
        words = "".join([f"{word} " for word in self._splitter.split_words(text)])
        return _CAPITAL_MARKER * bool(first and not first.islower()) + words + end_marker
