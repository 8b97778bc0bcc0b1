"""G2P by ordered, context-dependent rewrite rules from letters to phones."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from asrbridge.core.errors import InputError
from asrbridge.core.models.g2p import Phones, RuleModel

_RANK_LOG_ODDS = math.log(0.4)
"""The log odds of each of a rule's alternatives against the previous one."""
_MIN_BEAM_SIZE = 8


class RulePredictor:
    def __init__(self, model: RuleModel) -> None:
        self.alphabet = {letter for rule in model.rules for letter in rule.letters}
        self.phones = {p for rule in model.rules for phones in rule.readings for p in phones}
        self._rules = defaultdict(list)
        for rule in model.rules:
            pattern = re.compile(f"{re.escape(rule.letters)}(?={rule.after})")
            left_context = re.compile(rf"(?:{rule.before})\Z") if rule.before else None
            self._rules[rule.letters[0]].append((pattern, left_context, rule.readings))

    def predict_pronunciations(
        self, words: Sequence[str], n: int
    ) -> Iterator[list[tuple[Phones, float]] | InputError]:
        """Yield each word's pronunciations with log scores: at least `n`, if that many exist."""
        return (self._predict_word(word, max(n, _MIN_BEAM_SIZE)) for word in words)

    def _predict_word(self, word: str, n: int) -> list[tuple[Phones, float]] | InputError:
        hypotheses: list[tuple[Phones, float]] = [((), 0.0)]
        position = 0
        while position < len(word):
            if (match := self._match_first_rule(word, position)) is None:
                return InputError(f"no rule reads {word[position]!r} after {word[:position]!r}")
            position, alternatives = match
            hypotheses = [
                (phones + rule_phones, score + rank * _RANK_LOG_ODDS)
                for phones, score in hypotheses
                for rank, rule_phones in enumerate(alternatives)
            ]
            hypotheses = sorted(hypotheses, key=lambda hypothesis: -hypothesis[1])[:n]
        return hypotheses

    def _match_first_rule(self, word: str, position: int) -> tuple[int, tuple[Phones, ...]] | None:
        for pattern, left_context, alternatives in self._rules[word[position]]:
            match = pattern.match(word, position)
            if match and (left_context is None or left_context.search(word, 0, position)):
                return match.end(), alternatives
        return None
