import json

import numpy as np
import pytest
import soundfile
import soxr

from asrbridge.formats.audio import read_audio
from asrbridge.recipes.rephrase import rephrase
from asrbridge.wrappers.tts import synthesise
from tests.paths import REPOSITORY_ROOT

RECIPE = REPOSITORY_ROOT / "recipes" / "announcements"
PHRASES = "the train is late", "the train is delayed"


@pytest.fixture
def noise(tmp_path):
    white_noise = np.random.default_rng(0).normal(0, 0.01, 48_000)
    soundfile.write(tmp_path / "noise.wav", np.convolve(white_noise, np.ones(6), "same"), 16_000)
    return tmp_path / "noise.wav"


def parse_scores(result):
    return {
        candidate["phrase"]: candidate["score"]
        for candidate in json.loads(result.stdout)["ranking"]
    }


def test_paraphrase_ranking_is_deterministic(cli, noise, tmp_path):
    arguments = "rephrase", "Please shut the door.", "--noise", noise, "--json"
    first = cli(*arguments, "-o", tmp_path / "out")
    assert first.stdout == cli(*arguments).stdout
    phrase_scores = parse_scores(first)
    assert {"Please shut the door.", "Please close the door."} <= {*phrase_scores}
    assert [*phrase_scores.values()] == sorted(phrase_scores.values(), reverse=True)
    best = read_audio(tmp_path / "out/best.wav", 16_000)
    assert np.array_equal(best, synthesise(next(iter(phrase_scores))))
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "out/ranking.json").read_text()) == json.loads(first.stdout)


def test_multiple_phrases_are_ranked_without_paraphrasing(cli, noise):
    areas = parse_scores(
        cli("rephrase", *PHRASES, "--noise", noise, "--json", "--measure", "paper")
    )
    candidates = rephrase(PHRASES, noise).wordings
    assert areas == {candidate.phrase: round(candidate.scores.area, 4) for candidate in candidates}
    assert {*areas} == {*PHRASES} and all(60 < area < 130 for area in areas.values())


def test_message_without_paraphrase_is_returned_with_notice(cli, noise):
    output = cli("rephrase", "Platform 4.", "--noise", noise).stdout
    assert "  Platform 4.\nNo paraphrase was found" in output


def test_scores_are_stable_across_noise_rate_channels_and_length(cli, noise, tmp_path):
    samples = soxr.resample(soundfile.read(noise)[0], 16_000, 44_100)
    soundfile.write(tmp_path / "stereo.flac", np.c_[samples, samples], 44_100)
    soundfile.write(tmp_path / "short.wav", samples[:20_000], 44_100)
    plain, stereo, short = (
        parse_scores(cli("rephrase", *PHRASES, "--noise", tmp_path / name, "--json"))
        for name in ("noise.wav", "stereo.flac", "short.wav")
    )
    assert stereo == pytest.approx(plain, abs=0.01)
    assert short == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize(
    ("samples", "message"),
    [(np.zeros(16_000), "silent"), (np.full(16_000, 0.2), "silent"), (np.ones(9), "lasts under")],
)
def test_silent_or_short_noise_is_rejected(cli, tmp_path, samples, message):
    soundfile.write(tmp_path / "bad.wav", samples, 16_000)
    error = cli("rephrase", "hello", "--noise", tmp_path / "bad.wav", status=1).stderr
    assert "bad.wav" in error and message in error


def test_recordings_replace_synthesized_speech(cli, noise, tmp_path):
    arguments = ["rephrase", *PHRASES, "--noise", noise, "--json"]
    expected = parse_scores(cli(*arguments, "--voice", "en-us+f3"))
    for name, phrase in zip("ba", PHRASES, strict=True):
        samples = synthesise(phrase, "en-us+f3").astype(np.int16)
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
        arguments += ["--recordings", tmp_path / f"{name}.wav"]
    assert parse_scores(cli(*arguments)) == expected
    assert "for each phrase" in cli(*arguments[:-2], status=1).stderr


def test_invalid_line_is_reported_and_others_are_processed(cli, noise, tmp_path):
    (tmp_path / "lines.txt").write_bytes("\ufeff?!\r\n\r\nGo now. | Leave now.\r\n".encode())
    arguments = "--messages", tmp_path / "lines.txt", "--noise", noise, "--json"
    result = cli("rephrase", *arguments, status=1)
    assert "lines.txt:1: there is nothing to say" in result.stderr
    (message,) = json.loads(result.stdout)["messages"]
    assert message["line"] == 3
    assert {candidate["phrase"] for candidate in message["ranking"]} == {"Go now.", "Leave now."}


def test_noise_file_is_not_overwritten(cli, noise):
    before = noise.read_bytes()
    cli("rephrase", "hello", "--noise", noise, "-o", noise, status=1)
    assert noise.read_bytes() == before


def test_recipe_previews_each_changed_message(cli, noise, tmp_path):
    lines = tmp_path / "lines.txt"
    lines.write_text(f"{' | '.join(PHRASES)}\n{' | '.join(PHRASES[::-1])}\n")
    settings = "--set", f"noise={noise}", "--set", f"messages={lines}"
    assert "1 of 2 messages changed" in cli("run", RECIPE, "-o", tmp_path / "run", *settings).stdout
    assert len([*tmp_path.glob("run/previews/*.wav")]) == 2
    first, second = (path.read_bytes() for path in tmp_path.glob("run/spoken/*.wav"))
    assert first == second


def test_only_edits_that_raise_the_score_are_combined(noise):
    message = "The big shop sells cheap gifts to kids."
    single = {c.phrase: c.score for c in rephrase(message, noise, changes=1).wordings}
    combined = {c.phrase for c in rephrase(message, noise).wordings} - {*single}
    improving_words = {
        word for text in single if single[text] >= single[message] for word in text.split()
    }
    assert combined and all({*text.split()} <= improving_words for text in combined)


def test_entailment_model_without_paraphraser_is_rejected(cli, noise):
    result = cli("rephrase", "hello", "--noise", noise, "--entailment-model", "a/b", status=1)
    assert "--entailment-model needs --paraphraser" in result.stderr
