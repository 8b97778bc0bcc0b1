"""Relative-entropy pruning of n-gram models.

Stolcke, "Entropy-based Pruning of Backoff Language Models" (1998). He takes a history's
probability from the lower orders, which are not marginals under Kneser-Ney smoothing.
Here it comes from the model's stationary distribution, as in Roark, Allauzen and Riley,
"Smoothed Marginal Distribution Constraints for Language Modeling" (2013).
"""

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.kernels import kernel
from asrbridge.core.ngram import ROOT, NgramModel, NgramTables
from asrbridge.ngram.backoff import normalize_model

_BIGRAM_ITERATIONS, _HIGHER_ORDER_ITERATIONS = 8, 2
_MIN_MASS = 1e-9


def prune(model: NgramModel, threshold: float = 0.0, *, size: int | None = None) -> NgramModel:
    """Drop each n-gram whose removal alone raises perplexity by a fraction below `threshold`.

    With `size`, drop further n-grams until at most `size` remain. Unigrams are always retained, as
    are the history and the suffix of every retained n-gram.
    """
    if size is not None and size < model.counts[0]:
        raise InputError(f"size must be at least the {model.counts[0]:,} unigrams, got {size}")
    model = normalize_model(model)
    entropies = np.zeros(len(model.tables.labels), np.float32)
    tables = model.tables
    probs, lower_log_probs = np.exp(tables.log_probs), tables.log_probs[tables.suffixes]
    _compute_relative_entropies(
        tables,
        probs,
        np.exp(lower_log_probs),
        lower_log_probs,
        compute_history_probs(model),
        entropies,
    )
    entropies[: model.get_node_range(1).stop] = np.inf
    is_retained = entropies >= np.log1p(threshold)
    if size is not None and np.count_nonzero(is_retained) > size + 1:
        min_entropy = np.partition(entropies, -size - 1)[-size - 1]
        is_retained = entropies > min_entropy
        # Ties go to lower orders, so retained n-grams keep their histories and suffixes.
        is_retained[
            np.flatnonzero(entropies == min_entropy)[: size + 1 - np.count_nonzero(is_retained)]
        ] = True
    pruned = model.select_nodes(is_retained)
    return normalize_model(pruned.truncate_order(int(np.count_nonzero(pruned.counts))))


def compute_history_probs(model: NgramModel) -> Floats:
    """Compute, for each context, the stationary probability that the history ends with it."""
    tables = model.tables
    probs, backoffs = np.exp(tables.log_probs), np.exp(tables.backoffs)
    lower_probs = probs[tables.suffixes]  # Gathered once: the iteration is memory-bound.
    state_probs: Floats = np.ones(1)
    # Each order starts from the distribution of the one below, which is cheaper to iterate.
    for order in range(min(2, model.order), model.order + 1):
        n_contexts = model.get_node_range(order).start
        state_probs = np.pad(state_probs, (0, n_contexts - len(state_probs)))
        for _ in range(_BIGRAM_ITERATIONS if order == 2 else _HIGHER_ORDER_ITERATIONS):
            state_probs = _propagate_distribution(
                tables, probs, lower_probs, backoffs, state_probs, model.end, model.start
            )
    for order in range(model.order - 1, 0, -1):
        np.add.at(
            state_probs,
            tables.suffixes[model.get_node_range(order)],
            state_probs[model.get_node_range(order)].copy(),
        )
    return state_probs


@kernel
def _propagate_distribution(
    tables: NgramTables,
    probs: Floats,
    lower_probs: Floats,
    backoffs: Floats,
    state_probs: Floats,
    end: int,
    start: int,
) -> Floats:
    """Advance the distribution over longest contexts by one word. Overwrites `state_probs`."""
    next_state_probs = np.zeros_like(state_probs)
    for context in range(len(state_probs) - 1, -1, -1):
        mass = state_probs[context]
        if mass == 0:
            continue
        backed_off = mass * backoffs[context] if context != ROOT else 0.0
        state_probs[tables.suffixes[context]] += backed_off
        for node in range(tables.children[context], tables.children[context + 1]):
            suffix = tables.suffixes[node]
            # The lower order will spread `backed_off` over this word too, which must be undone.
            gain, excess = mass * probs[node], backed_off * lower_probs[node]
            if tables.labels[node] == end:
                next_state_probs[start] += gain - excess
            else:
                next_state_probs[node if node < len(state_probs) else suffix] += gain
                next_state_probs[suffix] -= excess
    return next_state_probs


@kernel
def _compute_relative_entropies(
    tables: NgramTables,
    probs: Floats,
    lower_probs: Floats,
    lower_log_probs: Floats,
    history_probabilities: Floats,
    entropies: Floats,
) -> None:
    """Apply Stolcke's equation 3. An n-gram's value is at least that of any dependent n-gram."""
    for context in range(len(history_probabilities) - 1, ROOT, -1):
        nodes = range(tables.children[context], tables.children[context + 1])
        backoff_mass = lower_backoff_mass = 1.0
        for node in nodes:
            backoff_mass -= probs[node]
            lower_backoff_mass -= lower_probs[node]
        backoff_mass, lower_backoff_mass = (
            max(backoff_mass, _MIN_MASS),
            max(lower_backoff_mass, _MIN_MASS),
        )
        old_backoff = np.log(backoff_mass / lower_backoff_mass)
        for node in nodes:
            suffix, prob = tables.suffixes[node], np.float64(probs[node])
            backoff = np.log((backoff_mass + prob) / (lower_backoff_mass + lower_probs[node]))
            change = prob * (np.float64(tables.log_probs[node]) - lower_log_probs[node] - backoff)
            change += backoff_mass * (old_backoff - backoff)
            entropies[node] = max(entropies[node], history_probabilities[context] * change)
            entropies[suffix] = max(entropies[suffix], entropies[node])
            entropies[context] = max(entropies[context], entropies[node])
