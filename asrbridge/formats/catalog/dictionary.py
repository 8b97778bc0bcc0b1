"""Pronunciation dictionary formats. Readers return a `Lexicon`."""

import re
from dataclasses import replace

from asrbridge.formats.common.detection import (
    compute_match_fraction,
    has_pronunciations,
    matches_majority,
)
from asrbridge.formats.format import FileSample, Format

_PROBABILITY = r"(?:[01]?\.\d+|[01]\.?|\d(?:\.\d+)?[eE]-\d+)"


def _is_sphinx(sample: FileSample) -> bool:
    return compute_match_fraction(sample, r"\S+\(\d+\) .+") > 0 and has_pronunciations(sample)


def _is_htk(sample: FileSample) -> bool:
    htk_pattern = r"\S+ \[\] .+|(\S+) \[\1\] .+|\\['\"].*|\S*\\[23][0-7][0-7].*"
    return compute_match_fraction(sample, htk_pattern) > 0 and has_pronunciations(sample)


def _has_probabilities(sample: FileSample) -> bool:
    has_decimals = compute_match_fraction(sample, r"\S+ \d*\.\d.*") > 0
    is_weighted = has_decimals and matches_majority(sample, rf"\S+ {_PROBABILITY} .+")
    return is_weighted and has_pronunciations(sample)


def _is_tsv(sample: FileSample) -> bool:
    if matches_majority(sample, '".*"'):  # A spreadsheet has quoted every cell.
        rows = tuple(tuple(field.strip('"') for field in row) for row in sample.rows)
        sample = replace(sample, rows=rows)
    words = _get_first_cells(sample)
    is_lexiconp = any(re.search(rf" {_PROBABILITY}$", word) for word in words)
    return (
        len(words) >= len(sample.rows)
        and not is_lexiconp
        and _is_generic_dictionary(sample, allow_probabilities=True)
    )


def _requires_tabs(sample: FileSample) -> bool:
    has_spaces = any(" " in word.strip() for word in _get_first_cells(sample))
    return (has_spaces or _has_probabilities(sample)) and _is_tsv(sample)


def _get_first_cells(sample: FileSample) -> list[str]:
    return re.findall(r"^([^\t\n]+)\t", sample.text, re.MULTILINE)


def _is_weighted(sample: FileSample) -> bool:
    return _has_probabilities(sample) and not _is_tsv(sample) and not _is_htk(sample)


def _is_generic_dictionary(sample: FileSample, allow_probabilities: bool = False) -> bool:
    if _is_sphinx(sample) or _is_htk(sample):
        return False
    return has_pronunciations(sample) and (allow_probabilities or not _has_probabilities(sample))


def _is_pls(sample: FileSample) -> bool:
    return re.match(r"\s*(?:<[?!][^<]*)*<(?:\w+:)?lexicon[\s>]", sample.text) is not None


def _is_dict_directory(sample: FileSample) -> bool:
    return (sample.path / "nonsilence_phones.txt").is_file()


def _has_lexicon_file(sample: FileSample) -> bool:
    return any((sample.path / name).is_file() for name in ("lexicon.txt", "lexiconp.txt"))


FORMATS = (
    Format(
        "sphinx-dict",
        "dictionary",
        "Sphinx dictionary",
        (".dic", ".dict", ".filler"),
        "sphinx.dictionary:read_sphinx_dictionary",
        "sphinx.dictionary:write_sphinx_dictionary",
        _is_sphinx,
        matches_heuristic=_is_generic_dictionary,
        aliases=("sphinx",),
        file_names=("noisedict", "fillerdict"),
        is_fallback=True,
    ),
    Format(
        "htk-dict",
        "dictionary",
        "HTK dictionary",
        (".dct",),
        "htk.dictionary:read_htk_dictionary",
        "htk.dictionary:write_htk_dictionary",
        _is_htk,
        aliases=("htk",),
    ),
    Format(
        "kaldi-lexicon",
        "dictionary",
        "Kaldi lexicon",
        (".txt", ".lex"),
        "kaldi.lexicon:read_kaldi_lexicon",
        "kaldi.lexicon:write_kaldi_lexicon",
        matches_heuristic=_is_generic_dictionary,
        aliases=("kaldi", "lexicon"),
        file_names=("lexicon.txt",),
    ),
    Format(
        "kaldi-lexiconp",
        "dictionary",
        "Kaldi lexicon with probabilities",
        (),
        "kaldi.lexicon:read_weighted_lexicon",
        "kaldi.lexicon:write_weighted_lexicon",
        _is_weighted,
        aliases=("lexiconp",),
        file_names=("lexiconp.txt", "lexiconp_silprob.txt"),
    ),
    Format(
        "tsv",
        "dictionary",
        "tab-separated dictionary",
        (".tsv",),
        "dictionary.tsv:read_tsv_dictionary",
        "dictionary.tsv:write_tsv_dictionary",
        _requires_tabs,
        matches_heuristic=_is_tsv,
    ),
    Format(
        "mfa",
        "dictionary",
        "Montreal Forced Aligner dictionary",
        (),
        "dictionary.tsv:read_tsv_dictionary",
        "dictionary.mfa:write_mfa_dictionary",
        aliases=("mfa-dict",),
    ),
    Format(
        "pls",
        "dictionary",
        "W3C pronunciation lexicon",
        (".pls",),
        "dictionary.pls:read_pls",
        "dictionary.pls:write_pls",
        _is_pls,
    ),
    Format(
        "kaldi-dict",
        "dictionary",
        "Kaldi dictionary directory",
        (),
        "kaldi.dict_directory:read_dict_directory",
        "kaldi.dict_directory:write_dict_directory",
        _is_dict_directory,
        matches_heuristic=_has_lexicon_file,
    ),
)
