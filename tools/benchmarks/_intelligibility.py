"""Listening tests with Whisper, for `rephrase`'s benchmark and for training its listener.

Each noise is cut in two. Training and `rephrase` get the first half, and tests play the second.
"""

import hashlib
import re
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from num2words import num2words
from scipy import stats

from asrbridge.core.cache import get_cache_directory
from asrbridge.core.files import atomic_path, numbered_lines
from asrbridge.formats.audio import read_audio
from asrbridge.wrappers import tts
from benchmarks._whisper import RATE, Whisper

PHRASE_DIRECTORY = Path(__file__).with_name("wordings")
VOICES = {"espeak-ng": "en-us", "Piper": "piper:en_US-ljspeech-medium"}
NOISES = ("restaurant", "street", "speech_shaped")
"""The nearest that we have to the paper's airport, car and speech-shaped noise."""

_SPECTRAL_SLOPES = {"white": 0.0, "pink": 0.5, "brown": 1.0}
_TRAINING_NOISES = (
    *NOISES,
    *NOISES,
    "babble_4talker",
    "babble_modulated",
    "train",
    *_SPECTRAL_SLOPES,
)
_TRAINING_VOICES = {
    "en-us": (2800, 1, -7),
    "en-us+f3": (250, 1, -7),
    "piper:en_US-ljspeech-medium": (400, 2, -11),
    "piper:en_US-john-medium": (75, 2, -11),
}
"""How many sentences each says, in how many noises, and the lowest of its 14 SNRs."""
_PADDING_SAMPLES = RATE // 4


class Trial(NamedTuple):
    phrase: str
    voice: str
    noise: str
    snr: float
    take: int
    """Each take meets another stretch of the noise."""
    half: int = 1
    seed_text: str = ""
    """Replaces `phrase` in the seed, so that wordings of one message meet the same noise."""


def read_phrase_sets(name):
    lines = numbered_lines(PHRASE_DIRECTORY / f"{name}.txt")
    return [line.split(" | ") for _, line in lines]


def get_set_snr(index):
    """The sets take turns at -4, -3 and -2 dB."""
    return index % 3 - 4


def generate_training_trials(data):
    """Tatoeba's sentences of 3 to 9 words, in six recorded noises and three synthetic ones."""
    rng = np.random.default_rng(0)
    lines = numbered_lines(data / "text" / "parallel" / "tatoeba.en-fr.tsv.xz")
    english = {line.partition("\t")[0] for _, line in lines}
    simple_sentences = {
        s[:-1].lower() for s in english if re.fullmatch(r"[A-Z][a-z]*( [a-z]+){2,8}\.", s)
    }
    simple_sentences -= {
        phrase
        for name in ("dev", "eval")
        for phrase_set in read_phrase_sets(name)
        for phrase in phrase_set
    }
    sentences = rng.permutation(
        sorted(s for s in simple_sentences if "tom" not in s.split())
    ).tolist()
    for voice_index, (voice, (n_sentences, n_noises, min_snr)) in enumerate(
        _TRAINING_VOICES.items()
    ):
        rng = np.random.default_rng(
            voice_index
        )  # More sentences leave the cached trials as they are.
        for sentence in sentences[voice_index :: len(_TRAINING_VOICES)][:n_sentences]:
            for repetition, noise in enumerate(rng.choice(_TRAINING_NOISES, n_noises).tolist()):
                yield Trial(sentence, voice, noise, min_snr + int(rng.integers(14)), repetition, 0)


@cache
def load_noise_half(data, name, half):
    if name in _SPECTRAL_SLOPES:
        spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=20 * RATE))
        frequencies = np.fft.rfftfreq(20 * RATE, 1 / RATE)
        samples = np.fft.irfft(spectrum / np.maximum(frequencies, 100) ** _SPECTRAL_SLOPES[name])
        samples *= 1000 / samples.std()
    else:
        samples = read_audio(data / "speech" / "noise" / f"{name}.flac", RATE)
    return np.array_split(samples, 2)[half]


@cache
def locate_voices():
    """All fetched at once, so that a missing one stops a run before its long work."""
    return {voice: tts.locate_voice(voice) for voice in _TRAINING_VOICES}


@cache
def synthesize_phrase(phrase, voice):
    speaker = voice if voice == tts.DEFAULT_VOICE else locate_voices()[voice]
    key = hashlib.sha1(f"{voice} {phrase}".encode()).hexdigest()
    path = get_cache_directory() / "listening" / "speech" / f"{key}.npy"
    if not path.exists():
        with atomic_path(path) as partial:
            np.save(partial, tts.synthesise(phrase, speaker).astype(np.int16))
    return np.load(path).astype(np.float32)


def build_stimulus(data, trial):
    """The speech with a quarter of a second on either side, and the noise to add to it."""
    samples, noise = (
        synthesize_phrase(trial.phrase, trial.voice),
        load_noise_half(data, trial.noise, trial.half),
    )
    clean = np.pad(samples, _PADDING_SAMPLES)
    seed = zlib.crc32(f"{trial.seed_text or trial.phrase} {trial.take}".encode())
    start = np.random.default_rng(seed).integers(len(noise))
    masker = noise.take(np.arange(start, start + len(clean)), mode="wrap")
    active_indices = np.flatnonzero(np.abs(samples) > 0.01 * np.abs(samples).max())
    span = slice(_PADDING_SAMPLES + active_indices[0], _PADDING_SAMPLES + active_indices[-1])
    return clean, masker * (clean[span].std() / masker[span].std() * 10 ** (-trial.snr / 20))


def run_listening_test(data, trials, whisper=None):
    """For each word of each trial: is it among those heard, as the paper counts?"""
    texts = (whisper or Whisper()).transcribe(sum(build_stimulus(data, trial)) for trial in trials)
    return [match_words(trial.phrase, text) for trial, text in zip(trials, texts, strict=True)]


def match_words(phrase, text):
    normalized_text = re.sub(
        r"\d{1,9}", lambda number: f" {num2words(int(number[0]))} ", text.lower()
    )
    recognized_words, hits = re.findall(r"[a-z]+(?:'[a-z]+)?", normalized_text), []
    for word in phrase.split():
        hits.append(word in recognized_words)
        if hits[-1]:
            recognized_words.remove(word)
    return np.array(hits)


def format_interval(gains):
    """Format the mean of [set, trial] `gains` in points, with its 95% bootstrap interval."""
    by_set = 100 * gains.mean(axis=1)
    low, high = stats.bootstrap((by_set,), np.mean, method="percentile", rng=0).confidence_interval
    return f"{by_set.mean():+.1f} ({low:+.1f} to {high:+.1f})"
