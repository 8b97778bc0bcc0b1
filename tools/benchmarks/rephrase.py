"""`rephrase` against Whisper, the paper's listeners and those of the confusion corpus.

It needs the extras `piper` and `listening`. ESTOI, from pystoi, is the peer.
"""

import csv
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from pystoi import stoi
from scipy import stats

from asrbridge.acoustic.intelligibility.masking import SNRS, extract_noise_excerpts, usable_noise
from asrbridge.acoustic.intelligibility.prediction import predict_word_probabilities
from asrbridge.core.files import numbered_lines
from asrbridge.core.lexicon import Lexicon
from asrbridge.formats.native import intelligibility as listener_file
from asrbridge.recipes.resources.intelligibility import (
    DATA_DIRECTORY,
    SAMPLE_RATE,
    IntelligibilityScorer,
    LoadedScorer,
)
from asrbridge.recipes.runner import Runner
from benchmarks import Row, time_call
from benchmarks._intelligibility import (
    NOISES,
    VOICES,
    Trial,
    format_interval,
    get_set_snr,
    load_noise_half,
    match_words,
    read_phrase_sets,
    run_listening_test,
    synthesize_phrase,
)
from benchmarks._whisper import Whisper

PREDICTORS = ("listener", "paper", "ESTOI")
TESTS = (("espeak-ng", "base", 4), ("Piper", "base", 2), ("espeak-ng", "small", 2))
"""(voice, Whisper size, repetitions of each phrase in each noise) for each listening test."""
TABLE_1 = {
    "restaurant": {
        "the school for ladies": 0.46,
        "the school for women": 0.50,
        "the school for girls": 0.83,
    },
    "street": {"the very beginning": 0.50, "the starting point": 0.94, "the very first step": 0.92},
    "speech_shaped": {
        "the tough problem": 0.94,
        "the difficult problem": 1.00,
        "the tricky problem": 0.72,
    },
}
"""The fraction of words that the paper's listeners recognized at -4 dB."""
EMPTY_LEXICON = Lexicon({})


def run(data: Path, scratch: Path) -> Iterator[Row]:
    yield benchmark_speed(data)
    evaluate_table_1(data)
    evaluate_confusion_corpus(data)
    for test in TESTS:
        evaluate_phrase_selection(data, "eval", *test)
    evaluate_phrase_selection(data, "dev", *TESTS[0])


def benchmark_speed(data: Path) -> Row:
    phrases = [phrase_set[0] for phrase_set in read_phrase_sets("eval")]
    speech_by_phrase = {
        phrase: synthesize_phrase(phrase, VOICES["espeak-ng"]) for phrase in phrases
    }
    noise = _load_noise(data, NOISES[0])

    def time_scoring(text: str, samples: np.ndarray) -> float:
        return time_call(
            lambda: _load_scorer().score_speech(samples, text.split(), noise, -3, EMPTY_LEXICON)
        ).cpu

    time_scoring(phrases[0], speech_by_phrase[phrases[0]])  # Loads the models.
    our_seconds = [time_scoring(*pair) for pair in speech_by_phrase.items()]
    peer_seconds = time_call(
        lambda: [_compute_mean_estoi(samples, noise, -3) for samples in speech_by_phrase.values()]
    ).cpu
    texts = [" ".join(phrases[:size]) for size in (2, 20)]
    joined = [synthesize_phrase(text, VOICES["espeak-ng"]) for text in texts]
    for text, samples in zip(texts, joined, strict=True):
        _print_result(
            f"{len(samples) / SAMPLE_RATE:.1f} s of speech: {time_scoring(text, samples):.3f} CPU s"
        )
    quality = f"{np.mean(our_seconds):.3f} s a phrase, and {max(our_seconds):.3f} s at most"
    return Row(
        f"Scoring {len(our_seconds)} phrases",
        "pystoi's ESTOI",
        peer_seconds,
        sum(our_seconds),
        quality,
    )


def evaluate_table_1(data: Path) -> None:
    for label, voice in VOICES.items():
        for noise, rates in TABLE_1.items():
            for phrase, rate in rates.items():
                predicted, area, estoi = _score_phrase(data, phrase, voice, noise, -4)
                _print_result(
                    f"{label} | {phrase} | {rate} | {predicted:.3f} | {area:.1f} | {estoi:.3f}"
                )


