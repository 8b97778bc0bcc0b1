"""Adapt an acoustic model of any toolkit to some speech: by MAP, MLLR, CMLLR or MPE."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from asrbridge.acoustic.adaptation import mllr
from asrbridge.acoustic.adaptation.speaker_transform import SpeakerTransform, embed_transform
from asrbridge.acoustic.frontend.bandwidth import is_wide_band
from asrbridge.acoustic.gmm.reestimation import map_adapt_gaussians, map_adapt_weights
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.model import AcousticModel
from asrbridge.core.statistics import Statistics
from asrbridge.core.transform import Affine, Target, Transform
from asrbridge.formats.common.fields import replace_whitespace
from asrbridge.formats.inputs import CorpusLike
from asrbridge.recipes.estimation import examples as training_examples
from asrbridge.recipes.estimation.accumulation import AccumulationOptions, Checkpoint, Iteration
from asrbridge.recipes.estimation.mpe import train_mpe
from asrbridge.recipes.estimation.trainer import Trainer
from asrbridge.recipes.features.bandwidth import check_bandwidth, partition_by_bandwidth
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.objects import (
    G2PLike,
    LexiconLike,
    LmLike,
    ModelLike,
    store_object_fields,
    to_path,
)
from asrbridge.recipes.references import TranscriptLike, read_speech
from asrbridge.recipes.resources.model_output import write_in_source_format
from asrbridge.recipes.resources.models import (
    AcousticModelHandle,
    choose_dictionary,
    load_acoustic_model,
)
from asrbridge.recipes.resources.new_words import PronunciationProvider
from asrbridge.recipes.runner import Result, Runner

METHODS = ("map", "mllr", "global-mllr", "cmllr", "global-cmllr", "mpe")

_N_ITERATIONS, _TRANSFORM_ROUNDS, _MPE_ITERATIONS = 2, 3, 4
_VARIANCE_PRIOR, _WEIGHT_PRIOR = 4.0, 2.0  # Multiples of the prior for the means.
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AdaptConfig:
    """The options of `adapt_model`. Each model is a path or the object itself.

    Args:
        model: The acoustic model. The default is the bundled US English one.
        dictionary: The pronunciations. The default is the model's own.
        g2p: The G2P model for words that the dictionary lacks.
        lm: The language model that decodes segments with no transcript.
        prior: The MAP relevance factor: the weight of a Gaussian's prior mean, in frames.
        exact: Trust the transcripts: do not cut segments or skip mismatched spans.
        bandwidth: `"narrow"` adapts a telephone model that is derived from `model`, and `"wide"`
            adapts `model` itself. With None, a method that gives a model follows most segments.

    Raises:
        InputError: `prior` is out of range.

    Example:
        >>> asrbridge.AdaptConfig(model="toy-model", prior=5).prior
        5
    """

    model: ModelLike | None = None
    dictionary: LexiconLike | None = None
    g2p: G2PLike | None = None
    lm: LmLike | None = None
    prior: float = 10.0
    jobs: int | None = None
    encoding: str = "utf-8"
    allow_pipes: bool = False
    progress: bool = False
    exact: bool = False
    bandwidth: str | None = None

    def __post_init__(self) -> None:
        store_object_fields(self)
        check_bandwidth(self.bandwidth)
        if not 0 < self.prior <= 1e6:
            raise InputError(f"prior must be in (0, 1e6] frames, got {self.prior}")


@dataclass(frozen=True, slots=True)
class AdaptationResult:
    source: AcousticModelHandle
    dictionary: Source
    model: AcousticModel
    transforms: tuple[Transform, ...] = ()
    """From CMLLR, and from MLLR with one class."""
    speakers: dict[str, SpeakerTransform] = field(default_factory=dict)
    classes: int = 0
    """The number of MLLR regression classes with enough frames."""
    utterances: int = 0
    seconds: float = 0.0
    history: tuple[Iteration, ...] = ()
    failures: dict[str, Exception] = field(default_factory=dict)
    """The errors of the excluded segments, by segment id."""


def adapt(
    corpus: CorpusLike,
    method: str,
    settings: AdaptConfig | None = None,
    *,
    text: TranscriptLike | None = None,
) -> AdaptationResult:
    """Adapt a model to transcripts, or to confidently decoded words where a segment has none.

    Args:
        corpus: Audio files, a directory, a Kaldi data directory or a `Corpus`.
        method: `map`, `mllr`, `global-mllr`, `global-cmllr` or `mpe` estimate one model. `cmllr`
            estimates a transform for each speaker and leaves the model unchanged.
        settings: The model to adapt, and the other options.
        text: A transcript, its file, or the words of a single recording. The default is the
            corpus's own text, or the text file beside each recording.

    Returns:
        The new `model`, any `transforms`, and the excluded segments in `failures`.

    Raises:
        InputError: `method` is unknown, an input cannot be read, or no segment is usable.

    Example:
        >>> config = asrbridge.AdaptConfig(dictionary="words.dic", jobs=1)
        >>> adapted = asrbridge.adapt_model("data", "global-mllr", config)
        >>> aligned = asrbridge.align("data", model=adapted.model, dictionary="words.dic")
        >>> adapted.utterances, aligned.failures
        (1, {})
    """
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    settings = settings or AdaptConfig()
    corpus = read_speech(corpus, text, encoding=settings.encoding)
    # A transform is applied to `model` itself, so it cannot be estimated on a derived one.
    detect_bandwidth = method not in ("cmllr", "global-mllr")
    with open_trainer(corpus, settings, detect_bandwidth) as (trainer, source, dictionary):
        adapter = _ModelAdapter(trainer, source.loaded.model, settings)
        checkpoint = adapter.run_adaptation(method)
        examples = trainer.get_examples(checkpoint)
    seconds = sum(
        example.chunk.seconds - sum(b - a for a, b in example.low_confidence_spans)
        for example in examples
    )
    return AdaptationResult(
        source,
        dictionary,
        checkpoint.model,
        adapter.transforms,
        checkpoint.transforms,
        adapter.classes,
        len({example.id for example in examples}),
        seconds,
        checkpoint.history,
        trainer.get_failures(checkpoint),
    )


@contextmanager
def open_trainer(
    corpus: Corpus, settings: AdaptConfig, detect_bandwidth: bool = False
) -> Iterator[tuple[Trainer, AcousticModelHandle, Source]]:
    """Yield a trainer for `corpus`, with its acoustic model and dictionary."""
    source = load_acoustic_model(
        to_path(settings.model), None, settings.encoding, settings.bandwidth
    )
    dictionary = choose_dictionary(source, to_path(settings.dictionary), settings.encoding)
    scored_segments = [segment for segment in corpus.segments if not segment.is_unscored]
    transcribed = replace(corpus, segments=tuple(s for s in scored_segments if s.words is not None))
    untranscribed = replace(corpus, segments=tuple(s for s in scored_segments if s.words is None))
    with Runner(None, settings.jobs, progress=settings.progress) as runner:
        if (
            detect_bandwidth
            and not settings.bandwidth
            and is_wide_band(source.loaded.model.front_end)
        ):
            narrow = partition_by_bandwidth(runner, corpus, None, settings.allow_pipes).get(
                "narrow"
            )
            if narrow and 2 * len(narrow.segments) > len(corpus.segments):
                _log.info("the adapted model is a narrow-band one")
                source = replace(source, is_narrow_band=True)
        pronouncer, training_set = (
            PronunciationProvider(runner, source, dictionary, to_path(settings.g2p)),
            training_examples.TrainingSet(),
        )
        if transcribed.segments:
            training_set = training_examples.build_supervised_set(
                pronouncer, transcribed, settings.allow_pipes, settings.exact
            )
        if untranscribed.segments:
            decoded_set = training_examples.build_unsupervised_set(
                pronouncer, untranscribed, to_path(settings.lm), settings.allow_pipes
            )
            training_set = training_examples.TrainingSet(
                training_set.examples + decoded_set.examples,
                training_set.failures | decoded_set.failures,
            )
        yield Trainer(runner, training_set, source), source, dictionary


def write_adapted(adapted: AdaptationResult, output: PathLike) -> None:
    """Write the adapted model as a directory in the format of the source model."""
    write_in_source_format(adapted.model, output, adapted.source, adapted.dictionary)


def create_affine_transform(name: str, target: Target, matrix: Floats) -> Transform:
    """Create a transform from the extended matrix [A b]."""
    matrix = matrix.astype(np.float32)
    return Transform(replace_whitespace(name), target, (Affine(matrix[:, :-1], matrix[:, -1]),))


def create_validated_checkpoint(trainer: Trainer, model: AcousticModel) -> Result[Checkpoint]:
    """Return a speaker-independent checkpoint that excludes mismatched examples."""
    checkpoint = trainer.compute_checkpoint(
        partial(Checkpoint, model.speaker_independent or model), "original"
    )
    return trainer.run_iteration(
        checkpoint, "unadapted", None, AccumulationOptions(check_mismatch=True)
    )


def create_cmllr_checkpoint(
    trainer: Trainer, validated: Result[Checkpoint], model: AcousticModel, *, pooled: bool = False
) -> Result[Checkpoint]:
    """Return a checkpoint with a CMLLR transform per speaker, shared if `pooled`."""
    target = trainer.compute_checkpoint(
        partial(replace, validated.load(), model=model), validated, "target"
    )
    transforms = trainer.estimate_speaker_transforms(
        validated, target, _TRANSFORM_ROUNDS, pooled=pooled
    )
    if pooled:
        transforms = {
            example.speaker: transforms[""] for example in trainer.get_examples(target.load())
        }
    return trainer.compute_checkpoint(
        partial(replace, target.load(), transforms=transforms), target, pooled
    )


class _ModelAdapter:
    def __init__(self, trainer: Trainer, model: AcousticModel, settings: AdaptConfig) -> None:
        self._trainer, self._model, self._settings = trainer, model, settings
        self.transforms: tuple[Transform, ...] = ()
        self.classes = 0

    def run_adaptation(self, method: str) -> Checkpoint:
        trainer, model, si_model = self._trainer, self._model, self._model.speaker_independent
        checkpoint = validated = create_validated_checkpoint(trainer, model)
        pooled = method == "global-cmllr"
        if method == "global-mllr":
            checkpoint, si_model = (
                trainer.compute_checkpoint(
                    partial(replace, validated.load(), model=model), "plain"
                ),
                None,
            )
        elif si_model or method.endswith("cmllr"):
            checkpoint = create_cmllr_checkpoint(trainer, validated, model, pooled=pooled)
        if method.endswith("cmllr"):
            transforms = checkpoint.load().transforms.items()
            self.transforms = tuple(
                create_affine_transform(n, "features", transform.matrix)
                for n, transform in transforms
            )
        else:
            si_model = (
                si_model
                and self._run_iterations(validated, method, "speaker-independent").load().model
            )
            checkpoint = self._run_iterations(checkpoint, method, "adapting")
        if method == "mpe":
            checkpoint = train_mpe(trainer, checkpoint, _MPE_ITERATIONS)
        result = trainer.run_iteration(checkpoint, "adapted", None, AccumulationOptions()).load()
        model = replace(result.model, speaker_independent=si_model)
        if pooled:
            shared = next(iter(result.transforms.values()))
            return replace(
                result, model=embed_transform(model, shared.matrix), transforms={"all": shared}
            )
        return replace(result, model=model)

    def _run_iterations(
        self, checkpoint: Result[Checkpoint], method: str, stage: str
    ) -> Result[Checkpoint]:
        """Align with the latest model, but always update from the initial one."""
        update = partial(self._update_model, method, checkpoint.load().model)
        for _ in range(_N_ITERATIONS):
            checkpoint = self._trainer.run_iteration(
                checkpoint, stage, update, AccumulationOptions()
            )
        return checkpoint

    def _update_model(
        self, method: str, initial_model: AcousticModel, _: AcousticModel, statistics: Statistics
    ) -> AcousticModel:
        if method == "global-mllr":
            model, affine = mllr.estimate_global_mllr(initial_model, statistics.moments)
            self.transforms, self.classes = (Transform("global", "means", (affine,)),), 1
            return model
        mllr_model, self.classes = mllr.adapt_with_mllr(initial_model, statistics.moments)
        if method == "mllr":
            return mllr_model
        streams, prior = [], self._settings.prior
        for stream, moments, occupancy in zip(
            mllr_model.streams, statistics.moments, statistics.occupancies, strict=True
        ):
            stream = map_adapt_gaussians(stream, moments, prior, _VARIANCE_PRIOR * prior)
            streams.append(map_adapt_weights(stream, occupancy, _WEIGHT_PRIOR * prior))
        return replace(initial_model, streams=tuple(streams))
