"""Read audio in any common format as mono float32 samples, on the scale of 16-bit integers.

Kaldi, HTK and Sphinx all compute features on that scale.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Recording
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.frontend import MAX_SAMPLE_RATE
from asrbridge.formats.audio.decoding import (
    BLOCK_FRAMES,
    FULL_SCALE,
    MIN_SAMPLE_RATE,
    DecodedAudio,
    is_shorten_compressed,
    open_audio,
    resample_blocks,
)
from asrbridge.formats.audio.downmix import compute_mix_weights
from asrbridge.formats.audio.pipes import Excerpt, parse_pipe_command
from asrbridge.formats.common.shell import run_pipe_command

_HIGH_RESOLUTION_ENCODINGS = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_MIN_PEAK, _MAX_PEAK, _NORMALIZED_PEAK = FULL_SCALE / 256, FULL_SCALE * 4, FULL_SCALE / 2
_DITHER_PEAK = 2

AudioSource = Recording | PathLike


@dataclass(frozen=True, slots=True)
class AudioInfo:
    rate: int
    channels: int
    duration: float
    container: str
    encoding: str


def read_audio_info(recording: AudioSource, *, allow_pipes: bool = False) -> AudioInfo:
    with _open_recording(recording, allow_pipes) as (audio, excerpt):
        length = audio.count_frames() / audio.samplerate
        end = length if excerpt.end is None else min(excerpt.end, length)
        duration = max(0.0, end - excerpt.start) / excerpt.speed
        rate = excerpt.rate or audio.samplerate
        return AudioInfo(rate, audio.channels, duration, audio.format, audio.subtype)


def audio_duration(recording: AudioSource, *, allow_pipes: bool = False) -> float:
    """Return the duration in seconds. Corruption after the header may go undetected."""
    return read_audio_info(recording, allow_pipes=allow_pipes).duration


def count_unselected_channels(recording: Recording, allow_pipes: bool) -> int:
    """Return the number of channels, or 1 if `recording` or its command selects one."""
    with _open_recording(recording, allow_pipes) as (audio, excerpt):
        return audio.channels if excerpt.channel is None else 1


def select_channel(recording: Recording, channel: int | None, allow_pipes: bool) -> Recording:
    """Select `channel` if `recording` has several channels and none is selected yet."""
    is_selectable = recording.channel is None and channel is not None
    if is_selectable and read_audio_info(recording, allow_pipes=allow_pipes).channels > 1:
        _check_channel_has_signal(recording, channel or 0, allow_pipes)
        return replace(recording, channel=channel)
    return recording


def read_audio(
    recording: AudioSource,
    rate: int,
    start: float | None = None,
    end: float | None = None,
    *,
    allow_pipes: bool = False,
    normalize_level: bool = False,
) -> Floats:
    """Read mono samples from any audio format, resampled to `rate`.

    Args:
        recording: An audio file or a `Recording`.
        rate: The sample rate of the result, in hertz.
        start: The first second to read.
        end: The last second, which is clipped to the length.
        allow_pipes: Run the recording's shell command.
        normalize_level: Rescale a file of over 16 bits whose level is far outside the 16-bit range.

    Returns:
        Floats on the scale of 16-bit samples.

    Raises:
        InputError: The file is missing, corrupt or not audio.

    Example:
        >>> len(asrbridge.read_audio("speech.wav", 8000, end=1.0))
        8000
    """
    blocks = list(
        audio_blocks(
            recording, rate, start, end, allow_pipes=allow_pipes, normalize_level=normalize_level
        )
    )
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.float32), *blocks])


def audio_blocks(
    recording: AudioSource,
    rate: int,
    start: float | None = None,
    end: float | None = None,
    *,
    allow_pipes: bool = False,
    normalize_level: bool = False,
) -> Iterator[Floats]:
    """Yield the samples of `read_audio` in variable-size blocks of several seconds."""
    with _open_recording(recording, allow_pipes) as (audio, excerpt):
        first, last = _compute_frame_range(audio.samplerate, excerpt, start, end)
        _, excerpt_end = _compute_frame_range(audio.samplerate, excerpt, None, None)
        if start and first >= (frame_count := min(audio.frames, excerpt_end or audio.frames)):
            length = (frame_count / audio.samplerate - excerpt.start) / excerpt.speed
            message = f"lasts {length:.2f} s, so no segment can start at {start:.2f} s"
            raise InputError(message, audio.origin)
        if normalize_level and audio.subtype in _HIGH_RESOLUTION_ENCODINGS:
            excerpt = replace(excerpt, gain=excerpt.gain * _compute_gain(recording, allow_pipes))
        blocks = _decode_mono(audio, excerpt, first, last)
        yield from resample_blocks(blocks, audio.samplerate * excerpt.speed, rate)


def read_channel_blocks(
    recording: Recording, rate: int | None = None, *, allow_pipes: bool = False
) -> Iterator[Floats]:
    """Yield `[time, channel]` blocks of all or the selected channel, by default at its own rate."""
    with _open_recording(recording, allow_pipes) as (audio, excerpt):
        blocks = audio.decode(*_compute_frame_range(audio.samplerate, excerpt, None, None))
        channel_selection = slice(None) if excerpt.channel is None else [excerpt.channel]
        blocks = (block[:, channel_selection] * np.float32(excerpt.gain) for block in blocks)
        n_channels = audio.channels if excerpt.channel is None else 1
        rate = rate or excerpt.rate or audio.samplerate
        yield from resample_blocks(blocks, audio.samplerate * excerpt.speed, rate, (n_channels,))


@contextmanager
def _open_recording(
    source: AudioSource, allow_pipes: bool
) -> Iterator[tuple[DecodedAudio, Excerpt]]:
    recording = source if isinstance(source, Recording) else Recording("", Path(source))
    excerpt, content = _resolve_excerpt(recording), None
    # Only the real sph2pipe can decode Shorten compression.
    if recording.command and (not excerpt or (allow_pipes and is_shorten_compressed(excerpt.path))):
        content = run_pipe_command(recording.command, allow_pipes)
        excerpt = Excerpt(Path(recording.id), None if excerpt else recording.channel)
    if excerpt is None:
        raise InputError(f"recording {recording.id} has no audio file")
    with open_audio(excerpt.path, content) as audio:
        if (excerpt.channel or 0) >= audio.channels:
            message = f"has {audio.channels} channel(s), so no channel {(excerpt.channel or 0) + 1}"
            raise InputError(message, audio.origin)
        if excerpt.rate and not MIN_SAMPLE_RATE <= excerpt.rate <= MAX_SAMPLE_RATE:
            raise InputError(f"claims a rate of {excerpt.rate} Hz", audio.origin)
        yield audio, excerpt


def _resolve_excerpt(recording: Recording) -> Excerpt | None:
    """Return the excerpt to read, or None if it requires running a command."""
    excerpt = parse_pipe_command(recording.command or "")
    if excerpt is None:
        return Excerpt(recording.path, recording.channel) if recording.path else None
    channel = recording.channel if excerpt.channel is None else excerpt.channel
    return replace(excerpt, path=recording.path or excerpt.path, channel=channel)


def _compute_frame_range(
    rate: int, excerpt: Excerpt, start: float | None, end: float | None
) -> tuple[int, int | None]:
    first = excerpt.start + max(start or 0.0, 0.0) * excerpt.speed
    ends = [] if end is None else [excerpt.start + end * excerpt.speed]
    ends += [] if excerpt.end is None else [excerpt.end]
    return round(first * rate), round(min(ends) * rate) if ends else None


def _decode_mono(
    audio: DecodedAudio, excerpt: Excerpt, first: int, last: int | None
) -> Iterator[Floats]:
    if excerpt.channel is not None or audio.channels == 1:
        for block in audio.decode(first, last):
            channel = block[:, excerpt.channel or 0]
            yield channel if audio.channels == excerpt.gain == 1 else channel * excerpt.gain
        return
    # Weights are computed on fixed blocks of the file, so they do not depend on the segment.
    position = first - first % BLOCK_FRAMES
    for block in audio.decode(position, None if last is None else last + -last % BLOCK_FRAMES):
        weights = (compute_mix_weights(block) * excerpt.gain).astype(np.float32)
        stop = None if last is None else max(last - position, 0)
        yield block[max(first - position, 0) : stop] @ weights
        position += len(block)


def _compute_gain(recording: AudioSource, allow_pipes: bool) -> float:
    """Return the gain that normalizes the peak, or 1 once the peak is in the normal range."""
    peak = 0.0
    with _open_recording(recording, allow_pipes) as (audio, _):
        for block in audio.decode(0, None):
            peak = max(peak, float(abs(block).max()))
            if _MIN_PEAK <= peak <= _MAX_PEAK:
                return 1.0
    return _NORMALIZED_PEAK / peak if peak > 1e-20 else 1.0


def _check_channel_has_signal(recording: Recording, channel: int, allow_pipes: bool) -> None:
    """Reject a silent `channel`: RTTM and STM default to 1 even if the speech is elsewhere."""
    channel_peak = peak = 0.0
    for block in map(abs, read_channel_blocks(recording, allow_pipes=allow_pipes)):
        if channel >= block.shape[1]:
            return
        channel_peak = max(channel_peak, float(block[:, channel].max(initial=0)))
        if channel_peak > _DITHER_PEAK:
            return
        peak = max(peak, float(block.max(initial=0)))
    if peak > 100 * channel_peak:
        message = f"channel {channel + 1}, which the segment names, is silent and another is not"
        raise InputError(f"{message}; correct the segment's channel", recording.path)
