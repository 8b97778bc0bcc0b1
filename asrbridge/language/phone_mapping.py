"""Convert pronunciations between phone sets, or onto the phones of a model, through IPA."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from asrbridge.core import phone_sets
from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.models.g2p import Phones
from asrbridge.core.phone_sets import PRIMARY_STRESS, SECONDARY_STRESS, VOWELS

_STRESS_DIGITS = {PRIMARY_STRESS: "1", SECONDARY_STRESS: "2", "": "0"}
_DEFAULT_INVENTORIES = {"arpabet": phone_sets.ARPABET, "sphinx-fr": phone_sets.SPHINX_FRENCH}
_EQUIVALENTS = ("aɪ aj", "aʊ aw", "eɪ ej", "ɔɪ ɔj", "oʊ ow əʊ əw", "ɝ ɚ ɜ˞ ə˞ ɜːr")
"""Different notations for one phone."""
_SUBSTITUTIONS = """
    r ɹ ʁ ɾ; ʁ ʀ r ɹ ɾ; ʀ ʁ r ɹ; ɹ r ʁ ɾ; ɾ r d; ɫ l; ʎ l+j; ɲ n+j; ŋ n+ɡ; ɥ w; x h k; χ x h k
    ç h; ɦ h; ʍ w; c k; ɟ ɡ; θ s; ð z; a ɑ; ɑ a; ɐ ʌ ə a; æ a; ɒ ɑ ɔ; e eɪ ej ɛ; o oʊ ow ɔ; ɔ o ɒ
    ɛ e; ɪ i; ʊ u; u ʉ; ʉ u; y u; ɨ ɪ ə; ᵻ ɪ; ə ʌ ɐ; ʌ ɐ ə; ø œ ʊ; œ ø ʌ; ɜ ɝ œ; ɝ ɜ œ+ɹ; ɚ ə+ɹ
    eɪ e; oʊ o; aɪ a+j; aʊ a+w; ɔɪ ɔ+j; e̯ j; i̯ j; ɪ̯ j; o̯ w; u̯ w; ʊ̯ w; ɛ̃ æ+n; l̩ ə+l; m̩ ə+m; n̩ ə+n
    ɫ̩ ə+l; ʔ t; ʋ v; ħ h; ʕ h; ɯ u; tɕ tʃ; dʑ dʒ; tʂ tʃ; dʐ dʒ; ɔʏ ɔɪ ɔj
