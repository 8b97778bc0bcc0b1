"""Build normalization rules for a language from num2words and the Unicode CLDR, through Babel."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from babel import Locale, numbers, units
from babel.core import get_global
from num2words import CONVERTER_CLASSES, num2words

_ISO_CODES = {"kz": "kk"}
"""For num2words' codes that are not ISO 639's."""
_LOCALES = {"sr": "sr_Latn"}
"""The locales whose script is that of num2words."""
_POINT_WORDS = {"ar": "فاصلة", "es": "coma", "ca": "coma", "fa": "ممیز", "ru": "запятая"}
"""The word for the decimal mark, where num2words has none or another."""
_UNSUPPORTED = {"ja", "th", "tet"}
"""Japanese and Thai need word segmentation, and CLDR lacks Tetum."""
_YEAR_LANGUAGES = ("de", "nl")
"""The languages that read 1984 as 19 hundred 84."""
_RANGE_WORDS = {
    **{"ca": "a", "cs": "až", "da": "til", "de": "bis", "es": "a", "id": "sampai", "is": "til"},
    **{"it": "a", "nl": "tot", "no": "til", "pl": "do", "pt": "a", "sk": "až", "sl": "do"},
    **{"sv": "till", "vi": "đến"},
}
_CURRENCIES = {"€": "EUR", "$": "USD", "£": "GBP", "¥": "JPY", "₹": "INR", "₽": "RUB"}
_UNITS = {
    **{"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "ha": "hectare"},
    **{"km²": "square-kilometer", "m²": "square-meter", "m³": "cubic-meter", "l": "liter"},
    **{"ml": "milliliter", "kg": "kilogram", "g": "gram", "mg": "milligram", "h": "hour"},
    **{"min": "minute", "km/h": "kilometer-per-hour", "m/s": "meter-per-second", "%": "percent"},
    **{"°C": "celsius", "°F": "fahrenheit", "°": "degree", "kW": "kilowatt", "MW": "megawatt"},
    **{"kWh": "kilowatt-hour", "MHz": "megahertz", "GHz": "gigahertz", "MB": "megabyte"},
    **{"GB": "gigabyte", "TB": "terabyte"},
}
_SAMPLE_COUNTS = (1, 100, 0, 2, 3, 5, 11, 1.5)
"""Together they cover the plural categories of each language."""


def list_cldr_languages() -> list[str]:
    return sorted(_ISO_CODES.get(code, code) for code in CONVERTER_CLASSES.keys() - _UNSUPPORTED)


def build_rule_fields(code: str) -> dict[str, Any]:
    """Return the fields of `Rules` for `code`, which is one of `list_cldr_languages()`."""
    locale = Locale.parse(_LOCALES.get(code, code))
    number_language = next((key for key, value in _ISO_CODES.items() if value == code), code)
    plural_forms: dict[str, dict[str, str]] = {}

    def list_names(format_count: Callable[..., str], *arguments: Any, **options: Any) -> list[str]:
        names = {
            locale.plural_form(count): _remove_digits(format_count(count, *arguments, **options))
            for count in reversed(_SAMPLE_COUNTS)
        }
        singular, plural = (names[locale.plural_form(count)] for count in _SAMPLE_COUNTS[:2])
        plural_forms[plural] = names
        return [singular, plural]

    def format_currency(count: float, currency: str) -> str:
        return numbers.get_currency_name(currency, count, locale)

    unit_symbols = {}
    for symbol, unit in _UNITS.items():
        names = list_names(units.format_unit, unit, "long", locale=locale)
        if names[1] != symbol and not re.search("[%٪°/²³]", names[1]):
            unit_symbols[symbol] = names
            local_symbol = _remove_digits(units.format_unit(100, unit, "short", locale=locale))
            unit_symbols.setdefault(local_symbol.rstrip("."), names)
    currencies = _CURRENCIES | {currency: currency for currency in _CURRENCIES.values()}
    territory = locale.territory or _get_default_territory(locale)
    for currency in numbers.get_territory_currencies(territory):
        currencies |= {
            currency: currency,
            numbers.get_currency_symbol(currency, locale).rstrip("."): currency,
        }
    magnitudes: dict[str, str] = {}
    for value in (2 * 10**6, 2 * 10**9, 2 * 10**12):
        short, long = (
            _remove_digits(numbers.format_compact_decimal(value, format_type=form, locale=locale))
            for form in ("short", "long")
        )
        magnitudes |= {short: long, short.rstrip("."): long}
    decimal_mark = "," if numbers.get_decimal_symbol(locale) == "," else "."
    group_mark = "." if decimal_mark == "," else ","
    months = [name for _, name in sorted(locale.months["format"]["wide"].items())]
    rewrites = [[r"(\d)(?<!\d{4}) (?=\d{3}(?!\d))", rf"\1{group_mark}"]]  # 12 500
    if locale.date_formats["long"].pattern.startswith("d. "):  # 3. Mai
        rewrites.append([rf"(\d)\. (?=(?:{'|'.join(map(re.escape, months))})\b)", r"\1º "])
    if locale.language in ("tr", "az"):  # `str.lower` is wrong for these.
        rewrites += [["İ", "i"], ["I", "ı"]]
    return {
        "number_language": number_language,
        "locale": code,
        "decimal_mark": decimal_mark,
        "group_mark": group_mark,
        "point": _POINT_WORDS.get(code) or _find_sign_word(number_language, "pointword", 2.5),
        "minus": _find_sign_word(number_language, "negword", -2),
        "range_word": _RANGE_WORDS.get(locale.language, ""),
        "years": [1100, 1999] if locale.language in _YEAR_LANGUAGES else [0, 0],
        "ordinal_suffixes": [".º", "º"],
        "calendar": months if all(_remove_digits(name) == name for name in months) else [],
        "symbols": {"%": unit_symbols["%"][1]} if "%" in unit_symbols else {},
        "scales": [name for name in magnitudes.values() if name],
        "magnitudes": {symbol: name for symbol, name in magnitudes.items() if symbol and name},
        "currency_codes": {s: list_names(format_currency, c) for s, c in currencies.items()},
        "unit_symbols": {symbol: names for symbol, names in unit_symbols.items() if symbol},
        "plural_forms": plural_forms,
        "rewrites": rewrites,
    }


def get_plural_category(locale: str, number: str) -> str:
    """Return the CLDR plural category of `number`, whose decimal mark is a period."""
    return Locale.parse(locale).plural_form(Decimal(number))


def _get_default_territory(locale: Locale) -> str:
    return get_global("likely_subtags").get(locale.language, "").rpartition("_")[2]


def _remove_digits(text: str) -> str:
    return " ".join(re.sub(r"\d(?:[.,٫]?\d)*|[\u200e\u200f]", " ", text).split())


def _find_sign_word(language: str, attribute: str, number: float) -> str:
    """Return a converter's word for a sign, or else infer it from the reading of `number`."""
    word = getattr(CONVERTER_CLASSES[language], attribute, None)
    if isinstance(word, str) and "(" not in word:
        return word.strip()
    if language == "vi" and number < 0:  # num2words reads -2 as 12.
        return "âm"
    try:
        text = num2words(number, lang=language)
    except Exception:  # Each language raises a different type for unsupported input.
        return ""
    for digit in (50, 2, 5):
        text = text.replace(num2words(digit, lang=language).strip(), " ", 1)
    return " ".join(re.sub(r"[,،]", " ", text).split()[:1])
