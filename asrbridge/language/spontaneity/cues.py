"""Spontaneity cues from a segment's words, times and confidences.

Counts become rates that are smoothed toward zero, so a short segment gives weak evidence.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean

import numpy as np

from asrbridge.core.alternatives import get_first_reading
from asrbridge.core.lexicon import is_filler, strip_variant
from asrbridge.core.models.correction import Corrector
from asrbridge.core.models.spontaneity import WORD_CUE_PREFIX
from asrbridge.core.transcript import Segment, Word
from asrbridge.language.french.analysis import analyze_sentences
from asrbridge.language.french.tokens import tokenize

_SMOOTHING_COUNT = 5
_MIN_FRENCH_FRACTION = 0.8
_SHORT_PAUSE, _LONG_PAUSE = 0.15, 0.6
_SHORT_WORD_LENGTH, _SHORT_WORD_SECONDS = 4, 0.2
VERBATIM_FILLER_RATE = 0.005
"""The filled pauses per word from which a speaker counts as transcribed verbatim."""
_LOW_CONFIDENCE = 0.5
_HESITATION = re.compile(r"h?eu+h*m?|hu+m+|m+h+m*|hm+|mm+|u+h+m*|u+m+|erm?|hes\w*|ăă+|îî+")
_NOT_HESITATIONS = frozenset(("eu", "eum"))
_WORD_FRAGMENT = re.compile(r"[^\W\d_](?:[-~]|\(\w*\))$")
_SYLLABLE = re.compile(r"[aeiouyàâéèêëîïôùûăœ]+")
_SILENT_END = re.compile(r"(?<=[aeiouyéèê])([^aeiouyéèê]*)es?$")
_FRENCH_WORDS = {
    "discourse markers": "ben bah bon hein quoi voilà enfin alors donc puis là",
    "assent": "oui ouais non ah oh accord ok",
    "on and ça": "on ça c' y",
    "ne": "ne n'",
    "pas": "pas",
}
"""Part-of-speech rates are omitted, since they reflect genre more than spontaneity."""
_UNGRAMMATICAL_FOLLOWERS = {"DET": "DET ADP PRON CCONJ SCONJ INTJ", "ADP": "ADP CCONJ INTJ"}

type _CueGroup = dict[str, float]


def extract_transcript_cues(
    segments: Sequence[Segment], corrector: Corrector
) -> list[dict[str, _CueGroup]]:
    """Return each segment's cue groups, ignoring case and punctuation.

    The `grammar` group is present only if the whole transcript is French, and the `verbatim` group
    only for a speaker whose filled pauses are transcribed.
    """
    segment_words = [
        [w for w in get_first_reading(s.words or ()) if _tokenize_word(w.text)] for s in segments
    ]
    sentences = [
        [token for word in words for token in _tokenize_word(word.text)] for words in segment_words
    ]
    speakers = [(segment.recording, segment.channel, segment.speaker) for segment in segments]
    token_counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for speaker, tokens in zip(speakers, sentences, strict=True):
        token_counts[speaker].update(tokens)
    is_verbatim = {
        speaker: counts["euh"] >= VERBATIM_FILLER_RATE * counts.total()
        for speaker, counts in token_counts.items()
    }
    segment_cues = (
        _compute_word_cues(words, tokens, is_verbatim[speaker])
        | {
            "grammar": grammar,
            "timing": _compute_timing_cues(words),
            "confidence": _compute_confidence_cues(words),
        }
        for speaker, words, tokens, grammar in zip(
            speakers,
            segment_words,
            sentences,
            _compute_grammar_cues(sentences, corrector),
            strict=True,
        )
    )
    return [{name: group for name, group in groups.items() if group} for groups in segment_cues]


@lru_cache(1 << 16)
def _tokenize_word(text: str) -> tuple[str, ...]:
    """Return the tokens without punctuation or noises. Every filled pause becomes `euh`."""
    text = strip_variant(text)
    words = (w for sentence in tokenize(text).sentences for w in sentence if w[1:] or w.isalnum())
    tokens = ["euh" if _HESITATION.fullmatch(w) and w not in _NOT_HESITATIONS else w for w in words]
    return () if is_filler(text) and tokens != ["euh"] else tuple(tokens)


@lru_cache(1 << 16)
def _count_syllables(text: str) -> int:
    counts = (
        len(_SYLLABLE.findall(_SILENT_END.sub(r"\1", token))) for token in _tokenize_word(text)
    )
    return max(sum(counts), 1)


def _compute_smoothed_rate(count: float, total: float) -> float:
    return math.sqrt(count / (total + _SMOOTHING_COUNT))


def _compute_word_cues(
    words: Sequence[Word], tokens: Sequence[str], is_verbatim: bool
) -> dict[str, _CueGroup]:
    """Return the `words` group, and the `verbatim` group if `is_verbatim`."""
    if not tokens:
        return {}
    fluent_tokens = [token for token in tokens if token != "euh"]
    repeats = sum(
        fluent_tokens[n : n + size] == fluent_tokens[n + size : n + 2 * size]
        for size in (1, 2, 3)
        for n in range(len(fluent_tokens) - size)
    )
    restarts = sum(len(a) > 2 and a != b and b.startswith(a) for a, b in pairwise(fluent_tokens))
    near_repeats = sum(
        token in fluent_tokens[n + 2 : n + 5] for n, token in enumerate(fluent_tokens)
    )
    n_fragments = sum(bool(_WORD_FRAGMENT.search(strip_variant(word.text))) for word in words)
    word_cues = {
        "length": math.log(len(tokens)),
        "fillers": _compute_smoothed_rate(len(tokens) - len(fluent_tokens), len(tokens)),
        "repetitions": _compute_smoothed_rate(repeats, len(tokens)),
        "near repetitions": _compute_smoothed_rate(near_repeats, len(tokens)),
        "false starts": _compute_smoothed_rate(restarts + n_fragments, len(tokens)),
        "long words": _compute_smoothed_rate(
            sum(len(token) > 7 for token in fluent_tokens), len(tokens)
        ),
    } | {
        WORD_CUE_PREFIX + token: _compute_smoothed_rate(count, len(tokens))
        for token, count in Counter(fluent_tokens).items()
    }
    mark_rate = (len(tokens) - len(fluent_tokens) + repeats + n_fragments) / len(tokens)
    return {"words": word_cues, "verbatim": {"marks": min(mark_rate, 0.2)} if is_verbatim else {}}


def _compute_grammar_cues(
    sentences: Sequence[Sequence[str]], corrector: Corrector
) -> list[_CueGroup]:
    lengths = np.array([len(sentence) for sentence in sentences], np.int64)
    n_known = sum(w in corrector.morphology.words or "'" in w for s in sentences for w in s)
    if n_known <= _MIN_FRENCH_FRACTION * lengths.sum():
        return [{} for _ in sentences]
    analysis = analyze_sentences(sentences, corrector.morphology, corrector.tagger)
    sentence_ids = np.repeat(np.arange(len(lengths)), lengths)

    def sum_by_sentence(values: np.ndarray) -> np.ndarray:
        return np.bincount(sentence_ids, values, len(lengths))

    starts_chunk = analysis.chunk_starts == np.arange(len(sentence_ids))
    masks = {name: analysis.is_word(words) for name, words in _FRENCH_WORDS.items()}
    masks["one-word chunks"] = starts_chunk & np.roll(starts_chunk, -1)
    masks["broken phrases"] = (analysis.n_after > 0) & np.any(
        [
            analysis.has_tag(tag) & np.roll(analysis.has_tag(followers), -1)
            for tag, followers in _UNGRAMMATICAL_FOLLOWERS.items()
        ],
        axis=0,
    )
    cues = {
        name: np.sqrt(sum_by_sentence(mask) / (lengths + _SMOOTHING_COUNT))
        for name, mask in masks.items()
    }
    cues["chunk length"] = (lengths + 2.0) / (sum_by_sentence(starts_chunk) + 1)
    rows = np.column_stack(list(cues.values())).tolist()
    return [
        dict(zip(cues, row, strict=True)) if n else {} for row, n in zip(rows, lengths, strict=True)
    ]


def _compute_timing_cues(words: Sequence[Word]) -> _CueGroup:
    """Return timing cues, if most words have times. Words with the same span count as one."""
    counts: Counter[tuple[float, float]] = Counter()
    for word in words:
        if word.start is not None and word.end is not None:
            counts[word.start, word.end] += _count_syllables(word.text)
    if 2 * len(counts) <= len(words):
        return {}
    spans, syllables = list(counts), list(counts.values())
    durations = [max(end - start, 0.02) for start, end in spans]
    log_durations = [math.log(d / n) for d, n in zip(durations, syllables, strict=True)]
    pauses = [max(after[0] - before[1], 0.0) for before, after in pairwise(spans)]
    short_spans = {(w.start, w.end) for w in words if len(w.text) <= _SHORT_WORD_LENGTH}
    short_words = [index for index, span in enumerate(spans) if span in short_spans]
    mean_log_duration, speech_seconds = fmean(log_durations), sum(durations)
    return {
        "rate": math.log((sum(syllables) + _SMOOTHING_COUNT) / (speech_seconds + 1)),
        "unevenness": math.sqrt(
            sum((p - mean_log_duration) ** 2 for p in log_durations) / (len(log_durations) + 1)
        ),
        "drawn-out words": _compute_smoothed_rate(
            sum(p > mean_log_duration + math.log(2) for p in log_durations), len(words)
        ),
        "drawn-out short words": _compute_smoothed_rate(
            sum(min(max(durations[n] - _SHORT_WORD_SECONDS, 0.0), 0.4) for n in short_words),
            len(words),
        ),
        "pauses after short words": _compute_smoothed_rate(
            sum(n < len(pauses) and pauses[n] > _SHORT_PAUSE for n in short_words), len(words)
        ),
        "last word": log_durations[-1] - mean_log_duration,
        "short pauses": _compute_smoothed_rate(
            sum(_SHORT_PAUSE <= p < _LONG_PAUSE for p in pauses), len(words)
        ),
        "long pauses": _compute_smoothed_rate(sum(p >= _LONG_PAUSE for p in pauses), len(words)),
        "silent share": sum(pauses) / (sum(pauses) + speech_seconds + 1),
    }


def _compute_confidence_cues(words: Sequence[Word]) -> _CueGroup:
    confidences = [min(max(w.confidence, 0.0), 1.0) for w in words if w.confidence is not None]
    if not confidences:
        return {}
    mean = fmean(confidences)
    return {
        "mean confidence": mean,
        "confidence spread": math.sqrt(
            fmean((confidence - mean) ** 2 for confidence in confidences)
        ),
        "doubtful words": _compute_smoothed_rate(
            sum(confidence < _LOW_CONFIDENCE for confidence in confidences), len(confidences)
        ),
    }
