"""Pronunciation rules: `letters -> phones | other phones / before _ after`, one rule per line.

Contexts are regular expressions. A line such as `V = [aeiou]` defines a named class.
"""

import re
import unicodedata
from pathlib import Path

from asrbridge.core.errors import InputError, add_error_location
from asrbridge.core.files import numbered_lines
from asrbridge.core.models.g2p import Rule, RuleModel

_COMMENT = re.compile(r"(^|\s)#.*")
_CLASS_DEFINITION = re.compile(r"([A-Z])\s*=\s*(\S+)")
_RULE = re.compile(r"(\S+?)\s*->([^/]*)(?:/\s*([^\s_]*)\s*_\s*([^\s_]*))?")
_CLASS_NAME = re.compile(r"(?<!\\)[A-Z]")
_MAX_PATTERN_LENGTH = 10_000


def read_g2p_rules(path: Path, *, encoding: str = "utf-8") -> RuleModel:
    classes: dict[str, str] = {}
    rules = []
    for line, raw_text in numbered_lines(path, encoding):
        text = _COMMENT.sub("", raw_text).strip()
        with add_error_location(path, line=line):
            if class_match := _CLASS_DEFINITION.fullmatch(text):
                classes[class_match[1]] = _expand_classes(
                    unicodedata.normalize("NFC", class_match[2]), classes
                )
            elif text:
                rules.append(_parse_rule(text, classes))
    if not rules:
        raise InputError("holds no rules", path, line=1)
    return RuleModel(tuple(rules))


def _parse_rule(text: str, classes: dict[str, str]) -> Rule:
    if not (match := _RULE.fullmatch(text)):
        raise InputError("expected `letters -> phones / before _ after`, or `V = [aeiou]`")
    letters, phones, *contexts = match.groups("")
    if letters != letters.lower():
        raise InputError(f"write {letters!r} in lower case, as words are when they are read")
    # Words are composed before they are read. The phones remain as they are written.
    letters, *contexts = (unicodedata.normalize("NFC", text) for text in (letters, *contexts))
    pronunciations = tuple(tuple(alternative.split()) for alternative in phones.split("|"))
    return Rule(
        letters, pronunciations, *(_expand_classes(context, classes) for context in contexts)
    )


def _expand_classes(pattern: str, classes: dict[str, str]) -> str:
    if undefined := [name for name in _CLASS_NAME.findall(pattern) if name not in classes]:
        raise InputError(f"the class {undefined[0]} is not defined above this line")
    expanded = _CLASS_NAME.sub(lambda name: f"(?:{classes[name[0]]})", pattern)
    if len(expanded) > _MAX_PATTERN_LENGTH:
        raise InputError(
            f"with its classes, this context is over {_MAX_PATTERN_LENGTH:,} characters"
        )
    try:
        re.compile(f"{expanded}|(?:{expanded})")  # Must compile alone and inside a group.
    except (re.error, RecursionError, OverflowError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"{pattern!r} is not a regular expression: {reason}") from error
    return expanded
