"""The result of `align`: each typed word with or without times, and the unaligned spans."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.transcript import Segment, Transcript, Word


@dataclass(frozen=True, slots=True)
class TypedWord:
    """A token of the text: `SegmentAlignment.text[start_offset:end_offset]`."""

    text: str
    start_offset: int
    timed: Word | None = None
    """Its times, confidence and phones, or None if it was not found in the audio."""
    reading: tuple[str, ...] = ()
    """The dictionary words that were said, such as `twenty one` for `21`."""

    @property
    def end_offset(self) -> int:
        return self.start_offset + len(self.text)


class UnalignedSpan(NamedTuple):
    """A mismatch between two aligned words: text that was not found, speech, or both."""

    first_index: int
    end_index: int
    """The range of `SegmentAlignment.words` that was not found, which may be empty."""
    text: str
    start: float
    end: float
    """The times of the speech that matches no text, or else of the gap between the two words."""
    has_speech: bool


@dataclass(frozen=True, slots=True)
class SegmentAlignment:
    segment: Segment
    """With the times of its audio, and the words that were found."""
    text: str
    """The source text: the whole file if that is prose, or else the segment's words."""
    words: tuple[TypedWord, ...]
    spans: tuple[UnalignedSpan, ...]
    cues: tuple[Segment, ...] = ()
    """For subtitles, each cue with all its text, and with new times if a word was found."""


@dataclass(frozen=True, slots=True)
class AlignedCorpus:
    transcript: Transcript
    """The words that were found, as the text spells them, with times, confidences and phones."""
    failures: dict[str, Exception]
    """By segment id."""
    guessed: Lexicon
    """The pronunciations that came from G2P."""
    segments: tuple[SegmentAlignment, ...] = ()
    """Every word of each aligned segment, found or not."""
    recordings: Mapping[str, Recording] = field(default_factory=dict)


def merge_aligned_corpora(corpus: Corpus, parts: Sequence[AlignedCorpus]) -> AlignedCorpus:
    """Merge the alignments of a partition of `corpus`, in its order."""
    by_id = {alignment.segment.id: alignment for part in parts for alignment in part.segments}
    segments = tuple(by_id[segment.id] for segment in corpus.segments if segment.id in by_id)
    return replace(
        parts[0],
        transcript=Transcript(tuple(alignment.segment for alignment in segments)),
        failures={name: error for part in parts for name, error in part.failures.items()},
        segments=segments,
    )


def find_unaligned_spans(
    segment: Segment, words: Sequence[TypedWord], garbage_spans: Sequence[tuple[float, float]]
) -> Iterator[UnalignedSpan]:
    timed_words = [
        (i, w.timed.start or 0, w.timed.end or 0) for i, w in enumerate(words) if w.timed
    ]
    starts, speech = [start for _, start, _ in timed_words], defaultdict[int, list[float]](list)
    for span in garbage_spans:
        speech[bisect_right(starts, span[0])] += span
    edges = [(-1, 0.0, segment.start or 0.0), *timed_words, (len(words), segment.end or 0.0, 0.0)]
    for gap, ((previous, _, start), (following, end, _)) in enumerate(pairwise(edges)):
        if (times := speech.get(gap)) or following > previous + 1:
            text = " ".join(word.text for word in words[previous + 1 : following])
            start, end = (times[0], times[-1]) if times else (start, end)
            yield UnalignedSpan(previous + 1, following, text, start, end, bool(times))


def build_phone_transcript(aligned: Transcript) -> Transcript:
    """Return `aligned` with each word replaced by its phones."""
    return Transcript(
        tuple(replace(s, words=tuple(p for w in s.words or () for p in w.phones)) for s in aligned)
    )
