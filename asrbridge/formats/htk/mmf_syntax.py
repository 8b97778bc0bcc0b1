"""The tokens of HTK's master macro files. Text and binary tokens may be mixed in one file.

A binary keyword is `:` and a code, and its numbers follow as big-endian shorts and floats.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.files import BYTE_ORDER_MARKS, read_bytes, read_text
from asrbridge.formats.htk.names import quote_name, unescape_name

END = ""

_KEYWORDS = dict(
    enumerate(
        (
            *("BEGINHMM", "USE", "ENDHMM", "NUMMIXES", "NUMSTATES", "STREAMINFO", "VECSIZE"),
            *("NULLD", "POISSOND", "GAMMAD", "RELD", "GEND", "DIAGC", "FULLC", "XFORMC", "STATE"),
            *("TMIX", "MIXTURE", "STREAM", "SWEIGHTS", "MEAN", "VARIANCE", "INVCOVAR", "XFORM"),
            *("GCONST", "DURATION", "INVDIAGC", "TRANSP", "DPROB", "LLTC", "LLTCOVAR", "PROJSIZE"),
        )
    )
) | {
    **{91: "PARENTXFORM", 94: "LINXFORM", 97: "LOGDET", 98: "BLOCKINFO", 99: "BLOCK"},
    **{104: "MMFIDMASK", 108: "PREQUAL", 109: "INPUTXFORM", 110: "RCLASS", 119: "HMMSETID"},
}
_CODES = {keyword: code for code, keyword in _KEYWORDS.items()}
_TOKEN = re.compile(rb"\s*(?:<(\w{1,40})>|(~[A-Za-z])|:(.)|\Z)", re.DOTALL)
_NAME = re.compile(rb"""\s*("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\S+)""")
_NUMBERS = re.compile(rb"[^<~:]*")
_SHARED_MIXTURES = re.compile(rb'(?:\s*<MIXTURE> \d+ \S+\s+~m "[\w.]+"(?!\S))+')
_NEXT_DEFINITION = re.compile(rb"~[ohstmuvw]\s|\Z")


