"""Detect narrow-band speech, and derive an acoustic model for it from a wide-band one.

The narrow-band front end keeps the mel filters below 4 kHz. Its features are nearly a linear
function of the wide-band ones, so each Gaussian is mapped through that function, and the residual
is added to its variances. The function is fitted on synthetic audio, which serves every kind of
front end and needs no recordings.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from asrbridge.acoustic.frontend.mel import hertz_to_mel
from asrbridge.acoustic.frontend.pipeline import compute_features
from asrbridge.core.arrays import Floats
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.model import AcousticModel, Stream

SAMPLE_RATE = 16000
NARROW_BAND_HZ = 4000.0

_FRAME_SAMPLES = 512
_PASSBAND_HZ, _STOPBAND_HZ = (2200, 3300), (4300, 6000)
_MAX_STOPBAND_DB = -30.0
_MIN_WIDE_BAND_HZ = 4500.0
_SYNTHETIC_FRAMES, _N_ENVELOPE_TERMS = 4000, 30
_ENVELOPE_DEVIATION, _ENVELOPE_DECAY, _ENVELOPE_MEMORY = 1.2, 1.0, 0.9


def compute_band_energies(samples: Floats) -> Floats:
    """Return the energy of speech in a band below 4 kHz and in one above, less steady noise."""
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    if not len(frames):
        return np.zeros(2)
    powers = abs(np.fft.rfft(frames * np.blackman(_FRAME_SAMPLES).astype(np.float32))) ** 2
    hertz = np.fft.rfftfreq(_FRAME_SAMPLES, 1 / SAMPLE_RATE)
    bands = (
        powers[:, (low < hertz) & (hertz < high)] for low, high in (_PASSBAND_HZ, _STOPBAND_HZ)
    )
    levels = np.column_stack([band.mean(axis=1) for band in bands])
    # A click, such as the edge of a splice, would fill the stopband.
    levels = np.minimum(np.minimum(levels, np.roll(levels, 1, axis=0)), np.roll(levels, 2, axis=0))
    return (levels - 3 * np.quantile(levels, 0.25, axis=0)).clip(0).sum(axis=0, dtype=np.float64)


def is_narrow_band(band_energies: Floats) -> bool:
    """Classify the result of `compute_band_energies`, or a sum of several."""
    passband, stopband = band_energies
    return bool(stopband < passband * 10 ** (_MAX_STOPBAND_DB / 10))


def is_wide_band(front_end: FrontEnd) -> bool:
    return front_end.band[1] > _MIN_WIDE_BAND_HZ > front_end.band[0] * 4


def derive_narrow_band_model(model: AcousticModel) -> AcousticModel:
    """Return `model` for speech below 4 kHz. It has the same states, streams and dimension."""
    if not is_wide_band(model.front_end):
        return model
    front_end, wide, narrow = _compute_parallel_features(model.front_end)
    si_model = model.speaker_independent
    return replace(
        model,
        front_end=front_end,
        streams=tuple(_project_stream(stream, wide, narrow) for stream in model.streams),
        speaker_independent=si_model and derive_narrow_band_model(si_model),
    )


def _project_stream(stream: Stream, wide: Floats, narrow: Floats) -> Stream:
    inputs, targets = _append_ones(wide[:, stream.dimensions]), narrow[:, stream.dimensions]
    weights = np.linalg.lstsq(inputs, targets)[0]
    means = stream.means @ weights[:-1] + weights[-1]
    variances = stream.variances @ weights[:-1] ** 2 + (targets - inputs @ weights).var(axis=0)
    return replace(stream, means=means.astype(np.float32), variances=variances.astype(np.float32))


@lru_cache(maxsize=2)
def _compute_parallel_features(front_end: FrontEnd) -> tuple[FrontEnd, Floats, Floats]:
    """Return the narrow-band front end, and both front ends' features of the same audio."""
    wide_samples, narrow_samples = _synthesize_audio(front_end.sample_rate)
    wide = compute_features(wide_samples, front_end).astype(float)
    narrow_front_end = _limit_front_end(front_end)
    narrow = compute_features(narrow_samples, narrow_front_end).astype(float)
    if front_end.transform:  # The new one predicts the output of the old one, such as LDA.
        weights = np.linalg.lstsq(_append_ones(narrow), wide)[0][:-1]
        narrow = narrow @ weights
        transform = tuple(map(tuple, weights.T.tolist()))
        narrow_front_end = replace(narrow_front_end, transform=transform)
    return narrow_front_end, wide, narrow


def _limit_front_end(front_end: FrontEnd) -> FrontEnd:
    low, high, limit = hertz_to_mel([*front_end.band, NARROW_BAND_HZ])
    n_filters = round((front_end.n_filters + 1) * (limit - low) / (high - low)) - 1
    return replace(
        front_end,
        high_hz=NARROW_BAND_HZ,
        n_filters=max(n_filters, front_end.n_cepstra)
        if front_end.is_cepstral
        else front_end.n_filters,
        warp_high_hz=front_end.warp_high_hz if front_end.warp == 1 else NARROW_BAND_HZ - 500,
        transform=(),
    )


def _synthesize_audio(sample_rate: int) -> tuple[Floats, Floats]:
    """Return noise whose spectral envelope varies like that of speech, and its low band."""
    generator, hop = np.random.default_rng(0), sample_rate // 100
    hertz = np.fft.rfftfreq(2 * hop, 1 / sample_rate)
    terms = np.arange(_N_ENVELOPE_TERMS)
    basis = np.cos(np.pi * np.outer(terms, hertz_to_mel(hertz) / hertz_to_mel(8000)))
    coefficients = generator.standard_normal((_SYNTHETIC_FRAMES, _N_ENVELOPE_TERMS))
    for previous, row in pairwise(coefficients):
        row[:] = _ENVELOPE_MEMORY * previous + np.sqrt(1 - _ENVELOPE_MEMORY**2) * row
    coefficients *= _ENVELOPE_DEVIATION / np.maximum(terms, 1) ** _ENVELOPE_DECAY
    phases = generator.uniform(0, 2 * np.pi, (_SYNTHETIC_FRAMES, len(hertz)))
    spectra = np.exp(coefficients @ basis + 1j * phases) * 2e6 / (hertz + 500) * (hertz > 0)

    def overlap_add(frame_spectra: Floats) -> Floats:
        frames = np.fft.irfft(frame_spectra) * np.sqrt(np.hanning(2 * hop))
        return (frames[1:, :hop] + frames[:-1, hop:]).ravel().astype(np.float32)

    return overlap_add(spectra), overlap_add(spectra * (hertz < 0.95 * NARROW_BAND_HZ))


def _append_ones(features: Floats) -> Floats:
    return np.column_stack([features, np.ones(len(features))])
