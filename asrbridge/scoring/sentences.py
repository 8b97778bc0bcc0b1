"""Sentences packed into one array of word ids, and an index of their n-grams."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Ints, compute_offsets, concatenate_ranges


@dataclass(frozen=True, slots=True)
class PackedSentences:
    """Sentence `i` is `words[offsets[i]:offsets[i + 1]]`. Words are int32, offsets int64."""

    words: Ints
    offsets: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Ints:
        return self.words[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def sentence_indices(self) -> Ints:
        """The index of the sentence that contains each word."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, indices: Ints) -> PackedSentences:
        """Return the sentences at `indices`, in that order."""
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        return PackedSentences(
            self.words[concatenate_ranges(starts, lengths)], compute_offsets(lengths)
        )


class NgramLevel(NamedTuple):
    """The n-grams of one order, numbered group by group in sorted order."""

    ends: Ints
    """Per word, the id of the n-gram that ends there, or -1 if too few words precede it."""
    prefixes: Ints
    """Per n-gram, the id of its prefix in the lower order; for a unigram, its group."""
    last_words: Ints


def encode_words(
    sentences: Iterable[Sequence[str]], initial_words: Sequence[str] = ()
) -> tuple[PackedSentences, tuple[str, ...]]:
    """Replace each word by its index in a vocabulary that begins with `initial_words`."""
    counter = itertools.count()
    index: dict[str, int] = defaultdict(counter.__next__, zip(initial_words, counter, strict=False))
    words: list[int] = []
    offsets = [0]
    for sentence in sentences:
        words += map(index.__getitem__, sentence)
        offsets.append(len(words))
    return PackedSentences(np.array(words, np.int32), np.array(offsets, np.int64)), tuple(index)


def index_ngrams(sentences: PackedSentences, groups: Ints, order: int) -> Iterator[NgramLevel]:
    """Yield the n-gram ids of each order. Only sentences in the same group share ids."""
    size = int(sentences.words.max(initial=0)) + 1
    sentence_starts = sentences.offsets[:-1][sentences.lengths > 0]
    prefixes = np.repeat(groups.astype(np.int64), sentences.lengths)
    for _ in range(order):
        positions = np.flatnonzero(prefixes >= 0)
        keys = prefixes[positions] * size + sentences.words[positions]
        unique_keys, ngram_ids = np.unique(keys, return_inverse=True)
        ends = np.full(len(prefixes), -1)
        ends[positions] = ngram_ids
        yield NgramLevel(ends, *np.divmod(unique_keys, size))
        prefixes = np.roll(ends, 1)
        prefixes[sentence_starts] = -1
