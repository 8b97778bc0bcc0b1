"""Multipass transcription, by default after the LIUM system for the ESTER campaigns."""

import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.models.diarizer import BAND_LABELS
from asrbridge.core.protection import protect_inputs, register_inputs
from asrbridge.core.transcript import Transcript
from asrbridge.formats.inputs import CorpusLike, read_inputs
from asrbridge.formats.model.files import collect_discovered_files
from asrbridge.recipes import groups
from asrbridge.recipes.decoding import passes as pass_types
from asrbridge.recipes.decoding.kinds import gaussian
from asrbridge.recipes.decoding.pass_tables import describe_pass
from asrbridge.recipes.decoding.passes import ReadLattices, ReadTranscript
from asrbridge.recipes.decoding.plan import Plan, run_plan
from asrbridge.recipes.features.bandwidth import partition_by_bandwidth
from asrbridge.recipes.features.channels import find_sides
from asrbridge.recipes.objects import to_path
from asrbridge.recipes.resources.confidence import load_calibration
from asrbridge.recipes.resources.models import (
    load_acoustic_model,
)
from asrbridge.recipes.runner import Runner
from asrbridge.recipes.transcribe import speaker_turns
from asrbridge.recipes.transcribe.config import TranscribeConfig, plan_passes
from asrbridge.recipes.transcribe.result import (
    Transcription,
    assemble_transcription,
    merge_transcriptions,
    write_run,
)
from asrbridge.recipes.transcribe.run_directory import prepare_run_directory

_log = logging.getLogger(__name__)


@protect_inputs()
def transcribe(
    corpus: CorpusLike,
    output: PathLike,
    settings: TranscribeConfig | None = None,
    *,
    jobs: int | None = None,
    progress: bool = False,
    reference: Transcript | None = None,
) -> Transcription:
    """Transcribe speech into a run directory, reusing its saved steps that are still valid.

    Args:
        corpus: A `Corpus`, or the paths of audio files, directories or Kaldi data directories.
        output: The run directory, which gets the transcripts, `run.json` and `report.html`.
        settings: The models and the passes. None uses the bundled US English model.
        jobs: The number of worker processes. None is one per core.
        progress: Print each stage's progress to standard error.
        reference: With it, `run.json` has each pass's WER and the report marks the errors.

    Returns:
        The `final` transcript, that of each pass, and the lattices. A segment that fails is left
        out and listed in `failures`.

    Raises:
        InputError: A model or LM is unusable, or a pass does not suit its model.
        EngineError: An engine is missing, or failed while its search was prepared.

    Example:
        >>> config = asrbridge.TranscribeConfig(dictionary="words.dic", lm="lm.arpa", passes=1)
        >>> run = asrbridge.transcribe("speech.wav", "run", config, jobs=1)
        >>> "keeper of the lighthouse" in run.final.segments[0].text
        True
    """
    settings = settings or TranscribeConfig()
    corpus = read_inputs(corpus, encoding=settings.encoding)
    plan = _plan_run(settings)
    calibration = load_calibration(settings.confidence_map or plan.confidence_map or "none")
    register_inputs([*corpus.files, *settings.files])
    recordings = (segment.recording for segment in corpus.segments)
    with Runner(Path(output) / "steps", jobs, progress=progress) as runner:
        prepare_run_directory(Path(output), len(plan.names), plan.has_posteriors, recordings)
        with collect_discovered_files() as discovered_files:
            transcription = run_passes(runner, corpus, settings).calibrate_confidences(calibration)
        if not (settings.dereverb or settings.room):  # An earlier run's may cover other segments.
            shutil.rmtree(runner.directory / "dereverberation", ignore_errors=True)
        write_run(
            transcription,
            Path(output),
            corpus,
            _describe_settings(settings, plan),
            runner.seconds,
            reference,
            discovered_files=discovered_files,
        )
    return transcription


def run_passes(runner: Runner, corpus: Corpus, settings: TranscribeConfig) -> Transcription:
    """Transcribe `corpus` with an existing `runner`, without writing the output files."""
    if settings.dereverb or settings.room or settings.distance is not None:
        return _run_distant_speech(runner, corpus, settings)
    models = {condition: to_path(model) for condition, model in settings.models_for.items()}
    allow_pipes = settings.allow_pipes
    for model in models.values():  # Validate all models before decoding with any.
        if (first := plan_passes(replace(settings, model=model)).passes[0]).kind is gaussian.KIND:
            load_acoustic_model(first.config.model, first.config.engine, settings.encoding)
    diarize = settings.diarize
    if diarize is None and not settings.speakers and _reads_segments(settings):
        diarize = False
    sides = {} if _reads_segments(settings) else find_sides(runner, corpus, allow_pipes)
    turns = speaker_turns.split_into_turns(
        runner,
        corpus,
        sides,
        diarize,
        settings.speakers,
        settings.diarizer,
        allow_pipes,
        settings.vad,
    )
    parts = speaker_turns.partition_by_condition(
        runner, turns.corpus, models, settings.diarizer, allow_pipes
    )
    transcription = {
        condition: _run_bands(runner, part, _get_condition_settings(settings, condition))
        for condition, part in parts.items()
    }
    return turns.restore_segments(merge_transcriptions(turns.corpus, transcription))


