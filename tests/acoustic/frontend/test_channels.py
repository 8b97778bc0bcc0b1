"""Separate talkers are told from a stereo image, and their crosstalk is found."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from asrbridge.acoustic.frontend.channels import compute_channel_levels, find_talker_spans
from tests import demo

RATE = demo.RATE
SPEECH = demo.read_samples(0, 12).astype(np.float32)
NOISE = np.random.default_rng(0).normal(0, 300, (2, len(SPEECH)))
IS_FIRST_TURN = np.arange(len(SPEECH)) < 4.6 * RATE
FIRST, SECOND = SPEECH * IS_FIRST_TURN, SPEECH * ~IS_FIRST_TURN


def delay_samples(samples, seconds):
    return np.pad(samples, (round(seconds * RATE), 0))[: len(samples)]


def find_spans(*channels):
    blocks = np.array_split(np.column_stack(channels), 7)
    return find_talker_spans(compute_channel_levels(blocks, RATE))


@pytest.mark.parametrize(
    ("gain", "seconds"), [(1, 0), (-1, 0), (0.05, 0), (0.6, 0.0005), (0.6, 0.03), (0.6, 0.4)]
)
def test_copy_of_a_channel_is_one_scene(gain, seconds):
    assert find_spans(SPEECH, gain * delay_samples(SPEECH, seconds)) == {}


def test_slightly_panned_talkers_are_one_scene():
    assert find_spans(FIRST + 0.5 * SECOND, SECOND + 0.5 * FIRST) == {}


@pytest.mark.parametrize("room", ["booth_{}_0_1", "lecture_{}_0_6", "stairway_{}_1_3_90"])
def test_binaural_recording_is_one_scene(data, room):
    paths = (data / f"speech/rir_air/air_binaural_{room.format(ear)}.flac" for ear in (0, 1))
    assert find_spans(*(fftconvolve(SPEECH, soundfile.read(path)[0]) for path in paths)) == {}


def test_speech_over_wide_stereo_music_is_one_scene(data):
    paths = sorted((data / "speech/music").glob("*.flac"))[:2]
    tracks = (soundfile.read(path, frames=len(SPEECH))[0] for path in paths)
    assert find_spans(*(SECOND + 0.2 * SPEECH.std() * m / m.std() for m in tracks)) == {}


@pytest.mark.parametrize("noise_gain", [0, 1])
def test_silent_or_noisy_channel_has_no_talker(noise_gain):
    assert find_spans(noise_gain * NOISE[0], SPEECH) == {1: [(0, 12)]}


@pytest.mark.parametrize("length", [0, 100, RATE])
def test_silence_has_no_talker(length):
    assert find_spans(np.zeros(length), np.zeros(length)) == {}


def test_clean_channels_are_kept_whole():
    assert find_spans(FIRST, SECOND) == {0: [(0, 12)], 1: [(0, 12)]}


def test_simultaneous_talkers_are_separate():
    assert list(find_spans(SPEECH, demo.read_samples(12, 24))) == [0, 1]


@pytest.mark.parametrize(
    ("gain", "seconds", "right_gain", "noise_gain"),
    [(0.03, 0, 1, 0), (0.2, 0, 1, 0), (0.2, 0, 0.1, 0), (0.2, 0.3, 1, 0), (0.2, 0, 1, 0.1)],
)
def test_crosstalk_is_excluded(gain, seconds, right_gain, noise_gain):
    left = FIRST + gain * delay_samples(SECOND, seconds) + noise_gain * NOISE[0]
    right = SECOND + gain * delay_samples(FIRST, seconds) + noise_gain * NOISE[1]
    spans = find_spans(left, right_gain * right)
    assert spans[0] == [pytest.approx((0, 4.6), abs=0.5)]
    assert spans[1] == [pytest.approx((4.6, 12), abs=0.5)]
