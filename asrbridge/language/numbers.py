"""Spell out numbers, times and amounts of money."""

import re
from collections.abc import Iterator

from asrbridge.language.rules import Rules, any_of

_MAX_DIGITS = 15
_MAX_BARE_DIGITS = 6
"""Longer runs of digits, with no separators, are codes and telephone numbers."""
_DATE = re.compile(
    r"(\d(?<![\w./-]\d)\d{0,3})([./-])(\d\d?)\2(\d{4}|\d\d)(?![\w/]|[.-]\d)", re.ASCII
)


def select_plural_form(rules: Rules, names: list[str], number: str) -> str:
    """Return the form of a unit that agrees with `number`. `names` are its singular and plural."""
    digits = number.replace(rules.group_mark, "").replace(rules.decimal_mark, ".")
    if rules.locale and names[1] in rules.plural_forms and re.fullmatch(r"\d+(\.\d+)?", digits):
        from asrbridge.language.cldr import get_plural_category

        return rules.plural_forms[names[1]].get(get_plural_category(rules.locale, digits), names[1])
    return names[digits != "1"]


def expand_numeric_dates(text: str, rules: Rules) -> str:
    """Rewrite dates such as 25/12/2020 and 2020-12-25 with the month's name."""

    def expand_date(match: re.Match[str]) -> str:
        first, separator, second, last = match.groups()
        if len(first) == 4 and len(last) == 2:
            year, month, day = first, int(second), int(last)
        elif len(first) <= 2 and (len(last) == 4 or separator == "/"):
            year, month, day = last, int(second), int(first)
            if month > 12 or (rules.month_first and day <= 12):
                month, day = day, month
        else:
            return match[0]
        if not (1 <= month <= 12 and 1 <= day <= 31):
            return match[0]
        name = rules.calendar[month - 1]
        return f"{name} {day}, {year}" if rules.month_first else f"{day} {name} {year}"

    return _DATE.sub(expand_date, text) if rules.calendar else text


