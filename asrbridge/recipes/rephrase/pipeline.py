"""Rank the paraphrases of a message by their intelligibility in noise."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from asrbridge.acoustic.intelligibility import usable_noise
from asrbridge.core.arguments import to_list
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import AsrBridgeError, InputError, add_error_location
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon
from asrbridge.formats.audio import read_audio
from asrbridge.language.paraphrase.rewording import Edit, apply_edits, can_combine
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.paraphrases import propose_edits
from asrbridge.recipes.resources.intelligibility import (
    SAMPLE_RATE,
    IntelligibilityScorer,
    IntelligibilityScores,
    normalize_words,
)
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers import tts

MEASURES = ("listener", "paper")
MAX_CHARACTERS, MAX_SECONDS, NOISE_SECONDS = 500, 60, 600
MAX_SNR = 15


@dataclass(frozen=True, slots=True)
class Candidate:
    """One phrasing of a message, with its scores in the noise."""

    phrase: str
    score: float
    """`scores.intelligibility`, or `scores.area` with `measure="paper"`."""
    scores: IntelligibilityScores


@dataclass(frozen=True, slots=True)
class Ranking:
    """The result of `rephrase` for one message."""

    message: str
    """The first input phrase."""
    wordings: tuple[Candidate, ...]
    """The candidates, by descending score."""
    samples: Floats
    """The best candidate's clean speech, at `SAMPLE_RATE`."""


@dataclass(frozen=True, slots=True)
class RephraseConfig:
    """The options of the `rephrase` command."""

    snr: float = -3.0
    """The speech-to-noise ratio in dB. The paper's measure integrates over all SNRs."""
    measure: str = "listener"
    voice: str = tts.DEFAULT_VOICE
    recordings: Corpus | None = None
    """Transcribed speech to use instead of `voice`. It disables paraphrasing."""
    tables: Sequence[PathLike] = ()
    max_count: int = 12
    """The maximum number of paraphrases that are scored for a message."""
    changes: int = 3
    """The maximum number of edits in a paraphrase."""
    encoding: str = "utf-8"
    allow_pipes: bool = False
    paraphraser: PathLike | None = None
    """A Hugging Face sequence-to-sequence model that adds candidates to those of `tables`."""
    entailment_model: PathLike | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tables", tuple(to_list(self.tables)))


@dataclass(frozen=True, slots=True)
class _CandidateSet:
    speech_sources: dict[str, str | AudioSource]
    """The voice or the recording of each phrase, starting with the message."""
    edits: dict[str, tuple[float, int, int, str]]
    """The fields of the `Edit` that gave each paraphrase."""


def rephrase(phrases: str | Sequence[str], noise: PathLike, **settings: Any) -> Ranking:
    """Rank one phrase and its paraphrases, or several `phrases`. See `RephraseConfig`.

    Args:
        phrases: One phrase to paraphrase, or several to compare.
        noise: An audio file of the noise.
        settings: Fields of `asrbridge.recipes.rephrase.pipeline.RephraseConfig`.

    Returns:
        The candidates by descending intelligibility, and the best one's speech.

    Raises:
        InputError: `noise` is unreadable, or a setting is out of range.

    Example:
        >>> asrbridge.rephrase_message("the keeper", "speech.wav", max_count=1).message
        'the keeper'
    """
    rankings, failures = rephrase_messages({0: phrases}, noise, RephraseConfig(**settings))
    if failures:
        raise failures[0]
    return rankings[0]


def rephrase_messages[Key](
    messages: Mapping[Key, Sequence[str]],
    noise: PathLike,
    settings: RephraseConfig,
    *,
    jobs: int | None = None,
    progress: bool = False,
) -> tuple[dict[Key, Ranking], dict[Key, Exception]]:
    """Apply `rephrase` to each message. Return the rankings and the failures, by key."""
    messages = {key: to_list(phrases) for key, phrases in messages.items()}
    if settings.measure not in MEASURES:
        raise InputError(f"unknown measure {settings.measure!r}; choose from {', '.join(MEASURES)}")
    if not abs(settings.snr) <= MAX_SNR:
        raise InputError(f"the SNR must be from -{MAX_SNR} to {MAX_SNR} dB, got {settings.snr}")
    noise_source = Source.of(noise)
    _read_noise(noise_source)
    candidate_sets, failures = _collect_candidates(messages, settings)
    with Runner(None, jobs) as runner:
        scorer = IntelligibilityScorer.prepare_models(runner)
        words = (
            word
            for candidates in candidate_sets.values()
            for phrase in candidates.speech_sources
            for word in normalize_words(phrase)
        )
        common_arguments = (
            scorer,
            scorer.predict_oov_pronunciations(runner, words),
            noise_source,
            settings.snr,
            settings.measure,
            settings.changes,
        )
    if len(candidate_sets) == 1:  # A worker takes longer to start than a message does to rank.
        ((key, candidates),) = candidate_sets.items()
        try:
            return {key: _rank_candidates(candidates, *common_arguments)}, failures
        except AsrBridgeError as error:
            return {}, failures | {key: error}
    with Runner(None, jobs, progress=progress) as runner:
        outcome = runner.map(
            "messages",
            _rank_candidates,
            {key: (candidates, *common_arguments) for key, candidates in candidate_sets.items()},
        )
        rankings = {key: result.load() for key, result in outcome.results.items()}
    return rankings, failures | outcome.failures


