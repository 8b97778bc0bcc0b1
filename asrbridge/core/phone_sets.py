"""The standard phone sets, and their symbols in the International Phonetic Alphabet (IPA)."""

import re
import unicodedata
from collections.abc import Collection

PHONE_SETS = ("arpabet", "ipa", "x-sampa", "sphinx-fr")
PRIMARY_STRESS, SECONDARY_STRESS = STRESS_MARKS = "ˈ", "ˌ"
VOWELS = "iyɨʉɯuɪʏʊeøɘɵɤoəɚɛœɜɝɞʌɔæɐaɶɑɒᵻ"


def _parse_pairs(text: str) -> dict[str, str]:
    fields = text.split()
    return dict(zip(fields[::2], fields[1::2], strict=True))


ARPABET = _parse_pairs("""
    AA ɑ  AE æ  AH ʌ  AO ɔ  AW aʊ  AY aɪ  EH ɛ  ER ɝ  EY eɪ  IH ɪ  IY i  OW oʊ  OY ɔɪ  UH ʊ  UW u
    B b  CH tʃ  D d  DH ð  F f  G ɡ  HH h  JH dʒ  K k  L l  M m  N n  NG ŋ  P p  R ɹ  S s  SH ʃ
    T t  TH θ  V v  W w  Y j  Z z  ZH ʒ
""")
"""The 39 phones of CMUdict."""
_EXTENDED_ARPABET = ARPABET | _parse_pairs(
    "AX ə  AXR ɚ  IX ɨ  UX ʉ  DX ɾ  NX ɾ̃  EL l̩  EM m̩  EN n̩  Q ʔ  WH ʍ  HV ɦ  OH ɒ  AH0 ə  ER0 ɚ"
)
SPHINX_FRENCH = _parse_pairs("""
    aa a  ai ɛ  an ɑ̃  au o  bb b  ch ʃ  dd d  ee ə  ei e  eu ø  ff f  gg ɡ  gn ɲ  ii i  in ɛ̃  jj ʒ
    kk k  ll l  mm m  nn n  oe œ  on ɔ̃  oo ɔ  ou u  pp p  rr ʁ  ss s  tt t  un œ̃  uu y  uy ɥ  vv v
    ww w  yy j  zz z
""")
"""The phones of CMU Sphinx's French models."""
_XSAMPA = {letter: letter for letter in "abcdefhijklmnopqrstuvwxyz."} | _parse_pairs(r"""
    g ɡ  A ɑ  B β  C ç  D ð  E ɛ  F ɱ  G ɣ  H ɥ  I ɪ  J ɲ  K ɬ  L ʎ  M ɯ  N ŋ  O ɔ  P ʋ  Q ɒ  R ʁ
    S ʃ  T θ  U ʊ  V ʌ  W ʍ  X χ  Y ʏ  Z ʒ  @ ə  { æ  } ʉ  1 ɨ  2 ø  3 ɜ  4 ɾ  5 ɫ  6 ɐ  7 ɤ  8 ɵ
    9 œ  & ɶ  ? ʔ  @` ɚ  3` ɝ  d` ɖ  l` ɭ  n` ɳ  r` ɽ  s` ʂ  t` ʈ  z` ʐ  r\` ɻ  h\ ɦ  j\ ʝ  l\ ɺ
    p\ ɸ  r\ ɹ  s\ ɕ  v\ ʋ  x\ ɧ  z\ ʑ  B\ ʙ  G\ ɢ  H\ ʜ  I\ ᵻ  J\ ɟ  K\ ɮ  L\ ʟ  M\ ɰ  N\ ɴ  O\ ʘ
    R\ ʀ  X\ ħ  @\ ɘ  3\ ɞ  ?\ ʕ  <\ ʢ  >\ ʡ  !\ ǃ  |\ ǀ  |\|\ ǁ  =\ ǂ  b_< ɓ  d_< ɗ  g_< ɠ  J\_< ʄ
    G\_< ʛ  " ˈ  % ˌ  : ː  :\ ˑ  -\ ‿  ` ˞  _j ʲ  ' ʲ  _h ʰ  _w ʷ  _G ˠ  _?\ ˤ  _n ⁿ  _l ˡ  _> ʼ
    ~ ̃  _~ ̃  = ̩  _= ̩  _^ ̯  _0 ̥  _v ̬  _d ̪  _t ̤  _k ̰  _} ̚  _" ̈  _+ ̟  _- ̠  _r ̝  _o ̞  _X ̆  _a ̺  _m ̻
    _T ˥  _H ˦  _M ˧  _L ˨  _B ˩  _ ͡
""")
_XSAMPA_SYMBOL = re.compile("|".join(map(re.escape, sorted(_XSAMPA, key=len, reverse=True))))
_IPA_TO_XSAMPA = {ipa: symbol for symbol, ipa in reversed(_XSAMPA.items())}
_IPA_SPELLINGS = str.maketrans(
    {"g": "ɡ", ":": "ː", "'": "ˈ", "ʧ": "t͡ʃ", "ʤ": "d͡ʒ", "ʦ": "t͡s", "ʣ": "d͡z", "͜": "͡"}
)
_MODIFIERS = "[\u02b0-\u02c7\u02d0-\u0360ⁿ]*"
_SEGMENT = re.compile(
    rf"[ˈˌ]?(?:[aeɔ]ɪ|[aoə]ʊ|tʃ|dʒ|[^\W\d_ˈˌ]){_MODIFIERS}(?:͡.{_MODIFIERS})?|[^\s./\[\]‿]"
)
_NON_SPEECH = re.compile(
    r"(?i:sil\w?|spn?|nsn|pau|lau|noise|laugh|oov|unk)|[+<\[_].+[+>\]_]|#\d*|<eps>"
)


