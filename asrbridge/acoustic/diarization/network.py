"""A convolutional network that detects speech, overlap and music, and embeds speakers.

`tools/train-diarizer network` trains it. A layer whose input and output match in size is residual.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from asrbridge.acoustic.diarization.features import (
    STEP_SAMPLES,
    DiarizationFeatures,
    analyze_chunk,
    map_chunks,
)
from asrbridge.acoustic.frontend import static_features
from asrbridge.core.arrays import Floats
from asrbridge.core.frontend import KALDI

type Weights = Mapping[str, Floats]
type SpeechDetector = Callable[[Floats, int], Floats]
"""Maps samples and the length of a step to the probability of speech in each step."""

_FRONT_END = replace(
    KALDI,
    edges="reflect",
    kind="melspec",
    energy=False,
    frame_shift=0.02,
    frame_length=0.032,
    dither=0.0,
    remove_dc=False,
    preemphasis=0.0,
    window="hanning",
    n_filters=80,
    low_hz=60.0,
    high_hz=7600.0,
)
_FRAMES_PER_STEP = 5
_ENCODER_DILATIONS, _CONTEXT_DILATIONS = (1, 1, 2, 0), (1, 2, 4, 8, 16, 1)
"""Of each layer's three taps, in frames and in steps. A layer with 0 has one tap."""


@dataclass(frozen=True, slots=True)
class Activity:
    """Per-step log odds, and speaker embeddings."""

    speech: Floats
    overlap: Floats
    music: Floats
    embeddings: Floats
    """[step, dimension]. The embedding of a segment is the sum over its steps."""
    external_speech: Floats | None = None
    """From a `SpeechDetector`."""


def analyze_recording(
    blocks: Iterable[Floats], weights: Weights, detector: SpeechDetector | None = None
) -> tuple[DiarizationFeatures, Activity]:
    """Extract features and run the network, and `detector` too, in one pass over `blocks`."""

    def compute_outputs(samples: Floats) -> tuple[Floats, ...]:
        external = [logit(detector(samples, STEP_SAMPLES).clip(1e-3, 1 - 1e-3))] if detector else []
        return *analyze_chunk(samples), *encode_steps(samples, weights), *external

    cepstra, levels, pitches, measures, embeddings, encodings, *external = map_chunks(
        compute_outputs, blocks
    )
    speech, overlap, music = compute_activity_logits(encodings, weights).T
    features = DiarizationFeatures(cepstra, levels, pitches, measures)
    return features, Activity(speech, overlap, music, embeddings, *external)


def compute_network_inputs(samples: Floats) -> Floats:
    """Compute scaled log mel energies, floored above the quantization noise of 16-bit audio."""
    return (np.log(static_features(samples, _FRONT_END) + 100) - 12) / 4


def encode_steps(samples: Floats, weights: Weights) -> tuple[Floats, Floats]:
    """Return [step, dimension] embeddings, and the input of `compute_activity_logits`."""
    values = compute_network_inputs(samples).astype(np.float32)
    for index, dilation in enumerate(_ENCODER_DILATIONS):
        values = _apply_layer(values, weights, f"encoder{index}", dilation)
    steps = values.reshape(-1, _FRAMES_PER_STEP, values.shape[1]).mean(axis=1)
    return _apply_affine(steps, weights, "embedding"), _apply_layer(steps, weights, "context0", 0)


def compute_activity_logits(encodings: Floats, weights: Weights) -> Floats:
    """Return [step, 3] logits of speech, overlapping speech and music, from 3 s on each side."""
    for index, dilation in enumerate(_CONTEXT_DILATIONS, 1):
        encodings = _apply_layer(encodings, weights, f"context{index}", dilation)
    return _apply_affine(encodings, weights, "activity")


def _apply_layer(values: Floats, weights: Weights, name: str, dilation: int) -> Floats:
    padded = np.pad(values, ((dilation, dilation), (0, 0)))
    taps = [padded[tap * dilation :][: len(values)] for tap in range(3 if dilation else 1)]
    outputs = np.maximum(_apply_affine(np.hstack(taps), weights, name), 0)
    return outputs + values if outputs.shape == values.shape else outputs


def _apply_affine(values: Floats, weights: Weights, name: str) -> Floats:
    return values @ weights[f"{name}_weights"] + weights[f"{name}_biases"]
