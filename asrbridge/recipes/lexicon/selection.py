"""Gather the evidence on each word's variants, and apply `language.variant_selection` to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from asrbridge.core.arrays import Bools
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.language.collisions import Collision, CollisionIndex
from asrbridge.language.variant_selection import (
    DEFAULT_MASS,
    VariantEvidence,
    compute_priors,
    select_variants,
)
from asrbridge.language.variants import RETAINING_REASONS, merge_variants
from asrbridge.recipes.lexicon.phone_decoding import Occurrence, PronunciationDecoder
from asrbridge.recipes.lexicon.variant_report import VariantReportRow

_DECODED_PRIOR = 0.001
"""The prior of a variant that only the phone loop proposes."""
_MIN_PROBABILITY = 0.01
"""Relative to the word's best variant, so that a kept variant can still be recognized."""


@dataclass(frozen=True, slots=True)
class EvidenceSources:
    """Everything that is known about the variants of a lowercase lexicon."""

    occurrences: Mapping[str, Sequence[Occurrence]] = field(default_factory=dict)
    collision_index: CollisionIndex | None = None
    predictions: Sequence[Lexicon] = ()
    """The n-best lists of G2P models, whose probabilities are averaged into the priors."""
    requires_agreement: bool = False
    """Whether to drop an unspoken word's variants that are in none of `predictions`."""
    initial_lexicon: Lexicon | None = None
    """In learning, the variants that were not decoded from audio."""

    def collect_evidence(self, word: str, variants: Sequence[Pronunciation]) -> VariantEvidence:
        predictions = [
            {v.phones: v.probability or 0.0 for v in lexicon[word]}
            for lexicon in self.predictions
            if word in lexicon
        ]
        phones = [variant.phones for variant in variants]
        scores = [occurrence.log_likelihoods for occurrence in self.occurrences.get(word, ())]
        index, can_dispute = self.collision_index, self.requires_agreement and bool(predictions)
        return VariantEvidence(
            compute_priors(variants, predictions),
            np.reshape(scores, (-1, len(variants))),
            index.find_collisions(word, phones) if index else [Collision()] * len(variants),
            index.get_word_probability(word) if index else 0.0,
            np.array(
                [can_dispute and all(v.phones not in p for p in predictions) for v in variants]
            ),
            self._find_truncated(word, variants),
        )

    def _find_truncated(self, word: str, variants: Sequence[Pronunciation]) -> Bools:
        """Return where a decoded variant is shorter than the best initial variant."""
        if self.initial_lexicon is None:
            return np.zeros(len(variants), bool)
        initial = [variant.phones for variant in self.initial_lexicon[word]]
        return np.array(
            [len(v.phones) < len(initial[0]) and v.phones not in initial for v in variants]
        )


def add_decoded_variants(lexicon: Lexicon, decoded: Lexicon) -> Lexicon:
    """Return `lexicon` with normalized priors, followed by the new variants of `decoded`."""
    entries = {}
    for word, variants in lexicon.entries.items():
        priors, known = compute_priors(variants).tolist(), {v.phones for v in variants}
        entries[word] = (
            *(v._replace(probability=prior) for v, prior in zip(variants, priors, strict=True)),
            *(
                Pronunciation(v.phones, _DECODED_PRIOR)
                for v in decoded.entries.get(word, ())
                if v.phones not in known
            ),
        )
    return Lexicon(entries)


def drop_truncated_variants(
    decoded: Lexicon, initial_lexicon: Lexicon, decoder: PronunciationDecoder
) -> Lexicon:
    """Return `decoded` without the truncated variants that too few occurrences confirm."""
    candidates = merge_variants(initial_lexicon, decoded)
    sources = EvidenceSources(decoder.score_variants(candidates), initial_lexicon=initial_lexicon)
    entries = {}
    for word, variants in decoded.entries.items():
        is_unconfirmed = sources.collect_evidence(word, candidates[word]).is_unconfirmed
        entries[word] = tuple(compress(variants, ~is_unconfirmed))
    return Lexicon(entries)


def select_pronunciations(
    lexicon: Lexicon, sources: EvidenceSources, mass: float = DEFAULT_MASS
) -> tuple[Lexicon, list[VariantReportRow]]:
    """Return the kept variants, most probable first with probability 1, and a row for each."""
    entries, rows = {}, list[VariantReportRow]()
    for word, variants in lexicon.entries.items():
        evidence = sources.collect_evidence(word, variants)
        reasons, probabilities, gains = select_variants(evidence, mass)
        is_kept, hits = [reason in RETAINING_REASONS for reason in reasons], evidence.hits
        order = sorted(range(len(variants)), key=lambda n: (not is_kept[n], -probabilities[n]))
        ratios = np.maximum(probabilities / probabilities.max(), _MIN_PROBABILITY)
        entries[word] = tuple(
            variants[n]._replace(probability=round(float(ratios[n]), 3))
            for n in order
            if is_kept[n]
        )
        rows += (
            VariantReportRow(
                word,
                " ".join(variants[n].phones),
                "given",
                "kept" if is_kept[n] else "dropped",
                reasons[n].value,
                said=len(evidence.log_likelihoods),
                right=int(hits[n]),
                confused_with=evidence.collisions[n].text,
                prior=round(float(evidence.priors[n]), 4),
                probability=round(float(probabilities[n]), 4),
                gain=round(float(gains[n]), 3) + 0.0,  # The sum turns -0.0 into 0.0.
            )
            for n in order
        )
    return Lexicon(entries), rows
