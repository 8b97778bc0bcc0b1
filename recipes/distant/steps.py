"""Evaluate each row of recipe.toml at the distances that are held out from calibration."""

import json
import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np

from asrbridge import (
    AdaptConfig,
    Corpus,
    InputError,
    Recording,
    Runner,
    Segment,
    TranscribeConfig,
    adapt_model,
    read_audio,
    read_corpus,
)
from asrbridge.acoustic.dereverberation.calibration import fit_position
from asrbridge.acoustic.dereverberation.impulse_responses import reverberate
from asrbridge.acoustic.dereverberation.subtraction import (
    CEILING,
    dereverberate,
    fixed_weights,
    read_clarity,
)
from asrbridge.core.arrays import Floats
from asrbridge.core.errors import format_truncated_list
from asrbridge.core.extras import needs_extra
from asrbridge.core.files import numbered_lines, read_text, write_lines
from asrbridge.core.models.room import RESPONSE_SAMPLE_RATE
from asrbridge.formats.audio_copy import write_samples
from asrbridge.formats.common import fields
from asrbridge.formats.native import late_reverb
from asrbridge.formats.native import room as room_files
from asrbridge.formats.transcript.directories import escape_file_name
from asrbridge.recipes.adapt import write_adapted
from asrbridge.recipes.fingerprints import compute_fingerprint, hash_path
from asrbridge.recipes.resources.model_output import write_in_source_format
from asrbridge.recipes.resources.models import choose_dictionary, load_acoustic_model
from asrbridge.recipes.room_calibration.pipeline import calibrate, read_response
from asrbridge.recipes.room_model import updated_model
from asrbridge.recipes.runner.step_code import fingerprint_package
from asrbridge.recipes.transcribe.pipeline import run_passes
from asrbridge.scoring.wer import score_transcripts

ROWS = ("dry", "A", "B", "printed", "blind", "C", "D", "E", "F", "G", "dry-treated", "dry-adapted")
MAP_PRIOR = 300.0  # The default prior would adapt to these speakers instead of the room.
WPE_TAPS = 37  # 0.3 s. The library's 10 are meant for arrays.

type AudioProcessor = Callable[[Floats], Floats]

_log = logging.getLogger("asrbridge.recipes.distant")


