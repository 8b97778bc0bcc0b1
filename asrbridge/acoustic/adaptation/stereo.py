"""Adapt a model to a channel from stereo data: the same frames, clean and through the channel.

Adapting to the degraded frames alone also learns their few speakers. Both stages here use only the
difference between the two versions, so equal versions leave the model unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrbridge.acoustic.adaptation.interpolation import interpolate
from asrbridge.acoustic.adaptation.mllr import adapt_with_mllr
from asrbridge.acoustic.gmm.accumulation import AlignedFeatures, GmmAccumulator
from asrbridge.acoustic.gmm.reestimation import replace_gaussians
from asrbridge.acoustic.gmm.scorer import GmmScorer
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.model import AcousticModel, Stream
from asrbridge.core.statistics import Moments, Statistics

_BATCH_FRAMES, _MAX_BATCHES = 7500, 12
_BLOCK_FRAMES = 256  # The state posteriors of this many frames are held at once.
_ACOUSTIC_SCALE = 0.6
_MIN_LOG_POSTERIOR = -30.0  # Smaller posteriors would produce slow subnormal numbers.
_MIN_GRADIENT = 0.04  # Smaller differences of posteriors are rounded stochastically, to 0 or this.
_MEAN_PRIOR = 25.0  # In frames per batch.


def adapt_to_channel(
    model: AcousticModel, clean: Floats, degraded: Floats, states: Ints
) -> AcousticModel:
    """Adapt `model` to the channel that maps the `[frame, dimension]` rows `clean` to `degraded`.

    `states` is the alignment of `clean`. Transitions are not changed.
    """
    scorer = GmmScorer(model)
    clean_statistics, degraded_statistics = (
        _accumulate_statistics(scorer, AlignedFeatures(features, states, np.ones(len(states))))
        for features in (clean, degraded)
    )
    clean_model, degraded_model = (
        interpolate(adapt_with_mllr(model, statistics.moments)[0], statistics, None, 1.0)
        for statistics in (clean_statistics, degraded_statistics)
    )
    streams = map(_add_difference, model.streams, clean_model.streams, degraded_model.streams)
    student, rng = replace(model, streams=tuple(streams)), np.random.default_rng(0)
    frames = rng.permutation(len(states))[: _BATCH_FRAMES * _MAX_BATCHES]
    for index, batch in enumerate(np.array_split(frames, -(-len(frames) // _BATCH_FRAMES))):
        gradient = _compute_gradient(scorer, GmmScorer(student), clean[batch], degraded[batch], rng)
        step_size = min(1.0, 1.75 - 1.5 * index / _MAX_BATCHES)
        counts = [m.counts * len(batch) / len(states) for m in degraded_statistics.moments]
        student = _update_means(student, gradient * step_size, counts)
    return student


def _accumulate_statistics(scorer: GmmScorer, entries: AlignedFeatures) -> Statistics:
    accumulator = GmmAccumulator(scorer)
    accumulator.add_utterance(entries)
    return accumulator.get_statistics()


def _add_difference(stream: Stream, clean: Stream, degraded: Stream) -> Stream:
    """Shift the means, and scale the variances and weights, as from `clean` to `degraded`."""
    weights = stream.weights * degraded.weights / clean.weights.clip(1e-20)
    weights *= stream.weights.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    return replace_gaussians(
        replace(stream, weights=weights),
        stream.means + degraded.means - clean.means,
        stream.variances * degraded.variances / clean.variances,
    )


def _compute_gradient(
    teacher: GmmScorer,
    student: GmmScorer,
    clean: Floats,
    degraded: Floats,
    rng: np.random.Generator,
) -> Statistics:
    """Accumulate `degraded` under the teacher's state posteriors minus the student's.

    The teacher scores `clean`. These statistics give the gradient of the cross-entropy between the
    two posteriors: teacher-student learning, which separates states that the channel confuses.
    """
    accumulator = GmmAccumulator(student)
    thresholds = _MIN_GRADIENT * rng.random((_BLOCK_FRAMES, student.model.n_states), np.float32)
    for start in range(0, len(clean), _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        errors = _compute_state_posteriors(teacher, clean[rows])
        errors -= _compute_state_posteriors(student, degraded[rows])
        frames, states = np.nonzero(abs(errors) > thresholds[: len(errors)])
        sampled = errors[frames, states]
        weights = np.sign(sampled) * abs(sampled).clip(_MIN_GRADIENT)
        accumulator.add_utterance(AlignedFeatures(degraded[rows], states, weights, frames))
    return accumulator.get_statistics()


def _compute_state_posteriors(scorer: GmmScorer, features: Floats) -> Floats:
    scores = scorer.compute_log_likelihoods(features)
    scores -= scores.max(axis=1, keepdims=True)
    scores *= _ACOUSTIC_SCALE
    np.exp(scores.clip(_MIN_LOG_POSTERIOR, out=scores), out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _update_means(
    model: AcousticModel, gradient: Statistics, counts: Sequence[Floats]
) -> AcousticModel:
    """Take a gradient step, scaled by each Gaussian's expected `counts` in the batch.

    MLLR shares the step among similar Gaussians, and each Gaussian then takes its own.
    """
    moments, steps = [], []
    for stream, signed, count in zip(model.streams, gradient.moments, counts, strict=True):
        residuals = signed.sums - signed.counts[..., None] * stream.means
        expected = Moments.from_gaussians(count, stream.means, stream.variances)
        moments.append(replace(expected, sums=expected.sums + residuals))
        steps.append(residuals / (count[..., None] + _MEAN_PRIOR))
    pairs = zip(adapt_with_mllr(model, moments)[0].streams, steps, strict=True)
    streams = (replace_gaussians(s, s.means + step, s.variances) for s, step in pairs)
    return replace(model, streams=tuple(streams))
