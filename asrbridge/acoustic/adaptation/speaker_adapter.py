"""Unsupervised speaker adaptation, from speech that a decoder has labelled.

CMLLR transforms the features. Each phone's Gaussians are then adapted by MLLR and by MAP. A model
adapted on an utterance repeats the decoder's errors in it, so `build_adapted_model` can hold out
the utterance being decoded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from asrbridge.acoustic.adaptation.mllr import apply_mllr_to_means, get_codebook_phones
from asrbridge.acoustic.adaptation.speaker_transform import (
    compute_state_weights,
    estimate_speaker_transform,
)
from asrbridge.acoustic.gmm.accumulation import AlignedFeatures, accumulate_moments, apply_transform
from asrbridge.acoustic.gmm.reestimation import map_adapt_gaussians
from asrbridge.acoustic.gmm.scorer import GmmScorer
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.model import AcousticModel
from asrbridge.core.statistics import Moments

_MEAN_PRIOR, _VARIANCE_PRIOR = 10.0, 20.0  # In frames.


@dataclass(frozen=True, slots=True)
class SpeakerAdaptation:
    """A speaker's feature transform and adaptation statistics."""

    transform: Floats
    transform_type: str
    seconds: float
    """Duration of the adaptation data, with silence weighted by 0.1."""
    likelihood_gain: float
    """Per-frame log-likelihood gain from the transform."""
    moments: tuple[Moments, ...]
    """Statistics of the transformed features. Empty with fewer than two utterances."""


class SpeakerAdapter:
    def __init__(self, scorer: GmmScorer) -> None:
        self.scorer, phones = scorer, get_codebook_phones(scorer.model)
        self._state_weights = compute_state_weights(scorer.model)
        classes = sorted((np.flatnonzero(phones == phone) for phone in np.unique(phones)), key=len)
        self._regression_classes = [np.array([*group]) for _, group in groupby(classes, len)]

    def estimate_adaptation(
        self,
        utterances: Sequence[tuple[Floats, Ints]],
        initial_transform: Floats | None = None,
        n_iterations: int = 2,
    ) -> SpeakerAdaptation:
        """Estimate an adaptation from (features, states) pairs, from `initial_transform` on."""
        aligned = [self._weight_frames(features, states) for features, states in utterances]
        speaker_transform = estimate_speaker_transform(
            self.scorer, aligned, initial_transform, n_iterations
        )
        transformed_utterances = (
            u._replace(features=apply_transform(u.features, speaker_transform.matrix))
            for u in aligned
        )
        moments = (
            accumulate_moments(self.scorer, transformed_utterances) if len(aligned) > 1 else ()
        )
        return SpeakerAdaptation(
            speaker_transform.matrix,
            speaker_transform.transform_type,
            speaker_transform.seconds,
            speaker_transform.likelihood_gain,
            moments,
        )

    def build_adapted_model(
        self,
        adaptation: SpeakerAdaptation,
        held_out: tuple[Floats, Ints] | None = None,
        *,
        use_mllr: bool = True,
        use_map: bool = True,
    ) -> AcousticModel:
        """Build the model for transformed features, excluding the statistics of `held_out`."""
        model, moments = self.scorer.model, adaptation.moments
        if not moments or not (use_mllr or use_map):
            return model
        if held_out:
            held_out_utterance = self._weight_frames(
                apply_transform(held_out[0], adaptation.transform), held_out[1]
            )
            moments = tuple(
                map(Moments.__sub__, moments, accumulate_moments(self.scorer, [held_out_utterance]))
            )
        streams = []
        for stream, stream_moments in zip(model.streams, moments, strict=True):
            if use_mllr:
                stream = apply_mllr_to_means(stream, stream_moments, self._regression_classes)
            if use_map:
                stream = map_adapt_gaussians(stream, stream_moments, _MEAN_PRIOR, _VARIANCE_PRIOR)
            streams.append(stream)
        return replace(model, streams=tuple(streams))

    def _weight_frames(self, features: Floats, states: Ints) -> AlignedFeatures:
        return AlignedFeatures(features, states, self._state_weights[states])
