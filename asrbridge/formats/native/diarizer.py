"""The native diarization models: an `.npz` of a format version and float32 arrays.

The network is a separate, bundled `.npz` of float16 arrays, which every diarizer shares.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from asrbridge.core.arrays import Floats
from asrbridge.core.bundled import DATA_DIRECTORY
from asrbridge.core.models.diarizer import Diarizer, Mixtures
from asrbridge.formats.common.serialization import (
    get_stored_values,
    open_stored_arrays,
    require_version,
    to_bounded_array,
    write_arrays,
)

BUNDLED_NETWORK = DATA_DIRECTORY / "diarizer-network.npz"
VERSION = 1
_VERSION_KEY = "asrbridge_diarizer"
_MAX_MAGNITUDE = 1e6
_KEYS = ("projection", "sounds", "background", "timbres", "pitches")
_MIXTURE_KEYS = ("weights", "means", "variances")


def write_diarizer(model: Diarizer, path: Path) -> None:
    components = get_stored_values(model, _KEYS)
    arrays: dict[str, Any] = {_VERSION_KEY: VERSION, "projection": components.pop("projection")}
    for name, mixtures in components.items():
        arrays |= {f"{name}_{k}": a for k, a in get_stored_values(mixtures, _MIXTURE_KEYS).items()}
    write_arrays(arrays, path)


def read_diarizer(path: Path) -> Diarizer:
    with open_stored_arrays(path, "a model from `asrbridge train diarizer`") as arrays:
        require_version(int(arrays[_VERSION_KEY]), VERSION, path)
        mixtures = [_read_mixtures(arrays, name) for name in _KEYS[1:]]
        return Diarizer(to_bounded_array(arrays["projection"], "f4", _MAX_MAGNITUDE), *mixtures)


@cache
def read_network() -> dict[str, Floats]:
    with open_stored_arrays(BUNDLED_NETWORK, "the network of `asrbridge diarize`") as arrays:
        return {name: array.astype("f4") for name, array in arrays.items()}


def _read_mixtures(arrays: Mapping[str, Any], name: str) -> Mixtures:
    return Mixtures(
        *(to_bounded_array(arrays[f"{name}_{key}"], "f4", _MAX_MAGNITUDE) for key in _MIXTURE_KEYS)
    )