def _get_condition_settings(settings: TranscribeConfig, condition: str) -> TranscribeConfig:
    """Select the model of `condition`. One that was given for a band is used unchanged."""
    bandwidth = "wide" if condition.endswith(tuple(BAND_LABELS)) else settings.bandwidth
    model = settings.models_for.get(condition, settings.model)
    return replace(settings, model=model, bandwidth=bandwidth)


def _plan_run(settings: TranscribeConfig) -> Plan:
    """Check the passes against every model of the run, and return those of `model`."""
    plan = plan_passes(settings)
    variants = {name: {"model": model} for name, model in settings.models_for.items()}
    for name, overrides in (variants | {g.name: g.overrides for g in settings.groups}).items():
        kind = plan_passes(replace(settings, **overrides)).passes[0].kind
        if kind is not (run_kind := plan.passes[0].kind):
            raise InputError(
                f"the model for {name!r} is of the kind {kind.name}, but `model` is of the kind "
                f"{run_kind.name}; transcribe those recordings in a run of their own"
            )
    return plan


def _describe_settings(settings: TranscribeConfig, plan: Plan) -> dict[str, Any]:
    search = plan.passes[0].config
    return asdict(settings) | {
        "engine": search.engine,
        "passes": [describe_pass(item) for item in settings.listed_passes] or len(plan.names),
        "lm_weight": search.weights.lm_scale,
        "word_penalty": search.weights.word_penalty,
    }


def _reads_segments(settings: TranscribeConfig) -> bool:
    """Return whether a pass matches its input to the ids of segments, which diarization changes."""
    return any(isinstance(item, ReadLattices | ReadTranscript) for item in settings.listed_passes)


def _run_distant_speech(
    runner: Runner, corpus: Corpus, settings: TranscribeConfig
) -> Transcription:
    # These load SciPy, which is slow to import and not needed otherwise.
    from asrbridge.recipes.dereverb import DereverbConfig
    from asrbridge.recipes.room_model import prepare_distant_speech

    dereverb_config = DereverbConfig.from_options(settings.room, settings.distance)
    model, dictionary = to_path(settings.model), to_path(settings.dictionary)
    options = model, dictionary, settings.encoding, settings.allow_pipes
    distant = prepare_distant_speech(runner, corpus, dereverb_config, *options)
    has_other_models = settings.models_for or any(
        "model" in group.overrides for group in settings.groups
    )
    if has_other_models and distant.model != settings.model:
        _log.warning("the room updates only `model`, not the models in `models_for` or `groups`")
    close_talk_settings = replace(
        settings, model=distant.model, dereverb=False, room=None, distance=None
    )
    dry_corpus = replace(distant.corpus, channel_choice=corpus.channel_choice)
    transcription = run_passes(runner, dry_corpus, close_talk_settings)
    return replace(transcription, failures=distant.failures | transcription.failures)


def _run_bands(runner: Runner, corpus: Corpus, settings: TranscribeConfig) -> Transcription:
    parts = partition_by_bandwidth(runner, corpus, settings.bandwidth, settings.allow_pipes)
    if "narrow" in parts and all(p.kind is not gaussian.KIND for p in plan_passes(settings).passes):
        _log.info("a neural `model` is used unchanged, so it should be one for telephone speech")
        return _run_groups(runner, corpus, settings)
    transcriptions = {
        band if band == "narrow" and len(parts) > 1 else "": _run_groups(
            runner, part, replace(settings, bandwidth=band)
        )
        for band, part in parts.items()
    }
    return merge_transcriptions(corpus, transcriptions)


def _run_groups(runner: Runner, corpus: Corpus, settings: TranscribeConfig) -> Transcription:
    parts = [
        (group.name, part, replace(settings, **group.overrides))
        for group, part in groups.split_into_groups(corpus, settings.groups)
    ]
    return merge_transcriptions(
        corpus,
        {name: _run_group(runner, part, group_settings) for name, part, group_settings in parts},
    )


def _run_group(runner: Runner, corpus: Corpus, settings: TranscribeConfig) -> Transcription:
    plan = plan_passes(settings)
    context = run_plan(runner, corpus, plan, settings.allow_pipes)
    return assemble_transcription(context, plan.has_posteriors)


def create_rescoring_passes(lattices: PathLike, *, adapt: bool = True) -> list[pass_types.Pass]:
    """Return the passes of the `rescore` command, which recompute acoustic and LM scores.

    Args:
        lattices: Lattices with word times, whose ids are those of the corpus's segments.
        adapt: Adapt the acoustic model to each speaker first.

    Returns:
        The `passes` of a `TranscribeConfig`.

    Raises:
        InputError: `transcribe` raises it if it cannot read `lattices`.

    Example:
        >>> passes = asrbridge.create_rescoring_passes("speech.slf")
        >>> config = asrbridge.TranscribeConfig(passes=passes)
    """
    return [
        pass_types.ReadLattices(path=lattices),
        *([pass_types.Adapt()] if adapt else []),
        pass_types.AcousticRescore(intermediate=True),
        pass_types.LmRescore(name="rescoring"),
        pass_types.Consensus(),
    ]