def is_non_speech(phone: str) -> bool:
    """Return whether `phone` is a usual name for silence, noise or a disambiguation symbol."""
    return _NON_SPEECH.fullmatch(phone) is not None


def split_ipa(text: str) -> list[str]:
    """Split a transcription into phones, each with its diacritics and any preceding stress mark.

    >>> split_ipa("/təˈmeɪ.toʊ/")
    ['t', 'ə', 'ˈm', 'eɪ', 't', 'oʊ']
    """
    return _SEGMENT.findall(text)


def to_ipa(phone: str, phone_set: str) -> str | None:
    """Return `phone` in IPA, with any stress mark first, or None if `phone_set` lacks it."""
    if phone_set == "sphinx-fr":
        return SPHINX_FRENCH.get(phone.lower())
    if phone_set == "arpabet":
        name = phone.upper()
        stress = {"1": PRIMARY_STRESS, "2": SECONDARY_STRESS}.get(name[-1], "")
        ipa = _EXTENDED_ARPABET.get(name) or _EXTENDED_ARPABET.get(re.sub("[012]$", "", name))
        return ipa and stress + ipa
    if phone_set == "x-sampa":
        symbols = _XSAMPA_SYMBOL.findall(phone)
        return "".join(map(_XSAMPA.__getitem__, symbols)) if "".join(symbols) == phone else None
    ipa = unicodedata.normalize("NFD", phone).translate(_IPA_SPELLINGS).replace("c\u0327", "ç")
    return None if re.search(r"[A-Z\d_@]", ipa) else ipa


def to_xsampa(ipa: str) -> str | None:
    """Return `ipa` in X-SAMPA, or None if one of its characters has no X-SAMPA symbol."""
    symbols = [_IPA_TO_XSAMPA.get(character, "") for character in ipa.replace("͡", "")]
    return "".join(symbols) if all(symbols) else None


def detect_phone_set(phones: Collection[str]) -> str | None:
    """Return the member of `PHONE_SETS` that has four fifths of `phones`, or None."""
    speech_phones = [phone for phone in phones if not is_non_speech(phone)]
    has_digraphs = any(re.fullmatch("[a-z]{2}[012]?|[A-Z]{2}[012]?", p) for p in speech_phones)
    candidates = ["arpabet", "sphinx-fr"] if has_digraphs else []
    if not all(map(str.isascii, speech_phones)):
        candidates = ["ipa"]
    elif all(re.fullmatch("[a-z]+", phone) for phone in speech_phones):
        candidates += ["ipa"] * (2 * sum(len(p) == 1 for p in speech_phones) > len(speech_phones))
    elif not any(re.fullmatch("[A-Z]{2,}[012]?|[A-Za-z]+[0-3]", phone) for phone in speech_phones):
        candidates += ["x-sampa"]
    for phone_set in candidates:
        if 5 * sum(bool(to_ipa(p, phone_set)) for p in speech_phones) >= 4 * len(speech_phones):
            return phone_set
    return None
