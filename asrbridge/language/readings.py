"""The ways in which a typed token may be read aloud, for an aligner to choose from."""

import re
import unicodedata
from collections.abc import Iterator

from asrbridge.language.quantities import QuantityRewriter
from asrbridge.language.roman import ROMAN_NUMERAL, parse_roman_numeral
from asrbridge.language.rules import Rules, any_of
from asrbridge.language.tokenizer import WordSplitter, normalize_typography

_MAX_TOKEN_CHARS, _MAX_READINGS, _MAX_ACRONYM_LETTERS = 200, 16, 5
_STEM = re.compile(r"(?:[^\w&$£€#-]|_)*(.*?)(?:[^\w%°]|_)*", re.DOTALL)


class ReadingGenerator:
    """Lists readings by the rules of a language, with the usual one first.

    >>> from asrbridge.language.rules import load_rules
    >>> ReadingGenerator(load_rules("en")).list_readings("St.")
    [('st',), ('street',), ('saint',)]
    """

    def __init__(self, rules: Rules) -> None:
        self._rules, self._splitter = rules, WordSplitter(rules)
        self._quantities = QuantityRewriter(rules)
        self._amount_regex = re.compile(rf"\W*?({any_of(rules.currencies)})\d")
        self._rewrites = [(re.compile(pattern), text) for pattern, text in rules.rewrites]
        self._variants = [(re.compile(pattern), text) for pattern, text in rules.reading_variants]

    def get_context(self, previous_token: str) -> str:
        """Return all of `previous_token` that affects the next token's readings."""
        if match := self._amount_regex.match(previous_token):
            return match[1]
        if previous_token.lower() in self._rules.numbered:
            return "numbered"
        return "number" if previous_token[-1:].isdigit() else ""

    def list_readings(self, token: str, context: str = "") -> list[tuple[str, ...]]:
        """Return the readings of `token` as lowercase words. Bare punctuation has none."""
        if len(token) > _MAX_TOKEN_CHARS:
            return []
        texts = self._generate_texts(
            normalize_typography(unicodedata.normalize("NFC", token)), context
        )
        readings = [" ".join(self._splitter.split_words(text.lower())) for text in texts]
        if not token.isalpha():
            for pattern, replacement in self._variants:
                readings += [pattern.sub(replacement, reading) for reading in readings]
        return [*dict.fromkeys(tuple(r.split()) for r in readings if r.strip())][:_MAX_READINGS]

    def _generate_texts(self, token: str, context: str) -> Iterator[str]:
        rules, numbers = self._rules, self._splitter.numbers
        stem = match[1] if (match := _STEM.fullmatch(token)) else token
        key = stem.lower()
        yield from numbers.list_date_readings(stem)
        for text in (token, stem.replace("-", "–")):  # The second reads 5-7 as a range.
            for pattern, replacement in self._rewrites:
                text = pattern.sub(replacement, text)
            yield self._quantities.rewrite(text)
            yield text
        yield from numbers.list_readings(key)
        tables = [rules.abbreviations, rules.titles, *[rules.before_numbers] * ("." in token)]
        yield from (table[key] for table in tables if key in table)
        if context == "number":
            yield from rules.unit_symbols.get(stem) or rules.units.get(key) or ()
        if context in rules.currencies and key in rules.scales:
            yield f"{key} {rules.currencies[context][1]}"
        numeral = re.sub(rf"(?:{any_of(rules.roman_suffixes)})$", "", stem)
        numeral = numeral.upper() if context == "numbered" else numeral
        is_pronoun = numeral == "I" and context != "numbered" and token == "I"
        if ROMAN_NUMERAL.fullmatch(numeral) and not is_pronoun:
            yield str(number := parse_roman_numeral(numeral))
            yield from numbers.list_ordinals(number)

    def spell_acronym(self, token: str) -> tuple[str, ...]:
        """Return the letters of `token` if it is a short run of capitals, or else nothing."""
        letters = [character for character in token if character.isalnum()]
        is_acronym = all(map(str.isupper, letters)) and len(letters) <= _MAX_ACRONYM_LETTERS
        return tuple(letter.lower() for letter in letters) if is_acronym else ()
