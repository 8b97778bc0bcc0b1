"""The diarization pipeline, from a recording's features to speaker turns."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.ndimage import median, uniform_filter1d
from scipy.special import expit

from asrbridge.acoustic.diarization import bic, embeddings, speakers, speech_detection
from asrbridge.acoustic.diarization.features import STEPS_PER_SECOND, DiarizationFeatures
from asrbridge.acoustic.diarization.gender_band import score_gender_and_band, select_gender_and_band
from asrbridge.acoustic.diarization.network import Activity
from asrbridge.acoustic.diarization.smoothing import decode_mask, find_runs, find_true_runs
from asrbridge.acoustic.frontend.segmentation import MAX_CHUNK_SECONDS
from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.models.diarizer import Diarizer, Turn

_CHUNK_STEPS = 600
_SHORT_PAUSE_STEPS, _LONG_PAUSE_STEPS, _MONOLOGUE_STEPS = 6, 15, 100
_MARGIN_STEPS = 1
_DECODING_PAUSE_STEPS, _DECODING_MARGIN_STEPS = 20, 3
_DECODING_BIAS = 2.0
"""Favors speech under music or noise, because speech that is not decoded is deleted."""
_MIN_CLUSTER_STEPS, _MIN_SPEAKER_STEPS = 5, 20
_MIN_BREAK_STEPS = 2  # A pause of this length ends a segment.
_CHANGE_PENALTY, _PAUSE_PENALTY = 16.0, 3.0
_OVERLAP_BIAS, _OVERLAP_PENALTY = -1.5, 2.0
_MIN_SPEECH_LOG_ODDS = 1.5
"""A cluster whose median log odds of speech against music is lower is classified as music."""
_OVERCLUSTERING_FACTOR = 2  # Times `n_speakers`. CLR is more accurate for the final merges.
_NO_SPEAKER = -1


class _SpeechSteps:
    """The features of the speech steps only."""

    def __init__(
        self, features: DiarizationFeatures, activity: Activity, is_active: Bools, steps: Ints
    ) -> None:
        self.cepstra, self.is_active = features.cepstra[steps], is_active[steps]
        solo_probabilities = expit(activity.speech[steps]) * expit(-activity.overlap[steps])
        self.step_sums = embeddings.compute_step_sums(
            activity.embeddings[steps], solo_probabilities.clip(0.1)
        )
        self.pauses = np.diff(steps, prepend=steps[0] - 1) - 1
        """The number of non-speech steps removed before each step."""
        self.chunks = list(_split_span(0, len(steps), -self.pauses, _CHUNK_STEPS))


def find_turns(
    features: DiarizationFeatures,
    activity: Activity,
    model: Diarizer,
    step_mask: Bools,
    n_speakers: int | None = None,
    for_decoding: bool = False,
) -> list[Turn]:
    """Find turns of at most `MAX_CHUNK_SECONDS` in `step_mask`, by `n_speakers` if known.

    With `for_decoding`, turns do not overlap, and include margins, pauses and doubtful speech.
    """
    if not len(features):
        return []
    is_active = speech_detection.detect_active_frames(features.levels)
    is_speech, is_music, log_odds = speech_detection.detect_speech_and_music(
        features, activity, model, _DECODING_BIAS if for_decoding else 0.0
    )
    steps = np.flatnonzero(is_speech & step_mask)
    if not is_active[steps].any():
        return []
    clusters = _cluster_by_bic(_SpeechSteps(features, activity, is_active, steps), n_speakers)
    cluster_odds = median(log_odds[steps], clusters, np.arange(clusters.max() + 1))
    is_music[steps] = (cluster_odds < _MIN_SPEECH_LOG_ODDS)[clusters]
    steps, clusters = steps[~is_music[steps]], _renumber_labels(clusters[~is_music[steps]])
    if not is_active[steps].any():
        return []
    speech = _SpeechSteps(features, activity, is_active, steps)
    labels = np.full(len(features), _NO_SPEAKER)
    labels[steps] = _assign_speakers(speech, clusters, model, n_speakers)
    is_excluded = is_music | ~step_mask
    if for_decoding:
        layers = [_fill_pauses(labels, is_excluded, _DECODING_PAUSE_STEPS, _DECODING_MARGIN_STEPS)]
    else:
        is_overlap = decode_mask(activity.overlap + _OVERLAP_BIAS, _OVERLAP_PENALTY)
        layers = [_fill_turn_pauses(labels, is_excluded), _find_second_speakers(labels, is_overlap)]
    class_scores = score_gender_and_band(features, is_active, model)
    return sorted(
        _build_turns(np.array(layers), class_scores, features.levels), key=lambda turn: turn.start
    )


def _cluster_by_bic(speech: _SpeechSteps, n_speakers: int | None) -> Ints:
    """Return a cluster label per step. Clusters are pure, and a speaker may have several."""
    segment_starts, moments = [], []
    breaks = [*np.ravel(speech.chunks), *np.flatnonzero(speech.pauses >= _MIN_BREAK_STEPS)]
    for first, end in pairwise(np.unique(breaks)):
        starts, segment_moments = bic.split_at_changes(
            speech.cepstra[first:end], speech.is_active[first:end]
        )
        segment_starts += [first + start for start in starts]
        moments.append(segment_moments)
    labels = bic.cluster_segments(
        np.concatenate(moments),
        np.add.reduceat(speech.step_sums, segment_starts),
        _OVERCLUSTERING_FACTOR * n_speakers if n_speakers else 1,
    )
    return _renumber_labels(np.repeat(labels, np.diff([*segment_starts, len(speech.is_active)])))


def _assign_speakers(
    speech: _SpeechSteps, labels: Ints, model: Diarizer, n_speakers: int | None
) -> Ints:
    """Alternate resegmentation and CLR clustering, and drop clusters under the minimum size."""
    modeler = speakers.SpeakerModeler(
        model.ubm, speech.cepstra, speech.is_active, speech.step_sums, speech.chunks
    )
    penalties = np.where(speech.pauses > 1, _PAUSE_PENALTY, _CHANGE_PENALTY)

    def resegment_steps(labels: Ints, min_steps: int) -> Ints:
        sizes = np.bincount(labels)
        is_large_enough = sizes >= min(min_steps, np.sort(sizes)[-(n_speakers or 1) :][0])
        statistics, sums = (part[is_large_enough] for part in modeler.accumulate_statistics(labels))
        new_labels = _renumber_labels(modeler.resegment_steps(statistics, sums, penalties))
        return (
            labels
            if n_speakers and new_labels.max() + 1 < min(n_speakers, len(sizes))
            else new_labels
        )

    def merge_clusters(labels: Ints, n_clusters: int | None) -> Ints:
        return _renumber_labels(
            speakers.cluster_speakers(*modeler.accumulate_statistics(labels), n_clusters)
        )[labels]

    labels = resegment_steps(labels, _MIN_CLUSTER_STEPS)
    for n_clusters in (n_speakers and _OVERCLUSTERING_FACTOR * n_speakers, n_speakers):
        labels = resegment_steps(merge_clusters(labels, n_clusters), _MIN_SPEAKER_STEPS)
    return labels


def _find_second_speakers(labels: Ints, is_overlap: Bools) -> Ints:
    """Label each overlapped run of one speaker with the other speaker who is nearest in time."""
    second_labels = np.full(len(labels), _NO_SPEAKER)
    for first, end in find_runs(np.where(is_overlap, labels, _NO_SPEAKER)):
        if is_overlap[first] and labels[first] != _NO_SPEAKER:
            steps = np.arange(max(first - _CHUNK_STEPS, 0), min(end + _CHUNK_STEPS, len(labels)))
            steps = steps[(labels[steps] != labels[first]) & (labels[steps] != _NO_SPEAKER)]
            if len(steps):
                second_labels[first:end] = labels[steps[np.abs(2 * steps - first - end).argmin()]]
    return second_labels


def _build_turns(layers: Ints, class_scores: Floats, levels: Floats) -> Iterator[Turn]:
    """Yield the turns in [layer, step] labels, with a gender per speaker and a band per run."""
    loudness = uniform_filter1d(levels.mean(axis=1), 4)  # Centred on each step's start.
    max_steps = round(MAX_CHUNK_SECONDS * STEPS_PER_SECOND)
    labels = layers[0]
    for speaker, label in enumerate(dict.fromkeys(labels[labels != _NO_SPEAKER].tolist())):
        gender = select_gender_and_band(class_scores[labels == label])[0]
        for first, end in find_true_runs((layers == label).any(axis=0)):
            band = select_gender_and_band(class_scores[first:end])[1]
            for start, stop in _split_span(first, end, loudness, max_steps):
                yield Turn(start / STEPS_PER_SECOND, stop / STEPS_PER_SECOND, speaker, gender, band)


def _renumber_labels(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]


def _fill_turn_pauses(labels: Ints, is_excluded: Bools) -> Ints:
    """Fill short pauses, and long ones only inside monologues: in dialogue they end a turn."""
    filled = _fill_pauses(labels, is_excluded, _SHORT_PAUSE_STEPS, _MARGIN_STEPS)
    joined = _fill_pauses(labels, is_excluded, _LONG_PAUSE_STEPS, _MARGIN_STEPS)
    for first, end in find_runs(joined):
        if end - first >= _MONOLOGUE_STEPS:
            filled[first:end] = joined[first:end]
    return filled


def _fill_pauses(labels: Ints, is_excluded: Bools, max_pause_steps: int, margin_steps: int) -> Ints:
    """Divide short pauses between the adjacent turns, and extend turns by a margin in long ones."""
    padded = np.pad(labels, 1, constant_values=_NO_SPEAKER)
    filled = labels.copy()
    for first, end in find_true_runs((labels == _NO_SPEAKER) & ~is_excluded):
        before, after = padded[first], padded[end + 1]
        is_short = end - first <= max_pause_steps and _NO_SPEAKER not in (before, after)
        extension = (end - first + 1) // 2 if is_short else min(margin_steps, end - first)
        if before != _NO_SPEAKER:
            filled[first : first + extension] = before
        if after != _NO_SPEAKER:
            filled[end - extension : end] = after
    return filled


def _split_span(
    first: int, end: int, costs: np.ndarray, max_steps: int
) -> Iterator[tuple[int, int]]:
    """Yield spans of at most `max_steps`, split at minima of `costs`, avoiding very short spans."""
    while end - first > max_steps:
        earliest, latest = first + max_steps // 4, min(first + max_steps, end - max_steps // 8)
        cut = earliest + int(costs[earliest : latest + 1].argmin())
        yield first, cut
        first = cut
    yield first, end
