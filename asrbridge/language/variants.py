"""Keep the pronunciation variants that help recognition (the LIUM paper's section 6).

The filtering and learning loops handle no audio: they take decoding callbacks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from asrbridge.core.arguments import reject_string
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.models.g2p import Phones
from asrbridge.scoring.edits import CORRECT
from asrbridge.scoring.sequences import align_sequences

MAX_ROUNDS = 5
"""The limit for learning. Filtering needs none: every round but the last drops a variant."""

Variant = tuple[str, Phones]
Recognizer = Callable[[Lexicon, list[str]], Mapping[str, Sequence[Variant]]]
"""Decodes the utterances with these ids using a lexicon. Failed utterances are omitted."""


class Reason(StrEnum):
    """Why a variant is kept or dropped. The first group is for `variant_selection`."""

    MOST_PROBABLE = "its word's most probable pronunciation"
    RARE_WORD = "the best guess for a word with few occurrences"
    ADDS_LIKELIHOOD = "adds likelihood"
    WITHIN_MASS = "within the probability mass"
    LOW_GAIN = "adds too little likelihood"
    OUTSIDE_MASS = "outside the probability mass"
    DISPUTED = "no other G2P model predicts it"
    HOMOPHONE = "a homophone of more probable words"
    TRUNCATED = "truncated, with fewer than two hits"

    RECOGNIZED = "recognised its word"
    NOT_IN_CORPUS = "the corpus never says its word"
    LAST_VARIANT = "its word's last pronunciation"
    UNUSED = "never used"
    NEVER_CORRECT = "never in the right place"
    MOSTLY_INCORRECT = "wrong more often than right"


RETAINING_REASONS = (
    *(Reason.MOST_PROBABLE, Reason.RARE_WORD, Reason.ADDS_LIKELIHOOD, Reason.WITHIN_MASS),
    *(Reason.RECOGNIZED, Reason.NOT_IN_CORPUS, Reason.LAST_VARIANT),
)


@dataclass(slots=True)
class VariantCounts:
    """One variant's hits and false alarms in one decoding of the corpus."""

    hits: int = 0
    confusions: Counter[str] = field(default_factory=Counter)
    """The reference words at each false alarm. An empty string is an insertion."""

    @property
    def false_alarms(self) -> int:
        return self.confusions.total()


class FilterDecision(NamedTuple):
    reason: Reason
    counts: VariantCounts
    round: int

    @property
    def is_kept(self) -> bool:
        return self.reason in RETAINING_REASONS


class FilterRound(NamedTuple):
    """The numbers of utterances decoded and of variants dropped in one round."""

    n_decoded: int
    n_dropped: int


class VariantFilter:
    """Filters lexicons on one corpus, and caches its hypotheses and decisions."""

    def __init__(self, references: Mapping[str, Sequence[str]], recognize: Recognizer) -> None:
        for utterance_id, reference in references.items():
            reject_string(reference, f"the transcript of {utterance_id!r}")
        self._references, self._recognize = dict(references), recognize
        self._hypotheses: dict[str, Sequence[Variant]] = {}
        self.decisions: dict[Variant, FilterDecision] = {}
        self.rounds: list[FilterRound] = []
        self.reference_counts: Counter[str] = Counter()
        """Each word's count in the references of the decoded utterances."""
        self.word_confusions: dict[str, Counter[str]] = {}
        """Each word's substitutions in the last round. An empty string is a deletion."""

    def filter_lexicon(self, lexicon: Lexicon) -> Lexicon:
        """Decode and drop variants until nothing changes. Each word keeps at least one.

        Removing other paths does not change a best path, so an utterance is decoded again only if
        it used a dropped variant, or if its reference has a word that has gained one.
        """
        extended_words = {
            word
            for word, phones in iterate_variants(lexicon)
            if (word, phones) not in self.decisions
        }
        pending_ids = [
            utterance_id
            for utterance_id, reference in self._references.items()
            if utterance_id not in self._hypotheses or not extended_words.isdisjoint(reference)
        ]
        while True:
            self._decode_utterances(lexicon, pending_ids)
            dropped = self._decide_variants(lexicon)
            self.rounds.append(FilterRound(len(pending_ids), len(dropped)))
            lexicon = _remove_variants(lexicon, dropped)
            pending_ids = [
                utterance_id
                for utterance_id, hypothesis in self._hypotheses.items()
                if not dropped.isdisjoint(hypothesis)
            ]
            if not pending_ids:
                return lexicon

    def _decode_utterances(self, lexicon: Lexicon, utterance_ids: list[str]) -> None:
        hypotheses = self._recognize(lexicon, utterance_ids) if utterance_ids else {}
        self._hypotheses |= hypotheses
        for utterance_id in set(utterance_ids) - hypotheses.keys():
            del self._references[utterance_id]
            self._hypotheses.pop(utterance_id, None)

    def _decide_variants(self, lexicon: Lexicon) -> set[Variant]:
        counts, dropped = self._count_outcomes(), set()
        for word, variants in lexicon.entries.items():
            variant_counts = {(word, v.phones): counts[word, v.phones] for v in variants}
            reasons = {
                variant: _classify_variant(outcome)
                if self.reference_counts[word]
                else Reason.NOT_IN_CORPUS
                for variant, outcome in variant_counts.items()
            }
            if not any(reason in RETAINING_REASONS for reason in reasons.values()):
                best = max(
                    variant_counts,
                    key=lambda v: (variant_counts[v].hits, -variant_counts[v].false_alarms),
                )
                reasons[best] = Reason.LAST_VARIANT
            for variant, reason in reasons.items():
                self.decisions[variant] = FilterDecision(
                    reason, variant_counts[variant], len(self.rounds) + 1
                )
            dropped |= {
                variant for variant, reason in reasons.items() if reason not in RETAINING_REASONS
            }
        return dropped

    def _count_outcomes(self) -> dict[Variant, VariantCounts]:
        counts: dict[Variant, VariantCounts] = defaultdict(VariantCounts)
        self.reference_counts, self.word_confusions = Counter(), defaultdict(Counter)
        for utterance_id, hypothesis in self._hypotheses.items():
            self.reference_counts.update(self._references[utterance_id])
            for is_correct, reference, hypothesis_run in _group_aligned_runs(
                self._references[utterance_id], hypothesis
            ):
                for variant in hypothesis_run:
                    if is_correct:
                        counts[variant].hits += 1
                    else:
                        counts[variant].confusions[" ".join(reference)] += 1
                for word in () if is_correct else reference:
                    self.word_confusions[word][" ".join(other for other, _ in hypothesis_run)] += 1
        return counts


