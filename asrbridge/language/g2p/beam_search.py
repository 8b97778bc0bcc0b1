"""Beam search over graphones, for a batch of words of one length at a time.

Each step is a few array operations over the hypotheses of all words. This is as fast as the
compiled token-passing decoder on such small graphs, and it does not pay Numba's start-up time.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints, find_matching_pairs
from asrbridge.core.ngram import ROOT, NgramModel


class Candidates(NamedTuple):
    """The graphones that may stand at one letter position, sorted by word."""

    words: Ints
    graphones: Ints
    scores: Floats


class Hypotheses(NamedTuple):
    """Sorted by word, and then best first."""

    words: Ints
    paths: Ints
    """[hypothesis, letter]: the graphone."""
    scores: Floats


class GraphoneScorer:
    """Scores arrays of graphones with an n-gram model, multiplied by `weight`."""

    def __init__(self, lm: NgramModel, names: Sequence[str], weight: float) -> None:
        self.start, self._end = lm.start, lm.end
        self._tables, self._ids, self._weight = lm.tables, lm.ids(names), weight
        self.unigrams = lm.tables.log_probs[self._ids + 1]
        self._n_words, n_contexts = len(lm.words), len(lm.tables.backoffs)
        self._key_type = np.min_scalar_type(max(n_contexts, self._n_words + 1) * self._n_words)
        parents = np.arange(n_contexts, dtype=self._key_type) * self._n_words
        # The trie's nodes are sorted by parent and then by label, so these keys are sorted.
        self._keys = np.repeat(parents, np.diff(lm.tables.children))
        self._keys += lm.tables.labels[1:].astype(self._key_type)

    def find_next_letters(self, letter_ids: Ints) -> Bools:
        """Return [graphone, letter]: whether a bigram has the letter next. 0 is the word's end."""
        letters = np.zeros(self._n_words, np.int64)
        letters[self._ids] = letter_ids
        is_seen = np.zeros((self._n_words, letter_ids.max() + 1), np.bool_)
        bigrams = self._keys[self._n_words :]
        bigrams = bigrams[bigrams < (self._n_words + 1) * self._n_words]
        is_seen[bigrams // self._n_words - 1, letters[bigrams % self._n_words]] = True
        return is_seen[self._ids]

    def advance(self, states: Ints, graphones: Ints) -> tuple[Floats, Ints]:
        """Return the score of each graphone in its state, and the next states."""
        return self._advance_ids(states, self._ids[graphones])

    def score_end(self, states: Ints) -> Floats:
        return self._advance_ids(states, np.full(len(states), self._end))[0]

    def score_paths(self, paths: Ints) -> Floats:
        """Return the score of each row of `paths` as a whole word."""
        totals, states = np.zeros(len(paths)), np.full(len(paths), self.start)
        for graphones in paths.T:
            scores, states = self.advance(states, graphones)
            totals += scores
        return totals + self.score_end(states)

    def _advance_ids(self, states: Ints, ids: Ints) -> tuple[Floats, Ints]:
        tables = self._tables
        # Searching each distinct query once, in sorted order, avoids most cache misses.
        queries, inverse = np.unique(
            states.astype(np.int64) * self._n_words + ids, return_inverse=True
        )
        contexts, ids = np.divmod(queries, self._n_words)
        scores, nodes = np.zeros(len(ids)), ids + 1
        pending = np.flatnonzero(contexts != ROOT)
        contexts = contexts[pending]
        while len(pending):
            keys = (contexts * self._n_words + ids[pending]).astype(self._key_type)
            indices = self._keys.searchsorted(keys)
            is_hit = self._keys.take(indices, mode="clip") == keys
            nodes[pending[is_hit]] = indices[is_hit] + 1
            pending, contexts = pending[~is_hit], contexts[~is_hit]
            scores[pending] += tables.backoffs[contexts]
            contexts = tables.suffixes[contexts].astype(np.int64)
            pending, contexts = pending[contexts != ROOT], contexts[contexts != ROOT]
        scores += tables.log_probs[nodes]
        next_states = np.where(nodes < len(tables.backoffs), nodes, tables.suffixes[nodes])
        return self._weight * scores[inverse], next_states[inverse]


def search_paths(
    scorer: GraphoneScorer, steps: Iterable[Candidates], n_words: int, beam: float, max_paths: int
) -> Hypotheses:
    """Return each word's `max_paths` best paths within `beam` of its best, by one step a letter."""
    words, paths, scores = np.arange(n_words), np.empty((n_words, 0), np.int32), np.zeros(n_words)
    states = np.full(n_words, scorer.start)
    for candidates in steps:
        parents, arcs = find_matching_pairs(words, candidates.words)
        scores = scores[parents] + candidates.scores[arcs]
        # Pruning before the n-gram scores are added saves most of their lookups.
        in_beam = scores >= compute_group_maxima(words[parents], scores) - beam
        parents, graphones = parents[in_beam], candidates.graphones[arcs[in_beam]]
        lm_scores, states = scorer.advance(states[parents], graphones)
        words, scores = words[parents], scores[in_beam] + lm_scores
        indices = _select_best(words, scores, beam, max_paths)
        words, states, scores = words[indices], states[indices], scores[indices]
        paths = np.column_stack([paths[parents[indices]], graphones[indices]])
    scores += scorer.score_end(states)
    indices = _select_best(words, scores, beam, max_paths)
    return Hypotheses(words[indices], paths[indices], scores[indices])


def compute_group_maxima(groups: Ints, scores: Floats) -> Floats:
    """Return the best score of each item's group. `groups` ascends from 0 with no gaps."""
    return np.maximum.reduceat(scores, np.flatnonzero(np.diff(groups, prepend=-1)))[groups]


def _select_best(words: Ints, scores: Floats, beam: float, max_count: int) -> Ints:
    """Return the indices that survive pruning, sorted by word and then by descending score."""
    indices = np.flatnonzero(scores >= compute_group_maxima(words, scores) - beam)
    indices = indices[np.lexsort((-scores[indices], words[indices]))]
    sorted_words = words[indices]
    return indices[np.arange(len(indices)) - sorted_words.searchsorted(sorted_words) < max_count]
