"""The front end that an HTK configuration file describes."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines, write_lines
from asrbridge.core.frontend import HTK, FrontEnd
from asrbridge.formats.common.path_resolution import resolve_corpus_path
from asrbridge.formats.common.settings import (
    ConfigFile,
    ConfigOption,
    format_value,
    get_option_values,
    parse_boolean,
    parse_float,
    parse_integer,
)
from asrbridge.formats.htk.feature_header import TICKS_PER_SECOND
from asrbridge.formats.htk.parameter_kinds import apply_parameter_kind, get_nearest_kind

_OPTIONS = {
    "TARGETRATE": ConfigOption("frame_shift", parse_float, TICKS_PER_SECOND),
    "WINDOWSIZE": ConfigOption("frame_length", parse_float, TICKS_PER_SECOND),
    "ZMEANSOURCE": ConfigOption("remove_dc", parse_boolean),
    "PREEMCOEF": ConfigOption("preemphasis", parse_float),
    "USEPOWER": ConfigOption("power", parse_boolean),
    "NUMCHANS": ConfigOption("n_filters", parse_integer),
    "CEPLIFTER": ConfigOption("lifter", parse_float),
    "LPCORDER": ConfigOption("lpc_order", parse_integer),
    "COMPRESSFACT": ConfigOption("compression", parse_float),
    "CEPSCALE": ConfigOption("cepstral_scale", parse_float),
    "RAWENERGY": ConfigOption("raw_energy", parse_boolean),
    "ENORMALISE": ConfigOption("normalise_energy", parse_boolean),
    "SILFLOOR": ConfigOption("silence_floor_db", parse_float),
    "ESCALE": ConfigOption("energy_scale", parse_float),
}
_WARP_OPTIONS = {
    "WARPFREQ": ConfigOption("warp", parse_float),
    "WARPLCUTOFF": ConfigOption("warp_low_hz", parse_float),
    "WARPUCUTOFF": ConfigOption("warp_high_hz", parse_float),
}
_DELTA_WINDOWS = ("DELTAWINDOW", "ACCWINDOW", "THIRDWINDOW")
_IGNORED_OPTIONS = (
    *("SOURCEKIND", "SOURCEFORMAT", "TARGETFORMAT", "BYTEORDER", "TRACE", "HEADERSIZE"),
    *("SAVECOMPRESSED", "SAVEWITHCRC", "NATURALREADORDER", "NATURALWRITEORDER", "TARGETKIND"),
    *("FORCECXTEXP", "ALLOWXWRDEXP", "ALLOWCXTEXP", "NONUMESCAPES"),
)
_MODULE_PRECEDENCE = ("HWAVE", "", "HPARM")
"""The prefixes that reach the analysis, lowest first. `HWAVE:` does so for `SOURCERATE` only."""
_STANDARD_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
_ENTRY = re.compile(
    r"""(?:(\w+)\s*:\s*)?(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s#]+))\s*(?:#.*)?"""
)
_INCLUDE = re.compile(r"""#include\s+["']?([^"']+)["']?""")
MAX_INCLUDES = 50
_HALF_WIDTH_PER_STD = math.sqrt(3)  # ADDDITHER is the half-width of uniform noise.


def read_htk_config(
    path: PathLike,
    kind: str | None = None,
    *,
    sample_rate: int = 16000,
    encoding: str = "utf-8",
    allow_lossy: bool = False,
) -> FrontEnd:
    """Read a front end. `kind` overrides `TARGETKIND`, and `SOURCERATE` overrides `sample_rate`."""
    entries = sorted(_read_entries(Path(path), encoding, []), key=lambda entry: entry[0])
    settings = ConfigFile(path, (entry[1:] for entry in entries))
    front_end = _build_front_end(settings, kind, sample_rate)
    settings.check_unread_options(_IGNORED_OPTIONS, allow_lossy)
    return front_end


def write_htk_config(front_end: FrontEnd, path: PathLike) -> None:
    """Write the HTK settings closest to `front_end`; see `get_nearest_htk_front_end`."""
    write_lines(path, (f"{name} = {value}" for name, value in build_htk_options(front_end).items()))


def get_nearest_htk_front_end(front_end: FrontEnd) -> FrontEnd:
    """Return the front end that HTK computes from the configuration written for `front_end`."""
    return _build_front_end(
        ConfigFile.from_mapping(build_htk_options(front_end)), None, front_end.sample_rate
    )


