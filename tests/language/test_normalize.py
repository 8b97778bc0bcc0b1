import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrbridge.core.errors import InputError
from asrbridge.formats import registry
from asrbridge.language.normalize import Normalizer
from asrbridge.language.rules import load_rules

NORMALIZER, FRENCH, ROMANIAN = map(Normalizer, ("en", "fr", "ro"))


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ('"Why?" she asked. He left—didn’t he?', "why she asked|he left didn't he"),
        ("Mr. and Mrs. J. R. Lee met Dr. No.", "mister and missus j r lee met doctor no"),
        ("St. Paul is on Baker St. now", "saint paul is on baker street now"),
        ("So did I. Then no. 7 came", "so did i|then number seven came"),
        ("In 1984, the 1980s", "in nineteen eighty four the nineteen eighties"),
        ("1,984 of 007", "one thousand nine hundred and eighty four of zero zero seven"),
        ("$1 or $0.50 or £2 million", "one dollar or fifty cents or two million pounds"),
        (
            "-3.25% on May 2, the 21st",
            "minus three point two five percent on may second the twenty first",
        ),
        ("3-4% in 2019–2020", "three to four percent in twenty nineteen to twenty twenty"),
        ("1/2 of US$5m at 5°C", "one half of five million dollars at five degrees celsius"),
        ("\x1b[32mit is\x1b[0m 5℃ at №", "it is five degrees c at no"),
        ("at 9:05 pm or 10:00", "at nine oh five p m or ten o'clock"),
        (
            "3/4/2020, 25/12/1999",
            "march fourth twenty twenty december twenty fifth nineteen ninety nine",
        ),
        (
            "on 2020-01-02 or Feb. 5 or 3 May",
            "on january second twenty twenty or february fifth or third of may",
        ),
        ("$3bn or €2m", "three billion dollars or two million euros"),
        ("1 km & 2kg", "one kilometer and two kilograms"),
        ("CHAPTER XIV. The book I read", "chapter fourteen|the book i read"),
        ("see www.example.org [3] <b>now</b>", "see now"),
        ("a well-known ﬁne café", "a well known fine café"),
        (
            "$29.4T, £2M, US$1.2tn or $10k",
            "twenty nine point four trillion dollars two million pounds "
            "one point two trillion dollars or ten thousand dollars",
        ),
        ("$2-3 million, $5-$10", "two to three million dollars five to ten dollars"),
        ("EUR 5m, 3.50€, 7 CHF", "five million euros three euros fifty cents seven swiss francs"),
        ("20-25 min, 1.5-2 kg", "twenty to twenty five minutes one point five to two kilograms"),
        ("1939-45, 9am-5pm", "nineteen thirty nine to forty five nine a m to five p m"),
        ("between 10-15", "between ten and fifteen"),
        ("won 3-2 on 9-11 in an F-16", "won three two on nine eleven in an f sixteen"),
        ("1500m, 1 m², 8GB", "one thousand five hundred meters one square meter eight gigabytes"),
        ("5m users, a 5-km run", "five million users a five kilometer run"),
        ("5G or 4K in flat 4B", "five g or four k in flat four b"),
        ("Henry VIII's son, King Zog I", "henry the eighth's son king zog the first"),
        (
            "I told Charles I knew Charles I of Spain",
            "i told charles i knew charles the first of spain",
        ),
        ("Henry V. He met Malcolm X", "henry the fifth|he met malcolm x"),
        ("MIX an IV in DC, size XL, Section C", "mix an iv in dc size xl section c"),
        ("Rocky IV, WWII, MMXX", "rocky four world war two twenty twenty"),
        ("show me flights\n\n<s> to boston </s>", "show me flights|to boston"),
    ],
)
def test_english_text_is_verbalized(written, spoken):
    assert NORMALIZER.sentences(written) == spoken.split("|")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (
            "« Qu’a-t-il dit ? » demanda-t-elle. Écoute-le !",
            "qu' a -t-il dit demanda -t-elle|écoute -le",
        ),
        ("L’œuvre d'aujourd'hui, qu' on aime", "l' oeuvre d' aujourd'hui qu' on aime"),
        ("Peut-être quelqu'un à Aix-en-Provence", "peut-être quelqu'un à aix en provence"),
        ("M. le maire, Mme Roy et le Dr Émile", "monsieur le maire madame roy et le docteur émile"),
        ("à 7h30, 21 h 05 ou 01:00", "à sept heures trente vingt et une heures cinq ou une heure"),
        ("12\u202f500 ou 2 000 000 €", "douze mille cinq cents ou deux millions d' euros"),
        ("en 1971 300 morts", "en mille neuf cent soixante et onze trois cents morts"),
        ("en 1914 m'a dit 2 m", "en mille neuf cent quatorze m' a dit deux mètres"),
        ("3,25 % ou -0,05", "trois virgule vingt cinq pour cent ou moins zéro virgule zéro cinq"),
        ("1 € et 12,50 €", "un euro et douze euros cinquante"),
        ("le 1er mai, la 1re et la 80e", "le premier mai la première et la quatre vingtième"),
        ("Ce XIXe siècle, Louis XIV", "ce dix neuvième siècle louis quatorze"),
        ("3 M€ en déc. 2020", "trois millions d' euros en décembre deux mille vingt"),
        ("2-3 Mds€ ou 1 M€", "deux à trois milliards d' euros ou un million d' euros"),
        ("Dr E\u0301mile, le 5 fe\u0301vr. 2020", "docteur émile le cinq février deux mille vingt"),
        ("le 01/05/2020", "le premier mai deux mille vingt"),
        ("le n° 5 à 90 km/h", "le numéro cinq à quatre vingt dix kilomètres heure"),
    ],
)
def test_french_tokenization_matches_sphinx_dictionary(written, spoken):
    assert FRENCH.sentences(written) == spoken.split("|")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (
            "Dl. Ştefan şi dna. Pop. S-a dus într-o zi.",
            "domnul ștefan și doamna pop|s-a dus într-o zi",
        ),
        ("pe 01.12.2018, la 10:30", "pe întâi decembrie două mii optsprezece la zece și treizeci"),
        ("al XIX-lea, a 2-a, a VIII-a", "al nouăsprezecelea a doua a opta"),
        ("1 km, 2 kg, 21 m", "un kilometru două kilograme douăzeci și unu de metri"),
        (
            "1.200 lei, 3,5% sau 19 €",
            "o mie două sute de lei trei virgulă cinci la sută sau nouăsprezece euro",
        ),
        ("Din sec. XIX, alin. (2)", "din secolul nouăsprezece alineatul doi"),
        ("ora 12:00, 21000 lei", "ora douăsprezece douăzeci și una de mii de lei"),
        ("Vezi art. 5 alin. 2", "vezi articolul cinci alineatul doi"),
    ],
)
def test_romanian_text_is_verbalized(written, spoken):
    assert ROMANIAN.sentences(written) == spoken.split("|")


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("de", "3,5 Mio. € in 2-3 h", "drei komma fünf millionen euro in zwei bis drei stunden"),
        ("pt-BR", "1.200 km ou 5%", "mil e duzentos quilômetros ou cinco por cento"),
        ("pl", "-3 km, 5 km", "minus trzy kilometry pięć kilometrów"),
        ("tr", "IRMAK 2", "ırmak iki"),
        ("ar", "٥ €", "خمسة يورو"),
        ("fr_BE", "M. Roy a 70 ans", "monsieur roy a septante ans"),
    ],
)
def test_other_languages_use_cldr(language, written, spoken):
    assert Normalizer(language).sentences(written) == [spoken]


