"""Select one word's pronunciation variants from their priors, likelihoods and homophones.

A spoken word's variants are selected greedily by the likelihood that they add, after Zhang et al.,
"Acoustic data-driven lexicon learning based on a greedy pronunciation selection framework" (2017).
The prior enters as one pseudo-observation. Other words' variants are selected by probability mass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.lexicon import Pronunciation
from asrbridge.core.models.g2p import Phones
from asrbridge.language.collisions import Collision
from asrbridge.language.variants import Reason

DEFAULT_MASS = 0.9

_ACOUSTIC_SCALE, _LIKELIHOOD_FLOOR = 0.15, 1e-3
"""For one occurrence, relative to its best variant. The floor bounds a misalignment's effect."""
_PRIOR_EXPONENT, _PRIOR_ACOUSTIC_SCALE, _PRIOR_LOG_FLOOR = 0.5, 0.04, -150.0
"""For the pseudo-observations: see `_estimate_probabilities`."""
_MIN_GAIN = 0.02
"""The log-likelihood per occurrence that a variant must add."""
_MIN_OCCURRENCES = 3
"""A word with fewer occurrences keeps the variant that has the highest prior."""
_MIN_HITS = 2
"""The hits that a truncated variant needs, and that exempt a variant from the homophone test."""
_MIN_WORD_PROBABILITY = 1e-4
"""The unigram probability that `transcribe` adds to a listed word."""
_RANK_EXPONENT = 2.0
_N_ITERATIONS = 3


@dataclass(frozen=True, slots=True)
class VariantEvidence:
    """The evidence on one word. The last axis of each array is the variant."""

    priors: Floats
    log_likelihoods: Floats
    """[occurrence, variant]: relative to the occurrence's best variant."""
    collisions: Sequence[Collision]
    word_probability: float
    is_disputed: Bools
    """Whether other G2P models were consulted and none of them predicts the variant."""
    is_truncated: Bools
    """Whether it was decoded from audio and is shorter than the initial variants."""

    @property
    def hits(self) -> Ints:
        """The number of occurrences that each variant fits best."""
        return np.bincount(self.log_likelihoods.argmax(axis=1), minlength=len(self.priors))

    @property
    def is_unconfirmed(self) -> Bools:
        return self.is_truncated & (self.hits < _MIN_HITS)


class VariantSelection(NamedTuple):
    reasons: list[Reason]
    probabilities: Floats
    gains: Floats
    """The log-likelihood per occurrence that a kept variant added, or a dropped one would add."""


def compute_priors(
    variants: Sequence[Pronunciation], predictions: Sequence[dict[Phones, float]] = ()
) -> Floats:
    """Average the probabilities of `variants` with those of each G2P model in `predictions`.

    Unweighted variants are assumed to be an n-best list, and get a power law of their rank.

    >>> variants = [Pronunciation(("a",)), Pronunciation(("b",))]
    >>> compute_priors(variants, [{("b",): 1.0}]).round(2).tolist()
    [0.4, 0.6]
    """
    if is_weighted(variants):
        priors = np.array([1.0 if v.probability is None else v.probability for v in variants])
    else:
        priors = np.arange(1, len(variants) + 1) ** -_RANK_EXPONENT
    priors = priors / priors.sum()
    for probabilities in predictions:
        priors += [probabilities.get(variant.phones, 0.0) for variant in variants]
    priors = np.maximum(priors, 1e-12)
    return priors / priors.sum()


def is_weighted(variants: Sequence[Pronunciation]) -> bool:
    """Return whether `variants` have probabilities other than the default of 1."""
    return any(variant.probability not in (None, 0, 1) for variant in variants)


def select_variants(evidence: VariantEvidence, mass: float = DEFAULT_MASS) -> VariantSelection:
    """Decide on each variant. At least one is kept. `mass` applies if there is no occurrence."""
    if len(evidence.log_likelihoods):
        return _select_by_likelihood(evidence)
    priors = evidence.priors
    order = np.argsort(-priors, kind="stable")
    preceding_mass = np.empty(len(priors))
    preceding_mass[order] = np.cumsum(priors[order]) - priors[order]
    reasons = _assign_reasons(
        (np.arange(len(priors)) == order[0], Reason.MOST_PROBABLE),
        ((preceding_mass >= mass) & (mass < 1), Reason.OUTSIDE_MASS),
        (_find_homophones(evidence, priors), Reason.HOMOPHONE),
        (evidence.is_disputed, Reason.DISPUTED),
        default=Reason.WITHIN_MASS,
    )
    return VariantSelection(reasons, priors, np.zeros(len(priors)))


