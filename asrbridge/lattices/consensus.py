"""Minimum Bayes risk decoding, which also yields a confusion network and word confidences.

The algorithm is that of Xu, Povey, Mangu and Zhu, "Minimum Bayes Risk decoding and system
combination based on a recursion for edit distance" (2011), as in Kaldi's `lattice-mbr-decode`.
It aligns the whole lattice with a hypothesis, picks each slot's most probable word, and repeats.
"""

import math
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.lattice import NULL, ConfusionNetwork, Lattice, Weights
from asrbridge.core.lattice_batch import LatticeBatch
from asrbridge.core.transcript import Word
from asrbridge.lattices.paths import find_best_arcs
from asrbridge.lattices.scores import (
    compute_forward_log_probs,
    compute_log_weights,
    get_speech_labels,
)

_MAX_ITERATIONS = 100
_BAND_SLOTS = 511
"""A node is aligned within this many slots, so time and memory are linear in the lattice size."""
_CHUNK_NODES = 2000
_INSERTION_COST = 1 + 1e-5
"""Slightly above 1, so that a word fills an empty slot if one is available."""
_MIN_POSTERIOR = 1e-9
_FILL, _INSERT, _DELETE = range(3)
_SLOT, _LABEL, _NEXT = range(3)


class _SlotStatistics(NamedTuple):
    """Sums over the lattice's paths for each (slot, label), by slot and descending posterior."""

    rows: Ints
    labels: Ints
    """The number of words of the lattice stands for `NULL`."""
    posteriors: Floats
    starts: Floats
    """Weighted by posterior, as `ends` are."""
    ends: Floats

    @property
    def is_best(self) -> Bools:
        """A mask of the first entry of each slot."""
        return np.diff(self.rows, prepend=-1) > 0


def consensus(lattice: Lattice, weights: Weights | None = None) -> tuple[Word, ...]:
    """Return the word sequence with the fewest expected errors, with confidences and times.

    Args:
        lattice: The lattice to decode.
        weights: The score scales. The default is the lattice's own.

    Returns:
        The words, in order.

    Raises:
        InputError: `lattice` has a cycle, or no path from its start to its end.

    Example:
        >>> lattice = asrbridge.read_lattices("speech.slf")["speech"]
        >>> [word.text for word in asrbridge.decode_consensus(lattice)]
        ['the', 'keeper']
    """
    words: list[Word] = []
    for chunk in _split_lattice(lattice):
        slots = _run_mbr(chunk, weights)
        words += _build_words(chunk, slots, slots.is_best & (slots.labels < len(chunk.words)))
    return tuple(words)


def find_consensus_texts(batch: LatticeBatch) -> list[str]:
    """Return the words that `consensus` gives for each lattice of `batch`."""
    if np.diff(batch.first_nodes).max() > 2 * _CHUNK_NODES:
        return [" ".join(word.text for word in consensus(lattice)) for lattice in batch]
    arrays = batch.arrays
    labels, scores = get_speech_labels(arrays), compute_log_weights(arrays)
    return batch.join_words(
        *_minimize_risks(*batch.graph, labels, scores, arrays.times, len(arrays.words))
    )


def confusion_network(
    lattice: Lattice, weights: Weights | None = None, min_posterior: float = 1e-6
) -> ConfusionNetwork:
    """Return the competing words at each consensus word and at each gap between them."""
    chunk_slots = (
        _build_slots(chunk, _run_mbr(chunk, weights), min_posterior)
        for chunk in _split_lattice(lattice)
    )
    return ConfusionNetwork(tuple(chain.from_iterable(chunk_slots)), lattice.id)


def _split_lattice(lattice: Lattice) -> list[Lattice]:
    """Split a long lattice at nodes common to all paths, so that each part converges alone."""
    if lattice.n_nodes <= 2 * _CHUNK_NODES:
        return [lattice]
    first_arcs = lattice.first_arcs
    max_targets = np.maximum.accumulate(lattice.targets)[first_arcs[1:-1] - 1]
    cut_nodes = [0]
    for node in (np.flatnonzero(max_targets == np.arange(1, lattice.n_nodes)) + 1).tolist():
        if node - cut_nodes[-1] >= _CHUNK_NODES or node == lattice.n_nodes - 1:
            cut_nodes.append(node)
    chunks = []
    for start, end in pairwise(cut_nodes):
        arcs = np.arange(first_arcs[start], first_arcs[end])
        ends = lattice.sources[arcs] - start, lattice.targets[arcs] - start
        chunks.append(lattice.copy_arcs(arcs, *ends, lattice.times[start : end + 1]))
    return chunks


