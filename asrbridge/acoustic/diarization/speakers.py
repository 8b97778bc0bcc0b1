"""Speakers as mixtures adapted from one background mixture (Reynolds, Quatieri and Dunn 2000).

Gaussian posteriors come from the background model. A speaker's log-likelihood ratio to the
background is then linear in the frames' statistics, and scoring is a matrix product.
"""

from collections.abc import Iterator

import numpy as np

from asrbridge.acoustic.diarization import embeddings
from asrbridge.acoustic.diarization.agglomeration import (
    Pair,
    cluster_agglomeratively,
)
from asrbridge.acoustic.diarization.mixtures import PosteriorEstimator
from asrbridge.acoustic.diarization.smoothing import decode_labels
from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.models.diarizer import Mixtures

_RELEVANCE_FACTOR = 8.0
_EMBEDDING_WEIGHT, _MIXTURE_WEIGHT = 3.0, 0.35  # Of each step's scores in resegmentation.
_MERGE_WEIGHTS = np.array([-3.3, 6.1, -0.66, -1.0, 0.98])
"""A bias, then weights of the cosine, the cross loss, and the smaller and larger log size.

They come from logistic regression on pairs of clusters from calls, shows and simulated meetings.
"""
_SIZE_RANGE = (10, 600)  # Steps.
_CORRELATED_FRAMES = 4.0  # This many adjacent frames count as one independent sample.


class SpeakerModeler:
    """Models the speakers of one recording, processing one of `chunks` of steps at a time."""

    def __init__(
        self,
        background: Mixtures,
        cepstra: Floats,
        is_active: Bools,
        step_sums: Floats,
        chunks: list[tuple[int, int]],
    ) -> None:
        self._background, self._posterior_estimator = background, PosteriorEstimator(background)
        self._cepstra, self._is_active, self._step_sums = cepstra, is_active, step_sums
        self._mean = cepstra.mean(axis=(0, 1), where=is_active[:, :, None], dtype=np.float64)
        self._chunks = [slice(*chunk) for chunk in chunks]

    def accumulate_statistics(self, labels: Ints) -> tuple[Floats, Floats]:
        """Return each label's mixture statistics and embedding sums.

        The former are [label, Gaussian, term]: a count, then sums of deviations from the mean.
        """
        n_gaussians, dimension = self._background.means.shape[1:]
        totals = np.zeros((labels.max() + 1, n_gaussians, 1 + dimension), np.float32)
        sums = np.zeros((len(totals), self._step_sums.shape[1]), np.float32)
        for chunk, steps in self._iterate_step_statistics():
            for label in np.unique(labels[chunk]):
                totals[label] += steps[labels[chunk] == label].sum(axis=0)
                sums[label] += self._step_sums[chunk][labels[chunk] == label].sum(axis=0)
        return totals, sums

    def resegment_steps(self, statistics: Floats, sums: Floats, penalties: Floats) -> Ints:
        """Assign each step to a speaker of `statistics` and `sums`, by Viterbi decoding."""
        models = (
            _MIXTURE_WEIGHT * _compute_map_coefficients(statistics).reshape(len(statistics), -1).T
        )
        directions = _EMBEDDING_WEIGHT * embeddings.compute_directions(sums).T
        labels = []
        for chunk, steps in self._iterate_step_statistics():
            scores = (
                steps.reshape(len(steps), -1) @ models + self._step_sums[chunk, 1:] @ directions
            )
            labels.append(decode_labels(scores, penalties[chunk]))
        return np.concatenate(labels)

    def _iterate_step_statistics(self) -> Iterator[tuple[slice, Floats]]:
        _, (means,), (variances,) = self._background
        for chunk in self._chunks:
            frames, is_active = (
                (self._cepstra[chunk] - self._mean).astype(np.float32),
                self._is_active[chunk],
            )
            posteriors = self._posterior_estimator(frames.reshape(is_active.size, -1)).reshape(
                *is_active.shape, -1
            )
            sums = posteriors.swapaxes(1, 2) @ (
                np.dstack([is_active, frames]) * is_active[:, :, None]
            )
            sums[:, :, 1:] = (sums[:, :, 1:] - sums[:, :, :1] * means) / np.sqrt(variances)
            yield chunk, sums


def cluster_speakers(statistics: Floats, sums: Floats, n_speakers: int | None) -> Ints:
    """Merge clusters by cross likelihood ratio (CLR) and embeddings, down to any `n_speakers`."""
    return cluster_agglomeratively(
        (statistics, sums), _compute_similarity, n_speakers or 1, n_speakers
    )


def _compute_similarity(statistics: Pair, sums: Pair) -> Floats:
    """Estimate the log odds that two clusters hold the same speaker."""
    size, sizes = (np.log(part[..., 0].clip(*_SIZE_RANGE)) for part in sums)
    cues = (
        np.ones(len(sizes)),
        embeddings.compute_cosines(*sums),
        _compute_cross_loss(*statistics),
        np.minimum(size, sizes),
        np.maximum(size, sizes),
    )
    return _MERGE_WEIGHTS @ np.array(cues)


def _compute_cross_loss(statistics: Floats, other_statistics: Floats) -> Floats:
    """Compute the symmetric log-likelihood loss of frames under the other speaker's model.

    Standard CLR is relative to the background model, so it rises for all pairs on a channel that
    the background does not cover. This loss is relative to each speaker's model. Gaussians are
    weighted by both speakers' occupancies, and the expected sampling error is subtracted.
    """
    count, counts = statistics[:, 0] + 1e-3, other_statistics[:, :, 0] + 1e-3
    mean_differences = (
        statistics[:, 1:] / count[:, None] - other_statistics[:, :, 1:] / counts[:, :, None]
    )
    joint_counts = count * counts / (count + counts)
    sampling_bias = (
        mean_differences.shape[2] * _CORRELATED_FRAMES / (joint_counts + _CORRELATED_FRAMES)
    )
    return np.average(
        np.einsum("sgd,sgd->sg", mean_differences, mean_differences) - sampling_bias,
        axis=1,
        weights=joint_counts,
    )


def _compute_map_coefficients(statistics: Floats) -> Floats:
    """Compute MAP means as coefficients that map statistics to a log-likelihood ratio."""
    model = statistics / (statistics[..., :1] + _RELEVANCE_FACTOR)
    model[..., 0] = -0.5 * np.square(model[..., 1:]).sum(axis=-1)
    return model
