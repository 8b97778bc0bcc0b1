"""Make an `NgramModel` from n-grams in any order, as files list them."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.ngram import LN_10, LOG_ZERO, ROOT, UNKNOWN, NgramModel
from asrbridge.core.sorting import mark_run_starts, sort_keys

log = logging.getLogger(__name__)

_LANES = 256
_MAX_BACKOFF = 100 * LN_10
"""Some tools write 99.999 for a context that leaves nothing to back off with."""


class NgramList(NamedTuple):
    """The n-grams of one order."""

    ids: Ints
    """[n-gram, position]: word ids, oldest first."""
    log_probs: Floats
    backoffs: Floats


class _Level(NamedTuple):
    """One order in the trie's order. `parents` and `suffixes` count within the level below."""

    parents: Ints
    labels: Ints
    suffixes: Ints
    log_probs: Floats
    backoffs: Floats


def assemble_ngram_model(words: Sequence[str], lists: Sequence[NgramList]) -> NgramModel:
    """Build a model from one list per order, from unigrams up. The first duplicate is used.

    Pruned models may lack an n-gram's history or suffix. Those are added, with the probability
    that backing off gives them, so no score changes.
    """
    lists, n_words = list(lists), len(words)
    while len(lists) > 1 and not len(lists[-1].ids) and not lists[-2].backoffs.any():
        lists.pop()
    n_listed = sum(len(ngrams.ids) for ngrams in lists)
    zero, zero_score = np.zeros(1, np.int32), np.zeros(1, np.float32)
    levels = [_Level(zero, zero + UNKNOWN, zero, zero_score, zero_score)]
    while len(levels) <= len(lists):
        order = len(levels)
        level, missing = _build_level(lists[order - 1], levels, n_words)
        if level is None:
            lists[order - 2] = _append_placeholders(lists[order - 2], missing)
            levels.pop()
        else:
            levels.append(level)
    model = _join_levels(words, levels)
    n_added = sum(len(ngrams.ids) for ngrams in lists) - n_listed
    if n_repeated := n_listed + n_added - sum(model.counts):
        log.warning(f"{n_repeated:,} n-grams are listed twice; the first of each is used")
    return model


def _build_level(
    ngrams: NgramList, levels: list[_Level], n_words: int
) -> tuple[_Level | None, Ints]:
    """Return the next level, or None and the n-grams that the lower level is missing."""
    ids, lower_level = ngrams.ids, levels[-1]
    parents: Ints = ids[:, 0] if len(levels) > 1 else np.zeros(len(ids), np.int32)
    for position in range(1, len(levels) - 1):
        parents = _find_ngrams(levels[position + 1], parents, ids[:, position])
    if (parents < 0).any():
        return None, ids[parents < 0, :-1]
    rows = _sort_unique_rows(_compute_keys(parents, ids[:, -1], n_words))
    parents, labels = parents[rows], ids[:, -1][rows].astype(np.int32)
    if len(levels) <= 2:
        suffixes: Ints = labels if len(levels) == 2 else np.full_like(labels, ROOT)
    else:
        suffixes = _find_ngrams(lower_level, lower_level.suffixes[parents], labels)
        if (suffixes < 0).any():
            return None, ids[rows][suffixes < 0, 1:]
    log_probs = ngrams.log_probs[rows]
    if (is_placeholder := np.isnan(log_probs)).any():
        backed_off = lower_level.backoffs[parents] + lower_level.log_probs[suffixes]
        log_probs = np.where(is_placeholder, backed_off, log_probs)
    return _Level(parents, labels, suffixes, log_probs, ngrams.backoffs[rows]), ids[:0]


def _compute_keys(parents: Ints, labels: Ints, n_words: int) -> Ints:
    keys = np.multiply(parents, n_words, dtype=np.int64)
    keys += labels
    return keys


def _sort_unique_rows(keys: Ints) -> Ints | slice:
    """Return the row indices in key order, without duplicates. Sorted input needs no copy."""
    if np.all(keys[1:] > keys[:-1]):
        return slice(None)
    keys, rows = sort_keys(keys)
    first = mark_run_starts(keys)
    return rows if first.all() else rows[first]


def _find_ngrams(level: _Level, parents: Ints, labels: Ints) -> Ints:
    """Return each n-gram's index in `level`, or -1."""
    return _search_children(
        *(np.ascontiguousarray(a, np.int32) for a in (level.parents, level.labels, parents, labels))
    )


@deferred_kernel()
def _search_children(level_parents: Ints, level_labels: Ints, parents: Ints, labels: Ints) -> Ints:
    """Run `_LANES` binary searches in lockstep, so that their cache misses overlap."""
    n_parents = level_parents[-1] + 1 if len(level_parents) else 0
    children = np.zeros(n_parents + 1, np.int32)
    for parent in level_parents:
        children[parent + 1] += 1
    for parent in range(n_parents):
        children[parent + 1] += children[parent]
    indices, sizes = np.zeros(len(labels), np.int32), np.zeros(_LANES, np.int32)
    active = np.empty(_LANES, np.int32)
    for first in range(0, len(labels), _LANES):
        nodes, words = indices[first : first + _LANES], labels[first : first + _LANES]
        for lane in range(len(nodes)):
            parent, sizes[lane] = parents[first + lane], 0
            if 0 <= parent < n_parents:
                nodes[lane], sizes[lane] = children[parent], children[parent + 1] - children[parent]
        n_active = 0
        for lane in range(len(nodes)):
            active[n_active] = lane
            n_active += int(sizes[lane] > 1)
        while n_active:
            n_searches, n_active = n_active, 0
            for search in range(n_searches):
                index = np.uint32(active[search])
                half = sizes[index] >> 1
                difference = words[index] - level_labels[np.uint32(nodes[index] + half)]
                nodes[index] += half & ~(difference >> 31)  # A comparison would become a branch.
                sizes[index] -= half
                active[np.uint32(n_active)] = index
                n_active += int(sizes[index] > 1)
        for lane in range(len(nodes)):
            if sizes[lane] == 0 or level_labels[nodes[lane]] != words[lane]:
                nodes[lane] = -1
    return indices


def _append_placeholders(ngrams: NgramList, ids: Ints) -> NgramList:
    ids = np.unique(ids, axis=0)
    return NgramList(
        np.concatenate([ngrams.ids, ids]),
        np.concatenate([ngrams.log_probs, np.full(len(ids), np.nan, np.float32)]),
        np.concatenate([ngrams.backoffs, np.zeros(len(ids), np.float32)]),
    )


def _join_levels(words: Sequence[str], levels: list[_Level]) -> NgramModel:
    sizes = [len(level.labels) for level in levels]
    parents, labels, suffixes = (
        np.concatenate([x[i] for x in levels], dtype="i4") for i in range(3)
    )
    log_probs = np.concatenate([level.log_probs for level in levels], dtype="f4")
    backoffs = np.concatenate([level.backoffs for level in levels[:-1]], dtype="f4")
    starts = np.cumsum([0, *sizes]).tolist()
    for first_below, first, stop in zip(starts, starts[1:], starts[2:], strict=False):
        parents[first:stop] += first_below
        suffixes[first:stop] += first_below
    return NgramModel.from_nodes(
        words,
        sizes[1:],
        parents=parents,
        labels=labels,
        suffixes=suffixes,
        log_probs=log_probs.clip(LOG_ZERO, 0, out=log_probs),
        backoffs=backoffs.clip(LOG_ZERO, _MAX_BACKOFF, out=backoffs),
    )
