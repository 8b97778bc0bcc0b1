"""Read the network's training audio. Silero VAD labels the speech that has no turn times."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.ndimage import binary_closing

from asrbridge.formats import registry
from asrbridge.formats.audio import read_audio
from asrbridge.wrappers.silero import detect_speech
from diarizer_network.simulation import FRAME_SAMPLES, RATE, Clip

_MIN_SPEECH_FRAMES, _MAX_PAUSE_FRAMES, _MARGIN_FRAMES = 60, 30, 25
_MIN_NOISE_FRAMES, _MAX_NOISE_CLIPS = 50, 600


def read_speakers(files: Iterable[Iterable[Path]]) -> tuple[list[list[Clip]], list[np.ndarray]]:
    """Return each speaker's trimmed clips, and the loudest trimmed parts: clicks and breaths."""
    speakers, noise = [], []
    for paths in files:
        speakers.append(clips := [])
        for path in paths:
            samples = read_audio(path, RATE)
            samples = samples * 20_000 / (np.abs(samples).max() + 1)
            probabilities = detect_speech(samples, FRAME_SAMPLES)
            if len(frames := np.flatnonzero(probabilities > 0.5)) < _MIN_SPEECH_FRAMES:
                continue
            first = max(frames[0] - _MARGIN_FRAMES, 0)
            end = min(frames[-1] + _MARGIN_FRAMES, len(probabilities))
            head, speech, tail = np.split(samples, [first * FRAME_SAMPLES, end * FRAME_SAMPLES])
            clips.append(Clip(speech, _fill_pauses(probabilities[first:end] > 0.5)))
            for part, values in ((head, probabilities[:first]), (tail, probabilities[end:])):
                if len(values) > _MIN_NOISE_FRAMES and values.max() < 0.3:
                    noise.append(part / speech.std())
    return list(filter(None, speakers)), sorted(noise, key=np.std)[-_MAX_NOISE_CLIPS:]


def read_call_sides(directory: Path, first_index: int) -> list[tuple[int, Clip]]:
    """Return each channel of each call, with its speaker's index, from `first_index`."""
    turns = [
        turn for turn in registry.read(directory / "transcript.stm", "transcript") if turn.words
    ]
    names = sorted({turn.speaker for turn in turns})
    sides = []
    for recording, channel, name in sorted({(t.recording, t.channel, t.speaker) for t in turns}):
        stereo, rate = soundfile.read(directory / f"{recording}.flac", dtype="float32")
        samples = soxr.resample(32768 * stereo[:, "AB".index(channel)], rate, RATE)
        is_speech = np.zeros(len(samples) // FRAME_SAMPLES, bool)
        for turn in turns:
            if (turn.recording, turn.channel) == (recording, channel):
                is_speech[round(100 * turn.start) : round(100 * turn.end)] = True
        sides.append((first_index + names.index(name), Clip(samples, _fill_pauses(is_speech))))
    return sides


def read_excerpts(paths: Iterable[Path]) -> list[np.ndarray]:
    """Return three excerpts of 12 s from each file."""
    return [
        samples[int(fraction * len(samples)) :][: 12 * RATE].copy()
        for samples in (read_audio(path, RATE) for path in paths)
        for fraction in (0.15, 0.4, 0.7)
    ]


def _fill_pauses(is_speech: np.ndarray) -> np.ndarray:
    width = _MAX_PAUSE_FRAMES
    return binary_closing(np.pad(is_speech, width), np.ones(width))[width:-width]
