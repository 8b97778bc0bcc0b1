"""lhotse's manifests. The samples were written by lhotse."""

import gzip
import json

import numpy as np
import pytest
import soundfile

from asrbridge.core.errors import InputError
from asrbridge.formats import registry
from asrbridge.formats.audio.reader import audio_duration, read_audio
from asrbridge.formats.inputs import read_inputs


def write_manifest(path, *entries):
    path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    return path


def read_manifest(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def make_recording(*sources, source_type="file", **keys):
    return {
        "id": "r",
        "sources": [
            {"type": source_type, "channels": [channel], "source": str(source)}
            for channel, source in enumerate(sources)
        ],
    } | keys


def make_supervision(**keys):
    return {"id": "u", "recording_id": "r", "start": 0.25, "duration": 0.5, "text": "a b"} | keys


def make_cut(recording, *supervisions, start=0.5):
    span = {"id": "c", "start": start, "duration": 0.75, "channel": 0}
    return span | {"supervisions": supervisions, "recording": recording, "type": "MonoCut"}


@pytest.mark.parametrize(
    ("name", "first_segment"),
    [
        ("mini_librispeech", (0, 10.885, "lbi-1272-135031", "m")),
        ("ami/ES2011a_sups.jsonl.gz", (93.94, 95.68, "FEE042", "f")),
        ("ami/cuts.json", (1.46, 2.82, "ES2011a.Headset-1", None)),
        ("lsmix/cuts.000000.jsonl.gz", (0, 1.0111875, "7169", None)),
    ],
)
def test_samples_are_detected_and_read(data, name, first_segment):
    segment = registry.read(data / "formats/modern/lhotse" / name).segments[0]
    assert (segment.start, segment.end, segment.speaker, segment.gender) == first_segment


@pytest.mark.parametrize("word_start", [0.75, 0.25])  # On the recording's clock, and the cut's.
def test_cut_times_move_to_recording_clock(tmp_path, voice_wav, word_start):
    words = [["a", word_start, 0.25, 0.5], ["", 1, 0], ["b", word_start + 0.25, 0.25, None]]
    cut = make_cut(make_recording(voice_wav), make_supervision(alignment={"word": words}))
    (segment,) = read_inputs(write_manifest(tmp_path / "cuts.jsonl", cut)).segments
    assert segment.span == (0.75, 1.25)
    assert [(w.start, w.end, w.confidence) for w in segment.words] == [
        (0.75, 1, 0.5),
        (1, 1.25, None),
    ]


def test_supervision_in_two_windows_is_read_once(tmp_path, voice_wav):
    recording = make_recording(voice_wav)
    first = make_cut(recording, make_supervision(), start=0)
    second = make_cut(recording, make_supervision(start=-0.25))
    assert len(read_inputs(write_manifest(tmp_path / "cuts.jsonl", first, second)).segments) == 1


def test_channel_selects_its_source_file(tmp_path, voice_wav):
    write_manifest(tmp_path / "x_recordings_dev.jsonl", make_recording("other.wav", voice_wav))
    write_manifest(tmp_path / "x_supervisions_dev.jsonl", make_supervision(channel=1))
    corpus = read_inputs(tmp_path / "x_supervisions_dev.jsonl")
    assert corpus.recordings[corpus.segments[0].recording].path == voice_wav


def test_speed_transform_is_applied_and_reverb_is_not_ignored(tmp_path, voice_wav):
    speed = make_recording(voice_wav, transforms=[{"name": "Speed", "kwargs": {"factor": 0.9}}])
    reverb = make_recording(voice_wav, id="wet", transforms=[{"name": "ReverbWithImpulseResponse"}])
    recordings = read_inputs(write_manifest(tmp_path / "a.jsonl", speed, reverb)).recordings
    assert audio_duration(recordings["r"]) == pytest.approx(audio_duration(voice_wav) / 0.9)
    with pytest.raises(InputError, match="has no audio file"):
        audio_duration(recordings["wet"])


def test_command_source_needs_allow_pipes(tmp_path, voice_wav):
    recording = make_recording(f"tail -c +1 {voice_wav}", source_type="command")
    recording = read_inputs(write_manifest(tmp_path / "a.jsonl", recording)).recordings["r"]
    with pytest.raises(InputError, match="allow_pipes"):
        read_audio(recording, 16_000)
    assert len(read_audio(recording, 16_000, allow_pipes=True)) == 24_037


def test_error_names_line(tmp_path):
    path = write_manifest(tmp_path / "a.jsonl", make_supervision(), make_supervision(duration=-1))
    with pytest.raises(InputError, match=r":2: .*got start 0.25 and end -0.75"):
        registry.read(path)


def test_written_manifests_hold_channels_and_clipped_spans(cli, tmp_path, voice):
    soundfile.write(tmp_path / "call.wav", np.c_[voice, voice], 16_000)
    (tmp_path / "in.stm").write_text("call A ann 0 0.5 yes\ncall B bob 1 1.6 no thanks\n")
    cli("convert", tmp_path / "in.stm", tmp_path / "out", "--to", "lhotse")
    recording, _ = read_manifest(tmp_path / "out/recordings.jsonl.gz")
    assert (recording["num_samples"], recording["channel_ids"]) == (24_037, [0, 1])
    supervisions = read_manifest(tmp_path / "out/supervisions.jsonl.gz")
    assert [(s["channel"], s["duration"]) for s in supervisions] == [(0, 0.5), (1, 0.5023125)]
    cli("convert", tmp_path / "out", tmp_path / "cuts.jsonl.gz")
    assert read_inputs(tmp_path / "cuts.jsonl.gz") == read_inputs(tmp_path / "out")


def test_supervisions_are_scored(cli, tmp_path):
    reference = write_manifest(tmp_path / "supervisions.jsonl", make_supervision())
    (tmp_path / "hyp.ctm").write_text("r 1 0.3 0.1 a\nr 1 0.5 0.1 c\n")
    assert "50.0" in cli("score", reference, tmp_path / "hyp.ctm").stdout
