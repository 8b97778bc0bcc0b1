import math

import pytest

from asrbridge.core.errors import InputError
from asrbridge.core.files import write_lines
from asrbridge.formats.text import ppdb
from asrbridge.recipes.paraphrases import paraphrase


def paraphrase_with_table(tmp_path, message, *entries, **limits):
    write_lines(tmp_path / "own.ppdb", entries)
    return paraphrase([message], [tmp_path / "own.ppdb"], **limits)[0]


def test_paraphrase_preserves_case_and_punctuation_and_adjusts_article():
    messages = [
        "Please shut the door!",
        "PLEASE CLOSE THE GATE",
        "I made a mistake.",
        "Platform 4.",
    ]
    door, gate, error, platform = paraphrase(messages)
    assert "Please close the door!" in door and "PLEASE SHUT THE GATE" in gate
    assert "I made an error." in error
    assert platform == []


@pytest.mark.parametrize(
    ("message", "entry"),
    [
        ("We never close.", "[RB] ||| never ||| always"),
        ("We often close.", "[RB] ||| often ||| never"),
        ("We often close.", "[RB] ||| often ||| twice"),
        ("Take the first door.", "[JJ] ||| first ||| last"),
        ("Use the right door.", "[JJ] ||| right ||| correct"),
        ("Use the correct door.", "[JJ] ||| correct ||| right"),
        ("Go to gate 4.", "[CD] ||| 4 ||| 5"),
        ("Ask for Mr Brown.", "[NN] ||| brown ||| black"),
        ("We stop at Green Park.", "[NN] ||| park ||| garden"),
        ("Do not run.", "[S] ||| do not run ||| do run"),
    ],
)
def test_negations_numbers_and_names_are_never_replaced(tmp_path, message, entry):
    assert paraphrase_with_table(tmp_path, message, entry) == []


def test_entry_label_must_match_phrase_type(tmp_path):
    entries = "[VB] ||| book ||| reserve", "[NN] ||| book ||| novel"
    assert paraphrase_with_table(tmp_path, "Please book a table.", *entries) == [
        "Please reserve a table."
    ]
    assert paraphrase_with_table(tmp_path, "I read the book.", *entries) == ["I read the novel."]


def test_language_model_rejects_substitution_in_idiom(tmp_path):
    entry = "[JJ] ||| high ||| tall"
    assert paraphrase_with_table(tmp_path, "She is in high school.", entry) == []
    assert paraphrase_with_table(tmp_path, "It is a high building.", entry) == [
        "It is a tall building."
    ]


def test_changes_combine_up_to_the_limit(tmp_path):
    case = "The big shop is shut.", "[JJ] ||| big ||| large", "[VBN] ||| shut ||| closed"
    assert len(paraphrase_with_table(tmp_path, *case)) == 2
    assert len(paraphrase_with_table(tmp_path, *case, max_count=1)) == 1
    assert "The large shop is closed." in paraphrase_with_table(tmp_path, *case, changes=2)


def test_both_versions_of_ppdb_are_read(tmp_path):
    lines = [
        "[NN] ||| Car ||| automobile ||| Abstract=0 p(e|f)=1.5 p(f|e)=9 ||| 0-0",
        "[NN] ||| car ||| auto ||| PPDB2.0Score=4 -logp(e2|e1)=2 ||| 0-0 ||| Equivalence",
        "[NN] ||| car ||| bus ||| -logp(e2|e1)=3 ||| 0-0 ||| Exclusion",
        "[NP] ||| the [NN,1] ||| a [NN,1] ||| p(e|f)=1 ||| 0-0",
    ]
    write_lines(tmp_path / "table.gz", lines)
    table = ppdb.read_ppdb(tmp_path / "table.gz")
    actual = {
        p: [(*o.words, -math.log(o.probability)) for o in options] for p, options in table.items()
    }
    assert actual == {("car",): [("automobile", pytest.approx(1.5)), ("auto", pytest.approx(2))]}
    ppdb.write_ppdb(table, tmp_path / "again")
    assert ppdb.read_ppdb(tmp_path / "again") == table


@pytest.mark.parametrize("line", ["car auto", "[NN] ||| car ||| ", "[NN] ||| a ||| b ||| p(e|f)=x"])
def test_malformed_entry_error_has_line_number(tmp_path, line):
    write_lines(tmp_path / "table", ["[NN] ||| car ||| auto", line])
    with pytest.raises(InputError, match="table:2"):
        ppdb.read_ppdb(tmp_path / "table")


def test_words_with_same_translation_become_paraphrases(cli, tmp_path):
    nouns = {"shop": "magasin", "store": "magasin", "house": "maison", "garden": "jardin"}
    verbs = {"like": "aimons", "see": "voyons", "want": "voulons", "need": "exigeons"}
    pairs = [
        f"We {verb} {article} {noun}.\tNous {verbs[verb]} {french_article} {nouns[noun]}."
        for verb in verbs
        for noun in nouns
        for article, french_article in (("the", "le"), ("a", "un"))
    ]
    write_lines(tmp_path / "en-fr.tsv", pairs)
    cli("train", "paraphrases", tmp_path / "en-fr.tsv", "-o", tmp_path / "own.ppdb")
    words = {
        p: options[0] for p, options in ppdb.read_ppdb(tmp_path / "own.ppdb").items() if len(p) == 1
    }
    assert {p: o.words for p, o in words.items()} == {("shop",): ("store",), ("store",): ("shop",)}
    assert words["shop",].probability == pytest.approx(0.5, abs=0.01)
