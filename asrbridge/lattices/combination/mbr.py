"""Pairwise chrF and BLEU between the hypotheses of a segment, for minimum Bayes risk selection.

Kumar and Byrne (2004), "Minimum Bayes-risk decoding for statistical machine translation".
"""

from collections.abc import Callable, Sequence

import numpy as np

from asrbridge.core.arrays import Floats, Ints, compute_offsets
from asrbridge.core.kernels import kernel
from asrbridge.scoring.sentences import PackedSentences, encode_words
from asrbridge.scoring.translation import Chrf

_CHRF_ORDER, _BLEU_ORDER = 6, 4


def compute_pairwise_chrf(texts: Sequence[str], n_references: int) -> Floats:
    """Compute sacrebleu's sentence chrF of each text against the first `n_references` texts.

    >>> compute_pairwise_chrf(["abc", "abd"], 1).round().tolist()
    [[100.0], [39.0]]
    """
    packed = ["".join(text.split()) for text in texts]
    characters = np.frombuffer("".join(packed).encode("utf-32-le"), np.int32).copy()
    sentences = PackedSentences(characters, compute_offsets([len(text) for text in packed]))
    matches, totals = _count_matches(sentences, n_references, _CHRF_ORDER)
    counts = np.broadcast_arrays(totals[:, None], totals[:n_references], matches)
    return Chrf([]).compute_score(np.concatenate(counts, axis=2))


def compute_pairwise_bleu(
    texts: Sequence[str], n_references: int, split: Callable[[str], list[str]]
) -> Floats:
    """Compute sacrebleu's sentence BLEU, with effective order, as [text, reference]."""
    sentences, _ = encode_words(map(split, texts))
    matches, totals = _count_matches(sentences, n_references, _BLEU_ORDER)
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=2))
    has_order = totals[:, None] > 0
    log_precisions = np.log(smoothed / np.maximum(totals[:, None], 1)) * has_order
    mean = log_precisions.sum(axis=2) / np.maximum(has_order.sum(axis=2), 1)
    log_brevity_penalty = np.minimum(1 - totals[:n_references, 0] / np.maximum(totals[:, :1], 1), 0)
    return 100 * np.exp(mean + log_brevity_penalty) * (matches[..., 0] > 0)


def _count_matches(
    sentences: PackedSentences, n_references: int, order: int
) -> tuple[Floats, Ints]:
    """Return the matches as [text, reference, order], and the n-gram totals as [text, order]."""
    weights = np.ones((order, sentences.offsets[n_references]), np.float32)
    matches = count_clipped_matches(sentences.words, sentences.offsets, n_references, weights)
    return matches, np.maximum(sentences.lengths[:, None] - np.arange(order), 0)


@kernel
def count_clipped_matches(
    symbols: Ints, offsets: Ints, n_references: int, ngram_weights: Floats
) -> Floats:
    """Sum the weights of each text's clipped n-gram matches, as [text, reference, order].

    The references are the first `n_references` texts. `ngram_weights[order, position]` is the
    weight of the n-gram that ends at that position of `symbols`. Each n-gram is hashed once, and
    then compared with all references in one vectorized loop.
    """
    n_texts, n_symbols = len(offsets) - 1, len(symbols)
    matches = np.zeros((n_texts, n_references, len(ngram_weights)))
    table_size = 16
    while table_size < 2 * n_symbols:
        table_size *= 2
    table, codes = np.empty(table_size, np.int32), np.empty(n_symbols, np.int64)
    ids, occurrences = np.zeros(n_symbols, np.int64), np.zeros(n_symbols, np.int32)
    counts = np.empty((n_symbols, n_references), np.int32)
    weights, row = np.zeros(n_symbols, np.float32), np.empty(n_references, np.float32)
    for order in range(len(ngram_weights)):
        table[:] = -1
        n_ids = 0
        for text in range(n_texts):
            # Backward, so that `ids[position - 1]` still holds the lower order's prefix.
            for position in range(offsets[text + 1] - 1, offsets[text] + order - 1, -1):
                code = (ids[position - 1] << 32 if order else 0) + symbols[position]
                bucket = ((code + (code >> 32) * 40503) * 2654435761 >> 15) & (table_size - 1)
                while table[bucket] >= 0 and codes[table[bucket]] != code:
                    bucket = (bucket + 1) & (table_size - 1)
                if table[bucket] < 0:
                    table[bucket], codes[n_ids] = n_ids, code
                    for reference in range(n_references):
                        counts[n_ids, reference] = 0
                    n_ids += 1
                ids[position] = table[bucket]
                if text < n_references:
                    counts[ids[position], text] += 1
                    weights[ids[position]] = ngram_weights[order, position]
        for text in range(n_texts):
            row[:] = 0
            for position in range(offsets[text] + order, offsets[text + 1]):
                ngram = np.uintp(ids[position])
                occurrence, weight = occurrences[ngram], weights[ngram]
                occurrences[ngram] += 1
                for reference in range(n_references):
                    row[reference] += weight if counts[ngram, reference] > occurrence else 0
            for position in range(offsets[text] + order, offsets[text + 1]):
                occurrences[ids[position]] = 0
            for reference in range(n_references):
                matches[text, reference, order] = row[reference]
    return matches
