"""The W3C Pronunciation Lexicon Specification (PLS) 1.0."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from asrbridge.core import phone_sets
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import write_lines
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.formats.common.xml import XML_CONTROL_CHARACTER, XmlParser, read_xml_text
from asrbridge.formats.dictionary import pronunciations

_NAMESPACE = "http://www.w3.org/2005/01/pronunciation-lexicon"
_ALPHABETS = {"ipa": "ipa", "x-sampa": "x-sampa", "arpabet": "x-arpabet"}
_LANGUAGES = {"arpabet": "en-US", "sphinx-fr": "fr"}
_MAX_SEGMENTS_PER_PHONE = 2
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Lexeme:
    graphemes: list[str] = field(default_factory=list)
    phonemes: list[tuple[str, str]] = field(default_factory=list)
    """The alphabet and text of each pronunciation, with the preferred ones first."""
    aliases: list[str] = field(default_factory=list)


class _PlsParser(XmlParser):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "PLS")
        self.lexemes: list[_Lexeme] = []
        self._elements: list[tuple[str, dict[str, str]]] = []
        self._texts: list[str] = []
        self._parser.StartElementHandler = self._start_element
        self._parser.EndElementHandler = self._end_element
        self._parser.CharacterDataHandler = self._texts.append

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        if not self._elements and name != "lexicon":
            raise self._create_error(f"expected the root element <lexicon>, got <{tag[:40]}>")
        self._elements.append((name, attributes))
        self._texts.clear()
        if name == "lexeme":
            self.lexemes.append(_Lexeme())

    def _end_element(self, tag: str) -> None:
        name, attributes = self._elements.pop()
        if name == "lexeme":
            lexeme = self.lexemes[-1]
            if not (lexeme.graphemes and (lexeme.phonemes or lexeme.aliases)):
                raise self._create_error("a <lexeme> needs a <grapheme> and a <phoneme>")
        if name not in ("grapheme", "phoneme", "alias") or self._elements[-1][0] != "lexeme":
            return
        lexeme, text = self.lexemes[-1], " ".join("".join(self._texts).split())
        if not text.strip("./[]‿ " if name == "phoneme" else ""):
            raise self._create_error(f"<{name}> is empty")
        if name == "phoneme":
            alphabet = (self._elements[0][1] | attributes).get("alphabet", "ipa").lower()
            index = 0 if attributes.get("prefer") == "true" else len(lexeme.phonemes)
            lexeme.phonemes.insert(index, (alphabet, text))
        else:
            (lexeme.graphemes if name == "grapheme" else lexeme.aliases).append(text)


def read_pls(path: Path, *, encoding: str = "utf-8") -> Lexicon:
    """Read each grapheme as a word. An alias gets the pronunciation of its words, if all exist."""
    parser = _PlsParser(path)
    parser.feed(read_xml_text(path, encoding))
    phonemes = [phoneme for lexeme in parser.lexemes for phoneme in lexeme.phonemes]
    fields = {(alphabet, phone) for alphabet, text in phonemes for phone in text.split()}
    unsegmented_alphabets = {
        alphabet for alphabet, text in fields if _is_unsegmented(text, alphabet)
    }
    if not any(" " in text for _, text in phonemes):
        unsegmented_alphabets = {alphabet for alphabet, _ in fields}
    entries = [
        (word, _split_phones(text, alphabet if alphabet in unsegmented_alphabets else ""))
        for lexeme in parser.lexemes
        for word in lexeme.graphemes
        for alphabet, text in lexeme.phonemes
    ]
    first_phones, unresolved = dict(reversed(entries)), []
    for lexeme in parser.lexemes:
        for words in map(str.split, lexeme.aliases):
            if all(word in first_phones for word in words):
                phones = tuple(phone for word in words for phone in first_phones[word])
                entries += [(word, phones) for word in lexeme.graphemes]
            else:
                unresolved += lexeme.graphemes
    if unresolved:
        message = "%s: skipped the aliases of %s, whose words have no <phoneme> in the file"
        _log.warning(message, path, format_truncated_list(unresolved))
    return pronunciations.build_lexicon(((word, Pronunciation(p)) for word, p in entries), path)


def _is_unsegmented(text: str, alphabet: str) -> bool:
    return len(_split_phones(text, alphabet)) > _MAX_SEGMENTS_PER_PHONE


def _split_phones(text: str, alphabet: str) -> tuple[str, ...]:
    if phone_sets.is_non_speech(text):
        return (text,)
    if alphabet == "ipa":
        return tuple(phone_sets.split_ipa(text))
    if alphabet == "x-sampa" and (ipa := phone_sets.to_ipa(text.replace(" ", "."), alphabet)):
        return tuple(filter(None, map(phone_sets.to_xsampa, phone_sets.split_ipa(ipa))))
    return tuple(text.split())


def write_pls(lexicon: Lexicon, path: Path, *, allow_lossy: bool = False) -> None:
    """Write a lexeme per word, with spaces between phones. The phone set gives the alphabet."""
    pronunciations.check_unsupported_fields(lexicon, allow_lossy)
    for text in (*lexicon.entries, *lexicon.phones):
        if XML_CONTROL_CHARACTER.search(text):
            raise InputError(f"{text[:80]!r} has a control character, which XML forbids", path)
    write_lines(path, _format_lexicon(lexicon))


def _format_lexicon(lexicon: Lexicon) -> Iterator[str]:
    phone_set = phone_sets.detect_phone_set(lexicon.phones) or ""
    alphabet = _ALPHABETS.get(phone_set, "x-asrbridge")
    is_segmented = any(len(v.phones) > 1 for _, v in pronunciations.iterate_pronunciations(lexicon))
    if is_segmented and any(_is_unsegmented(phone, alphabet) for phone in lexicon.phones):
        alphabet = "x-asrbridge"  # Otherwise the reader would split these phones.
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield (
        f'<lexicon version="1.0" xmlns="{_NAMESPACE}" alphabet={quoteattr(alphabet)} '
        f'xml:lang="{_LANGUAGES.get(phone_set, "und")}">'
    )
    for word, variants in lexicon.entries.items():
        if texts := [escape(" ".join(v.phones)) for v in variants if v.phones]:
            yield f"  <lexeme>\n    <grapheme>{escape(word)}</grapheme>"
            yield from (f"    <phoneme>{text}</phoneme>" for text in texts)
            yield "  </lexeme>"
    yield "</lexicon>"