"""
"""Each phone, and then its usual replacements in loanwords. Articulatory features alone would
replace a uvular `r` by a fricative, for example."""
_SUBSTITUTES = {
    phone: substitutes
    for phone, *substitutes in map(str.split, re.split("[;\n]", _SUBSTITUTIONS.strip()))
}


class Approximation(NamedTuple):
    phone: str
    replacement: Phones
    occurrence_count: int
    example: str
    """The first word that has `phone`."""


@dataclass(frozen=True, slots=True)
class MappedLexicon:
    lexicon: Lexicon
    approximations: tuple[Approximation, ...]
    """The phones that have no exact equivalent in the target, most frequent first."""


class Inventory:
    """The phones of a target, indexed by IPA. If `phones` is None, it has all of `phone_set`."""

    def __init__(self, phone_set: str, phones: Collection[str] | None = None) -> None:
        self._phone_set, self._has_fixed_phones = phone_set, phones is not None
        self._symbols: dict[str, dict[str, str]] = {}
        if phones is None:
            phones = _DEFAULT_INVENTORIES.get(phone_set, ())
        for phone in sorted(phones):
            if not phone_sets.is_non_speech(phone) and (ipa := phone_sets.to_ipa(phone, phone_set)):
                stress, segment = _split_stress(ipa)
                self._symbols.setdefault(segment.replace("͡", ""), {}).setdefault(stress, phone)
        if phone_set == "arpabet":  # AH is also schwa, and stress selects between AH0 and AH1.
            for full, reduced in ("ʌə", "ɝɚ"):
                symbols = self._symbols.get(reduced, {}) | self._symbols.get(full, {})
                if symbols:
                    self._symbols[full] = symbols
                    self._symbols[reduced] = symbols | self._symbols.get(reduced, {})

    def convert(self, segments: Iterable[str]) -> Phones:
        """Convert IPA phones without articulatory features. Return () if one has no substitute."""
        symbols: list[str] = []
        for stress, segment in map(_split_stress, segments):
            if not (match := self.find_segments(segment)):
                return ()
            symbols += [self.get_symbol(part, stress) for part in match[0]]
        return tuple(symbols)

    def find_segments(self, segment: str) -> tuple[list[str], bool] | None:
        """Return the segments that conventionally replace `segment`, and whether they are exact."""
        if not self._symbols and not self._has_fixed_phones:
            is_known = self._phone_set == "ipa" or phone_sets.to_xsampa(segment)
            return ([segment], True) if is_known else None
        segment = segment.replace("͡", "")
        notations = next((e.split() for e in _EQUIVALENTS if segment in e.split()), [])
        for candidate in (segment, *notations):
            if candidate in self._symbols:
                return [candidate], True
        substitutes = self._find_substitutes(notations[0] if notations else segment, ())
        return (substitutes, False) if substitutes else None

    def _find_substitutes(self, segment: str, visited: tuple[str, ...]) -> list[str] | None:
        if segment in self._symbols:
            return [segment]
        if segment in visited:
            return None
        candidates = [c.split("+") for c in (f"{segment}ː", *_SUBSTITUTES.get(segment, ()))]
        for parts in candidates:
            if all(part in self._symbols for part in parts):
                return parts
        for parts in (*_simplify_segment(segment), *candidates[1:]):
            results = [self._find_substitutes(part, (*visited, segment)) for part in parts]
            if all(results):
                return [part for result in results for part in result or ()]
        return None

    def find_nearest_segments(self, segment: str) -> list[str] | None:
        """Return the nearest phone to each letter of `segment`, by weighted PanPhon features."""
        table = _load_feature_table(segment)
        vectors = {s: table.word_to_vector_list(s, numeric=True) for s in self._symbols}
        candidates = {s: vector[0] for s, vector in vectors.items() if len(vector) == 1}
        if not candidates:
            return None

        def compute_distance(source: list[int], target: list[int]) -> float:
            return sum(w * abs(a - b) for w, a, b in zip(table.weights, source, target))  # noqa: B905

        return [
            min(candidates, key=lambda s: (compute_distance(source, candidates[s]), len(s)))
            for source in table.word_to_vector_list(segment, numeric=True)
        ] or None

    def get_symbol(self, segment: str, stress: str | None) -> str:
        """Return the target's symbol for `segment`. `stress` is None if it is unknown."""
        if not (symbols := self._symbols.get(segment)):
            ipa = (stress or "") + segment
            return ipa if self._phone_set == "ipa" else phone_sets.to_xsampa(ipa) or ipa
        if not self._has_fixed_phones:
            has_digit = self._phone_set == "arpabet" and stress is not None and segment[0] in VOWELS
            return symbols[""] + (_STRESS_DIGITS[stress or ""] if has_digit else "")
        if stress is None:
            stress = "" if segment in "əɚ" or self._phone_set != "arpabet" else PRIMARY_STRESS
        return symbols.get(stress) or symbols.get("") or next(iter(symbols.values()))


@cache
def _load_panphon() -> Any:
    import panphon

    return panphon.FeatureTable()


def _load_feature_table(segment: str) -> Any:
    try:
        return _load_panphon()
    except ImportError as error:
        raise InputError(
            f"the target has no phone for {segment!r}; give one in `table`, or install "
            "asrbridge[phones] to select the nearest by articulatory features"
        ) from error


def _split_stress(ipa: str) -> tuple[str, str]:
    return (ipa[0], ipa[1:]) if ipa.startswith(phone_sets.STRESS_MARKS) else ("", ipa)


def _simplify_segment(segment: str) -> Iterator[list[str]]:
    """Yield `segment` without its last diacritic, or else split into its letters."""
    base, last = segment[:-1], segment[-1]
    if not base:
        return
    if last == "\u0303" and base[0] in VOWELS:
        yield [base, "n"]
    is_diacritic = unicodedata.category(last) in ("Mn", "Lm", "Sk")
    yield [base] if is_diacritic else [base, last]


class _Conversion(NamedTuple):
    symbols: Phones
    pending_stress: str
    """A stress mark that belongs to the next vowel."""
    approximations: tuple[tuple[str, Phones], ...] = ()


