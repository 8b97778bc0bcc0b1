"""Move a model to another front end, from the same frames as both front ends compute them.

A linear transform first predicts the source features from the target features. Single-pass
retraining (HTK Book, "Single-Pass Retraining") then corrects each Gaussian for the remaining
error. Only the difference between the two front ends is estimated, so the model does not adapt to
the speakers of the audio, and a Gaussian without frames follows the global map.
"""

from dataclasses import dataclass, replace

import numpy as np

from asrbridge.acoustic.frontend.equivalence import ColumnMap, apply_column_map, fit_linear_map
from asrbridge.acoustic.gmm.scorer import GmmScorer
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.errors import InputError
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.model import AcousticModel, Stream
from asrbridge.core.phones import list_silence_phones
from asrbridge.core.tying import list_phone_hmms

MIN_SPEECH_SECONDS = 5.0

_PRIOR_FRAMES = 20.0  # The weight of the global map in each Gaussian's estimate.
_HELD_OUT_PERIOD, _HELD_OUT_FRAMES = 500, 50
_BLOCK_FRAMES = 2048


@dataclass(frozen=True, slots=True)
class RetargetingCost:
    """How a retargeted model differs from its source, on frames that the fit did not use."""

    audio_seconds: float
    feature_error: float
    """The RMS error of the predicted features, in standard deviations."""
    phone_agreement: float
    """The fraction of frames whose most likely state belongs to the same phone."""

    def __str__(self) -> str:
        return (
            f"on a held-out tenth of the {self.audio_seconds:,.0f} s of audio, the features "
            f"differ by {self.feature_error:.1%} of their standard deviation, and the most "
            f"likely phone is unchanged in {self.phone_agreement:.1%} of the frames"
        )


def retarget_model(
    model: AcousticModel,
    front_end: FrontEnd,
    source_features: Floats,
    target_features: Floats,
    *,
    use_transform: bool = True,
) -> tuple[AcousticModel, RetargetingCost]:
    """Return `model` for `front_end`, which computed `target_features`.

    With `use_transform`, the new front end is `front_end` followed by a matrix. Without it, each
    source column is replaced by the target column that correlates best with it.
    """
    is_held_out = np.arange(len(source_features)) % _HELD_OUT_PERIOD < _HELD_OUT_FRAMES
    alignment_model = model.speaker_independent or model
    states, state_phones = (
        _find_best_states(alignment_model, source_features),
        _map_states_to_phones(alignment_model),
    )
    _check_speech_duration(model, state_phones[states])
    source, target = source_features[~is_held_out], target_features[~is_held_out]
    matrix = (fit_linear_map if use_transform else _match_columns)(source, target)
    projected = target @ matrix.T
    column_regression = _ColumnRegression.fit(source, projected)

    def retrain(model: AcousticModel) -> AcousticModel:
        streams = _retrain_streams(
            model, states[~is_held_out], source, projected, column_regression
        )
        return replace(model, streams=streams)

    retrained = replace(
        retrain(model), speaker_independent=model.speaker_independent and retrain(alignment_model)
    )
    held_out = target_features[is_held_out] @ matrix.T
    new_states = _find_best_states(retrained.speaker_independent or retrained, held_out)
    errors = column_regression.compute_residuals(source_features[is_held_out], held_out)
    cost = RetargetingCost(
        len(source_features) * model.front_end.frame_period,
        float(np.sqrt(np.mean(errors**2 / projected.var(axis=0)))),
        float(np.mean(state_phones[new_states] == state_phones[states[is_held_out]])),
    )
    if use_transform:
        front_end = replace(front_end, transform=tuple(map(tuple, matrix.tolist())))
    columns = np.arange(len(matrix)) if use_transform else matrix.argmax(axis=1)
    return apply_column_map(retrained, front_end, ColumnMap(columns, np.ones(len(matrix)))), cost


def _match_columns(source: Floats, target: Floats) -> Floats:
    """Return the 0/1 matrix that selects a different target column for each source column."""
    from scipy.optimize import linear_sum_assignment

    n_columns = source.shape[1]
    if target.shape[1] < n_columns:
        raise InputError(
            f"cannot retarget: the model's streams have {n_columns} dimensions, "
            f"and the target's features {target.shape[1]}"
        )
    correlations = np.corrcoef(source.T, target.T)[:n_columns, n_columns:]
    _, columns = linear_sum_assignment(np.abs(correlations), maximize=True)
    return np.eye(target.shape[1], dtype=np.float32)[columns]


