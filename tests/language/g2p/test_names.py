import unicodedata

import pytest

from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.formats.g2p.rules import read_g2p_rules
from asrbridge.formats.sphinx.dictionary import read_sphinx_dictionary
from asrbridge.language.g2p.guessing import guess, train
from asrbridge.recipes.resources.g2p import read_g2p
from asrbridge.recipes.resources.vocabulary import find_spelling
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path


@pytest.fixture(scope="module")
def english_model():
    entries = read_sphinx_dictionary(get_bundled_model_path("cmudict-en-us.dict")).entries
    words = [word for word in entries if word.isalpha()][::8]
    return train(Lexicon({word: entries[word] for word in words}), order=4, epochs=0)


def predict_best(model, words):
    lexicon = guess([model], words).lexicon
    return {word: " ".join(lexicon[word][0].phones) for word in words}


def test_acronyms_digits_and_symbols_are_read(english_model):
    expected = {
        "NHS": "EH N EY CH EH S",
        "nhs": "EH N EY CH EH S",
        "FBI": "EH F B IY AY",
        "U.K.": "Y UW K EY",
        "CDs": "S IY D IY Z",
        "R2D2": "AA R T UW D IY T UW",
        "AT&T": "EY T IY AH N D T IY",
        "mp3": "EH M P IY TH R IY",
        "C++": "S IY P L AH S P L AH S",
        "A101": "EY W AH N OW W AH N",
        "ChatGPT": "CH AE T JH IY P IY T IY",
    }
    assert predict_best(english_model, list(expected)) == expected


def test_pronounceable_acronyms_are_words(english_model):
    words = ["NASA", "NATO", "UNESCO", "RAM", "THE"]
    as_words = predict_best(english_model, [word.lower() for word in words])
    assert list(predict_best(english_model, words).values()) == list(as_words.values())


def test_capitals_mark_no_acronym_in_uppercase_list(english_model):
    words = ["ODA", *(f"{letter}ANDING" for letter in "BCDFGHLMPS")]
    assert predict_best(english_model, words[:1])["ODA"] == "OW D IY EY"
    assert predict_best(english_model, words)["ODA"] == predict_best(english_model, ["oda"])["oda"]


def test_rules_use_letter_names_of_their_language():
    expected = {"TGV": "t e ʒ e v e", "M6": "ɛ m s i s", "l'": "l", "y": "i"}
    assert predict_best(read_g2p("fr"), list(expected)) == expected
    assert predict_best(read_g2p("ro"), ["B1"]) == {"B1": "b e u n u"}


def test_canonically_equivalent_letters_are_known(tmp_path):
    model = train(Lexicon({"ẹ̀": (Pronunciation(("E", "L")),), "ó": (Pronunciation(("O",)),)}))
    result = guess([model], ["o\u0301", "e\u0300\u0323"])
    assert (result.failures, result.replaced) == ({}, {})

    (tmp_path / "a.rules").write_text(unicodedata.normalize("NFD", "é -> e\nê -> E\n\u0323 -> T\n"))
    result = guess([read_g2p_rules(tmp_path / "a.rules")], ["éệ"])
    assert (result.lexicon["éệ"][0].phones, result.replaced) == (("e", "E", "T"), {})
    assert find_spelling("Cafe\u0301", {"café"}) == "café"
