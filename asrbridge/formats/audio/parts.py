"""Find the audio that a file's first header does not cover, which libsndfile would skip.

That is files joined end to end, chained Ogg streams, and samples after a WAV file's `data` size.
"""

import io
import math
import re
import struct
from collections.abc import Buffer, Iterator
from typing import NamedTuple

from asrbridge.formats.audio import mp3
from asrbridge.formats.audio.mp3 import Content
from asrbridge.formats.catalog.audio import PYAV_FORMATS, detect_container, has_audio_header

PLACEHOLDER_SIZE = 0x7FFF0000
"""A program that writes to a pipe declares a size of at least this."""

_WAV_HEADER = re.compile(rb"RIFF....WAVE", re.DOTALL)
_OTHER_HEADER = re.compile(
    rb"fLaC[\0\x80]\0\0\x22|NIST_1A\n|FORM....AIF[FC]|RIFX....WAVE|RF64....WAVE"
    rb"|riff\x2e\x91\xcf\x11|caff\0\x01\0\0|\.snd\0\0\0",
    re.DOTALL,
)
_CONTAINER_HEADER = re.compile(
    rb"%b|%b|OggS\0\x02\0{8}" % (_WAV_HEADER.pattern, _OTHER_HEADER.pattern), re.DOTALL
)
_CHUNK_HEADER = re.compile(rb"\0?([ -~]{4})(....)", re.DOTALL)
_PADDING = re.compile(rb"\0{0,65536}")
_MAX_TRAILER_SIZE = 256
"""Fewer unknown bytes than this after a WAV file's samples are a tag or padding."""
_MAX_RIFF_SIZE = 2**32 - 1
_OGG_HEADER_SIZE, _OGG_FIRST_PAGE, _OGG_LAST_PAGE = 27, 2, 4
_OGG_PAGE = re.compile(rb"OggS\0")
_OGG_CODECS = (b"\1vorbis", b"OpusHead")
_MP4_BOX = re.compile(rb"(....)([ -~]{4})", re.DOTALL)
_MATROSKA_HEADER = re.compile(rb"\x1aE\xdf\xa3.{1,8}\x42\x86\x81\x01", re.DOTALL)
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_FILE_SIZE = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", re.DOTALL)


class Part(NamedTuple):
    """A complete audio file: `header`, followed by the content from `start` to `end`."""

    start: int
    end: int
    header: bytes = b""
    error: str = ""
    """The error message if decoding would lose audio and libsndfile would not detect it."""
    extra_size: int = 0
    """Added to the reported size, for a decoder that stops at a length estimated from the size."""
    container: str | None = None
    """The format's name, if it is one of `PYAV_FORMATS`."""


class PartReader(io.RawIOBase):
    """Reads a `Part` without copying it."""

    def __init__(self, content: Content, part: Part) -> None:
        self._content, self._part, self._position = content, part, 0
        self._size = len(part.header) + part.end - part.start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        size = self._size + self._part.extra_size
        self._position = max(offset + (0, self._position, size)[whence], 0)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        target, (start, end, header, *_) = memoryview(buffer), self._part
        if self._part.extra_size and self._position > self._size:  # A search for an ID3v1 tag.
            target[:] = bytes(len(target))
            return len(target)
        data = header[self._position : self._position + len(target)]
        start += max(self._position - len(header), 0)
        data += self._content[start : min(start + len(target) - len(data), end)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)


def find_parts(content: Content) -> list[Part]:
    """Return at least one part. Content in an unknown format is a single part."""
    parts: list[Part] = []
    offset = 0
    while not parts or offset < len(content):
        start = mp3.skip_tags(content, offset)
        if _WAV_HEADER.match(content, start):
            parts.append(_find_wav_part(content, start))
        elif content[start : start + 4] == b"OggS":
            parts.append(_find_ogg_part(content, start))
        elif _OTHER_HEADER.match(content, start):
            parts.append(_find_other_part(content, start))
        elif (container := detect_container(content[start : start + 12])) in PYAV_FORMATS:
            parts.append(_find_container_part(content, start, container))
        elif (start > offset or mp3.is_frame(content, start)) and (
            streams := list(_find_mp3_parts(content, start))
        ):
            parts += streams
        elif parts:  # Skip a trailing tag or padding.
            offset = _find_header(_CONTAINER_HEADER, content, offset + 1)
            continue
        else:
            return [Part(0, len(content))]
        offset = parts[-1].end
    return parts