@dataclass(frozen=True, slots=True)
class _ColumnRegression:
    """The global map. For each column, projected = slope × source + intercept + noise."""

    slopes: Floats
    intercepts: Floats
    noise_variances: Floats

    @classmethod
    def fit(cls, source: Floats, projected: Floats) -> _ColumnRegression:
        source_mean, projected_mean = (x.mean(axis=0, dtype=float) for x in (source, projected))
        x, y = source - source_mean, projected - projected_mean
        slopes = (x * y).sum(axis=0) / (x * x).sum(axis=0)
        return cls(slopes, projected_mean - slopes * source_mean, (y - slopes * x).var(axis=0))

    def compute_residuals(self, source: Floats, projected: Floats) -> Floats:
        return projected - self.slopes * source - self.intercepts


def _retrain_streams(
    model: AcousticModel,
    states: Ints,
    source: Floats,
    projected: Floats,
    regression: _ColumnRegression,
) -> tuple[Stream, ...]:
    """Map each Gaussian globally, and correct it by the residuals of the frames that it emits."""
    residuals = regression.compute_residuals(source, projected)
    predicted = projected - residuals
    streams = []
    for stream in model.streams:
        slopes, intercepts, noise_variances = (
            values[stream.dimensions]
            for values in (regression.slopes, regression.intercepts, regression.noise_variances)
        )
        means = slopes * stream.means + intercepts
        variances = slopes**2 * stream.variances + noise_variances
        streams.append(
            replace(stream, means=means.astype(np.float32), variances=variances.astype(np.float32))
        )
    for codebook, rows, posteriors in GmmScorer(model).compute_posteriors(source, states):
        for stream, weights in zip(streams, posteriors, strict=True):
            weights = weights[:, : stream.means.shape[1]].T.astype(float)
            counts = weights.sum(axis=1, keepdims=True)
            index = np.ix_(rows, stream.dimensions)
            prior_scatter = _PRIOR_FRAMES * stream.variances[codebook]
            expected_scatter = _compute_scatter(weights, predicted[index])
            expected_scatter += counts * regression.noise_variances[stream.dimensions]
            stream.means[codebook] += weights @ residuals[index] / (counts + _PRIOR_FRAMES)
            stream.variances[codebook] *= (
                prior_scatter + _compute_scatter(weights, projected[index].astype(float))
            ) / (prior_scatter + expected_scatter)
    return tuple(streams)


def _compute_scatter(weights: Floats, frames: Floats) -> Floats:
    """Sum the squared deviations of `frames` from their mean, for [Gaussian, frame] `weights`."""
    counts = np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    return np.maximum(weights @ frames**2 - (weights @ frames) ** 2 / counts, 0)


def _find_best_states(model: AcousticModel, features: Floats) -> Ints:
    scorer, blocks = GmmScorer(model), np.array_split(features, 1 + len(features) // _BLOCK_FRAMES)
    return np.concatenate([scorer.compute_log_likelihoods(x).argmax(axis=1) for x in blocks])


def _map_states_to_phones(model: AcousticModel) -> Ints:
    """Return a phone for each state, or -1 for a state that no HMM uses."""
    state_phones = np.full(model.n_states + 1, -1)  # The last element receives the padding.
    for phone in range(len(model.phones)):
        state_phones[model.hmm_states[list_phone_hmms(model.tying, phone)]] = phone
        if model.monophones is not None:
            state_phones[model.hmm_states[model.monophones[phone]]] = phone
    return state_phones[:-1]


def _check_speech_duration(model: AcousticModel, phones: Ints) -> None:
    silence_phones = [i for i, p in enumerate(model.phones) if p in list_silence_phones(model)]
    seconds = np.isin(phones, silence_phones, invert=True).sum() * model.front_end.frame_period
    if seconds < MIN_SPEECH_SECONDS:
        raise InputError(
            f"`retarget` needs at least {MIN_SPEECH_SECONDS:g} s of speech, got {seconds:.1f} s"
        )
