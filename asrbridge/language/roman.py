"""Find the Roman numerals in text, and tell them from initials, acronyms and the pronoun I."""

import re

from asrbridge.language.rules import Rules

ROMAN_NUMERAL = re.compile(r"(?=.)M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})")
_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_CANDIDATE = re.compile(r"[IVXLCDM](?<![\w'’&.-].)[IVXLCDM]{0,14}(?![\w&]|-\w|\.\w|['’](?!s\b)\w)")
_UNAMBIGUOUS = re.compile(r"(?!(?:IV|XX|XXX|LIV)$)(?:[IVX]{2,}|[IVXL]{3,}|M[CDM]\w{2,}|\w{5,})")
"""Numerals that need no context. This excludes `CD`, `XL`, `MIX`, `DCCC` and the medical `IV`."""
_OPENING_MARKS = "\"'“‘«("
_NEXT_WORD = re.compile(r"(\.?) (\w+)")
_CONTEXT_CHARS = 40


def parse_roman_numeral(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    return sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))


class RomanNumeralRewriter:
    """Replaces Roman numerals by digits, or by an ordinal phrase after the name of a ruler.

    >>> from asrbridge.language.rules import load_rules
    >>> RomanNumeralRewriter(load_rules("en")).rewrite("In Act IV I play Henry V")
    'In Act 4 I play Henry the 5th'
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._numbered, self._rulers = set(rules.numbered), set(rules.rulers)

    def rewrite(self, text: str) -> str:
        return _CANDIDATE.sub(self._rewrite_match, text)

    def _rewrite_match(self, match: re.Match[str]) -> str:
        rules, numeral = self._rules, match[0]
        context = match.string[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]
        *_, title, name = ["", "", *context.rpartition("\n")[2].split(" ")[:-1]]
        title, name = title.lstrip(_OPENING_MARKS), name.lstrip(_OPENING_MARKS)
        is_name = name[:1].isupper() and name.isalpha()
        if (len(numeral) == 1 and not is_name) or not ROMAN_NUMERAL.fullmatch(numeral):
            return numeral
        is_small, is_numbered = not numeral.strip("IVX"), name.lower() in self._numbered
        has_title = title.lower() in rules.ruler_titles
        is_generation = title.lower() in self._rulers and numeral in ("II", "III", "IV")
        is_ruler = (
            is_name and is_small and (has_title or is_generation or name.lower() in self._rulers)
        )
        if len(numeral) == 1:
            is_numeral = (is_ruler and has_title) or (
                is_small and (is_ruler or is_numbered) and self._fits_next_word(match, is_numbered)
            )
        else:
            is_sequel = numeral == "IV" and is_name and name.lower() not in rules.function_words
            is_numeral = is_ruler or is_sequel or (is_numbered and (is_name or is_small))
        if not (is_numeral or _UNAMBIGUOUS.fullmatch(numeral)):
            return numeral
        phrase = rules.ruler_phrase if is_ruler and not is_numbered else "{}"
        return phrase.replace("{}", str(parse_roman_numeral(numeral)))

    def _fits_next_word(self, match: re.Match[str], is_numbered: bool) -> bool:
        """Return False if the next word makes a single letter an initial or the pronoun I."""
        if not (following := _NEXT_WORD.match(match.string, match.end())):
            return True
        (period, word), function_words = following.groups(), self._rules.function_words
        if word.lower() in function_words or (is_numbered and (period or word[0].isupper())):
            return True
        return not word.istitle() if period else match[0] != "I" or not function_words
