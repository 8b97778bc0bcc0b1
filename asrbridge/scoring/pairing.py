"""Assign hypothesis words to reference segments."""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from asrbridge.core.alternatives import split_top_level_groups
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.transcript import Segment, Transcript, Word, interleave_words

_CHANNEL_NUMBERS = {"a": "1", "b": "2"}

Track = tuple[str, str]


@dataclass(slots=True)
class Pairing:
    pairs: list[tuple[Segment, Sequence[Word]]] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Utterances or recordings that only the reference has."""
    extra: list[str] = field(default_factory=list)
    """Utterances or recordings that only the hypothesis has."""


def pair_segments(
    reference: Transcript,
    hypothesis: Transcript,
    trim_reference: bool = False,
    trim_hypothesis: bool = False,
) -> Pairing:
    """Pair by id where the ids agree, and otherwise by recording, channel and time."""
    references = [segment for segment in reference if segment.words is not None]
    hypotheses = list(hypothesis)
    if not references:
        raise InputError("the reference has no text")
    if _can_pair_by_id(references, hypotheses):
        pairing = _pair_by_id(references, hypotheses, trim_reference)
    else:
        pairing = _pair_by_track(references, hypotheses, trim_reference, trim_hypothesis)
    pairing.pairs = [pair for pair in pairing.pairs if not pair[0].is_unscored]
    return pairing


def _can_pair_by_id(references: list[Segment], hypotheses: list[Segment]) -> bool:
    """Return whether ids overlap, and no reference recording is segmented differently."""
    ids = {segment.id.lower() for segment in references}
    unmatched_recordings = [s.recording.lower() for s in hypotheses if s.id.lower() not in ids]
    recordings = {segment.recording.lower() for segment in references}
    return len(unmatched_recordings) < len(hypotheses) and recordings.isdisjoint(
        unmatched_recordings
    )


def _pair_by_id(references: list[Segment], hypotheses: list[Segment], trim: bool) -> Pairing:
    """Match ids case-insensitively, as sclite does, but prefer an exact match."""
    hypotheses_by_id = {segment.id: segment for segment in hypotheses}
    reference_ids = {segment.id for segment in references}
    unmatched = {s.id.lower(): s for s in hypotheses if s.id not in reference_ids}
    pairing = Pairing()
    for segment in references:
        hypothesis = hypotheses_by_id.get(segment.id) or unmatched.pop(segment.id.lower(), None)
        if hypothesis is None:
            pairing.missing.append(segment.id)
        if hypothesis or not trim:
            pairing.pairs.append((segment, hypothesis.words or () if hypothesis else ()))
    pairing.extra = [segment.id for segment in unmatched.values()]
    return pairing


def _pair_by_track(
    references: list[Segment],
    hypotheses: list[Segment],
    trim_reference: bool,
    trim_hypothesis: bool,
) -> Pairing:
    channels = all(segment.channel for segment in (*references, *hypotheses))
    reference_tracks, hypothesis_tracks = (
        group_by_track(references, channels),
        group_by_track(hypotheses, channels),
    )
    if len(reference_tracks) == len(hypothesis_tracks) == 1 and _is_one_recording(
        references, hypotheses
    ):
        hypothesis_tracks = dict(zip(reference_tracks, hypothesis_tracks.values(), strict=True))
    if hypothesis_tracks and hypothesis_tracks.keys().isdisjoint(reference_tracks):
        raise InputError(
            f"the reference ({format_truncated_list((s.id for s in references), 2)}) "
            "and the hypothesis "
            f"({format_truncated_list((s.id for s in hypotheses), 2)}) "
            "share no utterance id and no recording. "
            "If their lines have no ids, read them in the format 'plain'"
        )
    pairing = Pairing(
        extra=[
            format_track_name(track_segments[0], channels)
            for track, track_segments in hypothesis_tracks.items()
            if track not in reference_tracks
        ]
    )
    for track, segments in reference_tracks.items():
        if track not in hypothesis_tracks:
            pairing.missing.append(format_track_name(segments[0], channels))
        if track in hypothesis_tracks or not trim_reference:
            track_hypotheses = hypothesis_tracks.get(track, [])
            pairing.pairs += _pair_within_track(
                segments, track_hypotheses, trim_reference, trim_hypothesis
            )
    return pairing


def _is_one_recording(references: list[Segment], hypotheses: list[Segment]) -> bool:
    """Return whether names may differ: a TextGrid's recording is named after its file."""
    transcripts = references, hypotheses
    return any(
        s.span is not None and s.channel is None for segments in transcripts for s in segments
    )


