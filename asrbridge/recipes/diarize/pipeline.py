"""Speaker diarization."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.bundled import DATA_DIRECTORY
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.models.diarizer import BAND_LABELS, Diarizer, Turn
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats import registry
from asrbridge.formats.common.fields import format_span_id, parse_channel_index
from asrbridge.formats.inputs import CorpusLike, read_inputs
from asrbridge.formats.native.diarizer import read_network
from asrbridge.recipes.features.channels import get_speaker_count, split_into_sides
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers import silero

BUNDLED_DIARIZER = DATA_DIRECTORY / "diarizer.npz"
VAD_NAMES = ("builtin", "silero")

_Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Diarization:
    turns: Transcript
    """Of at most 20 s, each with a speaker, a gender and one of `BAND_LABELS`."""
    failures: dict[str, Exception]
    """By the id of the corpus's segment."""


def diarize(
    corpus: CorpusLike,
    *,
    speakers: int | None = None,
    model: PathLike | None = None,
    vad: str = "builtin",
    jobs: int | None = None,
    progress: bool = False,
    allow_pipes: bool = False,
) -> Diarization:
    """Find who spoke when. Speakers are not linked across recordings.

    Args:
        corpus: Audio files, a directory, a Kaldi data directory or a `Corpus`.
        speakers: The number of speakers in each recording, if it is known.
        model: A file from `asrbridge train diarizer`. The default is the bundled one.
        vad: The speech detector: `"builtin"`, or `"silero"`, which needs the `neural` extra.

    Returns:
        The `turns`, each with a speaker and a gender. Turns overlap where two speakers talk at
        once. A failed recording is listed in `failures`.

    Raises:
        InputError: The corpus or the model cannot be read, `speakers` is below 1, or `vad` is
            unknown.
        EngineError: `vad` needs an extra that is not installed.

    Example:
        >>> asrbridge.diarize("speech.wav").turns.segments[0].speaker
        'speech-S1'
    """
    corpus = read_inputs(corpus)
    with Runner(None, jobs, progress=progress) as runner:
        corpus = split_into_sides(runner, corpus, allow_pipes)
        return find_turns(
            runner, corpus, speakers=speakers, model=model, vad=vad, allow_pipes=allow_pipes
        )


def find_turns(
    runner: Runner,
    corpus: Corpus,
    *,
    speakers: int | None = None,
    model: PathLike | None = None,
    vad: str = "builtin",
    allow_pipes: bool = False,
    for_decoding: bool = False,
) -> Diarization:
    """Diarize with an existing `runner`. For `for_decoding`, see the acoustic `find_turns`."""
    if speakers is not None and speakers < 1:
        raise InputError(f"speakers must be at least 1, got {speakers}")
    validate_vad(vad)
    source = choose_diarizer(model)
    tracks = defaultdict(list)
    for segment in corpus.segments:
        tracks[get_track_id(segment)].append(segment)
    covering_segments = tuple(
        _create_covering_segment(name, track) for name, track in tracks.items()
    )
    audio, failures = locate_segments(replace(corpus, segments=covering_segments), allow_pipes)
    arguments = {
        name: (
            track,
            [*map(_get_span, tracks[name])],
            source,
            get_speaker_count(tracks[name][0], speakers),
            vad,
            for_decoding,
        )
        for name, track in audio.items()
    }
    outcome = runner.map("diarization", _diarize_track, arguments)
    turns = (
        _convert_turn_to_segment(turn, covering_segment)
        for covering_segment in covering_segments
        if covering_segment.id in outcome.results
        for turn in outcome.results[covering_segment.id].load()
    )
    failures |= outcome.failures
    by_segment = {s.id: error for name, error in failures.items() for s in tracks[name]}
    return Diarization(Transcript(tuple(turns)), by_segment)


def validate_vad(vad: str) -> None:
    """Raise an error if the speech detector `vad` is unknown or not installed."""
    if vad not in VAD_NAMES:
        raise InputError(f"`vad` must be {' or '.join(VAD_NAMES)}, got {vad!r}")
    if vad == "silero":
        silero.find_model()


def get_track_id(segment: Segment) -> str:
    """Return an id for the segment's recording and channel."""
    return "-".join(filter(None, (segment.recording, _get_channel(segment))))


def _get_channel(segment: Segment) -> str | None:
    """Return the segment's channel, or None for a placeholder such as `NA`."""
    return None if parse_channel_index(segment.channel) is None else segment.channel


def choose_diarizer(model: PathLike | None) -> Source:
    """Return the source of `model` or the bundled diarizer. Read it now, to fail early."""
    read_diarizer(source := Source.of(model or BUNDLED_DIARIZER))
    return source


@lru_cache(maxsize=1)
def read_diarizer(source: Source) -> Diarizer:
    return registry.read(source.path, "diarizer", "diarizer")


def _get_span(segment: Segment) -> _Span:
    return segment.start or 0.0, math.inf if segment.end is None else segment.end


def _create_covering_segment(name: str, segments: Sequence[Segment]) -> Segment:
    starts, ends = zip(*map(_get_span, segments), strict=True)
    start, end = min(starts), max(ends)
    return replace(segments[0], id=name, start=start, end=None if end == math.inf else end)


def _diarize_track(
    audio: AudioSource,
    spans: list[_Span],
    model: Source,
    n_speakers: int | None,
    vad: str,
    for_decoding: bool,
) -> list[Turn]:
    from asrbridge.acoustic.diarization import features, network, pipeline  # Imports SciPy.

    origin = end = audio.start or 0.0

    def read_blocks() -> Iterator[Floats]:
        nonlocal end
        for block in audio.read_blocks(features.SAMPLE_RATE):
            end += len(block) / features.SAMPLE_RATE
            yield block

    detector = silero.detect_speech if vad == "silero" else None
    frame_features, activity = network.analyze_recording(read_blocks(), read_network(), detector)
    midpoints = origin + (np.arange(len(frame_features)) + 0.5) / features.STEPS_PER_SECOND
    is_selected = np.zeros(len(frame_features), bool)
    for first, last in np.searchsorted(midpoints, spans):
        is_selected[first:last] = True

    def to_recording_time(seconds: float) -> float:
        return round(min(origin + seconds, end), 3)

    speaker_turns = pipeline.find_turns(
        frame_features, activity, read_diarizer(model), is_selected, n_speakers, for_decoding
    )
    return [
        replace(turn, start=to_recording_time(turn.start), end=to_recording_time(turn.end))
        for turn in speaker_turns
    ]


def _convert_turn_to_segment(turn: Turn, covering_segment: Segment) -> Segment:
    return Segment(
        format_span_id(covering_segment.id, turn.start, turn.end),
        covering_segment.recording,
        turn.start,
        turn.end,
        speaker=f"{covering_segment.id}-S{turn.speaker + 1}",
        channel=_get_channel(covering_segment),
        gender=turn.gender,
        labels=(BAND_LABELS[turn.band],),
    )
