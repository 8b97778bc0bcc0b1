"""Diarization features: cepstra for speaker models, and measures for speech detection.

Decisions are made for *steps* of a tenth of a second, each of ten frames.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from asrbridge.acoustic.frontend import static_features
from asrbridge.acoustic.frontend.cepstra import compute_mel_cepstra
from asrbridge.acoustic.frontend.mel import compute_filter_corners
from asrbridge.core.arrays import Floats
from asrbridge.core.frontend import KALDI
from asrbridge.core.models.diarizer import N_CEPSTRA

SAMPLE_RATE = 16_000
STEPS_PER_SECOND = 10
N_BANDS = 4

STEP_SAMPLES = SAMPLE_RATE // STEPS_PER_SECOND
_CHUNK_SAMPLES, _MARGIN_SAMPLES = 300 * STEP_SAMPLES, 3 * STEP_SAMPLES
_ENVELOPE = replace(
    KALDI, edges="reflect", kind="melspec", energy=False, n_filters=40, low_hz=60.0, high_hz=7600.0
)
_CEPSTRA = replace(_ENVELOPE, n_cepstra=1 + N_CEPSTRA)
_HARMONICS = replace(
    _ENVELOPE, frame_shift=0.02, frame_length=0.064, n_filters=128, high_hz=3600.0, unit_area=True
)
_BAND_EDGES = (
    3,
    8,
    14,
    21,
    28,
)  # Edges among the envelope's filters. A telephone line passes them all.
_PITCH_CANDIDATES = np.geomspace(65, 400, 64)
_VOICING_THRESHOLD = 0.5
_GLIDE_RANGE = (0.01, 0.15)  # Log pitch change: above a sustained note's, and below a jump.


@dataclass(frozen=True, slots=True)
class DiarizationFeatures:
    """All are float32, and indexed by step first."""

    cepstra: Floats
    """[step, frame, cepstrum], from c1."""
    levels: Floats
    """[step, frame]: decibels in the telephone band."""
    pitches: Floats
    """[step]: log hertz, or 0 where there is no clear pitch."""
    measures: Floats
    """[step, measure]: the levels of `N_BANDS` bands, then how the spectrum and pitch move."""

    def __len__(self) -> int:
        return len(self.levels)


def extract_features(blocks: Iterable[Floats]) -> DiarizationFeatures:
    """Extract features from `blocks` of samples at `SAMPLE_RATE`. The last step is zero-padded."""
    return DiarizationFeatures(*map_chunks(analyze_chunk, blocks))


def map_chunks(
    function: Callable[[Floats], tuple[Floats, ...]], blocks: Iterable[Floats]
) -> list[Floats]:
    """Apply `function` to overlapping chunks of `blocks`, and join each of its per-step outputs."""
    margin = _MARGIN_SAMPLES // STEP_SAMPLES
    outputs = zip(*map(function, _iterate_chunks(blocks)), strict=True)
    return [np.concatenate([part[margin:-margin] for part in parts]) for parts in outputs]


def _iterate_chunks(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yield chunks of whole steps with a margin on each side, independent of the block sizes."""
    buffer = np.zeros(_MARGIN_SAMPLES, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block], dtype=np.float32)
        while len(buffer) >= _CHUNK_SAMPLES + 2 * _MARGIN_SAMPLES:
            yield buffer[: _CHUNK_SAMPLES + 2 * _MARGIN_SAMPLES]
            buffer = buffer[_CHUNK_SAMPLES:]
    yield np.pad(buffer, (0, _MARGIN_SAMPLES + -len(buffer) % STEP_SAMPLES))


