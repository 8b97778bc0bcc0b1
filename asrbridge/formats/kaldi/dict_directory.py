"""Kaldi's `data/local/dict`, the input of `utils/prepare_lang.sh`."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import write_lines
from asrbridge.core.lexicon import (
    SENTENCE_END,
    SENTENCE_START,
    UNKNOWN_WORD,
    Lexicon,
    Pronunciation,
    is_spoken,
)
from asrbridge.core.outputs import atomic_path
from asrbridge.core.phone_sets import is_non_speech
from asrbridge.core.phones import guess_silence_phone, strip_position
from asrbridge.core.protection import register_inputs
from asrbridge.formats.dictionary import pronunciations
from asrbridge.formats.kaldi.lexicon import read_kaldi_lexicon, read_weighted_lexicon

_LEXICON_FILES = ("lexiconp_silprob.txt", "lexiconp.txt", "lexicon.txt")
_RESERVED_WORDS = (SENTENCE_START, SENTENCE_END, "<eps>", "#0")
_MIN_PROBABILITY = 1e-10
_DEFAULT_SILENCE_PROBABILITY = 0.5


def read_dict_directory(path: Path, *, encoding: str = "utf-8") -> Lexicon:
    """Read the lexicon file that has the most columns, as `prepare_lang.sh` does."""
    register_inputs(path.glob("*.txt"))
    for name in _LEXICON_FILES:
        if (path / name).is_file():
            read = read_kaldi_lexicon if name == "lexicon.txt" else read_weighted_lexicon
            return read(path / name, encoding=encoding)
    raise InputError(f"expected a directory with one of {', '.join(_LEXICON_FILES)}", path)


def write_dict_directory(lexicon: Lexicon, path: Path, *, allow_lossy: bool = False) -> None:
    """Write the lexicon and its phone lists. A silence phone and `<unk>` are added if absent."""
    lexicon = pronunciations.replace_spaces_in_words(lexicon, allow_lossy)
    pronunciations.check_unsupported_fields(
        lexicon, allow_lossy, supported=("probability", "silence")
    )
    entries = {
        word: _coerce_variants(variants)
        for word, variants in lexicon.entries.items()
        if word not in _RESERVED_WORDS
    }
    phones = Lexicon(entries).phones
    if reserved_phones := sorted(p for p in phones if p.startswith("#") or p == "<eps>"):
        message = f"Kaldi reserves the phone names {format_truncated_list(reserved_phones)}"
        raise InputError(f"{message}; rename them with `asrbridge lexicon map --table`", path)
    spoken_phones = Lexicon({word: v for word, v in entries.items() if is_spoken(word)}).phones
    speech_phones = {phone for phone in spoken_phones if not is_non_speech(phone)}
    if not speech_phones:
        raise InputError("the dictionary has only silence and noise", path)
    change_case = str.upper if all(map(str.isupper, speech_phones)) else str.lower
    silence = guess_silence_phone(sorted(phones - speech_phones - {"sp"})) or change_case("sil")
    if UNKNOWN_WORD not in map(str.lower, entries):
        noise = next((p for p in sorted(phones) if p.lower() == "spn"), change_case("spn"))
        entries[UNKNOWN_WORD] = (Pronunciation((noise,)),)
    lexicon = Lexicon(entries)
    silence_phones = [silence, *sorted(lexicon.phones - speech_phones - {silence})]
    roots, questions = _group_phones(speech_phones)
    files = _format_lexicon_files(lexicon) | {
        "silence_phones.txt": silence_phones,
        "optional_silence.txt": [silence],
        "nonsilence_phones.txt": roots,
        "extra_questions.txt": [" ".join(silence_phones), *questions],
    }
    with atomic_path(path) as directory:
        directory.mkdir()
        for name, lines in files.items():
            write_lines(directory / name, lines)


def _coerce_variants(variants: tuple[Pronunciation, ...]) -> tuple[Pronunciation, ...]:
    """Remove repeated and empty variants and position suffixes. Put probabilities in (0, 1]."""
    scale = max([1.0, *(variant.probability or 0 for variant in variants)])
    coerced: dict[tuple[str, ...], Pronunciation] = {}
    for phones, probability, _, silence in variants:
        if probability is not None:
            probability = max(probability / scale, _MIN_PROBABILITY)
        if phones := tuple(map(strip_position, phones)):
            coerced.setdefault(phones, Pronunciation(phones, probability, None, silence))
    return tuple(coerced.values())


def _group_phones(phones: Iterable[str]) -> tuple[list[str], list[str]]:
    """Group by base phone, for shared tree roots, and by stress or tone digit, for questions."""
    roots: dict[str, list[str]] = {}
    questions: dict[str, list[str]] = {}
    for phone in sorted(phones):
        base = re.sub(r"(?<=\D)\d+$", "", phone)
        roots.setdefault(base, []).append(phone)
        questions.setdefault(phone.removeprefix(base), []).append(phone)
    return [*map(" ".join, roots.values())], [*map(" ".join, questions.values())]


def _format_lexicon_files(lexicon: Lexicon) -> dict[str, list[str]]:
    entries = list(pronunciations.iterate_pronunciations(lexicon))
    files, column_counts = {}, {"lexicon.txt": 0}
    if pronunciations.has_probabilities(lexicon):
        column_counts["lexiconp.txt"] = 1
    if silence_probabilities := [v.silence[0] for _, v in entries if v.silence]:
        column_counts["lexiconp_silprob.txt"] = 4
        mean = round(fmean(silence_probabilities), 2)
        mean = mean if 0 < mean < 1 else _DEFAULT_SILENCE_PROBABILITY
        files["silprob.txt"] = [f"<s> {mean}", "</s>_s 1.0", "</s>_n 1.0", f"overall {mean}"]
        entries = [
            (w, v._replace(silence=_clip_silence(*v.silence or (mean, 1, 1)))) for w, v in entries
        ]
    for name, count in column_counts.items():
        files[name] = [
            " ".join((word, *pronunciations.format_probabilities(v)[:count], *v.phones))
            for word, v in entries
        ]
    return files


def _clip_silence(probability: float, *corrections: float) -> tuple[float, ...]:
    """Kaldi takes the logarithm of each value and of `1 - probability`. MFA rounds some to 0."""
    return (min(probability or 0.001, 0.999), *(value or 0.001 for value in corrections))
