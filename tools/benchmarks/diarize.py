"""`diarize` on shows spliced from LibriSpeech's eval readers, on calls and on AMI's meetings.

The peer, pyAudioAnalysis, is installed with pip in a separate environment.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from asrbridge.core.transcript import Transcript
from asrbridge.formats import registry
from asrbridge.recipes.diarize.pipeline import VAD_NAMES
from asrbridge.wrappers.programs import find_program
from benchmarks import ASRBRIDGE, Row, Timing, time_command
from benchmarks._shows import RATE, Show, build_eval_show, splice_show, write_show

PEER_SCRIPT = Path(__file__).with_name("_pyaudioanalysis.py")
PEER_PACKAGES = "pyAudioAnalysis==0.3.14 eyed3 hmmlearn imblearn matplotlib plotly pydub tqdm"
ERROR_KINDS = ("missed", "false_alarm", "confusion")
SHOWS = ((120, 2), (120, 4), (300, 3), (300, 5), (300, 8), (600, 4), (600, 6), (600, 8))


def run(data: Path, scratch: Path) -> Iterator[Row]:
    _run_diarize(data / "speech/ami/dev00.flac", scratch / "warm-up.rttm")  # Compiles the kernels.
    print_conversation_metrics(data, scratch)
    shows, directory = print_show_metrics(data, scratch)
    hour = {"h": build_eval_show(data, 3600, 8, 1, "h")}
    _print_metrics("An hour", hour, _write_shows(hour, scratch / "h"))
    yield _compare_with_md_eval(directory, scratch)
    yield _compare_with_peer(_write_shows({"s3": shows["s3"]}, scratch / "one"), scratch)


def print_conversation_metrics(data: Path, scratch: Path) -> None:
    """Score whole recordings of calls, mixed to mono, and of meetings, with both scorers."""
    calls, ami, hypothesis = data / "speech/calls/eval", data / "speech/ami", scratch / "turns.rttm"
    regions = (f"{p.stem} 1 0 {soundfile.info(p).duration}\n" for p in sorted(calls.glob("*.flac")))
    (calls_uem := scratch / "calls.uem").write_text("".join(regions))
    ami_uem = _concatenate_references(ami, ".uem", scratch)
    ami_uem.write_text(ami_uem.read_text().replace(" NA ", " 1 "))  # md-eval matches channels.
    for (audio, uem), vad in product(((calls, calls_uem), (ami, ami_uem)), VAD_NAMES):
        timing = _run_diarize(audio, hypothesis, "--vad", vad, "--channel", "mix")
        reference = _concatenate_references(audio, ".rttm", scratch)
        score, md_eval_der, _ = _score_with_md_eval(reference, hypothesis, uem)
        errors = (f"{key} {100 * score[key] / score['scored']:.1f}" for key in ERROR_KINDS)
        counts = [
            (r["hypothesis_speakers"], r["reference_speakers"])
            for r in score["recordings"].values()
        ]
        seconds = sum(soundfile.info(path).duration for path in audio.glob("*.flac"))
        print(
            f"{audio.name}, {vad}: DER {score['der']:.2f}, md-eval {md_eval_der} "
            f"({', '.join(errors)}); speakers too many {[a - b for a, b in counts]}; "
            f"{timing.cpu / seconds:.4f} CPU s a second",
            file=sys.stderr,
        )


def print_show_metrics(data: Path, scratch: Path) -> tuple[dict[str, Show], Path]:
    """Score shows and lone readers. Return the shows and their directory."""
    shows = {
        f"s{n}": build_eval_show(data, *size, 100 + n, f"s{n}") for n, size in enumerate(SHOWS)
    }
    directory = _write_shows(shows, scratch / "shows")
    _print_metrics("Eight shows", shows, directory)

    split, music = data / "speech/librispeech/eval", sorted((data / "speech/music").glob("*.flac"))
    single_speaker_shows = {
        reader.name: splice_show(
            split, music, 200, [reader.name], 0, name=reader.name, music_probability=0.2
        )
        for reader in sorted(split.iterdir())
    }
    _print_metrics(
        "Each reader alone",
        single_speaker_shows,
        _write_shows(single_speaker_shows, scratch / "alone"),
    )
    return shows, directory


def _print_metrics(title: str, shows: dict[str, Show], directory: Path) -> None:
    """Print the figures that have no peer."""
    timing = _run_diarize(directory, hypothesis := directory.with_suffix(".rttm"))
    turns = registry.read(hypothesis, "turns")
    spans = [(name, *span) for name, show in shows.items() for span in show.music]
    false_alarm = sum(
        max(0, min(end, turn.end) - max(start, turn.start))
        for name, start, end in spans
        for turn in turns
        if turn.recording == name
    )
    counts = Counter(recording for recording, _ in {(t.recording, t.speaker) for t in turns})
    errors = [counts[name] - len({t.speaker for t in show.turns}) for name, show in shows.items()]
    seconds = sum(len(show.samples) for show in shows.values()) / RATE
    print(
        f"{title}: DER {_compute_der(directory, hypothesis):.1f}; "
        f"{100 * false_alarm / sum(end - start for _, start, end in spans):.1f}% of music taken; "
        f"speakers too many {errors}; genders {_compute_gender_accuracy(shows, turns):.0%} right; "
        f"{timing.cpu / seconds:.4f} CPU s a second",
        file=sys.stderr,
    )


def _compute_gender_accuracy(shows: dict[str, Show], turns: Transcript) -> float:
    """Return the fraction of utterances whose midpoint is in a turn of the correct gender."""
    return np.mean(
        [
            any(
                (t.recording, t.gender) == (name, reference_turn.gender)
                and t.start <= midpoint < t.end
                for t in turns
            )
            for name, show in shows.items()
            for reference_turn in show.turns
            for midpoint in [(reference_turn.start + reference_turn.end) / 2]
        ]
    )


def _compare_with_md_eval(directory: Path, scratch: Path) -> Row:
    files = _concatenate_references(directory, ".rttm", scratch), directory.with_suffix(".rttm")
    uem = _concatenate_references(directory, ".uem", scratch)
    score, md_eval_der, seconds = _score_with_md_eval(*files, uem)
    rates = f"DER {score['der']:.2f} against {md_eval_der}"
    return Row("`score --metric der`, eight shows", "md-eval", *seconds, rates)


def _score_with_md_eval(
    reference: Path, hypothesis: Path, uem: Path
) -> tuple[dict[str, Any], str, tuple[float, float]]:
    """Return our score, md-eval's DER, and the CPU seconds of md-eval and of ours."""
    md_eval = find_program("md-eval.pl")
    peer_timing = time_command(md_eval, "-c", 0.25, "-r", reference, "-s", hypothesis, "-u", uem)
    our_timing = time_command(
        *ASRBRIDGE, "score", reference, hypothesis, "--metric", "der", "--uem", uem, "--json"
    )
    rate = peer_timing.result.decode().partition("DIARIZATION ERROR =")[2].split()[0]
    return json.loads(our_timing.result), rate, (peer_timing.cpu, our_timing.cpu)


