"""Assemble, score and write the result of `transcribe`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from asrbridge.acoustic.adaptation.speaker_adapter import SpeakerAdaptation
from asrbridge.core.corpus import Corpus
from asrbridge.core.files import write_lines
from asrbridge.core.lattice import Lattice
from asrbridge.core.models.calibration import Calibration
from asrbridge.core.outputs import OutputDirectory, derive_outputs
from asrbridge.core.transcript import Segment, Transcript, Word, get_speaker, interleave_words
from asrbridge.formats import registry
from asrbridge.formats.common.fields import format_span_id
from asrbridge.formats.native import word_details
from asrbridge.lattices.confidence import calibrate
from asrbridge.recipes.decoding.context import DecodingContext
from asrbridge.recipes.decoding.hypothesis import Hypothesis
from asrbridge.recipes.features.chunks import Chunk, shift_to_recording_time
from asrbridge.recipes.report.page import write_report
from asrbridge.recipes.runner import Result
from asrbridge.recipes.transcribe.run_directory import (
    REPORT_NAME,
    SUMMARY_NAME,
    TRANSCRIPT_FORMATS,
    find_run_outputs,
    prepare_run_directory,
)
from asrbridge.recipes.transcribe.timed_outputs import write_timed_outputs
from asrbridge.scoring.subsets import is_timed, select_decoded_subset
from asrbridge.scoring.wer import Score, score_transcripts
from asrbridge.wrappers.inventory import get_versions

RUN_VERSION = 1

_SCORE_FIELDS = ("wer", "words", "substitutions", "deletions", "insertions")


@dataclass(frozen=True, slots=True)
class Transcription:
    passes: tuple[Transcript, ...]
    """One transcript per numbered pass. Any but the last may cover only a sample."""
    failures: dict[str, Exception]
    """By segment id."""
    speaker_adaptations: Mapping[str, Result[SpeakerAdaptation]]
    """By speaker."""
    chunk_hypotheses: tuple[tuple[str, float, Result[Hypothesis]], ...] = ()
    """Each chunk's id, start time and last hypothesis with a lattice."""
    turns: Transcript | None = None
    """The last pass by speaker turn, where any recording was diarized."""
    sampled_turns: Transcript | None = None
    """The turns that pass 1 decoded."""
    with_confidences: Transcript | None = None
    """The last pass with its posteriors mapped to calibrated confidences."""
    pass_names: tuple[str, ...] = ()
    has_posteriors: bool = False
    """Whether the last pass gives each word a posterior."""
    side_ids: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the id of a segment with a talker on each channel: the ids of its sides in `passes`."""

    @property
    def final(self) -> Transcript:
        return self.with_confidences or self.passes[-1]

    def join_sides(self, transcript: Transcript) -> Transcript:
        """Merge the sides of each call in `transcript` into one segment, in order of time."""
        segments = {segment.id: segment for segment in transcript}
        positions = {name: index for index, name in enumerate(segments)}
        for name, side_ids in self.side_ids.items():
            sides = [segments.pop(side_id) for side_id in side_ids if side_id in segments]
            if len(sides) == len(side_ids):
                words, positions[name] = interleave_words(sides), positions[sides[0].id]
                segments[name] = replace(sides[0], id=name, channel=None, words=words)
        return Transcript(tuple(sorted(segments.values(), key=lambda s: positions[s.id])))

    def calibrate_confidences(self, calibration: Calibration | None) -> Transcription:
        """Calibrate `final` and `turns`. The last pass keeps raw posteriors for fitting."""
        if calibration is None or not self.has_posteriors:
            return self
        turns = self.turns and calibrate(self.turns, calibration)
        return replace(self, turns=turns, with_confidences=calibrate(self.passes[-1], calibration))

    def lattices(self) -> Iterator[Lattice]:
        """Yield each chunk's last lattice, with times relative to the recording."""
        for name, start, hypothesis in self.chunk_hypotheses:
            if lattice := hypothesis.load().lattice:
                yield replace(lattice, id=name, times=lattice.times + start)


