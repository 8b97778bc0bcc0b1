"""Open an audio file by its content, and detect the corruption that libsndfile ignores."""

import io
import logging
import mmap
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile
import soxr

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, format_suffix, read_bytes
from asrbridge.core.frontend import MAX_SAMPLE_RATE
from asrbridge.formats.audio.mp3 import Content
from asrbridge.formats.audio.parts import PLACEHOLDER_SIZE, Part, PartReader, find_parts
from asrbridge.formats.catalog.audio import RAW_SUFFIXES, has_audio_header

if TYPE_CHECKING:
    from asrbridge.formats.audio.containers import ContainerAudio

type DecodedAudio = AudioFile | ContainerAudio | JoinedAudio

FULL_SCALE = 32768
BLOCK_FRAMES = 1 << 18
MIN_SAMPLE_RATE = 1000

_RAW_LAYOUT = {
    "format": "RAW",
    "subtype": "PCM_16",
    "endian": "LITTLE",
    "samplerate": 16000,
    "channels": 1,
}
_MAX_FLOAT_SAMPLE = 1e6
_OGG_PREROLL = 4096  # libsndfile counts the frames that a stream trims from its start.
_UNKNOWN_FRAMES = 1 << 60
_MP3_PREROLL = 1 << 14  # Samples. An MP3 frame depends on the preceding frames.
_ESTIMATED_LENGTH_SUBTYPES = ("MPEG_LAYER_I", "MPEG_LAYER_II")
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_SHORTEN_HEADER = re.compile(rb"NIST_1A.*embedded-shorten", re.DOTALL)
_TRUNCATED_CHUNK = re.compile(r"(?:data|riff|SSND|Data Size) *: (\d+) \(should be (\d+)\)")
_STANDARD_ERROR_LOCK = threading.Lock()


class AudioFile(soundfile.SoundFile):
    """A sound file that is decoded sequentially."""

    def __init__(self, stream: BinaryIO | PartReader, origin: PathLike) -> None:
        self.origin = origin
        self._head = stream.read(4096)
        stream.seek(0)
        # A descriptor is faster than callbacks, and hides the suffix from libsndfile.
        source = stream.fileno() if isinstance(stream, io.FileIO) else stream
        is_raw = _is_raw_audio(origin, self._head)
        if is_raw:
            _warn_of_raw_audio()
        try:
            super().__init__(source, closefd=False, **_RAW_LAYOUT if is_raw else {})
        except soundfile.LibsndfileError as error:
            raise InputError(_describe_unreadable_file(self._head), origin) from error

    def seekable(self) -> bool:
        """Return False, or soundfile seeks after every read, which causes clicks in MP3."""
        return False

    def count_frames(self) -> int:
        """Return the number of frames, decoding the file if its header has no length."""
        return self.frames if self._has_known_length() else sum(map(len, self.decode(0, None)))

    def decode(self, first: int, last: int | None) -> Iterator[Floats]:
        """Yield blocks of `[frame, channel]` samples on the 16-bit scale. Call this only once."""
        position = first
        last = self.frames if last is None else min(last, self.frames)
        if first >= last:
            return
        if first:
            self._seek_frame(first)
        while position < last:
            block = self._read_block(min(BLOCK_FRAMES, last - position))
            if not len(block):
                break
            yield block
            position += len(block)
        tolerance = _OGG_PREROLL if self.format == "OGG" else 0
        if position + tolerance < last and self._has_known_length():
            raise self._create_truncation_error(position / self.frames)

    def check_complete(self) -> None:
        if match := _TRUNCATED_CHUNK.search(self.extra_info):
            declared_size, actual_size = map(int, match.groups())
            if actual_size + 8 < declared_size < PLACEHOLDER_SIZE:
                raise self._create_truncation_error(actual_size / declared_size)
        count = (
            re.search(rb"\nsample_count -i (\d{1,30})", self._head)
            if self.format == "NIST"
            else None
        )
        # Some corpora count the samples of all channels together.
        if count and int(count[1]) > self.frames and int(count[1]) != self.frames * self.channels:
            raise self._create_truncation_error(self.frames / int(count[1]))
        check_sample_rate(self.samplerate, self.origin)
        if not self.frames:
            raise InputError("has a header but no audio", self.origin)

    def _read_block(self, n_frames: int) -> Floats:
        if self.subtype == "PCM_16":  # NumPy converts faster than libsndfile.
            return self.read(n_frames, "int16", always_2d=True).astype(np.float32)
        block = self.read(n_frames, "float32", always_2d=True)
        if self.subtype in ("FLOAT", "DOUBLE"):
            check_float_samples(block, self.origin)
        return block * FULL_SCALE

    def _seek_frame(self, frame: int) -> None:
        if self.format != "MP3":
            self.seek(frame)
            return
        with _STANDARD_ERROR_LOCK, _suppress_decoder_stderr():
            self.read(frame - self.seek(max(0, frame - _MP3_PREROLL)), "float32")

    def _has_known_length(self) -> bool:
        return self.frames < _UNKNOWN_FRAMES and self.subtype not in _ESTIMATED_LENGTH_SUBTYPES

    def _create_truncation_error(self, fraction: float) -> InputError:
        message = (
            f"is cut short: it holds {int(100 * fraction)}% of the audio that its header declares"
        )
        return InputError(message, self.origin)


