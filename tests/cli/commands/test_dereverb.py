"""`dereverb`, and the rooms of `transcribe` and `adapt interpolate`."""

import json
import shutil
from difflib import SequenceMatcher

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from asrbridge.acoustic.dereverberation.impulse_responses import reverberate
from asrbridge.cli.main import main
from asrbridge.formats import registry
from asrbridge.formats.audio import microphones
from asrbridge.formats.inputs import read_inputs
from asrbridge.recipes.dereverb import DereverbConfig
from asrbridge.recipes.resources.models import load_acoustic_model
from asrbridge.recipes.room_model import prepare_distant_speech, updated_model
from asrbridge.recipes.runner import Runner
from tests.rooms import synthesize_impulse_response


@pytest.fixture
def reverberant_samples(voice):
    return reverberate(voice / 2**17, synthesize_impulse_response(3))


def write_impulse_responses(directory, *distances):
    for distance in distances:
        soundfile.write(
            directory / f"{distance}.wav", synthesize_impulse_response(distance), 16_000, "FLOAT"
        )
    return [f"--response={distance}={directory}/{distance}.wav" for distance in distances]


@pytest.fixture(scope="module")
def room(cli, data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("room")
    (directory / "dry").mkdir()
    for reader in ("19", "118"):
        (table,) = (data / "speech/librispeech/dev" / reader).rglob("*.trans.txt")
        lines = sorted(table.read_text().splitlines(), key=len)[:2]
        for name, text in (line.split(maxsplit=1) for line in lines):
            shutil.copy(table.with_name(f"{name}.flac"), directory / "dry")
            (directory / "dry" / f"{name}.txt").write_text(text)
    responses = write_impulse_responses(directory, 1, 2)
    cli("dereverb", "calibrate", directory / "dry", *responses, "-o", directory / "room", "-j", 1)
    return directory / "room"


def test_apply_preserves_names_and_formats_and_isolates_failures(
    cli, reverberant_samples, tmp_path
):
    (tmp_path / "in/sub").mkdir(parents=True)
    audio_formats = {
        "a.wav": (reverberant_samples, 16_000, "PCM_16"),
        "sub/é b.flac": (np.c_[reverberant_samples, reverberant_samples[::-1]], 44_100, "PCM_24"),
        "loud.wav": (40 * reverberant_samples, 8000, "FLOAT"),
        "c.ogg": (reverberant_samples, 22_050, "VORBIS"),
        "d.mp3": (reverberant_samples, 16_000, "MPEG_LAYER_III"),
    }
    for name, audio_format in audio_formats.items():
        soundfile.write(tmp_path / "in" / name, *audio_format)
    (tmp_path / "in/broken.wav").write_bytes(b"RIFF")
    result = cli("dereverb", "apply", tmp_path / "in", "-o", tmp_path / "out", "-j", 1, status=1)
    assert "broken" in result.stderr and "5 done, 1 failed" in result.stderr
    for name, (samples, rate, subtype) in audio_formats.items():
        processed, actual_rate = soundfile.read(tmp_path / "out" / name)
        assert (processed.shape, actual_rate) == (samples.shape, rate)
        assert soundfile.info(tmp_path / "out" / name).subtype == subtype
        assert 0 < abs(processed).max() < 0.99
    assert not (tmp_path / "out/broken.wav").exists()


def test_apply_preserves_data_directory_structure(cli, voice_wav, tmp_path):
    (tmp_path / "data").mkdir()
    tables = {"wav.scp": f"r {voice_wav}", "segments": "u r 0.2 1.2", "text": "u hello"}
    for name, line in (tables | {"utt2spk": "u ann"}).items():
        (tmp_path / "data" / name).write_text(f"{line}\n")
    cli("dereverb", "apply", tmp_path / "data", "-o", tmp_path / "out", "-j", 1)
    corpus = read_inputs([tmp_path / "out"])
    assert corpus.segments == read_inputs([tmp_path / "data"]).segments
    assert corpus.recordings["r"].path == tmp_path / "out/voice.wav"

    (tmp_path / "data/text").unlink()
    cli("dereverb", "apply", tmp_path / "data", "-o", tmp_path / "out", "-j", 1)
    assert not (tmp_path / "out/text").exists()
    result = cli("dereverb", "apply", tmp_path / "out", "-o", tmp_path / "data", status=1)
    assert "wav.scp: already exists" in result.stderr


def test_input_is_not_overwritten(cli, voice_wav, tmp_path):
    before = voice_wav.read_bytes()
    for source in (voice_wav, tmp_path):
        result = cli("dereverb", "apply", source, "-o", tmp_path, status=1)
        assert "is also an input" in result.stderr
    assert voice_wav.read_bytes() == before


def test_stream_preserves_length_and_reduces_reverberation(reverberant_samples):
    samples = np.rint(reverberant_samples * 32768).astype("<i2")
    result = CliRunner().invoke(main, ["dereverb", "stream"], input=samples.tobytes())
    processed = np.frombuffer(result.stdout_bytes, "<i2")
    assert len(processed) == len(samples) and 0 < processed.std() < 0.9 * samples.std()


def test_invalid_calibration_is_rejected(cli, voice_wav, tmp_path):
    def get_error_message(*responses, status=1):
        arguments = voice_wav, *responses, "-o", tmp_path / "room"
        return cli("dereverb", "calibrate", *arguments, status=status).stderr

    near, far = write_impulse_responses(tmp_path, 1, 2)
    assert "two distances or more" in get_error_message(near)
    assert "no impulse response" in get_error_message(near, f"--response=3={voice_wav}")
    assert "0.01 to 1000 metres" in get_error_message(near, far.replace("=2=", "=nan="))
    assert "2.5=" in get_error_message(near, "--response=far.wav", status=2)
    assert not (tmp_path / "room").exists()


def test_room_is_inspected_and_corrupt_room_is_rejected(cli, room, voice_wav, tmp_path):
    summary = json.loads(cli("inspect", room, "--json").stdout)
    assert summary["t60_seconds"] == pytest.approx(0.6, abs=0.03) and summary["model_update"]
    assert (room / "fit.png").exists()
    (tmp_path / "bad").mkdir()
    np.savez(tmp_path / "bad/room.npz", **dict(np.load(room / "room.npz")) | {"weights": [1]})
    cases = {
        "damaged": ["--room", tmp_path / "bad"],
        "has no room.npz": ["--room", tmp_path],
        "needs --room": ["--distance", 2],
        "above 0": ["--room", room, "--distance", 0],
    }
    for message, options in cases.items():
        arguments = voice_wav, "-o", tmp_path / "out", *options
        assert message in cli("dereverb", "apply", *arguments, status=1).stderr


def test_distance_is_estimated(cli, room, data, tmp_path):
    dry = soundfile.read(next((data / "speech/librispeech/eval/460").rglob("*0001.flac")))[0]
    for name, distance in {"near": 0.8, "far": 2.5}.items():
        reverberant = reverberate(dry, synthesize_impulse_response(distance))
        soundfile.write(
            tmp_path / f"{name}.wav", reverberant * 0.5 / abs(reverberant).max(), 16_000
        )
    arguments = *tmp_path.glob("*.wav"), "-o", tmp_path / "out", "--room", room, "--json", "-j", 1
    actual = json.loads(cli("dereverb", "apply", *arguments).stdout)["distances"]
    assert actual["near"] < 1.3 and actual["far"] > 1.6


def test_interpolate_uses_room_weight_only_for_calibrated_model(cli, room, tmp_path):
    cli("adapt", "interpolate", room, "--distance", 1.5, "-o", tmp_path / "model")
    source = load_acoustic_model(None, None, "utf-8")
    means = registry.read(tmp_path / "model", "model").streams[0].means
    np.testing.assert_allclose(means, updated_model(room, 1.5, source).streams[0].means)
    assert not np.allclose(means, source.loaded.model.streams[0].means, atol=0.1)
    other = "--distance", 1.5, "--model", tmp_path / "model", "-o", tmp_path / "again"
    assert "another acoustic model" in cli("adapt", "interpolate", room, *other, status=1).stderr
    cli("adapt", "interpolate", room, "-o", tmp_path / "again", status=2)


def test_prior_weight_falls_with_distance(room):
    weights = [position.prior_weight for position in registry.read(room, "room").calibrations]
    assert weights[0] > weights[-1] == 0


def test_statistics_of_version_0_2_0_are_applied_only_on_request(room, voice_wav, tmp_path, caplog):
    copy = shutil.copytree(room, tmp_path / "room")
    arrays = dict(np.load(room / "room.npz"))
    del arrays["stereo_statistics"]
    np.savez(copy / "room.npz", **arrays)
    with Runner(tmp_path / "steps", 1) as runner:
        corpus, config = read_inputs(voice_wav), DereverbConfig.from_options(copy, 1.5)
        prepared = prepare_distant_speech(runner, corpus, config, None, None, "utf-8", False)
    assert prepared.model is None and prepared.corpus.segments
    assert "calibrate` again" in caplog.text
    source = load_acoustic_model(None, None, "utf-8")
    means = updated_model(copy, 1.5, source).streams[0].means
    assert not np.allclose(means, source.loaded.model.streams[0].means, atol=0.1)


def test_transcribe_decodes_speech_in_calibrated_room(cli, room, data, tmp_path):
    (table,) = (data / "speech/librispeech/eval/460").rglob("*.trans.txt")
    name, text = min(table.read_text().splitlines(), key=len).split(maxsplit=1)
    reverberant = reverberate(
        soundfile.read(table.with_name(f"{name}.flac"))[0], synthesize_impulse_response(1.5)
    )
    soundfile.write(tmp_path / "talk.mp3", reverberant * 0.5 / abs(reverberant).max(), 16_000)
    (tmp_path / "lost.mp3").write_bytes(b"")
    words = text.lower().split()
    grammar = f"#JSGF V1.0; grammar g; public <s> = ({' | '.join(sorted(set(words)))})+;"
    (tmp_path / "words.jsgf").write_text(grammar)
    arguments = *tmp_path.glob("*.mp3"), "-o", tmp_path / "run", "--lm", tmp_path / "words.jsgf"
    result = cli("transcribe", *arguments, "--room", room, "--passes", 1, "-j", 1, status=1)
    assert "estimated distance" in result.stderr and "1 done, 1 failed" in result.stderr
    hypothesis = (tmp_path / "run/final.txt").read_text().split()[1:]
    assert SequenceMatcher(a=words, b=hypothesis).ratio() > 0.7
    assert list((tmp_path / "run/steps").glob("room*model/*/model/means"))
    (processed,) = (tmp_path / "run/steps/dereverberation").glob("*.rf64")
    assert soundfile.info(processed).subtype == "PCM_16"


def test_separate_recovers_sources_and_checks_channel_count(cli, voice, voice_wav, tmp_path):
    first, second = voice / 2**16, voice[::-1] / 2**16
    soundfile.write(
        tmp_path / "pair.wav", np.c_[first + np.roll(second, 7), first + second], 16_000
    )
    (tmp_path / "array.txt").write_text("0 0\n0.15 0\n")
    impulses = np.zeros((2, 400, 2))
    impulses[0, 10, :] = impulses[1, 17, 0] = impulses[1, 10, 1] = 0.5
    for number, response in enumerate(impulses):
        soundfile.write(tmp_path / f"{number}.wav", response, 16_000)
    geometric = "--array", tmp_path / "array.txt", "--direction", 90, "--direction", 0
    for steering in (geometric, [f"--response={tmp_path}/{number}.wav" for number in (0, 1)]):
        arguments = tmp_path / "pair.wav", voice_wav, "-o", tmp_path / "out", *steering, "-j", 1
        result = cli("dereverb", "separate", *arguments, status=1)
        assert "voice.wav: has 1 channel(s), and the array has 2 microphones" in result.stderr
        for number, expected in enumerate([first, np.roll(second, 7)], 1):
            actual = soundfile.read(tmp_path / f"out/pair-{number}.wav")[0]
            assert np.corrcoef(actual, expected)[0, 1] > 0.9
    arguments = tmp_path / "pair.wav", "-o", tmp_path / "out", *geometric, "--direction", 40
    assert "cannot separate 3" in cli("dereverb", "separate", *arguments, status=1).stderr


def test_array_file_accepts_csv_variants(cli, voice_wav, tmp_path):
    path = tmp_path / "array.csv"
    path.write_bytes(b"\xef\xbb\xbfX,Y,Z\r\n0,0,0 # left\r\n\r\n0.1\t0.2\r\n")
    assert microphones.read_microphone_positions(path).tolist() == [[0, 0, 0], [0.1, 0.2, 0]]
    cases = {"0 0\n1 x": "array.csv:2", "0 0\n50 0": "expected metres", "0,05;0": "decimal comma"}
    for text, message in cases.items():
        path.write_text(text)
        arguments = voice_wav, "-o", tmp_path / "out", "--array", path, "--direction", 0
        assert message in cli("dereverb", "separate", *arguments, status=1).stderr
