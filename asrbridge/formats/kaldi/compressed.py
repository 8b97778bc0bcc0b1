"""Kaldi's compressed matrices, which are read here and written by kaldiio.

kaldiio's licence allows evaluation only, and its file readers can unpickle and run commands. So
it is an extra, this is the only module that imports it, and it receives only one matrix per call.
"""

import importlib
import io
import struct
from types import ModuleType

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import EngineError, InputError
from asrbridge.formats.kaldi.binary import BINARY_HEADER, KaldiReader

COMPRESSED_TOKENS = ("CM", "CM2", "CM3")

_HEADER = struct.Struct("<ffii")  # Minimum, range, row count and column count.
_COLUMN_HEADER_BYTES = 8
_PERCENTILE_CODES = np.array([0, 64, 192, 255], np.uint8)
"""The bytes that stand for a column's percentiles 0, 25, 75 and 100."""
_AUTOMATIC_METHOD = 1


def read_compressed_matrix(reader: KaldiReader) -> Floats:
    token = reader.expect_token(*COMPRESSED_TOKENS)
    minimum, value_range, n_rows, n_columns = _HEADER.unpack(reader.read(_HEADER.size))
    if min(n_rows, n_columns) < 0:
        raise reader.create_error(f"damaged: invalid matrix shape ({n_rows}, {n_columns})")
    column_bytes = {"CM": _COLUMN_HEADER_BYTES + n_rows, "CM2": 2 * n_rows, "CM3": n_rows}[token]
    body = reader.read(n_columns * column_bytes)
    if not n_rows or not n_columns:
        reader.read(4 * (reader.peek(4) == bytes(4)))  # Kaldi pads the header of an empty matrix.
        return np.zeros((0, 0), np.float32)
    with np.errstate(all="ignore"):
        if token == "CM":
            return _decode_columns(body, minimum, value_range, n_columns)
        codes = np.frombuffer(body, "<u2" if token == "CM2" else np.uint8).reshape(n_rows, -1)
        step = np.float32(value_range * (1 / np.iinfo(codes.dtype).max))
        return np.float32(minimum) + codes * step


def _decode_columns(body: bytes, minimum: float, value_range: float, n_columns: int) -> Floats:
    """Interpolate each byte between its column's percentiles, with Kaldi's rounding."""
    header_codes = np.frombuffer(body, "<u2", 4 * n_columns).reshape(n_columns, 4)
    step = np.float32(value_range) * np.float32(1 / 65535)
    percentiles = np.float32(minimum) + header_codes * step
    codes = np.frombuffer(body, np.uint8, offset=header_codes.nbytes).reshape(n_columns, -1)
    if codes.shape[1] <= 256:
        return np.ascontiguousarray(_interpolate_codes(percentiles, codes).T)
    table = _interpolate_codes(percentiles, np.arange(256, dtype=np.uint8)[None])
    return np.ascontiguousarray(np.take_along_axis(table, codes, 1).T)


def _interpolate_codes(percentiles: Floats, codes: np.ndarray) -> Floats:
    interval = (codes > _PERCENTILE_CODES[1]).astype(np.intp) + (codes > _PERCENTILE_CODES[2])
    lower = np.take_along_axis(percentiles, interval, 1)
    widths = np.take_along_axis(np.diff(percentiles), interval, 1)
    products = widths * (codes - _PERCENTILE_CODES[interval])
    return (lower + products * (1 / np.diff(_PERCENTILE_CODES).astype(float))[interval]).astype(
        np.float32
    )


def compress_matrix(matrix: Floats) -> bytes:
    """Return the bytes that `copy-feats --compress=true` writes after the binary header."""
    if not np.isfinite(matrix).all():
        raise InputError("values that are not finite cannot be compressed")
    stream = io.BytesIO()
    with np.errstate(all="ignore"):
        _import_matio().write_array(stream, matrix.astype(np.float32), "<", _AUTOMATIC_METHOD)
    return stream.getvalue().removeprefix(BINARY_HEADER)


def _import_matio() -> ModuleType:
    try:
        return importlib.import_module("kaldiio.matio")
    except ImportError as error:
        raise EngineError(
            "compressing Kaldi matrices needs kaldiio, whose licence allows evaluation only: "
            "`pip install kaldiio`, or run Kaldi's `copy-feats --compress=true` on the output"
        ) from error
