"""Build training examples from transcripts or from the output of `transcribe`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.models.diarizer import BAND_LABELS
from asrbridge.core.transcript import Segment, get_speaker
from asrbridge.formats.common.fields import format_span_id
from asrbridge.recipes.align.models import create_vocabulary
from asrbridge.recipes.align.selection import select_matching_speech
from asrbridge.recipes.align.text import get_typed_text, list_first_readings, tokenize_texts
from asrbridge.recipes.features.channels import split_into_sides
from asrbridge.recipes.features.chunks import Chunk, ChunkedCorpus, prepare_chunks
from asrbridge.recipes.resources.models import load_acoustic_model
from asrbridge.recipes.resources.new_words import PronunciationProvider
from asrbridge.recipes.resources.vocabulary import find_spelling
from asrbridge.recipes.transcribe.pipeline import TranscribeConfig, run_passes

SPEECH_CONDITIONS = {"male": "m", "female": "f", **BAND_LABELS}
"""The gender or label that marks a segment as belonging to each condition."""
MIN_CONFIDENCE = 0.7

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TrainingExample:
    id: str
    speaker: str
    chunk: Chunk
    words: tuple[str, ...]
    lexicon: Lexicon
    """The pronunciations of `words` only."""
    low_confidence_spans: tuple[tuple[float, float], ...] = ()
    """Spans excluded from the statistics, in seconds from the start of the chunk."""


@dataclass(slots=True)
class TrainingSet:
    examples: list[TrainingExample] = field(default_factory=list)
    failures: dict[str, Exception] = field(default_factory=dict)
    """By segment id."""


def filter_segments(corpus: Corpus, condition: str) -> Corpus:
    """Return the segments that belong to `condition`, a key of `SPEECH_CONDITIONS`."""
    segments = tuple(
        s for s in corpus.segments if SPEECH_CONDITIONS[condition] in (s.gender, *s.labels)
    )
    if not segments:
        sources = "spk2gender, an STM file, or the .seg file of `asrbridge diarize`"
        raise InputError(f"no segment is marked as {condition}; such marks come from {sources}")
    return replace(corpus, segments=segments)


def build_supervised_set(
    pronouncer: PronunciationProvider,
    corpus: Corpus,
    allow_pipes: bool = False,
    exact: bool = False,
) -> TrainingSet:
    """Build examples from the speech that matches its text, or from all of it with `exact`."""
    failures: dict[str, Exception] = {}
    if not exact and (trained_pronouncer := _get_trained_pronouncer(pronouncer)):
        corpus, failures = select_matching_speech(trained_pronouncer, corpus, allow_pipes)
    sources = {s.id: get_typed_text(s) for s in corpus.segments if s.words is not None}
    texts = tokenize_texts(sources, create_vocabulary(pronouncer))
    for segment in corpus.segments:
        if (tokens := texts.tokens.get(segment.id)) is None:
            failures[segment.id] = InputError("there is no text for it")
        elif missing := {token.text: None for token in tokens if not token.readings}:
            failures[segment.id] = InputError(
                f"no pronunciation for {format_truncated_list(missing)}"
            )
    corpus = replace(corpus, segments=tuple(s for s in corpus.segments if s.id not in failures))
    chunks, audio_failures = _prepare_chunks(
        pronouncer, corpus, allow_pipes, cut=False
    ).get_unsplit_chunks()
    training_set = TrainingSet([], failures | audio_failures)
    for segment in corpus.segments:
        if chunk := chunks.get(segment.id):
            words = tuple(list_first_readings(texts.tokens[segment.id]))
            lexicon = texts.select_lexicon([words])
            example = TrainingExample(segment.id, get_speaker(segment), chunk, words, lexicon)
            training_set.examples.append(example)
    return training_set


def _get_trained_pronouncer(pronouncer: PronunciationProvider) -> PronunciationProvider | None:
    """Replace a flat-start model, which cannot align, by the bundled one if it has the phones."""
    means = pronouncer.model_handle.loaded.model.streams[0].means
    if (means != means[0, 0]).any():
        return pronouncer
    bundled = replace(pronouncer, model_handle=load_acoustic_model(None, None, "utf-8"))
    try:
        return bundled if bundled.read_lexicon() else None
    except InputError:
        return None


def build_unsupervised_set(
    pronouncer: PronunciationProvider,
    corpus: Corpus,
    lm: PathLike | None,
    allow_pipes: bool = False,
) -> TrainingSet:
    """Decode `corpus`, and exclude the frames of words below `MIN_CONFIDENCE`."""
    _log.info("%d segments have no text, and are transcribed first", len(corpus.segments))
    model, dictionary = pronouncer.model_handle.source, pronouncer.dictionary
    settings = TranscribeConfig(
        model.path, dictionary.path, lm, encoding=dictionary.encoding, allow_pipes=allow_pipes
    )
    corpus = split_into_sides(pronouncer.runner, corpus, allow_pipes)
    transcription = run_passes(pronouncer.runner, corpus, settings)
    speech = _prepare_chunks(pronouncer, corpus, allow_pipes, cut=True)
    training_set, lexicon = TrainingSet([], dict(transcription.failures)), pronouncer.read_lexicon()
    for segment in transcription.final:
        if examples := list(
            _extract_confident_examples(segment, speech.chunks[segment.id], lexicon)
        ):
            training_set.examples += examples
        else:
            training_set.failures[segment.id] = InputError(
                "no word in it was recognised with confidence"
            )
    return training_set


def _extract_confident_examples(
    segment: Segment, chunks: list[Chunk], lexicon: Lexicon
) -> Iterator[TrainingExample]:
    for chunk in chunks:
        timed_words = [
            (word, (word.start or 0) - chunk.start, (word.end or 0) - chunk.start)
            for word in segment.words or ()
        ]
        timed_words = [
            (w, start, end) for w, start, end in timed_words if 0 <= start + end < 2 * chunk.seconds
        ]
        low_confidence_spans = tuple(
            (a, b) for w, a, b in timed_words if (w.confidence or 0) < MIN_CONFIDENCE
        )
        if len(low_confidence_spans) < len(timed_words):
            words = [find_spelling(w.text, lexicon) or w.text for w, _, _ in timed_words]
            example_lexicon = Lexicon({word: lexicon[word] for word in words if word in lexicon})
            span = chunk.start, chunk.start + chunk.seconds
            # Each chunk has a separate id, so that its failure does not exclude the others.
            name = segment.id if len(chunks) == 1 else format_span_id(segment.id, *span)
            yield TrainingExample(
                name,
                get_speaker(segment),
                chunk,
                tuple(words),
                example_lexicon,
                low_confidence_spans,
            )


def _prepare_chunks(
    pronouncer: PronunciationProvider, corpus: Corpus, allow_pipes: bool, cut: bool
) -> ChunkedCorpus:
    """Compute features with the normalization that the model's toolkit applies."""
    front_end = pronouncer.model_handle.loaded.model.front_end
    if front_end.mean_normalisation != "speaker":
        corpus = replace(corpus, segments=tuple(replace(s, speaker=None) for s in corpus.segments))
    return prepare_chunks(
        pronouncer.runner, corpus, front_end, split_at_silence=cut, allow_pipes=allow_pipes
    )
