"""Kernels that parse and format text FSTs as bytes. An archive has millions of numbers."""

import math

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.fst import FINAL

LINE, WIDTH, COMMAS, FIRST_ID, END_ID, NUMBER, START, END = 0, 1, 2, 3, 4, 5, 9, 13
"""The columns of a scanned line. The last three are the first of four, one for each field."""
NOT_A_NUMBER = -1
MALFORMED_WEIGHT = -2
"""A sentinel comma count: the field starts like a Kaldi weight but is malformed."""

_TAB, _NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _UNDERSCORE, _E = (
    b"\t\n +,-.09_e"
)
_LOWER_CASE = 32
_INFINITY = tuple(b"infinity")
_MAX_NUMBER = 2**31 - 2


def _parse_integer(text: Ints, offset: int) -> tuple[int, int]:
    """Parse the non-negative integer at `offset`. Return it and its end offset."""
    value, start = 0, offset
    while value <= _MAX_NUMBER:
        code = text[
            np.uint64(offset)
        ]  # Unsigned, so that Numba does not test for a negative index.
        if code < _ZERO or code > _NINE:
            break
        value, offset = 10 * value + int(code) - _ZERO, offset + 1
    return (value if offset > start and value <= _MAX_NUMBER else NOT_A_NUMBER), offset


def _parse_float(text: Ints, offset: int) -> tuple[float, int]:
    """Parse the float at `offset`. Return it, or NaN if it is invalid, and its end offset."""
    size = 0
    while size < len(_INFINITY) and text[offset + size] | _LOWER_CASE == _INFINITY[size]:
        size += 1
    if size >= 3:
        return math.inf, offset + size
    sign = -1.0 if text[offset] == _MINUS else 1.0
    offset += int(text[offset] == _MINUS or text[offset] == _PLUS)
    value, exponent, n_digits, has_point = 0.0, 0, 0, False
    while _ZERO <= text[offset] <= _NINE or (text[offset] == _POINT and not has_point):
        if text[offset] == _POINT:
            has_point = True
        else:
            value = 10 * value + int(text[offset]) - _ZERO
            exponent, n_digits = exponent - has_point, n_digits + 1
        offset += 1
    if text[offset] | _LOWER_CASE == _E:
        exponent_sign = -1 if text[offset + 1] == _MINUS else 1
        power, offset = _parse_integer(
            text, offset + 1 + int(exponent_sign < 0 or text[offset + 1] == _PLUS)
        )
        exponent, n_digits = exponent + exponent_sign * power, n_digits * (power >= 0)
    if not 0 < n_digits < 100 or exponent > 200:
        return math.nan, offset
    exponent = max(exponent, -300)
    scale = 10.0 ** float(abs(exponent))  # Numba rounds an integer power differently from Python.
    return sign * (value / scale if exponent < 0 else value * scale), offset


def _parse_weight(
    text: Ints, offset: int, costs: Floats, ids: Ints, n_ids: int
) -> tuple[int, int, int]:
    """Parse a weight into `costs` and `ids`. Return its comma count, end offset and `n_ids`."""
    n_commas = 0
    costs[0], offset = _parse_float(text, offset)
    costs[1] = 0.0
    if math.isnan(costs[0]):
        return NOT_A_NUMBER, offset, n_ids
    if text[offset] == _COMMA:
        n_commas = 1
        costs[1], offset = _parse_float(text, offset + 1)
        if text[offset] == _COMMA:
            n_commas, offset = 2, offset + 1
            has_next_id = text[offset] > _SPACE
            while has_next_id:
                value, offset = _parse_integer(text, offset)
                if value < 0:
                    return MALFORMED_WEIGHT, offset, n_ids
                ids[np.uint64(n_ids)] = value
                n_ids, has_next_id = n_ids + 1, text[np.uint64(offset)] == _UNDERSCORE
                offset += int(has_next_id)
    if text[offset] > _SPACE or math.isnan(costs[1]):
        n_commas = MALFORMED_WEIGHT if n_commas else NOT_A_NUMBER
    return n_commas, offset, n_ids