def _find_header(pattern: re.Pattern[bytes], content: Content, offset: int) -> int:
    return match.start() if (match := pattern.search(content, offset)) else len(content)


def _find_container_part(content: Content, start: int, container: str) -> Part:
    """Return a part that ends where the container declares. FFmpeg ignores a truncation."""
    end = len(content)
    if container == "mp4":
        end = _skip_mp4_boxes(content, start)
    elif container == "webm":
        end = _skip_matroska_segment(content, start)
    elif container == "wma" and (size := _ASF_FILE_SIZE.search(content, start, start + 65536)):
        end = max(end, start + int.from_bytes(size[1], "little"))
    if end > len(content):
        counts = f"it has {len(content) - start:,} bytes, and its header declares {end - start:,}"
        return Part(start, len(content), error=f"is cut short: {counts}")
    return Part(start, end, container=container)


def _skip_mp4_boxes(content: Content, start: int) -> int:
    offset = start
    while (box := _MP4_BOX.match(content, offset)) and (offset == start or box[2] != b"ftyp"):
        size = int.from_bytes(box[1])
        if size == 1:
            size = int.from_bytes(content[box.end() : box.end() + 8])
        if size < 8:  # 0 means the rest of the file.
            return len(content)
        if offset + size > len(content):  # Other bytes are a trailer, or a file in another format.
            return offset + size if box[2] in (b"mdat", b"moov", b"moof", b"ftyp") else offset
        offset += size
    return offset


def _skip_matroska_segment(content: Content, start: int) -> int:
    offset = content.find(_MATROSKA_SEGMENT, start, start + 1024) + len(_MATROSKA_SEGMENT)
    if start + len(_MATROSKA_SEGMENT) < offset < len(content):
        width = 9 - content[offset].bit_length()
        unknown_size = (1 << 7 * width) - 1  # Browsers and other live recorders write this.
        if (
            0
            < (size := int.from_bytes(content[offset : offset + width]) & unknown_size)
            < unknown_size
        ):
            return offset + width + size
    return _find_header(_MATROSKA_HEADER, content, start + 1)


def _find_other_part(content: Content, start: int) -> Part:
    """Return a part that ends where a file in any format starts."""
    is_flac = content[start : start + 4] == b"fLaC"
    offset = _skip_flac_metadata(content, start) if is_flac else start + 1
    end = _find_header(_CONTAINER_HEADER, content, offset)
    # Uncompressed samples often resemble MPEG headers, so the search starts after them.
    size = 0 if is_flac else _read_declared_size(content[start : start + 1024])
    if size is not None:
        end = mp3.find_appended_stream(content, min(max(offset, start + size), end), end)
    return Part(start, end)


def _skip_flac_metadata(content: Content, start: int) -> int:
    """Return the offset of the first frame. A metadata block can contain a WAV or AIFF header."""
    offset, is_last = start + 4, False
    while not is_last and offset < len(content):
        is_last = content[offset] >= 0x80
        offset += 4 + int.from_bytes(content[offset + 1 : offset + 4])
    return offset


def _read_declared_size(head: bytes) -> int | None:
    """Return the file size that an AIFF, AU or SPHERE header declares, or None."""
    if head.startswith(b"FORM"):
        return 8 + int.from_bytes(head[4:8])
    if head.startswith(b".snd"):
        return int.from_bytes(head[4:8]) + int.from_bytes(head[8:12])
    fields = dict(re.findall(rb"\n(\w+) -(?:i|s1) (\d{1,18})", head))
    if not head.startswith(b"NIST") or b"sample_count" not in fields:
        return None
    names = b"sample_count", b"channel_count", b"sample_n_bytes"
    return len(head) + math.prod(int(fields.get(name, 1)) for name in names)


def _find_mp3_parts(content: Content, offset: int) -> Iterator[Part]:
    end = _find_header(_CONTAINER_HEADER, content, offset)
    for stream in mp3.find_streams(content[:end] if end < len(content) else content, offset):
        if stream.is_layer2:  # Layer II has no Xing frame.
            yield Part(stream.start, stream.end, extra_size=stream.compute_extra_size())
        else:
            header = b"" if stream.declared_frame_count else stream.create_xing_frame()
            yield Part(stream.start, stream.end, header)


