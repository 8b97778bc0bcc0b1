"""Accumulate sufficient statistics for GMM adaptation and training.

An alignment weights each frame by state, and Gaussian posteriors divide that weight further. The
scorer's terms are (1, x, x²), so one product of posteriors and terms gives a codebook's counts,
sums and sums of squares.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from asrbridge.acoustic.gmm.scorer import GaussianTables, GmmScorer, fast_log, fill_densities
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.kernels import vector_kernel
from asrbridge.core.statistics import Moments, Statistics, TransformStatistics

_BLOCK_FRAMES = 128  # The posteriors of one block fit in the CPU cache.
_MIN_POSTERIOR = 1e-10  # Smaller posteriors would produce slow subnormal numbers.
_OUTER_PRODUCT_FRAMES = 128  # The outer products of one block fit in the CPU cache.


class AlignedFeatures(NamedTuple):
    """An utterance's features, with weighted (frame, state) entries."""

    features: Floats
    states: Ints
    weights: Floats
    frames: Ints | None = None
    """Each entry's frame index. None means one entry per frame, in order."""


class GmmAccumulator:
    """Accumulates the Gaussian statistics of the scorer's model over utterances."""

    def __init__(self, scorer: GmmScorer) -> None:
        self._scorer = scorer
        n_codebooks, n_streams, n_terms, n_gaussians = scorer.gaussians.coefficients.shape
        self._totals = np.zeros((n_codebooks, n_streams, n_terms, n_gaussians))
        self._occupancies = np.zeros(scorer.gaussians.weights.shape)
        self._log_likelihood = 0.0

    def add_utterance(self, utterance: AlignedFeatures) -> None:
        scores = _accumulate_utterance(self._scorer, utterance, self._totals, self._occupancies)[0]
        self._log_likelihood += float(scores @ utterance.weights.astype(np.float64))

    def get_statistics(self, transitions: Floats | None = None) -> Statistics:
        """Return the totals with `transitions` counts. The log-likelihood is of emissions only."""
        model, moments, occupancies = self._scorer.model, [], []
        for index, stream in enumerate(model.streams):
            origin, n_gaussians = (
                self._scorer.origins[index].astype(np.float64),
                stream.means.shape[1],
            )
            totals = self._totals[:, index, : 1 + 2 * len(origin), :n_gaussians].swapaxes(1, 2)
            counts, centered_sums, squares = np.split(totals, [1, 1 + len(origin)], axis=2)
            sums = centered_sums + counts * origin
            moments.append(
                Moments(counts[..., 0].copy(), sums, squares + (centered_sums + sums) * origin)
            )
            occupancies.append(self._occupancies[:, index, :n_gaussians])
        if transitions is None:
            transitions = Statistics.create_empty(model).transitions
        return Statistics(tuple(moments), tuple(occupancies), transitions, self._log_likelihood)


def accumulate_moments(
    scorer: GmmScorer, utterances: Iterable[AlignedFeatures]
) -> tuple[Moments, ...]:
    """Accumulate the statistics of each stream over `utterances`."""
    accumulator = GmmAccumulator(scorer)
    for utterance in utterances:
        accumulator.add_utterance(utterance)
    return accumulator.get_statistics().moments


def accumulate_transform_statistics(
    scorer: GmmScorer,
    utterances: Iterable[AlignedFeatures],
    current_transform: Floats | None = None,
) -> TransformStatistics:
    """Accumulate CMLLR statistics, with posteriors computed under `current_transform`, if any."""
    dimension = scorer.model.dimension
    count, linear = 0.0, np.zeros((dimension, dimension + 1))
    upper_indices = np.triu_indices(dimension + 1)
    triangles = np.zeros((dimension, len(upper_indices[0])))
    for utterance in utterances:
        features = utterance.features
        transformed_utterance = utterance._replace(
            features=apply_transform(features, current_transform)
        )
        precisions, scaled_means = _compute_expected_parameters(scorer, transformed_utterance)
        count += float(utterance.weights.sum())
        for start in range(0, len(features), _OUTER_PRODUCT_FRAMES):
            rows = slice(start, start + _OUTER_PRODUCT_FRAMES)
            extended = np.vstack([features[rows].T, np.ones(len(features[rows]))]).copy(order="C")
            linear += scaled_means[rows].T @ extended.T
            triangles += (
                precisions[rows].T @ (extended[upper_indices[0]] * extended[upper_indices[1]]).T
            )
    quadratic = np.empty((dimension, dimension + 1, dimension + 1))
    quadratic[:, upper_indices[0], upper_indices[1]] = quadratic[
        :, upper_indices[1], upper_indices[0]
    ] = triangles
    return TransformStatistics(count, linear, quadratic)


def score_entries(scorer: GmmScorer, features: Floats, states: Ints, frames: Ints) -> Floats:
    """Compute the log-likelihood of frame `frames[i]` in state `states[i]`, for each i."""
    return _accumulate_utterance(
        scorer, AlignedFeatures(features, states, np.zeros(len(states)), frames)
    )[0]