def group_by_track(segments: Iterable[Segment], channels: bool) -> dict[Track, list[Segment]]:
    """Group `segments` by recording, and by channel if `channels`, sorted by start time."""
    segments_by_track: dict[Track, list[Segment]] = {}
    for segment in segments:
        channel = (segment.channel or "").lower() if channels else ""
        track = segment.recording.lower(), _CHANNEL_NUMBERS.get(channel, channel)
        segments_by_track.setdefault(track, []).append(segment)
    for track_segments in segments_by_track.values():
        track_segments.sort(key=lambda segment: segment.start or 0.0)
    return segments_by_track


def format_track_name(segment: Segment, channels: bool) -> str:
    return f"{segment.recording} (channel {segment.channel})" if channels else segment.recording


def _pair_within_track(
    segments: list[Segment], hypotheses: list[Segment], trim_reference: bool, trim_hypothesis: bool
) -> list[tuple[Segment, Sequence[Word]]]:
    words = [word for hypothesis in hypotheses for word in hypothesis.words or ()]
    is_segmented = (
        all(segment.end is not None for segment in segments[:-1]) and segments[0].start is not None
    )
    if is_segmented and all(
        hypothesis.has_word_times or not hypothesis.words for hypothesis in hypotheses
    ):
        groups = (
            sorted(split_top_level_groups(words), key=_get_start)
            if len(hypotheses) > 1
            else list(split_top_level_groups(words))
        )
        if trim_reference and groups:
            first, last = _get_start(groups[0]), _get_end(groups[-1])
            segments = [
                s for s in segments if first < (s.end or math.inf) and last > (s.start or 0.0)
            ]
        if trim_hypothesis and segments:
            first, last = segments[0].start or 0.0, max(s.end or math.inf for s in segments)
            groups = [
                group for group in groups if _get_start(group) <= last and _get_end(group) >= first
            ]
        return _pair_by_time(segments, groups)
    if [(s.start, s.end) for s in segments] == [(a.start, a.end) for a in hypotheses]:
        return [(s, a.words or ()) for s, a in zip(segments, hypotheses, strict=True)]
    if len({h.channel for h in hypotheses if h.has_word_times}) > 1:
        words = list(interleave_words(hypotheses))
    return [(concatenate_segments(segments), words)]


def concatenate_segments(segments: Sequence[Segment]) -> Segment:
    """Concatenate `segments`, for a hypothesis that cannot be split at their boundaries."""
    if len(segments) == 1:
        return segments[0]
    words = tuple(word for s in segments if not s.is_unscored for word in s.words or ())
    speaker = segments[0].speaker if len({s.speaker for s in segments}) == 1 else None
    return Segment(segments[0].recording, segments[0].recording, speaker=speaker, words=words)


def _pair_by_time(
    segments: list[Segment], groups: list[list[Word]]
) -> list[tuple[Segment, Sequence[Word]]]:
    """Assign each word to the first segment that ends after its midpoint, or to the last."""
    pairs: list[tuple[Segment, Sequence[Word]]] = []
    midpoints = [max(map(_get_midpoint, group)) for group in groups]
    position = 0
    for segment in segments:
        end = math.inf if segment is segments[-1] else _round_to_float32(segment.end or 0.0)
        words: list[Word] = []
        while position < len(groups) and midpoints[position] < end:
            words += groups[position]
            position += 1
        pairs.append((segment, words))
    return pairs


def _get_start(group: list[Word]) -> float:
    return min((word.start for word in group if word.start is not None), default=0.0)


def _get_end(group: list[Word]) -> float:
    return max((word.end for word in group if word.end is not None), default=0.0)


def _get_midpoint(word: Word) -> float:
    if word.start is None or word.end is None:
        return 0.0
    return word.start + round(word.end - word.start, 7) / 2


def _round_to_float32(time: float) -> float:
    """Round `time` as sclite rounds segment ends, which decides words centered on a boundary."""
    return struct.unpack("f", struct.pack("f", time))[0]