class NumberSpeller:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        group, decimal = re.escape(rules.group_mark), re.escape(rules.decimal_mark)
        suffixes, units = any_of(rules.ordinal_suffixes), any_of(rules.units)
        self._pattern = re.compile(
            rf"(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?!\d) ?(?P<half>{units})?"
            rf"|(?P<minus>^-)?(?P<currency>{any_of(rules.currencies)})?"
            rf"(?P<whole>\d{{1,3}}(?:{group}\d{{3}})+(?!\d)|\d+)"
            rf"(?P<fraction>(?:{decimal}\d+)*)"
            rf"(?:(?:(?P<ordinal>{suffixes})|(?P<unit>{units})|(?P<plural>(?<=0)'?s))(?![a-z]))?",
            re.ASCII,
        )

    def spell_numbers(self, token: str) -> str:
        """Return the lowercase `token` with its numbers in words. Punctuation may remain."""
        return self._pattern.sub(self._replace_match, token)

    def _replace_match(self, match: re.Match[str]) -> str:
        is_possessive = match.string.startswith("'s", match.end())
        return f" {self._spell_match(match).rstrip()}{'' if is_possessive else ' '}"

    def list_readings(self, token: str) -> Iterator[str]:
        """Yield the less usual readings of an integer, such as 120 as `one twenty`."""
        digits = token.replace(self._rules.group_mark, "")
        if not (digits.isascii() and digits.isdigit() and len(digits) <= _MAX_DIGITS):
            return
        number = int(digits)
        yield self._spell_integer(number)
        yield self._spell_digits(digits)
        if 100 < number < 10_000:
            yield self._spell_integer(number, "year")
            yield f"{number // 100} {digits[-2:]}"
        if 0 < number <= 31:
            yield from self.list_ordinals(number)

    def list_ordinals(self, number: int) -> list[str]:
        ordinal = self._spell_integer(number, "ordinal")
        return [ordinal, *(p.replace("{}", ordinal) for p in self._rules.ordinal_phrases)]

    def list_date_readings(self, date: str) -> Iterator[str]:
        """Yield the readings of a date in figures, with its day and month in either order."""
        if not (self._rules.calendar and (match := _DATE.fullmatch(date))):
            return
        first, _, second, last = match.groups()
        year, other = (first, last) if len(first) == 4 else (last, first)
        for month, day in ((int(other), int(second)), (int(second), int(other))):
            if 1 <= month <= 12 and 1 <= day <= 31:
                name, ordinals = self._rules.calendar[month - 1], self.list_ordinals(day)
                yield from (f"{name} {ordinal} {year}" for ordinal in ordinals[:2])
                yield from (f"{ordinal} {name} {year}" for ordinal in ordinals[2:] or [str(day)])

    def _spell_match(self, match: re.Match[str]) -> str:
        rules = self._rules
        if match["hour"]:
            return self._spell_time(int(match["hour"]), int(match["minute"]), match["half"])
        digits = match["whole"].replace(rules.group_mark, "")
        sign, fractions = rules.minus * bool(match["minus"]), match["fraction"]
        if match["currency"]:
            return (
                f"{sign} "
                f"{self._spell_money(digits, fractions, rules.currencies[match['currency']])}"
            )
        if match["ordinal"] and not fractions and len(digits) <= _MAX_DIGITS:
            return self._spell_integer(int(digits), "ordinal")
        if match["unit"]:
            unit = rules.units[match["unit"]][digits + fractions != "1"]
            return f"{sign} {self._spell_decimal(digits, fractions)} {unit}"
        is_bare = match["whole"] == digits and not fractions and not sign
        words = (
            self._spell_bare_integer(digits)
            if is_bare
            else f"{sign} {self._spell_decimal(digits, fractions)}"
        )
        return self._pluralize(words) if match["plural"] else words

    def _spell_bare_integer(self, digits: str) -> str:
        if len(digits) > _MAX_BARE_DIGITS or digits.startswith("0"):
            return self._spell_digits(digits)
        first, last = self._rules.years
        return self._spell_integer(
            int(digits), "year" if first <= int(digits) <= last else "cardinal"
        )

    def _spell_decimal(self, digits: str, fractions: str) -> str:
        integer_part = (
            self._spell_integer(int(digits))
            if len(digits) <= _MAX_DIGITS
            else self._spell_digits(digits)
        )
        parts = map(self._spell_fraction, fractions.split(self._rules.decimal_mark)[1:])
        return f" {self._rules.point} ".join([integer_part, *parts])

    def _spell_fraction(self, digits: str) -> str:
        if len(digits) > self._rules.whole_decimals or not (
            significant_digits := digits.lstrip("0")
        ):
            return self._spell_digits(digits)
        return (
            f"{self._spell_digits(digits.removesuffix(significant_digits))} "
            f"{self._spell_integer(int(significant_digits))}"
        )

    def _spell_money(self, digits: str, fractions: str, unit_names: list[str]) -> str:
        if len(fractions) != len(".00") or len(digits) > _MAX_DIGITS:
            return (
                f"{self._spell_decimal(digits, fractions)} {unit_names[digits + fractions != '1']}"
            )
        integer_part, cents = int(digits), int(fractions[1:])
        parts = [f"{self._spell_integer(integer_part)} {unit_names[integer_part != 1]}"] * (
            integer_part > 0 or not cents
        )
        return " ".join(
            parts + [f"{self._spell_integer(cents)} {unit_names[2 + (cents != 1)]}"] * (cents > 0)
        )

    def _spell_time(self, hour: int, minute: int, meridiem: str | None) -> str:
        rules = self._rules
        suffix = rules.units[meridiem][0] if meridiem else ""
        if not minute:
            return f"{self._spell_integer(hour)} {suffix or rules.full_hour}"
        return (
            f"{self._spell_integer(hour)} {rules.clock_zero * (minute < 10)} "
            f"{self._spell_integer(minute)} {suffix}"
        )

    def _pluralize(self, words: str) -> str:
        singular, plural = next(
            (e for e in self._rules.plural_endings if words.endswith(e[0])), ("", "")
        )
        return words.removesuffix(singular) + plural

    def _spell_digits(self, digits: str) -> str:
        return " ".join(self._spell_integer(int(digit)) for digit in digits)

    def _spell_integer(self, number: int, form: str = "cardinal") -> str:
        from num2words import num2words  # It loads every language, which is slow.

        if not (language := self._rules.number_language):
            return " ".join(self._rules.digits[int(digit)] for digit in str(number))
        try:
            return num2words(number, lang=language, to=form)
        except Exception:  # Each language raises a different type for unsupported input.
            if form != "cardinal":
                return self._spell_integer(number)
            if number < 10:
                raise
            return self._spell_digits(str(number))
