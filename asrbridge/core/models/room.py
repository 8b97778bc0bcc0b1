"""Dereverberation models: the room-independent network, and the calibration of one room."""

import math
from dataclasses import dataclass

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError

N_BANDS = 40
RESPONSE_SAMPLE_RATE = 16_000
"""The sample rate of a calibration's impulse responses. Audio may have any rate."""


@dataclass(frozen=True, slots=True)
class LateReverbNetwork:
    """The network that estimates late reverberation. Each matrix has its bias as a last row."""

    input_layer: Floats
    """[3 × band + 1, unit]"""
    expansion_layers: Floats
    """[block, 3 × unit + 1, expanded unit]"""
    projection_layers: Floats
    """[block, expanded unit + 1, unit]"""
    embedding_layer: Floats
    """[unit + 1, embedding]. The running mean of this layer's output is the room embedding."""
    conditioning_layer: Floats
    """[embedding + 1, unit]"""
    clarity_layer: Floats
    """[embedding + 1, 2]: DRR and C50, in dB."""
    weights: Floats
    """[unit + 1, band]: the band weights for an unknown room."""


@dataclass(frozen=True, slots=True)
class MeasuredImpulseResponses:
    """A room's measured impulse responses, and the gain of their parts by distance."""

    distances: Floats
    """[response], in metres and in increasing order."""
    responses: Floats
    """[response, time]"""
    gains: Floats
    """[response, part]: equation 7 for the direct sound, early reflections and late ones."""
    gain_coefficients: Floats
    """[2, part]: α₁ and α₂ of equation 6."""

    def compute_gains(self, distance: float) -> Floats:
        """Return each part's gain at `distance`, floored since extrapolation can be negative."""
        return np.maximum(
            self.gain_coefficients[0] / distance + self.gain_coefficients[1],
            0.1 * self.gains.min(axis=0),
        )


@dataclass(frozen=True, slots=True)
class DistanceCalibration:
    """The calibration for one distance between speaker and microphone."""

    distance: float
    weights: Floats
    """Replaces `LateReverbNetwork.weights`."""
    late_fractions: Floats
    """[band]: δ of equation 4, as published."""
    clarity: Floats
    """The DRR and C50 that the network estimates from speech at this distance."""
    prior_weight: float = 0.0
    """τ of equations 13 to 16."""


@dataclass(frozen=True, slots=True)
class Room:
    measurements: MeasuredImpulseResponses
    calibrations: tuple[DistanceCalibration, ...]
    """Sorted by distance."""
    model_digest: str = ""
    """The digest of the acoustic model that the room has statistics for, or an empty string."""
    has_stereo_statistics: bool = False
    """Whether the statistics exclude the calibration speakers. Those of version 0.2.0 do not."""

    def find_by_distance(self, distance: float) -> DistanceCalibration:
        """Return the calibration whose distance has the ratio to `distance` that is nearest 1."""
        if not 0 < distance < math.inf:
            raise InputError(f"distance must be above 0 metres, got {distance:g}")
        return min(
            self.calibrations,
            key=lambda calibration: abs(math.log(calibration.distance / distance)),
        )

    def find_by_clarity(self, clarity: Floats) -> DistanceCalibration:
        return min(
            self.calibrations, key=lambda calibration: math.dist(calibration.clarity, clarity)
        )
