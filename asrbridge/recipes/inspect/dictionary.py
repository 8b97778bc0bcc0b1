"""Inspect pronunciation dictionaries."""

from pathlib import Path
from typing import Any

from asrbridge.core.files import read_text
from asrbridge.core.inspection import InspectionReport
from asrbridge.core.lexicon import Lexicon
from asrbridge.formats import registry
from asrbridge.formats.checks.lexicon import check_lexicon
from asrbridge.formats.format import Format

_KALDI_PHONE_LISTS = ("nonsilence_phones.txt", "silence_phones.txt")


def inspect_dictionary(path: Path, format: Format, **options: Any) -> InspectionReport:

    lexicon = registry.read(path, format.kind, format.name, **options)
    return check_lexicon(lexicon, read_allowed_phones(path, options))


def read_optional_lexicon(options: dict[str, Any]) -> Lexicon | None:

    if "dictionary" not in options:
        return None
    return registry.read(options["dictionary"], "dictionary", encoding=options["encoding"])


def read_allowed_phones(dictionary: Path, options: dict[str, Any]) -> set[str] | None:
    """Read the phones of `model` or `phones`, or else those of a Kaldi `dict` directory."""

    if options.get("model"):
        return set(registry.read(options["model"], "model", encoding=options["encoding"]).phones)
    directory = dictionary if dictionary.is_dir() else dictionary.parent
    kaldi_lists = [directory / name for name in _KALDI_PHONE_LISTS]
    phone_lists = [options["phones"]] if options.get("phones") else kaldi_lists
    if phone_lists is kaldi_lists and not all(path.is_file() for path in kaldi_lists):
        return None
    return {phone for path in phone_lists for phone in read_text(path, options["encoding"]).split()}
