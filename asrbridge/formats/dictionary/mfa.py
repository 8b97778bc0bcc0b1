"""The dictionary of the Montreal Forced Aligner (MFA). The reader is that of `tsv`."""

from pathlib import Path

import numpy as np

from asrbridge.core.files import write_lines
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.formats.dictionary import pronunciations


def write_mfa_dictionary(lexicon: Lexicon, path: Path, *, allow_lossy: bool = False) -> None:
    """Write the word, its 0, 1 or 4 probability columns and its phones, separated by tabs."""
    lexicon = pronunciations.replace_spaces_in_words(lexicon, allow_lossy)
    pronunciations.check_unsupported_fields(
        lexicon, allow_lossy, supported=("probability", "silence")
    )
    entries = pronunciations.iterate_pronunciations(lexicon)
    write_lines(path, ("\t".join((w, *_format_numbers(v), " ".join(v.phones))) for w, v in entries))


def _format_numbers(variant: Pronunciation) -> list[str]:
    """MFA recognizes a number by the digits around its decimal point, so there is no exponent."""
    if variant.probability is None and not variant.silence:
        return []
    values = map(float, pronunciations.format_probabilities(variant))
    return [np.format_float_positional(value, trim="0") for value in values]
