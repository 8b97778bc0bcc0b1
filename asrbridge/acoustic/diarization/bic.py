"""Segmentation and clustering by the Bayesian information criterion (Chen and Gopalakrishnan 1998).

A segment is modelled by one Gaussian with a full covariance. Its *moments* are the sum of
(1, x)(1, x)ᵀ over its frames, so those of two segments add up.
"""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from asrbridge.acoustic.diarization import embeddings
from asrbridge.acoustic.diarization.agglomeration import Pair, cluster_in_batches
from asrbridge.core.arrays import Bools, Floats, Ints

_WINDOW_STEPS, _MIN_SEGMENT_STEPS = 20, 10  # Steps.
_MERGE_PENALTY, _CLUSTER_PENALTY = 1.0, 1.5
_MIN_COSINE = 0.5
_RIDGE = 20.0  # Keeps a covariance of few frames from being singular.
_BATCH_SEGMENTS = 150


def split_at_changes(cepstra: Floats, is_active: Bools) -> tuple[list[int], Floats]:
    """Return each segment's first step and moments, using the frames where `is_active`."""
    totals = _compute_cumulative_moments(cepstra, is_active)
    boundaries = [0, *_find_change_points(totals), len(is_active)]
    starts = [0]
    for middle, end in pairwise(boundaries[1:]):
        left, right = totals[middle] - totals[starts[-1]], totals[end] - totals[middle]
        if _compute_split_gain(left, right) > _MERGE_PENALTY * _compute_complexity_penalty(
            left + right
        ):
            starts.append(middle)
    return starts, np.diff(totals[[*starts, len(is_active)]], axis=0)


def cluster_segments(moments: Floats, embedding_sums: Floats, min_clusters: int) -> Ints:
    """Label the segments, clustering in batches. CLR clustering later merges across batches."""
    return cluster_in_batches(
        (moments, embedding_sums), _compute_similarity, min_clusters, _BATCH_SEGMENTS
    )


def compute_change_gains(frames: Floats) -> Floats:
    """Compute the gain of a single change before each step of [step, frame, dimension] `frames`."""
    totals = _compute_cumulative_moments(frames, np.ones(frames.shape[:2], bool))
    return _compute_split_gain(totals[:-1], totals[-1] - totals[:-1])


def _compute_cumulative_moments(frames: Floats, is_active: Bools) -> Floats:
    terms = np.dstack([np.ones(is_active.shape), frames]) * is_active[:, :, None]
    totals = np.zeros((len(terms) + 1, terms.shape[2], terms.shape[2]))
    np.cumsum(terms.swapaxes(1, 2) @ terms, axis=0, out=totals[1:])
    return totals


def _find_change_points(totals: Floats) -> list[int]:
    """Find the steps where the gain between the two adjacent windows has a local maximum."""
    n_steps = len(totals) - 1
    steps = np.arange(_MIN_SEGMENT_STEPS, n_steps - _MIN_SEGMENT_STEPS + 1)
    left = totals[steps] - totals[np.maximum(steps - _WINDOW_STEPS, 0)]
    gains = _compute_split_gain(
        left, totals[np.minimum(steps + _WINDOW_STEPS, n_steps)] - totals[steps]
    )
    return steps[
        (gains > 0) & (gains == maximum_filter1d(gains, 2 * _MIN_SEGMENT_STEPS + 1))
    ].tolist()


def _compute_similarity(moments: Pair, embedding_sums: Pair) -> Floats:
    """Score above 0 if BIC and the embeddings agree. BIC alone merges any two short segments."""
    scores = embeddings.compute_cosines(*embedding_sums) - _MIN_COSINE
    item, candidates = moments[0], moments[1][scores > 0]
    gains = _compute_split_gain(item, candidates) / _compute_complexity_penalty(item + candidates)
    scores[scores > 0] *= 1 - gains / _CLUSTER_PENALTY
    return scores


def _compute_split_gain(moments: Floats, other_moments: Floats) -> Floats:
    """Compute the log-likelihood gain of two separate Gaussians over one shared Gaussian."""
    return (
        _compute_cost(moments + other_moments)
        - _compute_cost(moments)
        - _compute_cost(other_moments)
    )


def _compute_cost(moments: Floats) -> Floats:
    """Compute half the frame count times the log determinant of the covariance."""
    count, size = moments[..., 0, 0], moments.shape[-1]
    ridge = np.diag([1e-9, *[_RIDGE] * (size - 1)])
    factor = np.linalg.cholesky(moments + ridge)
    half_log_determinant = np.log(np.diagonal(factor, axis1=-2, axis2=-1)[..., 1:]).sum(axis=-1)
    return count * (half_log_determinant - (size - 1) / 2 * np.log(np.maximum(count, 1)))


def _compute_complexity_penalty(moments: Floats) -> Floats:
    dimension = moments.shape[-1] - 1
    return dimension * (dimension + 3) / 4 * np.log(np.maximum(moments[..., 0, 0], 2))