def run_experiment(
    dev: Path,
    test: Path,
    responses: Path,
    rooms: list[str],
    rows: list[str],
    output: Path,
    every: int = 1,
    dev_every: int = 1,
    jobs: int | None = None,
) -> None:
    """Write `results.json`. With `every` above 1, a room's distances get different utterances."""
    if unknown := [row for row in rows if row not in ROWS]:
        raise InputError(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    training_corpus, test_corpus = (
        read_transcribed_corpus(dev, dev_every),
        read_transcribed_corpus(test, every),
    )
    training_corpus = replace(training_corpus, segments=training_corpus.segments[::dev_every])
    key = compute_fingerprint([hash_path(dev), dev_every])
    experiments = {
        r: RoomExperiment(output / r, read_responses(responses, r), training_corpus, key, jobs)
        for r in rooms
    }
    subsets = {
        (room, meters): replace(
            test_corpus, segments=test_corpus.segments[number * every // 2 :: every]
        )
        for room, experiment in experiments.items()
        for number, meters in enumerate(experiment.test_distances)
    }
    cells, estimates = [], []
    with Runner(output / "steps", jobs) as runner:
        for row, ((room, meters), subset) in product(rows, subsets.items()):
            experiment, directory = experiments[room], output / room / f"{meters:g}m" / row
            corpus = write_processed_corpus(
                subset, experiment.build_processor(row, meters), directory
            )
            counts = count_errors(runner, corpus, experiment.prepare_model(row, meters))
            cells.append({"row": row, "room": room, "metres": meters, "counts": counts})
            n_errors, n_words = np.sum(counts, axis=0)
            _log.info("%s, %s, %g m: %d errors in %d words", row, room, meters, n_errors, n_words)
            if row == "F":
                estimated_distances = experiment.estimate_distances(subset, meters)
                estimates.append({"room": room, "metres": meters, "estimates": estimated_distances})
    write_lines(output / "results.json", [json.dumps({"cells": cells, "distances": estimates})])


@dataclass
class RoomExperiment:
    """A room: calibrated at its nearest, middle and farthest distances, and tested at others."""

    directory: Path
    files: dict[float, Path]
    training_corpus: Corpus
    training_corpus_key: str
    jobs: int | None

    @property
    def calibration_distances(self) -> list[float]:
        distances = sorted(self.files)
        return [distances[0], distances[(len(distances) - 1) // 2], distances[-1]]

    @property
    def test_distances(self) -> list[float]:
        others = sorted(self.files.keys() - self.calibration_distances)
        return sorted({others[0], others[-1]})

    @cached_property
    def calibration_directory(self) -> Path:
        pairs = [(distance, self.files[distance]) for distance in self.calibration_distances]
        build = partial(
            calibrate, self.training_corpus, pairs, settings=AdaptConfig(jobs=self.jobs)
        )
        digests = [(distance, hash_path(file)) for distance, file in pairs]
        key = self.training_corpus_key, digests, fingerprint_package()
        return build_cached_directory(self.directory / "room", key, build)

    def build_processor(self, row: str, distance: float) -> AudioProcessor:
        """Return the function that maps dry speech to the recognizer's input for `row`."""
        if row == "dry-treated":
            return lambda dry: dereverberate(
                dry, RESPONSE_SAMPLE_RATE, late_reverb.read_late_reverb_network()
            )
        if row.startswith("dry"):
            return lambda dry: dry
        response = read_response(self.files[distance])
        if row == "A":
            return partial(apply_impulse_response, response=response)
        if row == "B":
            return lambda dry: apply_wpe(apply_impulse_response(dry, response))
        weights = self.get_weights(row, distance, response)
        return lambda dry: dereverberate(
            apply_impulse_response(dry, response),
            RESPONSE_SAMPLE_RATE,
            late_reverb.read_late_reverb_network(),
            weights,
        )

    def get_weights(self, row: str, distance: float, response: Floats) -> Floats | None:
        if row == "blind":
            return None
        if row == "E":
            segments = self.training_corpus.segments
            sample = segments[:: max(len(segments) // 12, 1)]
            speech = (read_segment_samples(self.training_corpus, segment) for segment in sample)
            return fit_position(
                late_reverb.read_late_reverb_network(), speech, [response], distance
            ).weights
        position = room_files.read_room(self.calibration_directory).find_by_distance(
            self.calibration_distances[0] if row == "C" else distance
        )
        if row == "printed":
            return fixed_weights(late_reverb.read_late_reverb_network(), position.late_fractions)
        return position.weights

    def estimate_distances(self, corpus: Corpus, distance: float) -> list[float]:
        """Estimate the distance from each utterance separately, as `dereverb apply` does."""
        room = room_files.read_room(self.calibration_directory)
        add_reverberation = self.build_processor("A", distance)
        wet = (
            add_reverberation(read_segment_samples(corpus, segment)) for segment in corpus.segments
        )
        return [
            room.find_by_clarity(
                read_clarity(w, RESPONSE_SAMPLE_RATE, late_reverb.read_late_reverb_network())
            ).distance
            for w in wet
        ]

    def prepare_model(self, row: str, distance: float) -> Path | None:
        if row == "dry-adapted":
            build = partial(self.write_adapted_model, lambda dry: dry)
            return build_cached_directory(
                self.directory.parent / "dry-model", self.training_corpus_key, build
            )
        if row not in ("F", "G"):
            return None
        if row == "F":
            weight = (
                room_files.read_room(self.calibration_directory)
                .find_by_distance(distance)
                .prior_weight
            )
            key = hash_path(self.calibration_directory), weight
            return build_cached_directory(
                self.directory / f"model-F-{weight:g}",
                key,
                partial(self.write_updated_model, distance),
            )
        key = hash_path(self.calibration_directory), hash_path(self.files[distance])
        build = partial(self.write_adapted_model, self.build_processor(row, distance))
        return build_cached_directory(self.directory / f"model-G-{distance:g}m", key, build)

    def write_updated_model(self, distance: float, output: Path) -> None:
        source = load_acoustic_model(None, None, "utf-8")
        words = choose_dictionary(source, None, "utf-8")
        room, start = self.calibration_directory, time.process_time()
        model = updated_model(room, distance, source)
        _log.info("the fast update took %.2f CPU s", time.process_time() - start)
        write_in_source_format(model, output, source, words)

    def write_adapted_model(self, process: AudioProcessor, output: Path) -> None:
        """Run `adapt map`, since the bundled model's training data is unavailable."""
        matched = write_processed_corpus(self.training_corpus, process, self.directory / "matched")
        settings = AdaptConfig(prior=MAP_PRIOR, jobs=self.jobs)
        write_adapted(adapt_model(matched, "map", settings), output)
        shutil.rmtree(self.directory / "matched")


def build_cached_directory(directory: Path, key: object, build: Callable[[Path], object]) -> Path:
    """Build the directory, unless an earlier run built it with the same `key`."""
    key_file, key_hash = directory.with_name(f"{directory.name}.key"), compute_fingerprint(key)
    if not (directory.exists() and key_file.exists() and read_text(key_file).strip() == key_hash):
        if key_file.exists():
            shutil.rmtree(directory, ignore_errors=True)
        build(directory)
        write_lines(key_file, [key_hash])
    return directory


def read_responses(table: Path, room: str) -> dict[float, Path]:
    """Return the impulse response files of `room` by distance, the first for each distance."""
    lines = [(n, [cell.strip() for cell in line.split("\t")]) for n, line in numbered_lines(table)]
    header, files = [cell.lower() for cell in lines[0][1]] if lines else [], {}
    for number, cells in lines[1:]:
        row = dict(zip(header, cells, strict=False))
        if not row.keys() >= {"file", "room", "distance_m"}:
            raise InputError("needs the columns file, room and distance_m", table, line=number)
        if row["room"].casefold() == room.casefold():
            distance = fields.parse_number(row["distance_m"], "the distance", table, number)
            files.setdefault(distance, table.parent / row["file"])
    if len(files) < 4:
        raise InputError(f"has {len(files)} distances for {room!r}, and four are needed", table)
    return files


def read_transcribed_corpus(path: Path, every: int) -> Corpus:
    corpus = read_corpus(path)
    if not 1 <= every <= len(corpus.segments):
        raise InputError(f"has {len(corpus.segments)} utterances; cannot take 1 in {every}", path)
    if untranscribed_ids := [segment.id for segment in corpus.segments if segment.words is None]:
        raise InputError(f"has no text for {format_truncated_list(untranscribed_ids)}", path)
    return corpus


def read_segment_samples(corpus: Corpus, segment: Segment) -> Floats:
    return read_audio(
        corpus.recordings[segment.recording], RESPONSE_SAMPLE_RATE, segment.start, segment.end
    )


def apply_impulse_response(dry: Floats, response: Floats) -> Floats:
    """Convolve `dry` with `response`, preserving its level unless that would clip."""
    wet = reverberate(dry, response)
    return wet * min(dry.std() / (wet.std() + 1e-9), CEILING / (abs(wet).max() + 1e-9))


def apply_wpe(wet: Floats) -> Floats:
    with needs_extra("oracles", "row B"):
        from nara_wpe.utils import istft, stft
        from nara_wpe.wpe import wpe_v8
    spectra = stft(wet[None].astype(np.float64), size=512, shift=128).transpose(2, 0, 1)
    processed = wpe_v8(spectra, taps=WPE_TAPS, delay=3, iterations=3)
    return istft(processed.transpose(1, 2, 0), size=512, shift=128)[0, : len(wet)]


def write_processed_corpus(corpus: Corpus, process: AudioProcessor, directory: Path) -> Corpus:
    """Write one file per segment, so that CMN is per utterance as in stock pocketsphinx."""
    recordings, segments = {}, []
    for segment in corpus.segments:
        path = directory / f"{escape_file_name(segment.id)}.wav"
        write_samples(
            process(read_segment_samples(corpus, segment)),
            RESPONSE_SAMPLE_RATE,
            path,
            overwrite=True,
        )
        recordings[segment.id] = Recording(segment.id, path)
        segments.append(Segment(segment.id, segment.id, words=segment.words))
    return Corpus(recordings, tuple(segments))


def count_errors(runner: Runner, corpus: Corpus, model: Path | None) -> list[tuple[int, int]]:
    """Return each utterance's error and word counts from one unadapted pass, as in the paper."""
    settings = TranscribeConfig(model, passes=1, effort="fast", diarize=False)
    transcription = run_passes(runner, corpus, settings)
    for name, error in transcription.failures.items():
        raise InputError(f"{name}: {error}")
    scored = score_transcripts(corpus.transcript, transcription.final).segments
    return [
        (segment_score.alignment.counts.errors, segment_score.alignment.counts.words)
        for segment_score in scored
    ]
