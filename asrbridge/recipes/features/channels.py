"""Find the recordings that have a separate talker on each channel, and split them into sides."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from asrbridge.acoustic.frontend.channels import Span, compute_channel_levels, find_talker_spans
from asrbridge.acoustic.frontend.segmentation import STEPS_PER_SECOND
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import format_truncated_list
from asrbridge.core.transcript import Segment, Word
from asrbridge.formats.audio.channels import CHANNEL_NAMES, count_channels, create_channel_segment
from asrbridge.formats.audio.reader import read_channel_blocks
from asrbridge.formats.audio.regions import get_region
from asrbridge.formats.common.fields import format_span_id, parse_channel_index
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.runner import Result, Runner

type Sides = dict[str, tuple[Segment, ...]]
"""By the id of a segment: its spans on each talker's channel, in order of time."""
type _Analysis = tuple[Floats, dict[int, list[Span]]]

_SAMPLE_RATE = 8000
_log = logging.getLogger(__name__)


def find_sides(runner: Runner, corpus: Corpus, allow_pipes: bool) -> Sides:
    """Split the segments that name no channel and no speaker, if each channel has one talker."""
    candidates = [s for s in corpus.segments if _is_unattributed(s)]
    talkers, durations = {}, {}
    for name, result in _analyze_recordings(runner, corpus, candidates, allow_pipes).items():
        levels, spans = result.load()
        if spans:
            talkers[name], durations[name] = spans, len(levels) / STEPS_PER_SECOND
    if calls := [name for name, spans in talkers.items() if len(spans) > 1]:
        message = "a separate talker on each channel of %s; `channel` overrides this"
        _log.info(message, format_truncated_list(calls, 3))
    for name in sorted(talkers.keys() - calls):
        _log.info("%s: only channel %s has speech", name, CHANNEL_NAMES[min(talkers[name])])
    return {
        s.id: tuple(
            sorted(_split_segment(s, durations[s.recording], talkers[s.recording]), key=get_region)
        )
        for s in candidates
        if s.recording in talkers
    }


def replace_by_sides(corpus: Corpus, sides: Sides) -> Corpus:
    segments = (part for s in corpus.segments for part in sides.get(s.id, (s,)))
    return replace(corpus, segments=tuple(segments))


def split_into_sides(runner: Runner, corpus: Corpus, allow_pipes: bool) -> Corpus:
    return replace_by_sides(corpus, find_sides(runner, corpus, allow_pipes))


def select_only_speaking_channel(runner: Runner, corpus: Corpus, allow_pipes: bool) -> Corpus:
    """Leave out silent and noisy channels, but keep the mix of several talkers."""
    sides = find_sides(runner, corpus, allow_pipes).items()
    return replace_by_sides(corpus, {k: parts for k, parts in sides if parts and parts[0].id == k})


def get_speaker_count(segment: Segment, speakers: int | None) -> int | None:
    """Return the number of speakers on the channel of `segment`, given that of its recording."""
    if segment.speaker != _get_side_speaker(segment):
        return speakers
    return None if (speakers or 0) > 2 else 1


def assign_words_to_sides(
    runner: Runner, corpus: Corpus, segments: Sequence[Segment], allow_pipes: bool
) -> Iterator[Segment]:
    """Split each segment that was aligned on a mix of talkers by the channel of each word."""
    candidates = {s.id: s for s in segments if _is_unattributed(s)}
    results = _analyze_recordings(runner, corpus, candidates.values(), allow_pipes)
    for segment in segments:
        result = results.get(segment.recording) if segment.id in candidates else None
        levels, talkers = result.load() if result else (np.zeros(0), {})
        if len(talkers) < 2 or not segment.words:
            yield segment
            continue
        channel_words = _group_words_by_channel(segment.words, levels, sorted(talkers))
        for index, words in channel_words.items():
            side = create_channel_segment(replace(segment, words=tuple(words)), index)
            speaker = _get_side_speaker(side)
            yield replace(
                side, id=side.id if len(channel_words) > 1 else segment.id, speaker=speaker
            )


def _group_words_by_channel(
    words: Iterable[Word], levels: Floats, channels: list[int]
) -> Mapping[int, list[Word]]:
    peaks, channel_words = np.quantile(levels[:, channels], 0.99, axis=0), defaultdict(list)
    for word in words:
        first, last = (int((time or 0.0) * STEPS_PER_SECOND) for time in (word.start, word.end))
        word_levels = levels[min(first, len(levels) - 1) : last + 1, channels]
        channel_words[channels[(word_levels - peaks).mean(axis=0).argmax()]].append(word)
    return channel_words


def _is_unattributed(segment: Segment) -> bool:
    """Return whether it names no channel and no speaker. `utt2spk` repeats an id for none."""
    has_speaker = segment.speaker not in (None, "", segment.id, segment.recording)
    return not has_speaker and parse_channel_index(segment.channel) is None


def _get_side_speaker(segment: Segment) -> str:
    return f"{segment.recording}-{segment.channel}-S1"


def _split_segment(
    segment: Segment, duration: float, talkers: Mapping[int, Sequence[Span]]
) -> Iterator[Segment]:
    if len(talkers) == 1:  # It is like a mono recording, and may have any number of speakers.
        yield replace(segment, channel=CHANNEL_NAMES[min(talkers)])
        return
    first, last, _ = get_region(segment)
    for index, spans in talkers.items():
        side = create_channel_segment(segment, index)
        side = replace(side, speaker=_get_side_speaker(side))
        for start, end in ((max(a, first), min(b, last)) for a, b in spans):
            if len(spans) == 1 and start == first and end >= min(last, duration):
                yield side
            elif start < end:
                name = format_span_id(side.id, start, end)
                yield replace(side, id=name, start=start, end=end)


def _analyze_recordings(
    runner: Runner, corpus: Corpus, segments: Iterable[Segment], allow_pipes: bool
) -> dict[str, Result[_Analysis]]:
    """Analyze the multichannel recordings of `segments`. A failure recurs in a later stage."""
    if corpus.channel_choice:
        return {}
    recordings = tuple(
        Segment(name, name)
        for name in dict.fromkeys(segment.recording for segment in segments)
        if 1 < count_channels(corpus.recordings.get(name), allow_pipes) <= len(CHANNEL_NAMES)
    )
    if not recordings:
        return {}
    audio, _ = locate_segments(replace(corpus, segments=recordings), allow_pipes)
    return runner.map("channels", _analyze_channels, {k: (a,) for k, a in audio.items()}).results


def _analyze_channels(audio: AudioSource) -> _Analysis:
    blocks = read_channel_blocks(audio.recording, _SAMPLE_RATE, allow_pipes=audio.allow_pipes)
    levels = compute_channel_levels(blocks, _SAMPLE_RATE).astype(np.float32)
    return levels, find_talker_spans(levels)
