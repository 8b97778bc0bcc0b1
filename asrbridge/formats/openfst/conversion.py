"""Conversion between transducers and lattices, and between Kaldi's two kinds of lattice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from asrbridge.core.arrays import Floats, Ints, compute_offsets, concatenate_ranges
from asrbridge.core.errors import InputError
from asrbridge.core.fst import EPSILON, FINAL, NO_STATE, Fst, FstBatch
from asrbridge.core.lattice import NULL, Alignments, Lattice
from asrbridge.core.lattice_batch import LatticeBatch


def fst_to_lattice(fst: Fst, symbols: Mapping[int, str] | None = None) -> Lattice:
    """Convert `fst`. Output labels become words, or decimal strings if there are no symbols.

    A weight that is a single cost becomes the language score. There are no times.
    """
    return fsts_to_lattices(FstBatch.from_fst(fst), [""], symbols).arrays


def fsts_to_lattices(
    batch: FstBatch, ids: Sequence[str], symbols: Mapping[int, str] | None
) -> LatticeBatch:
    """Convert each FST of `batch` as `fst_to_lattice` does."""
    fst = batch.rows
    if batch.starts[0] == NO_STATE:
        return LatticeBatch.from_lattice(Lattice.from_arcs((), [np.nan], [], [], [], id=ids[0]))
    costs = fst.costs if fst.costs.ndim > 1 else np.stack([fst.costs, np.zeros_like(fst.costs)], 1)
    if not (costs > -np.inf).all():
        raise InputError("a weight is not a number")
    row_mask, ends = np.maximum(costs[:, 0], costs[:, 1]) < np.inf, batch.state_counts
    first_nodes = compute_offsets(ends + 1)
    end_rows, indices = _find_trivial_final_rows(batch, costs, first_nodes)
    row_mask[end_rows], ends[indices] = False, fst.sources[end_rows]
    word_ids, labels = np.unique(np.append(fst.outputs * row_mask, EPSILON), return_inverse=True)
    if word_ids[0] < 0:
        raise InputError(f"an arc has the label {word_ids[0]}")
    unsorted = Lattice(
        _look_up_words(word_ids[1:].tolist(), fst.output_symbols or symbols),
        np.full(first_nodes[-1], np.nan),
        fst.sources.astype(np.int32, copy=False),
        np.where(fst.targets == FINAL, batch.repeat_by_row(ends), fst.targets).astype(np.int32),
        labels[:-1].astype(np.int32) + NULL,
        np.subtract(0.0, costs[:, 1], dtype=np.float64),
        np.subtract(0.0, costs[:, 0], dtype=np.float64),
        alignments=fst.alignments,
        id=ids[0],
    )
    lattices = LatticeBatch(unsorted, ids, first_nodes, batch.first_rows)
    return lattices.select_arcs(row_mask, batch.starts, ends)


def _find_trivial_final_rows(
    batch: FstBatch, costs: Floats, first_nodes: Ints
) -> tuple[Ints, Ints]:
    """Find each sole final state with no cost, frames or arcs, which can be the end node.

    Return the rows of those states, and the indices of their FSTs.
    """
    fst = batch.rows
    rows = np.flatnonzero(fst.targets == FINAL)
    indices = np.searchsorted(batch.first_rows, rows, "right") - 1
    states = fst.sources + batch.repeat_by_row(first_nodes)
    is_trivial = (np.bincount(indices)[indices] == 1) & (np.bincount(states)[states[rows]] == 1)
    is_trivial &= ~costs[rows].any(axis=1)
    if fst.alignments:
        is_trivial &= fst.alignments.select_arcs(rows).lengths == 0
    return rows[is_trivial], indices[is_trivial]


def _look_up_words(word_ids: list[int], symbols: Mapping[int, str] | None) -> tuple[str, ...]:
    try:
        return tuple(map(symbols.__getitem__ if symbols else str, word_ids))
    except KeyError as error:
        message = (
            f"word number {error} is not in the symbol table; pass the correct one with `words`"
        )
        raise InputError(message) from None


def lattice_to_fst(
    lattice: Lattice, word_ids: list[int], costs: Floats, alignments: Alignments | None = None
) -> Fst:
    """Convert `lattice` to an acceptor, given one id per word and one row of `costs` per arc."""
    return lattices_to_fsts(LatticeBatch.from_lattice(lattice), word_ids, costs, alignments).rows


def lattices_to_fsts(
    batch: LatticeBatch, word_ids: list[int], costs: Floats, alignments: Alignments | None
) -> FstBatch:
    """Convert each lattice of `batch` as `lattice_to_fst` does."""

    def add_final_rows(values: np.ndarray, final_values: Ints | int) -> np.ndarray:
        return np.insert(values, batch.first_arcs[1:], final_values, axis=0)

    labels = np.array([*word_ids, EPSILON], np.int32)[add_final_rows(batch.arrays.labels, NULL)]
    rows = Fst(
        add_final_rows(batch.arrays.sources, np.diff(batch.first_nodes) - 1),
        add_final_rows(batch.arrays.targets, FINAL),
        labels,
        labels,
        add_final_rows(costs, 0),
        alignments=alignments and Alignments(alignments.ids, add_final_rows(alignments.spans, 0)),
    )
    first_rows = batch.first_arcs + np.arange(len(batch.first_arcs))
    return FstBatch(rows, first_rows, np.zeros(len(batch.ids), np.int64))


def compact_lattice_batch(batch: FstBatch) -> FstBatch:
    """Apply `compact_lattice_fst`. A batch of several FSTs is compact already."""
    return batch if batch.rows.alignments else FstBatch.from_fst(compact_lattice_fst(batch.rows))


def expand_lattice_batch(
    keys: Sequence[str], batch: FstBatch
) -> Iterator[tuple[Sequence[str], FstBatch]]:
    """Apply `expand_lattice_fst`, and yield each result with its key in a batch of its own."""
    for key, fst in zip(keys, batch, strict=True):
        yield [key], FstBatch.from_fst(expand_lattice_fst(fst))


@np.errstate(invalid="ignore", over="ignore")  # `fst_to_lattice` rejects NaN costs.
def compact_lattice_fst(fst: Fst) -> Fst:
    """Convert Kaldi's Lattice (one arc per frame) to a CompactLattice by merging arc chains."""
    if fst.alignments or fst.costs.ndim == 1:
        return fst
    rows = np.arange(len(fst.sources))
    size = fst.n_states + 1  # The last index represents FINAL.
    incoming_rows = np.zeros(size, np.int64)
    incoming_rows[fst.targets] = rows
    is_chain_state = np.bincount(fst.sources, minlength=size) == 1
    is_chain_state &= np.bincount(fst.targets % size, minlength=size) == 1
    is_chain_state[fst.start] = False
    is_continuation = (
        is_chain_state[fst.sources] & (fst.outputs == EPSILON) & (fst.targets != FINAL)
    )
    is_inner = (fst.inputs != EPSILON) & ~fst.costs.any(axis=1)
    if (
        is_continuation & is_inner
    ).any():  # Expanded from a compact lattice: costs mark arc starts.
        is_continuation &= is_inner
    heads, chain_positions = _find_chain_heads(
        np.where(is_continuation, incoming_rows[fst.sources], rows)
    )
    order = np.lexsort((chain_positions, heads))
    order = order[
        ~is_continuation[heads[order]]
    ]  # A cycle of such arcs has no head and is unreachable.
    first_rows = np.flatnonzero(~is_continuation[order])
    if not len(first_rows):
        return replace(fst, alignments=Alignments.from_lengths(rows[:0], rows))
    head_rows, last_rows = order[first_rows], order[np.append(first_rows[1:], len(order)) - 1]
    ids = fst.inputs[order]
    lengths = np.add.reduceat(ids != EPSILON, first_rows, dtype=np.int64)
    state_map = np.cumsum(np.bincount(fst.sources[is_continuation], minlength=size) == 0) - 1
    state_map[FINAL] = FINAL
    return Fst(
        state_map[fst.sources[head_rows]],
        state_map[fst.targets[last_rows]],
        fst.outputs[head_rows],
        fst.outputs[head_rows],
        np.add.reduceat(fst.costs[order], first_rows, dtype=np.float64),
        int(state_map[fst.start]),
        alignments=Alignments.from_lengths(ids[ids != EPSILON], lengths),
    )


