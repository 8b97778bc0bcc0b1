"""Estimate a room's model update from dry speech and its simulation in the room."""

from itertools import cycle

import numpy as np
import soxr

from asrbridge.acoustic.adaptation.stereo import adapt_to_channel
from asrbridge.acoustic.decoding.alignment import align_words
from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.acoustic.dereverberation.calibration import synthesize_responses
from asrbridge.acoustic.dereverberation.impulse_responses import reverberate
from asrbridge.acoustic.dereverberation.subtraction import CEILING, dereverberate
from asrbridge.acoustic.frontend import compute_features
from asrbridge.acoustic.gmm.reestimation import derive_statistics
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.models.room import RESPONSE_SAMPLE_RATE, Room
from asrbridge.core.statistics import Statistics
from asrbridge.formats.native import late_reverb
from asrbridge.recipes.estimation.accumulation import Checkpoint
from asrbridge.recipes.estimation.examples import TrainingExample
from asrbridge.recipes.estimation.trainer import Trainer
from asrbridge.recipes.features.chunks import AudioSource
from asrbridge.recipes.resources.models import AcousticModelHandle
from asrbridge.recipes.runner import Result

_MAX_SECONDS = 3600.0  # More speech is subsampled, since all of its features are held in memory.
_N_DISTORTION_UTTERANCES = 3
_MAX_PRIOR_WEIGHT = 100.0

type StereoFrames = tuple[Floats, Floats, Ints]
"""Dry features, the dereverberated features of the same frames, and the dry alignment."""


def estimate_update(
    trainer: Trainer, source: AcousticModelHandle, room: Room
) -> tuple[Statistics, list[float], dict[str, Exception]]:
    """Return the room's statistics, each distance's prior weight, and the failed segments."""
    runner, checkpoint = trainer.runner, Checkpoint(source.loaded.model)
    stored_room = runner.compute_value("room", lambda: room, [])  # The runner is temporary.
    examples = trainer.get_examples(checkpoint)
    examples = examples[:: 1 + int(sum(e.chunk.seconds for e in examples) / _MAX_SECONDS)]
    distances = room.measurements.distances.tolist()
    tasks = {
        example.id: (example, example.chunk.audio, source, stored_room, index)
        for example, index in zip(examples, cycle(range(len(distances))))
    }
    outcome = runner.map("stereo speech", _simulate_stereo_frames, tasks)
    if not outcome.results:
        reasons = (f"{name}: {error}" for name, error in outcome.failures.items())
        raise InputError(f"no utterance aligns to its text. {format_truncated_list(reasons, 3)}")
    statistics = runner.map(
        "model update", _estimate_statistics, {0: (source, list(outcome.results.values()))}
    ).require_results()[0]

    audio = [example.chunk.audio for example in examples if example.id in outcome.results]
    audio = audio[:: -(-len(audio) // _N_DISTORTION_UTTERANCES)]
    distortion_tasks = {
        position.distance: (audio, source, stored_room, position.distance)
        for position in room.calibrations
    }
    results = runner.map("distortion", _measure_distortion, distortion_tasks).require_results()
    reference = np.mean([results[room.find_by_distance(d).distance].load() for d in distances])
    # The room's fraction of the interpolated statistics, 1 / (1 + τ), follows the distortion.
    weights = reference / np.array([result.load() for result in results.values()]).clip(1e-9) - 1
    return (
        statistics.load(),
        weights.clip(0, _MAX_PRIOR_WEIGHT).round(2).tolist(),
        trainer.get_failures(checkpoint) | outcome.failures,
    )


def _compute_stereo_features(
    audio: AudioSource, response: Floats, weights: Floats, front_end: FrontEnd
) -> tuple[Floats, Floats]:
    """Return the features of `audio` dry, and convolved with `response` and dereverberated."""
    dry = audio.read_samples(RESPONSE_SAMPLE_RATE)
    reverberant = reverberate(dry, response / np.linalg.norm(response))
    reverberant *= min(1.0, CEILING / max(float(abs(reverberant).max()), 1.0))
    network = late_reverb.read_late_reverb_network()
    pair = dry, dereverberate(reverberant, RESPONSE_SAMPLE_RATE, network, weights)
    if (rate := front_end.sample_rate) != RESPONSE_SAMPLE_RATE:
        pair = tuple(soxr.resample(samples, RESPONSE_SAMPLE_RATE, rate) for samples in pair)
    return compute_features(pair[0], front_end), compute_features(pair[1], front_end)


def _simulate_stereo_frames(
    example: TrainingExample,
    audio: AudioSource,
    source: AcousticModelHandle,
    room: Result[Room],
    response_index: int,
) -> StereoFrames:
    model, measurements = source.loaded.model, room.load().measurements
    position = room.load().find_by_distance(measurements.distances[response_index])
    dry, dereverberated = _compute_stereo_features(
        audio, measurements.responses[response_index], position.weights, model.front_end
    )
    builder, decoder = GraphBuilder(model, example.lexicon), source.loaded.viterbi_decoder
    if (alignment := align_words(example.words, dry, builder, decoder)) is None:
        raise example.chunk.create_too_short_error(example.words)
    return dry, dereverberated, alignment.states


def _estimate_statistics(
    source: AcousticModelHandle, utterances: list[Result[StereoFrames]]
) -> Statistics:
    frames = map(np.concatenate, zip(*(result.load() for result in utterances), strict=True))
    return derive_statistics(adapt_to_channel(source.loaded.model, *frames))


def _measure_distortion(
    audio: list[AudioSource], source: AcousticModelHandle, room: Result[Room], distance: float
) -> float:
    """Return the variance of the feature error at `distance`, relative to that of dry features."""
    responses = synthesize_responses(room.load().measurements, distance)
    weights = room.load().find_by_distance(distance).weights
    pairs = (
        _compute_stereo_features(utterance, response, weights, source.loaded.model.front_end)
        for utterance, response in zip(audio, cycle(responses))
    )
    dry, dereverberated = map(np.concatenate, zip(*pairs, strict=True))
    return float(np.mean((dereverberated - dry).var(axis=0) / dry.var(axis=0).clip(1e-9)))
