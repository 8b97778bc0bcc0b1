"""Open files, with transparent compression, any line ends and atomic output."""

import codecs
import io
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

import webencodings
from xopen import xopen

from asrbridge.core.errors import InputError
from asrbridge.core.outputs import atomic_path as atomic_path  # Recipes import it from here.
from asrbridge.core.protection import protect_inputs, register_inputs

PathLike = str | os.PathLike[str]

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
MAX_LINE_CHARS = 1 << 26
BASE_DECOMPRESSION_LIMIT, MAX_COMPRESSION_RATIO = 1 << 26, 200
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BLOCK_BYTES = 1 << 20
_MAX_STRAY_CRS_PER_LINE = 4
_DESCRIPTOR_PREFIXES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@contextmanager
def open_binary(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file for reading, through gzip, bzip2 or xz if it is compressed."""
    register_inputs([path])
    try:
        with Path(path).open("rb") as file, xopen(file, "rb", threads=0) as stream:
            yield (
                file
                if stream is file
                else io.BufferedReader(_DecompressedStream(stream, file, path))
            )
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from error


def get_max_decompressed_size(compressed_size: int) -> int:
    """Return the size beyond which `compressed_size` bytes count as a decompression bomb."""
    return BASE_DECOMPRESSION_LIMIT + MAX_COMPRESSION_RATIO * compressed_size


class _DecompressedStream(io.RawIOBase):
    """Reads `stream`, which decompresses `file`, and converts its errors to `InputError`."""

    def __init__(self, stream: BinaryIO, file: BinaryIO, path: PathLike) -> None:
        self._stream, self._file, self._path, self._position = stream, file, path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._check_decompression():
            self._position = self._stream.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._check_decompression():
            chunk = self._stream.read(min(len(buffer), _BLOCK_BYTES))
        buffer[: len(chunk)], self._position = chunk, self._position + len(chunk)
        return len(chunk)

    @contextmanager
    def _check_decompression(self) -> Iterator[None]:
        if self._file.seekable() and self._position > get_max_decompressed_size(self._file.tell()):
            message = (
                f"compression ratio exceeds {MAX_COMPRESSION_RATIO}; if it is valid, decompress it"
            )
            raise InputError(message, self._path)
        try:
            yield
        except Exception as error:  # Each decompressor has errors of its own.
            raise InputError(str(error) or "is damaged", self._path) from error


def read_bytes(path: PathLike, size: int = -1) -> bytes:
    """Return the uncompressed contents of a file, or their first `size` bytes."""
    with open_binary(path) as stream:
        return stream.read(size)


def read_text_blocks(
    path: PathLike, encoding: str = "utf-8", *, verbatim: bool = False
) -> Iterator[tuple[int, str]]:
    """Stream a text file as blocks of whole lines, each with the number of its first line.

    A byte order mark overrides `encoding`. Line ends become `\\n`, a stray CR in a line of an LF
    or CRLF file becomes a space, and accents are composed (NFC). `verbatim` keeps the accents as
    they are stored, which file names need.
    """
    for line, block in _decode_blocks(path, _create_decoder(encoding), encoding, translate=True):
        yield line, block if verbatim else unicodedata.normalize("NFC", block)


def _create_decoder(encoding: str) -> webencodings.IncrementalDecoder:
    if webencodings.lookup(encoding) is None:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, latin1 or gbk")
    return webencodings.IncrementalDecoder(encoding, errors="strict")


def _decode_blocks(
    path: PathLike,
    decoder: webencodings.IncrementalDecoder,
    encoding: str,
    *,
    translate: bool,
    on_start: Callable[[bytes], object] = len,
) -> Iterator[tuple[int, str]]:
    newlines = io.IncrementalNewlineDecoder(None, translate=False)  # Keeps each CRLF in one chunk.
    is_cr_file = False
    line, pending, at_end = 1, "", False
    with open_binary(path) as stream:
        chunk = stream.read(_BLOCK_BYTES)
        on_start(chunk)
        while not at_end:
            at_end = not chunk
            try:
                text = pending + newlines.decode(decoder.decode(chunk, at_end), at_end)
            except UnicodeDecodeError as error:
                line += error.object.count(b"\n", 0, error.start)
                message = f"not {encoding} text; name its encoding, as in `encoding='latin1'`"
                raise InputError(message, path, line=line) from error
            if line == 1 and not is_cr_file:
                is_cr_file = _has_cr_line_ends(text)
            last_end = max(text.rfind("\n"), text.rfind("\r") if is_cr_file else -1)
            split_index = len(text) if at_end else last_end + 1
            block, pending = text[:split_index], text[split_index:]
            if translate and "\r" in block:
                block = block.replace("\r\n", "\n").replace("\r\n", "\n")  # Also CR CR LF.
                block = block.replace("\r", "\n" if is_cr_file else " ")
            if b"\0" in chunk and "\0" in text:  # Bytes are searched ten times as fast.
                line += text.count("\n", 0, text.index("\0"))
                message = "not a text file, or UTF-16 that needs `encoding='utf-16le'`"
                raise InputError(message, path, line=line)
            if len(pending) > MAX_LINE_CHARS:
                raise InputError(f"a line is over {MAX_LINE_CHARS:,} characters", path, line=line)
            if block:
                yield line, block
                line += block.count("\n")
            chunk = b"" if at_end else stream.read(_BLOCK_BYTES)


def _has_cr_line_ends(text: str) -> bool:
    """Return whether lone CRs far outnumber LFs. An editor may have appended one final LF."""
    if "\r" not in text:
        return False
    cr_count = text.count("\r") - text.count("\r\n") - text.count("\r\r\n")
    return cr_count > _MAX_STRAY_CRS_PER_LINE * text.count("\n", 0, -1) + text.endswith("\n")


def split_lines(block: str) -> list[str]:
    """Split a block of `rewrite_text` where `numbered_lines` would, and keep the line ends."""
    return io.StringIO(block, newline="" if _has_cr_line_ends(block) else "\n").readlines()


def rewrite_text(
    source: PathLike,
    output: PathLike,
    edit: Callable[[str], str],
    encoding: str = "utf-8",
    output_encoding: str | None = None,
) -> None:
    """Stream `source` through `edit`, and preserve the bytes of all text that is not edited.

    `edit` gets blocks of whole lines, in order, with their line ends and Unicode normalization
    unchanged. The output has the source's byte order mark and encoding, or `output_encoding`.
    """
    decoder, encoder = _create_decoder(encoding), None
    if output_encoding:
        _create_decoder(output_encoding)
    with protect_inputs([source], [output]), create_binary(output) as stream:

        def copy_bom(start: bytes) -> None:
            if not output_encoding:
                stream.writelines(bom for bom in BYTE_ORDER_MARKS if start.startswith(bom))

        for line, block in _decode_blocks(
            source, decoder, encoding, translate=False, on_start=copy_bom
        ):
            name = output_encoding or decoder.encoding.name
            encoder = encoder or webencodings.IncrementalEncoder(name)
            edited = edit(block)
            try:
                stream.write(encoder.encode(edited))
            except UnicodeEncodeError as error:
                line += edited.count("\n", 0, error.start)
                message = f"{name} has no {edited[error.start]!r}; write the output as UTF-8"
                raise InputError(message, source, line=line) from error


def read_text(path: PathLike, encoding: str = "utf-8") -> str:
    """Return the text of a file, decoded as in `read_text_blocks`."""
    return "".join(block for _, block in read_text_blocks(path, encoding))


def numbered_lines(
    path: PathLike, encoding: str = "utf-8", *, keep_blank: bool = False, verbatim: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield `(line number, stripped line)`, decoded as in `read_text_blocks`."""
    for first_line, block in read_text_blocks(path, encoding, verbatim=verbatim):
        for line_number, raw_line in enumerate(block.removesuffix("\n").split("\n"), first_line):
            line = raw_line.strip()
            if line or keep_blank:
                yield line_number, line


@contextmanager
def create_binary(path: PathLike) -> Iterator[BinaryIO]:
    """Write a file atomically, compressed if its suffix is one of `COMPRESSED_SUFFIXES`."""
    if is_stream(Path(path)):
        with Path(path).open("ab") as device:
            yield device
        return
    with atomic_path(path) as temporary, xopen(temporary, "wb", threads=0) as stream:
        yield cast(BinaryIO, stream)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a device, pipe or descriptor, which a rename must not replace."""
    return path.is_char_device() or path.is_fifo() or str(path).startswith(_DESCRIPTOR_PREFIXES)


@contextmanager
def create_text(path: PathLike) -> Iterator[TextIO]:
    """Write UTF-8 text as `create_binary` writes bytes."""
    with create_binary(path) as stream, io.TextIOWrapper(stream, "utf-8", newline="\n") as text:
        yield text


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with create_text(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def format_suffix(path: PathLike) -> str:
    """Return the lowercase suffix that identifies the format: `.arpa` for `lm.ARPA.gz`."""
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED_SUFFIXES else name).suffix
