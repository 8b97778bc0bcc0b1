"""Audio formats. Readers return a `Recording`, whose samples `formats.audio.reader` decodes."""

import re
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.files import read_bytes
from asrbridge.formats.format import Format

RAW_SUFFIXES = (".raw", ".pcm")

_SIGNATURES = {
    "wav": rb"(RIFF|RIFX|RF64)....WAVE|riff\x2e\x91",
    "flac": rb"fLaC",
    "mp3": rb"ID3[\2-\4]|\xff[\xfa\xfb\xf2\xf3\xe2\xe3]",
    "ogg": rb"OggS",
    "sphere": rb"NIST_1A",
    "aiff": rb"FORM....AIF",
    "au": rb"\.snd\0",
    "caf": rb"caff\0",
    "mp4": rb"\0\0..(ftyp(?!hei[cx]|avi[fs]|m[is]f1|crx )|moov|wide)",  # Not photos.
    "webm": rb"\x1aE\xdf\xa3",
    "wma": rb"\x30\x26\xb2\x75\x8e\x66",
    "aac": rb"\xff[\xf1\xf9][\x40-\x73]",
    "amr": rb"#!AMR(-WB)?\n",
}
PYAV_FORMATS = ("mp4", "webm", "wma", "aac", "amr")
"""The formats that PyAV decodes. libsndfile decodes the others, and sox reads none of these."""
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".wmv")
"""A search prefers an audio file with the same stem to one of these."""
_PYAV_SUFFIXES = (".m4a", ".aac", ".wma", ".amr", *VIDEO_SUFFIXES)
_SUFFIXES = {
    "ogg": (".ogg", ".oga", ".opus"),
    "sphere": (".sph", ".nist"),
    "aiff": (".aiff", ".aif"),
    "mp4": (".m4a", ".m4b"),
    "webm": (".weba", ".mka"),
}


def detect_container(head: bytes) -> str | None:
    """Return the name of the audio format whose signature starts `head`."""
    return next((n for n, pattern in _SIGNATURES.items() if re.match(pattern, head, re.S)), None)


def has_audio_header(head: bytes) -> bool:
    """Return whether `head` starts an audio file. Headerless samples can resemble AAC."""
    return detect_container(head) not in (None, "aac")


def is_pyav_file(path: Path) -> bool:
    """Return whether `path` is in one of `PYAV_FORMATS`, by its suffix if it is unreadable."""
    try:
        head = read_bytes(path, 12) if path.is_file() else b""
    except InputError:
        head = b""
    if container := detect_container(head):
        return container in PYAV_FORMATS
    return path.suffix.lower() in _PYAV_SUFFIXES


def _create_container_format(name: str) -> Format:
    return Format(
        name,
        "audio",
        f"{name.upper()} audio",
        _SUFFIXES.get(name, (f".{name}",)),
        "audio_copy:read_recording",
        f"audio_copy:write_{name}" if name in ("wav", "flac", "sphere") else None,
        lambda sample: re.match(_SIGNATURES[name], sample.head, re.DOTALL) is not None,
    )


FORMATS = (
    *map(_create_container_format, _SIGNATURES),
    Format(
        "raw", "audio", "headerless 16 kHz, 16-bit audio", RAW_SUFFIXES, "audio_copy:read_recording"
    ),
    Format(
        "sox",
        "audio",
        "audio that only sox decodes",
        (".gsm", ".ul", ".al", ".vox", ".voc", ".wv", ".cvs", ".8svx"),
        "audio_copy:read_recording",
    ),
)
SEARCH_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".nist", ".mp3", ".ogg", ".WAV", ".SPH", ".raw", ".mfc"),
    *(".opus", *_PYAV_SUFFIXES),
)
"""The suffixes to try, in order, for the audio of a recording that is known only by its stem."""
