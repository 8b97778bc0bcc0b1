"""`transcribe` on two-channel calls and on 8 kHz speech. The peer is asrbridge itself."""

import json
from collections.abc import Iterator
from pathlib import Path

import soundfile
import soxr

from benchmarks import ASRBRIDGE, Row, Timing, time_command
from benchmarks._librispeech import write_data_directory


def run(data: Path, scratch: Path) -> Iterator[Row]:
    calls = data / "speech/calls/eval"
    reference = calls / "transcript.stm"
    separate = _transcribe(calls, reference, scratch / "each", "--channel", "each")
    detected = _transcribe(calls, reference, scratch / "detected")
    quality = f"WER {detected.result:.1f} against {separate.result:.1f}"
    yield Row("two-channel calls", "`--channel each`", separate.cpu, detected.cpu, quality)

    split = data / "speech/librispeech/eval"
    wide = write_data_directory(split, scratch / "wide")
    narrow = write_data_directory(split, scratch / "narrow")
    lines = []
    for path in sorted(split.rglob("*.flac"), key=lambda path: path.stem):
        samples = soxr.resample(soundfile.read(path)[0], 16000, 8000).clip(-1, 1)
        soundfile.write(copy := narrow / f"{path.stem}.wav", samples, 8000, "PCM_16")
        lines.append(f"{path.stem} {copy}\n")
    (narrow / "wav.scp").write_text("".join(lines))
    original = _transcribe(wide, wide / "text", scratch / "original")
    unchanged = _transcribe(narrow, wide / "text", scratch / "unchanged", "--bandwidth", "wide")
    derived = _transcribe(narrow, wide / "text", scratch / "derived")
    quality = (
        f"WER {derived.result:.1f} against {unchanged.result:.1f}; {original.result:.1f} at 16 kHz"
    )
    yield Row("LibriSpeech at 8 kHz", "`--bandwidth wide`", unchanged.cpu, derived.cpu, quality)


def _transcribe(audio: Path, reference: Path, output: Path, *options: str) -> Timing:
    """Time a run. The result is the WER of its last pass."""
    arguments = audio, "-o", output, "--reference", reference, *options
    timing = time_command(*ASRBRIDGE, "transcribe", *arguments)
    wer = json.loads((output / "run.json").read_text())["passes"][-1]["wer"]
    return Timing(timing.cpu, timing.wall, wer)
