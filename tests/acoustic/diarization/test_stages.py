"""The stages of diarization, on synthetic features."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from asrbridge.acoustic.diarization import bic, mixtures, network, pipeline
from asrbridge.acoustic.diarization.features import SAMPLE_RATE, extract_features
from asrbridge.acoustic.diarization.smoothing import decode_labels
from asrbridge.formats.native.diarizer import read_network
from asrbridge.recipes.diarize.pipeline import choose_diarizer, read_diarizer
from tests import demo


def test_viterbi_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    for _ in range(10):
        scores, penalties = rng.normal(0, 2, (6, 3)), rng.uniform(0, 3, 6)
        paths = np.array(list(product(range(3), repeat=6)))
        totals = scores[np.arange(6), paths].sum(axis=1) - (np.diff(paths) != 0) @ penalties[1:]
        assert decode_labels(scores, penalties).tolist() == paths[totals.argmax()].tolist()


def test_bic_separates_sources_that_differ_only_in_correlation():
    rng = np.random.default_rng(0)
    rotations = [np.linalg.qr(rng.normal(size=(8, 8)))[0] for _ in range(2)]
    mixing = [np.geomspace(1, 8, 8)[:, None] * rotation for rotation in rotations]
    mixing = [10 * matrix / np.linalg.norm(matrix, axis=0) for matrix in mixing]
    frames = np.concatenate([rng.normal(size=(50, 10, 8)) @ mixing[n] for n in (0, 1, 0)])
    starts, moments = bic.split_at_changes(frames, np.ones((150, 10), bool))
    assert starts == [0, 50, 100]
    sums = np.full((3, 65), 50.0)
    assert bic.cluster_segments(moments, sums, 1).tolist() == [0, 1, 0]
    assert bic.cluster_segments(moments, sums, 3).tolist() == [0, 1, 2]
    sums[2, 1:] *= -1
    assert bic.cluster_segments(moments, sums, 1).tolist() == [0, 1, 2]


def test_trained_mixture_recovers_components_and_matches_scipy():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal((-4, 0), 1, (3000, 2)), rng.normal((4, 9), 2, (1000, 2))]
    fitted = mixtures.train_mixtures([rows], 2)
    (weights,), (means,), (variances,) = fitted
    assert sorted(weights) == pytest.approx([0.25, 0.75], abs=0.02)
    assert means[weights.argmin()] == pytest.approx([4, 9], abs=0.2)
    parts = zip(weights, means, variances, strict=True)
    densities = sum(w * multivariate_normal(m, np.diag(v)).pdf(rows) for w, m, v in parts)
    assert mixtures.score_mixtures(fitted, rows)[:, 0] == pytest.approx(np.log(densities), abs=1e-3)


@pytest.mark.parametrize("pitch", [90, 140, 260])
def test_features_track_pitch_independently_of_block_size(pitch):
    time = np.arange(round(31.25 * SAMPLE_RATE)) / SAMPLE_RATE
    sawtooth = 3000 * (time * pitch % 1 - 0.5)
    single_block, multi_block = (
        extract_features([sawtooth]),
        extract_features(np.array_split(sawtooth, 7)),
    )
    assert len(single_block) == 313
    assert np.array_equal(single_block.cepstra, multi_block.cepstra)
    assert np.exp(single_block.pitches[1:-2]) == pytest.approx(pitch, rel=0.03)


def test_network_outputs_do_not_depend_on_chunk_boundaries():
    samples = demo.read_samples(0, 32).astype(np.float32)
    _, activity = network.analyze_recording(np.array_split(samples, 5), read_network())
    embeddings, encodings = network.encode_steps(samples, read_network())
    speech = network.compute_activity_logits(encodings, read_network())[:, 0]
    assert activity.embeddings[5:-5] == pytest.approx(embeddings[5:-5], abs=1e-2)
    assert activity.speech[50:-50] == pytest.approx(speech[50:-50], abs=1e-2)


@pytest.mark.parametrize(
    ("for_decoding", "expected"),
    [
        (False, [(0, 6, 0), (5, 9, 1), (9, 12, 0)]),
        (True, [(0, 6, 0), (6, 9, 1), (9, 12, 0)]),
    ],
)
def test_overlap_is_assigned_to_both_speakers_except_for_decoding(for_decoding, expected):
    rng, steps = np.random.default_rng(0), np.arange(120)
    noise = rng.normal(0, 1000, (12, SAMPLE_RATE))
    noise[6:9] = np.diff(noise[6:9], prepend=0)
    features = extract_features(noise)
    labels = ((steps >= 60) & (steps < 90)).astype(int)
    overlap = np.where((steps >= 50) & (steps < 60), 1.0, -9.0)
    embeddings = rng.normal(size=(2, 64))[labels]
    activity = network.Activity(np.full(120, 20.0), 5 * overlap, np.full(120, -9.0), embeddings)
    model = read_diarizer(choose_diarizer(None))
    turns = pipeline.find_turns(features, activity, model, steps >= 0, 2, for_decoding)
    assert [(turn.start, turn.end, turn.speaker) for turn in turns] == expected
