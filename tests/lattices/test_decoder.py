"""LM rescoring, checked against exhaustive path enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrbridge.core.lattice import Lattice
from asrbridge.lattices.consensus import consensus
from asrbridge.lattices.decoder import Decoder, rescore, rescore_with_mixture
from asrbridge.lattices.oracle import oracle
from asrbridge.lattices.paths import best_path, n_best
from asrbridge.lattices.scores import prune
from asrbridge.ngram.kneser_ney import build
from asrbridge.ngram.query import score_words
from tests.lattice_cases import (
    get_path_words,
    lattices,
    make_random_lattice,
    rank_word_sequences,
)
from tests.lattices.assertions import assert_paths_equal

TEXT = ["a b a été", "b b 'em a", "été a b a b", "a 'em b été a", "b a b a été"]


@pytest.fixture(scope="module")
def lm():
    return build(TEXT, order=4)


@given(lattices)
def test_rescore_assigns_exact_lm_probabilities(lm, lattice):
    non_lm_scores = replace(lattice, language=0 * lattice.language).compute_scores()
    expected = rank_word_sequences(
        lattice,
        lambda arcs: (
            non_lm_scores[arcs].sum() + 8 * score_words(lm, get_path_words(lattice, arcs)).sum()
        ),
    )
    assert_paths_equal(n_best(rescore(lattice, lm, beam=1000), 8), expected[:8])


@given(lattices)
def test_mixture_rescoring_interpolates_word_probabilities(lm, lattice):
    models = lm, build(["a x=y b", "b a"], order=2)  # Each has a word that the other lacks.
    non_lm_scores = replace(lattice, language=0 * lattice.language).compute_scores()

    def score_path(arcs):
        words = get_path_words(lattice, arcs)
        probs = np.array([np.exp(score_words(model, words)) for model in models])
        probs[:, :-1] *= [[word in model for word in words] for model in models]
        if words and get_path_words(lattice, arcs[-1:]):  # The last arc includes `</s>`.
            probs = np.c_[probs[:, :-2], probs[:, -2] * probs[:, -1]]
        return non_lm_scores[arcs].sum() + 8 * np.log([0.8, 0.2] @ probs).sum()

    result = rescore_with_mixture(lattice, models, (0.8, 0.2), beam=1000, max_tokens=1000)
    assert_paths_equal(n_best(result, 4), rank_word_sequences(lattice, score_path)[:4])


@given(lattices)
def test_rescore_replaces_only_old_lm_contribution(lm, lattice):
    old_lm = build(TEXT[:2], order=2)

    def score_path(arcs):
        new_score, old_score = (
            score_words(model, get_path_words(lattice, arcs)).sum() for model in (lm, old_lm)
        )
        return lattice.compute_scores()[arcs].sum() + 8 * (new_score - old_score)

    result = rescore(lattice, lm, beam=1000, old_lm=old_lm)
    assert_paths_equal(n_best(result, 4), rank_word_sequences(lattice, score_path)[:4])


@given(st.integers(0, 999))
def test_decoder_adds_lm_scores_to_arc_scores(lm, seed):
    lattice = make_random_lattice(seed, words=("a", "b", "unseen"))
    scores = np.random.default_rng(seed).normal(size=lattice.n_arcs)
    expected = rank_word_sequences(
        lattice,
        lambda arcs: scores[arcs].sum() + 2 * score_words(lm, get_path_words(lattice, arcs)).sum(),
    )
    paths = Decoder(lm).search(lattice, scores, 2.0, n=5)
    assert_paths_equal(paths, expected[:5])
    assert paths[0].score == pytest.approx(scores[paths[0].arcs].sum() + 2 * paths[0].language)


def test_max_tokens_bounds_copies_per_node(lm):
    lattice = make_random_lattice(1, n_nodes=40, n_extra=200)
    unlimited, limited = (
        Decoder(lm, max_tokens=n).expand(lattice, lattice.acoustic, 1) for n in (99, 3)
    )
    assert unlimited.copy_counts.max() > limited.copy_counts.max() == 3
    assert limited.copy_counts.min() == 1


def test_empty_lattice_yields_no_words(lm):
    empty = Lattice.from_arcs((), [0.0], [], [], [])
    assert best_path(rescore(prune(empty), lm)).words == consensus(empty) == ()
    assert len(n_best(empty, 3)) == 1
    assert oracle(empty, ["a"])[1] == 1
