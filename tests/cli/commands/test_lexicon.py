"""Learning and filtering on the demo's first sentence, with small models so that it is quick."""

import csv
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrbridge.core.lexicon import Lexicon
from asrbridge.formats import registry
from asrbridge.ngram.kneser_ney import build
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path
from tests import demo

MODEL_OPTIONS = "--dict", "rest.dic", "-j", 1


@pytest.fixture(scope="module")
def base_lexicon():
    """Return a few thousand words, including all of the first sentence except `keeper`."""
    cmudict = registry.read(get_bundled_model_path("cmudict-en-us.dict"), "dictionary").entries
    words = {*list(cmudict)[::50], *demo.FIRST_SENTENCE.split()} - {"keeper"}
    return Lexicon({word: cmudict[word] for word in sorted(words)})


@pytest.fixture(autouse=True)
def create_input_files(base_lexicon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", demo.read_first_sentence(), demo.RATE)
    Path("a.txt").write_text(demo.FIRST_SENTENCE)
    registry.write(base_lexicon, "rest.dic", "dictionary")
    registry.write(build([demo.FIRST_SENTENCE.replace("keeper ", "")]), "lm.arpa", "lm")


def read_pronunciations(path):
    entries = registry.read(path, "dictionary").entries
    return {word: [" ".join(v.phones) for v in variants] for word, variants in entries.items()}


def read_report(path="report.tsv"):
    with Path(path).open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def test_learn_by_decoding_corrects_pronunciation_from_audio(cli):
    Path("names").write_text("Keeper K AY P ER\nzebra\n")
    options = "-o", "new.dic", "--report", "report.tsv", "--lm", "lm.arpa", *MODEL_OPTIONS
    cli("lexicon", "learn", "a.wav", "names", "--method", "decoding", *options)
    assert read_pronunciations("new.dic")["Keeper"] == ["K IY P ER"]
    rows = [(row["origin"], row["reason"]) for row in read_report()]
    assert rows[:2] == [("audio", "recognised its word"), ("given", "never used")]
    assert set(rows[2:]) == {("g2p", "the corpus never says its word")}


def test_learn_cuts_long_recording_and_skips_unspoken_text(cli):
    """The initial pronunciation of `keeper` is wrong, which must not count as a mismatch."""
    sentence = demo.read_first_sentence()
    silence = np.zeros(300 * demo.RATE, sentence.dtype)
    soundfile.write("a.wav", np.concatenate([sentence, silence]), demo.RATE)
    Path("a.txt").write_text(f"{demo.FIRST_SENTENCE} lighthouse lighthouse lighthouse")
    Path("names").write_text("Keeper K AY P ER\n")
    options = "-o", "new.dic", "--lm", "lm.arpa", *MODEL_OPTIONS
    assert "skipped 1 span" in cli("lexicon", "learn", "a.wav", "names", *options).stderr
    assert read_pronunciations("new.dic")["Keeper"] == ["K IY P ER", "K AY P ER"]


@pytest.mark.parametrize("method", ["likelihood", "decoding"])
def test_filter_prunes_external_pronunciations(cli, method):
    Path("guesses.tsv").write_text(
        "KEEPER\t0.2\tS T EH R Z\nKEEPER\t0.5\tK IY P ER\nKEEPER\t0.3\tM UW\n"
        "ZED\t0.6\tZ EH D\nZED\t0.3\tZ IY\n"
    )
    options = "-o", "kept.tsv", "--lm", "lm.arpa", "--method", method, *MODEL_OPTIONS
    cli("lexicon", "filter", "a.wav", "guesses.tsv", *options)
    assert read_pronunciations("kept.tsv") == {"KEEPER": ["K IY P ER"], "ZED": ["Z EH D", "Z IY"]}
    probabilities = [v.probability for v in registry.read("kept.tsv", "dictionary")["ZED"]]
    assert probabilities == ([1.0, 0.5] if method == "likelihood" else [0.6, 0.3])


def test_filter_without_audio_reports_each_reason(cli):
    Path("guesses.tsv").write_text(
        "Ovtha\t0.4\tOW V TH AH\nOvtha\t0.3\tAH V DH AH\n"
        "Ovtha\t0.25\tAA V TH AH\nOvtha\t0.05\tOW V\n"
    )
    options = "-o", "kept.dic", "--report", "report.tsv", "--lm", "lm.arpa", *MODEL_OPTIONS
    assert "dropped 1: a homophone" in cli("lexicon", "filter", "guesses.tsv", *options).stdout
    assert read_pronunciations("kept.dic") == {"Ovtha": ["OW V TH AH", "AA V TH AH"]}
    assert [(row["reason"], row["confused_with"]) for row in read_report()] == [
        ("its word's most probable pronunciation", ""),
        ("within the probability mass", ""),
        ("a homophone of more probable words", "of the"),
        ("outside the probability mass", ""),
    ]


def test_filter_without_audio_compares_g2p_models_in_any_phone_set(cli):
    Path("guesses.dic").write_text("chat ʃ a\nchat(2) t a k\nchat(3) ʃ u\n")
    options = "-o", "kept.dic", "--mass", 1, *MODEL_OPTIONS
    result = cli("lexicon", "filter", "guesses.dic", "--with", "fr", *options)
    assert "homophones were not checked" in result.stderr
    assert read_pronunciations("kept.dic") == {"chat": ["ʃ a"]}


def test_word_list_entry_is_recognized(cli):
    Path("names").write_text("Keeper\n")
    options = "--words", "names", "--lm", "lm.arpa", "--passes", 1, *MODEL_OPTIONS
    assert "guessed how to say Keeper" in cli("transcribe", "a.wav", "-o", "run", *options).stderr
    assert "Keeper of the lighthouse" in Path("run/final.txt").read_text()


def test_align_prints_generated_pronunciations(cli):
    output = cli("align", "a.wav", "-o", "a.ctm", "--guess", *MODEL_OPTIONS).stdout
    assert {line.split("\t")[0] for line in output.splitlines()} == {"keeper"}
    assert registry.read("a.ctm", "transcript").segments[0].text == demo.FIRST_SENTENCE


def test_probabilities_follow_the_alignment(cli):
    with Path("rest.dic").open("a") as stream:
        stream.write("keeper M UW\nkeeper(2) K IY P ER\n")
    cli("lexicon", "probabilities", "a.wav", "-o", "weighted.txt", *MODEL_OPTIONS)
    keeper = registry.read("weighted.txt", "dictionary")["keeper"]
    assert [variant.probability for variant in keeper] == [0.5, 1.0]


def test_pronunciation_probabilities_apply_from_pass_3(cli):
    """The LM prefers `keeper`, but the spoken variant has a low pronunciation probability."""
    lines = [
        f"{word} 1.0 {variants[0]}" for word, variants in read_pronunciations("rest.dic").items()
    ]
    lines += ["keeper 0.01 K IY P ER", "keeper 1.0 M UW", "keepur 1.0 K IY P ER"]
    Path("lexiconp.txt").write_text("\n".join(lines))
    texts = [demo.FIRST_SENTENCE] * 3 + [demo.FIRST_SENTENCE.replace("keeper", "keepur")] * 2
    registry.write(build(texts), "lm.arpa", "lm")
    cli("transcribe", "a.wav", "-o", "run", "--dict", "lexiconp.txt", "--lm", "lm.arpa", "-j", 1)
    assert "keeper" in Path("run/pass2.txt").read_text()
    assert all("keepur" in Path(f"run/pass{n}.txt").read_text() for n in (3, 4, 5))


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("filter a.wav x.dic -o out.dic", "keeper K IY P ER9", "lacks the phones ER9"),
        ("learn a.wav x.dic -o out.dic", "keeper\tK IY P ER9", "x.dic:1: expected one word"),
        ("learn a.wav x.dic -o out.dic", "keeper K IY1 P ER0", "no phone 'IY1'"),
        ("learn a.wav x.dic -o out.dic", "keeper k iy p er", "no phone 'k'"),
        ("filter a.wav x.dic -o out.dic", "zoo keeper\tZ UW K IY P ER", "would lose the spaces"),
        ("learn a.wav x.dic -o out.dic", "\n", "holds no words"),
        ("learn a.wav x.dic -o out.dic", "zed Z EH D", "the corpus says none of its words"),
        ("learn a.wav x.dic -o a.txt", "keeper", "is also an input"),
        ("filter x.dic -o out.dic --method decoding", "zed Z EH D", "needs audio"),
        ("filter x.dic -o out.dic --with fr", "zed Z EH D\nzed Z IY", "not in the dictionary's"),
        ("probabilities a.wav -o out.dic", "", "holds no probabilities"),
    ],
)
def test_invalid_input_is_rejected(cli, arguments, content, message):
    Path("x.dic").write_text(content)
    assert message in cli("lexicon", *arguments.split(), *MODEL_OPTIONS, status=1).stderr
    assert not Path("out.dic").exists()
