"""Spontaneity classification: its classes, model and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass

from asrbridge.core.arrays import Floats
from asrbridge.core.transcript import Segment

CLASSES = ("prepared", "low", "high")
GROUPS = ("words", "grammar", "timing", "pitch", "confidence", "verbatim")
"""The kinds of cue. A segment has all the cues of a kind, or none."""

type Cues = Mapping[str, Mapping[str, float]]
"""A segment's cues, by group and name."""
WORD_CUE_PREFIX = "="
"""Starts the name of a cue that is the rate of one word. A segment omits those that are 0."""

_SYNONYMS = {"planned": "prepared", "semi-spontaneous": "low", "spontaneous": "high"}


def parse_class_label(label: str) -> str | None:
    """Return the class that `label` names, or None. Rhapsodie's labels are accepted."""
    name = _SYNONYMS.get(label.lower(), label.lower())
    return name if name in CLASSES else None


def get_segment_class(segment: Segment) -> str | None:
    return next(filter(None, map(parse_class_label, segment.labels)), None)


@dataclass(frozen=True, slots=True, eq=False)
class CueClassifier:
    """A logistic regression, for segments that have these groups of cues."""

    cues: tuple[tuple[str, str], ...]
    """Group and name."""
    bounds: Floats
    """[low or high, cue]: values beyond those seen in training count as the nearest seen."""
    weights: Floats
    """[cue, class], with the biases last."""

    @property
    def groups(self) -> frozenset[str]:
        return frozenset(group for group, _ in self.cues)


@dataclass(frozen=True, slots=True, eq=False)
class SpontaneityModel:
    classes: tuple[str, ...]
    classifiers: tuple[CueClassifier, ...]
    """One for each combination of the groups that training had."""
    switch_probability: float
    """The probability that a segment's style is resampled, not copied from its predecessor."""
    styles: Floats | None = None
    """[style, class]: the probability of each class in each style. None is one class a style."""

    def __post_init__(self) -> None:
        if len(set(self.classes) & set(CLASSES)) != len(self.classes) or len(self.classes) < 2:
            raise ValueError(f"its classes are not among {', '.join(CLASSES)}")
        if not 0 < self.switch_probability <= 1 or not self.classifiers:
            raise ValueError("it has no classifier, or a switch probability outside (0, 1]")
        if self.styles is not None and not (
            self.styles.shape == (len(self.classes),) * 2 and (self.styles > 0).all()
        ):
            raise ValueError("its styles must have a positive probability for each class")
        for classifier in self.classifiers:
            shapes = (2, len(classifier.cues)), (len(classifier.cues) + 1, len(self.classes))
            if (classifier.bounds.shape, classifier.weights.shape) != shapes:
                raise ValueError("a classifier's weights do not fit its cues")


@dataclass(frozen=True, slots=True)
class SpontaneityDecision:
    segment: Segment
    label: str
    """The global decision, which uses the neighbouring segments."""
    local: str | None
    """The decision from this segment alone. None if it has no cue that the model knows."""
    chances: tuple[float, ...]
    """The posterior of each of `CLASSES`, given the neighbours."""