class Scanner:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding, self._content = path, encoding, read_bytes(path)
        if self._content.startswith(b"JBINHMM"):
            message = "is in Julius's binary format, not HTK's; use the MMF that it was made from"
            raise InputError(message, path)
        if self._content.startswith(BYTE_ORDER_MARKS):
            self._content, self._encoding = read_text(path).encode(), "utf-8"
        self._position, self.binary = 0, False
        self._pending_fields: list[bytes] = []

    def peek_token(self) -> str:
        """Return the next keyword in upper case, macro type such as `~h`, or `END`."""
        return self._match_token()[0]

    def read_token(self, *expected: str) -> str:
        token, match = self._match_token()
        self._position = match.end()
        if expected and token not in expected:
            raise self.make_error(
                f"expected {' or '.join(map(_describe_token, expected))}, "
                f"not {_describe_token(token)}"
            )
        self.binary = match[3] is not None
        return token

    def accept_token(self, token: str) -> bool:
        return self.peek_token() == token and bool(self.read_token())

    def read_name(self) -> str:
        if not (match := _NAME.match(self._content, self._position)):
            raise self.make_error("cut short: a name is missing")
        self._position = match.end()
        try:
            return unescape_name(match[1].decode(self._encoding), self.path, 1, self._encoding)
        except (UnicodeDecodeError, InputError) as error:
            raise self.make_error(
                f"a name is not {self._encoding}; try `encoding='latin1'`"
            ) from error

    def read_size(self, binary_type: str = ">i2") -> int:
        """Read a count or an index."""
        value = self._read_binary(binary_type, 1)[0] if self.binary else self.read_floats(1)[0]
        if not (0 <= value < 1 << 15 and value == int(value)):
            raise self.make_error(f"expected a count, not {value}")
        return int(value)

    def read_floats(self, count: int) -> Floats:
        if self.binary:
            return self._read_binary(">f4", count).astype(np.float32)
        fields = self._read_fields(count)
        try:
            with np.errstate(over="ignore"):
                return np.fromiter(map(float, fields), np.float32, count)
        except ValueError as error:
            raise self.make_error(f"a bad number ({error})") from error

    def read_run_length_weights(self, count: int) -> Floats:
        """Read tied-mixture weights: `w*n` in text, and `w − 2` and a count byte in binary."""
        values: list[float] = []
        while len(values) < count:
            if self.binary:
                weight = float(self._read_binary(">f4", 1)[0])
                values += (
                    [weight + 2] * int(self._read_binary("u1", 1)[0]) if weight < 0 else [weight]
                )
                continue
            text, _, repeats = self._read_fields(1)[0].partition(b"*")
            try:
                values += [float(text)] * min(int(repeats or 1), count)
            except ValueError as error:
                raise self.make_error(f"a bad weight ({error})") from error
        return np.array(values[:count], np.float32)

    def read_shared_mixtures(self) -> tuple[list[float], list[str]]:
        """Read a run of `<MIXTURE> i weight ~m "name"` in one match: tied models have millions."""
        if self._pending_fields or not (
            match := _SHARED_MIXTURES.match(self._content, self._position)
        ):
            return [], []
        fields = match[0].replace(b'"', b"").decode("latin1").split()
        try:
            weights = list(map(float, fields[2::5]))
        except ValueError as error:
            raise self.make_error(f"a bad weight after this position ({error})") from error
        self._position = match.end()
        return weights, fields[4::5]

    def skip_definition(self) -> None:
        if match := _NEXT_DEFINITION.search(self._content, self._position):
            self._position = match.start()

    def make_error(self, message: str) -> InputError:
        if self.binary:
            return InputError(message, self.path, offset=self._position)
        line = 1 + self._content.count(b"\n", 0, len(self._content[: self._position].rstrip()))
        return InputError(message, self.path, line=line)

    def _match_token(self) -> tuple[str, re.Match[bytes]]:
        match = _TOKEN.match(self._content, self._position)
        if self._pending_fields or not match:
            fields = self._pending_fields or self._content[self._position :][:200].split() or [b""]
            raise self.make_error(
                f"expected a keyword or a macro, not {fields[0][:20].decode('latin1')!r}"
            )
        keyword, macro, code = match.groups()
        if code is not None:
            return _KEYWORDS.get(code[0], f"CODE {code[0]}"), match
        return keyword.decode().upper() if keyword else (macro or b"").decode().lower(), match

    def _read_fields(self, count: int) -> list[bytes]:
        if not self._pending_fields and (match := _NUMBERS.match(self._content, self._position)):
            self._pending_fields, self._position = match[0].split(), match.end()
        if len(self._pending_fields) < count:
            raise self.make_error(
                f"cut short: expected {count} numbers, found {len(self._pending_fields)}"
            )
        fields, self._pending_fields = self._pending_fields[:count], self._pending_fields[count:]
        return fields

    def _read_binary(self, dtype: str, count: int) -> np.ndarray:
        try:
            values = np.frombuffer(self._content, dtype, count, self._position)
        except ValueError as error:
            raise self.make_error("cut short") from error
        self._position += values.nbytes
        return values


def _describe_token(token: str) -> str:
    return "the end of the file" if token == END else token if token[0] == "~" else f"<{token}>"


class MmfEncoder:
    """Encodes the tokens that `Scanner` reads. In text, keywords and macros start a line."""

    def __init__(self, binary: bool) -> None:
        self.binary = binary

    def encode_keyword(self, keyword: str, *sizes: int) -> bytes:
        if self.binary and keyword in _CODES:
            return struct.pack(f">cB{len(sizes)}h", b":", _CODES[keyword], *sizes)
        return f"\n<{keyword}>{''.join(f' {size}' for size in sizes)}".encode()

    def encode_macro(self, kind: str, name: str) -> bytes:
        return b"\n" * (not self.binary) + f"~{kind} {quote_name(name)}".encode()

    def encode_array(self, values: Floats) -> bytes:
        """Encode a vector or the rows of a matrix, with enough digits to round-trip float32."""
        if self.binary:
            return values.astype(">f4").tobytes()
        template = (b"\n" + b" %.8e" * values.shape[-1]) * (values.size // values.shape[-1])
        return template % tuple(values.ravel().tolist())

    def encode_scalars(self, values: Floats) -> Iterable[bytes]:
        """Encode each value separately, for the same line as its keyword."""
        encode_value = struct.Struct(">f").pack if self.binary else b" %.7e".__mod__
        return map(encode_value, values.tolist())
