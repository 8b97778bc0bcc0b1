"""Split recordings by channel and speaker, and select an acoustic model for each speaker."""

import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import AsrBridgeError, InputError
from asrbridge.core.files import PathLike
from asrbridge.core.models.diarizer import BAND_LABELS, get_band
from asrbridge.core.transcript import Segment, Transcript, get_speaker
from asrbridge.formats.audio import audio_duration
from asrbridge.formats.audio.regions import get_region
from asrbridge.formats.common.fields import format_span_id
from asrbridge.recipes.diarize.pipeline import (
    choose_diarizer,
    find_turns,
    get_track_id,
    read_diarizer,
)
from asrbridge.recipes.features.channels import Sides, replace_by_sides
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.runner import Runner
from asrbridge.recipes.transcribe.result import Transcription

AUTO_DIARIZE_SECONDS = 60.0
"""A longer segment with no speaker is diarized by default."""

_GENDERS = {"m": "male", "f": "female"}
SPEAKER_CONDITIONS = (
    *(f"{g}-{b}" for g in _GENDERS.values() for b in BAND_LABELS),
    *BAND_LABELS,
    "male",
    "female",
)
"""The valid keys of `models_for`, most specific first."""

_CLASSIFICATION_SECONDS = 60.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class DiarizedCorpus:
    """A corpus in which some segments are split into speaker turns."""

    original: Corpus
    segment_turns: Mapping[str, tuple[Segment, ...]]
    """By the id of each segment that was diarized or split by channel, in order of time."""
    failures: dict[str, Exception]

    @property
    def corpus(self) -> Corpus:
        segments = (s for s in self.original.segments if s.id not in self.failures)
        return replace(
            self.original, segments=tuple(t for s in segments for t in self._get_turns(s))
        )

    def restore_segments(self, by_turn: Transcription) -> Transcription:
        """Merge turns into the original segments. A segment fails if any turn failed."""
        if not self.segment_turns and not self.failures:
            return by_turn
        failures = self.failures | {
            segment.id: by_turn.failures[turn.id]
            for segment in self.original.segments
            for turn in self._get_turns(segment)
            if turn.id in by_turn.failures
        }
        segments = [segment for segment in self.original.segments if segment.id not in failures]
        passes = tuple(
            Transcript(tuple(self._join_turns(segments, text))) for text in by_turn.passes
        )
        names = {turn.id for segment in segments for turn in self._get_turns(segment)}
        turns = Transcript(tuple(turn for turn in by_turn.final if turn.id in names))
        side_ids = {
            segment.id: tuple(side.id for side, _ in sides)
            for segment in segments
            if len(sides := self._group_by_channel(segment)) > 1
        }
        return replace(
            by_turn,
            passes=passes,
            failures=failures,
            turns=turns,
            sampled_turns=by_turn.passes[0],
            side_ids=side_ids,
        )

    def _get_turns(self, segment: Segment) -> tuple[Segment, ...]:
        return self.segment_turns.get(segment.id, (segment,))

    def _join_turns(self, segments: list[Segment], text: Transcript) -> Iterator[Segment]:
        turns_by_id = {turn.id: turn for turn in text}
        for side, turns in (pair for s in segments for pair in self._group_by_channel(s)):
            if all(turn.id in turns_by_id for turn in turns):
                words = (word for turn in turns for word in turns_by_id[turn.id].words or ())
                yield replace(side, words=tuple(words))

    def _group_by_channel(self, segment: Segment) -> list[tuple[Segment, list[Segment]]]:
        """Return a segment for each channel that has turns, with those turns."""
        channel_turns = defaultdict(list)
        for turn in self._get_turns(segment):
            channel_turns[turn.channel].append(turn)
        if len(channel_turns) < 2:
            channel, turns = next(iter(channel_turns.items()), (None, []))
            return [(replace(segment, channel=channel or segment.channel), turns)]
        return [
            (replace(segment, id=f"{segment.id}-{channel}", channel=channel, speaker=None), turns)
            for channel, turns in sorted(channel_turns.items())
        ]


