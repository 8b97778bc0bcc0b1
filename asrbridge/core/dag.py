"""Sorting, trimming and measuring acyclic graphs, for `Lattice`."""

import numpy as np

from asrbridge.core.arrays import Bools, Ints
from asrbridge.core.deferred import deferred_kernel

CYCLIC = -1


def _find_reachable(n_nodes: int, sources: Ints, targets: Ints, origin: int) -> Bools:
    first, next_arcs = _link_arcs_by_source(n_nodes, sources)
    visited = np.zeros(n_nodes, np.bool_)
    stack = np.empty(n_nodes, np.int32)
    visited[origin], stack[0], depth = True, origin, 1
    while depth:
        depth -= 1
        arc = first[stack[depth]]
        while arc >= 0:
            if not visited[targets[arc]]:
                visited[targets[arc]], stack[depth] = True, targets[arc]
                depth += 1
            arc = next_arcs[arc]
    return visited


def _link_arcs_by_source(n_nodes: int, sources: Ints) -> tuple[Ints, Ints]:
    """Return linked lists that end in -1: each node's first arc, and each arc's next arc."""
    first = np.empty(n_nodes, np.int32)
    first[:] = -1
    next_arcs = np.empty(len(sources), np.int32)
    for arc in range(len(sources) - 1, -1, -1):
        next_arcs[arc] = first[sources[arc]]
        first[sources[arc]] = arc
    return first, next_arcs


@deferred_kernel(_find_reachable, _link_arcs_by_source)
def sort_and_trim(
    n_nodes: int, sources: Ints, targets: Ints, start: int, end: int
) -> tuple[Ints, int]:
    """Return the sorted nodes on paths from `start` to `end`, and their count or `CYCLIC`."""
    connected = _find_reachable(n_nodes, sources, targets, start)
    coaccessible = _find_reachable(n_nodes, targets, sources, end)
    for node in range(n_nodes):
        connected[node] &= coaccessible[node]
    in_degrees = np.zeros(n_nodes, np.int32)
    for arc in range(len(sources)):
        in_degrees[targets[arc]] += connected[sources[arc]]

    # Kahn's algorithm. A sweep finds the ready nodes ahead of it, so sorted nodes stay in order.
    first, next_arcs = _link_arcs_by_source(n_nodes, sources)
    order = np.empty(n_nodes, np.int32)
    n_expanded = count = 0
    for sweep in range(n_nodes):
        if connected[sweep] and in_degrees[sweep] == 0:
            order[count] = sweep
            count += 1
        while n_expanded < count:
            arc = first[order[n_expanded]]
            n_expanded += 1
            while arc >= 0:
                target = targets[arc]
                in_degrees[target] -= 1
                if connected[target] and in_degrees[target] == 0 and target < sweep:
                    order[count] = target
                    count += 1
                arc = next_arcs[arc]
    return order[:count], count if count == connected.sum() else CYCLIC


@deferred_kernel(sort_and_trim)
def rank_connected_nodes(
    first_nodes: Ints, first_arcs: Ints, sources: Ints, targets: Ints, starts: Ints, ends: Ints
) -> tuple[Ints, Ints]:
    """Apply `sort_and_trim` to a batch. Return each node's new index or -1, and the node counts."""
    ranks, counts = np.full(first_nodes[-1], -1, np.int32), np.empty(len(starts), np.int64)
    rank = 0
    for index in range(len(starts)):
        arcs = slice(first_arcs[index], first_arcs[index + 1])
        n_nodes = first_nodes[index + 1] - first_nodes[index]
        order, counts[index] = sort_and_trim(
            n_nodes, sources[arcs], targets[arcs], starts[index], ends[index]
        )
        for node in order:
            ranks[first_nodes[index] + node], rank = rank, rank + 1
    return ranks, counts


@deferred_kernel()
def compute_longest_paths(n_nodes: int, sources: Ints, targets: Ints, lengths: Ints) -> Ints:
    """Return the longest distance from the start to each node of a topologically sorted graph."""
    distances = np.zeros(n_nodes, np.int64)
    for arc in range(len(sources)):
        distance = distances[sources[arc]] + lengths[arc]
        distances[targets[arc]] = max(distances[targets[arc]], distance)
    return distances
