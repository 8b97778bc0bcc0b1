"""Classify each segment independently, then smooth over neighbors with a hidden Markov model."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.models.spontaneity import (
    CLASSES,
    WORD_CUE_PREFIX,
    CueClassifier,
    Cues,
    SpontaneityDecision,
    SpontaneityModel,
)
from asrbridge.core.transcript import Segment

_LIKELIHOOD_SCALE = 0.7
"""Scales down a segment's scores, since neighboring segments have correlated errors."""
_MIN_LIKELIHOOD = 1e-100
_SAME_SPEAKER_SCALE, _NEW_SPEAKER_SCALE = 0.25, 5.0
"""Factors on the odds of a style switch."""


def classify_segments(
    model: SpontaneityModel, segments: Sequence[Segment], cues: Sequence[Cues]
) -> list[SpontaneityDecision]:
    """Return a decision per segment, each from the classifier that uses most of its cues."""
    indices_by_groups = defaultdict(list)
    for index, segment_cues in enumerate(cues):
        indices_by_groups[frozenset(segment_cues)].append(index)
    scores = np.zeros((len(segments), len(model.classes)))
    local_classes: dict[int, str] = {}
    for groups, indices in indices_by_groups.items():
        if usable := [candidate for candidate in model.classifiers if candidate.groups <= groups]:
            classifier = max(usable, key=lambda candidate: len(candidate.cues))
            log_odds = compute_log_odds(
                classifier, build_cue_matrix([cues[n] for n in indices], classifier.cues)
            )
            scores[indices] = log_odds
            local_classes |= {
                n: model.classes[k] for n, k in zip(indices, log_odds.argmax(1), strict=True)
            }
    if segments and not local_classes:
        required_groups = sorted(
            {group for candidate in model.classifiers for group in candidate.groups}
        )
        raise InputError(f"the model needs cues that no segment has: {', '.join(required_groups)}")
    posteriors = np.zeros((len(segments), len(CLASSES)))
    styles = np.eye(len(model.classes)) if model.styles is None else model.styles
    posteriors[:, [CLASSES.index(name) for name in model.classes]] = compute_global_posteriors(
        segments, scores, styles, model.switch_probability
    )
    return [
        SpontaneityDecision(
            segment, CLASSES[row.argmax()], local_classes.get(index), tuple(row.tolist())
        )
        for index, (segment, row) in enumerate(zip(segments, posteriors, strict=True))
    ]


def compute_global_posteriors(
    segments: Sequence[Segment], log_odds: Floats, styles: Floats, switch: float
) -> Floats:
    """Return [segment, class] posteriors given the neighbors, with equal class priors.

    A hidden style lasts for many segments, and emits each segment's class with the [style, class]
    probabilities of `styles`. So one fluent segment can stand among disfluent ones.
    """
    likelihoods = np.exp(_LIKELIHOOD_SCALE * (log_odds - log_odds.max(1, keepdims=True)))
    style_likelihoods = (likelihoods @ styles.T).clip(_MIN_LIKELIHOOD)
    style_posteriors = np.empty_like(style_likelihoods)
    for run in group_by_recording(segments):
        switches = _compute_switch_probabilities([segments[index].speaker for index in run], switch)
        style_posteriors[run] = smooth_posteriors(np.log(style_likelihoods[run]), switches)
    posteriors = (style_posteriors / style_likelihoods) @ styles * likelihoods / styles.mean(0)
    return posteriors / posteriors.sum(1, keepdims=True)


def group_by_recording(segments: Sequence[Segment]) -> list[list[int]]:
    """Return the segment indices for each channel of each recording, in time order.

    A segment without times stays after its predecessor in `segments`.
    """
    runs: dict[tuple[str, str | None], list[tuple[float, int]]] = defaultdict(list)
    for index, segment in enumerate(segments):
        run = runs[segment.recording, segment.channel]
        run.append(((segment.span or (run[-1] if run else (0.0,)))[0], index))
    return [[index for _, index in sorted(run)] for run in runs.values()]


def build_cue_matrix(cues: Sequence[Cues], names: Sequence[tuple[str, str]]) -> Floats:
    """Return the [segment, cue] values, for segments that all have the same cue groups."""
    for group, name in names:
        if not name.startswith(WORD_CUE_PREFIX) and name not in cues[0][group]:
            raise InputError(f"the model has a cue that this asrbridge lacks: {name!r}")
    return np.array(
        [[segment_cues[group].get(name, 0.0) for group, name in names] for segment_cues in cues]
    )


def smooth_posteriors(scores: Floats, switches: Sequence[float]) -> Floats:
    """Return [segment, state] posteriors from log-likelihoods, by forward-backward.

    `switches` has the probability that the state is resampled between consecutive segments.
    """
    likelihoods = np.exp(scores - scores.max(1, keepdims=True))
    posteriors = likelihoods.copy()
    for direction in (1, -1):
        prior = np.ones(scores.shape[1])
        for step, switch in zip(
            range(len(scores))[::direction], [*switches[::direction], 1.0], strict=True
        ):
            posteriors[step] *= prior
            joint = prior * likelihoods[step]
            prior = (1 - switch) / joint.sum() * joint + switch / len(joint)
    return posteriors / posteriors.sum(1, keepdims=True)


def compute_log_odds(classifier: CueClassifier, values: Floats) -> Floats:
    return values.clip(*classifier.bounds) @ classifier.weights[:-1] + classifier.weights[-1]


def _compute_switch_probabilities(speakers: Sequence[str | None], switch: float) -> list[float]:
    scales = (
        1.0 if None in pair else _SAME_SPEAKER_SCALE if pair[0] == pair[1] else _NEW_SPEAKER_SCALE
        for pair in pairwise(speakers)
    )
    return [scale * switch / (scale * switch + 1 - switch) for scale in scales]
