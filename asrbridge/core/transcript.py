"""Transcripts: timed words in segments, with speakers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

_UNSCORED = ("IGNORE_TIME_SEGMENT_IN_SCORING", "IGNORETIMESEGMENTINSCORING")
_MIN_TURN_PAUSE_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Word:
    """A word, with optional times, confidence and phones. Times are on the recording's clock."""

    text: str
    start: float | None = None
    end: float | None = None
    confidence: float | None = None
    phones: tuple[Word, ...] = ()
    scores: tuple[float, ...] = ()
    """A decoder's acoustic score, then its LM score, in its own units. Ours are natural logs."""
    rivals: tuple[tuple[str, float], ...] = ()
    """The competing words of its confusion network slot, with posteriors. Empty text is null."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A span of one recording: an utterance or a speaker turn.

    `start` and `end` are None where the segment is the whole recording or has no times.
    `words` is None where nothing is known of the text, and empty where nothing was said.
    Where several readings are right, they stand among the words as `core.alternatives` describes.
    """

    id: str
    recording: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    channel: str | None = None
    words: tuple[Word, ...] | None = None
    gender: str | None = None
    """`m` or `f`."""
    labels: tuple[str, ...] = ()
    """The subsets that the segment belongs to, such as a recording condition."""

    @property
    def text(self) -> str:
        """The words on one line: a line break or tab inside a word becomes a space."""
        text = " ".join([word.text for word in self.words or ()])
        return text if text.isprintable() else " ".join(text.split())

    @property
    def span(self) -> tuple[float, float] | None:
        """Start and end, from the words where the segment has no times of its own."""
        if self.start is not None and self.end is not None:
            return self.start, self.end
        starts = [word.start for word in self.words or () if word.start is not None]
        ends = [word.end for word in self.words or () if word.end is not None]
        return (min(starts), max(ends)) if starts and ends else None

    @property
    def has_word_times(self) -> bool:
        return any(word.end is not None for word in self.words or ())

    @property
    def is_unscored(self) -> bool:
        """Whether the text is NIST's marker for a span that is excluded from scoring."""
        return bool(self.words and self.words[0].text.upper() in _UNSCORED)


def get_speaker(segment: Segment) -> str:
    """Return the speaker id. Without one, each channel of a recording counts as one speaker."""
    return segment.speaker or " ".join(filter(None, (segment.recording, segment.channel)))


def interleave_words(segments: Iterable[Segment]) -> tuple[Word, ...]:
    """Merge simultaneous segments in order of time, without breaking up a talker's phrase."""
    phrases: list[tuple[float, list[Word]]] = []
    for segment in segments:
        end = None
        for index, word in enumerate(segment.words or ()):
            if not index or (end and (word.start or 0.0) - end >= _MIN_TURN_PAUSE_SECONDS):
                phrases.append((word.start or 0.0, []))
            phrases[-1][1].append(word)
            end = word.end
    return tuple(word for _, words in sorted(phrases, key=lambda p: p[0]) for word in words)


@dataclass(frozen=True, slots=True)
class Transcript:
    """Segments in the order of their file."""

    segments: tuple[Segment, ...]
    comments: tuple[str, ...] = field(default=(), compare=False)
    """NIST `;;` lines, which in an STM file define the labels."""
    omitted: tuple[str, ...] = field(default=(), compare=False)
    """Descriptions of data in the source file that these types cannot represent."""
    problems: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """Each defect of the source file that the reader repaired, with its instances."""
    has_cues: bool = field(default=False, compare=False)
    """The segments are subtitle cues, which subtitle writers copy without cutting or filtering."""

    def __iter__(self) -> Iterator[Segment]:
        return iter(self.segments)

    def __len__(self) -> int:
        return len(self.segments)
