"""Kaldi scp files of matrices: `key archive:offset`, `key file` or `key command |`."""

import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import BinaryIO

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.features import Features
from asrbridge.core.files import create_text, numbered_lines, open_binary
from asrbridge.core.outputs import derive_sidecar
from asrbridge.formats.common.fields import parse_number, require_single_line
from asrbridge.formats.common.path_resolution import resolve_corpus_path
from asrbridge.formats.common.shell import run_pipe_command
from asrbridge.formats.kaldi.archive import (
    check_sources_differ,
    locate_entries,
    read_values,
    write_entry,
)
from asrbridge.formats.kaldi.binary import KaldiReader, create_kaldi

_RANGE = r"(\d{1,12}:\d{1,12}|:)"
_RXFILENAME = re.compile(rf"(.+?)(?::(\d{{1,18}}))?(?:\[{_RANGE}(?:,{_RANGE})?\])?")
_ROW_RANGE_TOLERANCE = 3  # Kaldi's allowance for rounded segment times, in rows.
_log = logging.getLogger(__name__)


def read_script(
    path: Path, *, encoding: str = "utf-8", allow_pipes: bool = False
) -> Iterator[Features]:
    frame_shift = read_frame_shift(path.parent) if path.name == "feats.scp" else None
    with ExitStack() as stack:
        archives = _ArchiveCache(path, stack)
        for line, text in numbered_lines(path, encoding, verbatim=True):
            features = _read_line(path, line, text, archives, allow_pipes)
            yield replace(features, frame_shift=frame_shift)


def read_frame_shift(directory: Path) -> float | None:
    """Return the seconds in the `frame_shift` file of a data or model directory, if it has one."""
    if (file := directory / "frame_shift").is_file():
        for line, text in numbered_lines(file):
            if not 0 < (shift := parse_number(text, "the frame shift", file, line)) <= 1:
                message = f"the frame shift must be above 0 and at most 1 second, got {shift:g}"
                raise InputError(message, file, line=line)
            return shift
    return None


def index_features(
    path: Path, is_script: bool, *, encoding: str = "utf-8", allow_pipes: bool = False, **_: object
) -> Callable[[str], Features]:
    """Return a function that seeks to an utterance in a script or archive, or raises `KeyError`."""

    @cache
    def build_index() -> dict[str, tuple[int, str]]:
        if is_script:
            lines = numbered_lines(path, encoding, verbatim=True)
            return {text.split()[0]: (line, text) for line, text in lines}
        return {key: (offset, "") for key, offset in locate_entries(path)}

    def look_up(key: str) -> Features:
        position, text = build_index()[key]
        with ExitStack() as stack:
            archives = _ArchiveCache(path, stack)
            if is_script:
                return _read_line(path, position, text, archives, allow_pipes)
            stream = archives.open_stream(path)
            reader = KaldiReader(stream, path, stream.seek(position))
            reader.start_object()
            return Features(key, read_values(reader), source=path)

    return look_up


def write_script(utterances: Iterable[Features], path: Path, *, compress: bool = False) -> None:
    """Write `x.scp`, and in the same directory the `x.ark` that it indexes."""
    archive = path.absolute().with_suffix(".ark")
    require_single_line(str(archive), "the archive's path")
    if archive == path.absolute():
        raise InputError("is the name that the archive needs; use the suffix .scp", path)
    with derive_sidecar(archive), create_text(path) as script, create_kaldi(archive) as writer:
        for features in check_sources_differ(utterances, archive):
            script.write(f"{features.id} {archive}:{write_entry(writer, features, compress)}\n")


class _ArchiveCache:
    """Opens the files that an scp file references, and keeps the most recent one open."""

    def __init__(self, script: Path, stack: ExitStack) -> None:
        self._stack = stack
        self._current: tuple[Path, BinaryIO] | None = None
        self.find_archive = lru_cache(maxsize=256)(lambda name: _find_archive(name, script))

    def open_stream(self, file: Path) -> BinaryIO:
        if self._current is None or self._current[0] != file:
            self._stack.close()
            self._current = file, self._stack.enter_context(open_binary(file))
        return self._current[1]


def _read_line(
    path: Path, line: int, text: str, archives: _ArchiveCache, allow_pipes: bool
) -> Features:
    key, *value_fields = text.split(None, 1)
    try:
        if not value_fields:
            raise InputError("expected a key and a location, as in `utt1 feats.ark:5`")
        return _read_entry(key, value_fields[0], archives, allow_pipes)
    except InputError as error:
        raise InputError(str(error), path, line=line) from error


def _read_entry(key: str, rxfilename: str, archives: _ArchiveCache, allow_pipes: bool) -> Features:
    if rxfilename.endswith("|"):
        reader = KaldiReader(io.BytesIO(run_pipe_command(rxfilename, allow_pipes)), "its output")
        reader.start_object()
        return Features(key, read_values(reader))
    name, offset, rows, columns = _RXFILENAME.fullmatch(rxfilename).groups()  # type: ignore[union-attr]
    (file, has_moved), start = archives.find_archive(name), int(offset or 0)
    key_prefix = f"{key} ".encode() if has_moved and start else b""
    stream = archives.open_stream(file)
    reader = KaldiReader(stream, file, stream.seek(max(0, start - len(key_prefix))))
    if reader.peek(len(key_prefix)) != key_prefix:
        raise reader.create_error(f"{name} is missing, and this file of the same name lacks {key}")
    reader.read(len(key_prefix))
    reader.start_object()
    return Features(key, _slice_range(read_values(reader), rows, columns), source=file)


def _find_archive(name: str, script: Path) -> tuple[Path, bool]:
    """Return the archive's path, and whether it was found by searching for a moved directory."""
    if (file := resolve_corpus_path(name, script)).exists():
        return file, False
    parts = re.split(r"[/\\]", name)
    for directory in script.absolute().parents[:4]:
        for n_parts in (2, 1):
            if (candidate := directory.joinpath(*parts[-n_parts:])).is_file():
                _log.warning("%s: %s is missing; reading %s", script, name, candidate)
                return candidate, True
    return file, False


def _slice_range(values: Floats, rows: str | None, columns: str | None) -> Floats:
    for axis, span in enumerate((rows, columns)):
        if span and span != ":":
            first, last = map(int, span.split(":"))
            size = values.shape[axis] if axis < values.ndim else 0
            if not first <= last < size + _ROW_RANGE_TOLERANCE * (axis == 0) or first >= size:
                raise InputError(f"the range {span} does not fit a shape of {values.shape}")
            values = values[:, first : last + 1] if axis else values[first : last + 1]
    return values
