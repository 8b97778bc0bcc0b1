"""Decide whether the first field of each line is an utterance id or a word."""

import re

from asrbridge.core.errors import InputError
from asrbridge.formats.catalog.audio import SEARCH_SUFFIXES
from asrbridge.formats.common.detection import matches_majority
from asrbridge.formats.format import FileSample

_NUMERIC_WORD = re.compile(r"\W*\d+([.,:]\d+)*(-?[^\W\d_]{1,2}|(-[^\W\d_]+)+)?\W*")
_ID = re.compile(r"(?=.*[\d_])(\*/)?[!-~]*[A-Za-z\d]|\w+([-./]\w+)*[-_]\d+|\w*_\w+")
_ALPHANUMERIC_WORD = re.compile(r"[A-Z][A-Za-z]*-?[1-9]\d?[A-Za-z]?")
"""A word such as `H2O` or `COVID-19`, which could also be an id."""
_YEAR = re.compile(r"(19|20)\d\d")
_MAX_ID_CHARS = 300
_MIN_CONCLUSIVE_ROWS = 5


class AmbiguousIdsError(InputError):
    """A text file can be read both as `id words` and as plain sentences."""

    def __init__(self, sample: FileSample) -> None:
        super().__init__(
            f"cannot tell whether the first field of each line, such as {sample.rows[0][0][:40]!r},"
            " is an utterance id or a word. Pass `format='kaldi-text'` for `id words`, or "
            "`format='plain'` for sentences",
            sample.path,
        )


def is_id_like(field: str) -> bool:
    """Return True for `utt1`, `spk_a`, `19-198-0001`, `007`; False for `Monday`, `2024`, `3rd`."""
    field = field[:_MAX_ID_CHARS]
    is_padded = field.isdecimal() and field[0] == "0" and len(field) > 1
    return is_padded or bool(_ID.fullmatch(field) and not _NUMERIC_WORD.fullmatch(field))


def detect_utterance_ids(sample: FileSample) -> bool | None:
    """Return True for `id words`, False for sentences, and None if `sample` alone cannot tell."""
    fields = [row[0] for row in sample.rows]
    if not fields or sample.path.name.lower().removesuffix(".gz") == "text":
        return True
    is_mostly_id_like = sum(map(is_id_like, fields)) > 0.6 * len(fields)
    if is_mostly_id_like and (len(fields) >= _MIN_CONCLUSIVE_ROWS or _are_all_ids(fields)):
        return True
    if len(set(fields)) < len(fields):
        return None if is_mostly_id_like or all(map(str.isdecimal, fields)) else False
    if _is_enumeration(fields) or _has_tab_after_first_field(sample):
        return True
    if matches_majority(sample, r"\w+([-./]\w+)+( .*)?") and (
        len(fields) >= _MIN_CONCLUSIVE_ROWS or _has_common_id_prefix(fields)
    ):
        return True
    if any(field[-1] in ",.;:!?。，！？" or field[0] in '"“„«¿¡' for field in fields):
        return False
    return True if _has_matching_audio(sample, fields[0]) else None


def _are_all_ids(fields: list[str]) -> bool:
    """Return True for `utt1 spk_a` and `S1 S2`; False for `H2O CO2` and `utt1 water`."""
    if not all(map(_ALPHANUMERIC_WORD.fullmatch, fields)):
        return all(map(is_id_like, fields))
    return len(set(fields)) > 1 and len({re.sub(r"\d", "", field) for field in fields}) == 1


def _has_common_id_prefix(fields: list[str]) -> bool:
    """Return True for `talk-a talk-b`; False for `Twenty-one Twenty-two`."""
    prefix, *other_prefixes = {re.split(r"[-./]", field)[0] for field in fields}
    return len(fields) > 1 and not other_prefixes and not prefix.istitle()


def _is_enumeration(fields: list[str]) -> bool:
    """Return True for `101 102 103`, `a b c` and many numbers. `fields` must be distinct."""
    if all(field.isdecimal() for field in fields):
        numbers = [int(field[:_MAX_ID_CHARS]) for field in fields]
        is_consecutive = 0 < max(numbers) - min(numbers) < len(numbers)
        is_numbering = is_consecutive or len(fields) >= _MIN_CONCLUSIVE_ROWS
        return is_numbering and not all(map(_YEAR.fullmatch, fields))
    return (
        len(fields) > 1 and "".join(sorted(fields)) == "abcdefghijklmnopqrstuvwxyz"[: len(fields)]
    )


def _has_tab_after_first_field(sample: FileSample) -> bool:
    return len(re.findall(r"^\S+\t", sample.text, re.MULTILINE)) >= len(sample.rows)


def _has_matching_audio(sample: FileSample, first_field: str) -> bool:
    """Return True in a run directory, or if `first_field` is the stem of a sibling audio file."""
    directory = sample.path.parent
    if re.fullmatch(r"(final|pass\d)\.txt", sample.path.name):
        return (directory / "run.json").is_file()
    if not re.fullmatch(r"[-\w]{1,60}", first_field) or first_field == sample.path.stem:
        return False
    return any((directory / f"{first_field}{suffix}").is_file() for suffix in SEARCH_SUFFIXES)
