"""Forced alignment of a corpus to its text."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asrbridge.acoustic.alignment.text_graph import is_filler_token
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import AsrBridgeError, InputError
from asrbridge.core.files import read_text
from asrbridge.core.transcript import Segment, Transcript, get_speaker
from asrbridge.formats.audio.reader import audio_duration
from asrbridge.formats.inputs import CorpusLike, read_inputs
from asrbridge.recipes.align import kaldi as kaldi_alignment
from asrbridge.recipes.align.cues import has_cues, join_cue_texts, merge_cues, retime_cues
from asrbridge.recipes.align.models import AlignmentModel, load_alignment_model, select_band_models
from asrbridge.recipes.align.result import (
    AlignedCorpus,
    SegmentAlignment,
    TypedWord,
    find_unaligned_spans,
    merge_aligned_corpora,
)
from asrbridge.recipes.align.search import CorpusAligner, TimedTokens
from asrbridge.recipes.align.text import Token, TokenizedTexts, get_typed_text, tokenize_texts
from asrbridge.recipes.features.channels import assign_words_to_sides, select_only_speaking_channel
from asrbridge.recipes.features.chunks import ChunkedCorpus, prepare_chunks
from asrbridge.recipes.objects import G2PLike, LexiconLike, ModelLike, to_path
from asrbridge.recipes.references import TranscriptLike, find_sidecar_texts, with_text
from asrbridge.recipes.runner import Runner

ALIGNERS = ("builtin", "kaldi")
_MAX_UNSPLIT_SECONDS = 36.0
_MIN_ALIGNED_FRACTION = 0.5


class MismatchError(InputError):
    """Most of a segment's text was not found in its audio."""


def align(
    corpus: CorpusLike,
    text: TranscriptLike | None = None,
    *,
    model: ModelLike | None = None,
    dictionary: LexiconLike | None = None,
    engine: str = "builtin",
    guess: bool = True,
    g2p: G2PLike | None = None,
    language: str = "en",
    exact: bool = False,
    device: str | None = None,
    jobs: int | None = None,
    encoding: str = "utf-8",
    allow_pipes: bool = False,
    progress: bool = False,
    bandwidth: str | None = None,
) -> AlignedCorpus:
    """Force-align each segment to its transcript, which may be long, typed and imperfect.

    Args:
        corpus: Audio files, a directory, a Kaldi data directory or a `Corpus`.
        text: A transcript, its file, or the words of a single recording. The default is the
            corpus's own text, or the text file beside each recording.
        model: A Gaussian, nnet3 or CTC model. The default is the bundled US English one.
        dictionary: The pronunciations. The default is the model's own.
        engine: `builtin` or `kaldi`.
        guess: Predict the pronunciations of words that the dictionary lacks.
        g2p: The G2P model for those words. It implies `guess`.
        language: A language code or a rules file, for reading numbers and abbreviations.
        exact: Trust the text: give every word a time, however poorly it matches.
        device: Where a CTC model runs.
        bandwidth: `"narrow"` aligns with a telephone model that is derived from a Gaussian `model`,
            and `"wide"` with `model` itself. None selects by each segment's spectrum.

    Returns:
        The words and phones with their times. `segments` also has the words that were not found.
        A segment whose text mostly does not match is listed in `failures`.

    Raises:
        InputError: An input cannot be read, or `text` matches none of the audio.

    Example:
        >>> text = "the keeper of the lighthouse"
        >>> result = asrbridge.align("speech.wav", text, dictionary="words.dic")
        >>> [word.text for word in result.transcript.segments[0].words]
        ['the', 'keeper', 'of', 'the', 'lighthouse']
    """
    if engine not in ALIGNERS:
        raise InputError(f"unknown engine {engine!r}; choose from {', '.join(ALIGNERS)}")
    audio = read_inputs(corpus, encoding=encoding)
    sources = _find_text_sources(audio, text)
    corpus = with_text(audio, text, encoding=encoding)
    corpus, cues = merge_cues(corpus) if has_cues(text) and engine != "kaldi" else (corpus, {})
    texts = {
        s.id: join_cue_texts(cues[s.id]) if cues else _read_source(s, sources.get(s.id), encoding)
        for s in corpus.segments
        if s.words is not None and not s.is_unscored
    }
    with Runner(None, jobs, progress=progress) as runner:
        alignment_model, vocabulary = load_alignment_model(
            runner,
            to_path(model),
            to_path(dictionary),
            to_path(g2p),
            guess=guess or g2p is not None,
            device=device,
            encoding=encoding,
        )
        corpus = select_only_speaking_channel(runner, corpus, allow_pipes)
        tokenized = tokenize_texts(texts, vocabulary, language)
        results = [
            align_texts(runner, band_model, part, tokenized, engine, exact, allow_pipes=allow_pipes)
            for band_model, part in select_band_models(
                runner, alignment_model, corpus, bandwidth, allow_pipes
            )
        ]
        result = merge_aligned_corpora(corpus, results)
        if not cues:
            sides = assign_words_to_sides(runner, corpus, result.transcript.segments, allow_pipes)
            return replace(result, transcript=Transcript(tuple(sides)))
    segments = tuple(replace(a, cues=tuple(cues[a.segment.id])) for a in result.segments)
    retimed = tuple(cue for a in segments for cue in retime_cues(a.cues, a.words) if cue.words)
    return replace(result, transcript=Transcript(retimed), segments=segments)


