"""Narrow-band speech is detected, and a derived model fits it."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from asrbridge.acoustic.frontend.bandwidth import (
    compute_band_energies,
    derive_narrow_band_model,
    is_narrow_band,
)
from asrbridge.acoustic.frontend.pipeline import compute_features
from asrbridge.acoustic.gmm.scorer import GmmScorer
from asrbridge.core.frontend import HTK, KALDI, SPHINX
from asrbridge.formats import registry
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path
from tests import demo
from tests.toy_models import make_toy_model

WIDE = demo.read_samples(0, 10).astype(np.float32)
NARROW = soxr.resample(soxr.resample(WIDE, 16000, 8000), 8000, 16000).round()
HISS = np.random.default_rng(0).normal(0, 100, len(WIDE))
WITH_DELTAS = {"mean_normalisation": "utterance", "delta_windows": (2, 2)}
LDA = tuple(map(tuple, np.random.default_rng(0).normal(size=(39, 65)).tolist()))


@pytest.mark.parametrize("gain", [1, 0.01])
@pytest.mark.parametrize("noise_gain", [0, 1])
def test_band_is_detected_at_any_level_and_under_hiss(gain, noise_gain):
    assert not is_narrow_band(compute_band_energies(gain * (WIDE + noise_gain * HISS)))
    assert is_narrow_band(compute_band_energies(gain * (NARROW + noise_gain * HISS)))


def test_derived_model_finds_the_states_of_wide_band_speech():
    model = registry.read(get_bundled_model_path("en-us"), "model")

    def score_frames(model, samples):
        features = compute_features(samples, model.front_end)[::5]
        return GmmScorer(model).compute_log_likelihoods(features)

    def compute_mean_loss(scores):
        return (scores.max(axis=1) - scores[np.arange(len(scores)), states]).mean()

    states = score_frames(model, WIDE).argmax(axis=1)
    derived_loss = compute_mean_loss(score_frames(derive_narrow_band_model(model), NARROW))
    assert derived_loss < 0.6 * compute_mean_loss(score_frames(model, NARROW))


@pytest.mark.parametrize(
    "front_end",
    [
        SPHINX,
        replace(HTK, c0=True, **WITH_DELTAS),
        replace(HTK, kind="plp", energy=True, **WITH_DELTAS),
        replace(KALDI, mean_normalisation="utterance", splice=(2, 2), transform=LDA),
    ],
    ids=["sphinx", "htk-mfcc", "htk-plp", "kaldi-lda"],
)
def test_projected_means_predict_narrow_band_features(front_end):
    model = make_toy_model(front_end=front_end)
    wide = compute_features(WIDE, front_end)
    model = replace(model, streams=(replace(model.streams[0], means=wide[None]),))
    derived = derive_narrow_band_model(model)
    narrow = compute_features(NARROW, derived.front_end)
    relative_errors = (derived.streams[0].means[0] - narrow).var(axis=0) / narrow.var(axis=0)
    assert derived.front_end.band[1] == 4000
    assert np.median(relative_errors) < 0.15


def test_narrow_band_model_is_unchanged():
    model = make_toy_model(front_end=replace(SPHINX, sample_rate=8000, high_hz=3500.0))
    assert derive_narrow_band_model(model) is model
