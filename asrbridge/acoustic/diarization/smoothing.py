"""Viterbi decoding over an ergodic set of classes, and runs of equal labels."""

from itertools import pairwise

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.kernels import kernel


def decode_labels(scores: Floats, penalties: Floats | float) -> Ints:
    """Return the best class per step of [step, class] `scores`, with `penalties` for switching."""
    costs = np.broadcast_to(penalties, len(scores)).astype(np.float64)
    return _run_viterbi(np.ascontiguousarray(scores, np.float64), costs)


def decode_mask(log_odds: Floats, penalty: float) -> Bools:
    """Return the best sequence of two classes, given the per-step `log_odds` of the true one."""
    return decode_labels(np.column_stack([np.zeros(len(log_odds)), log_odds]), penalty) == 1


def find_runs(labels: np.ndarray) -> list[tuple[int, int]]:
    """Return the (start, end) of each run of equal `labels`."""
    boundaries = [0, *(1 + np.flatnonzero(labels[1:] != labels[:-1])).tolist(), len(labels)]
    return list(pairwise(boundaries)) if len(labels) else []


def find_true_runs(mask: Bools) -> list[tuple[int, int]]:
    return [(first, end) for first, end in find_runs(mask) if mask[first]]


@kernel
def _run_viterbi(scores: Floats, penalties: Floats) -> Ints:
    n_steps, n_classes = scores.shape
    totals = np.zeros(n_classes)
    is_switch = np.zeros((n_steps, n_classes), np.bool_)
    best_labels = np.zeros(n_steps, np.int64)
    for step in range(n_steps):
        best_labels[step] = totals.argmax()
        switch_score = totals[best_labels[step]] - penalties[step]
        for label in range(n_classes):
            is_switch[step, label] = switch_score > totals[label]
            totals[label] = max(switch_score, totals[label]) + scores[step, label]
    labels, label = np.empty(n_steps, np.int64), int(totals.argmax())
    for step in range(n_steps - 1, -1, -1):
        labels[step] = label
        if is_switch[step, label]:
            label = best_labels[step]
    return labels
