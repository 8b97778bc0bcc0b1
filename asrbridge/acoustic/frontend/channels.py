"""Tell separate talkers from a stereo image of one scene, and find the crosstalk between them.

Everything here works on the channels' levels in dB, as `[step, channel]` at 100 steps per second,
so it does not depend on polarity, phase or equalization.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from asrbridge.acoustic.frontend.segmentation import (
    STEPS_PER_SECOND,
    compute_levels_db,
    compute_moving_average,
    compute_powers,
)
from asrbridge.core.arrays import Bools, Floats

type Span = tuple[float, float]

_LEVEL_STEPS = 5
_ACTIVE_DB = 8.0
"""A channel is active this far above its noise floor."""
_MAX_RANGE_DB = 50.0
"""The floor is at most this far below the peak, also where pauses are digital silence."""
_LOUD_DB = 18.0
"""A loud step is within this distance of its channel's peak."""
_NEGLIGIBLE_DB = 45.0
"""A channel whose peak is this far below the loudest channel's holds no talker."""
_MIN_SPEECH_STEPS, _MIN_SPEECH_FRACTION = 20, 0.02
_MIN_SEPARATION_DB = 17.0
"""The sum of both directions' crosstalk attenuation, which the channels' gains do not affect."""
_MAX_CENTER_DB, _CENTER_WIDTH_DB, _MIN_CENTER_FRACTION = 10.0, 5.0, 0.3
_MAX_ECHO_STEPS = 80
_TALKER_MARGIN_DB = 7.0
"""A channel's own speech exceeds most of the crosstalk by this much."""
_DECAY_DB = 1.0
"""Per step: the reverberation that crosstalk through a room adds."""
_MIN_RUN_STEPS, _MARGIN_STEPS = 8, 25


def compute_channel_levels(blocks: Iterable[Floats], sample_rate: int) -> Floats:
    """Compute the levels of `[sample, channel]` blocks. 100 must divide `sample_rate`."""
    step_samples, powers, remainder = sample_rate // STEPS_PER_SECOND, [], None
    for block in blocks:
        samples = block if remainder is None else np.concatenate([remainder, block])
        powers.append([compute_powers(channel, step_samples) for channel in samples.T])
        remainder = samples[len(samples) - len(samples) % step_samples :]
    channels = (np.concatenate(parts) for parts in zip(*powers, strict=True))
    levels = [compute_levels_db(channel, _LEVEL_STEPS) for channel in channels]
    return np.column_stack(levels) if levels else np.zeros((0, 1))


def find_talker_spans(levels: Floats) -> dict[int, list[Span]]:
    """Return the spans of each channel that has its own talker, without the others' crosstalk.

    The result is empty if the channels are one scene, or if none has a signal.
    """
    if len(levels) < 2 * _MIN_SPEECH_STEPS:
        return {}
    peaks = np.sort(levels, axis=0)[-_MIN_SPEECH_STEPS]
    floors = np.maximum(np.quantile(levels, 0.1, axis=0), peaks - _MAX_RANGE_DB)
    has_signal = (peaks > floors + _ACTIVE_DB) & (peaks > peaks.max() - _NEGLIGIBLE_DB)
    channels = np.flatnonzero(has_signal).tolist()
    levels = np.maximum(levels, floors)
    is_active = levels > floors + _ACTIVE_DB
    is_loud = is_active & (levels > peaks - _LOUD_DB)
    is_crosstalk = np.zeros_like(is_active)
    for pair in map(list, combinations(channels, 2)):
        if (masks := _find_crosstalk(levels[:, pair], is_loud[:, pair])) is None:
            return {}
        is_crosstalk[:, pair] |= masks & is_active[:, pair]
    if len(channels) == 1 and not _is_independent(levels, is_active, channels[0]):
        return {}
    return {c: _find_spans(is_active[:, c], is_crosstalk[:, c]) for c in channels}


def _is_independent(levels: Floats, is_active: Bools, channel: int) -> bool:
    """Return whether `channel` is not merely the one in which a noisy scene is the clearest."""
    rises = levels[is_active[:, channel]].mean(axis=0) - levels.min(axis=0)
    return bool(np.delete(rises, channel).max() < rises[channel] / 3)


