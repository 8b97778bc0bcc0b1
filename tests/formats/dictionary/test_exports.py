from xml.etree import ElementTree

import pytest

import asrbridge
from asrbridge.core.errors import InputError, LossError
from asrbridge.core.lexicon import Lexicon, Pronunciation


def create_lexicon(**entries):
    return Lexicon(
        {w: tuple(Pronunciation(tuple(p.split())) for p in v) for w, v in entries.items()}
    )


def read_pls(tmp_path, body, alphabet="ipa"):
    path = tmp_path / "in.pls"
    path.write_text(f'<?xml version="1.0"?>\n<lexicon alphabet="{alphabet}">\n{body}</lexicon>')
    return asrbridge.read_lexicon(path)


@pytest.mark.parametrize(
    "pronunciations", [["R IY D", "R EH D"], ["t͡ʃ ˈaɪ ɑ̃"], ['"{ r\\ & <\\'], ["SIL"], ["é iang3"]]
)
def test_pls_round_trip_preserves_words_and_phones(tmp_path, pronunciations):
    lexicon = create_lexicon(**{"<a> & b": pronunciations})
    asrbridge.write_file(lexicon, tmp_path / "out.pls")
    assert ElementTree.parse(tmp_path / "out.pls").findtext("{*}lexeme/{*}grapheme") == "<a> & b"
    assert asrbridge.read_lexicon(tmp_path / "out.pls") == lexicon


def test_pls_reader_segments_phones_and_resolves_aliases(tmp_path, caplog):
    body = """
        <lexeme><grapheme>tea</grapheme><grapheme>tee</grapheme>
          <phoneme>teɪ</phoneme><phoneme prefer="true">ˈtiː.tʃə</phoneme></lexeme>
        <lexeme><grapheme>T</grapheme><alias>tea</alias></lexeme>
        <lexeme><grapheme>UN</grapheme><alias>United Nations</alias></lexeme>"""
    variants = ["ˈt iː tʃ ə", "t eɪ"]
    assert read_pls(tmp_path, body) == create_lexicon(tea=variants, tee=variants, T=variants[:1])
    assert "skipped the aliases of UN" in caplog.text


@pytest.mark.parametrize(
    "body", ["<lexeme><grapheme>a</grapheme></lexeme>", "<lexeme><phoneme/></lexeme>", "<lexeme>"]
)
def test_pls_errors_give_line(tmp_path, body):
    with pytest.raises(InputError, match=r"in\.pls.*3"):
        read_pls(tmp_path, body)


def test_pls_refuses_to_drop_probabilities(tmp_path):
    with pytest.raises(LossError):
        asrbridge.write_file(Lexicon({"a": (Pronunciation(("AH",), 0.5),)}), tmp_path / "out.pls")


def test_mfa_round_trip_preserves_every_column(data, tmp_path):
    source = data / "formats/kaldi/mfa-lda-sat/english_us_mfa_reduced.dict"
    asrbridge.write_file(asrbridge.read_lexicon(source), tmp_path / "out.dict", "mfa")
    lines = (tmp_path / "out.dict").read_text().splitlines()
    assert sorted(lines) == sorted(source.read_text().splitlines())


def test_dict_directory_follows_kaldi_rules(tmp_path):
    variants = [("AH0 B", 4.0, (0.25, 1.5, 0.0)), ("AH1 B", 0.0, ()), ("AH0 B", 1.0, ())]
    entries = {
        "<s>": (Pronunciation(("SIL",)),),
        "[noise]": (Pronunciation(("+NSN+",)),),
        "ab": tuple(Pronunciation(tuple(p.split()), x, None, s) for p, x, s in variants),
    }
    asrbridge.write_file(Lexicon(entries), tmp_path / "dict", "kaldi-dict")
    files = {path.name: path.read_text() for path in (tmp_path / "dict").glob("*.txt")}
    assert files["lexicon.txt"] == "[noise] +NSN+\nab AH0 B\nab AH1 B\n<unk> SPN\n"
    assert files["lexiconp_silprob.txt"].splitlines()[1:3] == [
        "ab 1.0 0.25 1.5 0.001 AH0 B",
        "ab 1.0e-10 0.25 1.0 1.0 AH1 B",
    ]
    assert files["silence_phones.txt"] == "SIL\n+NSN+\nSPN\n"
    assert files["nonsilence_phones.txt"] == "AH0 AH1\nB\n"
    assert files["extra_questions.txt"] == "SIL +NSN+ SPN\nAH0\nAH1\nB\n"
    assert asrbridge.read_lexicon(tmp_path / "dict")["ab"][0].silence == (0.25, 1.5, 0.001)

    asrbridge.write_file(create_lexicon(a=["ey"]), tmp_path / "dict", "kaldi-dict")
    assert asrbridge.read_lexicon(tmp_path / "dict").entries.keys() == {"a", "<unk>"}


def test_dict_directory_refuses_reserved_phones(tmp_path):
    with pytest.raises(InputError, match="Kaldi reserves the phone names #1"):
        asrbridge.write_file(create_lexicon(a=["a #1"]), tmp_path / "dict", "kaldi-dict")