def _build_slots(
    lattice: Lattice, slots: _SlotStatistics, min_posterior: float
) -> list[tuple[Word, ...]]:
    is_retained = slots.is_best | (slots.posteriors >= min_posterior)
    word_rows = slots.rows[is_retained & (slots.labels < len(lattice.words))]
    is_retained &= np.bincount(word_rows, minlength=slots.rows[-1] + 1)[slots.rows] > 0
    words = _build_words(lattice, slots, is_retained)
    entries = zip(slots.rows[is_retained].tolist(), words, strict=True)
    groups = groupby(entries, lambda entry: entry[0])
    return [tuple(word for _, word in group) for _, group in groups]


def _build_words(lattice: Lattice, slots: _SlotStatistics, mask: Bools) -> list[Word]:
    """Build a word for each entry of `slots` that `mask` selects."""
    rows, labels, mass = slots.rows[mask], slots.labels[mask], slots.posteriors[mask]
    names = (*lattice.words, "")
    texts = [names[label] for label in labels.tolist()]
    confidences = np.minimum(mass, 1).tolist()
    if not lattice.has_times:
        return [Word(text, confidence=c) for text, c in zip(texts, confidences, strict=True)]
    starts, ends = slots.starts[mask] / mass, slots.ends[mask] / mass
    _resolve_overlaps(rows, labels < len(lattice.words), starts, ends)
    return list(map(Word, texts, starts.tolist(), ends.tolist(), confidences))


@deferred_kernel()
def _resolve_overlaps(rows: Ints, is_word: Bools, starts: Floats, ends: Floats) -> None:
    """Split overlaps between adjacent words, caused by averaging times, at their midpoint."""
    last = -1
    for entry in range(len(rows)):
        if is_word[entry] and (entry == 0 or rows[entry] != rows[entry - 1]):
            if last >= 0 and starts[entry] < ends[last]:
                overlap = max(starts[entry], starts[last]), min(ends[last], ends[entry])
                ends[last] = starts[entry] = max((overlap[0] + overlap[1]) / 2, starts[last])
                ends[entry] = max(ends[entry], starts[entry])
            last = entry


def _run_mbr(lattice: Lattice, weights: Weights | None) -> _SlotStatistics:
    labels, scores = get_speech_labels(lattice), compute_log_weights(lattice, weights)
    _, keys, entries = _minimize_risk(
        lattice.sources, lattice.targets, labels, scores, lattice.times, len(lattice.words)
    )
    order = np.lexsort((keys[:, _LABEL], -entries[:, 0], keys[:, _SLOT]))
    return _SlotStatistics(keys[order, _SLOT], keys[order, _LABEL], *entries[order].T)


def _extend_distances(
    source_distances: Floats, label: int, hypothesis: Ints, arc_distances: Floats, moves: Ints
) -> None:
    """Apply one step of the edit-distance recursion, for an arc with `label`."""
    insertion = 0.0 if label == NULL else _INSERTION_COST
    last = arc_distances[0] = source_distances[0] + insertion
    for slot in range(len(hypothesis)):
        consumed_cost = min(
            source_distances[slot] + (label != hypothesis[slot]),
            source_distances[slot + 1] + insertion,
        )
        last = arc_distances[slot + 1] = min(consumed_cost, last + (slot & 1))
    moves[0] = _INSERT
    for slot in range(len(hypothesis)):  # A separate loop, so that it vectorizes.
        move = (
            _INSERT
            if arc_distances[slot + 1] == source_distances[slot + 1] + insertion
            else _DELETE
        )
        fills = arc_distances[slot + 1] == source_distances[slot] + (label != hypothesis[slot])
        moves[slot + 1] = _FILL if fills else move


