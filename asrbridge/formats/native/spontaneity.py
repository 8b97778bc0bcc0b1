"""The files of `spontaneity`: its model, its table of decisions, and users' labels."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines, write_lines
from asrbridge.core.models.spontaneity import (
    CLASSES,
    CueClassifier,
    SpontaneityDecision,
    SpontaneityModel,
    parse_class_label,
)
from asrbridge.core.transcript import Segment
from asrbridge.formats.common import fields
from asrbridge.formats.common.serialization import open_stored_json, to_bounded_array
from asrbridge.formats.common.tables import format_row, unescape_cell

COLUMNS = ("recording", "start", "end", "label", "local", *CLASSES, "channel", "speaker")
_VERSION = 1
_MAX_MAGNITUDE = 1e9


def write_spontaneity_model(model: SpontaneityModel, path: PathLike) -> None:
    classifiers = [
        {
            "cues": classifier.cues,
            "bounds": classifier.bounds.round(4).tolist(),
            "weights": classifier.weights.round(4).tolist(),
        }
        for classifier in model.classifiers
    ]
    document = {
        "classes": model.classes,
        "switch": model.switch_probability,
        "classifiers": classifiers,
    } | ({} if model.styles is None else {"styles": model.styles.tolist()})
    write_lines(path, [json.dumps({"version": _VERSION} | document, ensure_ascii=False)])


def read_spontaneity_model(path: PathLike) -> SpontaneityModel:
    with open_stored_json(path, "a model from `asrbridge spontaneity train`", _VERSION) as document:
        classifiers = (
            CueClassifier(
                tuple((str(group), str(name)) for group, name in classifier["cues"]),
                *(
                    to_bounded_array(np.array(classifier[key]), "f8", _MAX_MAGNITUDE)
                    for key in ("bounds", "weights")
                ),
            )
            for classifier in document["classifiers"]
        )
        styles = (
            to_bounded_array(np.array(document["styles"]), "f8", 1)
            if "styles" in document
            else None
        )
        return SpontaneityModel(
            tuple(document["classes"]), tuple(classifiers), document["switch"], styles
        )


def build_decision_rows(
    decisions: Iterable[SpontaneityDecision],
) -> Iterator[dict[str, str | float | None]]:
    for decision in decisions:
        segment = decision.segment
        span = (round(time, 3) for time in segment.span) if segment.span else (None, None)
        probabilities = (round(probability, 3) for probability in decision.chances)
        name = segment.recording if segment.span else segment.id
        cells = name, *span, decision.label, decision.local, *probabilities
        yield dict(zip(COLUMNS, (*cells, segment.channel, segment.speaker), strict=True))


def format_decision_table(decisions: Iterable[SpontaneityDecision]) -> Iterator[str]:
    """Yield the lines of a tab-separated table with a header, which is also a valid label file."""
    yield format_row(COLUMNS)
    for row in build_decision_rows(decisions):
        cells = (
            "-" if cell is None else fields.replace_whitespace(str(cell)) for cell in row.values()
        )
        yield format_row(cells)


def read_spontaneity_labels(path: PathLike, *, encoding: str = "utf-8") -> list[Segment]:
    """Read lines of `id class` or `recording start end class` as labeled segments."""
    segments, file, header = [], Path(path), list(COLUMNS[:4])
    for line, text in numbered_lines(path, encoding):
        row = list(map(unescape_cell, text.split()))
        if text.startswith(("#", ";;")):
            continue
        if text.lower().split()[:4] == header[:4]:
            header = text.lower().split()
            continue
        if len(row) in (1, 3):
            raise fields.create_field_count_error(
                "id class, or recording start end class", len(row), file, line
            )
        label_text = row[1] if len(row) == 2 else row[3]
        if not (label := parse_class_label(label_text)):
            message = f"{label_text[:40]!r} is none of {', '.join(CLASSES)}"
            raise InputError(message, path, line=line)
        has_times = len(row) > 2 and row[1] != "-"
        start, end = fields.parse_span(row[1], row[2], file, line) if has_times else (None, None)
        channel = dict(zip(header, row, strict=False)).get("channel", "-")
        channel_name = None if channel == "-" else channel
        segments.append(Segment(row[0], row[0], start, end, channel=channel_name, labels=(label,)))
    return segments
