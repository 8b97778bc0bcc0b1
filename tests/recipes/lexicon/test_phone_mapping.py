from importlib.util import find_spec

import pytest

import asrbridge
from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.phone_sets import ARPABET


def map_text(text, *arguments, **options):
    lexicon = Lexicon({"w": (Pronunciation(tuple(text.split())),)})
    return " ".join(asrbridge.map_phones(lexicon, *arguments, **options).lexicon["w"][0].phones)


@pytest.mark.parametrize(
    "texts",
    [
        ("AH0 B AH1 V ER0 CH AY2 R", "ə b ˈʌ v ɚ tʃ ˌaɪ ɹ", '@ b "V v @` tS %aI r\\'),
        ("TH ER NG AH", "θ ɝ ŋ ʌ", "T 3` N V"),
    ],
)
def test_phone_sets_convert_in_every_direction(texts):
    for source in texts:
        assert tuple(map_text(source, name) for name in ("arpabet", "ipa", "x-sampa")) == texts


def test_stress_moves_to_vowel_or_is_removed():
    assert map_text("təˈmeɪ.toʊ", "arpabet") == "T AH0 M EY1 T OW0"
    assert map_text("ˈ b ɪ t", "arpabet", stress=False) == "B IH T"
    assert map_text("B IH1 T AH0", stress=False) == "B IH T AH"
    assert map_text("B IH T", phones=["b", "ih0", "ih1", "t", "sil"]) == "b ih1 t"


def test_approximations_are_listed_and_equal_variants_merge():
    variants = Pronunciation(("ʁ", "ɔ̃"), 0.2), Pronunciation(("r", "ɔ̃"), 0.8)
    result = asrbridge.map_phones(Lexicon({"rond": variants}), phones=ARPABET)
    assert result.lexicon["rond"] == (Pronunciation(("R", "AO", "N"), 0.8),)
    assert result.approximations[0] == ("ɔ̃", ("AO", "N"), 2, "rond")


def test_articulatory_features_select_nearest_phone(skip_missing):
    if not find_spec("panphon"):
        skip_missing("panphon")
    assert map_text("q ʂ ɳ β", phones=ARPABET) == "K SH N V"


def test_table_takes_precedence(tmp_path):
    (tmp_path / "table").write_text("## A comment\nʁ\tHH R\nə\n")
    assert map_text("ʁ ə i", phones=ARPABET, table=tmp_path / "table") == "HH R IY"
    assert map_text("ʁ ə i", table=tmp_path / "table") == "HH R i"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_set": "sampa"}, "must be one of"),
        ({"phones": ["P1", "P2"]}, "cannot detect the model's phone set"),
        ({"phones": ARPABET, "table": {"ʁ": "RR"}}, "phones that the target lacks"),
        ({"table": {"x": "y"}}, "none of the dictionary's phones"),
        ({"source_set": "arpabet", "target_set": "ipa"}, "in 'w': 'ʁ' is not a phone of arpabet"),
    ],
)
def test_invalid_arguments_are_reported(options, message):
    with pytest.raises(InputError, match=message):
        map_text("ʁ i", **options)


def test_french_rules_map_onto_sphinx_model(cli, data, tmp_path):
    words, ipa, output = tmp_path / "words.txt", tmp_path / "ipa.tsv", tmp_path / "out.dic"
    words.write_text("agneau\nchanson\nhuit\n")
    cli("g2p", "apply", "fr", words, "-o", ipa)
    cli("lexicon", "map", ipa, "-o", output, "--model", data / "formats/sphinx/fr-ptm-8k")
    assert output.read_text() == "agneau aa gn au\nchanson ch an ss on\nhuit uy ii\n"
