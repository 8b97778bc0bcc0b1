"""Arc scores under `Weights`, forward-backward posteriors, and beam pruning."""

import math
from dataclasses import replace

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.lattice import NULL, Lattice, Weights, WordKind
from asrbridge.core.lattice_batch import LatticeBatch

_TOLERANCE = 1e-6


def get_speech_labels(lattice: Lattice) -> Ints:
    """Return the arc labels, with `NULL` for silence, noise and sentence markers."""
    return np.where(lattice.kinds == WordKind.SPOKEN.value, lattice.labels, np.int32(NULL))


def compute_log_weights(lattice: Lattice, weights: Weights | None = None) -> Floats:
    """Return arc scores on the log-probability scale, which posteriors and all beams use."""
    return lattice.compute_scores(weights) * (weights or lattice.weights).effective_posterior_scale


def posteriors(lattice: Lattice, weights: Weights | None = None) -> Floats:
    """Compute the posterior probability of each arc."""
    scores = compute_log_weights(lattice, weights)
    alpha = compute_forward_log_probs(lattice.n_nodes, lattice.sources, lattice.targets, scores)
    last = lattice.n_nodes - 1
    reversed_graph = last - lattice.targets[::-1], last - lattice.sources[::-1], scores[::-1].copy()
    beta = compute_forward_log_probs(lattice.n_nodes, *reversed_graph)[::-1]
    arc_log_probs = alpha[lattice.sources] + scores + beta[lattice.targets]
    return np.exp(np.minimum(arc_log_probs - alpha[last], 0))


def prune(lattice: Lattice, weights: Weights | None = None, beam: float = 8.0) -> Lattice:
    """Keep the arcs that lie on a path whose log-probability is within `beam` of the best."""
    batch = LatticeBatch.from_lattice(replace(lattice, weights=weights or lattice.weights))
    return prune_batch(batch, beam).arrays


def prune_batch(batch: LatticeBatch, beam: float) -> LatticeBatch:
    """Apply `prune` to each lattice of `batch`."""
    scores = compute_log_weights(batch.arrays)
    return batch.select_arcs(_mark_arcs_within_beam(*batch.graph, scores, float(beam)))


@deferred_kernel()
def compute_forward_log_probs(n_nodes: int, sources: Ints, targets: Ints, scores: Floats) -> Floats:
    """Compute the log of the total weight of the paths from the start to each node."""
    sums = np.full(n_nodes, -np.inf)
    sums[0] = 0.0
    for arc in range(len(sources)):
        arc_score, target_score = sums[sources[arc]] + scores[arc], sums[targets[arc]]
        high, low = max(arc_score, target_score), min(arc_score, target_score)
        sums[targets[arc]] = high + math.log1p(math.exp(low - high)) if low > high - 40 else high
    return sums


@deferred_kernel()
def compute_best_backward_scores(
    n_nodes: int, sources: Ints, targets: Ints, scores: Floats
) -> Floats:
    """Compute the score of the best path from each node to the end."""
    best = np.full(n_nodes, -np.inf)
    best[-1] = 0.0
    for arc in range(len(sources) - 1, -1, -1):
        best[sources[arc]] = max(best[sources[arc]], scores[arc] + best[targets[arc]])
    return best


def select_arcs_within_beam(
    n_nodes: int, sources: Ints, targets: Ints, scores: Floats, beam: float
) -> Bools:
    """Return a mask of the arcs on a complete path that scores within `beam` of the best."""
    sizes = np.array([[0, n_nodes], [0, len(sources)]])
    return _mark_arcs_within_beam(sizes[0], sizes[1], sources, targets, scores, float(beam))


@deferred_kernel(compute_best_backward_scores)
def _mark_arcs_within_beam(
    first_nodes: Ints, first_arcs: Ints, sources: Ints, targets: Ints, scores: Floats, beam: float
) -> Bools:
    is_within_beam = np.empty(len(sources), np.bool_)
    for index in range(len(first_nodes) - 1):
        arcs = slice(first_arcs[index], first_arcs[index + 1])
        n_nodes = first_nodes[index + 1] - first_nodes[index]
        beta = compute_best_backward_scores(n_nodes, sources[arcs], targets[arcs], scores[arcs])
        alpha = np.full(n_nodes, -np.inf)
        alpha[0] = 0.0
        for arc in range(arcs.start, arcs.stop):
            forward_score = alpha[sources[arc]] + scores[arc]
            alpha[targets[arc]] = max(alpha[targets[arc]], forward_score)
            is_within_beam[arc] = beta[0] - (forward_score + beta[targets[arc]]) < beam + _TOLERANCE
    return is_within_beam
