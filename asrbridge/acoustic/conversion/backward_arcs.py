"""Approximate HMMs that have backward arcs, such as Kaldi's and HTK's silence, by ones without.

The states in a cycle are pooled into one state, whose mixture has all their Gaussians. Deleting
the backward arcs instead would impose an order on sounds that have none.
"""

from dataclasses import replace

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.model import AcousticModel, Stream
from asrbridge.core.topology import (
    compute_log_probabilities,
    compute_occupancies,
    remove_tee_transition,
)

_Pool = tuple[tuple[int, float], ...]
"""(state, fraction of the occupancy) pairs."""


def find_phones_with_backward_arcs(model: AcousticModel) -> list[str]:
    has_backward_arc = _have_backward_arcs(model)[model.tying.hmms].any(axis=(0, 2, 3))
    return [model.phones[phone] for phone in np.flatnonzero(has_backward_arc)]


def remove_backward_arcs(model: AcousticModel) -> AcousticModel:
    """Replace each cyclic HMM by its first state, a pooled state and its last state.

    Pooled states are numbered after the existing states.
    """
    cyclic_hmms = np.flatnonzero(_have_backward_arcs(model))
    if not len(cyclic_hmms):
        return model
    hmm_states = np.pad(model.hmm_states, ((0, 0), (0, 1)), constant_values=-1)
    transitions = list(model.transitions)
    pools: dict[tuple[int, ...], _Pool] = {}
    for hmm in cyclic_hmms:
        index = model.hmm_transitions[hmm]
        matrix, fractions = _pool_transitions(remove_tee_transition(model.transitions[index]))
        states = tuple(model.hmm_states[hmm, : len(fractions)].tolist())
        pools.setdefault(states, tuple(zip(states, fractions.tolist(), strict=True)))
        hmm_states[hmm] = -1
        hmm_states[hmm, :3] = states[0], model.n_states + list(pools).index(states), states[-1]
        transitions[index] = compute_log_probabilities(matrix)
    n_codebooks, speaker_independent = len(model.streams[0].means), model.speaker_independent
    return replace(
        model,
        streams=tuple(
            _append_pooled_states(model, stream, [*pools.values()]) for stream in model.streams
        ),
        state_codebooks=np.append(model.state_codebooks, n_codebooks + np.arange(len(pools))),
        hmm_states=hmm_states[:, (hmm_states >= 0).any(axis=0)],
        transitions=tuple(transitions),
        speaker_independent=speaker_independent and remove_backward_arcs(speaker_independent),
    )


def _have_backward_arcs(model: AcousticModel) -> np.ndarray:
    """Return whether each HMM has a backward arc."""
    backward = [np.isfinite(m[np.tril_indices(len(m), -1)]).any() for m in model.transitions]
    return np.array(backward)[model.hmm_transitions]


def _pool_transitions(matrix: Floats) -> tuple[Floats, Floats]:
    """Return three-state transitions with the same mean duration, and the pool's state weights.

    They have no skip, since pocketsphinx's phone alignment fails on a phone of under three frames.
    """
    first_loop, last_loop, to_exit = matrix[1, 1], matrix[-2, -2], matrix[1, -1]
    occupancy = compute_occupancies(matrix)
    occupancy[0] -= 1 / (1 - first_loop)
    occupancy[-1] -= (1 - to_exit / (1 - first_loop)) / (1 - last_loop)
    occupancy = np.where(occupancy > 1e-6, occupancy, 0)
    exit_probability = min(1.0, 1 / float(occupancy.sum()))
    pooled = np.eye(5, k=1)
    pooled[1, 1:3] = first_loop, 1 - first_loop
    pooled[2, 2:4] = 1 - exit_probability, exit_probability
    pooled[3, 3:] = last_loop, 1 - last_loop
    return pooled, occupancy / occupancy.sum()


def _append_pooled_states(model: AcousticModel, stream: Stream, pools: list[_Pool]) -> Stream:
    members = []
    for pool in pools:
        states, fractions = (np.array(column) for column in zip(*pool, strict=True))
        weights = stream.weights[states] * fractions[:, None]
        rows, gaussians = np.nonzero(weights)
        members.append((weights[rows, gaussians], (model.state_codebooks[states[rows]], gaussians)))
    n_extra = max(0, *(len(weights) - stream.weights.shape[1] for weights, _ in members))
    padding = ((0, len(pools)), (0, n_extra), (0, 0))
    means, variances = (
        np.pad(stream.means, padding),
        np.pad(stream.variances, padding, constant_values=1),
    )
    all_weights = np.pad(stream.weights, padding[:2])
    for row, (weights, indices) in enumerate(members, -len(pools)):
        all_weights[row, : len(weights)] = weights
        means[row, : len(weights)] = stream.means[indices]
        variances[row, : len(weights)] = stream.variances[indices]
    return replace(stream, means=means, variances=variances, weights=all_weights)