def split_into_turns(
    runner: Runner,
    corpus: Corpus,
    sides: Sides,
    diarize: bool | None,
    speakers: int | None,
    model: PathLike | None,
    allow_pipes: bool,
    vad: str = "builtin",
) -> DiarizedCorpus:
    """Diarize all segments or none. If `diarize` is None, select those with no speaker."""
    selected = corpus.segments if diarize else ()
    if diarize is None:
        unlabeled = (segment for segment in corpus.segments if not segment.speaker)
        selected = tuple(
            s
            for s in unlabeled
            if speakers or _exceeds_diarization_threshold(s, corpus, allow_pipes)
        )
    if speakers and not selected:
        _log.warning("the speakers are named already, so `speakers` needs `diarize=True`")
    if not selected:
        return DiarizedCorpus(corpus, sides, {})
    subset = replace_by_sides(replace(corpus, segments=selected), sides)
    selected_segments = subset.segments
    diarization = find_turns(
        runner,
        subset,
        speakers=speakers,
        model=model,
        allow_pipes=allow_pipes,
        vad=vad,
        for_decoding=True,
    )
    tracks = defaultdict(list)
    for turn in diarization.turns:
        tracks[get_track_id(turn)].append(turn)
    for name in dict.fromkeys(
        get_track_id(s) for s in selected_segments if s.id not in diarization.failures
    ):
        if segment_turn_list := tracks[name]:
            seconds = sum(
                end - start for start, end in filter(None, (t.span for t in segment_turn_list))
            )
            _log.info(
                "%s: %.0f s of speech, speakers: %d",
                name,
                seconds,
                len({t.speaker for t in segment_turn_list}),
            )
        else:
            _log.warning("found no speech in %s; pass `diarize=False` to transcribe it", name)
    segment_turns, failures = dict(sides), {}
    for segment in selected:
        parts = sides.get(segment.id, (segment,))
        turns = (turn for part in parts for turn in _clip_turns(part, tracks[get_track_id(part)]))
        segment_turns[segment.id] = tuple(sorted(turns, key=get_region))
        if errors := [diarization.failures[p.id] for p in parts if p.id in diarization.failures]:
            failures[segment.id] = errors[0]
    return DiarizedCorpus(corpus, segment_turns, failures)


def partition_by_condition(
    runner: Runner,
    corpus: Corpus,
    models: Mapping[str, PathLike],
    diarizer: PathLike | None,
    allow_pipes: bool,
) -> dict[str, Corpus]:
    """Partition segments by the most specific condition in `models`, or else under ''."""
    if not models or not corpus.segments:
        return {"": corpus}
    partitions = defaultdict(list)
    for segment in _label_gender_and_band(runner, corpus, diarizer, allow_pipes):
        gender, band = _GENDERS.get(segment.gender or ""), get_band(segment)
        matching_conditions = (
            condition for condition in (f"{gender}-{band}", band, gender) if condition in models
        )
        partitions[next(matching_conditions, None) or ""].append(segment)
    for condition in SPEAKER_CONDITIONS:
        if condition in models:
            _log.info(
                "segments for the %s model: %d", condition, len(partitions.get(condition, ()))
            )
    return {
        condition: replace(corpus, segments=tuple(segments))
        for condition, segments in partitions.items()
    }


def _exceeds_diarization_threshold(segment: Segment, corpus: Corpus, allow_pipes: bool) -> bool:
    recording = corpus.recordings.get(segment.recording, Recording(segment.recording))
    try:
        end = segment.end or audio_duration(recording, allow_pipes=allow_pipes)
    except AsrBridgeError:
        return False  # It fails again, and is reported, when its features are computed.
    return end - (segment.start or 0.0) > AUTO_DIARIZE_SECONDS


def _clip_turns(segment: Segment, turns: list[Segment]) -> Iterator[Segment]:
    first, last, _ = get_region(segment)
    for turn in turns[bisect_right(turns, first, key=lambda turn: turn.end or 0.0) :]:
        start, end = max(first, turn.start or 0.0), min(last, turn.end or 0.0)
        if start >= end:
            return
        yield replace(turn, id=format_span_id(segment.id, start, end), start=start, end=end)


def _label_gender_and_band(
    runner: Runner, corpus: Corpus, diarizer: PathLike | None, allow_pipes: bool
) -> Iterable[Segment]:
    """Yield the segments, classifying each speaker's gender and band where missing."""
    unlabeled = tuple(s for s in corpus.segments if not (s.gender and get_band(s)))
    audio, _ = locate_segments(replace(corpus, segments=unlabeled), allow_pipes)
    source, speakers = choose_diarizer(diarizer), defaultdict(list)
    for segment in sorted(unlabeled, key=lambda segment: segment.id):
        if segment.id in audio:
            speakers[get_speaker(segment)].append(audio[segment.id])
    arguments = {name: (speaker_audio, source) for name, speaker_audio in speakers.items()}
    results = runner.map("gender and bandwidth", _classify_gender_and_band, arguments).results
    speaker_classes = {name: result.load() for name, result in results.items()}
    for segment in corpus.segments:
        if speaker_class := speaker_classes.get(get_speaker(segment)):
            labels = segment.labels + (
                () if get_band(segment) else (BAND_LABELS[speaker_class[1]],)
            )
            segment = replace(segment, gender=segment.gender or speaker_class[0], labels=labels)
        yield segment


def _classify_gender_and_band(speech: list[AudioSource], model: Source) -> tuple[str, str] | None:
    from asrbridge.acoustic.diarization import features, gender_band, speech_detection

    scores: list[np.ndarray] = []
    for audio in speech:
        if sum(map(len, scores)) < _CLASSIFICATION_SECONDS * features.STEPS_PER_SECOND:
            with suppress(InputError):  # Reported when its features are computed.
                frame_features = features.extract_features(audio.read_blocks(features.SAMPLE_RATE))
                scores.append(
                    gender_band.score_gender_and_band(
                        frame_features,
                        speech_detection.detect_active_frames(frame_features.levels),
                        read_diarizer(model),
                    )
                )
    return gender_band.select_gender_and_band(np.concatenate(scores)) if scores else None
