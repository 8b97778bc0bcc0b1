"""Rewrite amounts of money, ranges and measurements in the order in which they are spoken."""

import re
from collections.abc import Iterable

from asrbridge.language.numbers import select_plural_form
from asrbridge.language.rules import Rules, any_of

_NUMBER = r"\d{1,15}(?:[.,:]\d{1,15}){0,5}(?![.,:]?\d)"
_END = r"(?!\w|['’]\w|-[^\W\d_]{1,2}\b|/\w)"
"""The end of a symbol. It excludes the `m` of `m'a`, `m-a` and `m/s`."""
_CODE = re.compile(r"\d{3}-(?!\d\d[05]0)\d{4}|0\d+-\d+|9-11|7\d7-\d00")
"""Telephone numbers and other pairs that are not ranges."""
_DIGIT = re.compile("[0-9]")
_MAX_PREFIX_CHARS = 5


class QuantityRewriter:
    """Replaces signs and symbols by words. The numbers remain in digits.

    >>> from asrbridge.language.rules import load_rules
    >>> QuantityRewriter(load_rules("en")).rewrite("$2-3bn for 5 km/h")
    '2 to 3 billion dollars for 5 kilometers per hour'
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        signs = {sign: names[:2] for sign, names in rules.currencies.items()}
        self._currencies = signs | rules.currency_codes
        self._units = self._currencies | rules.unit_symbols
        currency, magnitude = _match_longest(self._currencies), _match_longest(rules.magnitudes)
        scale = _match_longest([*rules.scales, *map(str.capitalize, rules.scales)])
        suffix = _match_longest([*rules.units, *rules.ordinal_suffixes, "%", "°", "s"])
        self._regex = re.compile(
            rf"(?<![\w.,:/])(?<!\w[-–])(?:(?P<currency>{currency}) ?)?(?P<first>{_NUMBER})"
            rf"(?:(?:(?P<first_magnitude>{magnitude})|(?P<suffix> ?(?i:{suffix})))?"
            rf"(?P<dash>-| ?– ?| - )(?:{currency})?(?P<last>{_NUMBER})(?![-–/]\d))?"
            rf"(?:[ -]?(?P<scale>{scale})\b| ?(?P<magnitude>{magnitude})(?={_END}|{currency}))?"
            rf"(?:(?P<space>[ -]?)(?P<unit>{_match_longest(self._units)}){_END})?"
        )

    def rewrite(self, text: str) -> str:
        """Return `text` with each quantity rewritten. The search skips to the next digit."""
        parts, position = [], 0
        while digit := _DIGIT.search(text, position):
            start = max(position, digit.start() - _MAX_PREFIX_CHARS)
            matches = (self._regex.match(text, i) for i in range(start, digit.end()))
            if match := next(filter(None, matches), None):
                parts += [text[position : match.start()], self._rewrite_match(match)]
            else:
                parts.append(text[position : digit.end()])
            position = (match or digit).end()
        return "".join([*parts, text[position:]])

    def _rewrite_match(self, match: re.Match[str]) -> str:
        rules, first, last, currency = self._rules, match["first"], match["last"], match["currency"]
        symbol, magnitude = match["unit"], match["magnitude"]
        if magnitude and not (currency or symbol):
            if magnitude in rules.unit_symbols:  # 5m is a length, unless it is money.
                symbol, magnitude = magnitude, None
            elif magnitude in rules.money_magnitudes or match[0].endswith(f" {magnitude[0]}"):
                return match[0]
        scale = match["scale"] or rules.magnitudes.get(magnitude or "", "")
        unit = self._units.get(symbol if symbol in self._currencies else currency or symbol or "")
        if not (last or scale):  # `NumberSpeller` reads an amount such as $3.50 with its subunit.
            if currency in rules.currencies and not symbol:
                return match[0]
            if symbol in rules.currencies and not currency:
                return f"{symbol}{first}"
        if not (unit or magnitude or (last and (scale or self._is_range(match)))):
            return match[0]
        if unit or scale:
            first, last = self._force_cardinal(first), last and self._force_cardinal(last)
        words = [first + (match["suffix"] or "")]
        if last:
            first_scale = rules.magnitudes.get(match["first_magnitude"] or "", "")
            is_repeated = first_scale == scale or match["first_magnitude"] == symbol
            words += [first_scale * (not is_repeated), rules.range_word, last]
        words.append(scale)
        if unit:
            count = "1000000" if scale else last or first
            is_adjective = match["space"] == "-"
            words.append(unit[0] if is_adjective else select_plural_form(rules, unit, count))
        if currency and symbol not in self._currencies:
            words.append(symbol)
        return " ".join(filter(None, words))

    def _is_range(self, match: re.Match[str]) -> bool:
        """Return whether two numbers are a range, and not a score, a code or a subtraction."""
        first, last = match["first"], match["last"]
        if match["dash"] == "–" or match["suffix"] or match["first_magnitude"] or ":" in first:
            return True
        if _CODE.fullmatch(f"{first}-{last}"):
            return False
        if len(first) == 4 and len(last) == 2 and first.isdigit():  # 1939-45
            last = first[:2] + last
        return self._parse_number(first) < self._parse_number(last)

    def _parse_number(self, text: str) -> tuple[int, str]:
        whole, _, fraction = text.partition(self._rules.decimal_mark)
        return int(re.sub(r"\D", "", whole)), fraction

    def _force_cardinal(self, number: str) -> str:
        """Add a group mark to four digits, which would otherwise be read as a year."""
        is_year = len(number) == 4 and number.isdigit() and number[0] != "0"
        return f"{number[0]}{self._rules.group_mark}{number[1:]}" if is_year else number


def _match_longest(words: Iterable[str]) -> str:
    return any_of(sorted(words, key=len, reverse=True))
