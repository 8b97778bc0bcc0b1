"""The s3 container of Sphinx's binary parameter files.

A text header ends in `endhdr`. A magic number then gives the byte order, and 32-bit words follow,
closed by a checksum if the header has `chksum0`.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, create_binary, read_bytes
from asrbridge.core.kernels import kernel

_MAGIC = 0x11223344
_HEADER_END = b"endhdr\n"
_MAX_HEADER_BYTES = 1 << 16
_MIN_WORDS_FOR_JIT = 1_000_000  # Below this, Python is faster than importing Numba.


class S3Reader:
    """Reads the 32-bit words of a file in order. Call `verify_end` after the last."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        content = read_bytes(path)
        end = content.find(_HEADER_END, 0, _MAX_HEADER_BYTES)
        if not content.startswith(b"s3\n") or end < 0:
            raise InputError("not a Sphinx s3 binary file: its header is missing", path, offset=0)
        lines = (line.split(None, 1) for line in content[3:end].decode("latin1").splitlines())
        self.header = {words[0]: words[1].strip() for words in lines if len(words) == 2}
        self._start = end + len(_HEADER_END) + 4
        dtypes = {_MAGIC.to_bytes(4, "little"): "<u4", _MAGIC.to_bytes(4, "big"): ">u4"}
        dtype = dtypes.get(content[self._start - 4 : self._start])
        if dtype is None:
            raise InputError("no byte order mark after the header", path, offset=self._start - 4)
        count = (len(content) - self._start) // 4
        self._words = np.frombuffer(content, dtype, count, self._start).astype(np.uint32)
        self._position = 0

    def read_ints(self, count: int) -> list[int]:
        return self._read_words(count).view(np.int32).tolist()

    def read_floats(self, count: int) -> Floats:
        return self._read_words(count).view(np.float32)

    def read_counted_floats(self, shape: Sequence[int]) -> Floats:
        """Read a value count, which must match `shape`, and then the values."""
        (count,) = self.read_ints(1)
        if min(shape) < 0 or count != math.prod(shape):
            raise self.make_error(f"{count} values do not fill the shape {tuple(shape)}")
        return self.read_floats(count).reshape(shape)

    def read_array(self, n_dimensions: int) -> Floats:
        """Read the dimensions, their product, and the values."""
        return self.read_counted_floats(self.read_ints(n_dimensions))

    def verify_end(self, *, verify: bool = True) -> None:
        """Verify the checksum, and that no data follows."""
        if "chksum0" in self.header:
            body = self._words[: self._position]
            stored_checksum = self._read_words(1)[0]
            if verify and stored_checksum != compute_checksum(body):
                raise self.make_error("the checksum is wrong: the file is damaged")
        if self._position < len(self._words):
            raise self.make_error("more data than the dimensions specify")

    def make_error(self, message: str) -> InputError:
        return InputError(message, self.path, offset=self._start + 4 * self._position)

    def _read_words(self, count: int) -> np.ndarray:
        n_remaining = len(self._words) - self._position
        if not 0 <= count <= n_remaining:
            raise self.make_error(
                f"cut short: {count:,} more values expected, {n_remaining:,} found"
            )
        self._position += count
        return self._words[self._position - count : self._position]


def write_s3(path: PathLike, parts: Iterable[ArrayLike], *, version: str = "1.0") -> None:
    """Write integers as int32 and other numbers as float32, in order, with a checksum."""
    arrays = (np.asarray(part).ravel() for part in parts)
    words = np.concatenate(
        [a.astype("<i4" if a.dtype.kind in "iu" else "<f4").view("<u4") for a in arrays]
    )
    header = f"s3\nversion {version}\nchksum0 yes\n".encode()
    padding = b" " * (-(len(header) + len(_HEADER_END)) % 4)  # Aligns the words for memory mapping.
    with create_binary(path) as stream:
        stream.write(header + padding + _HEADER_END + _MAGIC.to_bytes(4, "little"))
        stream.write(words.tobytes())
        stream.write(compute_checksum(words).to_bytes(4, "little"))


def compute_checksum(words: np.ndarray) -> int:
    if len(words) < _MIN_WORDS_FOR_JIT and "numba" not in sys.modules:
        return _rotate_and_add(words.tolist())
    return int(_compiled_rotate_and_add(words))


def _rotate_and_add(words: Any) -> int:
    total = 0
    for word in words:
        total = ((total << 20 | total >> 12) + word) & 0xFFFFFFFF
    return total


_compiled_rotate_and_add = kernel(_rotate_and_add)