def _collect_candidates[Key](
    messages: Mapping[Key, Sequence[str]], settings: RephraseConfig
) -> tuple[dict[Key, _CandidateSet], dict[Key, Exception]]:
    """Return each message's candidates, and the failures."""
    clips = _index_by_text(settings.recordings) if settings.recordings else None
    voice = tts.locate_voice(settings.voice) if clips is None else ""
    candidate_sets: dict[Key, _CandidateSet] = {}
    failures: dict[Key, Exception] = {}
    for key, phrases in messages.items():
        try:
            if not phrases:
                raise InputError("there is no phrase to rank")
            normalized = map(_validate_phrase, phrases)
            speech_sources = {
                p: voice if clips is None else _find_recording(p, clips, settings.allow_pipes)
                for p in normalized
            }
            candidate_sets[key] = _CandidateSet(speech_sources, {})
        except InputError as error:
            failures[key] = error
    single_phrases = {
        key: next(iter(candidates.speech_sources))
        for key, candidates in candidate_sets.items()
        if len(messages[key]) == 1
    }
    if single_phrases and clips is None:
        edit_lists = propose_edits(
            [*single_phrases.values()],
            settings.tables,
            settings.encoding,
            settings.paraphraser,
            settings.entailment_model,
            settings.device,
        )
        max_edits = max(1, settings.max_count - settings.changes + 1)  # The rest are combinations.
        for (key, message), edit_list in zip(single_phrases.items(), edit_lists, strict=True):
            edits = {apply_edits(message, [edit]): edit[:] for edit in edit_list[:max_edits]}
            candidate_sets[key] = _CandidateSet(dict.fromkeys([message, *edits], voice), edits)
    return candidate_sets, failures


def _validate_phrase(phrase: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in phrase)
    normalized = unicodedata.normalize("NFC", " ".join(printable.split()))
    if len(normalized) > MAX_CHARACTERS:
        raise InputError(f"a phrase is over {MAX_CHARACTERS} characters; split it into sentences")
    if not normalize_words(normalized):
        raise InputError(f"there is nothing to say in {normalized[:80]!r}")
    return normalized


def _find_recording(phrase: str, by_text: Mapping[str, Corpus], allow_pipes: bool) -> AudioSource:
    if (corpus := by_text.get(" ".join(normalize_words(phrase)))) is None:
        raise InputError(f"no recording has the text {phrase[:80]!r}")
    audio_by_id, failures = locate_segments(corpus, allow_pipes)
    for error in failures.values():
        raise error
    return audio_by_id[corpus.segments[0].id]


def _index_by_text(corpus: Corpus) -> dict[str, Corpus]:
    """Map each normalized text to a corpus of the first segment that has it."""
    return {
        " ".join(normalize_words(segment.text)): replace(corpus, segments=(segment,))
        for segment in reversed(corpus.segments)
        if segment.words
    }


def _rank_candidates(
    candidate_set: _CandidateSet,
    scorer: IntelligibilityScorer,
    g2p_lexicon: Lexicon,
    noise: Source,
    snr: float,
    measure: str,
    max_changes: int,
) -> Ranking:
    """Score the candidates, then greedily combine the edits that raise the message's score."""
    candidates: dict[str, Candidate] = {}
    speech = {}

    def score_phrase(phrase: str, speech_source: str | AudioSource) -> None:
        speech[phrase] = samples = _load_speech(phrase, speech_source)
        try:
            words = normalize_words(phrase)
            scores = scorer.loaded.score_speech(
                samples, words, _read_noise(noise), snr, g2p_lexicon
            )
        except InputError as error:
            raise InputError(f"{phrase[:80]!r}: {error}") from error
        score = scores.area if measure == "paper" else scores.intelligibility
        candidates[phrase] = Candidate(phrase, score, scores)

    for phrase, speech_source in candidate_set.speech_sources.items():
        score_phrase(phrase, speech_source)
    message, voice = next(iter(candidate_set.speech_sources.items()))
    combined: list[Edit] = []
    for phrase in sorted(candidate_set.edits, key=lambda phrase: -candidates[phrase].score):
        if len(combined) == max_changes or candidates[phrase].score <= candidates[message].score:
            break
        if can_combine(message, edits := [*combined, Edit(*candidate_set.edits[phrase])]):
            combined = edits
            if (text := apply_edits(message, edits)) not in candidates:
                score_phrase(text, voice)
    ranked = tuple(sorted(candidates.values(), key=lambda candidate: -candidate.score))
    return Ranking(message, ranked, speech[ranked[0].phrase])


def _load_speech(phrase: str, speech_source: str | AudioSource) -> Floats:
    if isinstance(speech_source, str):
        # The synthesizer would spell out a word in capitals.
        return tts.synthesise(
            phrase.capitalize() if phrase.isupper() else phrase, speech_source, SAMPLE_RATE
        )
    end = min(speech_source.end or math.inf, (speech_source.start or 0) + MAX_SECONDS + 1)
    samples = replace(speech_source, end=end).read_samples(SAMPLE_RATE)
    if len(samples) > MAX_SECONDS * SAMPLE_RATE:
        message = f"is over {MAX_SECONDS} s long; cut it to one message"
        raise InputError(message, speech_source.recording.path)
    return samples


@lru_cache(maxsize=1)
def _read_noise(noise: Source) -> Floats:
    with add_error_location(noise.path):
        return usable_noise(read_audio(noise.path, SAMPLE_RATE, end=NOISE_SECONDS), SAMPLE_RATE)