def _find_crosstalk(levels: Floats, is_loud: Bools) -> Bools | None:
    """Mark the steps of two channels that the other one explains. Return None for one scene."""
    lags = _find_echo_lags(levels)
    sources = np.column_stack(
        [_delay_levels(levels[:, 1], [-lag for lag in lags]), _delay_levels(levels[:, 0], lags)]
    )
    excess = levels - sources  # How far each channel is above the other.
    reverberant_excess = levels - np.column_stack([*map(_add_decay, sources.T)])
    extremes = np.array([_find_extreme(reverberant_excess[is_loud[:, c], c]) for c in (0, 1)])
    if extremes.sum() < _MIN_SEPARATION_DB or _has_center_source(levels, is_loud, extremes):
        return None
    masks = []
    for channel, other in ((0, 1), (1, 0)):
        midpoint = (extremes[other] - extremes[channel]) / 2
        is_dominated = is_loud[:, other] & (excess[:, other] > midpoint)
        if not is_dominated.any():
            return None
        gain = np.quantile(excess[is_dominated, channel], 0.8)
        threshold = min(gain + _TALKER_MARGIN_DB, -midpoint)
        masks.append(reverberant_excess[:, channel] < threshold)
    return np.column_stack(masks)


def _find_echo_lags(levels: Floats) -> list[int]:
    """Return 0, and the significant delays of the second channel after or before the first."""
    changes = np.diff(levels, axis=0)
    size = 1 << (len(changes) + _MAX_ECHO_STEPS).bit_length()
    first, second = np.fft.rfft(changes, size, axis=0).T
    correlations = (
        np.fft.irfft(second * first.conj(), size) / np.linalg.norm(changes, axis=0).prod()
    )
    correlations *= correlations >= np.maximum(np.roll(correlations, 1), np.roll(correlations, -1))
    delays = np.arange(1, _MAX_ECHO_STEPS)
    best_lags = (int(lags[correlations[lags].argmax()]) for lags in (delays, -delays))
    threshold = np.clip(5 / np.sqrt(len(changes)), 0.04, 0.5)
    return [0, *(lag for lag in best_lags if correlations[lag] > threshold)]


def _delay_levels(levels: Floats, lags: list[int]) -> Floats:
    """Return the maximum of `levels` over `lags`, each with a tolerance of one step."""
    offsets = np.add.outer(lags, [-1, 0, 1]).reshape(-1, 1)
    return levels.take(np.arange(len(levels)) - offsets, mode="clip").max(axis=0)


def _add_decay(levels: Floats) -> Floats:
    """Limit how fast `levels` fall."""
    ramp = _DECAY_DB * np.arange(len(levels))
    return np.maximum.accumulate(levels + ramp) - ramp


def _find_extreme(values: Floats) -> float:
    """Return the highest value that lasts long enough to be speech, and not a click."""
    count = max(_MIN_SPEECH_STEPS, round(_MIN_SPEECH_FRACTION * len(values)))
    return float(np.sort(values)[-min(count, len(values))])


def _has_center_source(levels: Floats, is_loud: Bools, extremes: Floats) -> bool:
    """Return whether much of the sound has one position between the sides, as over stereo music."""
    differences = np.sort((levels[:, 0] - levels[:, 1])[is_loud.any(axis=1)])
    counts = np.searchsorted(differences, differences + _CENTER_WIDTH_DB)
    counts -= np.arange(len(differences))
    center = differences[counts.argmax()] + _CENTER_WIDTH_DB / 2
    is_between = -extremes[1] + _CENTER_WIDTH_DB < center < extremes[0] - _CENTER_WIDTH_DB
    is_dominant = counts.max() > _MIN_CENTER_FRACTION * len(differences)
    return bool(is_between and is_dominant and abs(center) < _MAX_CENTER_DB)


def _find_spans(is_active: Bools, is_crosstalk: Bools) -> list[Span]:
    """Return all but the gaps in the channel's own speech that hold crosstalk."""
    is_talker = compute_moving_average(is_active & ~is_crosstalk, _MIN_RUN_STEPS) > 0.99
    is_kept = compute_moving_average(is_talker, 2 * _MARGIN_STEPS + _MIN_RUN_STEPS) > 0
    for start, end in _find_runs(~is_kept):
        is_kept[start:end] = is_crosstalk[start:end].sum() < _MIN_RUN_STEPS
    return [
        (start / STEPS_PER_SECOND, end / STEPS_PER_SECOND) for start, end in _find_runs(is_kept)
    ]


def _find_runs(mask: Bools) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
