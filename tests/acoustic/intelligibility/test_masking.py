from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from asrbridge.acoustic.frontend import compute_features
from asrbridge.acoustic.intelligibility.masking import (
    SNRS,
    MaskingAnalyzer,
    MaskingResult,
    build_static_model,
    usable_noise,
)
from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import Lexicon
from asrbridge.recipes.resources.intelligibility import SAMPLE_RATE, IntelligibilityScorer
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers.tts import synthesise

WORDS = ["please", "sit", "down"]


@pytest.fixture(scope="module")
def scorer():
    with Runner(None, 1) as runner:
        return IntelligibilityScorer.prepare_models(runner)


@pytest.fixture(scope="module")
def aligned_speech(scorer):
    speech = np.pad(synthesise(" ".join(WORDS)), SAMPLE_RATE // 4).astype(np.float64)
    return speech, scorer.loaded.align_speech(speech, WORDS, Lexicon({}))


def generate_white_noise(length):
    return np.random.default_rng(0).normal(0, 1000, length)


def test_equation_9_matches_real_mixtures_scored_by_scipy(scorer, aligned_speech, monkeypatch):
    monkeypatch.setattr(MaskingAnalyzer, "_estimate_mean_shifts", lambda self, cepstra, states: 0)
    (speech, alignment), model = (
        aligned_speech,
        build_static_model(scorer.model_handle.loaded.model),
    )
    noise, (stream,) = generate_white_noise(len(speech)), model.streams
    actual = (
        MaskingAnalyzer(scorer.model_handle.loaded.model)
        .measure_masking(speech, alignment, [noise])
        .log_likelihoods[0]
    )
    phones = [(round(p.start * 100), round(p.end * 100)) for w in alignment.words for p in w.phones]
    speech_span = slice(phones[0][0] * 160, phones[-1][1] * 160)

    def compute_log_likelihood(cepstra, state):
        codebook = model.state_codebooks[state]
        densities = norm.logpdf(cepstra, stream.means[codebook], stream.variances[codebook] ** 0.5)
        return logsumexp(densities.sum(axis=1), b=stream.weights[state])

    for snr in (-100, -5, 20):
        gain = speech[speech_span].std() / noise[speech_span].std() * 10 ** (-snr / 20)
        cepstra = compute_features(speech + gain * noise, model.front_end)
        assert cepstra.shape[1] == 12
        expected = [
            np.mean(
                [compute_log_likelihood(cepstra[t], alignment.states[t]) for t in range(*phone)]
            )
            for phone in phones
        ]
        assert actual[list(SNRS).index(snr)] == pytest.approx(expected, abs=0.05)


def test_curve_is_normalized_capped_and_integrated():
    step = np.where(SNRS > 0, -40.0, -50.0) + 5 * (SNRS == 30) + 5 * (SNRS == 0)
    masking = MaskingResult(step[None, :, None], None, None, None)
    assert masking.curve[[0, -1]].tolist() == [0, 1] and masking.curve.max() == 1
    assert masking.area == pytest.approx(100)


def test_area_is_invariant_to_speech_and_noise_gain(scorer, aligned_speech):
    (speech, alignment), analyzer = (
        aligned_speech,
        MaskingAnalyzer(scorer.model_handle.loaded.model),
    )
    loud = analyzer.measure_masking(speech, alignment, [generate_white_noise(len(speech))])
    soft = analyzer.measure_masking(speech / 50, alignment, [generate_white_noise(len(speech)) * 7])
    assert loud.area == pytest.approx(soft.area, abs=0.01)


def test_score_rises_with_snr_and_for_low_frequency_noise(scorer):
    speech, white = synthesise(" ".join(WORDS)), generate_white_noise(SAMPLE_RATE)
    low_frequency = np.convolve(white, np.hanning(400), "same")

    def score_in_noise(noise, snr):
        return scorer.loaded.score_speech(
            speech, WORDS, usable_noise(noise, SAMPLE_RATE), snr, Lexicon({})
        )

    high_snr, medium_snr, low_snr = (score_in_noise(white, snr) for snr in (15, -3, -15))
    assert high_snr.intelligibility > medium_snr.intelligibility > low_snr.intelligibility
    assert high_snr.area == low_snr.area < score_in_noise(low_frequency, -3).area
    assert score_in_noise(low_frequency, -3).intelligibility > medium_snr.intelligibility


def test_noise_normalization_removes_digital_silence():
    noise = usable_noise(
        np.r_[np.zeros(SAMPLE_RATE), generate_white_noise(SAMPLE_RATE)], SAMPLE_RATE
    )
    assert len(noise) == SAMPLE_RATE and noise.std() == pytest.approx(1)


def test_non_mfcc_model_raises(scorer):
    model = scorer.model_handle.loaded.model
    with pytest.raises(InputError, match="12 plain MFCCs"):
        build_static_model(replace(model, front_end=replace(model.front_end, kind="plp")))
