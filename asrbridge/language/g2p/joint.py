"""Joint-sequence G2P: forward and backward graphone n-grams, with a neural letter classifier.

An n-gram has only left context. The beam search therefore combines the forward n-gram
with classifier scores that use both sides of each letter, and a backward n-gram rescores the
best paths.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints, find_matching_pairs
from asrbridge.core.models.g2p import (
    CLASSIFIER_COLUMNS,
    CONTEXT_WIDTH,
    PREFIX_LENGTH,
    SUFFIX_LENGTH,
    Classifier,
    JointModel,
    Phones,
)
from asrbridge.language.g2p.beam_search import (
    Candidates,
    GraphoneScorer,
    compute_group_maxima,
    search_paths,
)

NGRAM_WEIGHT = 0.3
"""The weight of each of the two n-gram models in a pronunciation's score."""

_MAX_CLASSES = 128
_CLASSIFIER_WEIGHT = 0.45
_CLASSIFIER_BEAM, _BEAM = 6.0, 3.5
_UNIGRAM_BEAM_FRACTION = 0.4
_EXTRA_PATHS = 10
_MIN_NBEST_WITHOUT_CLASSIFIER = 3
"""Without a classifier, early errors are penalized late, so the search needs a wider beam."""
_LETTERS_PER_BATCH = 8192


def train_joint_model(
    pairs: Sequence[tuple[str, Phones]], order: int, epochs: int, keeps_case: bool
) -> JointModel:
    """Train a joint-sequence model. With `epochs` 0 it has no classifier: faster, less accurate."""
    from asrbridge.language.g2p import classifier
    from asrbridge.language.g2p.graphones import align_graphones
    from asrbridge.ngram.kneser_ney import build
    from asrbridge.ngram.text import EncodedText

    graphones, ids, lengths = align_graphones(pairs)
    names = _build_graphone_names(len(graphones))
    forward = build(EncodedText.from_ids(names, ids, lengths), order)
    backward = build(EncodedText.from_ids(names, ids[::-1], lengths[::-1]), order)
    classes, network = _assign_classes(graphones, ids), None
    if epochs:
        letters = _index_letters(graphones)[1]
        rows = _build_context_windows(letters[ids], lengths)
        network = classifier.train_classifier(rows, classes[ids], int(letters.max()) + 1, epochs)
    return JointModel(graphones, forward, backward, network, classes, keeps_case)


