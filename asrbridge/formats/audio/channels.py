"""Apply a user's choice of channel to a corpus."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import AsrBridgeError, InputError
from asrbridge.core.transcript import Segment
from asrbridge.formats.common.fields import parse_channel_index

CHANNEL_NAMES = "ABCDEFGH"


def count_channels(recording: Recording | None, allow_pipes: bool) -> int:
    """Count the channels left to choose from. An unreadable recording has 1, and fails later."""
    from asrbridge.formats.audio.reader import count_unselected_channels  # Slow to import.

    try:
        return count_unselected_channels(recording, allow_pipes) if recording else 1
    except AsrBridgeError, OSError:
        return 1


def create_channel_segment(segment: Segment, index: int) -> Segment:
    """Return the part of `segment` on the channel `index`, which counts from 0."""
    name = CHANNEL_NAMES[index] if index < len(CHANNEL_NAMES) else str(index + 1)
    return replace(segment, id=f"{segment.id}-{name}", channel=name, speaker=None)


def apply_channel_choice(
    corpus: Corpus, channel: int | str | None, allow_pipes: bool = False
) -> Corpus:
    """Return `corpus` restricted to `channel`, mixed for `"mix"`, or split for `"each"`."""
    if channel is None:
        return corpus
    choice = str(channel).lower()
    corpus = replace(corpus, channel_choice=choice)
    if choice == "mix":
        return replace(corpus, segments=tuple(replace(s, channel=None) for s in corpus.segments))
    if choice == "each":
        return replace(corpus, segments=tuple(_split_segments(corpus, allow_pipes)))
    if (index := parse_channel_index(choice)) is None or not choice.strip("0"):
        raise InputError(
            f"`channel` must be a number from 1, a letter from A to H, mix or each, got {channel!r}"
        )
    return _select_channel(corpus, choice.upper(), index)


def _split_segments(corpus: Corpus, allow_pipes: bool) -> Iterator[Segment]:
    """Split the segments that have no channel. One with text stays whole, as its text does."""
    counts: dict[str, int] = {}
    for segment in corpus.segments:
        if segment.words or parse_channel_index(segment.channel) is not None:
            yield segment
            continue
        if (name := segment.recording) not in counts:
            counts[name] = count_channels(corpus.recordings.get(name), allow_pipes)
        sides = [create_channel_segment(segment, index) for index in range(counts[name])]
        yield from sides if len(sides) > 1 else [segment]


def _select_channel(corpus: Corpus, name: str, index: int) -> Corpus:
    """Drop the segments of other channels, unless a file's segments all name the same one.

    RTTM and STM files that describe a mix name the channel 1 throughout.
    """
    named_segments, file_channels = corpus.transcript_by_file.segments, defaultdict(set)
    for named in named_segments:
        file_channels[named.recording].add(parse_channel_index(named.channel))
    segments = tuple(
        segment if parse_channel_index(named.channel) == index else replace(segment, channel=name)
        for segment, named in zip(corpus.segments, named_segments, strict=True)
        if len(file_channels[named.recording]) == 1
        or parse_channel_index(named.channel) in (index, None)
    )
    if corpus.segments and not segments:
        raise InputError(f"`channel` is {name}, but every segment names another channel")
    recordings = {
        key: r if r.channel is not None or r.file_and_channel else replace(r, channel=index)
        for key, r in corpus.recordings.items()
    }
    return replace(corpus, recordings=recordings, segments=segments)
