"""Syntactic constraints on which English phrases may be replaced, and by which phrase type."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from asrbridge.core.models.paraphrases import Phrase
from asrbridge.language.paraphrase.guard import is_protected

WORD_PATTERN = re.compile(r"\w+(?:['’-]\w+)*")
_TOKEN = re.compile(rf"{WORD_PATTERN.pattern}|\S")
MAX_PHRASE_LENGTH = 3
"""The maximum number of words in a phrase that is not a whole sentence."""
STATEMENT, QUESTION = "S", "SQ"

_NO_COMPLEMENT = "END"
_ADJUNCTS = frozenset(
    WORD_PATTERN.findall("after because before during in near since unless until while without")
)
"""These start a phrase that any verb can take."""
_VERBS = ("VB", "VBD", "VBG", "VBN", "VBZ")
_TYPES = {
    "NN": r"((JJ|NN) )?NN",
    "NNS": r"((JJ|NN) )?NNS",
    **{verb: rf"{verb}( RP)?" for verb in _VERBS},
    **{word: word for word in ("JJ", "JJR", "JJS")},
    "RB": r"RB( RB)?|IN (DT )?NN|IN RB",
}
"""Each type, and the tags of its phrases. Pronouns, modals and prepositions belong to none."""
_COMPLEMENTS = {
    **dict.fromkeys(("DT", "PDT", "PRP", "PRP$", "CD", "NN", "NNS", "NNP", "NNPS"), "NP"),
    **dict.fromkeys(("WP", "WRB", "WDT", "PRP'"), "SBAR"),
    **{"VBG": "VP", "VB": "VP", "VBN": "ADJP", "JJ": "ADJP", "JJR": "ADJP"},
}

_AUXILIARIES = "be is are was were been being have has had having do does did doing done let please"
_UNTYPED = frozenset(_AUXILIARIES.split())


def find_tokens(text: str) -> list[re.Match[str]]:
    """Return the words and the punctuation between them."""
    tokens = list(_TOKEN.finditer(text))
    while tokens and not WORD_PATTERN.match(tokens[-1][0]):
        tokens.pop()
    return tokens


def fold_word(word: str) -> str:
    return word.lower().replace("’", "'")


def split_words(text: str) -> Phrase:
    return tuple(WORD_PATTERN.findall(fold_word(text)))


def enumerate_spans(words: Phrase) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each span of up to `MAX_PHRASE_LENGTH` words."""
    for start in range(len(words)):
        yield from (
            (start, end) for end in range(start + 1, min(start + MAX_PHRASE_LENGTH, len(words)) + 1)
        )


def get_phrase_label(words: Sequence[str], tags: Sequence[str], start: int, end: int) -> str | None:
    """Return the label of `words[start:end]`, or None if its type is not replaceable.

    As in Callison-Burch (2008), it includes the complement to the right: "say" is `VB/to`
    where "tell" is `VB/NP`, and "fond" is `JJ/of`.
    """
    phrase_type = _get_phrase_type(" ".join(tags[start:end]).replace("VBP", "VB"))
    if phrase_type is None or any(map(_is_irreplaceable, words[start:end])):
        return None
    neighbors = (*tags[max(start - 1, 0) : start], *tags[end : end + 1])
    if phrase_type[0] == "N" and any(tag.startswith("NN") for tag in neighbors):
        return None  # A compound changes whole or not at all.
    if phrase_type[0] not in "VJ":
        return phrase_type
    if end == len(words):
        return f"{phrase_type}/{_NO_COMPLEMENT}"
    if tags[end] == "TO":
        return f"{phrase_type}/INF"
    if tags[end] == "RP" or (tags[end] == "IN" and words[end] not in _ADJUNCTS):
        return f"{phrase_type}/{words[end]}"
    complement = _COMPLEMENTS.get(tags[end])
    if phrase_type[0] == "J":
        complement = "NN" if tags[end][:2] in ("NN", "JJ") else None
    elif tags[end] == "JJ" and any(tag[:2] == "NN" for tag in tags[end + 1 : end + 3]):
        complement = "NP"
    return f"{phrase_type}/{complement or _NO_COMPLEMENT}"


def is_label_compatible(entry_label: str, label: str) -> bool:
    """Return whether a table entry with `entry_label` may replace a phrase with `label`.

    PPDB's `VB` specifies no complement, and its `VP` and `NP/NN` have no equivalent here.
    """
    entry_label = entry_label.replace("VBP", "VB")
    if label in ("VBN/on", "VBN/at", "VBN/by") and entry_label == f"VBN/{_NO_COMPLEMENT}":
        return True  # After a passive, these say where or by whom.
    if entry_label.partition("/")[0] in _TYPES:
        return entry_label in (label, label.partition("/")[0])
    return entry_label not in (STATEMENT, QUESTION)


def get_sentence_label(text: str) -> str:
    return QUESTION if text.rstrip().endswith("?") else STATEMENT


@lru_cache(maxsize=1 << 16)
def _is_irreplaceable(word: str) -> bool:
    return word in _UNTYPED or not word[0].isalpha() or is_protected(word)


@lru_cache(maxsize=1 << 16)
def _get_phrase_type(tags: str) -> str | None:
    return next((label for label, pattern in _TYPES.items() if re.fullmatch(pattern, tags)), None)
