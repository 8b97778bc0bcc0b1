"""The fast model update for a talker's distance (section 4), and its use in `transcribe`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from asrbridge.acoustic.adaptation.interpolation import interpolate
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.model import AcousticModel
from asrbridge.core.models.room import Room
from asrbridge.formats.model.statistics import read_statistics
from asrbridge.formats.native import room as room_files
from asrbridge.recipes.dereverb import DereverbConfig, audio_files, pipeline
from asrbridge.recipes.features.chunks import locate_recordings
from asrbridge.recipes.fingerprints import Source, compute_fingerprint
from asrbridge.recipes.resources.model_output import write_in_source_format
from asrbridge.recipes.resources.models import (
    AcousticModelHandle,
    choose_dictionary,
    load_acoustic_model,
)
from asrbridge.recipes.runner import Runner
from asrbridge.recipes.runner.step_code import fingerprint_package

_COUNT_SCALE = 1e4
"""Scales both sets of statistics, since `interpolate` skips Gaussians with few frames."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class DistantSpeechInputs:
    corpus: Corpus
    """The dereverberated corpus, without the failed recordings."""
    model: PathLike | None
    failures: dict[str, Exception]
    """By segment id."""


def updated_model(room: PathLike, distance: float, source: AcousticModelHandle) -> AcousticModel:
    """Apply equations 13 to 16. The result expects speech dereverberated with `room`."""
    calibration = room_files.read_room(room)
    _check_model_digest(calibration, source, room)
    pipeline.warn_if_distance_out_of_range(calibration, distance)
    weight = calibration.find_by_distance(distance).prior_weight
    return _interpolate_model(source, Path(room) / room_files.STATISTICS_NAME, weight)


def prepare_distant_speech(
    runner: Runner,
    corpus: Corpus,
    config: DereverbConfig,
    model: PathLike | None,
    dictionary: PathLike | None,
    encoding: str,
    allow_pipes: bool,
) -> DistantSpeechInputs:
    """Dereverberate into the runner's directory, and update the model for the room.

    Estimated distances may differ between recordings. The model update uses their median.
    """
    room = config.room
    source = load_acoustic_model(model, None, encoding)
    should_update = room and pipeline.read_room(room).has_stereo_statistics
    if room and not should_update and pipeline.read_room(room).model_digest:
        _log.warning(
            "the model is not updated: the room's statistics are from an earlier version, and "
            "add word errors; run `asrbridge dereverb calibrate` again"
        )
    if room and should_update:
        _check_model_digest(pipeline.read_room(room), source, room.path.parent)  # Fail early.
    audio, failures = locate_recordings(corpus, allow_pipes)
    directory = runner.directory / "dereverberation"
    code_digest = fingerprint_package()
    paths = {
        name: directory
        / (
            compute_fingerprint([recording_audio, config, code_digest])
            + audio_files.LOSSLESS_SUFFIX
        )
        for name, recording_audio in audio.items()
    }
    tasks = {
        name: (recording_audio, config, str(paths[name])) for name, recording_audio in audio.items()
    }
    outcome = runner.map("dereverberation", pipeline.dereverberate_recording, tasks)
    current_paths = {*paths.values(), *(result.path for result in outcome.results.values())}
    for path in (
        set(directory.glob("[!.]*")) - current_paths
    ):  # An earlier run's may cover other segments.
        path.unlink()
    distances = {name: result.load() for name, result in outcome.results.items()}
    dereverberated = pipeline.build_dereverb_result(
        corpus, paths, distances, failures | outcome.failures
    )
    if room and dereverberated.distances:
        distance = median_low(dereverberated.distances.values())
        if config.distance is None:
            _log.info("estimated distance: %g m", distance)
        if should_update:
            statistics = room.path.with_name(room_files.STATISTICS_NAME)
            weight = pipeline.read_room(room).find_by_distance(distance).prior_weight
            dictionary_source = choose_dictionary(source, dictionary, encoding)
            step_result = runner.build_directory(
                "room model",
                _write_updated_model,
                source,
                dictionary_source,
                Source.of(statistics),
                weight,
            )
            model = step_result.path / "model"
    segment_failures = {
        s.id: e for s in corpus.segments if (e := dereverberated.failures.get(s.recording))
    }
    return DistantSpeechInputs(dereverberated.corpus, model, segment_failures)


def _check_model_digest(room: Room, source: AcousticModelHandle, path: PathLike) -> None:
    if not room.model_digest:
        raise InputError("has no statistics for a model; calibrate on speech with its text", path)
    if room.model_digest != source.source.digest:
        hint = "name that one with `model`, or calibrate with this one"
        raise InputError(f"was calibrated with another acoustic model; {hint}", path)


def _interpolate_model(
    source: AcousticModelHandle, statistics: Path, weight: float
) -> AcousticModel:
    model = source.loaded.model
    room_statistics = read_statistics(statistics, model, source.source.path)
    return interpolate(model, room_statistics * _COUNT_SCALE, None, weight * _COUNT_SCALE)


def _write_updated_model(
    directory: Path,
    source: AcousticModelHandle,
    dictionary: Source,
    statistics: Source,
    weight: float,
) -> None:
    write_in_source_format(
        _interpolate_model(source, statistics.path, weight), directory / "model", source, dictionary
    )