def apply_transform(features: Floats, transform: Floats | None) -> Floats:
    """Apply `transform`, [A b], to each row of `features`. None is the identity."""
    if transform is None:
        return features
    return (features @ transform[:, :-1].T + transform[:, -1]).astype(np.float32)


def _compute_expected_parameters(
    scorer: GmmScorer, utterance: AlignedFeatures
) -> tuple[Floats, Floats]:
    """Compute Σ γ/σ² and Σ γ μ/σ² as [frame, dimension], from the scorer's coefficients."""
    expected_coefficients = _accumulate_utterance(scorer, utterance, compute_expected=True)[1]
    precisions, scaled_means = np.zeros((2, *utterance.features.shape))
    for stream, origin, rows in zip(
        scorer.model.streams, scorer.origins, expected_coefficients, strict=True
    ):
        linear_terms, quadratic_terms = np.split(rows[:, 1 : 1 + 2 * len(origin)], 2, axis=1)
        precisions[:, stream.dimensions] = -2 * quadratic_terms
        scaled_means[:, stream.dimensions] = linear_terms - 2 * quadratic_terms * origin
    return precisions, scaled_means


def _accumulate_utterance(
    scorer: GmmScorer,
    utterance: AlignedFeatures,
    totals: Floats | None = None,
    occupancies: Floats | None = None,
    *,
    compute_expected: bool = False,
) -> tuple[Floats, Floats]:
    """Return each entry's log-likelihood and, if `compute_expected`, the expected coefficients."""
    features, states, weights, frames = utterance
    terms = scorer.compute_terms(features)
    scores = np.zeros(len(states), np.float32)
    expected_coefficients = np.zeros(terms.shape if compute_expected else (0, 0, 0))
    _accumulate_entries(
        scorer.gaussians,
        terms,
        np.argsort(scorer.gaussians.state_codebooks[states], kind="stable"),
        np.arange(len(states)) if frames is None else frames.astype(np.int64),
        states.astype(np.int64),
        weights.astype(np.float32),
        scores,
        np.zeros((0, 0, 0, 0)) if totals is None else totals,
        np.zeros((0, 0, 0)) if occupancies is None else occupancies,
        expected_coefficients,
    )
    return scores, expected_coefficients


@vector_kernel
def _accumulate_entries(
    gaussians: GaussianTables,
    terms: Floats,
    order: Ints,
    frames: Ints,
    states: Ints,
    weights: Floats,
    scores: Floats,
    totals: Floats,
    occupancies: Floats,
    expected_coefficients: Floats,
) -> None:
    """Add to the last four arrays, unless they are empty. `order` sorts entries by codebook."""
    coefficients, mixture_weights, exponents, state_codebooks = gaussians
    _, n_streams, n_terms, n_gaussians = coefficients.shape
    term_buffer, peaks = (
        np.empty((_BLOCK_FRAMES, n_terms), np.float32),
        np.empty(_BLOCK_FRAMES, np.float32),
    )
    posterior_buffer, block_totals = (
        np.empty((_BLOCK_FRAMES, n_gaussians), np.float32),
        np.empty((n_terms, n_gaussians), np.float32),
    )
    first = 0
    while first < len(order):
        codebook, last = state_codebooks[states[order[first]]], first + 1
        end = min(len(order), first + _BLOCK_FRAMES)
        while last < end and state_codebooks[states[order[last]]] == codebook:
            last += 1
        entries, rows, posteriors = (
            order[first:last],
            term_buffer[: last - first],
            posterior_buffer[: last - first],
        )
        for stream in range(n_streams):
            for i, entry in enumerate(entries):
                for term in range(n_terms):
                    rows[i, term] = terms[stream, frames[entry], term]
            fill_densities(rows, coefficients[codebook, stream], posteriors, peaks)
            for i, entry in enumerate(entries):
                mixture = _convert_to_posteriors(
                    posteriors[i], mixture_weights[states[entry], stream], weights[entry]
                )
                scores[entry] += exponents[stream] * (fast_log(mixture) + peaks[i])
            if totals.size:
                np.dot(rows.T, posteriors, block_totals)
                _add_in_place(totals[codebook, stream].ravel(), block_totals.ravel())
                for i, entry in enumerate(entries):
                    _add_in_place(occupancies[states[entry], stream], posteriors[i])
            if expected_coefficients.size:
                np.dot(posteriors, coefficients[codebook, stream].T, rows)
                for i, entry in enumerate(entries):
                    _add_in_place(expected_coefficients[stream, frames[entry]], rows[i])
        first = last


@vector_kernel
def _convert_to_posteriors(
    densities: Floats, mixture_weights: Floats, weight: np.float32
) -> np.float32:
    """Convert `densities` in place to posteriors times `weight`; return the mixture density."""
    mixture = np.float32(0)
    for g in range(len(densities)):
        densities[g] *= mixture_weights[g]
        mixture += densities[g]
    threshold = mixture * np.float32(_MIN_POSTERIOR)
    for g in range(len(densities)):
        densities[g] = (
            (densities[g] if densities[g] > threshold else np.float32(0)) / mixture * weight
        )
    return mixture


@vector_kernel
def _add_in_place(totals: Floats, values: Floats) -> None:
    for i in range(len(values)):
        totals[i] += values[i]
