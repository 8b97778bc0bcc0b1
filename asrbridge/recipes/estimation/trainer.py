"""Run EM iterations over a training set in worker processes, with a checkpoint after each."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from asrbridge.acoustic.adaptation.speaker_transform import SpeakerTransform
from asrbridge.acoustic.decoding.mismatch import MAX_MISMATCH, compute_mismatch_limit
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.model import AcousticModel
from asrbridge.core.statistics import Statistics
from asrbridge.recipes.estimation import accumulation
from asrbridge.recipes.estimation.accumulation import (
    AccumulationOptions,
    AccumulationResult,
    Checkpoint,
    Iteration,
)
from asrbridge.recipes.estimation.examples import TrainingExample, TrainingSet
from asrbridge.recipes.fingerprints import compute_fingerprint
from asrbridge.recipes.runner import Result, Runner, store

_MIN_BATCH_SECONDS, _MAX_BATCH_SECONDS, _TARGET_BATCH_COUNT = 600.0, 36_000.0, 32
"""The statistics of a batch are as large as the model, so batches grow with the corpus.

At ten hours a batch their number grows instead, so that a cluster's cores stay occupied.
"""
_TRANSFORM_SECONDS = 900.0

_log = logging.getLogger(__name__)


class Trainer:
    """Runs training iterations. `origin` identifies the initial model and options for resuming."""

    def __init__(self, runner: Runner, training_set: TrainingSet, origin: object) -> None:
        self.runner, self._training_set = runner, training_set
        self._key = compute_fingerprint([origin, training_set.examples])
        self._reusable: dict[tuple[Result, AccumulationOptions], AccumulationResult] = {}
        """The statistics of the last iteration if it left the model unchanged."""

    def compute_checkpoint(
        self, create_checkpoint: Callable[[], Checkpoint], *name: object
    ) -> Result[Checkpoint]:
        """Call `create_checkpoint`, unless an earlier run saved a checkpoint called `name`."""
        return self.runner.compute_value("drafts", create_checkpoint, [self._key, name])

    def get_examples(self, checkpoint: Checkpoint) -> list[TrainingExample]:
        """Return the examples that have not failed. Raise `InputError` if none remain."""
        if examples := [
            example
            for example in self._training_set.examples
            if example.id not in checkpoint.failures
        ]:
            return examples
        reasons = (f"{name}: {error}" for name, error in self.get_failures(checkpoint).items())
        raise InputError(f"no usable training utterances. {format_truncated_list(reasons, 3)}")

    def get_failures(self, checkpoint: Checkpoint) -> dict[str, Exception]:
        return self._training_set.failures | {
            name: InputError(reason) for name, reason in checkpoint.failures.items()
        }

    def sum_over_batches[Total](
        self, step: Callable[..., Total], batches: Sequence[list], *arguments: Any
    ) -> Total:
        """Sum `step` over `batches`, and delete the large per-batch results."""
        tasks = {number: (batch, *arguments) for number, batch in enumerate(batches)}
        results = self.runner.map("statistics", step, tasks).require_results().values()
        total = reduce(add, (store.load_value(result.path) for result in results))
        for result in results:
            result.path.unlink(missing_ok=True)
        return total

    def accumulate_statistics(
        self,
        checkpoint: Result[Checkpoint],
        options: AccumulationOptions,
        step: Callable[..., AccumulationResult] = accumulation.accumulate_statistics,
    ) -> tuple[AccumulationResult, Checkpoint]:
        """Return the accumulated statistics, and the checkpoint with new failures added."""
        loaded = checkpoint.load()
        batches = list(split_into_batches(self.get_examples(loaded)))
        accumulated = self.sum_over_batches(step, batches, checkpoint, options)
        loaded = replace(loaded, failures=loaded.failures | accumulated.failures)
        examples = self.get_examples(loaded)
        if mismatched := _find_mismatched_examples(accumulated.mismatches):
            loaded = replace(loaded, failures=loaded.failures | mismatched)
            batches = list(
                split_into_batches(
                    [example for example in examples if example.id not in mismatched]
                )
            )
            accumulated = self.sum_over_batches(
                step, batches, checkpoint, replace(options, check_mismatch=False)
            )
        return accumulated, loaded

    def run_iteration(
        self,
        checkpoint: Result[Checkpoint],
        stage: str,
        update: Callable[[AcousticModel, Statistics], AcousticModel] | None,
        options: AccumulationOptions,
    ) -> Result[Checkpoint]:
        """Run one EM iteration, and record the log-likelihood from before the update."""
        accumulated = self._reusable.pop((checkpoint, options), None)

        def create_checkpoint() -> Checkpoint:
            nonlocal accumulated
            loaded = checkpoint.load()
            if accumulated is None:
                accumulated, loaded = self.accumulate_statistics(checkpoint, options)
            assert accumulated.statistics
            loaded = record_iteration(
                loaded, stage, accumulated.statistics.log_likelihood / accumulated.n_frames
            )
            model = update(loaded.model, accumulated.statistics) if update else loaded.model
            return replace(loaded, model=model)

        result = self.compute_checkpoint(create_checkpoint, checkpoint, stage, options)
        if accumulated and not update:
            self._reusable = {(result, replace(options, check_mismatch=False)): accumulated}
        return result

    def estimate_speaker_transforms(
        self,
        alignment_checkpoint: Result[Checkpoint],
        target: Result[Checkpoint],
        rounds: int,
        *,
        pooled: bool = False,
    ) -> dict[str, SpeakerTransform]:
        """Estimate a CMLLR transform per speaker, or if `pooled` one with the key ""."""
        speakers = defaultdict(list)
        for example in self.get_examples(alignment_checkpoint.load()):
            speakers["" if pooled else example.speaker].append(example)
        tasks = {
            name: (_subsample_examples(examples), alignment_checkpoint, target, rounds)
            for name, examples in speakers.items()
        }
        outcome = self.runner.map("transforms", accumulation.estimate_cmllr_for_speaker, tasks)
        return {name: result.load() for name, result in outcome.require_results().items()}


def record_iteration(checkpoint: Checkpoint, stage: str, objective: float) -> Checkpoint:
    """Return `checkpoint` with an iteration appended to its history."""
    model = checkpoint.model
    n_gaussians = 0
    for stream in model.streams:
        is_used = np.zeros(stream.means.shape[:2], bool)
        is_used[model.state_codebooks] = stream.weights > 0
        n_gaussians += int(is_used.sum())
    iteration = Iteration(stage, objective, model.n_states, n_gaussians)
    number = 1 + sum(previous.stage == stage for previous in checkpoint.history)
    objective_name = "expected phone accuracy" if stage == "MPE" else "log-likelihood a frame"
    _log.info("%s %d: %s %.4f", stage, number, objective_name, objective)
    return replace(checkpoint, history=(*checkpoint.history, iteration))


def split_into_batches(examples: Sequence[TrainingExample]) -> Iterator[list[TrainingExample]]:
    """Yield batches that do not depend on the worker count, so that results do not either."""
    mean_batch_seconds = sum(example.chunk.seconds for example in examples) / _TARGET_BATCH_COUNT
    batch_seconds = min(max(mean_batch_seconds, _MIN_BATCH_SECONDS), _MAX_BATCH_SECONDS)
    batch: list[TrainingExample] = []
    seconds = 0.0
    for example in examples:
        if seconds >= batch_seconds:
            yield batch
            batch, seconds = [], 0.0
        batch.append(example)
        seconds += example.chunk.seconds
    yield batch


def _find_mismatched_examples(mismatches: Sequence[tuple[str, float]]) -> dict[str, str]:
    if not mismatches:
        return {}
    limit = compute_mismatch_limit([value for _, value in mismatches])
    inliers = [value for _, value in mismatches if value <= limit]
    if np.median(inliers) > MAX_MISMATCH:
        _log.warning("most transcripts align badly: check the transcripts and the acoustic model")
    return {
        name: "transcript does not match the audio: "
        f"alignment mismatch {value:.2f} exceeds the limit {limit:.2f}"
        for name, value in mismatches
        if value > limit
    }


def _subsample_examples(examples: list[TrainingExample]) -> list[TrainingExample]:
    """Return evenly spaced examples, about `_TRANSFORM_SECONDS` at most."""
    return examples[
        :: 1 + int(sum(example.chunk.seconds for example in examples) / _TRANSFORM_SECONDS)
    ]
