import numpy as np
import pytest

from asrbridge.core.lexicon import Pronunciation
from asrbridge.language.collisions import Collision
from asrbridge.language.variant_selection import VariantEvidence, compute_priors, select_variants
from asrbridge.language.variants import Reason

PRIORS = 0.7, 0.2, 0.1
NONE = False, False, False


def select(occurrences, collisions=(0, 0, 0), truncated=NONE, word_probability=0.0, mass=0.85):
    evidence = VariantEvidence(
        np.array(PRIORS),
        np.array(occurrences, float).reshape(-1, len(PRIORS)),
        [Collision("word", probability) for probability in collisions],
        word_probability,
        np.array(NONE),
        np.array(truncated),
    )
    return select_variants(evidence, mass)


@pytest.mark.parametrize(("count", "expected"), [(2, Reason.RARE_WORD), (3, Reason.LOW_GAIN)])
def test_best_guess_is_kept_until_three_occurrences(count, expected):
    reasons = select([[-200, 0, -np.inf]] * count).reasons
    assert reasons == [expected, Reason.MOST_PROBABLE, Reason.LOW_GAIN]


def test_prior_decides_between_similar_likelihoods():
    assert select([[-2, -200, 0]]).reasons[0] == Reason.MOST_PROBABLE


def test_probabilities_follow_counts_of_two_pronunciations():
    selection = select([[0, -200, -200]] * 6 + [[-200, -200, 0]] * 3)
    assert selection.reasons == [Reason.MOST_PROBABLE, Reason.LOW_GAIN, Reason.ADDS_LIKELIHOOD]
    assert selection.probabilities == pytest.approx([0.7, 0, 0.3], abs=0.02)


def test_frequent_word_has_finite_gains():
    selection = select([[0, -np.inf, -np.inf]] * 1000)
    assert np.isfinite(selection.gains).all()
    assert selection.reasons == [Reason.MOST_PROBABLE, Reason.LOW_GAIN, Reason.LOW_GAIN]


@pytest.mark.parametrize(("count", "expected"), [(1, Reason.TRUNCATED), (2, Reason.MOST_PROBABLE)])
def test_truncated_variant_needs_two_hits(count, expected):
    assert (
        select([[-np.inf, -90, 0]] * count, truncated=(False, False, True)).reasons[2] == expected
    )


@pytest.mark.parametrize(
    ("count", "expected"), [(1, Reason.HOMOPHONE), (2, Reason.ADDS_LIKELIHOOD)]
)
def test_homophone_needs_two_hits(count, expected):
    occurrences = [[0, -200, -200]] * 3 + [[-200, 0, -200]] * count
    assert select(occurrences, collisions=(0, 0.01, 0)).reasons[1] == expected


def test_unspoken_word_is_filtered_by_mass_and_homophones():
    assert select([]).reasons == [Reason.MOST_PROBABLE, Reason.WITHIN_MASS, Reason.OUTSIDE_MASS]
    assert select([], mass=1).reasons[2] == Reason.WITHIN_MASS
    collisions = 0.01, 0.001, 0
    assert select([], collisions).reasons[:2] == [Reason.MOST_PROBABLE, Reason.HOMOPHONE]
    assert select([], collisions, word_probability=0.02).reasons[1] == Reason.WITHIN_MASS


def test_default_probabilities_give_rank_priors():
    variants = [Pronunciation(("a",), 1.0), Pronunciation(("b",), 1.0)]
    assert compute_priors(variants) == pytest.approx([0.8, 0.2])
