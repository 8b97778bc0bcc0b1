"""The steps of lexicon learning: forced alignment, variant scoring, and phone and word decoding."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrbridge.acoustic.decoding.alignment import align_words
from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.acoustic.decoding.phone_loop import PhoneLoopDecoder, estimate_phone_bigram
from asrbridge.acoustic.decoding.variant_scores import score_variants
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import Lexicon, Pronunciation, is_filler
from asrbridge.core.models.g2p import Phones
from asrbridge.core.transcript import Word
from asrbridge.language.variants import Variant
from asrbridge.recipes.decoding.adaptation import (
    ChunkAdaptation,
    CorpusAdaptation,
    adapt_speakers,
    apply_adaptation,
)
from asrbridge.recipes.decoding.gaussian_decoder import DEFAULT_WEIGHTS, NgramDecoder
from asrbridge.recipes.decoding.hypothesis import Hypothesis
from asrbridge.recipes.features.chunks import Chunk, prepare_chunks
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.models import (
    AcousticModelHandle,
    DecodingResources,
    prepare_decoding_resources,
)
from asrbridge.recipes.resources.new_words import PronunciationProvider
from asrbridge.recipes.runner import Outcome, Result

MAX_SECONDS = 300.0
"""The maximum duration of an utterance, which is decoded as one chunk."""

_PRUNING_THRESHOLD = 0.33
_EDGE_SECONDS = 0.2
_MAX_ADAPTATION_UTTERANCES = 60
"""The number of utterances per speaker that are used for adaptation."""
_MAX_NEW_VARIANTS = 10
"""Per word and round. The most frequent variants are selected."""


class Occurrence(NamedTuple):
    utterance_id: str
    log_likelihoods: Floats
    """[variant]: relative to the best variant."""


class PronunciationDecoder:
    """Decodes a transcribed corpus with models adapted to each speaker on the transcripts.

    `context_lexicon` covers the words of `texts` that are not being learned. An utterance that
    fails is recorded in `failures` and excluded from later steps.
    """

    def __init__(
        self,
        provider: PronunciationProvider,
        corpus: Corpus,
        texts: Mapping[str, Sequence[str]],
        context_lexicon: Lexicon,
        initial_lexicon: Lexicon,
        allow_pipes: bool,
    ) -> None:
        self._provider, self.texts, self._context_lexicon = provider, texts, context_lexicon
        self._runner, self._model_handle = provider.runner, provider.model_handle
        corpus = replace(corpus, segments=tuple(s for s in corpus.segments if s.id in texts))
        front_end = self._model_handle.loaded.model.front_end
        speech = prepare_chunks(
            self._runner, corpus, front_end, split_at_silence=False, allow_pipes=allow_pipes
        )
        self._chunks, self.failures = speech.get_unsplit_chunks()
        duration_error = InputError(
            f"its duration is over {MAX_SECONDS:.0f} s; cut it into segments"
        )
        self.failures |= {
            n: duration_error for n, p in self._chunks.items() if p.seconds > MAX_SECONDS
        }
        self._adaptations: dict[str, ChunkAdaptation] = {}
        self._alignments = self._align_utterances(self.utterance_ids, initial_lexicon)
        self._adapt_speakers(speech.speakers, self._alignments)

    @property
    def utterance_ids(self) -> list[str]:
        return [utterance_id for utterance_id in self._chunks if utterance_id not in self.failures]

    def score_variants(self, lexicon: Lexicon) -> dict[str, list[Occurrence]]:
        """Return the occurrences of each word of `lexicon`, with the scores of its variants."""
        arguments = {
            utterance_id: (
                *self.get_step_arguments(utterance_id),
                self._alignments[utterance_id],
                variants,
            )
            for utterance_id in self.utterance_ids
            if (
                variants := {
                    word: [variant.phones for variant in lexicon[word]]
                    for word in self.texts[utterance_id]
                    if word in lexicon
                }
            )
        }
        outcome = self._runner.map("variant scores", _score_chunk_variants, arguments)
        occurrences = defaultdict(list)
        for utterance_id, result in self._record_failures(outcome).items():
            for word, scores in result.load():
                occurrences[word].append(Occurrence(utterance_id, scores))
        return dict(occurrences)

    def decode_phones(
        self, lexicon: Lexicon, bigram_lexicon: Lexicon, prior: PhonePrior
    ) -> Lexicon:
        """Decode each word of `lexicon` with a phone loop. Return variants by frequency.

        A word's entries in `bigram_lexicon` bias the phone bigram towards its spelling.
        """
        utterance_ids = [
            n for n in self.utterance_ids if any(word in lexicon for word in self.texts[n])
        ]
        arguments = {
            utterance_id: (
                *self.get_step_arguments(utterance_id),
                alignment,
                _restrict_lexicon(bigram_lexicon, self.texts[utterance_id]),
                *prior,
            )
            for utterance_id, alignment in self._align_utterances(utterance_ids, lexicon).items()
        }
        counts: dict[str, Counter[Phones]] = defaultdict(Counter)
        for result in self._record_failures(
            self._runner.map("phones", _decode_chunk_phones, arguments)
        ).values():
            for word, phones in result.load():
                counts[word][phones] += 1
        top_counts = {
            word: phone_counts.most_common(_MAX_NEW_VARIANTS)
            for word, phone_counts in counts.items()
        }
        return Lexicon(
            {
                w: tuple(Pronunciation(p) for p, _ in phone_counts)
                for w, phone_counts in top_counts.items()
            }
        )

    def decode_words(
        self, lm: Source, lexicon: Lexicon, utterance_ids: list[str]
    ) -> dict[str, list[Variant]]:
        """Decode with `lexicon` added to the dictionary. The words returned are lowercase."""
        dictionary = self._provider.extend_dictionary(lexicon)
        resources = prepare_decoding_resources(self._runner, self._model_handle, dictionary, lm)
        arguments = {
            utterance_id: (self._chunks[utterance_id], resources, self._adaptations[utterance_id])
            for utterance_id in utterance_ids
        }
        decoded = self._record_failures(
            self._runner.map("decoding", _decode_chunk_words, arguments, bounded=True)
        )
        return {utterance_id: list(result.load()) for utterance_id, result in decoded.items()}

    def _align_utterances(
        self, utterance_ids: list[str], lexicon: Lexicon
    ) -> dict[str, Result[Hypothesis]]:
        merged_lexicon = Lexicon({**self._context_lexicon.entries, **lexicon.entries})
        arguments = {
            utterance_id: (
                *self.get_step_arguments(utterance_id),
                self.texts[utterance_id],
                _restrict_lexicon(merged_lexicon, self.texts[utterance_id]),
            )
            for utterance_id in utterance_ids
        }
        return self._record_failures(self._runner.map("alignment", _align_chunk, arguments))

    def _adapt_speakers(
        self, speakers: Mapping[str, list[Chunk]], alignments: Mapping[str, Result[Hypothesis]]
    ) -> None:
        aligned = {self._chunks[name]: result for name, result in alignments.items()}
        supervision = {
            speaker: {c: aligned[c] for c in selected[:_MAX_ADAPTATION_UTTERANCES]}
            for speaker, chunks in speakers.items()
            if (selected := [chunk for chunk in chunks if chunk in aligned])
        }
        adaptation = adapt_speakers(
            self._runner, "adaptation", CorpusAdaptation(self._model_handle), speakers, supervision
        )
        for utterance_id in alignments:
            if (chunk := self._chunks[utterance_id]) in adaptation.failures:
                self.failures[utterance_id] = adaptation.failures[chunk]
            else:
                self._adaptations[utterance_id] = adaptation.chunks[chunk]

    def get_step_arguments(
        self, utterance_id: str
    ) -> tuple[Chunk, AcousticModelHandle, ChunkAdaptation | None]:
        return self._chunks[utterance_id], self._model_handle, self._adaptations.get(utterance_id)

    def _record_failures(self, outcome: Outcome) -> dict[str, Result]:
        self.failures |= outcome.failures
        return outcome.results


PhonePrior = tuple[Phones, list[list[float]]]
"""The phones of spoken words, and their bigram."""


def estimate_phone_prior(dictionary: Lexicon, silence: str) -> PhonePrior:
    pronunciations = [
        v for word, variants in dictionary.entries.items() if not is_filler(word) for v in variants
    ]
    phones = tuple(
        sorted({phone for variant in pronunciations for phone in variant.phones} - {silence})
    )
    return phones, estimate_phone_bigram(pronunciations, phones).tolist()


def _restrict_lexicon(lexicon: Lexicon, words: Sequence[str]) -> Lexicon:
    """Restrict `lexicon` to `words`, so that changes to other entries do not invalidate a step."""
    return Lexicon(
        {word: tuple(sorted(lexicon[word], key=str)) for word in words if word in lexicon}
    )


def _get_phones(word: Word | None) -> Phones:
    return tuple(phone.text for phone in word.phones) if word else ()


def _align_chunk(
    chunk: Chunk,
    model_handle: AcousticModelHandle,
    adaptation: ChunkAdaptation | None,
    words: Sequence[str],
    lexicon: Lexicon,
) -> Hypothesis:
    features, searcher = apply_adaptation(chunk, model_handle, adaptation)
    alignment = align_words(
        words, features, GraphBuilder(model_handle.loaded.model, lexicon), searcher
    )
    if alignment is None:
        raise chunk.create_too_short_error(words)
    return Hypothesis(alignment.words, None, alignment.states)


def _decode_chunk_phones(
    chunk: Chunk,
    model_handle: AcousticModelHandle,
    adaptation: ChunkAdaptation,
    alignment: Result[Hypothesis],
    bigram_lexicon: Lexicon,
    phones: Phones,
    prior: list[list[float]],
) -> list[Variant]:
    features, searcher = apply_adaptation(chunk, model_handle, adaptation)
    loop, variants = PhoneLoopDecoder(model_handle.loaded.model, phones), []
    for word, frames, left, right in _iterate_windows(
        chunk, alignment.load().words, bigram_lexicon
    ):
        bigram = estimate_phone_bigram(bigram_lexicon[word], phones, np.array(prior))
        if decoded := loop.decode_phones(features[frames], bigram, left, right, searcher):
            variants.append((word, decoded))
    return variants


def _score_chunk_variants(
    chunk: Chunk,
    model_handle: AcousticModelHandle,
    adaptation: ChunkAdaptation,
    alignment: Result[Hypothesis],
    variants: Mapping[str, Sequence[Phones]],
) -> list[tuple[str, Floats]]:
    features, searcher = apply_adaptation(chunk, model_handle, adaptation)
    model, occurrences = model_handle.loaded.model, []
    for word, frames, left, right in _iterate_windows(chunk, alignment.load().words, variants):
        scores = score_variants(features[frames], variants[word], left, right, model, searcher)
        if scores is not None:
            occurrences.append((word, scores))
    return occurrences


def _iterate_windows(
    chunk: Chunk, words: Sequence[Word], selected: Container[str]
) -> Iterator[tuple[str, slice, Phones, Phones]]:
    """Yield each `selected` word, its frames with those of both neighbors, and their phones.

    Where a neighbor is missing, its phones are empty and the frames extend by `_EDGE_SECONDS`.
    """
    for index, word in enumerate(words):
        if word.text in selected:
            left = words[index - 1] if index else None
            right = words[index + 1] if index + 1 < len(words) else None
            start = left.start if left else max((word.start or 0.0) - _EDGE_SECONDS, 0.0)
            end = right.end if right else (word.end or 0.0) + _EDGE_SECONDS
            frames = np.rint(np.array([start, end]) / chunk.front_end.frame_period).astype(int)
            yield word.text, slice(*frames), _get_phones(left), _get_phones(right)


def _decode_chunk_words(
    chunk: Chunk, resources: DecodingResources, adaptation: ChunkAdaptation
) -> list[Variant]:
    """Decode `chunk`, then force-align it to identify the variants with any engine."""
    words = [
        word.text
        for word in NgramDecoder(resources.model_handle, resources)
        .decode_adapted(chunk, adaptation, DEFAULT_WEIGHTS, _PRUNING_THRESHOLD)
        .words
    ]
    features, searcher = apply_adaptation(chunk, resources.model_handle, adaptation)
    alignment = align_words(words, features, resources.loaded.builder, searcher)
    if alignment is None:
        raise InputError("forced alignment of the decoded words failed")
    return [(word.text.lower(), _get_phones(word)) for word in alignment.words]