def analyze_chunk(samples: Floats) -> tuple[Floats, ...]:
    """Compute the fields of `DiarizationFeatures` for a whole number of steps."""

    def group_by_step(frames: Floats) -> Floats:
        return frames.reshape(len(samples) // STEP_SAMPLES, -1, *frames.shape[1:])

    envelope = static_features(samples, _ENVELOPE)
    harmonics = static_features(samples, _HARMONICS)
    bands = np.add.reduceat(envelope, _BAND_EDGES, axis=1)[:, :-1]
    peaks = normalize_rows(np.sqrt(np.sqrt(harmonics)) @ _build_envelope_removal_matrix())
    strengths = peaks @ _build_pitch_kernels()
    voicing, pitch = strengths.max(axis=1), np.log(_PITCH_CANDIDATES)[strengths.argmax(axis=1)]
    max_voicing_indices = group_by_step(voicing).argmax(axis=1, keepdims=True)
    voiced_pitch = group_by_step(pitch * (voicing > _VOICING_THRESHOLD))
    glide = np.abs(_shift_rows(pitch, 1) - _shift_rows(pitch, -1))
    gliding = voicing * ((glide > _GLIDE_RANGE[0]) & (glide < _GLIDE_RANGE[1]))
    measures = (
        *_compute_band_dynamics(bands),
        *_compute_harmonic_stability(harmonics),
        voicing,
        _compute_lag_similarity(peaks, 2),
        gliding,
    )
    parts = (
        group_by_step(compute_mel_cepstra(envelope, _CEPSTRA)[:, 1:]),
        group_by_step(_power_to_db(bands.sum(axis=1))),
        np.take_along_axis(voiced_pitch, max_voicing_indices, axis=1)[:, 0],
        np.column_stack([group_by_step(measure).mean(axis=1) for measure in measures]),
    )
    return tuple(part.astype(np.float32) for part in parts)


def _compute_band_dynamics(bands: Floats) -> Iterator[Floats]:
    """Yield band levels and their rise, fall and dispersion, which follow syllables in speech."""
    levels = _power_to_db(bands)
    yield from levels.T
    change = _shift_rows(levels, 2) - _shift_rows(levels, -2)
    yield change.mean(axis=1).clip(0)
    yield (-change.mean(axis=1)).clip(0)
    yield change.std(axis=1)


def _compute_harmonic_stability(harmonics: Floats) -> Iterator[Floats]:
    """Yield the stability and contrast of the low and high harmonics, which are high in music."""
    for half in np.split(np.log(harmonics + 1e-3) @ _build_envelope_removal_matrix(), 2, axis=1):
        yield from (_compute_lag_similarity(normalize_rows(half), lag) for lag in (2, 5))
        yield half.std(axis=1)


def _compute_lag_similarity(rows: Floats, lag: int) -> Floats:
    return np.einsum("ij,ij->i", _shift_rows(rows, lag), _shift_rows(rows, -lag))


def _power_to_db(power: Floats) -> Floats:
    return 10 * np.log10(power + 1e-3)


def _shift_rows(rows: Floats, lag: int) -> Floats:
    return rows.take(np.arange(len(rows)) + lag, axis=0, mode="clip")


def normalize_rows(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


@cache
def _build_envelope_removal_matrix() -> Floats:
    """Build the matrix that subtracts a spectrum's envelope, leaving its harmonics."""
    indices = np.arange(_HARMONICS.n_filters)
    smoothing = np.exp(-0.5 * ((indices[:, None] - indices) / 5) ** 2)
    return (np.eye(len(indices)) - smoothing / smoothing.sum(axis=0)).astype(np.float32)


@cache
def _build_pitch_kernels() -> Floats:
    """Build [filter, pitch] kernels, with peaks at harmonics and troughs between, as in SWIPE."""
    hertz = compute_filter_corners(_HARMONICS)[1][:, None]
    harmonic_number = hertz / _PITCH_CANDIDATES
    kernels = (
        np.cos(2 * np.pi * harmonic_number)
        / np.sqrt(harmonic_number)
        * (harmonic_number > 0.3)
        * (harmonic_number < 12.25)
    )
    return normalize_rows(kernels.T @ _build_envelope_removal_matrix()).T.astype(np.float32)
