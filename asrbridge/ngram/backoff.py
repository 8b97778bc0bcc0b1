"""Set back-off weights so that every context's probabilities sum to one."""

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.kernels import kernel
from asrbridge.core.lexicon import SENTENCE_START
from asrbridge.core.ngram import LOG_ZERO, ROOT, NgramModel, NgramTables

_MIN_MASS = 1e-6
"""Probability mass below this is within the rounding error of float32 logs."""


def normalize_model(model: NgramModel) -> NgramModel:
    """Return `model` with recomputed back-off weights, and zero probability for `<s>`.

    Probabilities are rescaled only where no back-off weight can normalize them: in the unigrams,
    and in a context that lists every word or already sums to one or more.
    """
    log_probs = model.tables.log_probs.copy()
    if SENTENCE_START in model:
        log_probs[model.tables.labels == model.index[SENTENCE_START]] = LOG_ZERO
    unigrams = log_probs[model.get_node_range(1)]
    unigrams -= np.log(np.exp(unigrams, dtype=np.float64).sum())
    backoffs = np.zeros_like(model.tables.backoffs)
    _fit_backoffs(model.tables, log_probs, np.exp(log_probs, dtype=np.float64), backoffs)
    tables = model.tables._replace(log_probs=log_probs.clip(LOG_ZERO, 0), backoffs=backoffs)
    return NgramModel(model.words, model.counts, tables)


def compute_context_sums(model: NgramModel) -> Floats:
    """Compute each context's total probability over all words; 1 for contexts ending in `</s>`."""
    tables, parents = model.tables, model.compute_parents()
    probs = np.exp(tables.log_probs, dtype=np.float64)
    sums = np.zeros(len(tables.backoffs))
    for order in range(model.order):
        contexts, nodes = model.get_node_range(order), model.get_node_range(order + 1)
        context_indices, size = parents[nodes] - contexts.start, contexts.stop - contexts.start
        sums[contexts] = np.bincount(context_indices, probs[nodes], size)
        if order:
            lower_order_mass = np.bincount(context_indices, probs[tables.suffixes[nodes]], size)
            backoff_mass = sums[tables.suffixes[contexts]] - lower_order_mass
            sums[contexts] += np.exp(tables.backoffs[contexts], dtype=np.float64) * backoff_mass
    sums[1:][tables.labels[1 : len(sums)] == model.end] = 1
    return sums


@kernel
def _fit_backoffs(tables: NgramTables, log_probs: Floats, probs: Floats, backoffs: Floats) -> None:
    """Set Katz back-off weights: a context's leftover mass divided by the lower order's."""
    for context in range(ROOT + 1, len(backoffs)):
        first, last = tables.children[context], tables.children[context + 1]
        if first == last:
            continue
        explicit_mass, lower_backoff_mass = 0.0, 1.0
        for node in range(first, last):
            explicit_mass += probs[node]
            lower_backoff_mass -= probs[tables.suffixes[node]]
        backoff_mass = 1 - explicit_mass
        if lower_backoff_mass < _MIN_MASS or backoff_mass < _MIN_MASS:
            backoff_mass = min(max(lower_backoff_mass, 0.0), _MIN_MASS)
            for node in range(first, last):
                log_probs[node] += np.log((1 - backoff_mass) / explicit_mass)
                probs[node] = np.exp(np.float64(log_probs[node]))
        if lower_backoff_mass >= _MIN_MASS:
            backoffs[context] = np.log(backoff_mass / lower_backoff_mass)
