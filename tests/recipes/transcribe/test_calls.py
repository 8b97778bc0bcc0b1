"""Two-channel calls and telephone speech, through the commands."""

import json
from itertools import groupby

import numpy as np
import pytest
import soundfile
import soxr

import asrbridge
from asrbridge.formats import registry
from asrbridge.ngram.kneser_ney import build
from asrbridge.recipes.features.channels import split_into_sides
from asrbridge.recipes.references import with_text
from tests import demo
from tests.recipes.conftest import filter_dictionary

WORDS = demo.TEXT.split()[:33]
FIRST_TEXT, SECOND_TEXT = " ".join(WORDS[:15]), " ".join(WORDS[15:])
SPEECH = demo.read_samples(0, 10.4)
NARROW = soxr.resample(SPEECH, 16000, 8000)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The caller on channel B speaks first, and each side has the other's crosstalk."""
    path = tmp_path_factory.mktemp("calls")
    is_second = np.arange(len(NARROW)) >= 4.6 * 8000
    gains = np.where(np.column_stack([is_second, ~is_second]), 1, 0.15)
    soundfile.write(path / "call.wav", (NARROW[:, None] * gains).astype(np.int16), 8000)
    (path / "call.stm").write_text(
        f"call A agent 4.6 10.4 {SECOND_TEXT}\ncall B caller 0 4.6 {FIRST_TEXT}\n"
    )
    (path / "call.txt").write_text(" ".join(WORDS))
    registry.write(build([demo.TEXT], order=3), path / "story.arpa", "lm")
    (path / "story.dic").write_text(filter_dictionary(set(demo.TEXT.split())))
    return path


@pytest.fixture(autouse=True)
def _change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def transcribe(cli, *arguments):
    models = "--lm", "story.arpa", "--dict", "story.dic"
    return cli("transcribe", *arguments, *models, "--passes", 1, "-j", 1, "-o", "run")


def read_channel_texts(path):
    return {segment.channel: segment.text for segment in registry.read(path, "transcript")}


def test_each_side_is_transcribed_once_and_in_order(cli, directory):
    result = transcribe(cli, "call.wav", "--reference", "call.stm")
    assert "a separate talker on each channel" in result.stderr
    name, text = (directory / "run/final.txt").read_text().strip().split(maxsplit=1)
    sides = read_channel_texts("run/final.ctm")
    assert (name, text) == ("call", f"{sides['B']} {sides['A']}")
    speakers = [turn.speaker for turn in registry.read("run/final.vtt", "transcript")]
    assert [speaker for speaker, _ in groupby(speakers)] == ["call-B-S1", "call-A-S1"]
    wer = json.loads((directory / "run/run.json").read_text())["passes"][0]["wer"]
    assert wer < 10
    for hypothesis in ("run/final.ctm", "run/final.txt"):
        assert json.loads(cli("score", "call.stm", hypothesis, "--json").stdout)["wer"] == wer
    assert json.loads(cli("score", "run/final.txt", "run/final.ctm", "--json").stdout)["wer"] == 0


def test_diarize_gives_each_side_one_speaker():
    turns = asrbridge.diarize("call.wav", jobs=1).turns
    assert {(t.speaker, t.channel, t.start + t.end > 9.2) for t in turns} == {
        ("call-A-S1", "A", True),
        ("call-B-S1", "B", False),
    }


def test_align_assigns_each_word_to_its_channel(cli):
    result = cli("align", "call.wav", "-o", "words.ctm", "--dict", "story.dic", "-j", 1)
    assert "narrow-band (telephone) speech in 1 of 1" in result.stderr
    assert read_channel_texts("words.ctm") == {"A": SECOND_TEXT, "B": FIRST_TEXT}


def test_only_the_telephone_turn_gets_the_narrow_band_model(cli, directory):
    telephone = soxr.resample(NARROW, 8000, 16000)
    cut = round(4.6 * demo.RATE)
    soundfile.write("show.wav", np.concatenate([SPEECH[:cut], telephone[cut:]]), demo.RATE)
    (directory / "show.stm").write_text("show 1 host 0 4.6 a\nshow 1 guest 4.6 10.4 b\n")
    result = transcribe(cli, "show.wav", "--segments", "show.stm")
    assert "narrow-band (telephone) speech in 1 of 2" in result.stderr
    text = read_channel_texts("run/final.ctm")["1"]
    assert "the sun went down he cleaned the glass" in text


def test_adaptation_to_telephone_speech_gives_a_narrow_band_model():
    config = asrbridge.AdaptConfig(dictionary="story.dic", jobs=1, exact=True)
    result = asrbridge.adapt_model("call.wav", "mllr", config, text="call.stm")
    assert (result.model.front_end.high_hz, result.utterances) == (4000, 2)


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        (2, [("call", "2")]),
        ("b", [("call", "B")]),
        ("mix", [("call", None)]),
        ("each", [("call-A", "A"), ("call-B", "B")]),
    ],
)
def test_channel_overrides_detection(channel, expected):
    with asrbridge.Runner(None, 1) as runner:
        corpus = split_into_sides(runner, asrbridge.read_corpus("call.wav", channel=channel), False)
    assert [(segment.id, segment.channel) for segment in corpus.segments] == expected


def test_channel_selects_the_turns_of_an_stm():
    corpus = with_text(asrbridge.read_corpus("call.wav", channel=2), "call.stm")
    assert [(segment.channel, segment.text) for segment in corpus.segments] == [("B", FIRST_TEXT)]


def test_features_are_those_of_the_selected_channel(cli):
    soundfile.write("right.wav", soundfile.read("call.wav", dtype="int16")[0][:, 1], 8000)
    cli("features", "call.wav", "--channel", "B", "-o", "selected.npy")
    cli("features", "right.wav", "-o", "right.npy")
    assert np.array_equal(np.load("selected.npy"), np.load("right.npy"))


@pytest.mark.parametrize(
    ("channel", "message"),
    [("0", "--channel must be"), ("left", "--channel must be"), ("3", "so no channel 3")],
)
def test_invalid_channel_is_rejected(cli, channel, message):
    result = cli("features", "call.wav", "--channel", channel, "-o", "bad.npy", status=1)
    assert message in result.stderr
