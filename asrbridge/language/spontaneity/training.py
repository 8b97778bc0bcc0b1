"""Train the spontaneity model on labeled segments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

import numpy as np
from sklearn.linear_model import LogisticRegression

from asrbridge.core.arrays import Bools, Floats, Ints
from asrbridge.core.errors import InputError
from asrbridge.core.models.spontaneity import (
    CLASSES,
    GROUPS,
    WORD_CUE_PREFIX,
    CueClassifier,
    Cues,
    SpontaneityModel,
    get_segment_class,
)
from asrbridge.core.transcript import Segment
from asrbridge.language.spontaneity.decision import (
    build_cue_matrix,
    compute_global_posteriors,
    compute_log_odds,
    group_by_recording,
    smooth_posteriors,
)
from asrbridge.scoring.classification import compute_macro_f1, count_classes

_MIN_SEGMENTS_PER_CLASS = 5
_L2_PENALTIES = (30.0, 3.0, 300.0)
_SWITCH_PROBABILITIES = (0.02, 0.1, 0.3, 1.0)
"""The values that cross-validation compares. The first wins a tie, and 1 is the local decision."""
_N_FOLDS = 4
_N_STYLE_ITERATIONS = 10
_WORD_SCALE = 0.12
"""Regularizes the weights of single words, which generalize poorly across genres."""
_N_WORDS, _MIN_RECORDINGS = 150, 5
"""A word that occurs in few recordings indicates their topic, and is not used."""


@dataclass(frozen=True, slots=True, eq=False)
class _Examples:
    """The labeled segments that have one combination of cue groups, in time order."""

    segments: list[Segment]
    labels: Ints
    cue_names: tuple[tuple[str, str], ...]
    values: Floats
    """[segment, cue]"""
    is_verbatim: Bools

    def has_all_classes(self, n_classes: int) -> bool:
        return int(np.bincount(self.labels, minlength=n_classes).min()) >= _MIN_SEGMENTS_PER_CLASS

    def select(self, mask: Bools) -> _Examples:
        segments = [self.segments[index] for index in np.flatnonzero(mask)]
        return _Examples(
            segments, self.labels[mask], self.cue_names, self.values[mask], self.is_verbatim[mask]
        )


def train_spontaneity_model(segments: Sequence[Segment], cues: Sequence[Cues]) -> SpontaneityModel:
    """Train on the segments whose `labels` include a class. Others are ignored."""
    names = {
        index: name
        for run in group_by_recording(segments)
        for index in run
        if (name := get_segment_class(segments[index]))
    }
    class_counts = Counter(names.values())
    classes = tuple(name for name in CLASSES if class_counts[name])
    if len(classes) < 2 or min(class_counts.values()) < _MIN_SEGMENTS_PER_CLASS:
        counts = ", ".join(f"{class_counts[name]} {name}" for name in CLASSES)
        message = f"training needs two classes, and {_MIN_SEGMENTS_PER_CLASS} segments of each"
        raise InputError(f"{message}; there are {counts}")
    words = _select_word_cues([(segments[index], cues[index]) for index in names])
    example_sets = []
    for groups in (c for size in range(len(GROUPS)) for c in combinations(GROUPS, size + 1)):
        indices = [index for index in names if cues[index].keys() >= set(groups)]
        if not indices:
            continue
        first_cues = cues[indices[0]]
        cue_names = [
            (g, name) for g in groups for name in first_cues[g] if name[0] != WORD_CUE_PREFIX
        ]
        cue_names += [("words", word) for word in words if "words" in groups]
        examples = _Examples(
            [segments[index] for index in indices],
            np.array([classes.index(names[index]) for index in indices]),
            tuple(cue_names),
            build_cue_matrix([cues[index] for index in indices], cue_names),
            np.array(["verbatim" in cues[index] for index in indices]),
        )
        # Verbatim segments would teach a classifier for recognizer output to rely on fillers.
        recognized = examples.select(~examples.is_verbatim)
        example_sets += [e for e in (recognized, examples) if e.has_all_classes(len(classes))][:1]
    if not example_sets:
        raise InputError("no kind of cue is there for every class")
    # Verbatim and other classifiers each get a penalty. The latter, if any, also set the switch.
    example_sets.sort(key=lambda examples: (examples.is_verbatim.any(), -examples.values.size))
    classifiers: list[CueClassifier] = []
    switches: Sequence[float] = _SWITCH_PROBABILITIES
    for _, group in groupby(example_sets, lambda examples: examples.is_verbatim.any()):
        fullest, *others = group
        penalty, switch = _cross_validate(fullest, classes, switches)
        classifiers += (_fit_classifier(examples, penalty) for examples in (fullest, *others))
        switches = (switch,)
    return SpontaneityModel(classes, tuple(classifiers), switch, _fit_styles(example_sets[0]))


def _select_word_cues(examples: Sequence[tuple[Segment, Cues]]) -> list[str]:
    pairs = {
        (name, segment.recording) for segment, cues in examples for name in cues.get("words", ())
    }
    recording_counts = Counter(name for name, _ in sorted(pairs) if name[0] == WORD_CUE_PREFIX)
    return [
        name for name, count in recording_counts.most_common(_N_WORDS) if count >= _MIN_RECORDINGS
    ]


def _cross_validate(
    examples: _Examples, classes: Sequence[str], switches: Sequence[float]
) -> tuple[float, float]:
    """Return the L2 penalty and switch probability with the best held-out macro F1.

    Folds hold whole recordings, or stretches of time if there are too few recordings.
    """
    recordings, folds = np.unique([s.recording for s in examples.segments], return_inverse=True)
    if len(recordings) < _N_FOLDS:
        folds = np.arange(len(folds)) * _N_FOLDS // len(folds)
    references: list[str] = []
    predictions: dict[tuple[float, float], list[str]] = {
        (penalty, switch): [] for penalty in _L2_PENALTIES for switch in switches
    }
    for fold in range(_N_FOLDS):
        is_held_out = folds % _N_FOLDS == fold
        training, held_out = examples.select(~is_held_out), examples.select(is_held_out)
        if len(set(training.labels)) < len(classes):
            continue
        references += (classes[label] for label in held_out.labels)
        styles = _fit_styles(training)
        for penalty in _L2_PENALTIES:
            log_odds = compute_log_odds(_fit_classifier(training, penalty), held_out.values)
            for switch in switches:
                posteriors = compute_global_posteriors(held_out.segments, log_odds, styles, switch)
                predictions[penalty, switch] += (classes[best] for best in posteriors.argmax(1))
    if not references:
        return next(iter(predictions))
    return max(
        predictions,
        key=lambda key: compute_macro_f1(count_classes(references, predictions[key], classes)),
    )


def _fit_styles(examples: _Examples) -> Floats:
    """Return the [style, class] probabilities of the label sequences, by Baum-Welch."""
    identity = np.eye(examples.labels.max() + 1)
    styles = (identity + 1) / (len(identity) + 1)
    runs = [examples.labels[run] for run in group_by_recording(examples.segments)]
    for _ in range(_N_STYLE_ITERATIONS):
        counts = np.full_like(styles, 0.1)
        for labels in runs:
            switches = [_SWITCH_PROBABILITIES[0]] * (len(labels) - 1)
            counts += smooth_posteriors(np.log(styles.T[labels]), switches).T @ identity[labels]
        styles = counts / counts.sum(1, keepdims=True)
    return styles


def _fit_classifier(examples: _Examples, penalty: float) -> CueClassifier:
    bounds = np.quantile(examples.values, (0.005, 0.995), axis=0)
    values = examples.values.clip(*bounds)
    mean, deviation = values.mean(0), values.std(0).clip(1e-3)
    deviation /= [_WORD_SCALE if n[0] == WORD_CUE_PREFIX else 1 for _, n in examples.cue_names]
    regression = LogisticRegression(alpha=penalty, class_weight="balanced", max_iter=500)
    regression.fit((values - mean) / deviation, examples.labels)
    coefficients = regression.coef_.T / deviation[:, None]
    weights = np.vstack([coefficients, regression.intercept_ - mean @ coefficients])
    if weights.shape[1] == 1:
        weights = weights * [-0.5, 0.5]
    return CueClassifier(examples.cue_names, bounds, weights)