def _find_ogg_part(content: Content, start: int) -> Part:
    """Return one link of a chain, which ends where a first page follows a data page."""
    offset, track_count, has_data, is_complete = start, 0, False, False
    while offset < len(content):
        header = content[offset : offset + _OGG_HEADER_SIZE]
        if len(header) < _OGG_HEADER_SIZE or not header.startswith(b"OggS"):
            if offset > start and (has_audio_header(header) or mp3.is_frame(content, offset)):
                break
            offset = _find_header(_OGG_PAGE, content, offset + 1)
            continue
        if header[5] & _OGG_FIRST_PAGE and has_data:
            break
        has_data = not header[5] & _OGG_FIRST_PAGE
        body = offset + _OGG_HEADER_SIZE + header[-1]
        track_count += not has_data and content[body : body + 8].startswith(_OGG_CODECS)
        end = body + sum(content[offset + _OGG_HEADER_SIZE : body])
        # After a truncated page, the next link starts before `end`.
        restart = content.find(b"OggS\0\2", offset + 1, end)
        offset = min(end, len(content)) if restart < 0 else restart
        is_complete = bool(header[5] & _OGG_LAST_PAGE) and offset == end
    if track_count > 1:
        hint = "extract one first: ffmpeg -i FILE -map 0:a:0 audio.flac"
        return Part(start, offset, error=f"has {track_count} audio tracks; {hint}")
    return Part(
        start, offset, error="" if is_complete else "is cut short: its last Ogg page is missing"
    )


def _find_wav_part(content: Content, start: int) -> Part:
    offset = start + 12
    while (chunk := _CHUNK_HEADER.match(content, offset)) and chunk[1] != b"data":
        offset = chunk.end() + int.from_bytes(chunk[2], "little")
    if not chunk:
        return Part(start, len(content))
    data_start, declared_size = chunk.end(), int.from_bytes(chunk[2], "little")
    end = _skip_metadata(content, data_start + declared_size)
    if end is not None and (declared_size or end - data_start < _MAX_TRAILER_SIZE):
        return Part(start, end)
    end = len(content)
    if end <= _MAX_RIFF_SIZE:  # Otherwise the size has overflowed, and a search would be slow.
        end = _find_header(_WAV_HEADER, content, data_start)
    size = end - data_start
    if size <= declared_size:  # Truncated, or written to a pipe: the decoder detects which.
        return Part(start, end)
    return Part(data_start, end, _create_wav_header(content[start + 12 : data_start - 8], size))


def _skip_metadata(content: Content, offset: int) -> int | None:
    """Return the offset of the next file or the end, or None if non-metadata precedes it."""
    while offset <= len(content):
        padding = _PADDING.match(content, offset)
        start = padding.end() if padding else offset
        head = content[start : start + 12]
        # Two bytes of samples can resemble the header of an MP3 frame.
        is_header = has_audio_header(head) and head[0] != 0xFF
        if is_header or mp3.is_frame(content, start):
            return start
        chunk = _CHUNK_HEADER.match(content, start)
        if chunk and (end := chunk.end() + int.from_bytes(chunk[2], "little")) <= len(content):
            offset = end
        elif head.startswith(b"TAG") and start + 128 <= len(content):
            offset = start + 128
        elif len(content) - start < _MAX_TRAILER_SIZE or head.startswith((b"LIST", b"APETAGEX")):
            return len(content)
        else:
            break
    return None


def _create_wav_header(chunks: bytes, data_size: int) -> bytes:
    """Build a header from the `chunks` before `data`: RF64 if `data_size` overflows RIFF."""
    size = len(chunks) + 12 + data_size
    if size <= _MAX_RIFF_SIZE:
        return b"RIFF%bWAVE%bdata%b" % (
            size.to_bytes(4, "little"),
            chunks,
            data_size.to_bytes(4, "little"),
        )
    sizes = struct.pack("<4sIQQQI", b"ds64", 28, size + 36, data_size, 0, 0)
    return b"RF64\xff\xff\xff\xffWAVE%b%bdata\xff\xff\xff\xff" % (sizes, chunks)
