"""G2P as phrase-based translation, with letters and phones for words.

After section 6 of the LIUM system's description. There is no reordering, so a word's phrases
form a lattice, which the token-passing decoder searches.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from asrbridge.core.lattice import NULL, Lattice
from asrbridge.core.models.g2p import Phones, PhraseModel
from asrbridge.lattices.decoder import Decoder

_WORD_BOUNDARY = " "
_MAX_PHRASE_LENGTH, _MAX_TRANSLATIONS = 6, 8
_DISCOUNT = 0.6
_DIRECT_WEIGHT, _INVERSE_WEIGHT, _LM_WEIGHT = 0.8, 0.2, 0.35
_PHRASE_PENALTY = -1.0
"""Favors long phrases, whose context identifies silent letters."""
_SILENT_LETTER_SCORE = -8.0
"""The score for skipping a letter, which guarantees that every word has a path."""


def train_phrase_model(
    pairs: Sequence[tuple[str, Phones]], order: int, keeps_case: bool
) -> PhraseModel:
    from asrbridge.language.phrase_pairs import count_phrase_pairs
    from asrbridge.ngram.kneser_ney import build

    padded_pairs = [
        (f"{_WORD_BOUNDARY}{word}{_WORD_BOUNDARY}", (_WORD_BOUNDARY, *phones, _WORD_BOUNDARY))
        for word, phones in pairs
    ]
    counts: Counter[tuple[str, Phones]] = Counter()
    for (source, translation), count in count_phrase_pairs(
        padded_pairs, _MAX_PHRASE_LENGTH
    ).items():
        counts[
            "".join(source), tuple(phone for phone in translation if phone != _WORD_BOUNDARY)
        ] += count
    table = _score_phrase_pairs(counts)
    table |= {letter: () for word, _ in pairs for letter in word if letter not in table}
    return PhraseModel(table, build((" ".join(phones) for _, phones in pairs), order), keeps_case)


def _score_phrase_pairs(
    counts: Counter[tuple[str, Phones]],
) -> dict[str, tuple[tuple[Phones, float], ...]]:
    """Score pairs by relative frequency in both directions, with absolute discounting."""
    letter_counts: Counter[str] = Counter()
    phone_counts: Counter[Phones] = Counter()
    for (letters, phones), count in counts.items():
        letter_counts[letters] += count
        phone_counts[phones] += count
    translations = defaultdict(list)
    for (letters, phones), count in counts.items():
        score = _DIRECT_WEIGHT * math.log((count - _DISCOUNT) / letter_counts[letters])
        score += _INVERSE_WEIGHT * math.log((count - _DISCOUNT) / phone_counts[phones])
        translations[letters].append((phones, round(score, 2)))
    return {
        letters: tuple(
            sorted(candidates, key=lambda translation: -translation[1])[:_MAX_TRANSLATIONS]
        )
        for letters, candidates in translations.items()
    }


class PhrasePredictor:
    def __init__(self, model: PhraseModel) -> None:
        self._model = model
        self.phones = set(model.phone_lm.words) - {"<s>", "</s>", "<unk>"}
        self.alphabet = {letters for letters in model.table if len(letters) == 1} - {_WORD_BOUNDARY}

    def predict_pronunciations(
        self, words: Sequence[str], n: int
    ) -> Iterator[list[tuple[Phones, float]]]:
        """Yield each word's pronunciations with log scores: at least `n`, if that many exist."""
        decoder = Decoder(self._model.phone_lm, beam=5 + math.log(n), max_tokens=12 + 2 * n)
        for word in words:
            lattice = self._build_lattice(f"{_WORD_BOUNDARY}{word}{_WORD_BOUNDARY}")
            paths = decoder.search(lattice, lattice.acoustic, _LM_WEIGHT, max(n, 5))
            yield [(tuple(path.tokens), path.score) for path in paths]

    def _build_lattice(self, letters: str) -> Lattice:
        """Build a lattice whose node `i` follows `i` letters. A phrase has one arc per phone."""
        index, n_nodes = self._model.phone_lm.index, len(letters) + 1
        arcs = [(i, i + 1, NULL, _SILENT_LETTER_SCORE) for i in range(len(letters))]
        for start in range(len(letters)):
            for end in range(start + 1, min(start + _MAX_PHRASE_LENGTH, len(letters)) + 1):
                for phones, score in self._model.table.get(letters[start:end], ()):
                    labels = [index[phone] for phone in phones] or [NULL]
                    nodes = [start, *range(n_nodes, n_nodes + len(labels) - 1), end]
                    arc_score = (score + _PHRASE_PENALTY) / len(labels)
                    arcs += zip(nodes, nodes[1:], labels, [arc_score] * len(labels), strict=False)
                    n_nodes += len(labels) - 1
        columns, times = map(np.array, zip(*arcs, strict=True)), np.full(n_nodes, np.nan)
        return Lattice.from_arcs(self._model.phone_lm.words, times, *columns, end=len(letters))
