"""Language-specific normalization rules: one TOML file per language, bundled in `data/`."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import Any, get_args, get_origin

from asrbridge.core.arguments import to_list
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import read_text

_DATA = resources.files(__package__) / "data"


@dataclass(frozen=True, slots=True)
class Rules:
    """The fields of a rules file. Abbreviation keys are lowercase, without a final period."""

    number_language: str = ""
    """The language's code in num2words."""
    digits: list[str] = field(default_factory=list)
    """Zero to nine, for a language that num2words lacks. Numbers are then read digit by digit."""
    decimal_mark: str = ","
    group_mark: str = "."
    point: str = ""
    minus: str = ""
    clock_zero: str = ""
    """The word for the zero in 9:05."""
    full_hour: str = ""
    ordinal_suffixes: list[str] = field(default_factory=list)
    years: list[int] = field(default_factory=lambda: [1100, 2099])
    """The first and last bare number that is read as a year."""
    months: list[str] = field(default_factory=list)
    """A small number after one of these is an ordinal."""
    scales: list[str] = field(default_factory=list)
    """Words that come between an amount and its currency."""
    numbered: list[str] = field(default_factory=list)
    """Words that a Roman numeral may follow."""
    plural_endings: list[list[str]] = field(default_factory=list)
    """Singular and plural endings, for decades such as 1980s. The first that fits is used."""
    currencies: dict[str, list[str]] = field(default_factory=dict)
    """For each sign: the unit, its plural, the subunit and its plural."""
    symbols: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    """Abbreviations that precede a name, and so do not end a sentence."""
    abbreviations: dict[str, str] = field(default_factory=dict)
    before_numbers: dict[str, str] = field(default_factory=dict)
    """Abbreviations only when a number follows."""
    units: dict[str, list[str]] = field(default_factory=dict)
    """Abbreviations only after a number: singular and plural."""
    unit_symbols: dict[str, list[str]] = field(default_factory=dict)
    """As `units`, but case-sensitive and with any characters, such as `km/h` and `MW`."""
    currency_codes: dict[str, list[str]] = field(default_factory=dict)
    """Codes and signs before or after an amount, such as `USD`: singular and plural."""
    magnitudes: dict[str, str] = field(default_factory=dict)
    """Case-sensitive abbreviations of `scales`, such as `bn`."""
    money_magnitudes: list[str] = field(default_factory=list)
    """The keys of `magnitudes` that apply only to money, such as the `B` of `$5B`."""
    range_word: str = ""
    """The word for the dash in 20-25."""
    rulers: list[str] = field(default_factory=list)
    """Lowercase names that a regnal number may follow."""
    ruler_titles: list[str] = field(default_factory=list)
    """Lowercase titles that make any name that of a ruler."""
    ruler_phrase: str = "{}"
    """The reading of a regnal number, with `{}` for its digits."""
    function_words: list[str] = field(default_factory=list)
    """Words that follow the numeral I but not the pronoun, or that are not surnames."""
    locale: str = ""
    """The CLDR locale whose plural categories index `plural_forms`."""
    plural_forms: dict[str, dict[str, str]] = field(default_factory=dict)
    """For the plural of a unit, its form in each CLDR category, such as `few`."""
    pronunciations: dict[str, str] = field(default_factory=dict)
    """The IPA phones of letter names and number words, for G2P."""
    whole_decimals: int = 0
    """The maximum number of decimal digits that are read as one number, and not one by one."""
    roman_suffixes: list[str] = field(default_factory=list)
    """Suffixes that turn a Roman numeral into an ordinal."""
    elisions: list[str] = field(default_factory=list)
    """Words that end at their apostrophe, and keep it."""
    enclitics: list[str] = field(default_factory=list)
    """Words that keep the hyphen before them, when they end a compound."""
    whole_words: list[str] = field(default_factory=list)
    """Words that are not cut at their hyphens or apostrophes."""
    letters: dict[str, str] = field(default_factory=dict)
    """Letter substitutions that match the spelling of pronunciation dictionaries."""
    rewrites: list[list[str]] = field(default_factory=list)
    """Regular expressions and their replacements, applied in order before normalization."""
    corrections: list[list[str]] = field(default_factory=list)
    """Regular expressions and their replacements, applied in order to the output."""
    reading_variants: list[list[str]] = field(default_factory=list)
    """Regular expressions and their replacements that give `align` other readings of numbers."""
    ordinal_phrases: list[str] = field(default_factory=list)
    """Other readings of a day or a Roman numeral, with `{}` for its ordinal."""
    calendar: list[str] = field(default_factory=list)
    """The twelve months, for dates in figures."""
    month_first: bool = False
    """Whether 3/4/2020 is in March, and a date is said with its month first."""
    keeps_hyphens: bool = False
    """Whether a hyphen between letters is part of the word."""
    marked_letters: str = ""
    """The letters by which `diacritics train` detects the language, to apply its `respellings`."""
    respellings: list[list[str]] = field(default_factory=list)
    """Replacements from old to current spelling, applied to lowercase words, one per line."""


