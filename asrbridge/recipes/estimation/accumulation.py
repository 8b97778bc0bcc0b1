"""Worker steps that align examples and accumulate statistics or estimate speaker transforms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from asrbridge.acoustic.adaptation.speaker_transform import (
    SpeakerTransform,
    compute_state_weights,
    estimate_speaker_transform,
)
from asrbridge.acoustic.decoding.alignment import build_alignment_graph
from asrbridge.acoustic.decoding.forward_backward import ForwardBackward, StatePosteriors
from asrbridge.acoustic.decoding.graph import DecodingGraph, GraphBuilder
from asrbridge.acoustic.decoding.mismatch import compute_alignment_mismatch
from asrbridge.acoustic.gmm.accumulation import (
    AlignedFeatures,
    GmmAccumulator,
    accumulate_transform_statistics,
    apply_transform,
)
from asrbridge.acoustic.gmm.scorer import GmmScorer
from asrbridge.acoustic.training.state_tying import TreeStatistics, expand_all_contexts
from asrbridge.core.arrays import Floats
from asrbridge.core.lexicon import SILENCE
from asrbridge.core.model import AcousticModel
from asrbridge.core.statistics import Statistics
from asrbridge.recipes.estimation.examples import TrainingExample
from asrbridge.recipes.runner import Result

_BEAMS = (200.0, 600.0)  # The second is the retry beam, used if no path survives.
_FLAT_MARGIN_SECONDS, _FLAT_MARGIN_FRACTION = 1.5, 0.05


@dataclass(frozen=True, slots=True)
class Iteration:
    stage: str
    objective: float
    """The log-likelihood per frame or, for MPE, the expected phone accuracy."""
    states: int
    gaussians: int


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The state of training between two iterations."""

    model: AcousticModel
    transforms: dict[str, SpeakerTransform] = field(default_factory=dict)
    """CMLLR transforms by speaker, applied to the features before scoring."""
    failures: dict[str, str] = field(default_factory=dict)
    """The reason for excluding each failed segment, by segment id."""
    history: tuple[Iteration, ...] = ()

    def compute_features(self, example: TrainingExample) -> Floats:
        transform = self.transforms.get(example.speaker)
        return apply_transform(
            example.chunk.compute_features(), transform.matrix if transform else None
        )


@dataclass(frozen=True, slots=True)
class AccumulationOptions:
    """Options for one accumulation pass."""

    check_mismatch: bool = False
    """Exclude examples whose transcript does not match the audio."""
    cmllr: bool = False
    flat_start: bool = False
    """Constrain the words to a uniform segmentation between two silences."""
    monophones: bool = False
    """Accumulate for the monophone states as well as the triphone states."""


@dataclass(frozen=True, slots=True)
class AccumulationResult:
    statistics: Statistics | None
    tree_statistics: TreeStatistics | None
    n_frames: float
    """The number of aligned frames, including low-confidence ones."""
    failures: dict[str, str]
    mismatches: tuple[tuple[str, float], ...]
    """Each example's id and alignment mismatch, if `check_mismatch` was set."""

    def __add__(self, other: AccumulationResult) -> AccumulationResult:
        statistics = self.statistics and other.statistics and self.statistics + other.statistics
        contexts = [
            statistics_part
            for statistics_part in (self.tree_statistics, other.tree_statistics)
            if statistics_part
        ]
        return AccumulationResult(
            statistics,
            TreeStatistics.from_parts(contexts) if contexts else None,
            self.n_frames + other.n_frames,
            self.failures | other.failures,
            self.mismatches + other.mismatches,
        )


def accumulate_statistics(
    examples: Sequence[TrainingExample],
    checkpoint: Result[Checkpoint],
    options: AccumulationOptions,
) -> AccumulationResult:
    """Accumulate statistics. The log-likelihood includes transitions and the CMLLR Jacobian."""
    aligner = _Aligner(checkpoint.load(), _get_forward_backward(checkpoint, False), options)
    scorer, model = aligner.scorer, aligner.scorer.model
    accumulator, transitions = GmmAccumulator(scorer), Statistics.create_empty(model).transitions
    transform = accumulate_transform_statistics(scorer, []) if options.cmllr else None
    weights = compute_state_weights(model) if options.cmllr else np.ones(0)
    log_likelihood = frames = 0.0
    for example, aligned, posteriors in aligner.align_examples(examples):
        accumulator.add_utterance(aligned)
        if options.monophones:
            accumulator.add_utterance(_map_to_monophones(aligned, posteriors, model))
        if transform:
            weighted = aligned._replace(weights=aligned.weights * weights[aligned.states])
            transform += accumulate_transform_statistics(scorer, [weighted])
        n_frames, speaker_transform = (
            len(aligned.features),
            aligner.checkpoint.transforms.get(example.speaker),
        )
        np.add.at(
            transitions,
            tuple(posteriors.transitions.T),
            posteriors.transition_counts * aligned.weights.sum() / n_frames,
        )
        log_likelihood += posteriors.log_likelihood + n_frames * (
            speaker_transform.log_determinant if speaker_transform else 0
        )
        frames += n_frames
    statistics = accumulator.get_statistics(transitions)
    statistics = replace(statistics, log_likelihood=log_likelihood, transform=transform)
    return AccumulationResult(statistics, None, frames, aligner.failures, tuple(aligner.mismatches))


