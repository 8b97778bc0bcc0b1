"""N-gram agreement: estimate from the systems' votes the probability that an n-gram is correct.

Summed along a path, these probabilities are its expected n-gram matches: the linear BLEU
of Tromble et al. (2008), "Lattice minimum Bayes-risk decoding for statistical machine translation".
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise, repeat

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints, compute_offsets
from asrbridge.core.kernels import kernel
from asrbridge.core.models.combination import NGRAM_ORDER, TranslationWeights
from asrbridge.core.ngram import NgramModel, NgramTables
from asrbridge.lattices.combination.outputs import SystemOutputs
from asrbridge.scoring.sentences import PackedSentences, index_ngrams

_BIAS_INHERITANCE = (0.0, 0.65, 0.5, 0.5)
"""Per order, the fraction of its prefix's and suffix's biases that an n-gram inherits."""
_VOTE_SMOOTHING = 0.3


class NgramTrie:
    """A trie of the outputs' n-grams: the root, one node per segment, then each order in turn.

    A *phrase* is the word sequence of an n-gram, independent of its segment.
    """

    def __init__(self, outputs: SystemOutputs) -> None:
        self.outputs = outputs
        n_segments, sentences = outputs.n_segments, outputs.sentences
        groups = np.arange(len(sentences)) // outputs.n_systems
        levels = list(index_ngrams(sentences, groups, NGRAM_ORDER))
        starts = compute_offsets(
            [1, n_segments, *(len(level.prefixes) for level in levels)]
        ).tolist()
        self.orders = [slice(*span) for span in pairwise(starts[2:])]
        self.parents, self.suffixes, self.labels, self.segments = np.zeros(
            (4, starts[-1]), np.int32
        )
        self.segments[1 : 1 + n_segments] = np.arange(n_segments)
        self.ends = np.zeros((NGRAM_ORDER, len(sentences.words)), np.int32)
        """[order, token]: the n-gram that ends there, or the root."""
        lower_order_nodes = groups[sentences.sentence_indices] + 1
        for order, (nodes, level) in enumerate(zip(self.orders, levels, strict=True)):
            self.parents[nodes] = level.prefixes + starts[order + 1]
            self.labels[nodes] = level.last_words
            self.segments[nodes] = self.segments[self.parents[nodes]]
            self.ends[order] = np.where(level.ends >= 0, level.ends + nodes.start, 0)
            self.suffixes[self.ends[order]] = lower_order_nodes
            lower_order_nodes = self.ends[order]
        self.suffixes[0] = 0
        self._index_phrases()
        self._tokens = PackedSentences(np.arange(len(sentences.words)), sentences.offsets)

    def _index_phrases(self) -> None:
        self.phrases = np.zeros(len(self.parents), np.int64)
        self._phrase_codes = []
        first = 1
        for nodes in self.orders:
            codes = self.phrases[self.parents[nodes]] * len(self.outputs.keys) + self.labels[nodes]
            unique_codes, phrase_ids = np.unique(codes, return_inverse=True)
            self.phrases[nodes] = first + phrase_ids
            self._phrase_codes.append(unique_codes)
            first += len(unique_codes)
        self.n_phrases = first

    def get_system_ngrams(self, system: int) -> tuple[Ints, Floats]:
        """Return the system's n-gram nodes and their mean word confidences, as [order, token]."""
        outputs = self.outputs
        sentences = np.arange(outputs.n_segments) * outputs.n_systems + system
        tokens = self._tokens.take(sentences).words
        means = [token_confidences := outputs.confidences[tokens]]
        for offset in range(1, NGRAM_ORDER):
            means.append((offset * means[-1] + np.roll(token_confidences, offset)) / (offset + 1))
        return self.ends.take(tokens, axis=1), np.array(means)

    def compute_votes(self, priors: Floats, use_confidences: bool = True) -> Floats:
        """Compute each node's weighted fraction of the votes."""
        system_weights, votes = (
            self.outputs.compute_system_weights(priors),
            np.zeros(len(self.parents), np.float32),
        )
        for system in range(self.outputs.n_systems):
            nodes, confidences = self.get_system_ngrams(system)
            # Indexed addition counts a repeated n-gram once.
            weights = system_weights[self.segments[nodes[0]], system]
            votes[nodes] += weights * confidences if use_confidences else weights
        return np.maximum(votes, 1e-4)

    def compute_features(self, votes: Floats) -> Iterator[Floats]:
        """Yield each order's [feature, n-gram] matrix. Two features describe other segments."""
        segment_counts = np.bincount(self.phrases).astype(np.float32)
        totals = np.bincount(self.phrases, votes).astype(np.float32)
        for nodes in self.orders:
            vote, phrases = votes[nodes], self.phrases[nodes]
            log_other_votes = np.log(np.maximum(totals[phrases] - vote, 0) + _VOTE_SMOOTHING)
            vote_features = np.ones_like(vote), np.log(vote), vote, np.square(np.square(vote))
            yield np.array([*vote_features, np.log(segment_counts[phrases]), log_other_votes])

    def compute_log_odds(self, votes: Floats, weights: TranslationWeights) -> Floats:
        """Compute each node's log-odds of being in the reference, without phrase biases."""
        log_odds = np.zeros(len(votes), np.float32)
        for order, features in enumerate(self.compute_features(votes)):
            log_odds[self.orders[order]] = (
                np.array(weights.ngram_coefficients[order], np.float32) @ features
            )
        for system, system_biases in enumerate(np.array(weights.system_log_odds, np.float32).T):
            log_odds[self.get_system_ngrams(system)[0]] += system_biases[:, None]
        return log_odds

    def compute_inherited_biases(self, biases: Floats, order: int) -> Floats:
        """Compute the biases that n-grams of `order` inherit from their prefixes and suffixes."""
        nodes = self.orders[order]
        return _BIAS_INHERITANCE[order] * (
            biases[self.parents[nodes]] + biases[self.suffixes[nodes]]
        )

    def compute_biases(self, phrases: Mapping[str, float]) -> Floats:
        """Compute each node's log-odds bias: its entry in `phrases` plus the inherited bias."""
        index = {key: key_id for key_id, key in enumerate(self.outputs.keys)}
        words = " ".join(phrases).split(" ")
        keys = np.fromiter(map(index.get, words, repeat(-1)), np.int64, len(words))
        sizes = np.fromiter(map(str.count, phrases, repeat(" ")), np.int64, len(phrases)) + 1
        phrase_starts, values = (
            compute_offsets(sizes)[:-1],
            np.fromiter(phrases.values(), np.float32),
        )
        phrase_biases, biases = (
            np.zeros(self.n_phrases, np.float32),
            np.zeros(len(self.parents), np.float32),
        )
        for order, nodes in enumerate(self.orders):
            rows = keys[phrase_starts[sizes == order + 1, None] + np.arange(order + 1)]
            phrase_biases[self._find_phrases(rows)] = values[sizes == order + 1]
            biases[nodes] = phrase_biases[self.phrases[nodes]] + self.compute_inherited_biases(
                biases, order
            )
        return biases

    def _find_phrases(self, rows: Ints) -> Ints:
        """Return the phrase id of each row of keys, or 0 if it is in no output."""
        phrase_ids, is_known, first = np.zeros(len(rows), np.int64), np.ones(len(rows), np.bool_), 1
        for keys, codes in zip(rows.T, self._phrase_codes, strict=False):
            query_codes = phrase_ids * len(self.outputs.keys) + keys
            indices = np.searchsorted(codes, query_codes)
            is_known &= (keys >= 0) & (np.append(codes, -1)[indices] == query_codes)
            phrase_ids, first = first + indices, first + len(codes)
        return phrase_ids * is_known

    def format_phrases(self, nodes: Ints, order: int) -> list[str]:
        """Return the phrases of `nodes`, which all have the zero-based `order`."""
        keys, columns = np.array(self.outputs.keys, object), []
        for _ in range(order + 1):
            columns.append(keys[self.labels[nodes]])
            nodes = self.parents[nodes]
        return list(map(" ".join, zip(*reversed(columns), strict=True)))

    def match_references(self, references: PackedSentences) -> Bools:
        """Return a mask of the nodes in their segment's reference, where unknown words are -1."""
        is_matched = np.zeros(len(self.parents), np.bool_)
        size, first = len(self.outputs.keys), self.orders[0].start
        codes = np.append(self.parents[first:].astype(np.int64) * size + self.labels[first:], -1)
        prefixes = references.sentence_indices + 1
        for _ in self.orders:
            query_codes = prefixes * size + references.words
            indices = np.searchsorted(codes[:-1], query_codes)
            nodes = np.where(
                (codes[indices] == query_codes) & (references.words >= 0), indices + first, 0
            )
            is_matched[nodes] = True
            prefixes = np.roll(nodes, 1)  # No n-gram extends past a sentence end.
        return is_matched

    def build_tables(self, probabilities: Floats, weights: TranslationWeights) -> NgramTables:
        """Express the agreement scores of orders 2 and above as a back-off model.

        A word's score is the sum over the n-grams that it completes, and the longest of them
        determines the others. The decoder can therefore use the tables as a language model.
        """
        gains = np.zeros(len(probabilities), np.float32)
        for nodes, scale in zip(self.orders[1:], weights.agreement_scales[1:], strict=True):
            gains[nodes] = scale * probabilities[nodes] + gains[self.suffixes[nodes]]
        counts = [self.outputs.n_segments, *(nodes.stop - nodes.start for nodes in self.orders)]
        trie = {"parents": self.parents, "labels": self.labels, "suffixes": self.suffixes}
        backoffs = np.zeros_like(gains)
        backoffs[self.orders[0]] = weights.seam_penalty
        return NgramModel.from_nodes((), counts, **trie, log_probs=gains, backoffs=backoffs).tables

    def count_overlaps(self) -> Floats:
        """Count the n-grams common to each pair of outputs, as [segment, system, system]."""
        offsets, n_systems = self.outputs.sentences.offsets, self.outputs.n_systems
        return _count_shared_ngrams(self.ends, offsets, n_systems, len(self.parents))


@kernel
def _count_shared_ngrams(ends: Ints, offsets: Ints, n_systems: int, n_nodes: int) -> Floats:
    """Build a linked list of the systems that contain each n-gram, and count its pairs."""
    shared_counts = np.zeros(((len(offsets) - 1) // n_systems, n_systems, n_systems), np.float32)
    list_heads = np.full(n_nodes, -1, np.int32)
    previous_links, systems = np.empty(ends.shape[1], np.int32), np.empty(ends.shape[1], np.int32)
    for nodes in ends:
        for sentence in range(len(offsets) - 1):
            system = sentence % n_systems
            row = shared_counts[sentence // n_systems, system]
            for token in range(offsets[sentence], offsets[sentence + 1]):
                node = nodes[token]
                if node == 0 or list_heads[node] >= offsets[sentence]:
                    continue
                previous_links[token], systems[token], list_heads[node] = (
                    list_heads[node],
                    system,
                    token,
                )
                link = token
                while link >= 0:
                    row[np.uintp(systems[np.uintp(link)])] += 1
                    link = previous_links[np.uintp(link)]
    for counts in shared_counts:
        for system in range(n_systems):
            for other in range(system):
                counts[other, system] = counts[system, other]
    return shared_counts
