"""Find the words and word pairs that have the same phones as a pronunciation variant."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np

from asrbridge.core.lexicon import Lexicon, is_spoken
from asrbridge.core.models.g2p import Phones
from asrbridge.core.ngram import ROOT, NgramModel
from asrbridge.ngram.query import score_ids


class Collision(NamedTuple):
    text: str = ""
    """The most probable homophone: a word or a word pair."""
    probability: float = 0.0
    """The total LM probability of all homophones."""


class CollisionIndex:
    """The words that are in both `dictionary` and `lm`, by their phones."""

    def __init__(self, dictionary: Lexicon, lm: NgramModel) -> None:
        self._lm = lm
        self._word_ids: dict[Phones, list[int]] = defaultdict(list)
        self._lm_ids = {word.lower(): word_id for word, word_id in lm.index.items()} | lm.index
        for word, variants in dictionary.entries.items():
            word_id = self._lm_ids.get(word, self._lm_ids.get(word.lower()))
            if word_id is not None and is_spoken(word):
                for phones in {variant.phones for variant in variants}:
                    self._word_ids[phones].append(word_id)

    def find_collisions(self, word: str, variants: Sequence[Phones]) -> list[Collision]:
        """Return the other words and the word pairs that have the phones of each variant."""
        excluded = (self._lm_ids.get(word.lower(), -1),)
        groups = [[s for s in self._find_sequences(v) if s != excluded] for v in variants]
        probabilities = iter(self._compute_probabilities([s for group in groups for s in group]))
        collisions = []
        for group in groups:
            values = list(islice(probabilities, len(group)))
            best = group[values.index(max(values))] if group else ()
            collisions.append(Collision(" ".join(self._lm.words[n] for n in best), sum(values)))
        return collisions

    def get_word_probability(self, word: str) -> float:
        """Return the unigram probability of the lowercase `word`, or 0 if the LM lacks it."""
        word_id = self._lm_ids.get(word)
        return 0.0 if word_id is None else math.exp(self._lm.tables.log_probs[word_id + 1])

    def _find_sequences(self, phones: Phones) -> Iterator[tuple[int, ...]]:
        for split in range(1, len(phones)):
            if first_ids := self._word_ids.get(phones[:split]):
                yield from product(first_ids, self._word_ids.get(phones[split:], ()))
        yield from product(self._word_ids.get(phones, ()))

    def _compute_probabilities(self, sequences: list[tuple[int, ...]]) -> list[float]:
        if not sequences:
            return []
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        ids = np.fromiter(chain.from_iterable(sequences), np.int32)
        log_probs = score_ids(self._lm.tables, ROOT, ids, lengths)
        return np.exp(np.add.reduceat(log_probs, np.cumsum(lengths) - lengths)).tolist()