def _find_chain_heads(previous: Ints) -> tuple[Ints, Ints]:
    """Return each row's root, which points to itself, and its distance, by pointer jumping."""
    distances = (previous != np.arange(len(previous))).astype(np.int64)
    for _ in range(len(previous).bit_length()):
        ancestor_distances = distances[previous]
        if not ancestor_distances.any():
            break
        distances, previous = distances + ancestor_distances, previous[previous]
    return previous, distances


@np.errstate(invalid="ignore")
def expand_lattice_fst(fst: Fst) -> Fst:
    """Invert `compact_lattice_fst`. The first arc of each chain gets the word and the costs."""
    if not fst.alignments:
        return fst
    lengths = fst.alignments.lengths
    # An arc with no word or cost gets a leading epsilon arc, so that compaction finds its start.
    needs_epsilon = (lengths > 0) & (fst.outputs == EPSILON) & ~fst.costs.any(axis=1)
    sizes = needs_epsilon + np.where(fst.targets == FINAL, lengths + 1, np.maximum(lengths, 1))
    last_rows = np.cumsum(sizes) - 1
    first_rows, n_rows = last_rows - sizes + 1, int(sizes.sum())
    targets = fst.n_states + np.arange(n_rows) - np.repeat(np.arange(len(sizes)), sizes)
    sources = np.roll(targets, 1)
    sources[first_rows], targets[last_rows] = fst.sources, fst.targets
    inputs, outputs = np.full((2, n_rows), EPSILON, np.int32)
    inputs[concatenate_ranges(first_rows + needs_epsilon, lengths)], outputs[first_rows] = (
        fst.alignments.concatenate_ids(),
        fst.outputs,
    )
    costs = np.zeros((n_rows, 2), fst.costs.dtype)
    costs[first_rows] = fst.costs
    return Fst(sources, targets, inputs, outputs, costs, fst.start)
