"""Test numerically whether two front ends are equivalent, and map a model between them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrbridge.acoustic.frontend.cepstra import compute_mel_cepstra
from asrbridge.acoustic.frontend.pipeline import compute_features, finish_features
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.model import AcousticModel, Stream

_TOLERANCE = 0.005  # Of each feature's standard deviation.
_PROBE_FRAMES = 300
_FIT_FRAMES = 6000
_MAX_FIT_ERROR = 0.5  # RMS, in standard deviations.
_RIDGE = 1e-5


class ColumnMap(NamedTuple):
    """Source column `i` equals target column `columns[i]` divided by `scales[i]`."""

    columns: Ints
    scales: Floats


def find_column_map(source: FrontEnd, target: FrontEnd) -> ColumnMap | None:
    """Return how `target` permutes and scales the features of `source`, or None if it does more.

    Dither is disabled for the test. The first and last frames are excluded, because the toolkits
    compute second deltas differently there.
    """
    if any(getattr(source, n) != getattr(target, n) for n in ("sample_rate", "dimension")):
        return None
    probe, margin = (
        _generate_probe_signal(source),
        sum(source.delta_windows) + max(source.splice) + 1,
    )
    source_features, target_features = (
        compute_features(probe, replace(f, dither=0.0)) for f in (source, target)
    )
    if source_features.shape != target_features.shape or len(source_features) < 4 * margin:
        return None
    source_features, target_features = (
        source_features[margin:-margin].astype(np.float64),
        target_features[margin:-margin].astype(np.float64),
    )
    with np.errstate(all="ignore"):
        columns = np.abs(
            np.corrcoef(source_features.T, target_features.T)[
                : source_features.shape[1], source_features.shape[1] :
            ]
        ).argmax(1)
        matched = target_features[:, columns]
        scales = (source_features * matched).sum(axis=0) / (source_features * source_features).sum(
            axis=0
        )
        errors = np.sqrt(
            np.mean((matched / scales - source_features) ** 2, axis=0)
        ) / source_features.std(axis=0)
    if len(set(columns)) < len(columns) or not (errors < _TOLERANCE).all():
        return None
    return ColumnMap(columns, np.where(np.abs(scales - 1) < 1e-4, 1, scales))


def fit_linear_map(source: Floats, target: Floats, *, use_intercept: bool = True) -> Floats:
    """Return the least-squares matrix that predicts each `source` row from its `target` row.

    With `use_intercept`, the prediction is correct only up to a constant vector.
    """
    x, y = (
        values - use_intercept * values.mean(axis=0, dtype=np.float64)
        for values in (source, target)
    )
    gram = y.T @ y
    gram += np.diag(_RIDGE * gram.diagonal() + 1e-6)
    return np.linalg.solve(gram, y.T @ x).T.astype(np.float32)


def approximate_with_transform(source: FrontEnd, target: FrontEnd) -> FrontEnd | None:
    """Return `target` with a matrix that predicts `source`'s features, fitted on a test signal.

    Return None if the prediction is poor, as it is where the features differ by an offset.
    """
    probe = _generate_probe_signal(source, _FIT_FRAMES)
    x, y = (compute_features(probe, front_end) for front_end in (source, target))
    x, y = x[: len(y)], y[: len(x)]
    matrix = fit_linear_map(x, y, use_intercept=False)
    if not np.sqrt(np.mean((y @ matrix.T - x) ** 2 / x.var(axis=0))) < _MAX_FIT_ERROR:
        return None
    return replace(target, transform=tuple(map(tuple, matrix.tolist())))


def _generate_probe_signal(front_end: FrontEnd, n_frames: int = _PROBE_FRAMES) -> Floats:
    """Generate noise whose spectrum and level vary over time."""
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(n_frames // 3, 3 * front_end.shift_samples))
    spectra = np.fft.rfft(blocks)
    frequencies, knots = np.linspace(0, 1, spectra.shape[1]), np.linspace(0, 1, 12)
    gains = [np.interp(frequencies, knots, rng.normal(6, 1, len(knots))) for _ in blocks]
    return np.fft.irfft(spectra * np.exp(gains)).ravel().astype(np.float32)


def apply_column_map(
    model: AcousticModel, front_end: FrontEnd, column_map: ColumnMap
) -> AcousticModel:
    """Map `model` to `front_end`. All its log-likelihoods shift by the same constant."""

    def map_stream(stream: Stream) -> Stream:
        columns, scales = (
            column_map.columns[stream.dimensions],
            column_map.scales[stream.dimensions],
        )
        order = np.argsort(columns)
        means = (stream.means * scales)[..., order].astype(np.float32)
        variances = (stream.variances * scales**2)[..., order].astype(np.float32)
        return replace(stream, dimensions=columns[order], means=means, variances=variances)

    speaker_independent = model.speaker_independent
    return replace(
        model,
        front_end=front_end,
        streams=tuple(map(map_stream, model.streams)),
        speaker_independent=speaker_independent
        and apply_column_map(speaker_independent, front_end, column_map),
    )


def convert_to_filterbank(front_end: FrontEnd) -> FrontEnd | None:
    """Express HTK's MFCCs as spliced log filterbank outputs times one matrix.

    The cosine transform, the lifter and the deltas are all linear. Kaldi takes its MFCCs from the
    power spectrum only, but gives filter outputs of the magnitude too.
    """
    if front_end.kind != "mfcc" or front_end.energy or front_end.variance_normalisation:
        return None
    context = sum(front_end.delta_windows) + max(front_end.splice)
    cepstra = compute_mel_cepstra(np.exp(np.eye(front_end.n_filters, dtype=np.float32)), front_end)
    statics = np.roll(cepstra, -1, axis=1)[:, : front_end.static_dimension]
    unnormalized, frames = replace(front_end, mean_normalisation="none"), np.eye(2 * context + 1)
    impulses = (np.outer(frame, static) for frame in frames for static in statics)
    matrix = np.array([finish_features(impulse, unnormalized)[context] for impulse in impulses]).T
    return replace(
        front_end,
        kind="fbank",
        c0=False,
        delta_windows=(),
        drop_static_energy=False,
        splice=(context, context),
        transform=tuple(map(tuple, matrix.tolist())),
    )
