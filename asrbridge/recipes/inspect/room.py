"""Inspect room calibrations."""

from pathlib import Path
from typing import Any

from asrbridge.acoustic.dereverberation.calibration import summarize_room
from asrbridge.core.inspection import InspectionReport
from asrbridge.formats import registry
from asrbridge.formats.format import Format


def inspect_room(path: Path, format: Format, **_: Any) -> InspectionReport:
    room = registry.read(path, format.kind, format.name)
    properties = summarize_room(room) | {"model_update_applied": room.has_stereo_statistics}
    return InspectionReport(properties)