def map_lexicon(
    lexicon: Lexicon,
    source_set: str | None,
    inventory: Inventory | None,
    table: Mapping[str, Phones],
    keep_stress: bool,
) -> MappedLexicon:
    """Replace each phone by its entry in `table`, or else convert it to `inventory`.

    Without an `inventory`, phones that are not in `table` are unchanged.
    """
    transcriptions = {
        phone: phone_sets.to_ipa(phone, source_set) if source_set else None
        for phone in lexicon.phones - table.keys()
    }
    has_stress = keep_stress and any(
        re.search("[ˈˌ]", ipa or "") or (source_set == "arpabet" and phone.endswith("0"))
        for phone, ipa in transcriptions.items()
    )
    front_phones = {p for p, ipa in transcriptions.items() if re.match("[ˈˌ]?[iɪj]", ipa or "")}

    @cache
    def convert_phone(phone: str, stress: str, precedes_front: bool) -> _Conversion:
        if phone in table or inventory is None:
            return _Conversion(table.get(phone, (phone,)), stress)
        if (ipa := transcriptions[phone]) is None:
            raise InputError(f"{phone!r} is not a phone of {source_set}; map it with `table`")
        return _convert_ipa(ipa, inventory, stress if has_stress else None, precedes_front)

    counts: Counter[tuple[str, Phones]] = Counter()
    examples: dict[tuple[str, Phones], str] = {}
    entries = {}
    for word, variants in lexicon.entries.items():
        mapped: dict[Phones, Pronunciation] = {}
        for variant in variants:
            symbols: Phones = ()
            stress = ""
            for phone, next_phone in pairwise((*variant.phones, "")):
                try:
                    conversion = convert_phone(phone, stress, next_phone in front_phones)
                except InputError as error:
                    raise InputError(f"in {word[:80]!r}: {error}") from error
                symbols, stress = symbols + conversion.symbols, conversion.pending_stress
                for approximation in conversion.approximations:
                    counts[approximation] += 1
                    examples.setdefault(approximation, word)
            if variant.phones and not symbols:
                raise InputError(f"{word[:80]!r} has no phones after the mapping")
            # Variants that become equal are merged, with the higher probability.
            duplicate = mapped.get(symbols)
            if not duplicate or (variant.probability or 0) > (duplicate.probability or 1):
                mapped[symbols] = Pronunciation(symbols, *variant[1:])
        entries[word] = tuple(mapped.values())
    rows = (Approximation(*key, count, examples[key]) for key, count in counts.most_common())
    return MappedLexicon(Lexicon(entries), tuple(rows))


def _convert_ipa(
    ipa: str, inventory: Inventory, stress: str | None, precedes_front: bool
) -> _Conversion:
    """Convert one or more phones. `stress` is the pending mark, or None to remove all marks."""
    symbols, approximations = [], []
    for marked_segment in phone_sets.split_ipa(ipa) if _is_unsegmented(ipa) else [ipa]:
        mark, segment = _split_stress(marked_segment)
        stress = stress if stress is None else mark or stress
        if not segment:
            continue
        match = inventory.find_segments(segment)
        if not (parts := match[0] if match else inventory.find_nearest_segments(segment)):
            raise InputError(f"the target has no phone like {segment!r}; map it with `table`")
        if precedes_front and segment in "ɲʎ":  # Their glide merges with a following i.
            parts = parts[:1]
        for part in parts:
            is_nucleus = "\u0329" in part or (part[0] in VOWELS and part[1:2] != "\u032f")
            symbols.append(inventory.get_symbol(part, stress and stress * is_nucleus))
            stress = "" if is_nucleus and stress else stress
        if not (match and match[1]):
            approximations.append((segment, tuple(inventory.get_symbol(p, None) for p in parts)))
    return _Conversion(tuple(symbols), stress or "", tuple(approximations))


def _is_unsegmented(ipa: str) -> bool:
    """Return whether `ipa` is several phones. Diphthongs and affricates count as one."""
    letters = "".join(c for c in ipa if unicodedata.category(c) not in ("Mn", "Lm", "Sk"))
    return not re.fullmatch(rf"[^\W\d_]|[{VOWELS}][{VOWELS}jwr]|[td][szʃʒɕʑʂʐ]|pf", letters)
