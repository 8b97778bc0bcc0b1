"""Decode the audio track of MP4, Matroska, ASF, ADTS and AMR files with PyAV.

FFmpeg receives a stream and the name of one demuxer, never a path. It therefore cannot read a
file name as a URL, or a file's content as a playlist.
"""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NoReturn

import av
import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.formats.audio.decoding import (
    BLOCK_FRAMES,
    FULL_SCALE,
    check_float_samples,
    check_sample_rate,
)
from asrbridge.formats.audio.parts import PartReader

_DEMUXERS = {"mp4": "mov", "webm": "matroska", "wma": "asf", "aac": "aac", "amr": "amr"}
_PREROLL_SECONDS = 1.0
"""A decoder needs the preceding packets to converge after a seek."""
_MAX_JITTER_SECONDS = 0.03
"""A larger difference between a timestamp and the sample count is a gap or an overlap."""
_MAX_PADDING_SECONDS = 0.3
_MIN_BYTES_PER_SECOND, _FREE_SECONDS = 10, 60
"""These bound the silence that the timestamps of a small file can request."""
_PROBE_FRAME_COUNT = 20
_log = logging.getLogger(__name__)


class ContainerAudio:
    """The audio track of a container, on the clock that a player shows."""

    def __init__(self, stream: PartReader, container_name: str, origin: PathLike) -> None:
        self.origin, self.format = origin, container_name.upper()
        self._stream, self._demuxer = stream, _DEMUXERS[container_name]
        with self._open_track() as (container, track):
            head = list(islice(container.decode(track), _PROBE_FRAME_COUNT))
            if not head:
                raise InputError("has a header but no audio", origin)
            self.samplerate, self.channels = head[0].sample_rate, head[0].layout.nb_channels
            check_sample_rate(self.samplerate, origin)
            self.subtype = _get_encoding(track.codec_context.name, head[0].format.name)
            audio_start = _estimate_audio_start(head)
            self._start_time = _find_start_time(container, audio_start)
            self._delay = round((audio_start - self._start_time) * self.samplerate)
            # Matroska rounds timestamps to 1 ms, so they are snapped to the codec's frame grid.
            self._grid_origin = self._delay + head[0].samples
            self._grid_step = math.gcd(*(frame.samples for frame in head[1:-1])) or 1
            self._tick_frames = float(track.time_base or 0) * self.samplerate
            declared_frames = round((track.duration or 0) * self._tick_frames)
            duration = (container.duration or 0) / av.time_base
        self._max_seconds = _FREE_SECONDS + stream.seek(0, io.SEEK_END) / _MIN_BYTES_PER_SECOND
        tail = self._decode_frames(round(min(duration, self._max_seconds) * self.samplerate))
        self.frames = max((position + frame.samples for position, frame in tail), default=0)
        padding = self.frames - self._delay - declared_frames
        if self._demuxer == "mov" and 0 < padding < _MAX_PADDING_SECONDS * self.samplerate:
            self.frames -= padding if declared_frames else 0

    def count_frames(self) -> int:
        return self.frames

    def decode(self, first: int, last: int | None) -> Iterator[Floats]:
        """Decode as `AudioFile.decode` does. Gaps between the timestamps become silence."""
        last = self.frames if last is None else min(last, self.frames)
        frames = self._decode_frames(first)
        converter = av.AudioResampler("flt")
        position, samples = 0, np.zeros((0, self.channels), np.float32)
        for start in range(first, last, BLOCK_FRAMES):
            block = np.zeros((min(BLOCK_FRAMES, last - start), self.channels), np.float32)
            while position < start + len(block):
                overlap = samples[max(start - position, 0) : start + len(block) - position]
                block[max(position - start, 0) :][: len(overlap)] = overlap
                if position + len(samples) >= start + len(block) or not (item := next(frames, ())):
                    break
                position, frame = item
                with self._translate_errors():
                    interleaved = converter.resample(frame)[0].to_ndarray()
                samples = np.asarray(interleaved, np.float32).reshape(-1, self.channels)
            check_float_samples(block, self.origin)
            yield block * FULL_SCALE

    def _decode_frames(self, first: int) -> Iterator[tuple[int, av.AudioFrame]]:
        """Yield each codec frame with the index of its first sample, from before `first`."""
        preroll = _PREROLL_SECONDS
        while (seconds := first / self.samplerate - preroll) > 0:
            frames = self._decode_from(seconds)
            item = next(frames, None)
            if item and item[0] <= first - _PREROLL_SECONDS / 2 * self.samplerate:
                yield item
                yield from frames
                return
            preroll *= 8  # The seek failed, or it ended in a gap or after the track's end.
        yield from self._decode_from(None)

    def _decode_from(self, seconds: float | None) -> Iterator[tuple[int, av.AudioFrame]]:
        with self._open_track() as (container, track):
            if seconds is not None:
                try:
                    container.seek(round((self._start_time + seconds) * av.time_base))
                except av.FFmpegError, OverflowError:
                    return
            position = self._delay if seconds is None else None
            max_jitter = _MAX_JITTER_SECONDS * self.samplerate
            # After a seek, a decoder may trim its first frame, which then starts off the grid.
            for frame in islice(container.decode(track), int(seconds is not None), None):
                if (frame.sample_rate, frame.layout.nb_channels) != (
                    self.samplerate,
                    self.channels,
                ):
                    message = "changes its sample rate or channel count; convert it with ffmpeg"
                    raise InputError(message, self.origin)
                timestamp = position or 0 if frame.time is None else self._to_position(frame.time)
                if position is None:
                    position = timestamp
                elif abs(timestamp - position) > max_jitter:
                    if timestamp - position > self.samplerate:
                        gap = position / self.samplerate, timestamp / self.samplerate
                        _log.warning("%s has no audio from %.2f to %.2f s", self.origin, *gap)
                    position = timestamp
                yield position, frame
                position += frame.samples

    def _to_position(self, time: float) -> int:
        if abs(seconds := time - self._start_time) > self._max_seconds:
            message = f"is damaged: a timestamp of {seconds:.0f} s is too large for its size"
            raise InputError(message, self.origin)
        position = round(seconds * self.samplerate)
        error = round(math.remainder(position - self._grid_origin, self._grid_step))
        return position - error if abs(error) <= self._tick_frames else position

    @contextmanager
    def _open_track(self) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
        self._stream.seek(0)
        with (
            self._translate_errors(),
            av.open(
                self._stream,
                "r",
                self._demuxer,
                container_options={"protocol_whitelist": "none"},
                io_open=self._reject_reference,
            ) as container,
        ):
            tracks = [track for track in container.streams.audio if track.codec_context]
            if len(tracks) > 1:
                hint = "extract one first: ffmpeg -i FILE -map 0:a:0 audio.flac"
                raise InputError(f"has {len(tracks)} audio tracks; {hint}", self.origin)
            if not tracks:
                reason = " in a supported codec" if container.streams.audio else ""
                raise InputError(f"has no audio track{reason}", self.origin)
            yield container, tracks[0]

    def _reject_reference(self, url: str, *_: object) -> NoReturn:
        raise InputError(f"refers to {url[:80]!r}, and references are not followed", self.origin)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(f"is damaged or cut short ({reason})", self.origin) from error


def _estimate_audio_start(frames: list[av.AudioFrame]) -> float:
    """Return the time of the first sample, averaging out the rounding of the timestamps."""
    offsets = np.cumsum([0] + [frame.samples for frame in frames[:-1]]) / frames[0].sample_rate
    starts = np.array([frame.time or 0.0 for frame in frames]) - offsets
    return float(np.median(starts[abs(starts - starts[0]) < _MAX_JITTER_SECONDS]))


def _find_start_time(container: av.container.InputContainer, audio_start: float) -> float:
    """Return the timestamp of time 0: the start of the video, if the audio starts later."""
    video_starts = [
        float(video.start_time * video.time_base)
        for video in container.streams.video
        if video.start_time is not None
        and video.time_base
        and not video.disposition & av.stream.Disposition.attached_pic
    ]
    video_start = min(video_starts, default=audio_start)
    return video_start if audio_start - video_start > _MAX_JITTER_SECONDS else audio_start


def _get_encoding(codec: str, sample_format: str) -> str:
    """Return libsndfile's name for lossless samples of over 16 bits, or else the codec's name."""
    if codec.startswith("pcm_f"):
        return "FLOAT"
    return "PCM_24" if sample_format.startswith("s32") else codec.upper().removesuffix("FLOAT")