def build_htk_options(front_end: FrontEnd) -> dict[str, str]:
    values: dict[str, Any] = {
        "SOURCEFORMAT": "WAV",
        # All digits: HTK truncates TARGETRATE / SOURCERATE, so rounding can shorten each frame.
        "SOURCERATE": repr(front_end.htk_sample_period).removesuffix(".0"),
        "TARGETKIND": get_nearest_kind(front_end),
        **get_option_values(front_end, _OPTIONS),
        "CEPLIFTER": round(front_end.lifter),
        "USEHAMMING": front_end.window != "rectangular",
        "NUMCEPS": front_end.n_cepstra - 1,
        "LOFREQ": front_end.low_hz or -1,
        # HTK refuses a LOFREQ without a HIFREQ.
        "HIFREQ": front_end.band[1] if front_end.high_hz or front_end.low_hz else -1,
        **dict(zip(_DELTA_WINDOWS, front_end.delta_windows, strict=False)),
    }
    if front_end.warp != 1:
        values |= get_option_values(front_end, _WARP_OPTIONS)
        values["WARPUCUTOFF"] = front_end.resolve_frequency(front_end.warp_high_hz)
    optional_values = {
        "SIMPLEDIFFS": front_end.delta_style != "regression",
        "DOUBLEFFT": front_end.fft_samples >= 2 * front_end.window_samples,
        "ADDDITHER": front_end.dither * _HALF_WIDTH_PER_STD,
    }
    values |= {name: value for name, value in optional_values.items() if value}
    return {name: format_value(value, "T", "F") for name, value in values.items()}


def _read_entries(
    path: Path, encoding: str, includes: list[Path]
) -> Iterator[tuple[int, int, str, str]]:
    """Yield (precedence, line, name, value), and append each included file to `includes`."""
    for line, text in numbered_lines(path, encoding):
        if include_match := _INCLUDE.fullmatch(text):
            includes.append(resolve_corpus_path(include_match[1], path))
            if len(includes) > MAX_INCLUDES:
                message = f"#include is nested too deep, or is used over {MAX_INCLUDES} times"
                raise InputError(message, path, line=line)
            included_entries = _read_entries(includes[-1], encoding, includes)
            yield from ((rank, line, name, value) for rank, _, name, value in included_entries)
        elif match := _ENTRY.fullmatch(text):
            module, name = (match[1] or "").upper(), match[2].upper()
            if module in _MODULE_PRECEDENCE and (module != "HWAVE" or name == "SOURCERATE"):
                value = match[3] or match[4] or match[5] or ""
                yield _MODULE_PRECEDENCE.index(module), line, name, value
        elif not text.startswith("#"):
            raise InputError("expected NAME = value, as in NUMCHANS = 26", path, line=line)


def _infer_sample_rate(period: float) -> int:
    """Return the rate of the audio that `SOURCERATE` describes: 48,000 for 208, not 48,077."""
    rates = (rate for rate in _STANDARD_RATES if abs(TICKS_PER_SECOND / rate - period) < 1)
    return next(rates, round(TICKS_PER_SECOND / period))


def _build_front_end(settings: ConfigFile, kind: str | None, sample_rate: int) -> FrontEnd:
    settings.require_value("V1COMPAT", parse_boolean, False)
    settings.require_value("USESILDET", parse_boolean, False)
    period = settings.get("SOURCERATE", parse_float, 0.0)
    if period >= 1:
        sample_rate = _infer_sample_rate(period)
    changes = settings.map_options(_OPTIONS | _WARP_OPTIONS) | {
        "sample_rate": sample_rate,
        "sample_period": period
        if period >= 1 and period != TICKS_PER_SECOND / sample_rate
        else 0.0,
        "dither": abs(settings.get("ADDDITHER", parse_float, 0.0)) / _HALF_WIDTH_PER_STD,
        "window": "hamming" if settings.get("USEHAMMING", parse_boolean, True) else "rectangular",
        "low_hz": max(settings.get("LOFREQ", parse_float, 0.0), 0.0),
        "high_hz": max(settings.get("HIFREQ", parse_float, 0.0), 0.0),
        "n_cepstra": settings.get("NUMCEPS", parse_integer, 12) + 1,
        "delta_windows": tuple(settings.get(name, parse_integer, 2) for name in _DELTA_WINDOWS),
        "delta_style": "slope"
        if settings.get("SIMPLEDIFFS", parse_boolean, False)
        else "regression",
    }
    front_end = settings.build_front_end(HTK, changes)
    if settings.get("DOUBLEFFT", parse_boolean, False):
        front_end = replace(front_end, fft_size=2 * front_end.fft_samples)
    if kind:
        return apply_parameter_kind(front_end, kind)
    if "TARGETKIND" not in settings:
        raise InputError("has no TARGETKIND, so it describes no features", settings.path)
    try:
        return apply_parameter_kind(front_end, settings.get("TARGETKIND", str, ""))
    except InputError as error:
        raise settings.create_error("TARGETKIND", f"is wrong: {error.message}") from error