class JointPredictor:
    def __init__(self, model: JointModel) -> None:
        self._model, names = model, _build_graphone_names(len(model.graphones))
        self.alphabet, self._letter_ids = _index_letters(model.graphones)
        self._forward = GraphoneScorer(model.forward, names, NGRAM_WEIGHT)
        self._backward = GraphoneScorer(model.backward, names, NGRAM_WEIGHT)
        self._is_seen_before = self._forward.find_next_letters(self._letter_ids)
        self._is_seen_after = self._backward.find_next_letters(self._letter_ids)
        self._phones = [phones for _, phones in model.graphones]
        self.phones = {phone for phones in self._phones for phone in phones}

    def predict_pronunciations(
        self, words: Sequence[str], n: int
    ) -> Iterator[list[tuple[Phones, float]]]:
        """Yield each word's pronunciations with log scores: at least `n`, if that many exist."""
        batch_letters = _LETTERS_PER_BATCH // n
        if not self._model.classifier:
            n, batch_letters = max(n, _MIN_NBEST_WITHOUT_CLASSIFIER), batch_letters // 4
        words_by_length = defaultdict(list)
        results: dict[str, list[tuple[Phones, float]]] = {word: [] for word in words}
        for word in results:
            words_by_length[len(word)].append(word)
        get_phones = self._phones.__getitem__
        for length, group in words_by_length.items():
            for batch in batched(group, max(batch_letters // length, 1), strict=False):
                # Long lists need a wider search, and paths that differ may have the same phones.
                steps = self._list_candidates(batch, _CLASSIFIER_BEAM + 2 * np.log(n))
                indices, paths, scores = search_paths(
                    self._forward, steps, len(batch), _BEAM + np.log(n), 2 * n + _EXTRA_PATHS
                )
                scores += self._backward.score_paths(paths[:, ::-1])
                rows = zip(indices.tolist(), paths.tolist(), scores.tolist(), strict=True)
                for index, path, score in rows:
                    results[batch[index]].append((sum(map(get_phones, path), ()), score))
        return map(results.__getitem__, words)

    def _list_candidates(self, words: Sequence[str], beam: float) -> Iterator[Candidates]:
        """Yield the likely graphones at each letter position of `words`, which have one length."""
        letters = np.array([[self.alphabet[letter] for letter in word] for word in words])
        padded, network = np.pad(letters, ((0, 0), (1, 1))), self._model.classifier
        posteriors = _compute_log_posteriors(network, letters) if network else None
        for position, column in enumerate(letters.T):
            indices, graphones = find_matching_pairs(column, self._letter_ids)
            if posteriors:
                scores = next(posteriors)[indices, self._model.classes[graphones]]
                is_likely = _is_within_beam(indices, scores, beam)
            else:  # Keep the frequent graphones, and those that were seen beside both neighbors.
                scores, unigrams = np.zeros(len(indices)), self._forward.unigrams[graphones]
                is_likely = _is_within_beam(indices, unigrams, _UNIGRAM_BEAM_FRACTION * beam) | (
                    self._is_seen_before[graphones, padded[indices, position + 2]]
                    & self._is_seen_after[graphones, padded[indices, position]]
                )
            yield Candidates(
                indices[is_likely], graphones[is_likely], _CLASSIFIER_WEIGHT * scores[is_likely]
            )


def _is_within_beam(groups: Ints, scores: Floats, beam: float) -> Bools:
    return scores > compute_group_maxima(groups, scores) - beam


def _compute_log_posteriors(network: Classifier, letters: Ints) -> Iterator[Floats]:
    """Yield [word, class] log posteriors, relative to the best, for each column of `letters`.

    The inputs are those of `_build_context_windows`. The first layer's terms for padding and for
    the word's ends are computed once. `classifier` is not imported, since it loads Numba.
    """
    (n_words, length), width = letters.shape, 2 * CONTEXT_WIDTH + 1
    padding, (first_weights, *other_weights) = network.embeddings[0], network.weights
    size, embedded = len(padding), network.embeddings[letters] - padding
    prefix = np.pad(embedded, ((0, 0), (0, PREFIX_LENGTH), (0, 0)))[:, :PREFIX_LENGTH]
    suffix = np.pad(embedded, ((0, 0), (SUFFIX_LENGTH, 0), (0, 0)))[:, -SUFFIX_LENGTH:]
    word_terms = np.hstack([prefix, suffix]).reshape(n_words, -1) @ first_weights[width * size :]
    word_terms += np.tile(padding, CLASSIFIER_COLUMNS) @ first_weights + network.biases[0]
    inputs = embedded.reshape(n_words, -1)
    for offset in range(-CONTEXT_WIDTH, length - CONTEXT_WIDTH):
        start, end = max(offset, 0) * size, min(offset + width, length) * size
        scores = inputs[:, start:end] @ first_weights[start - offset * size : end - offset * size]
        scores += word_terms
        for weights, biases in zip(other_weights, network.biases[1:], strict=True):
            scores = np.maximum(scores, 0, out=scores) @ weights
            scores += biases
        yield scores - scores.max(axis=1, keepdims=True)


def _build_graphone_names(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _index_letters(graphones: Sequence[tuple[str, Phones]]) -> tuple[dict[str, int], Ints]:
    """Return the id of each letter and of each graphone's letter. Id 0 is padding."""
    alphabet = {letter: n for n, letter in enumerate(sorted({g[0] for g in graphones}), 1)}
    return alphabet, np.array([alphabet[letter] for letter, _ in graphones])


def _assign_classes(graphones: Sequence[tuple[str, Phones]], ids: Ints) -> Ints:
    """Return each graphone's class, by its phones. All rare phone sequences have one class."""
    counts: Counter[Phones] = Counter()
    for (_, phones), count in zip(graphones, np.bincount(ids).tolist(), strict=True):
        counts[phones] += count
    ranks = {phones: rank for rank, (phones, _) in enumerate(counts.most_common())}
    return np.array([min(ranks[phones], _MAX_CLASSES - 1) for _, phones in graphones])


def _build_context_windows(letters: Ints, lengths: Ints) -> Ints:
    """Return [letter, column] classifier inputs: the neighbors, and the word's first and last."""
    ends = np.repeat(lengths.cumsum(), lengths)
    starts, positions = ends - np.repeat(lengths, lengths), np.arange(len(letters))
    columns = [
        *((positions, offset) for offset in range(-CONTEXT_WIDTH, CONTEXT_WIDTH + 1)),
        *((starts, offset) for offset in range(PREFIX_LENGTH)),
        *((ends, offset) for offset in range(-SUFFIX_LENGTH, 0)),
    ]
    rows = np.empty((len(letters), len(columns)), np.int32)
    for column, (anchors, offset) in enumerate(columns):
        indices = anchors + offset
        rows[:, column] = letters.take(indices, mode="clip") * (
            (starts <= indices) & (indices < ends)
        )
    return rows
