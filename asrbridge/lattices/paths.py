"""Best-path and n-best search in a lattice."""

import heapq

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.lattice import NULL, Lattice, Weights
from asrbridge.core.lattice_batch import LatticeBatch
from asrbridge.core.lattice_path import LatticePath
from asrbridge.lattices.scores import compute_best_backward_scores, get_speech_labels


def best_path(lattice: Lattice, weights: Weights | None = None) -> LatticePath:
    """Return the path with the highest score.

    Args:
        lattice: The lattice to search.
        weights: The score scales. The default is the lattice's own.

    Returns:
        The path, with its `words` and scores.

    Raises:
        InputError: `lattice` has a cycle, or no path from its start to its end.

    Example:
        >>> lattice = asrbridge.read_lattices("speech.slf")["speech"]
        >>> [word.text for word in asrbridge.find_best_path(lattice).words]
        ['the', 'keeper']
    """
    return n_best(lattice, 1, weights)[0]


def n_best(lattice: Lattice, n: int, weights: Weights | None = None) -> list[LatticePath]:
    """Return the best path of each of the `n` best word sequences, ignoring fillers."""
    labels, scores = get_speech_labels(lattice), lattice.compute_scores(weights)
    arc_paths = find_distinct_paths(
        lattice.n_nodes, lattice.sources, lattice.targets, labels, scores, n
    )
    return [
        LatticePath(
            lattice,
            arcs,
            arcs[labels[arcs] != NULL],
            float(scores[arcs].sum()),
            float(lattice.language[arcs].sum()),
        )
        for arcs in arc_paths
    ]


def find_best_texts(batch: LatticeBatch) -> list[str]:
    """Return the words of each lattice's best path."""
    labels = get_speech_labels(batch.arrays)
    is_on_path = _mark_best_paths(*batch.graph, batch.arrays.compute_scores())
    arcs = np.flatnonzero(is_on_path & (labels != NULL))
    return batch.join_words(labels[arcs], np.diff(np.searchsorted(arcs, batch.first_arcs)))


def find_distinct_paths(
    n_nodes: int, sources: Ints, targets: Ints, labels: Ints, scores: Floats, n: int
) -> list[Ints]:
    """Return the arcs of the `n` best distinct label sequences in a topologically sorted graph."""
    if n == 1:
        return [find_best_arcs(n_nodes, sources, targets, scores)]
    backward_scores = compute_best_backward_scores(n_nodes, sources, targets, scores)
    first_arcs = np.searchsorted(sources, np.arange(n_nodes + 1, dtype=np.int32))
    return _search_best_first(first_arcs, targets, labels, scores, backward_scores, n)


@deferred_kernel(compute_best_backward_scores)
def find_best_arcs(n_nodes: int, sources: Ints, targets: Ints, scores: Floats) -> Ints:
    """Return the arcs of the best path through a topologically sorted graph."""
    backward_scores = compute_best_backward_scores(n_nodes, sources, targets, scores)
    path = np.empty(n_nodes, np.int64)
    node = length = 0
    for arc in range(len(sources)):
        if (
            sources[arc] == node
            and scores[arc] + backward_scores[targets[arc]] == backward_scores[node]
        ):
            path[length], node = arc, targets[arc]
            length += 1
    return path[:length]


@deferred_kernel(find_best_arcs)
def _mark_best_paths(
    first_nodes: Ints, first_arcs: Ints, sources: Ints, targets: Ints, scores: Floats
) -> Bools:
    is_on_path = np.zeros(len(sources), np.bool_)
    for index in range(len(first_nodes) - 1):
        arcs = slice(first_arcs[index], first_arcs[index + 1])
        n_nodes = first_nodes[index + 1] - first_nodes[index]
        for arc in find_best_arcs(n_nodes, sources[arcs], targets[arcs], scores[arcs]):
            is_on_path[first_arcs[index] + arc] = True
    return is_on_path


def _trace_back(steps: list[tuple[int, int, int]]) -> Ints:
    """Return the arcs that lead to the last of `steps`."""
    length, step = 0, len(steps) - 1
    while step > 0:
        length, step = length + 1, steps[step][1]
    arcs, step = np.empty(length, np.int64), len(steps) - 1
    for index in range(length - 1, -1, -1):
        arcs[index], step, _ = steps[step]
    return arcs


@deferred_kernel(_trace_back)
def _search_best_first(
    first_arcs: Ints, targets: Ints, labels: Ints, scores: Floats, backward_scores: Floats, n: int
) -> list[Ints]:
    """Run A* over (node, word prefix) pairs, visiting each once, with an exact heuristic.

    The priority is a partial path's score loss relative to the best path. The loss of a best arc is
    exactly zero, and ties go to the furthest node, so tied paths do not widen the search.
    """
    queue = [(0.0, 0, -1, -1)]  # (loss, -node, incoming arc, previous step)
    steps = [(0, 0, 0)][:0]  # (arc, previous step, prefix id)
    prefix_ids = {-1: 0}  # Maps a packed (prefix id, label) to the extended prefix's id.
    visited = {-1: 0}
    paths: list[Ints] = []
    while queue and len(paths) < n:
        loss, negated_node, arc, previous = heapq.heappop(queue)
        node, prefix_id = -negated_node, steps[previous][2] if previous >= 0 else 0
        if arc >= 0 and labels[arc] != NULL:
            prefix_id = prefix_ids.setdefault(prefix_id << 32 | int(labels[arc]), len(prefix_ids))
        if visited.setdefault(prefix_id << 32 | node, len(steps)) != len(steps):
            continue
        steps.append((arc, previous, prefix_id))
        if node == len(backward_scores) - 1:
            paths.append(_trace_back(steps))
        for next_arc in range(first_arcs[node], first_arcs[node + 1]):
            arc_loss = backward_scores[node] - (
                scores[next_arc] + backward_scores[targets[next_arc]]
            )
            if arc_loss < np.inf:
                heapq.heappush(
                    queue, (loss + arc_loss, -int(targets[next_arc]), next_arc, len(steps) - 1)
                )
    return paths
