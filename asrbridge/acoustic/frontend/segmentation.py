"""Split a stream of samples at silences, into chunks of bounded duration for decoding."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from asrbridge.core.arrays import Floats

MAX_CHUNK_SECONDS = 20.0

STEPS_PER_SECOND = 100
_MIN_HEAD_STEPS, _MIN_TAIL_STEPS = 800, 200  # Steps that a forced cut leaves on either side.
_LEVEL_WINDOW = 10  # Steps averaged for each level.
_CUT_WINDOW = 30  # Longer than a stop's closure, so that cuts fall between words.
_MAX_PAUSE_STEPS, _MARGIN_STEPS = 200, 50
_DIGITAL_SILENCE_DB = -15.0  # Relative to one 16-bit quantisation step.
_MIN_RANGE_DB = 4.0  # Steady noise varies by less, and speech at low SNR by more.
_ABOVE_FLOOR_DB, _BELOW_PEAK_DB = 6.0, 25.0


def split_at_silences(blocks: Iterable[Floats], sample_rate: int) -> Iterator[tuple[int, Floats]]:
    """Yield the start index and the samples of each chunk. Long silences are dropped."""
    step_samples = max(1, sample_rate // STEPS_PER_SECOND)
    for start, samples in _limit_duration(blocks, step_samples):
        for first, last in _find_active_spans(compute_powers(samples, step_samples)):
            yield start + first * step_samples, samples[first * step_samples : last * step_samples]


def _limit_duration(blocks: Iterable[Floats], step_samples: int) -> Iterator[tuple[int, Floats]]:
    max_steps = round(MAX_CHUNK_SECONDS * STEPS_PER_SECOND)
    buffer_limit = (max_steps + _MIN_TAIL_STEPS) * step_samples
    start, buffer = 0, np.zeros(0, np.float32)
    for block in chain(blocks, [None]):
        buffer = buffer if block is None else np.concatenate([buffer, block])
        while len(buffer) > (max_steps * step_samples if block is None else buffer_limit):
            levels = compute_levels_db(
                compute_powers(buffer[:buffer_limit], step_samples), _CUT_WINDOW
            )
            cut = step_samples * (
                _MIN_HEAD_STEPS + int(levels[_MIN_HEAD_STEPS:-_MIN_TAIL_STEPS].argmin())
            )
            yield start, buffer[:cut]
            start, buffer = start + cut, buffer[cut:]
    yield start, buffer


def _find_active_spans(powers: Floats) -> Iterator[tuple[int, int]]:
    """Yield the spans, in steps, that remain after long pauses are removed."""
    levels = compute_levels_db(powers, _LEVEL_WINDOW)
    is_nonzero = (
        compute_moving_average(powers <= 10 ** (_DIGITAL_SILENCE_DB / 10), _LEVEL_WINDOW) == 0
    )
    if not is_nonzero.any():
        return
    floor, peak = np.quantile(levels[is_nonzero], 0.05), levels[is_nonzero].max()
    if peak - floor < _MIN_RANGE_DB:
        return
    threshold = max(min(floor + _ABOVE_FLOOR_DB, peak - _BELOW_PEAK_DB), _DIGITAL_SILENCE_DB)
    active_steps = np.flatnonzero(levels > threshold)
    for run in np.split(active_steps, 1 + np.flatnonzero(np.diff(active_steps) > _MAX_PAUSE_STEPS)):
        yield max(0, int(run[0]) - _MARGIN_STEPS), int(run[-1]) + 1 + _MARGIN_STEPS


def compute_powers(samples: Floats, step_samples: int) -> Floats:
    """Compute the power of the first difference in each step, which suppresses hum and DC."""
    frames = samples[: len(samples) // step_samples * step_samples].reshape(-1, step_samples)
    return np.square(np.diff(frames), dtype=np.float64).mean(axis=1)


def compute_levels_db(powers: Floats, width: int) -> Floats:
    return 10 * np.log10(compute_moving_average(powers, width) + 1e-10)


def compute_moving_average(values: np.ndarray, width: int) -> Floats:
    if not len(values):
        return np.zeros(0)
    padded = np.pad(values, (width // 2, (width - 1) // 2), mode="edge")
    return np.convolve(padded, np.full(width, 1 / width), mode="valid")