@deferred_kernel(_extend_distances)
def _choose_moves(
    moves: Ints,
    sources: Ints,
    targets: Ints,
    labels: Ints,
    arc_fractions: Floats,
    n_nodes: int,
    hypothesis: Ints,
) -> Ints:
    """Set `moves[arc, q]`, the best edit to align paths through `arc` with q slots (figure 4).

    `arc_fractions` holds each arc's fraction of the forward probability of its target. Return each
    node's band start, an even slot: q counts from the band start of the arc's target.
    """
    width = moves.shape[1]
    max_band_start = len(hypothesis) + 1 - width
    distances = np.zeros((n_nodes, width))  # Means over the paths to a node.
    row, shifted = np.empty(width), np.empty(width)
    band_starts = np.full(n_nodes, -1 if max_band_start else 0)
    band_starts[0], band_starts[-1] = 0, max_band_start
    for q in range(width):
        distances[0, q] = q // 2
    for arc in range(len(sources)):
        if arc_fractions[arc] < _MIN_POSTERIOR:
            continue
        source, target = sources[arc], targets[arc]
        source_distances = distances[source]
        if band_starts[target] < 0:  # Center the band on the source's best alignment.
            center = band_starts[source] + distances[source].argmin()
            band_starts[target] = min(max(center - width // 2, 0) & ~1, max_band_start)
        shift = band_starts[target] - band_starts[source]
        if shift != 0:
            for q in range(width):  # Beyond the source's band, the distance is extrapolated.
                nearest = min(max(q + shift, 0), width - 1)
                shifted[q] = source_distances[nearest] + abs(q + shift - nearest)
            source_distances = shifted
        band = hypothesis[band_starts[target] : band_starts[target] + width - 1]
        _extend_distances(source_distances, labels[arc], band, row, moves[arc])
        target_distances, fraction = distances[target], arc_fractions[arc]
        for q in range(width):
            target_distances[q] += fraction * row[q]
    return band_starts


def _find_entry(keys: Ints, list_heads: Ints, slot: int, label: int) -> int:
    """Return the index of (`slot`, `label`) in `keys`, after appending it if it is new.

    Each slot has a linked list of entries. `list_heads[-1]` is the number of entries.
    """
    entry = list_heads[slot]
    while entry >= 0 and keys[entry, _LABEL] != label:
        entry = keys[entry, _NEXT]
    if entry < 0:
        entry = list_heads[-1]
        keys[entry, _SLOT], keys[entry, _LABEL], keys[entry, _NEXT] = slot, label, list_heads[slot]
        list_heads[slot], list_heads[-1] = entry, entry + 1
    return int(entry)


def _accumulate_statistics(sums: Floats, entry: int, mass: float, start: float, end: float) -> None:
    sums[entry, 0] += mass
    sums[entry, 1] += mass * start
    sums[entry, 2] += mass * end


@deferred_kernel(_find_entry, _accumulate_statistics)
def _fill_slots(
    moves: Ints,
    band_starts: Ints,
    sources: Ints,
    targets: Ints,
    labels: Ints,
    arc_fractions: Floats,
    times: Floats,
    null_label: int,
) -> tuple[Ints, Floats]:
    """Propagate probability backward along `moves`, accumulating slot statistics (figure 5).

    Return the slot and label of each entry, and its sums of posteriors, starts and ends.
    """
    width = moves.shape[1]
    n_slots = band_starts[-1] + width - 1
    # The first entry of each slot is for `null_label`.
    keys, sums = np.full((4 * n_slots + width, 3), -1), np.zeros((4 * n_slots + width, 3))
    list_heads = np.arange(n_slots + 1)
    for slot in range(n_slots):
        keys[slot, _SLOT], keys[slot, _LABEL] = slot, null_label
    mass = np.zeros((len(times), width))
    mass[-1, -1] = 1.0
    # A node's mass lies in a few neighboring slots, and only those are visited.
    min_slots, max_slots = np.full(len(times), width - 1), np.full(len(times), -1)
    max_slots[-1] = width - 1
    for arc in range(len(sources) - 1, -1, -1):
        source, target = sources[arc], targets[arc]
        if list_heads[-1] + width > len(keys):
            keys, sums = np.concatenate((keys, keys)), np.concatenate((sums, np.zeros_like(sums)))
        q, pending_mass = max_slots[target], 0.0
        label = null_label if labels[arc] == NULL else labels[arc]
        while arc_fractions[arc] >= _MIN_POSTERIOR and (q >= min_slots[target] or pending_mass > 0):
            pending_mass += arc_fractions[arc] * mass[target, q]
            slot = band_starts[target] + q - 1
            if pending_mass < _MIN_POSTERIOR:
                pending_mass = 0.0
            elif moves[arc, q] == _DELETE:  # Empty slot: the word aligns to an earlier one.
                _accumulate_statistics(sums, slot, pending_mass, times[target], times[target])
            else:
                source_q = slot + 1 - band_starts[source]
                if moves[arc, q] == _FILL:
                    entry, source_q = _find_entry(keys, list_heads, slot, label), source_q - 1
                    _accumulate_statistics(sums, entry, pending_mass, times[source], times[target])
                source_q = min(max(source_q, 0), width - 1)
                mass[source, source_q] += pending_mass
                min_slots[source] = min(min_slots[source], source_q)
                max_slots[source] = max(max_slots[source], source_q)
                pending_mass = 0.0
            q -= 1
    pending_mass = 0.0
    for q in range(width - 1, 0, -1):
        pending_mass += mass[0, q]
        _accumulate_statistics(sums, q - 1, pending_mass, times[0], times[0])
    return keys[: list_heads[-1]], sums[: list_heads[-1]]


def _build_hypothesis(labels: Ints, null_label: int) -> Ints:
    """Return the words of `labels`, with an empty slot in each gap and at both ends."""
    hypothesis, size = np.full(2 * len(labels) + 1, NULL, np.int32), 1
    for label in labels:
        if label != NULL and label != null_label:
            hypothesis[size], size = label, size + 2
    return hypothesis[:size]


@deferred_kernel(
    compute_forward_log_probs, find_best_arcs, _build_hypothesis, _choose_moves, _fill_slots
)
def _minimize_risk(
    sources: Ints, targets: Ints, labels: Ints, scores: Floats, times: Floats, null_label: int
) -> tuple[Ints, Ints, Floats]:
    """Run the MBR iteration (figure 6). Return the hypothesis, and the last `_fill_slots`."""
    sums = compute_forward_log_probs(len(times), sources, targets, scores)
    fractions = np.empty(len(sources))
    for arc in range(len(sources)):
        fractions[arc] = math.exp(sums[sources[arc]] + scores[arc] - sums[targets[arc]])
    best_labels = labels[find_best_arcs(len(times), sources, targets, scores)]
    hypothesis = _build_hypothesis(best_labels, null_label)
    for _ in range(_MAX_ITERATIONS):
        moves = np.empty((len(sources), min(len(hypothesis), _BAND_SLOTS) + 1), np.uint8)
        bands = _choose_moves(moves, sources, targets, labels, fractions, len(times), hypothesis)
        keys, entries = _fill_slots(
            moves, bands, sources, targets, labels, fractions, times, null_label
        )
        best_labels = np.full(len(hypothesis), null_label, np.int32)
        best_posteriors = np.zeros(len(hypothesis))
        for entry in range(len(keys)):
            slot, label, posterior = keys[entry, _SLOT], keys[entry, _LABEL], entries[entry, 0]
            if posterior > best_posteriors[slot] or (
                posterior == best_posteriors[slot] and label < best_labels[slot]
            ):
                best_labels[slot], best_posteriors[slot] = label, posterior
        n_changes = 0
        for slot, label in enumerate(hypothesis):
            n_changes += int(best_labels[slot] != (null_label if label == NULL else label))
        if not n_changes:
            break
        hypothesis = _build_hypothesis(best_labels, null_label)
    return hypothesis, keys, entries


@deferred_kernel(_minimize_risk)
def _minimize_risks(
    first_nodes: Ints,
    first_arcs: Ints,
    sources: Ints,
    targets: Ints,
    labels: Ints,
    scores: Floats,
    times: Floats,
    null_label: int,
) -> tuple[Ints, Ints]:
    """Return the concatenated consensus labels of a batch, and their count in each lattice."""
    words, counts = [np.int32(NULL)], np.empty(len(first_nodes) - 1, np.int64)
    for index in range(len(counts)):
        arcs = slice(first_arcs[index], first_arcs[index + 1])
        node_times = times[first_nodes[index] : first_nodes[index + 1]]
        hypothesis = _minimize_risk(
            sources[arcs], targets[arcs], labels[arcs], scores[arcs], node_times, null_label
        )[0]
        words.extend(hypothesis[1::2])
        counts[index] = len(hypothesis) // 2
    return np.array(words)[1:], counts
