"""Reject paraphrases that change a number, name, time, negation or direction.

Every source of candidates passes through `preserves_invariants`. It compares words only, so it is
conservative: "nine" may not become "9", and "forbidden" may not become "not allowed".
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from asrbridge.core.models.paraphrases import Phrase


def _to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _to_set("""no not never none nor neither nobody nothing nowhere without hardly barely
    scarcely unless except only""")
_NUMBERS = _to_set("""zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy
    eighty ninety hundred thousand million billion dozen hundreds thousands millions billions dozens
    half quarter twice single double both first second third fourth fifth sixth seventh eighth ninth
    tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth
    nineteenth twentieth thirtieth""")
_UNITS = _to_set("""seconds minute minutes hour hours day days week weeks month months year years
    mile miles meter meters metre metres kilometer kilometers kilometre kilometres feet yards inches
    gram grams kilo kilos kilogram kilograms milligrams liter liters litre litres degrees percent
    dollar dollars cent cents pound pounds pence euro euros o'clock""")
_TIMES = _to_set("""today tonight tomorrow yesterday morning afternoon evening night noon midday
    midnight overnight dawn dusk weekend weekends weekday weekdays hourly daily weekly monthly
    monday tuesday wednesday thursday friday saturday sunday january february march april june july
    august september october november december spring summer autumn winter before after until
    since""")
_DIRECTIONS = _to_set("""left right north south east west northbound southbound eastbound westbound
    northern southern eastern western northeast northwest southeast southwest up down upstairs
    downstairs upper top bottom above below front rear forward forwards backward backwards behind
    inside outside inbound outbound clockwise anticlockwise counterclockwise here""")
_CATEGORIES = {
    **dict.fromkeys(_NEGATIONS, "negation"),
    **dict.fromkeys(_NUMBERS | _UNITS, "number"),
    **dict.fromkeys(_TIMES, "time"),
    **dict.fromkeys(_DIRECTIONS, "direction"),
}
_QUALIFIERS = _to_set("""to from by via over under than least most within between past every next
    last platform gate room floor level door exit track line route stand bay terminal aisle row seat
    car coach carriage bus flight zone window desk counter lane deck pier""")
"""These bind to the number, name or time that follows: "from Leeds", "under 5", "gate 4"."""
_EQUIVALENTS = {
    r"\b(?:cannot|can'?t)\b": "can not",
    r"\bwon'?t\b": "will not",
    r"\b(do|does|did|is|are)nt\b|n't\b": r"\1 not",
    r"\bun(able|available)\b": r"not \1",
    r"\bprior to\b": "before",
    r"\btill\b": "until",
    r"\bindoors\b": "inside",
    r"\boutdoors\b": "outside",
    r"\b(be|been|has|have) left\b": r"\1 leave",
    r"\bthe back\b": "the rear",
    r"\b(?:because|due|owing|as a result|on account) (?:of|to)\b": "because of",
    r"\bright (?:away|now)\b": "immediately",
    r"\bbehind schedule\b": "late",
    r"\b(back|pick|held|hold|do|sign|sit|sat|slow|shut)(?:s|ed|ing|ting)? (?:up|down)\b": r"\1",
}
"""Spellings of one fact, and idioms in which a protected word states no fact."""
_OPPOSITES = [
    (_to_set(first), _to_set(second))
    for first, second in (
        ("in into enter entering entrance entry", "exit exiting leave leaving"),
        ("to toward towards", "from"),
        ("on", "off"),
        ("in", "out"),
        ("open opens opened opening", "close closes closed closing shut shuts"),
        ("push", "pull"),
        ("early earlier", "late later"),
        ("next following", "last previous"),
        ("more over maximum most", "less fewer under minimum least"),
        ("arrive arrives arriving arrival", "depart departs departing departure leave leaves"),
        ("allowed permitted", "forbidden prohibited banned"),
    )
]
"""These words may be reworded, but not replaced by a word from the other side."""
_NEGATIVE_PREFIXES = ("un", "non", "non-", "dis", "in", "im", "il", "ir")
_TOKEN = re.compile(r"[-−+]?\d+(?:[.,:/]\d+)*|[^\W\d]+(?:'\w+)?|[$£€¥%°]")
_MEDIAL_CAPITAL = re.compile(r"(?<=[\w,] )(?!I\b)[A-ZÀ-Þ]\w*")


def preserves_invariants(message: str, candidate: str, names: Collection[str] = ()) -> bool:
    """Return whether `candidate` keeps the numbers, names, times, negation and directions.

    Those of each kind must keep their order. A capitalized word inside a sentence is a name, as is
    each of `names`.

    >>> preserves_invariants("Do not use gate 4.", "Please don't use gate 4.")
    True
    >>> preserves_invariants("Go from Leeds to York.", "Go to Leeds from York.")
    False
    """
    texts = message, candidate
    capitalized = (n for text in texts if not text.isupper() for n in _MEDIAL_CAPITAL.findall(text))
    name_tokens = {token for name in (*names, *capitalized) for token in _tokenize(name)}
    old, new = map(_tokenize, texts)
    old_invariants, new_invariants = (
        sorted(_extract_invariants(tokens, name_tokens), key=lambda item: item[0])
        for tokens in (old, new)
    )
    return (
        old_invariants == new_invariants
        and ("?" in message) == ("?" in candidate)
        and not _has_opposite({*old} - {*new}, {*new} - {*old})
        and not _moves_negation(old, new)
    )


def is_protected(word: str) -> bool:
    """Return whether `word`, in lower case, has a negation, number, time or direction."""
    return any(_extract_invariants(_tokenize(word), ()))


def _tokenize(text: str) -> Phrase:
    text = text.lower().replace("’", "'")
    for pattern, replacement in _EQUIVALENTS.items():
        text = re.sub(pattern, replacement, text)
    return tuple(_TOKEN.findall(text))


def _extract_invariants(tokens: Phrase, names: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the category, the qualifier if any, and the text of each protected token."""
    previous, previous_category = "", None
    for token in tokens:
        category = "name" if token in names else _CATEGORIES.get(token.removesuffix("'s"))
        is_suffix = previous_category == "number" and (len(token) == 1 or token in ("am", "pm"))
        if is_suffix or not token[0].isalpha():
            category = "number"
        if category:
            is_qualified = category != "negation" and previous in _QUALIFIERS
            yield category, previous if is_qualified else "", token
        if token != "the":
            previous, previous_category = token, category


def _has_opposite(removed: set[str], added: set[str]) -> bool:
    for words, others in ((removed, added), (added, removed)):
        if any(words & first and others & second for first, second in _OPPOSITES):
            return True
        stems = (word for word in words if len(word) > 3)
        if any(prefix + stem in others for stem in stems for prefix in _NEGATIVE_PREFIXES):
            return True
    return False


def _moves_negation(old: Phrase, new: Phrase) -> bool:
    """Detect "do not run, walk" becoming "run, do not walk"."""
    old_heads, new_heads = (
        {word for previous, word in pairwise(tokens) if previous in _NEGATIONS}
        for tokens in (old, new)
    )
    return bool((old_heads - new_heads) & {*new} and (new_heads - old_heads) & {*old})