def _select_by_likelihood(evidence: VariantEvidence) -> VariantSelection:
    priors, is_unconfirmed = evidence.priors, evidence.is_unconfirmed
    log_likelihoods = np.where(is_unconfirmed, -np.inf, evidence.log_likelihoods)
    log_likelihoods -= np.nan_to_num(log_likelihoods.max(axis=1, keepdims=True), neginf=0.0)
    likelihoods = np.maximum(np.exp(_ACOUSTIC_SCALE * log_likelihoods), _LIKELIHOOD_FLOOR)
    pseudo_counts, probabilities = _estimate_probabilities(priors, log_likelihoods, likelihoods)
    weights = np.r_[np.ones(len(likelihoods)), pseudo_counts] / (len(likelihoods) + 1)
    likelihoods = np.r_[likelihoods, np.maximum(np.eye(len(priors)), _LIKELIHOOD_FLOOR)]

    indices = np.arange(len(priors))
    is_best = indices == np.where(is_unconfirmed, -1.0, probabilities).argmax()
    is_retained = (indices == priors.argmax()) & (len(log_likelihoods) < _MIN_OCCURRENCES)
    is_homophone = _find_homophones(evidence, probabilities) & (evidence.hits < _MIN_HITS)
    is_kept, gains = is_best | is_retained, np.zeros(len(priors))
    while True:
        total, mixture = probabilities @ is_kept, likelihoods @ (probabilities * is_kept)
        extended = (mixture[:, None] + likelihoods * probabilities) / (total + probabilities)
        gains = np.where(is_kept, gains, weights @ np.log(extended / (mixture / total)[:, None]))
        eligible_gains = np.where(is_kept | is_homophone | is_unconfirmed, 0.0, gains)
        if eligible_gains.max() < _MIN_GAIN:
            break
        is_kept[eligible_gains.argmax()] = True
    reasons = _assign_reasons(
        (is_best, Reason.MOST_PROBABLE),
        (is_retained, Reason.RARE_WORD),
        (is_kept, Reason.ADDS_LIKELIHOOD),
        (is_unconfirmed, Reason.TRUNCATED),
        (gains < _MIN_GAIN, Reason.LOW_GAIN),
        default=Reason.HOMOPHONE,
    )
    return VariantSelection(reasons, probabilities, gains)


def _estimate_probabilities(
    priors: Floats, log_likelihoods: Floats, likelihoods: Floats
) -> tuple[Floats, Floats]:
    """Return the Dirichlet pseudo-counts, which sum to 1, and the posterior mean probabilities.

    Other speakers' pronunciations resemble the observed ones, so the pseudo-counts are `priors`
    weighted by the audio at a low scale. Each occurrence is then assigned by the counts of the
    others (collapsed variational Bayes), since in EM a single occurrence overrides the prior.
    """
    totals = np.maximum(log_likelihoods, _PRIOR_LOG_FLOOR).sum(axis=0)
    scale = _PRIOR_ACOUSTIC_SCALE / np.sqrt(len(likelihoods))
    pseudo_counts = priors**_PRIOR_EXPONENT * np.exp(
        np.maximum(scale * (totals - totals.max()), -50)
    )
    pseudo_counts /= pseudo_counts.sum()
    counts, posteriors = np.zeros_like(priors), np.zeros_like(likelihoods)
    for index in [*range(len(likelihoods))] * _N_ITERATIONS:
        counts = np.maximum(counts - posteriors[index], 0.0)
        joint = (pseudo_counts + counts) * likelihoods[index]
        posteriors[index] = joint / joint.sum()
        counts += posteriors[index]
    return pseudo_counts, (pseudo_counts + counts) / (len(likelihoods) + 1)


def _find_homophones(evidence: VariantEvidence, probabilities: Floats) -> Bools:
    """Return where a variant's phones are more probably other words than this word."""
    word_probability = max(evidence.word_probability, _MIN_WORD_PROBABILITY)
    return np.array([c.probability for c in evidence.collisions]) > word_probability * probabilities


def _assign_reasons(*rules: tuple[Bools, Reason], default: Reason) -> list[Reason]:
    """Return, for each variant, the reason of the first rule whose mask includes it."""
    masks, reasons = zip(*rules, strict=True)
    return [(*reasons, default)[n] for n in np.select(masks, range(len(rules)), len(rules))]
