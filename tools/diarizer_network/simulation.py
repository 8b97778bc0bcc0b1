"""Simulate labeled conversations from single-speaker clips, music and noise.

Tracks are mixed as spectra, where resampling, equalization and reverberation cost one FFT in all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import istft, lfilter, stft

RATE, FRAME_SAMPLES = 16_000, 160
N_STEPS, MAX_SPEAKERS = 120, 4
N_SAMPLES = N_STEPS * RATE // 10
SPEEDS = (0.9, 1.0, 1.1)
"""Each speed of a speaker is a class of its own."""
_N_BINS = N_SAMPLES // 2 + 1
_HERTZ = np.linspace(0, RATE / 2, 751)


class Clip(NamedTuple):
    samples: np.ndarray
    is_speech: np.ndarray
    """One label for every `FRAME_SAMPLES`."""


class Scene(NamedTuple):
    samples: np.ndarray
    activity: np.ndarray
    """[speaker, step]: the fraction of the step in which the speaker talks."""
    classes: np.ndarray
    """[speaker]: the index of the speaker and speed, or -1 for an unused row."""
    has_music: np.ndarray


class ConversationSimulator:
    """`speakers` holds each speaker's clips, and `call_sides` (speaker index, whole channel)."""

    def __init__(
        self,
        speakers: Sequence[Sequence[Clip]],
        call_sides: Sequence[tuple[int, Clip]],
        music: Sequence[np.ndarray],
        noise: Sequence[np.ndarray],
        bank_size: int = 300,
    ) -> None:
        self.rng = np.random.default_rng(0)
        self._speakers, self._call_sides = speakers, call_sides
        self._music, self._noise = music, noise
        weights = np.sqrt([sum(len(clip.samples) for clip in clips) for clips in speakers])
        self._speaker_weights = weights / weights.sum()
        self._rooms = [self._generate_room() for _ in range(bank_size)]
        self._vocals = [self._generate_vocals() for _ in range(bank_size)]
        self._white = self.rng.standard_normal(20 * N_SAMPLES, np.float32)

    def generate_scene(self) -> Scene:
        rng = self.rng
        is_call = bool(self._call_sides) and rng.random() < 0.12
        interlude = self._sample_span() if not is_call and rng.random() < 0.2 else (0, 0)
        tracks = self._sample_call_sides() if is_call else self._generate_tracks(interlude)
        activity, classes = np.zeros((MAX_SPEAKERS, N_STEPS), "f4"), np.full(MAX_SPEAKERS, -1)
        spectrum = np.zeros(_N_BINS, np.complex64)
        has_shared_channel, is_reverberant = rng.random(2) < (0.45, 0.1 if is_call else 0.35)
        for row, (label, track) in enumerate(tracks):
            frames = np.linspace(0, len(track.is_speech), 10 * N_STEPS, endpoint=False).astype(int)
            activity[row], classes[row] = track.is_speech[frames].reshape(-1, 10).mean(1), label
            part = _compute_spectrum(track.samples)
            part *= self._sample_response(*((1.5, 0) if has_shared_channel else (5, 0.25)))
            if is_reverberant or (not has_shared_channel and rng.random() < 0.15):
                part *= self._choose(self._rooms)
            level = self._sample_gain(-6, 6) * activity[row].mean() ** 0.5
            spectrum += _normalize_spectrum(part) * level
        has_music = np.zeros(N_STEPS, "f4")
        if interlude[1] or rng.random() < 0.12:
            first, end = interlude if interlude[1] else self._sample_span()
            has_music[first:end] = 1
            gain = self._sample_gain(*((-15, 6) if interlude[1] else (-24, -3)))
            spectrum += gain * self._generate_music(first, end, bool(interlude[1]))
        spectrum += self._generate_background()
        spectrum *= self._sample_response(4, 0.5)
        samples = irfft(_normalize_spectrum(spectrum))
        return Scene(
            self._apply_recorder(samples, bool(activity.any())), activity, classes, has_music
        )

    def _generate_tracks(self, interlude: tuple[int, int]) -> list[tuple[int, Clip]]:
        """Alternate turns with pauses and overlaps. No one talks in the `interlude` steps."""
        rng = self.rng
        n_speakers = rng.choice(5, p=(0.04, 0.1, 0.41, 0.3, 0.15))
        speakers = rng.choice(len(self._speakers), n_speakers, False, self._speaker_weights)
        speeds = rng.integers(len(SPEEDS), size=n_speakers)
        if n_speakers > 1 and rng.random() < 0.2:  # Two voices with one microphone.
            speakers[1], speeds[1] = speakers[0], (speeds[0] + rng.integers(1, 3)) % 3
        lengths = [round(10 * N_STEPS * SPEEDS[speed]) for speed in speeds]
        tracks = [Clip(np.zeros(n * FRAME_SAMPLES, "f4"), np.zeros(n, bool)) for n in lengths]
        ends, row, time = np.zeros(n_speakers), 0, rng.exponential(0.7)
        pause_scale, overlap_probability = rng.choice([0.2, 0.5, 1.5]), rng.choice([0, 0.25, 0.5])
        while n_speakers and time < N_STEPS / 10 - 0.5:
            row = (row + rng.integers(1, max(n_speakers, 2)) * (rng.random() < 0.85)) % n_speakers
            start, frame_rate = max(time, ends[row]), 100 * SPEEDS[speeds[row]]
            if interlude[0] - 3 < 10 * start < interlude[1]:
                start = interlude[1] / 10
            limit = interlude[0] if 10 * start < interlude[0] else N_STEPS
            first, max_frames = int(start * frame_rate), int((limit / 10 - start) * frame_rate)
            if max_frames < 20:
                break
            turn = self._sample_turn(self._choose(self._speakers[speakers[row]]), max_frames)
            tracks[row].samples[first * FRAME_SAMPLES :][: len(turn.samples)] = turn.samples
            tracks[row].is_speech[first:][: len(turn.is_speech)] = turn.is_speech
            ends[row] = start + len(turn.is_speech) / frame_rate
            time = ends.max() + rng.exponential(pause_scale)
            if rng.random() < overlap_probability:
                time = rng.uniform(max(start, ends.max() - 3), ends.max())
        return list(zip(speakers * len(SPEEDS) + speeds, tracks, strict=True))

    def _sample_turn(self, clip: Clip, max_frames: int) -> Clip:
        rng = self.rng
        length = min(int(np.exp(rng.uniform(3.6, 6.3))), max_frames, len(clip.is_speech))
        last = len(clip.is_speech) - length
        first = rng.choice([0, last, *rng.integers(last + 1, size=2)])
        samples = clip.samples[first * FRAME_SAMPLES :][: length * FRAME_SAMPLES].astype("f4")
        samples[1:] += rng.normal(0, 0.15) * samples[:-1]
        fade = np.linspace(0, 1, 4 * FRAME_SAMPLES)
        samples[: len(fade)] *= fade
        samples[-len(fade) :] *= fade[::-1]
        gain = self._sample_gain(-4, 4) / (clip.samples[::7].std() + 1e-6)
        return Clip(samples * gain, clip.is_speech[first : first + length])

    def _sample_call_sides(self) -> list[tuple[int, Clip]]:
        """Pair excerpts of two real channels, with their pauses and line noise."""
        tracks = []
        for speaker, side in dict(self._choose(self._call_sides) for _ in range(2)).items():
            speed = self.rng.integers(len(SPEEDS))
            length = round(10 * N_STEPS * SPEEDS[speed])
            for _ in range(5):  # Levels are set relative to speech, so there must be some.
                first = self.rng.integers(len(side.is_speech) - length)
                if side.is_speech[first : first + length].sum() > 50:
                    break
            samples = side.samples[first * FRAME_SAMPLES :][: length * FRAME_SAMPLES].astype("f4")
            excerpt = Clip(samples, side.is_speech[first : first + length])
            tracks.append((speaker * len(SPEEDS) + speed, excerpt))
        return tracks

    def _generate_music(self, first: int, end: int, allow_vocals: bool) -> np.ndarray:
        length = round(N_SAMPLES * self.rng.choice([0.6, 0.8, 0.9, 1, 1.2, 1.5]))
        samples = self._sample_excerpt(self._music, length)
        if self.rng.random() < 0.2:
            samples += self._sample_excerpt(self._music, length)
        if allow_vocals and self.rng.random() < 0.4:
            samples += self._sample_gain(-6, 8) * self._sample_excerpt(self._vocals, length)
        samples[: length * first // N_STEPS] = samples[length * end // N_STEPS :] = 0
        spectrum = _compute_spectrum(samples) * self._sample_response(5, 0)
        return _normalize_spectrum(spectrum) * ((end - first) / N_STEPS) ** 0.5

    def _generate_background(self) -> np.ndarray:
        """Generate the spectrum of stationary noise, recorded noise and isolated events."""
        rng = self.rng
        samples = np.zeros(N_SAMPLES, "f4")
        if rng.random() < 0.4:
            first, end = (step * RATE // 10 for step in self._sample_span())
            excerpt = self._sample_excerpt(self._noise, end - first)
            samples[first:end] = self._sample_gain(-35, -6) * excerpt
        for _ in range(rng.poisson(rng.choice([0.3, 4]))):
            event = self._generate_event(int(RATE * np.exp(rng.uniform(-3, 1))))
            first = rng.integers(N_SAMPLES - len(event))
            samples[first : first + len(event)] += self._sample_gain(-30, 2) * event
        spectrum = rfft(samples) * self._sample_response(4, 0)
        if rng.random() < 0.3:
            spectrum *= self._choose(self._rooms)
        if rng.random() < 0.75:
            slope = np.arange(300, 300 + _N_BINS, dtype="f4") ** -rng.uniform(0, 1.3)
            noise = self._sample_excerpt([self._white], 2 * _N_BINS).view(np.complex64) * slope
            noise *= self._sample_response(5, 0)
            spectrum += self._sample_gain(-45, -6) * _normalize_spectrum(noise)
        return spectrum

    def _generate_event(self, length: int) -> np.ndarray:
        """Generate a recorded noise, a tone, or a burst of resonant noise such as a breath."""
        rng, time = self.rng, np.arange(length, dtype="f4") / RATE
        kind = rng.random()
        if kind < 0.6:
            event = self._sample_excerpt(self._noise, length)
        elif kind < 0.72:
            event = np.sin(2 * np.pi * rng.uniform(200, 2000, (rng.integers(1, 4), 1)) * time).sum(
                0
            )
        else:
            event = self._sample_excerpt([self._white], length)
            for angle in rng.uniform(0, 2, 2):
                event = lfilter(
                    [1], np.poly(rng.uniform(0.7, 0.98) * np.exp([1j * angle, -1j * angle])), event
                )
        envelope = self._choose([1, np.hanning(length), np.geomspace(1, 0.01, length)])
        return event * envelope / (event.std() + 1e-6)

    def _generate_room(self) -> np.ndarray:
        length = round(self.rng.uniform(0.15, 0.9) * RATE)
        tail = self.rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
        tail = lfilter([1], [1, -self.rng.uniform(0, 0.6)], tail)
        response = np.r_[self._sample_gain(-6, 14), tail / np.linalg.norm(tail)]
        return rfft((response / np.linalg.norm(response)).astype("f4"), N_SAMPLES)

    def _generate_vocals(self) -> np.ndarray:
        """Imitate singing: a melody with vibrato, under the spectral envelope of slowed speech."""
        rng, time = self.rng, np.arange(N_SAMPLES) / RATE
        notes = np.repeat(rng.integers(0, 10, 80), rng.integers(15, 70, 80))[: 10 * N_STEPS]
        semitones = np.repeat(gaussian_filter1d(notes * 1.0, rng.uniform(1, 4)), FRAME_SAMPLES)
        semitones += rng.uniform(0, 0.6) * np.sin(2 * np.pi * rng.uniform(4.5, 7) * time)
        phase = np.cumsum(rng.uniform(110, 330) * 2 ** (semitones / 12)) / RATE
        source = stft(np.diff(phase % 1, prepend=0), nperseg=512)[2]
        speech = self._choose(self._choose(self._speakers)).samples.astype("f4")
        envelope = gaussian_filter1d(np.abs(stft(speech, nperseg=512)[2]), 4, axis=0)
        frames = (np.arange(source.shape[1]) / rng.uniform(1.3, 3)).astype(int)
        return istft(source * envelope.take(frames, axis=1, mode="wrap"))[1].astype("f4")

    def _apply_recorder(self, samples: np.ndarray, has_speech: bool) -> np.ndarray:
        """Apply gain, and sometimes clipping or mu-law quantization noise."""
        if self.rng.random() < 0.1:
            samples = np.tanh(samples / (limit := self.rng.uniform(2, 6))) * limit
        if self.rng.random() < 0.15:
            samples = samples * (1 + 0.015 * self._sample_excerpt([self._white], N_SAMPLES))
        return (samples * 1000 * self._sample_gain(-30 if has_speech else -55, 16)).astype("f4")

    def _sample_response(self, deviation_db: float, telephone_probability: float) -> np.ndarray:
        """Sample a smooth equalizer's gain for each bin, and sometimes a telephone band."""
        rng = self.rng
        knots = np.linspace(0, RATE**0.5, rng.integers(4, 16)) ** 2 / 2
        gains = 10 ** (np.interp(_HERTZ, knots, rng.normal(0, deviation_db, len(knots))) / 20)
        if rng.random() < telephone_probability:
            gains /= np.sqrt(1 + (rng.uniform(20, 350) / (_HERTZ + 1)) ** rng.uniform(3, 10))
            gains *= np.interp(_HERTZ, (rng.uniform(3200, 3900), 4000), (1, 0)) ** 2
        return np.repeat(gains.astype("f4"), 128)[:_N_BINS]

    def _sample_excerpt(self, sources: Sequence[np.ndarray], length: int) -> np.ndarray:
        source = self._choose(sources)
        first = self.rng.integers(max(len(source) - length, 0) + 1)
        excerpt = np.resize(source[first : first + length], length).astype("f4")
        return excerpt / (excerpt.std() + 1e-6)

    def _sample_span(self) -> tuple[int, int]:
        length = self.rng.integers(20, 3 * N_STEPS // 2)
        first = self.rng.integers(20 - length, N_STEPS - 20)
        return max(first, 0), min(first + length, N_STEPS)

    def _sample_gain(self, min_db: float, max_db: float) -> float:
        return 10 ** (self.rng.uniform(min_db, max_db) / 20)

    def _choose[T](self, items: Sequence[T]) -> T:
        return items[self.rng.integers(len(items))]


def _compute_spectrum(samples: np.ndarray) -> np.ndarray:
    """Compute the spectrum of `samples` played in the time of `N_SAMPLES`."""
    spectrum = rfft(samples)[:_N_BINS]
    return np.pad(spectrum, (0, _N_BINS - len(spectrum)))


def _normalize_spectrum(spectrum: np.ndarray) -> np.ndarray:
    """Scale `spectrum` so that its signal has unit power."""
    return spectrum * float(N_SAMPLES / (2**0.5 * np.linalg.norm(spectrum) + 1e-6))
