"""Find the steps that hold speech, and those that hold only music."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from asrbridge.acoustic.diarization.bic import compute_change_gains
from asrbridge.acoustic.diarization.features import N_BANDS, DiarizationFeatures
from asrbridge.acoustic.diarization.mixtures import score_mixtures
from asrbridge.acoustic.diarization.network import Activity
from asrbridge.acoustic.diarization.smoothing import decode_mask, find_runs
from asrbridge.core.arrays import Bools, Floats
from asrbridge.core.models.diarizer import N_SPEECH_CLASSES, SOUND_CLASSES, Diarizer

_SMOOTHING_WIDTHS = (5, 15)  # Steps.
_PEAK_CONTEXT_WIDTHS = (21, 201)
_MAX_STEP_EVIDENCE = 4.0  # Caps one step's score, since outliers have extreme likelihoods.
_SPEECH_PENALTY, _MUSIC_PENALTY = 3.0, 20.0  # For each change of class.
_NETWORK_WEIGHT = 0.5  # Of the network's odds of music, beside the mixtures'.
_CUE_WEIGHTS = np.array([-0.5, 0.59, 0.23, -0.16])
"""Of `compute_speech_cues`, from logistic regression, then made stricter on faint sounds."""
_DEPTH_RANGE_DB = (15, 45)
_CONTEXT_STEPS, _MAX_SHIFT_STEPS = 40, 12  # Steps.
_SHIFT_PENALTY = 10.0  # The BIC gain required for each step that a boundary moves.
_BIASES = np.array([{"noise": -3.0, "silence": -1.0}.get(sound, 0.0) for sound in SOUND_CLASSES])
"""Breathy speech resembles noise, and missed speech costs more than a false alarm."""
_PEAK_WIDTH, _FLOOR_WIDTH = 31, 51
_ABOVE_FLOOR_DB, _MIN_RANGE_DB, _MAX_RANGE_DB = 8, 15, 35


def detect_speech_and_music(
    features: DiarizationFeatures, activity: Activity, model: Diarizer, speech_bias: float
) -> tuple[Bools, Bools, Floats]:
    """Return the speech steps, the music steps, and the log odds of speech against music.

    `speech_bias` is added to the log odds of speech, in nats per step.
    """
    speech_scores, music_scores, other_scores = score_sounds(features, model).T
    network_odds = np.minimum(activity.music, -activity.speech)
    if speech_bias > 0:  # The network takes some speech under loud music for music alone.
        network_odds = np.minimum(network_odds, 0)
    music_odds = music_scores + _NETWORK_WEIGHT * network_odds - speech_bias
    evidence = music_odds - np.maximum(speech_scores, other_scores)
    is_music = decode_mask(evidence.clip(-_MAX_STEP_EVIDENCE, _MAX_STEP_EVIDENCE), _MUSIC_PENALTY)
    _refine_music_boundaries(is_music, features)
    odds = activity.external_speech
    if odds is None:
        odds = compute_speech_cues(features, activity, speech_scores - other_scores) @ _CUE_WEIGHTS
    is_speech = decode_mask(odds + speech_bias, _SPEECH_PENALTY)
    return is_speech & ~is_music, is_music, speech_scores - music_odds


def score_sounds(features: DiarizationFeatures, model: Diarizer) -> Floats:
    """Compute the mixtures' [step, 3] log-likelihoods of speech, music, and noise or silence."""
    rows = compute_classifier_inputs(features) @ model.projection[1:] + model.projection[0]
    scores = score_mixtures(model.sound_gmms, rows) + _BIASES
    groups = [0, N_SPEECH_CLASSES, SOUND_CLASSES.index("music") + 1]
    return np.maximum.reduceat(scores, groups, axis=1)


def compute_speech_cues(
    features: DiarizationFeatures, activity: Activity, mixture_odds: Floats
) -> Floats:
    """Return [step, cue]: 1, two log odds, and the dB below the peak of nearby speech."""
    level = features.levels.max(axis=1)
    peak = maximum_filter1d(np.where(activity.speech > 0, level, 0), _PEAK_CONTEXT_WIDTHS[-1])
    depth = (peak - maximum_filter1d(level, 3)).clip(*_DEPTH_RANGE_DB) - _DEPTH_RANGE_DB[0]
    evidence = mixture_odds.clip(-_MAX_STEP_EVIDENCE, _MAX_STEP_EVIDENCE)
    return np.column_stack([np.ones(len(level)), activity.speech, evidence, depth])


def _refine_music_boundaries(is_music: Bools, features: DiarizationFeatures) -> None:
    """Move each music boundary to the nearest spectral change, which smoothing has blurred."""
    for (first, boundary), (_, end) in pairwise(find_runs(is_music)):
        window = slice(max(first, boundary - _CONTEXT_STEPS), min(end, boundary + _CONTEXT_STEPS))
        gains = compute_change_gains(np.dstack([features.cepstra[window], features.levels[window]]))
        max_left, max_right = (
            min(_MAX_SHIFT_STEPS, (boundary - first) // 2),
            min(_MAX_SHIFT_STEPS, (end - boundary - 1) // 2),
        )
        shifts = np.arange(-max_left, max_right + 1)
        shift = shifts[
            (gains[boundary - window.start + shifts] - _SHIFT_PENALTY * np.abs(shifts)).argmax()
        ]
        is_music[boundary + min(shift, 0) : boundary + max(shift, 0)] = is_music[
            boundary if shift < 0 else boundary - 1
        ]


def compute_classifier_inputs(features: DiarizationFeatures) -> Floats:
    """Compute gain-invariant [step, feature] statistics of the signal around each step."""
    level = features.levels.max(axis=1)
    bands, dynamics = np.split(features.measures, [N_BANDS], axis=1)
    columns = [np.log(3 + maximum_filter1d(level, width) - level) for width in _PEAK_CONTEXT_WIDTHS]
    loudness = 10 ** (level[:, None].astype(np.float64) / 20)
    for width in _SMOOTHING_WIDTHS:
        variance = (
            _compute_moving_average(np.square(bands, dtype=np.float64), width)
            - _compute_moving_average(bands, width) ** 2
        )
        columns += [
            np.log(0.5 + np.sqrt(variance.clip(0))),
            _compute_moving_average(dynamics, width),
        ]
    columns.append(
        _compute_moving_average(dynamics * loudness, _SMOOTHING_WIDTHS[-1])
        / _compute_moving_average(loudness, _SMOOTHING_WIDTHS[-1])
    )
    return np.column_stack(columns).astype(np.float32)


def detect_active_frames(levels: Floats) -> Bools:
    """Return which of [step, frame] `levels` exceed a threshold above the local noise floor."""
    peak = maximum_filter1d(levels.max(axis=1), _PEAK_WIDTH)
    floor = minimum_filter1d(levels.mean(axis=1), _FLOOR_WIDTH)
    threshold = np.clip(floor + _ABOVE_FLOOR_DB, peak - _MAX_RANGE_DB, peak - _MIN_RANGE_DB)
    return levels > threshold[:, None]


def _compute_moving_average(rows: Floats, width: int) -> Floats:
    return uniform_filter1d(rows.astype(np.float64), width, axis=0)