def _compare_with_peer(directory: Path, scratch: Path) -> Row:
    python, (audio,) = scratch / "peer/bin/python", directory.glob("*.wav")
    subprocess.run([sys.executable, "-m", "venv", scratch / "peer"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *PEER_PACKAGES.split()], check=True)
    peer_timing = time_command(python, PEER_SCRIPT, audio, scratch / "theirs.rttm")
    our_timing = _run_diarize(audio, scratch / "ours.rttm")
    rates = (_compute_der(directory, scratch / f"{side}.rttm") for side in ("ours", "theirs"))
    quality = "DER {:.1f} against {:.1f}".format(*rates)
    return Row(
        "`diarize`, a 5-minute show", "pyAudioAnalysis", peer_timing.cpu, our_timing.cpu, quality
    )


def _run_diarize(audio: Path, output: Path, *options: str) -> Timing:
    return time_command(*ASRBRIDGE, "diarize", audio, "-o", output, "--jobs", 1, *options)


def _compute_der(directory: Path, hypothesis: Path) -> float:
    reference, uem = (
        _concatenate_references(directory, suffix, hypothesis.parent)
        for suffix in (".rttm", ".uem")
    )
    arguments = reference, hypothesis, "--metric", "der", "--uem", uem, "--json"
    return json.loads(time_command(*ASRBRIDGE, "score", *arguments).result)["der"]


def _concatenate_references(directory: Path, suffix: str, scratch: Path) -> Path:
    output = scratch / f"reference{suffix}"
    output.write_bytes(b"".join(path.read_bytes() for path in sorted(directory.glob(f"*{suffix}"))))
    return output


def _write_shows(shows: dict[str, Show], directory: Path) -> Path:
    for show in shows.values():
        write_show(show, directory)
    return directory
