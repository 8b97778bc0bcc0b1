"""Adaptation from stereo data learns the channel, and not the speaker."""

import numpy as np
import pytest

from asrbridge.acoustic.adaptation.stereo import adapt_to_channel
from asrbridge.acoustic.gmm.sampling import sample_states
from asrbridge.acoustic.gmm.scorer import GmmScorer
from tests.toy_models import make_toy_model


def sample_aligned_frames(model, seed, count=4000):
    rng = np.random.default_rng(seed)
    states = rng.integers(model.n_states, size=count)
    return sample_states(model, states, rng).astype(np.float32), states


@pytest.fixture(params=[False, "phones"], ids=["continuous", "tied"])
def model(request):
    return make_toy_model(widths=(13, 13, 13), tied=request.param)


def test_speaker_offset_without_channel_leaves_model_unchanged(model):
    features, states = sample_aligned_frames(model, 0)
    adapted = adapt_to_channel(model, features + 1, features + 1, states)
    for actual, expected in zip(adapted.streams, model.streams, strict=True):
        for name in ("means", "variances", "weights"):
            np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-4)


def test_channel_is_compensated_for_another_speaker(model):
    def apply_channel(features):
        return 0.7 * features + 0.8

    def compute_error_rate(scored_model, features):
        scores = GmmScorer(scored_model).compute_log_likelihoods(features)
        return np.mean(scores.argmax(axis=1) != test_states)

    features, states = sample_aligned_frames(model, 0)
    test_features, test_states = sample_aligned_frames(model, 1)
    adapted = adapt_to_channel(model, features - 0.3, apply_channel(features - 0.3), states)
    clean, degraded, compensated = (
        compute_error_rate(model, test_features),
        compute_error_rate(model, apply_channel(test_features)),
        compute_error_rate(adapted, apply_channel(test_features)),
    )
    assert compensated - clean < 0.5 * (degraded - clean)
