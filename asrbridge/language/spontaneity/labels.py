"""Derive a segment's class from a treebank's annotation of its disfluencies."""

HIGH_DISFLUENCY_RATE = 0.1
"""The disfluencies per word from which a segment is `high`."""
_FILLED_PAUSES = frozenset(("euh", "heu", "hum", "uh", "um"))


def is_nonlexical(word: str) -> bool:
    """Return whether `word` is a filled pause, or a fragment such as `beau~`."""
    return word.lower() in _FILLED_PAUSES or word.endswith("~")


def is_disfluency(word: str, relation: str) -> bool:
    """Return whether `word` is nonlexical, or by its dependency `relation` heads a repair."""
    return relation == "reparandum" or is_nonlexical(word)


def derive_class(disfluency_count: int, word_count: int, *, is_planned: bool) -> str:
    if disfluency_count >= HIGH_DISFLUENCY_RATE * word_count:
        return "high"
    return "prepared" if is_planned else "low"