class JoinedAudio:
    """Several streams as one, at the highest sample rate and channel count among them."""

    def __init__(self, content: Content, parts: Sequence[Part], origin: PathLike) -> None:
        self.origin, self._content, self._parts = origin, content, parts
        layouts = []
        for part in parts:
            with _open_part(content, part, origin) as audio:
                layouts.append((audio.samplerate, audio.channels, audio.count_frames()))
                self.format, self.subtype = audio.format, audio.subtype
        rates, channel_counts, _ = zip(*layouts, strict=True)
        self.samplerate, self.channels = max(rates), max(channel_counts)
        if not set(channel_counts) <= {1, self.channels}:
            message = f"joins streams with {sorted(set(channel_counts))} channels; split it first"
            raise InputError(message, origin)
        self._lengths = [round(frames * self.samplerate / rate) for rate, _, frames in layouts]
        self.frames = sum(self._lengths)

    def count_frames(self) -> int:
        return self.frames

    def decode(self, first: int, last: int | None) -> Iterator[Floats]:
        """Decode as `AudioFile.decode` does. A mono stream is copied to every channel."""
        last = self.frames if last is None else last
        for part, length in zip(self._parts, self._lengths, strict=True):
            if first < length and last > 0:
                with _open_part(self._content, part, self.origin) as audio:
                    ratio = audio.samplerate / self.samplerate
                    blocks = audio.decode(round(max(first, 0) * ratio), round(last * ratio))
                    shape = (audio.channels,)
                    for block in resample_blocks(blocks, audio.samplerate, self.samplerate, shape):
                        if len(block):
                            yield np.repeat(block, self.channels // audio.channels, axis=1)
            first, last = first - length, last - length


@contextmanager
def open_audio(path: PathLike, content: bytes | None = None) -> Iterator[DecodedAudio]:
    """Open the file at `path`, or else `content`, with `path` as its name in errors."""
    with ExitStack() as stack:
        stream = stack.enter_context(_open_stream(path) if content is None else io.BytesIO(content))
        data: Content
        if isinstance(stream, io.FileIO) and (status := os.fstat(stream.fileno())).st_size:
            data = stack.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            parts = _find_file_parts(os.fspath(path), version)
        else:
            parts = find_parts(data := stream.read())
            stream.seek(0)
        if _is_raw_audio(path, data[:4096]):
            parts = [Part(0, len(data))] if parts[0].container else parts
        for part in parts:
            if part.error:
                raise InputError(part.error, path)
        try:
            if len(parts) > 1:
                yield JoinedAudio(data, parts, path)
            else:
                is_entire_file = parts[0] == Part(0, len(data))
                with _open_part(data, parts[0], path, stream if is_entire_file else None) as audio:
                    yield audio
        except soundfile.LibsndfileError as error:
            reason = error.error_string.removeprefix("Error : ").rstrip(".")
            raise InputError(f"is damaged or cut short ({reason})", path) from error


def resample_blocks(
    blocks: Iterable[Floats], old_rate: float, new_rate: int, channels: tuple[int, ...] = ()
) -> Iterator[Floats]:
    """Resample `blocks`. `channels` is the shape of a frame: empty for one-dimensional blocks."""
    if old_rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(old_rate, new_rate, *channels or [1])
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros((0, *channels), np.float32), last=True)


def check_sample_rate(rate: int, origin: PathLike) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise InputError(f"claims a rate of {rate} Hz", origin)


def check_float_samples(block: Floats, origin: PathLike) -> None:
    if not (abs(block) < _MAX_FLOAT_SAMPLE).all():
        raise InputError("has samples that are NaN or out of range", origin)


def is_shorten_compressed(path: PathLike) -> bool:
    """Return whether `path` is SPHERE with Shorten compression, which libsndfile cannot decode."""
    return _SHORTEN_HEADER.match(read_bytes(path, 1024)) is not None


def _open_stream(path: PathLike) -> BinaryIO:
    try:
        stream = io.FileIO(path)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from error
    if not stream.seekable():
        with stream:
            return io.BytesIO(stream.readall())
    if stream.read(8).startswith(_COMPRESSION_SIGNATURES):
        stream.close()
        return io.BytesIO(read_bytes(path))
    stream.seek(0)
    return stream


@lru_cache(maxsize=64)
def _find_file_parts(path: str, version: tuple[int, ...]) -> list[Part]:
    """Find the parts, cached by `version` because each segment reopens its recording."""
    with io.FileIO(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return find_parts(content)


@contextmanager
def _open_part(
    content: Content, part: Part, origin: PathLike, stream: BinaryIO | None = None
) -> Iterator[AudioFile | ContainerAudio]:
    """Open `part` of `content`. A `stream` with the same bytes is faster to read."""
    if part.container:
        from asrbridge.formats.audio.containers import ContainerAudio

        yield ContainerAudio(PartReader(content, part), part.container, origin)
        return
    with AudioFile(stream or PartReader(content, part), origin) as audio:
        audio.check_complete()
        yield audio


@contextmanager
def _suppress_decoder_stderr() -> Iterator[None]:
    """Discard stderr, where libmpg123 reports errors for the preroll frames after a seek."""
    saved_stderr, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        yield
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)
        os.close(null)


def _is_raw_audio(path: PathLike, head: bytes) -> bool:
    is_text = head.isascii() and b"\0" not in head
    return format_suffix(path) in RAW_SUFFIXES and not is_text and not has_audio_header(head)


@cache
def _warn_of_raw_audio() -> None:
    logging.getLogger(__name__).warning("reading headerless audio as 16 kHz, 16-bit, little-endian")


def _describe_unreadable_file(head: bytes) -> str:
    if not head:
        return "is empty"
    if _SHORTEN_HEADER.match(head):
        return "is SPHERE compressed with Shorten; convert it first: ffmpeg -i FILE audio.flac"
    if has_audio_header(head):
        return "is damaged or cut short: its audio header cannot be read"
    return "is not WAV, FLAC, MP3, Ogg, SPHERE or any other audio that asrbridge reads"