def evaluate_confusion_corpus(data: Path) -> None:
    """Correlate each measure with human accuracy. A token is a noisy word with ~15 responses."""
    directory, rows, mixtures, targets = data / "speech" / "confusions", [], [], []
    model = listener_file.read_intelligibility_model(DATA_DIRECTORY / "listener.npz")
    for token in csv.DictReader(line for _, line in numbered_lines(directory / "confusions.csv")):
        channels, rate = soundfile.read(directory / "audio" / f"T_{token['ID']}.flac")
        assert rate == SAMPLE_RATE
        (clean, masker), word, snr = 32768 * channels.T, token["Target"], float(token["SNR"])
        if word not in _load_scorer().lexicon:
            continue
        alignment = _load_scorer().align_speech(clean, [word], EMPTY_LEXICON)
        masking, features = _load_scorer().extract_features(clean, alignment, [masker], snr)
        listener_accuracy = np.mean([response == word for response in token["Raw"].split("|")])
        probability, estoi = (
            predict_word_probabilities(model, features)[0],
            _compute_estoi(clean, masker),
        )
        rows.append(
            (
                listener_accuracy,
                probability,
                masking.area,
                np.interp(snr, SNRS, masking.curve),
                estoi,
            )
        )
        mixtures.append(clean + masker)
        targets.append(word)
    hits = [
        match_words(*pair)[0] for pair in zip(targets, Whisper().transcribe(mixtures), strict=True)
    ]
    human_rate, *measures = np.column_stack([rows, hits]).T
    names = "listener", "area", "curve at the token's SNR", "ESTOI", "Whisper itself"
    _print_result(f"{len(human_rate)} tokens, of which people got {human_rate.mean():.0%}")
    for name, measure in zip(names, measures, strict=True):
        correlation = stats.pearsonr(measure, human_rate)
        low, high = correlation.confidence_interval()
        _print_result(f"  {name}: r = {correlation.statistic:.2f} ({low:.2f} to {high:.2f})")


def evaluate_phrase_selection(data: Path, split: str, label: str, size: str, n_takes: int) -> None:
    """Select one of 3 phrases per set and noise with each predictor. Intervals resample sets."""
    voice, sets = VOICES[label], read_phrase_sets(split)
    cases = [
        (phrase, voice, noise, get_set_snr(index))
        for index, entries in enumerate(sets)
        for noise, phrase in product(NOISES, entries)
    ]
    trials = [Trial(*case, take) for case in cases for take in range(n_takes)]
    shape = len(sets), len(NOISES), 3, -1
    word_results = run_listening_test(data, trials, Whisper(size))
    rates = np.reshape([hits.mean() for hits in word_results], shape)
    scores = np.reshape([_score_phrase(data, *case) for case in cases], shape)
    accuracy = rates.mean(axis=3)
    is_best = np.isclose(accuracy, accuracy.max(axis=2, keepdims=True))

    def select_by_argmax(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, keys.argmax(axis=2)[..., None], axis=2)[..., 0]

    accuracies = {
        name: select_by_argmax(accuracy, scores[..., n]) for n, name in enumerate(PREDICTORS)
    }
    _print_result(f"{label}, Whisper {size}, {len(sets)} sets, {n_takes} takes")
    _print_result(f"  random: {accuracy.mean():.1%} of words, the best in {is_best.mean():.0%}")
    for n, (name, entries) in enumerate(accuracies.items()):
        gains, hits = entries - accuracy.mean(axis=2), select_by_argmax(is_best, scores[..., n])
        _print_result(
            f"  {name}: {entries.mean():.1%}, the best in {hits.mean():.0%}; "
            f"over random {format_interval(gains)}, "
            f"by noise {np.round(100 * gains.mean(axis=0), 1)}"
        )
    gains = accuracies["listener"] - accuracies["ESTOI"]
    _print_result(f"  listener over ESTOI: {format_interval(gains)}")
    _print_result(f"  always the best: {accuracy.max(axis=2).mean():.1%}")
    if n_takes > 1:
        first, second = (half.mean(axis=3) for half in np.array_split(rates, 2, axis=3))
        is_consistent = select_by_argmax(
            np.isclose(second, second.max(axis=2, keepdims=True)), first
        )
        _print_result(
            f"  the best of half the takes is the best of the others in {is_consistent.mean():.0%}"
        )


@cache
def _score_phrase(data: Path, phrase: str, voice: str, noise: str, snr: float) -> tuple[float, ...]:
    """Return one score for each of `PREDICTORS`."""
    samples, masker = synthesize_phrase(phrase, voice), _load_noise(data, noise)
    scores = _load_scorer().score_speech(samples, phrase.split(), masker, snr, EMPTY_LEXICON)
    return scores.intelligibility, scores.area, _compute_mean_estoi(samples, masker, snr)


def _compute_mean_estoi(samples: np.ndarray, noise: np.ndarray, snr: float) -> float:
    """Return the mean ESTOI over the noise excerpts that asrbridge's scorer uses."""
    active_indices = np.flatnonzero(np.abs(samples) > 0.01 * np.abs(samples).max())
    level = samples[active_indices[0] : active_indices[-1]].std() * 10 ** (-snr / 20)
    excerpts = extract_noise_excerpts(noise, len(samples))
    return float(
        np.mean([_compute_estoi(samples, excerpt * level / excerpt.std()) for excerpt in excerpts])
    )


def _compute_estoi(clean: np.ndarray, masker: np.ndarray) -> float:
    """Return ESTOI, repeating the signals if they have less than the 0.4 s of speech it needs."""
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            return stoi(clean, clean + masker, SAMPLE_RATE, extended=True)
    except RuntimeWarning:
        return _compute_estoi(np.tile(clean, 2), np.tile(masker, 2))


@cache
def _load_noise(data: Path, name: str) -> np.ndarray:
    return usable_noise(load_noise_half(data, name, 0), SAMPLE_RATE)


@cache
def _load_scorer() -> LoadedScorer:
    with Runner(None, 1) as runner:
        return IntelligibilityScorer.prepare_models(runner).loaded


def _print_result(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