def test_french_rule_words_are_in_sphinx_dictionary(data):
    entries = registry.read(data / "formats/sphinx/fr-ptm-8k/fr.dict", "dictionary").entries
    rules = load_rules("fr")
    words = [*rules.whole_words, *(f"{w}'" for w in rules.elisions)]
    words += [f"-{word}" for word in rules.enclitics]
    words += FRENCH.normalize(" ; ".join([*map(str, range(101)), *rules.abbreviations])).split()
    assert [word for word in words if word not in entries] == []


def test_wrapped_prose_is_joined_but_a_list_is_not():
    sentence = "The rain had stopped by the time that we came down to the harbour"
    wrapped = textwrap.fill(f"{sentence} again. " * 9, 60)
    assert NORMALIZER.sentences(wrapped) == [f"{sentence.lower()} again"] * 9
    assert NORMALIZER.sentences(f"{sentence}\n" * 9) == [sentence.lower()] * 9


@given(st.text(st.sampled_from("aA1٣0 \n.,:$-'’é%\x01\x03sth"), max_size=60) | st.text())
def test_output_has_no_digits_punctuation_or_markers(text):
    for sentence in NORMALIZER.sentences(text) + FRENCH.sentences(text) + ROMANIAN.sentences(text):
        assert sentence == " ".join(sentence.split()) != ""
        assert not set(sentence) & set("0123456789.,\x01\x02\x03")


def test_unknown_language_error_lists_choices():
    with pytest.raises(InputError, match="choose from en"):
        Normalizer("xx")
