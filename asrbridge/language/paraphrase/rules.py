"""Context-dependent paraphrase rules, in the syntax of `asrbridge/data/paraphrases-en.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from asrbridge.core.models.paraphrases import Phrase

_WINDOW = 4
_BOUNDARY = "."
_VERB_TAGS = ("VB", "VBZ", "VBG", "VBD", "VBN")
_PARTICIPLE_AUXILIARIES = re.compile(r"be|been|being|is|are|was|were|has|have|had|\w+'(re|ve)")
_SIMPLE_SUBJECT = re.compile(
    r"((PDT|DT|PRP\$|JJS?|CD|NNP?|VBN) )*(?P<head>NNP?S?)( CD)?"
    r"( (IN|TO)( (DT|PRP\$|JJ|CD|NN\w*))+)*"
)
_DOUBLED_ENDING = re.compile(r"(^[^aeiou]+[aeiou][bdgmnpt]|mit|begin|forbid|occur|transfer)$")


class _Condition(NamedTuple):
    words: frozenset[str]
    tag_prefixes: tuple[str, ...]
    is_negated: bool
    is_windowed: bool


class Rule(NamedTuple):
    tag: str
    """`NN`, `JJ`, one of `_VERB_TAGS`, the subject's number, or empty for any phrase."""
    replacement: Phrase
    left: tuple[_Condition, ...]
    """The nearest token first, as in `right`."""
    right: tuple[_Condition, ...]


RuleTable = Mapping[Phrase, Sequence[Rule]]


def parse_rules(lines: Iterable[str]) -> RuleTable:
    """Return the rules for each inflected source phrase."""
    sections = defaultdict[str, list[str]](list)
    for line in lines:
        if line.startswith("["):
            section = sections[line.strip("[]")]
        elif not line.startswith("#"):
            section.append(line)
    classes: dict[str, str] = {}

    def expand_classes(text: str) -> str:
        return re.sub(r"\$(\w+)", lambda match: classes[match[1]], text)

    for name, members in (line.split(" = ") for line in sections.pop("classes", ())):
        classes[name] = expand_classes(members)
    irregular = {verb: forms for verb, *forms in map(str.split, sections.pop("forms", ()))}
    table = defaultdict[Phrase, list[Rule]](list)
    for kind, line in ((kind, line) for kind, lines in sections.items() for line in lines):
        phrases, _, context = line.partition(" / ")
        left, _, right = expand_classes(context).partition("_")
        conditions = _parse_conditions(left)[::-1], _parse_conditions(right)
        sources, extra_targets = (
            [
                _inflect_phrase(kind, phrase.split(), irregular)
                for phrase in side.split(",")
                if phrase
            ]
            for side in phrases.partition(">")[::2]
        )
        for source in sources:
            for target in (other for other in sources + extra_targets if other != source):
                for (tag, phrase), (_, replacement) in zip(source, target, strict=True):
                    table[phrase].append(Rule(tag, replacement, *conditions))
    return dict(table)


def match_rules(
    table: RuleTable, words: Phrase, tags: Sequence[str]
) -> Iterator[tuple[int, int, Phrase]]:
    """Yield the start, end and replacement of each rule that applies to the tagged `words`."""
    tokens = [
        (word, tag) if word[0].isalnum() else (_BOUNDARY, "")
        for word, tag in zip(words, tags, strict=True)
    ]
    max_length = max(map(len, table), default=0)
    for start in range(len(words)):
        for end in range(start + 1, min(start + max_length, len(words)) + 1):
            for rule in table.get(words[start:end], ()):
                if (
                    _matches_tag(rule, words, tags, start, end)
                    and _matches_context(rule.left, tokens[:start][::-1])
                    and _matches_context(rule.right, tokens[end:])
                ):
                    yield start, end, rule.replacement