@deferred_kernel(_parse_integer, _parse_float, _parse_weight)
def scan_lines(text: Ints, n_lines: int) -> tuple[Ints, Floats, Ints]:
    """Return the non-empty lines, the costs of each line's last field, and all transition-ids.

    `text` must end in a newline. The caller decides whether a field is a label or a weight.
    """
    lines, costs = np.zeros((n_lines, END + 4), np.int64), np.zeros((n_lines, 2))
    ids = np.empty(len(text) // 2 + 1, np.int32)
    row = offset = n_ids = 0
    for line_index in range(n_lines):
        line, field = lines[row], 0
        while text[offset] != _NEWLINE:
            if text[offset] <= _SPACE:
                offset += 1
                continue
            start = offset
            value, offset = _parse_integer(text, start)
            value = value if text[offset] <= _SPACE else NOT_A_NUMBER
            if value >= 0:
                costs[row, 0], line[COMMAS] = value, 0
            else:
                line[FIRST_ID] = n_ids
                line[COMMAS], offset, n_ids = _parse_weight(text, start, costs[row], ids, n_ids)
                line[END_ID] = n_ids
            while text[offset] > _SPACE:
                offset += 1
            if field < 4:
                line[NUMBER + field], line[START + field], line[END + field] = value, start, offset
            field += 1
        line[LINE], line[WIDTH] = line_index, field
        row, offset = row + (field > 0), offset + 1
    return lines[:row], costs[:row], ids[:n_ids]


def _write_integer(text: Ints, offset: int, value: int, min_digits: int) -> int:
    size, limit = 1, 10
    while value >= limit or size < min_digits:
        size, limit = size + 1, limit * 10
    remaining = np.uint64(value)
    for digit in range(size - 1, -1, -1):
        text[offset + digit] = remaining % np.uint64(10) + np.uint64(_ZERO)
        remaining //= np.uint64(10)
    return offset + size


def _write_float(text: Ints, offset: int, value: float, n_digits: int) -> int:
    if value < 0:
        text[offset], offset, value = _MINUS, offset + 1, -value
    if not value < math.inf:
        for letter in range(len(_INFINITY)):
            text[offset + letter] = _INFINITY[letter] - _LOWER_CASE * (letter == 0)
        return offset + len(_INFINITY)
    decimals = n_digits - 1 - math.floor(math.log10(value)) if value > 1e-99 else 0
    digits = round(value * 10.0 ** float(decimals))
    while decimals > 0 and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    if not 0 <= decimals <= 15:
        offset = _write_integer(text, offset, digits, 1)
        text[offset], text[offset + 1] = _E, _MINUS if decimals > 0 else _PLUS
        return _write_integer(text, offset + 2, abs(decimals), 1)
    offset = _write_integer(text, offset, digits // 10**decimals, 1)
    if decimals:
        text[offset] = _POINT
        offset = _write_integer(text, offset + 1, digits % 10**decimals, decimals)
    return offset


@deferred_kernel(_write_integer, _write_float)
def format_rows(
    order: Ints,
    sources: Ints,
    targets: Ints,
    labels: Ints,
    names: Ints,
    costs: Floats,
    n_digits: int,
    compact: bool,
    ids: Ints,
    spans: Ints,
    capacity: int,
) -> tuple[Ints, Ints]:
    """Return the text of the rows, and the offset of each line and of the end.

    `labels` is [column, row]. A negative label is `~offset` into `names`.
    """
    text, offset = np.empty(capacity, np.uint8), 0
    line_offsets = np.zeros(len(order) + 1, np.int64)
    for line, row in enumerate(order):
        offset = _write_integer(text, offset, int(sources[row]), 1)
        for field in range(1 + len(labels) if targets[row] != FINAL else 0):
            text[offset], offset = _TAB, offset + 1
            value = int(labels[field - 1, row] if field else targets[row])
            if value >= 0:
                offset = _write_integer(text, offset, value, 1)
            while value < 0 and names[~value] != _NEWLINE:
                text[offset], offset, value = names[~value], offset + 1, value - 1
        for cost in range(costs.shape[1]):
            text[offset] = _COMMA if cost else _TAB
            offset = _write_float(text, offset + 1, float(costs[row, cost]), n_digits)
        if compact:
            text[offset], offset = _COMMA, offset + 1
            for frame in range(spans[row, 0], spans[row, 1]):
                offset = _write_integer(text, offset, int(np.uint32(ids[frame])), 1)
                text[offset], offset = _UNDERSCORE, offset + 1
            offset -= int(spans[row, 1] > spans[row, 0])
        text[offset], offset = _NEWLINE, offset + 1
        line_offsets[line + 1] = offset
    return text, line_offsets
