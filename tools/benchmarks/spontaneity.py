"""`spontaneity` on Rhapsodie, and on read against meeting speech.

It takes five CPU minutes, half of them to transcribe the English speech.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from asrbridge.core.models.spontaneity import CLASSES, Cues, SpontaneityDecision, get_segment_class
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats import registry
from asrbridge.formats.inputs import read_inputs
from asrbridge.language.spontaneity.decision import classify_segments
from asrbridge.language.spontaneity.training import train_spontaneity_model
from asrbridge.recipes.spontaneity import extract_cues, read_segments, score_decisions
from asrbridge.scoring.classification import compute_macro_f1
from benchmarks import ASRBRIDGE, _rhapsodie, time_command
from benchmarks._rhapsodie import Recording

_N_FOLDS = 5
_LEARNING_CURVE_STEPS = (1, 2, 4, 8)
_ACOUSTIC_FEATURE_SETS = (
    ("pitch",),
    ("timing",),
    ("confidence",),
    ("pitch", "timing", "confidence"),
)


def run(data: Path, scratch: Path) -> Iterator[str]:
    recordings = _rhapsodie.read_recordings(data)
    yield from _benchmark_speed(recordings, scratch)
    yield f"\n| Test | Decision | {' | '.join(CLASSES)} | Macro F1 |\n|---|---|--:|--:|--:|--:|"
    yield from run_cross_validation(recordings)
    yield from evaluate_read_versus_meetings(data, scratch)


def run_cross_validation(recordings: Sequence[Recording]) -> Iterator[str]:
    """Cross-validate by recording. Training tunes its settings inside each fold."""
    training = _attach_cues(map(_rhapsodie.build_training_segments, recordings))
    tests = {
        "verbatim": _attach_cues(map(_rhapsodie.build_segments, recordings)),
        "verbatim sentences": _attach_cues(
            _rhapsodie.build_segments(recording, by_sentence=True) for recording in recordings
        ),
        "recognised": _attach_cues(
            _rhapsodie.build_segments(_rhapsodie.simulate_recognition(r)) for r in recordings
        ),
    }
    names = [r.name for r in sorted(recordings, key=lambda recording: recording.is_planned)]
    predictions = defaultdict(list)
    for fold in range(_N_FOLDS):
        held_out = names[fold::_N_FOLDS]
        others = [name for name in names if name not in held_out]
        for step in _LEARNING_CURVE_STEPS:
            model = train_spontaneity_model(*_select_recordings(training, others[::step]))
            for name, examples in tests.items():
                predictions[f"{name}, 1/{step} of the training recordings"] += classify_segments(
                    model, *_select_recordings(examples, held_out)
                )
    for name in sorted(predictions):
        yield from _format_rows(name, predictions[name])


def _attach_cues(recordings: Iterable[Sequence[Segment]]) -> list[tuple[Segment, Cues]]:
    segments = list(chain.from_iterable(recordings))
    return list(zip(segments, extract_cues(segments), strict=True))


def _select_recordings(
    examples: Sequence[tuple[Segment, Cues]], names: Sequence[str]
) -> Iterator[tuple]:
    return zip(*(example for example in examples if example[0].recording in names), strict=True)


def evaluate_read_versus_meetings(data: Path, scratch: Path) -> Iterator[str]:
    """Classify LibriSpeech against AMI, excluding each test recording's speakers from training."""
    readers = sorted(path for path in (data / "speech/librispeech").glob("*/*") if path.is_dir())
    speakers_by_file = {min(reader.rglob("*.flac")): {reader.name} for reader in readers}
    read_recordings = {file.stem for file in speakers_by_file}
    for file in sorted((data / "speech/ami").glob("*.flac")):
        speakers_by_file[file] = {
            turn.speaker for turn in registry.read(file.with_suffix(".rttm"), "turns")
        }
    run = scratch / "run"
    time_command(
        *ASRBRIDGE, "transcribe", *speakers_by_file, "-o", run, "--effort", "fast", "--jobs", 1
    )
    segments = [
        replace(s, labels=("prepared" if s.recording in read_recordings else "high",))
        for s in read_segments([run])
    ]
    speakers_by_recording = {file.stem: entries for file, entries in speakers_by_file.items()}
    features = extract_cues(segments, read_inputs(speakers_by_file))
    for groups in _ACOUSTIC_FEATURE_SETS:
        selected_features = [
            {name: entries[name] for name in groups if name in entries} for entries in features
        ]
        predictions = []
        for name, entries in speakers_by_recording.items():
            training = [
                n
                for n, s in enumerate(segments)
                if not speakers_by_recording[s.recording] & entries
            ]
            held_out = [
                n for n, s in enumerate(segments) if s.recording == name and selected_features[n]
            ]
            model = train_spontaneity_model(
                [segments[n] for n in training], [selected_features[n] for n in training]
            )
            predictions += classify_segments(
                model, [segments[n] for n in held_out], [selected_features[n] for n in held_out]
            )
        yield from _format_rows(f"read or meeting, by {', '.join(groups)}", predictions)


def _format_rows(name: str, predictions: Sequence[SpontaneityDecision]) -> Iterator[str]:
    """Yield table rows of precision and recall, in percent."""
    n_labeled = sum(bool(get_segment_class(prediction.segment)) for prediction in predictions)
    for decision, counts in score_decisions(predictions).items():
        cells = (
            f"{counts[c].precision:.1f} / {counts[c].recall:.1f}" if c in counts else ""
            for c in CLASSES
        )
        columns = " | ".join([*cells, f"{compute_macro_f1(counts):.1f}"])
        yield f"| {name} ({n_labeled:,}) | {decision} | {columns} |"


def _benchmark_speed(recordings: Sequence[Recording], scratch: Path) -> Iterator[str]:
    segments = [s for recording in recordings for s in _rhapsodie.build_segments(recording)]
    for n_copies in (1, 10):
        shows = tuple(
            replace(s, recording=f"{s.recording}-{n}") for n in range(n_copies) for s in segments
        )
        registry.write(
            Transcript(shows), ctm := scratch / "shows.ctm", "transcript", allow_lossy=True
        )
        cpu = time_command(*ASRBRIDGE, "spontaneity", "apply", ctm).cpu
        job = f"`spontaneity apply`, {sum(len(s.words) for s in shows):,} words"
        yield f"| {job} | none | | {cpu:.2f} s | | |"
