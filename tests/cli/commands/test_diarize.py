"""`diarize`, `train diarizer`, and what `transcribe` does with them."""

import json
import re
from importlib import metadata
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr

import asrbridge
from asrbridge.core.errors import InputError
from asrbridge.formats import registry
from asrbridge.formats.audio import read_audio
from asrbridge.formats.inputs import read_inputs
from asrbridge.formats.native import diarizer
from asrbridge.ngram.kneser_ney import build
from asrbridge.recipes.diarize.pipeline import BUNDLED_DIARIZER
from asrbridge.recipes.runner import Runner
from asrbridge.recipes.transcribe.speaker_turns import split_into_turns
from asrbridge.scoring.wer import align_texts
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path
from tests import demo
from tools.benchmarks._shows import build_eval_show, write_show

RATE = demo.RATE


def synthesize_music(seconds, seed=0):
    """Synthesize chords that change twice a second."""
    time, random = np.arange(RATE // 2) / RATE, np.random.default_rng(seed)
    chords = 220 * 2 ** (random.integers(0, 12, (2 * seconds, 1)) / 12) * [1, 1.26, 1.5]
    partials = (chords[:, :, None] * np.arange(1, 7))[..., None]
    return 900 * (np.sin(2 * np.pi * partials * time) * np.exp(-time)).sum(axis=(1, 2)).ravel()


def lower_pitch(samples):
    """Resample to lower the pitch, so that the demo's female voice is classified as male."""
    return soxr.resample(samples.astype(np.float32), RATE, RATE * 1.55)


def write_concatenated_audio(path, *parts, rate=RATE):
    soundfile.write(path, np.concatenate(parts).astype(np.int16), rate)
    return path


def read_speaker_turns(path):
    return registry.read(path, "turns").segments


def get_speaker_at(turns, time):
    return next((turn.speaker for turn in turns if turn.start <= time < turn.end), None)


@pytest.fixture(scope="module")
def two_speaker_audio(tmp_path_factory):
    """A woman to 17 s, music to 25 s, a man to 42 s, silence to 47 s, and the woman to 64 s."""
    man = lower_pitch(demo.read_samples(17, 28))[: 17 * RATE]
    parts = (
        demo.read_samples(0, 17),
        synthesize_music(8),
        man,
        np.zeros(5 * RATE),
        demo.read_samples(17),
    )
    return write_concatenated_audio(tmp_path_factory.mktemp("duet") / "duet.wav", *parts)


def test_diarize_separates_speakers_and_excludes_music_and_silence(
    cli, two_speaker_audio, tmp_path
):
    output = cli("diarize", two_speaker_audio, "-o", tmp_path / "out.rttm", "--json").stdout
    turns = read_speaker_turns(tmp_path / "out.rttm")
    actual_speakers = [
        get_speaker_at(turns, time) for time in (1, 16, 17.6, 24.4, 27, 41, 44.5, 48, 63)
    ]
    woman, man = "duet-S1", "duet-S2"
    assert actual_speakers == [woman, woman, None, None, man, man, None, woman, woman]
    speakers = json.loads(output)["speakers"]
    assert {name: speaker["gender"] for name, speaker in speakers.items()} == {woman: "f", man: "m"}
    assert speakers[woman]["band"] == "wide"


def test_diarize_handles_degenerate_audio_regions_and_speaker_count(
    cli, two_speaker_audio, tmp_path
):
    directory = tmp_path / "audio"
    directory.mkdir()
    write_concatenated_audio(
        directory / "phone.wav", soxr.resample(demo.read_samples(), RATE, 8000), rate=8000
    )
    write_concatenated_audio(directory / "quiet.wav", demo.read_samples() / 40)
    write_concatenated_audio(directory / "silence.wav", np.zeros(5 * RATE))
    write_concatenated_audio(
        directory / "hiss.wav", np.random.default_rng(0).normal(0, 500, 9 * RATE)
    )
    write_concatenated_audio(directory / "music.wav", synthesize_music(9))
    write_concatenated_audio(directory / "blip.wav", np.zeros(7))
    (directory / "broken.wav").write_bytes(b"RIFF and then nothing")
    result = cli("diarize", directory, "-o", tmp_path / "out.seg", "-j", 1, status=1)
    assert "6 done, 1 failed" in result.stderr
    turns = read_speaker_turns(tmp_path / "out.seg")
    actual = {(turn.speaker, turn.gender, *turn.labels) for turn in turns}
    assert actual == {("phone-S1", "f", "band=T"), ("quiet-S1", "f", "band=S")}
    phone = [turn for turn in turns if turn.recording == "phone"]
    assert all(turn.end - turn.start <= 20 for turn in phone)
    for before, after in pairwise(phone):
        assert before.end == after.start
        assert (
            demo.read_samples(before.end - 0.03, before.end + 0.03).std()
            < demo.read_samples().std() / 10
        )

    (tmp_path / "part.uem").write_text("duet NA 5 12.0\nduet NA 30 60.0\n")
    options = "--segments", tmp_path / "part.uem", "--speakers", 3
    cli("diarize", two_speaker_audio, "-o", tmp_path / "part.rttm", *options)
    turns = read_speaker_turns(tmp_path / "part.rttm")
    assert len({turn.speaker for turn in turns}) == 3
    assert all(5 <= t.start < t.end <= 12 or 30 <= t.start < t.end <= 60 for t in turns)


def test_invalid_models_and_outputs_are_rejected(cli, two_speaker_audio, tmp_path):
    def get_error_message(model):
        return cli(
            "diarize", two_speaker_audio, "-o", tmp_path / "o.rttm", "--diarizer", model, status=1
        ).stderr

    assert "not a model from" in get_error_message(two_speaker_audio)
    with np.load(BUNDLED_DIARIZER) as arrays:
        np.savez(tmp_path / "cut.npz", **{**arrays, "sounds_means": arrays["sounds_means"][1:]})
        np.savez(tmp_path / "new.npz", **{**arrays, "asrbridge_diarizer": 2})
    assert "wrong shape" in get_error_message(tmp_path / "cut.npz")
    assert "upgrade asrbridge" in get_error_message(tmp_path / "new.npz")
    assert (
        "also an input"
        in cli(
            "diarize", two_speaker_audio, "-o", two_speaker_audio, "--to", "rttm", status=1
        ).stderr
    )
    assert not (tmp_path / "o.rttm").exists()


def test_der_on_simulated_broadcast(cli, data, tmp_path):
    show = build_eval_show(data, 240, 5, 7, "show")
    audio = write_show(show, tmp_path)
    cli("diarize", audio, "-o", tmp_path / "out.rttm")
    arguments = audio.with_suffix(".rttm"), tmp_path / "out.rttm", "--metric", "der", "--json"
    score = json.loads(cli("score", *arguments, "--uem", audio.with_suffix(".uem")).stdout)
    assert score["der"] < 5
    turns = read_speaker_turns(tmp_path / "out.rttm")
    times = np.concatenate([np.arange(*span, 0.05) for span in show.music])
    assert np.mean([get_speaker_at(turns, time) is not None for time in times]) < 0.1


@pytest.mark.parametrize("vad", ["builtin", "silero"])
def test_mono_calls_have_two_speakers_and_low_der(data, skip_missing, vad):
    if vad == "silero" and not find_spec("silero_vad"):
        skip_missing("silero-vad")
    directory = data / "speech/calls/dev"
    paths = sorted(directory.glob("*.flac"))[-2:]
    corpus = asrbridge.read_corpus(paths, channel="mix")
    turns = asrbridge.diarize(corpus, vad=vad, jobs=1).turns
    scores = asrbridge.score_diarization(directory / "turns.rttm", turns).recordings
    for path in paths:
        assert scores[path.stem].hypothesis_speakers == 2
        assert scores[path.stem].errors.der < 15


@pytest.mark.parametrize("command", ["diarize", "transcribe"])
def test_silero_without_its_package_names_the_extra(cli, command, monkeypatch, tmp_path):
    find_distribution = metadata.distribution
    monkeypatch.setattr(
        metadata, "distribution", lambda name: find_distribution(name.replace("silero", "absent"))
    )
    result = cli(command, demo.AUDIO, "-o", tmp_path / "out.rttm", "--vad", "silero", status=1)
    assert "Silero VAD needs the extra 'neural'" in result.stderr
    assert not (tmp_path / "out.rttm").exists()


def test_unknown_vad_is_rejected():
    with pytest.raises(InputError, match="`vad` must be builtin or silero, got 'webrtc'"):
        asrbridge.diarize(demo.AUDIO, vad="webrtc", jobs=1)


def test_diarizer_trains_on_partial_labels(cli, data, two_speaker_audio, tmp_path):
    write_concatenated_audio(tmp_path / "jingle.wav", synthesize_music(70, seed=1))
    assert "needs more speech" in cli("train", "diarizer", demo.AUDIO, "-o", "x", status=1).stderr
    rows = [row.split() for row in (data / "speech/librispeech/speakers.tsv").open()]
    genders = {name: gender.lower() for name, gender, split, *_ in rows if split == "dev"}
    clips = {n: min((data / "speech/librispeech/dev" / n).rglob("*.flac")) for n in genders}
    tables = {"wav.scp": clips, "utt2spk": {n: n for n in clips}, "spk2gender": genders}
    for name, table in tables.items():
        (tmp_path / name).write_text("".join(f"{k} {v}\n" for k, v in sorted(table.items())))
    model = tmp_path / "own.npz"
    trained = cli("train", "diarizer", tmp_path, "--music", tmp_path / "jingle.wav", "-o", model)
    assert trained.stderr.count(": trained") == 3
    trained_model, bundled_model = (
        diarizer.read_diarizer(model),
        diarizer.read_diarizer(BUNDLED_DIARIZER),
    )
    assert not np.array_equal(trained_model.ubm.means, bundled_model.ubm.means)
    cli("diarize", two_speaker_audio, "-o", tmp_path / "out.rttm", "--diarizer", model)
    turns = read_speaker_turns(tmp_path / "out.rttm")
    assert [get_speaker_at(turns, time) for time in (8, 21, 33)] == ["duet-S1", None, "duet-S2"]

    (tmp_path / "spk2gender").unlink()
    assert cli("train", "diarizer", tmp_path, "-o", model).stderr.count("kept the bundled") == 2
    assert np.array_equal(
        diarizer.read_diarizer(model).cepstral_gmms.means, bundled_model.cepstral_gmms.means
    )


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    path = tmp_path_factory.mktemp("lm") / "story.arpa"
    registry.write(build([demo.TEXT], order=3), path, "lm")
    return path


def test_transcribe_diarizes_long_recording(cli, two_speaker_audio, lm, tmp_path):
    arguments = "transcribe", two_speaker_audio, "-o", tmp_path, "--lm", lm, "--passes", 2, "-j", 1
    cli(*arguments)
    assert list(json.loads((tmp_path / "run.json").read_text())["speakers"]) == [
        "duet-S1",
        "duet-S2",
    ]
    assert [line.split()[0] for line in (tmp_path / "final.txt").open()] == ["duet"]
    (segment,) = registry.read(tmp_path / "final.ctm", "transcript")
    assert not any(17.5 < word.start < 24.5 for word in segment.words)
    female_text = " ".join(word.text for word in segment.words if not 17 < word.start < 47)
    assert align_texts(demo.TEXT, female_text).counts.wer < 10
    assert get_speaker_at(read_speaker_turns(tmp_path / "final.rttm"), 30) == "duet-S2"


def test_transcribe_selects_model_by_gender_and_band_without_splitting(cli, lm, tmp_path):
    sentence = demo.read_first_sentence()
    files = (
        write_concatenated_audio(tmp_path / "woman.wav", sentence),
        write_concatenated_audio(tmp_path / "man.wav", lower_pitch(sentence[: 3 * RATE])),
        write_concatenated_audio(
            tmp_path / "phone.wav", soxr.resample(sentence, RATE, 8000), rate=8000
        ),
    )
    options = [
        f"--model-for={kind}={get_bundled_model_path('en-us')}" for kind in ("female", "narrow")
    ]
    arguments = "transcribe", *files, "-o", tmp_path / "run", "--lm", lm, "--passes", 2, "-j", 1
    assert not re.search("^diarization", cli(*arguments, *options).stderr, re.M)
    speakers = json.loads((tmp_path / "run/run.json").read_text())["speakers"]
    assert set(speakers) == {"female/woman", "man", "narrow/phone"}
    assert "choose from" in cli(*arguments, "--model-for", "child=x", status=1).stderr


def test_expressive_reader_is_one_speaker(cli, data, tmp_path):
    clips = sorted((data / "speech/librispeech/dev/2136").rglob("*.flac"))
    audio = write_concatenated_audio(
        tmp_path / "reader.wav", *(read_audio(clip, RATE) for clip in clips)
    )
    output = cli("diarize", audio, "-o", tmp_path / "out.rttm", "--json").stdout
    assert list(json.loads(output)["speakers"]) == ["reader-S1"]


def test_transcribe_retains_speech_over_loud_music(data, tmp_path):
    def scale_to_rms(samples, rms):
        return samples * rms / samples.std()

    files = sorted((data / "speech/librispeech/dev").rglob("*.flac"), key=lambda f: f.stem)[::22]
    speech = np.concatenate([scale_to_rms(read_audio(file, RATE), 1000) for file in files])
    music = scale_to_rms(read_audio(data / "speech/music/strings_hungarian_dance.flac", RATE), 400)
    corpus = read_inputs(
        [write_concatenated_audio(tmp_path / "mix.wav", speech + np.resize(music, len(speech)))]
    )
    with Runner(tmp_path / "steps", 1) as runner:
        turns = split_into_turns(runner, corpus, {}, None, None, None, False).corpus.segments
    assert sum(turn.end - turn.start for turn in turns) > 0.9 * len(speech) / RATE
