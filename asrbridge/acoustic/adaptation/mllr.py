"""MLLR: adapt Gaussian means by one affine transform per regression class.

Leggetter and Woodland (1995), in the least-squares form where all dimensions share one normal
matrix, with a prior on the identity. Classes are nested. Each class with enough frames corrects
the residual of its ancestors, so the number of transforms grows with the amount of speech.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrbridge.acoustic.gmm.phone_clustering import cluster_phones
from asrbridge.acoustic.gmm.reestimation import derive_statistics
from asrbridge.core.arrays import Floats, Ints, sum_by_key
from asrbridge.core.model import AcousticModel, Stream
from asrbridge.core.phones import list_silence_phones
from asrbridge.core.statistics import Moments
from asrbridge.core.transform import Affine
from asrbridge.core.tying import map_states_to_phones

# In frames.
_BIAS_PRIOR, _MATRIX_PRIOR = 50.0, 200.0
_MIN_CLASS_FRAMES = 100.0
_MIN_COUNT = 1e-3  # Subtracting held-out statistics leaves rounding errors below this.
_TREE_PRIOR_SCALE = 8.0
"""Multiplies the priors for nested classes, where several transforms apply to each Gaussian."""


def get_codebook_phones(model: AcousticModel) -> Ints:
    """Return, for each codebook, a phone that uses it."""
    phones = np.zeros(len(model.streams[0].means), np.int64)
    phones[model.state_codebooks] = map_states_to_phones(model)
    return phones


def build_regression_classes(model: AcousticModel, counts: Floats) -> list[Ints]:
    """Return codebook sets with enough frames: silence, then a tree of phones, parents first.

    `counts` is [codebook, Gaussian].
    """
    codebook_phones, derived = get_codebook_phones(model), derive_statistics(model).moments
    is_silence = np.isin(model.phones, list_silence_phones(model))[codebook_phones]
    classes = [np.flatnonzero(is_silence)]
    if not is_silence.all():
        rows = np.hstack(
            [m.sums.sum(axis=1) for m in derived] + [m.squares.sum(1) for m in derived]
        )
        rows = np.c_[derived[0].counts.sum(axis=1), rows][~is_silence]
        phones, table = sum_by_key(codebook_phones[~is_silence], rows)
        tree = cluster_phones(table / table[:, :1].clip(1e-10))
        classes += [np.flatnonzero(np.isin(codebook_phones, phones[members])) for members in tree]
    return [members for members in classes if counts[members].sum() >= _MIN_CLASS_FRAMES]


def apply_mllr_to_means(
    stream: Stream, moments: Moments, classes: Sequence[Ints], prior_scale: float = 1.0
) -> Stream:
    """Estimate and apply the transform of each of `classes`, in order.

    An item with two axes, [class, codebook], holds disjoint classes that are estimated at once.
    """
    means = stream.means.astype(np.float64)
    for members in map(np.atleast_2d, classes):
        class_moments = moments.counts[members], moments.sums[members]
        transform = estimate_mllr_transform(
            means[members], stream.variances[members], *class_moments, prior_scale
        )[:, None]
        means[members] = means[members] @ transform[..., :-1].mT + transform[..., None, :, -1]
    return replace(stream, means=means.astype(np.float32))


def adapt_with_mllr(model: AcousticModel, moments: Sequence[Moments]) -> tuple[AcousticModel, int]:
    """Adapt the means of every stream. Return the model and the number of regression classes."""
    classes = build_regression_classes(model, moments[0].counts)
    pairs = zip(model.streams, moments, strict=True)
    streams = (
        apply_mllr_to_means(stream, stream_moments, classes, _TREE_PRIOR_SCALE)
        for stream, stream_moments in pairs
    )
    return replace(model, streams=tuple(streams)), len(classes)


def estimate_global_mllr(
    model: AcousticModel, moments: Sequence[Moments]
) -> tuple[AcousticModel, Affine]:
    """Return the adapted model and a single global transform, as for pocketsphinx's `-mllr`."""
    global_class, streams, transforms = [np.arange(len(model.streams[0].means))], [], []
    for stream, stream_moments in zip(model.streams, moments, strict=True):
        streams.append(apply_mllr_to_means(stream, stream_moments, global_class))
        transform = estimate_mllr_transform(
            stream.means, stream.variances, stream_moments.counts, stream_moments.sums
        )
        transforms.append(transform.astype(np.float32))
    affine = Affine.from_blocks(
        [m[:, :-1] for m in transforms], np.hstack([m[:, -1] for m in transforms])
    )
    return replace(model, streams=tuple(streams)), affine


def estimate_mllr_transform(
    means: Floats, variances: Floats, counts: Floats, sums: Floats, prior_scale: float = 1.0
) -> Floats:
    """Estimate the transform [A b] that best maps `means` to the observed `sums / counts`.

    `means` is [codebook, Gaussian, dimension]. Each index of further leading axes gets a transform.
    """
    batch_shape, dimension = means.shape[:-3], means.shape[-1]
    means, variances, sums = (
        array.reshape(*batch_shape, -1, dimension) for array in (means, variances, sums)
    )
    weights = counts.reshape(*batch_shape, 1, -1)
    total = weights.sum(axis=-1, keepdims=True)
    fractions = np.divide(weights, total, out=np.ones(weights.shape), where=total > _MIN_COUNT)
    centroid = fractions @ means
    offsets = means - centroid
    inputs = np.concatenate([offsets, np.ones(weights.mT.shape)], axis=-1)
    total_variance = fractions @ (offsets**2 + variances)
    prior = np.concatenate([_MATRIX_PRIOR * total_variance, np.full(total.shape, _BIAS_PRIOR)], -1)
    normal_matrix = (inputs.mT * weights) @ inputs + prior_scale * prior * np.eye(dimension + 1)
    delta = np.linalg.solve(normal_matrix, inputs.mT @ (sums - weights.mT * means)).mT
    delta[..., -1:] -= delta[..., :-1] @ centroid.mT
    return np.eye(dimension, dimension + 1) + delta
