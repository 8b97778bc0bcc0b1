"""Simulate broadcasts from speech, music and noise, with a class label for every step."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.signal import butter, fftconvolve, lfilter, resample_poly, sosfilt

from asrbridge.acoustic.diarization.features import (
    SAMPLE_RATE,
    STEP_SAMPLES,
    STEPS_PER_SECOND,
    DiarizationFeatures,
    extract_features,
)
from asrbridge.acoustic.diarization.smoothing import find_true_runs
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.models.diarizer import SOUND_CLASSES

_CLIPS_PER_BROADCAST = 20
_SPEECH_RANGE_DB = 28.0
_MAX_PAUSE_STEPS = 4  # Steps. Shorter pauses are part of speech.
_SPEECH, _NOISY, _OVER_MUSIC, _MUSIC, _NOISE, _SILENCE = range(len(SOUND_CLASSES))


def simulate_telephone_channel(samples: Floats, low_hz: float = 300.0) -> Floats:
    """Band-pass `samples` from `low_hz` to 3600 Hz, and resample through 8 kHz."""
    filtered = sosfilt(butter(4, (low_hz, 3600), "bandpass", fs=SAMPLE_RATE, output="sos"), samples)
    return resample_poly(resample_poly(filtered, 1, 2), 2, 1)[: len(samples)]


class BroadcastSimulator:
    """Generates broadcasts deterministically. Noise is synthetic if `noise` is empty."""

    def __init__(
        self, speech: Sequence[Floats], music: Sequence[Floats], noise: Sequence[Floats]
    ) -> None:
        self._speech, self._music, self._noise = speech, music, noise
        self._rng = np.random.default_rng(0)

    def generate_broadcasts(self, seconds: float) -> Iterator[tuple[DiarizationFeatures, Ints]]:
        """Yield features and per-step indices into `SOUNDS`, for `seconds` in total."""
        while seconds > 0:
            clips = [
                self._generate_clip(n % 10) for n in self._rng.permutation(_CLIPS_PER_BROADCAST)
            ]
            labels = np.concatenate([clip_labels for _, clip_labels in clips])
            yield extract_features(samples for samples, _ in clips), labels
            seconds -= len(labels) / STEPS_PER_SECOND

    def _generate_clip(self, kind: int) -> tuple[Floats, Ints]:
        rng = self._rng
        if kind < 6:
            samples, labels = self._generate_speech((_SPEECH, _NOISY, _OVER_MUSIC)[kind % 3])
        elif kind < 9:
            samples = self._generate_music(int(rng.integers(30, 100)) * STEP_SAMPLES)
            labels = np.full(len(samples) // STEP_SAMPLES, _MUSIC)
        else:
            label = rng.choice([_NOISE, _SILENCE])
            samples = self._generate_noise(int(rng.integers(20, 80)) * STEP_SAMPLES)
            samples *= 1 if label == _NOISE else self._sample_gain(-70, -25)
            labels = np.full(len(samples) // STEP_SAMPLES, label)
        samples = _apply_spectral_tilt(samples, rng.uniform(-0.9, 0.9))
        if rng.random() < 0.15:
            samples = simulate_telephone_channel(samples)
        return np.rint(2000 * self._sample_gain(-12, 4) * samples), labels

    def _generate_speech(self, label: int) -> tuple[Floats, Ints]:
        clean = self._speech[int(self._rng.integers(len(self._speech)))]
        clean = _normalize_power(clean[: len(clean) // STEP_SAMPLES * STEP_SAMPLES])
        powers = np.square(np.diff(clean.reshape(-1, STEP_SAMPLES))).mean(axis=1)
        is_speech = powers > np.quantile(powers, 0.95) / 10 ** (_SPEECH_RANGE_DB / 10)
        is_speech &= powers > min(4 * np.quantile(powers, 0.05), np.quantile(powers, 0.95) / 30)
        for first, end in find_true_runs(~is_speech):
            is_speech[first:end] = (
                first > 0 and end < len(is_speech) and end - first <= _MAX_PAUSE_STEPS
            )
        samples, pause_label = clean, _SILENCE
        if label == _NOISY:
            samples = self._add_reverberation(clean) if self._rng.random() < 0.6 else clean
            samples = samples + self._sample_gain(-30, -5) * self._generate_noise(len(clean))
        elif label == _OVER_MUSIC:
            samples, pause_label = (
                clean + self._sample_gain(-24, -8) * self._generate_music(len(clean)),
                _OVER_MUSIC,
            )
        return samples, np.where(is_speech, label, pause_label)

    def _generate_music(self, length: int) -> Floats:
        return self._sample_excerpt(self._music, length)

    def _generate_noise(self, length: int) -> Floats:
        if self._noise and self._rng.random() < 0.5:
            return self._sample_excerpt(self._noise, length)
        pole = 1 - 10 ** self._rng.uniform(-2.5, 0)
        return _normalize_power(lfilter([1], [1, -pole], self._rng.standard_normal(length)))

    def _sample_excerpt(self, sources: Sequence[Floats], length: int) -> Floats:
        source = sources[int(self._rng.integers(len(sources)))]
        first = self._rng.integers(max(len(source) - length, 0) + 1)
        return _normalize_power(np.resize(source[first : first + length], length))

    def _add_reverberation(self, samples: Floats) -> Floats:
        """Convolve with a direct path and a noise tail that decays by 60 dB."""
        length = round(self._rng.uniform(0.2, 0.9) * SAMPLE_RATE)
        tail = self._rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
        response = np.r_[self._sample_gain(-8, 8), tail / np.linalg.norm(tail)]
        return _normalize_power(fftconvolve(samples, response)[: len(samples)])

    def _sample_gain(self, min_db: float, max_db: float) -> float:
        return 10 ** (self._rng.uniform(min_db, max_db) / 20)


def _apply_spectral_tilt(samples: Floats, slope: float) -> Floats:
    """Apply a first-order spectral tilt, preserving the power."""
    return samples.std() * _normalize_power(lfilter([1, slope], [1], samples))


def _normalize_power(samples: Floats) -> Floats:
    return samples / (samples.std() + 1e-3)
