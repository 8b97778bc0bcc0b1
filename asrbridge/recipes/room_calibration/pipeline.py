"""Calibrate a room from a few measured responses and some dry speech.

>>> from asrbridge.formats.inputs import read_inputs
>>> measured = [(1.0, "near.wav"), (4.0, "far.wav")]
>>> calibrate(read_inputs(["data/dry"]), measured, "room")  # doctest: +SKIP
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from asrbridge.acoustic.dereverberation import calibration
from asrbridge.acoustic.dereverberation.impulse_responses import find_direct_peak
from asrbridge.core.arguments import reject_string
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.models.room import (
    RESPONSE_SAMPLE_RATE,
    DistanceCalibration,
    MeasuredImpulseResponses,
    Room,
)
from asrbridge.core.outputs import atomic_path, check_output_directory
from asrbridge.core.statistics import Statistics
from asrbridge.core.transcript import get_speaker
from asrbridge.formats.audio import read_audio
from asrbridge.formats.audio.decoding import FULL_SCALE
from asrbridge.formats.model.statistics import write_statistics
from asrbridge.formats.native import late_reverb
from asrbridge.formats.native import room as room_files
from asrbridge.recipes.adapt.pipeline import AdaptConfig, open_trainer
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.objects import to_path
from asrbridge.recipes.resources.models import AcousticModelHandle, load_acoustic_model
from asrbridge.recipes.room_calibration.model_update import estimate_update
from asrbridge.recipes.room_calibration.plot import plot_fit
from asrbridge.recipes.runner import Result, Runner

MAX_RESPONSE_SECONDS = 4.0
"""Responses are truncated this long after the direct sound."""

_N_EXCERPTS, _EXCERPT_SECONDS = 12, 12.0
_MAX_TAIL_ENERGY_FRACTION = 0.25  # In the second half of a valid impulse response.

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CalibrationResult:
    room: Room
    utterances: int
    failures: dict[str, Exception]
    """The errors of the excluded segments, by segment id."""


def calibrate(
    speech: Corpus,
    responses: Sequence[tuple[float, PathLike]],
    output: PathLike,
    settings: AdaptConfig | None = None,
) -> CalibrationResult:
    """Write a room calibration to the directory `output`, from `(metres, file)` pairs.

    Any dry speech gives the band weights. Segments with words also give the statistics and
    weights that update `settings.model`.
    """
    reject_string(responses, "responses")
    settings = settings or AdaptConfig()
    check_output_directory(output)
    response_files = [(distance, Source.of(path)) for distance, path in responses]
    _read_measurements(response_files)  # Validate the responses before the slow steps.
    source = load_acoustic_model(to_path(settings.model), None, settings.encoding)
    audio, failures = locate_segments(speech, settings.allow_pipes)
    transcribed = replace(speech, segments=tuple(s for s in speech.segments if s.words))
    with Runner(None, settings.jobs, progress=settings.progress) as runner:
        measurements = runner.map(
            "responses", _read_measurements, {0: (response_files,)}
        ).require_results()[0]
        excerpts = runner.map("excerpts", _read_excerpts, _select_excerpts(speech, audio))
        failures |= excerpts.failures
        if not excerpts.results:
            reasons = (f"{name}: {error}" for name, error in failures.items())
            raise InputError(
                f"there is no speech to calibrate on. {format_truncated_list(reasons, 3)}"
            )
        clean_excerpts = list(excerpts.results.values())
        tasks = {
            d: (clean_excerpts, measurements, d)
            for d in calibration.select_calibration_distances(measurements.load())
        }
        positions = runner.map("band weights", _calibrate_distance, tasks).require_results()
        room = Room(measurements.load(), tuple(position.load() for position in positions.values()))
        statistics, n_utterances = None, len(clean_excerpts)
        if source.loaded.model.speaker_independent:
            _log.warning("a speaker-adaptively trained model is not updated: CMLLR adapts it")
        elif not transcribed.segments:
            _log.info("the speech has no text, so the room will not update the model")
        else:
            with open_trainer(transcribed, settings) as (trainer, _, _):
                statistics, weights, update_failures = estimate_update(trainer, source, room)
            failures |= update_failures
            n_utterances = sum(segment.id not in failures for segment in transcribed.segments)
            pairs = zip(room.calibrations, weights, strict=True)
            weighted_positions = tuple(
                replace(position, prior_weight=weight) for position, weight in pairs
            )
            room = Room(room.measurements, weighted_positions, source.source.digest, True)
    _write_room(room, statistics, source, output)
    return CalibrationResult(room, n_utterances, failures)


def read_response(path: PathLike) -> Floats:
    """Read the first channel of an impulse response at `RATE`, with full scale as 1."""
    response = (
        read_audio(Recording("", Path(path), channel=0), RESPONSE_SAMPLE_RATE, end=60.0)
        / FULL_SCALE
    )
    if not response.any():
        raise InputError("is silent, so it is no impulse response", path)
    direct_index = find_direct_peak(response)
    response = response[
        max(direct_index - RESPONSE_SAMPLE_RATE // 100, 0) : direct_index
        + round(MAX_RESPONSE_SECONDS * RESPONSE_SAMPLE_RATE)
    ]
    tail = response[len(response) // 2 :]
    if tail @ tail > _MAX_TAIL_ENERGY_FRACTION * (response @ response):
        raise InputError("does not decay, so it is no impulse response", path)
    return response


def _select_excerpts(
    speech: Corpus, audio: dict[str, AudioSource]
) -> dict[str, tuple[AudioSource, float]]:
    """Select segments from as many speakers as possible, with the seconds to use of each."""
    speakers = defaultdict(list)
    for segment in sorted(speech.segments, key=lambda segment: segment.id):
        if segment.id in audio:
            speakers[get_speaker(segment)].append(segment.id)
    names = [*filter(None, chain.from_iterable(zip_longest(*speakers.values())))][:_N_EXCERPTS]
    return {name: (audio[name], _EXCERPT_SECONDS * _N_EXCERPTS / len(names)) for name in names}


def _read_measurements(response_files: Sequence[tuple[float, Source]]) -> MeasuredImpulseResponses:
    return calibration.fit_distance_gains(
        [(distance, read_response(file.path)) for distance, file in response_files]
    )


def _read_excerpts(audio: AudioSource, seconds: float) -> list[Floats]:
    end = min(audio.end or np.inf, (audio.start or 0.0) + seconds)
    samples = replace(audio, end=end).read_samples(RESPONSE_SAMPLE_RATE)
    return np.array_split(
        samples, max(round(len(samples) / RESPONSE_SAMPLE_RATE / _EXCERPT_SECONDS), 1)
    )


def _calibrate_distance(
    clean_excerpts: list[Result[list[Floats]]],
    measurements: Result[MeasuredImpulseResponses],
    distance: float,
) -> DistanceCalibration:
    speech = (excerpt for result in clean_excerpts for excerpt in result.load())
    responses = calibration.synthesize_responses(measurements.load(), distance)
    return calibration.fit_position(
        late_reverb.read_late_reverb_network(), speech, responses, distance
    )


def _write_room(
    room: Room, statistics: Statistics | None, source: AcousticModelHandle, output: PathLike
) -> None:
    with atomic_path(output) as directory:
        directory.mkdir()
        room_files.write_room(room, directory)
        plot_fit(room, directory / "fit.png")
        if statistics:
            path = directory / room_files.STATISTICS_NAME
            write_statistics(statistics, path, source.loaded.model, source.source.path)