def _matches_tag(rule: Rule, words: Phrase, tags: Sequence[str], start: int, end: int) -> bool:
    if rule.tag == "NN":
        # A compound changes whole or not at all.
        is_modifier = any(tag.startswith("NN") for tag in tags[end : end + 1])
        is_head = start > 0 and tags[start - 1].startswith("NN") and not rule.left
        return tags[end - 1].startswith("NN") and not is_modifier and not is_head
    if rule.tag == "JJ":
        return tags[start].startswith(("JJ", "VBN"))
    if rule.tag in ("singular", "plural"):
        return _get_subject_number(words[:start], tags[:start]) == rule.tag
    if not rule.tag:
        return True
    tag = tags[start].replace("VBP", "VB")
    previous = next((words[i] for i in reversed(range(start)) if tags[i] != "RB"), "")
    if _PARTICIPLE_AUXILIARIES.fullmatch(previous) and tag in ("VB", "VBD", "JJ"):
        tag = "VBN"
    elif words[start] in ("put", "shut", "cut", "read", "run") and previous in ("", "and", "then"):
        tag = "VB"
    return tag == rule.tag


def _get_subject_number(words: Phrase, tags: Sequence[str]) -> str | None:
    """Return the number of the subject that ends `words`, or None unless it is a simple one."""
    if {"staff", "crew", "police", "neither", "none"} & {*words}:
        return None
    if words and words[-1] in ("we", "you", "they"):
        return "plural"
    start = max((i + 1 for i, word in enumerate(words) if not word[0].isalnum()), default=0)
    if match := _SIMPLE_SUBJECT.fullmatch(" ".join(tags[start:])):
        return "plural" if match["head"].endswith("S") else "singular"
    return None


def _matches_context(conditions: Sequence[_Condition], tokens: Sequence[tuple[str, str]]) -> bool:
    position = 0
    for condition in conditions:
        size = _WINDOW if condition.is_windowed else 1
        is_match = any(
            word in condition.words or tag.startswith(condition.tag_prefixes)
            for word, tag in tokens[position : position + size] or [(_BOUNDARY, "")]
        )
        if is_match == condition.is_negated:
            return False
        position += not condition.is_windowed
    return True


def _parse_conditions(text: str) -> tuple[_Condition, ...]:
    alternatives = ((token, token.lstrip("!~").split("|")) for token in text.split())
    return tuple(
        _Condition(frozenset(items), tuple(filter(str.isupper, items)), "!" in token, "~" in token)
        for token, items in alternatives
    )


def _inflect_phrase(
    kind: str, words: Sequence[str], irregular: Mapping[str, Sequence[str]]
) -> list[tuple[str, Phrase]]:
    """Return the tag and the words of each form of a phrase."""
    if kind == "noun":
        head = words.index("of") - 1 if "of" in words else len(words) - 1
        plural = {"child": "children", "person": "people"}.get(words[head], _add_s(words[head]))
        return [("NN", tuple(words)), ("NN", (*words[:head], plural, *words[head + 1 :]))]
    if kind != "verb":
        tag = {"adjective": "JJ", "phrase": ""}.get(kind, kind.removeprefix("after "))
        return [(tag, tuple(words))]
    verb, *rest = words
    forms = inflect_verb(verb)
    forms = (*forms[:3], *irregular.get(verb, forms[3:]))
    return [(tag, (form, *rest)) for tag, form in zip(_VERB_TAGS, forms, strict=True)]


def inflect_verb(verb: str) -> Phrase:
    """Return the form of a regular `verb` for each of `_VERB_TAGS`."""
    stem = verb + verb[-1] if _DOUBLED_ENDING.search(verb) else re.sub(r"(?<=[^e])e$", "", verb)
    past = re.sub(r"(?<=[^aeiou])y$", "i", stem) + "ed"
    present = {"have": "has", "go": "goes", "do": "does"}.get(verb, _add_s(verb))
    return verb, present, stem + "ing", past, past


def _add_s(word: str) -> str:
    return re.sub(r"(s|x|sh|ch)$", r"\1e", re.sub(r"(?<=[^aeiou])y$", "ie", word)) + "s"