def assemble_transcription(context: DecodingContext, has_posteriors: bool) -> Transcription:
    """Join chunks into segments. A segment fails if any of its chunks failed."""
    corpus, speech, chunk_failures = context.corpus, context.speech, context.failures
    failures = dict(speech.failures)
    for name, chunks in speech.chunks.items():
        if errors := [chunk_failures[chunk] for chunk in chunks if chunk in chunk_failures]:
            failures[name] = errors[0]
    segments = [(s, speech.chunks[s.id]) for s in corpus.segments if s.id not in failures]
    transcripts = (
        Transcript(
            tuple(
                _join_chunks(s, chunks, hypotheses)
                for s, chunks in segments
                if all(p in hypotheses for p in chunks)
            )
        )
        for hypotheses in (result.hypotheses for result in context.results)
    )
    lattices = next((r.lattices for r in reversed(context.results) if r.lattices), {})
    chunk_hypotheses = (
        (
            s.id if len(chunks) == 1 else format_span_id(s.id, p.start, p.start + p.seconds),
            p.start,
            lattices[p],
        )
        for s, chunks in segments
        for p in chunks
        if p in lattices
    )
    return Transcription(
        tuple(transcripts),
        failures,
        {name: a for model in context.adaptations.values() for name, a in model.speakers.items()},
        tuple(chunk_hypotheses),
        pass_names=tuple(result.name for result in context.results),
        has_posteriors=has_posteriors,
    )


def merge_transcriptions(corpus: Corpus, parts: Mapping[str, Transcription]) -> Transcription:
    """Merge the transcriptions of named groups, in the order of `corpus`."""
    segment_indices = {segment.id: index for index, segment in enumerate(corpus.segments)}
    passes = (
        Transcript(
            tuple(sorted((s for text in texts for s in text), key=lambda s: segment_indices[s.id]))
        )
        for texts in zip(*(part.passes for part in parts.values()), strict=True)
    )
    return Transcription(
        tuple(passes),
        {name: error for part in parts.values() for name, error in part.failures.items()},
        {
            f"{group}/{speaker}" if group else speaker: adaptation
            for group, part in parts.items()
            for speaker, adaptation in part.speaker_adaptations.items()
        },
        tuple(
            chunk_hypothesis
            for part in parts.values()
            for chunk_hypothesis in part.chunk_hypotheses
        ),
        pass_names=next((part.pass_names for part in parts.values()), ()),
        has_posteriors=all(part.has_posteriors for part in parts.values()),
    )


def score_passes(transcription: Transcription, reference: Transcript | None) -> list[Score | None]:
    """Score each pass on the segments that it covers. None means no reference words."""
    pairs = [(reference, text) for text in (*transcription.passes[:-1], transcription.final)]
    if reference and not all(segment.channel for segment in reference):
        pairs = [(reference, transcription.join_sides(text)) for _, text in pairs]
    turns, sampled_turns = transcription.turns, transcription.sampled_turns
    if (
        reference
        and turns
        and sampled_turns
        and len(sampled_turns) < len(turns)
        and is_timed(reference)
    ):
        pairs[0] = select_decoded_subset(reference, turns, sampled_turns)
    scores = (
        score_transcripts(expected, text, trim_reference=True) if expected and text else None
        for expected, text in pairs
    )
    return [score if score and score.total.words else None for score in scores]


def summarize_passes(transcription: Transcription, scores: Sequence[Score | None]) -> list[dict]:
    """Return one row of error counts for each pass."""
    rows = []
    passes = zip_longest(transcription.passes, scores, transcription.pass_names)
    for pass_number, (text, score, pass_name) in enumerate(passes, 1):
        counts = score.total if score else None
        rows.append(
            {"pass": pass_number, "name": pass_name or ""}
            | {name: getattr(counts, name, None) for name in _SCORE_FIELDS}
            | {"sampled": len(text) < len(transcription.final)}
        )
    return rows