def list_languages() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _DATA.iterdir())


def load_rules(language: str) -> Rules:
    """Load the rules for `language`: a code such as `de` or `pt-BR`, or a `.toml` file's path."""
    if is_rules_file(language):
        return _read_rules(language)
    if language.lower() in list_languages():
        return _load_bundled_rules(language.lower())
    return _build_rules(language)


@cache
def _build_rules(language: str) -> Rules:
    """Return the rules of a regional variant, or of a language that has no bundled file."""
    from asrbridge.language import cldr

    base, _, region = language.lower().replace("-", "_").partition("_")
    codes = cldr.list_cldr_languages()
    if base not in codes:
        others = [code for code in codes if "_" not in code and code not in list_languages()]
        choices = format_truncated_list([*list_languages(), *others], limit=100)
        raise InputError(
            f"no text rules for {language!r}; choose from {choices}, "
            "or give a .toml file of your own"
        )
    code = regional if (regional := f"{base}_{region.upper()}") in codes else base
    if base in list_languages():
        return replace(_load_bundled_rules(base), number_language=code)
    return Rules(**cldr.build_rule_fields(code))


def is_rules_file(language: str) -> bool:
    return language.lower().endswith(".toml")


def any_of(words: str | Iterable[str]) -> str:
    """Return a regular expression that matches any of `words`, or nothing if there are none."""
    return "|".join(map(re.escape, to_list(words))) or "(?!)"


@cache
def _load_bundled_rules(language: str) -> Rules:
    return Rules(**tomllib.loads((_DATA / f"{language}.toml").read_text("utf-8")))


def _read_rules(path: str) -> Rules:
    try:
        table = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"not TOML: {error}", path) from error
    field_types = Rules.__annotations__
    for key, value in table.items():
        if key not in field_types:
            raise InputError(f"unknown key {key!r}; choose from {', '.join(field_types)}", path)
        if not _matches_type(value, field_types[key]):
            name = field_types[key] if get_origin(field_types[key]) else field_types[key].__name__
            raise InputError(f"{key} must be of the type {name}", path)
    rules = Rules(**table)
    for message in _find_rule_errors(rules):
        raise InputError(message, path)
    return rules


def _matches_type(value: Any, expected_type: Any) -> bool:
    if not (container := get_origin(expected_type)):
        return type(value) is expected_type
    items = value.values() if isinstance(value, dict) else value
    return type(value) is container and all(
        _matches_type(item, get_args(expected_type)[-1]) for item in items
    )


def _find_rule_errors(rules: Rules) -> Iterator[str]:
    from babel import localedata
    from num2words import CONVERTER_CLASSES

    if rules.number_language not in CONVERTER_CLASSES and (
        rules.number_language or not rules.digits
    ):
        yield f"give the ten digits, or as number_language one of {', '.join(CONVERTER_CLASSES)}"
    replacements = [*rules.rewrites, *rules.corrections, *rules.respellings]
    sizes: list[tuple[str, Iterable[Any], int]] = [
        ("digits", filter(None, [rules.digits]), 10),
        ("calendar", filter(None, [rules.calendar]), 12),
        ("years", [rules.years], 2),
        ("each currency", rules.currencies.values(), 4),
        ("each unit", [*rules.units.values(), *rules.unit_symbols.values()], 2),
        ("each currency code", rules.currency_codes.values(), 2),
        ("each plural ending and replacement", [*rules.plural_endings, *replacements], 2),
    ]
    for name, lists, size in sizes:
        if any(len(items) != size for items in lists):
            yield f"{name} must have {size} items"
    separators = rules.decimal_mark, rules.group_mark
    for character in (*rules.currencies, *rules.symbols, *rules.letters, *separators):
        if len(character) != 1 or character.isdigit():
            yield f"{character!r} must be a single character, and no digit"
    if "" in (*rules.unit_symbols, *rules.currency_codes, *rules.magnitudes):
        yield "unit_symbols, currency_codes and magnitudes must not have an empty key"
    if rules.locale and not localedata.exists(rules.locale):
        yield f"CLDR has no locale {rules.locale!r}"
    if rules.decimal_mark == rules.group_mark:
        yield "decimal_mark and group_mark must differ"
    if (rules.months or rules.roman_suffixes) and not rules.ordinal_suffixes:
        yield "months and roman_suffixes need ordinal_suffixes"
    for key in (*rules.titles, *rules.abbreviations, *rules.before_numbers, *rules.units):
        if not key or key != key.lower().removesuffix("."):
            yield f"write {key!r} in lower case, without a final full stop"
    for pattern, replacement in replacements:
        try:
            re.sub(pattern, replacement, "")
        except (re.PatternError, IndexError, OverflowError) as error:
            yield f"cannot replace {pattern!r} by {replacement!r}: {error}"
