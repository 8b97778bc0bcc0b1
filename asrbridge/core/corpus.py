"""Recordings, and the segments of them that a job works on."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.transcript import Segment, Transcript


@dataclass(frozen=True, slots=True)
class Recording:
    """Where audio comes from: a file, or a shell command that writes it to standard output.

    With both, asrbridge emulates the command without running it, and `path` is its input.
    """

    id: str
    path: Path | None = None
    command: str | None = None
    channel: int | None = None
    """The channel to use, counted from 0. None mixes them all."""
    file_and_channel: tuple[str, str] | None = field(default=None, compare=False)
    """The names that NIST's formats use for it, as in Kaldi's `reco2file_and_channel`."""


@dataclass(frozen=True, slots=True)
class Corpus:
    recordings: Mapping[str, Recording]
    segments: tuple[Segment, ...]
    problems: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """Each way in which the corpus's tables disagree, with the ids concerned."""
    omitted: tuple[str, ...] = field(default=(), compare=False)
    """Descriptions of data in the source files that these types cannot represent."""
    tables: tuple[Path, ...] = field(default=(), compare=False)
    """The lists and transcripts that it was read from."""
    unmatched_ids: tuple[str, ...] = field(default=(), compare=False)
    """Ids that have text or a speaker but no audio, and so are not among `segments`."""
    channel_choice: str | None = None
    """The `channel` that it was read with. With None, recipes detect a talker on each channel."""

    @property
    def files(self) -> list[Path]:
        """Its tables and its audio, which no output may replace."""
        return [*self.tables, *(r.path for r in self.recordings.values() if r.path)]

    @property
    def transcript(self) -> Transcript:
        return Transcript(self.segments)

    @property
    def transcript_by_file(self) -> Transcript:
        """The transcript, with each recording's `file_and_channel` in place of its id."""
        names = {name: r.file_and_channel for name, r in self.recordings.items()}
        return Transcript(
            tuple(
                replace(segment, recording=pair[0], channel=pair[1])
                if (pair := names.get(segment.recording))
                else segment
                for segment in self.segments
            )
        )

    def get_partition(self, number: int, count: int) -> Corpus:
        """Return partition `number` (from 1) of `count` partitions of similar segment counts.

        A speaker is never split, nor is a recording whose speakers are unknown.
        """
        group_keys = [segment.speaker or segment.recording for segment in self.segments]
        sizes = Counter(group_keys)
        if len(sizes) < count:
            raise InputError(f"{len(sizes)} speakers or recordings cannot make {count} parts")
        partition_sizes, parts = [(0, part) for part in range(1, count + 1)], {}
        for group_key in sorted(sizes, key=lambda name: (-sizes[name], name)):
            size, parts[group_key] = partition_sizes[0]
            heapq.heapreplace(partition_sizes, (size + sizes[group_key], parts[group_key]))
        segments = tuple(
            s for s, o in zip(self.segments, group_keys, strict=True) if parts[o] == number
        )
        recording_ids = {segment.recording for segment in segments}
        recordings = {
            name: recording for name, recording in self.recordings.items() if name in recording_ids
        }
        return replace(self, recordings=recordings, segments=segments)