def learn_variants(
    initial_lexicon: Lexicon,
    variant_filter: VariantFilter,
    propose_variants: Callable[[Lexicon], Lexicon],
    rounds: int = MAX_ROUNDS,
) -> Lexicon:
    """Alternate `propose_variants` and filtering until the lexicon stops changing.

    A dropped variant is not tried again, so the lexicon cannot cycle.
    """
    lexicon = initial_lexicon
    for round_index in range(rounds):
        proposals = propose_variants(lexicon)
        rejected = {
            variant
            for variant, decision in variant_filter.decisions.items()
            if not decision.is_kept
        }
        candidates = _remove_variants(merge_variants(lexicon, proposals), rejected)
        if round_index and set(iterate_variants(candidates)) == set(iterate_variants(lexicon)):
            break
        previous, lexicon = lexicon, variant_filter.filter_lexicon(candidates)
        if set(iterate_variants(previous)) == set(iterate_variants(lexicon)):
            break
    return lexicon


def merge_variants(lexicon: Lexicon, additions: Lexicon) -> Lexicon:
    """Return `lexicon` with the variants of `additions` first, without duplicates."""
    entries = dict(lexicon.entries)
    for word, variants in additions.entries.items():
        entries[word] = tuple({v.phones: v for v in (*variants, *entries.get(word, ()))}.values())
    return Lexicon(entries)


def estimate_pronunciation_probabilities(
    lexicon: Lexicon, counts: Counter[Variant], smoothing: float
) -> Lexicon:
    """Set probabilities from smoothed `counts`, with each word's maximum normalized to 1.

    As in Chen et al., "Pronunciation and silence probability modeling for ASR" (2015), a word is
    then not penalized for having many pronunciations. A word without counts keeps its values.
    """

    def weight_variants(
        word: str, variants: tuple[Pronunciation, ...]
    ) -> tuple[Pronunciation, ...]:
        values = [counts[word, variant.phones] for variant in variants]
        if not any(values):
            return tuple(v._replace(probability=v.probability or 1.0) for v in variants)
        probabilities = ((count + smoothing) / (max(values) + smoothing) for count in values)
        pairs = zip(variants, probabilities, strict=True)
        return tuple(
            v._replace(probability=float(f"{probability:.4g}")) for v, probability in pairs
        )

    return Lexicon(
        {word: weight_variants(word, values) for word, values in lexicon.entries.items()}
    )


def _classify_variant(counts: VariantCounts) -> Reason:
    if not counts.hits:
        return Reason.NEVER_CORRECT if counts.false_alarms else Reason.UNUSED
    return Reason.MOSTLY_INCORRECT if counts.false_alarms > counts.hits else Reason.RECOGNIZED


def _group_aligned_runs(
    reference: Sequence[str], hypothesis: Sequence[Variant]
) -> Iterator[tuple[bool, list[str], list[Variant]]]:
    """Yield runs of correct words and of errors, as (is correct, reference, hypothesis)."""
    variants = iter(hypothesis)
    edits = align_sequences(list(reference), [word for word, _ in hypothesis]).edits()
    for is_correct, group in groupby(edits, lambda edit: edit.operation == CORRECT):
        run = list(group)
        hypothesis_run = [next(variants) for edit in run if edit.hypothesis is not None]
        yield (
            is_correct,
            [edit.reference for edit in run if edit.reference is not None],
            hypothesis_run,
        )


def iterate_variants(lexicon: Lexicon) -> Iterator[Variant]:
    return ((word, v.phones) for word, variants in lexicon.entries.items() for v in variants)


def _remove_variants(lexicon: Lexicon, dropped: set[Variant]) -> Lexicon:
    return Lexicon(
        {
            word: tuple(v for v in variants if (word, v.phones) not in dropped)
            for word, variants in lexicon.entries.items()
        }
    )