def write_run(
    transcription: Transcription,
    run_directory: Path,
    corpus: Corpus,
    settings: Mapping[str, Any],
    seconds: Mapping[str, float],
    reference: Transcript | None = None,
    *,
    discovered_files: Iterable[Path] = (),
) -> None:
    """Write the transcripts, `run.json` and the report, and remove an earlier run's others.

    `seconds` is the time that each of the runner's stages took. `discovered_files` are the
    inputs that were found next to others and not named.
    """
    final = transcription.final
    turns = Transcript(
        tuple(replace(s, speaker=get_speaker(s)) for s in transcription.turns or final)
    )
    prepare_run_directory(
        run_directory,
        len(transcription.passes),
        transcription.has_posteriors,
        (turn.recording for turn in turns),
    )
    scores = score_passes(transcription, reference)
    summary = {
        "version": RUN_VERSION,
        "settings": settings,
        "discovered_files": sorted(map(str, discovered_files)),
        "versions": get_versions((settings.get("engine", ""),)),
        "passes": [
            row | {"seconds": _get_pass_seconds(row["pass"], seconds)}
            for row in summarize_passes(transcription, scores)
        ],
        "seconds": {stage: round(duration, 2) for stage, duration in seconds.items()},
        "speakers": {
            name: _summarize_adaptation(adaptation.load())
            for name, adaptation in transcription.speaker_adaptations.items()
        },
        "failures": {name: str(error) for name, error in transcription.failures.items()},
    }
    allow_pipes = settings.get("allow_pipes", False)
    with derive_outputs(directory := OutputDirectory(run_directory)):
        output_paths = write_timed_outputs(turns, run_directory) + _write_transcripts(
            transcription, run_directory
        )
        outputs = {"outputs": [file.relative_to(run_directory).as_posix() for file in output_paths]}
        summary_path, report = run_directory / SUMMARY_NAME, run_directory / REPORT_NAME
        write_lines(summary_path, [json.dumps(summary | outputs, indent=1, default=str)])
        write_report(
            report,
            summary,
            corpus,
            turns,
            final,
            scores[-1],
            allow_pipes=allow_pipes,
            embed_audio=settings.get("embed_audio", False),
        )
    directory.remove_files(
        set(find_run_outputs(run_directory)) - {*output_paths, summary_path, report}
    )


def _write_transcripts(transcription: Transcription, directory: Path) -> list[Path]:
    paths = []
    pass_transcripts = {
        f"pass{pass_number}": text for pass_number, text in enumerate(transcription.passes, 1)
    }
    for name, transcript in {**pass_transcripts, "final": transcription.final}.items():
        for suffix, format_name in TRANSCRIPT_FORMATS.items():
            paths.append(directory / (name + suffix))
            text = transcript if format_name == "ctm" else transcription.join_sides(transcript)
            registry.write(text, paths[-1], "transcript", format_name)
    if transcription.has_posteriors:
        paths.append(directory / word_details.FILE_NAME)
        word_details.write_word_details(transcription.passes[-1], paths[-1])
    return paths


def _get_pass_seconds(pass_number: int, seconds: Mapping[str, float]) -> float:
    """Return the duration of a pass, including the adaptation that precedes it."""
    stages = f"pass {pass_number}", f"adaptation {pass_number - 1}"
    return round(sum(seconds.get(stage, 0.0) for stage in stages), 2)


def _join_chunks(
    segment: Segment, chunks: list[Chunk], hypotheses: Mapping[Chunk, Result[Hypothesis]]
) -> Segment:
    words: list[Word] = []
    for chunk in chunks:
        chunk_words = hypotheses[chunk].load().words
        for word, shifted_word in zip(
            chunk_words, shift_to_recording_time(chunk_words, chunk), strict=True
        ):
            details: dict[str, Any] = {"scores": word.scores, "rivals": word.rivals}
            words.append(
                replace(shifted_word, **details) if word.scores or word.rivals else shifted_word
            )
    return replace(segment, words=tuple(words))


def _summarize_adaptation(adaptation: SpeakerAdaptation) -> dict[str, object]:
    return {
        "transform": adaptation.transform_type,
        "seconds": round(adaptation.seconds, 1),
        "gain": round(adaptation.likelihood_gain, 2),
    }
