"""Constrained MLLR (fMLLR): the maximum-likelihood affine transform of a speaker's features.

Gales (1998), "Maximum likelihood linear transformations for HMM-based speech recognition",
section 3.2, with a Gaussian prior around the identity that regularises estimates from few frames.
"""

from enum import StrEnum

import numpy as np

from asrbridge.core.arrays import Bools, Floats
from asrbridge.core.model import AcousticModel
from asrbridge.core.statistics import TransformStatistics

_N_ITERATIONS = 10


class TransformType(StrEnum):
    """Which entries of the matrix are free. All but `IDENTITY` have an offset."""

    IDENTITY = "identity"
    BLOCKS = "blocks"
    """One block each for statics, deltas and second deltas. Other layouts get a diagonal."""
    FULL = "full"


def estimate_cmllr_transform(
    statistics: TransformStatistics,
    model: AcousticModel,
    transform_type: TransformType,
    prior_frames: float = 0.0,
    n_iterations: int = _N_ITERATIONS,
) -> Floats:
    """Estimate the transform [A b]. The identity prior has the weight of `prior_frames` frames."""
    dimension = model.dimension
    transform = np.eye(dimension, dimension + 1)
    if transform_type is TransformType.IDENTITY or statistics.count <= 0:
        return transform
    prior = prior_frames * _compute_prior_statistics(model)
    quadratic = statistics.quadratic + prior
    linear = statistics.linear + np.einsum("ijk,ik->ij", prior, transform)
    # Inverting just the free entries leaves zeros everywhere else, in every product below.
    inverses = np.zeros_like(quadratic)
    for row, free in enumerate(_get_free_entries(model, transform_type)):
        inverses[row][np.ix_(free, free)] = np.linalg.inv(quadratic[row][np.ix_(free, free)])
    for _ in range(n_iterations):
        # Row i is proportional to the cofactors of the matrix's row i, and ends in 0.
        cofactors = np.c_[np.linalg.inv(transform[:, :-1]).T, np.zeros(dimension)]
        for row in range(dimension):
            new_row = _optimize_row(cofactors[row], inverses[row], linear[row], statistics.count)
            change = cofactors @ (new_row - transform[row])  # The Sherman-Morrison update.
            cofactors -= np.outer(change / (1 + change[row]), cofactors[row])
            transform[row] = new_row
    return transform


def compute_likelihood_gain(statistics: TransformStatistics, transform: Floats) -> float:
    """Compute a lower bound on the per-frame log-likelihood gain from `transform`."""

    def compute_objective(w: Floats) -> float:
        auxiliary = (
            np.sum(w * statistics.linear) - np.einsum("ij,ijk,ik", w, statistics.quadratic, w) / 2
        )
        return float(np.linalg.slogdet(w[:, :-1])[1] + auxiliary / statistics.count)

    return (
        compute_objective(transform) - compute_objective(np.eye(*transform.shape))
        if statistics.count
        else 0.0
    )


def _optimize_row(cofactors: Floats, inverse: Floats, linear: Floats, count: float) -> Floats:
    """Compute the row (αp + k)G⁻¹. α is the positive root of a quadratic, which preserves signs."""
    direction = inverse @ cofactors
    a, b = direction @ cofactors, direction @ linear
    alpha = (-b + np.sqrt(b * b + 4 * a * count)) / (2 * a)
    return alpha * direction + inverse @ linear


def _get_free_entries(model: AcousticModel, transform_type: TransformType) -> Bools:
    columns, front_end = np.arange(model.dimension), model.front_end
    has_blocks = front_end.layout == "blocks" and not front_end.transform
    block_size = front_end.static_dimension if has_blocks else 1
    width = model.dimension if transform_type is TransformType.FULL else block_size
    return np.c_[columns[:, None] // width == columns // width, np.ones(len(columns), bool)]


def _compute_prior_statistics(model: AcousticModel) -> Floats:
    """Compute the expected G of one frame from `model`, assuming independent dimensions."""
    mean, variance, precision = np.ones((3, model.dimension))
    for stream in model.streams:
        weights = model.sum_by_codebook(stream.weights)
        weights /= weights.sum()
        stream_mean = np.tensordot(weights, stream.means)
        mean[stream.dimensions] = stream_mean
        precision[stream.dimensions] = 1 / np.tensordot(weights, stream.variances)
        variance[stream.dimensions] = np.tensordot(
            weights, stream.variances + (stream.means - stream_mean) ** 2
        )
    second_moment = np.diag(np.append(variance, 0)) + np.outer(
        np.append(mean, 1), np.append(mean, 1)
    )
    return precision[:, None, None] * second_moment