def accumulate_tree_statistics(
    examples: Sequence[TrainingExample],
    checkpoint: Result[Checkpoint],
    options: AccumulationOptions,
) -> AccumulationResult:
    aligner = _Aligner(checkpoint.load(), _get_forward_backward(checkpoint, True), options)
    width = aligner.scorer.model.hmm_states.shape[1]
    parts = [
        TreeStatistics.from_posteriors(s.features, posteriors, width)
        for _, s, posteriors in aligner.align_examples(examples)
    ]
    contexts = TreeStatistics.from_parts(parts) if parts else None
    return AccumulationResult(
        None,
        contexts,
        float(contexts.table[:, 0].sum()) if contexts else 0,
        aligner.failures,
        tuple(aligner.mismatches),
    )


def estimate_cmllr_for_speaker(
    examples: Sequence[TrainingExample],
    alignment_checkpoint: Result[Checkpoint],
    target: Result[Checkpoint],
    rounds: int,
) -> SpeakerTransform:
    """Estimate CMLLR for `target`, aligning with a checkpoint that has the same states."""
    aligner = _Aligner(
        alignment_checkpoint.load(),
        _get_forward_backward(alignment_checkpoint, False),
        AccumulationOptions(),
    )
    scorer = _get_forward_backward(target, False).scorer
    weights, previous_transform = (
        compute_state_weights(scorer.model),
        aligner.checkpoint.transforms.get(examples[0].speaker),
    )
    aligned = [
        s._replace(features=example.chunk.compute_features(), weights=s.weights * weights[s.states])
        for example, s, _ in aligner.align_examples(examples)
    ]
    return estimate_speaker_transform(
        scorer, aligned, previous_transform.matrix if previous_transform else None, rounds
    )


class _Aligner:
    def __init__(
        self, checkpoint: Checkpoint, search: ForwardBackward, options: AccumulationOptions
    ) -> None:
        self.checkpoint, self.scorer, self._search, self._options = (
            checkpoint,
            search.scorer,
            search,
            options,
        )
        self.failures: dict[str, str] = {}
        self.mismatches: list[tuple[str, float]] = []

    def align_examples(
        self, examples: Sequence[TrainingExample]
    ) -> Iterator[tuple[TrainingExample, AlignedFeatures, StatePosteriors]]:
        for example in examples:
            features, network = (
                self.checkpoint.compute_features(example),
                self._build_graph(example).network,
            )
            attempts = (self._search.compute_posteriors(network, features, beam) for beam in _BEAMS)
            if (posteriors := next(filter(None, attempts), None)) is None:
                self.failures[example.id] = str(example.chunk.create_too_short_error(example.words))
            else:
                if self._options.check_mismatch:
                    self.mismatches.append(
                        (example.id, compute_alignment_mismatch(self.scorer, features, posteriors))
                    )
                frame_mask = np.ones(len(features))
                for span in (
                    np.array(example.low_confidence_spans) / example.chunk.front_end.frame_period
                ):
                    frame_mask[slice(*span.round().clip(0).astype(int))] = 0
                weights = posteriors.weights * frame_mask[posteriors.frames]
                yield (
                    example,
                    AlignedFeatures(features, posteriors.states, weights, posteriors.frames),
                    posteriors,
                )

    def _build_graph(self, example: TrainingExample) -> DecodingGraph:
        builder = GraphBuilder(self.scorer.model, example.lexicon)
        if not self._options.flat_start:
            return build_alignment_graph(example.words or (SILENCE,), builder)
        words, seconds = (SILENCE, *example.words, SILENCE), example.chunk.seconds
        times = np.linspace(0, seconds, len(words) + 1)
        return build_alignment_graph(
            words, builder, times, _FLAT_MARGIN_SECONDS + _FLAT_MARGIN_FRACTION * seconds
        )


@lru_cache(maxsize=2)
def _get_forward_backward(checkpoint: Result[Checkpoint], every_context: bool) -> ForwardBackward:
    model = checkpoint.load().model
    return ForwardBackward(GmmScorer(expand_all_contexts(model) if every_context else model))


def _map_to_monophones(
    aligned: AlignedFeatures, posteriors: StatePosteriors, model: AcousticModel
) -> AlignedFeatures:
    """Map to monophone states. A trained phone's transition matrix index is its id."""
    assert model.monophones is not None
    states = model.hmm_states[
        model.monophones[model.hmm_transitions[posteriors.hmms]], posteriors.positions
    ]
    is_triphone = states != posteriors.states
    return AlignedFeatures(
        aligned.features,
        states[is_triphone],
        aligned.weights[is_triphone],
        posteriors.frames[is_triphone],
    )
