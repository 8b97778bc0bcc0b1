"""A room's calibration: `room.npz`, in a directory that may also hold `statistics.npz`."""

from pathlib import Path
from typing import Any

import numpy as np

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.models.room import (
    DistanceCalibration,
    MeasuredImpulseResponses,
    Room,
)
from asrbridge.formats.common.serialization import (
    get_stored_values,
    open_stored_arrays,
    require_version,
    to_bounded_array,
    write_arrays,
)
from asrbridge.formats.native import late_reverb

VERSION = 1
"""Band weights are specific to one network, so a new network also needs a new version here."""
FILE_NAME, STATISTICS_NAME = "room.npz", "statistics.npz"
_VERSION_KEY, _MAX_MAGNITUDE = "asrbridge_room", 1e9
_RESPONSE_KEYS = ("distances", "responses", "gains", "curves")
_CALIBRATION_KEYS = ("distance", "weights", "fixed_shares", "clarity", "prior_weight")


def is_room_directory(path: PathLike) -> bool:
    return (Path(path) / FILE_NAME).is_file()


def write_room(room: Room, directory: Path) -> None:
    arrays: dict[str, Any] = {_VERSION_KEY: VERSION, "model_digest": room.model_digest}
    arrays |= get_stored_values(room.measurements, _RESPONSE_KEYS)
    positions = [get_stored_values(position, _CALIBRATION_KEYS) for position in room.calibrations]
    arrays |= {key: [position[key] for position in positions] for key in _CALIBRATION_KEYS}
    if room.has_stereo_statistics:
        arrays["stereo_statistics"] = True
    write_arrays(arrays, directory / FILE_NAME)


def read_room(path: PathLike) -> Room:
    if not is_room_directory(path):
        message = f"has no {FILE_NAME}" if Path(path).is_dir() else "is not a directory"
        raise InputError(f"{message}; `asrbridge dereverb calibrate` makes a room", path)
    file = Path(path) / FILE_NAME
    with open_stored_arrays(file, "a room from `asrbridge dereverb calibrate`") as arrays:
        require_version(int(arrays[_VERSION_KEY]), VERSION, file)
        n_responses, n_distances = len(arrays["distances"]), len(arrays["distance"])
        n_inputs, n_bands = late_reverb.read_late_reverb_network().weights.shape
        shapes = {
            "distances": (n_responses,),
            "responses": (n_responses, arrays["responses"].shape[-1]),
            "gains": (n_responses, 3),
            "curves": (2, 3),
            "distance": (n_distances,),
            "weights": (n_distances, n_inputs, n_bands),
            "fixed_shares": (n_distances, n_bands),
            "clarity": (n_distances, 2),
            "prior_weight": (n_distances,),
        }
        for name, shape in shapes.items():
            if arrays[name].shape != shape or 0 in shape:
                raise ValueError(f"{name} must have the shape {shape}, got {arrays[name].shape}")
            arrays[name] = to_bounded_array(arrays[name], "f8", _MAX_MAGNITUDE)
        if min(arrays["distance"].min(), arrays["distances"].min()) <= 0:
            raise ValueError("all distances must be above 0")
        positions = zip(
            arrays["distance"].tolist(),
            arrays["weights"].astype(np.float32),
            arrays["fixed_shares"],
            arrays["clarity"],
            arrays["prior_weight"].tolist(),
            strict=True,
        )
        return Room(
            MeasuredImpulseResponses(*(arrays[key] for key in _RESPONSE_KEYS)),
            tuple(DistanceCalibration(*position) for position in positions),
            str(arrays["model_digest"]),
            bool(arrays.get("stereo_statistics", False)),
        )
