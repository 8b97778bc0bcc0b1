"""Read a sequence of JSON objects: a list, JSON lines, or objects that follow each other."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asrbridge.core.errors import InputError
from asrbridge.core.files import read_text
from asrbridge.formats.common.fields import MAX_SECONDS, TIME_DIGITS
from asrbridge.formats.common.serialization import PARSE_ERRORS, parse_finite_float, parse_json

_SEPARATOR = re.compile(r"[\s,]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD]")


def read_json_objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object, with the line on which it or its list starts."""
    text, decoder = read_text(path, encoding), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while (separator := _SEPARATOR.match(text, end)) and separator.end() < len(text):
        line, start = line + text.count("\n", start, separator.end()), separator.end()
        with locate_json_errors("JSON", path, line):
            value, end = decoder.raw_decode(text, start)
            if _SURROGATE_ESCAPE.search(text, start, end):
                parse_json(text[start:end])  # Rejects an unpaired surrogate.
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, dict):
                raise InputError(f"expected a JSON object, got {entry!r:.40}", path, line=line)
            yield line, entry


@contextmanager
def locate_json_errors(description: str, path: Path, line: int) -> Iterator[None]:
    """Convert the errors of parsing the object on `line` to an `InputError`."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON, or damaged ({error.msg})", path, line=error.lineno) from error
    except PARSE_ERRORS as error:
        reason = f"missing key {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"not {description} ({reason[:200]})", path, line=line) from error


def parse_time_span(start: Any, end: Any) -> tuple[float, float]:
    """Return rounded times in seconds, or raise `ValueError`."""
    first, last = (round(parse_finite_float(time), TIME_DIGITS) for time in (start, end))
    if not 0 <= first <= last <= MAX_SECONDS:
        raise ValueError(f"expected 0 <= start <= end, got start {first:g} and end {last:g}")
    return first, last