def align_texts(
    runner: Runner,
    model: AlignmentModel,
    corpus: Corpus,
    texts: TokenizedTexts,
    engine: str = "builtin",
    exact: bool = False,
    *,
    allow_pipes: bool = False,
) -> AlignedCorpus:
    """Align each segment of `corpus` to its entry in `texts`."""
    failures: dict[str, Exception] = {
        s.id: InputError("there is no text for it") for s in corpus.segments if s.words is None
    }
    failures |= texts.failures
    segments = {
        s.id: set_audio_span(s, corpus, allow_pipes)
        for s in corpus.segments
        if s.id in texts.tokens
    }
    long_ids = {name for name, s in segments.items() if is_long(s) and engine != "kaldi"}

    def prepare_subset(names: Container[str], split: bool) -> ChunkedCorpus:
        subset = replace(corpus, segments=tuple(s for s in corpus.segments if s.id in names))
        return prepare_chunks(
            runner, subset, model.front_end, split_at_silence=split, allow_pipes=allow_pipes
        )

    split = prepare_subset(long_ids, True)
    # In loud, steady noise the splitter finds no speech, and the segment is aligned whole.
    long_ids -= {name for name, parts in split.chunks.items() if not parts}
    whole = prepare_subset(segments.keys() - long_ids, False)
    failures |= split.failures | whole.get_unsplit_chunks()[1]
    all_chunks = split.chunks | whole.chunks
    chunks = {name: all_chunks[name] for name in segments if all_chunks.get(name)}
    timed: Mapping[str, TimedTokens]
    if engine == "kaldi":
        first_chunks = {name: parts[0] for name, parts in chunks.items()}
        timed, search_failures = kaldi_alignment.align_segments(runner, model, texts, first_chunks)
    else:
        speakers = {name: get_speaker(segments[name]) for name in chunks}
        aligner = CorpusAligner(runner, model, texts, chunks, speakers)
        timed, search_failures = aligner.align_segments(exact), aligner.failures
    failures |= search_failures
    alignments = []
    for name, tokens in timed.items():
        try:
            _check_aligned_fraction(texts.tokens[name], tokens)
        except MismatchError as error:
            failures[name] = error
            continue
        segment, last = segments[name], chunks[name][-1]
        segment = replace(segment, end=max(segment.end or 0.0, round(last.start + last.seconds, 6)))
        alignments.append(_build_alignment(segment, texts, tokens))
    transcript = Transcript(tuple(alignment.segment for alignment in alignments))
    return AlignedCorpus(transcript, failures, texts.guessed, tuple(alignments), corpus.recordings)


def _find_text_sources(corpus: Corpus, text: TranscriptLike | None) -> Mapping[str, object]:
    if text is None:
        return find_sidecar_texts(corpus)
    return {corpus.segments[0].id: text} if len(corpus.segments) == 1 else {}


def _read_source(segment: Segment, source: object, encoding: str) -> str:
    """Return the text of `segment`, with the spacing of `source` if that holds only its words."""
    typed_text = get_typed_text(segment)
    if isinstance(source, str | Path):
        source_text = read_text(source, encoding) if Path(source).is_file() else str(source)
        if source_text.split() == typed_text.split():
            return source_text
    return typed_text


def _check_aligned_fraction(tokens: Sequence[Token], timed: TimedTokens) -> None:
    is_aligned = [i in timed.words for i, t in enumerate(tokens) if not is_filler_token(t.readings)]
    if sum(is_aligned) < _MIN_ALIGNED_FRACTION * len(is_aligned):
        raise MismatchError(
            f"the text does not match the audio: found {sum(is_aligned):,} of {len(is_aligned):,} "
            "words. If the text is right, use a `model` that suits the audio, or `exact=True`"
        )


def set_audio_span(segment: Segment, corpus: Corpus, allow_pipes: bool) -> Segment:
    """Fill in missing times from the recording. An unreadable one fails later, on its own."""
    end = segment.end
    if end is None and (recording := corpus.recordings.get(segment.recording)):
        with suppress(AsrBridgeError, OSError):
            end = round(audio_duration(recording, allow_pipes=allow_pipes), 6)
    return replace(segment, start=segment.start or 0.0, end=end)


def is_long(segment: Segment) -> bool:
    """Return whether `segment` must be cut into chunks at pauses."""
    return (segment.end or 0.0) - (segment.start or 0.0) > _MAX_UNSPLIT_SECONDS


def _build_alignment(
    segment: Segment, texts: TokenizedTexts, timed: TimedTokens
) -> SegmentAlignment:
    words = tuple(
        TypedWord(token.text, token.offset, *timed.words.get(index, (None, ())))
        for index, token in enumerate(texts.tokens[segment.id])
    )
    segment = replace(segment, words=tuple(word.timed for word in words if word.timed))
    spans = tuple(find_unaligned_spans(segment, words, timed.garbage_spans))
    return SegmentAlignment(segment, texts.sources[segment.id], words, spans)
