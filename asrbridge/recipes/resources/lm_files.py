"""Text and language model files, for the `lm` commands and for recipes."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from asrbridge.core.arguments import to_list
from asrbridge.core.array_store import ArrayStore, store_in_memory
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike, numbered_lines, read_text_blocks
from asrbridge.core.lexicon import strip_variant
from asrbridge.core.ngram import NgramModel
from asrbridge.formats import registry
from asrbridge.language.normalize import Normalizer
from asrbridge.ngram.text import EncodedText
from asrbridge.wrappers.programs import run_program

type TextLike = PathLike | Iterable[PathLike]

_NON_WORD = re.compile(r"<eps>|#\d+|;;.*|##.*")
"""Kaldi's special symbols, and comments."""


def read_sentences(
    source: TextLike,
    *,
    language: str | None = None,
    encoding: str = "utf-8",
    array_store: ArrayStore = store_in_memory,
) -> EncodedText:
    """Read text files or sentences as one corpus, normalized for `language` unless it is None.

    Strings in a list are sentences, unless one of them names a file.
    """
    paths: list[PathLike] = []
    if isinstance(source, str | os.PathLike | list | tuple):
        items = cast("list[PathLike]", to_list(source))
        if isinstance(source, str) or any(map(_is_text_file, items)):
            paths = items
    blocks = _read_text_blocks(paths, encoding) if paths else cast("Iterable[str]", source)
    if language is not None:
        blocks = map(Normalizer(language).normalize, blocks)
    text = EncodedText.from_lines(blocks, array_store)
    if not text.n_words:
        raise InputError("has no words", format_truncated_list(paths) or "the text")
    return text


def _is_text_file(item: PathLike) -> bool:
    """A string needs a suffix or a directory, since a file named `yes` must not hide that word."""
    return not isinstance(item, str) or (("." in item or "/" in item) and Path(item).is_file())


def read_word_list(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """Read the first field of each line, so a dictionary or `words.txt` also works."""
    registry.require_plain_text(path, "a word list")
    first_fields = (line.split()[0] for _, line in numbered_lines(path, encoding))
    words = [
        strip_variant(first_field)
        for first_field in first_fields
        if not _NON_WORD.fullmatch(first_field)
    ]
    if not words:
        raise InputError("has no words", path)
    return words


def _choose_lm_format(path: PathLike) -> str:
    """Return the LM format that the suffix of `path` implies, by default ARPA."""
    lm_formats = [choice for choice in registry.find_output_formats(path) if choice.kind == "lm"]
    return lm_formats[0].name if lm_formats else "arpa"


def write_lm(model: NgramModel, path: PathLike, *, allow_lossy: bool = False) -> None:
    options = get_lm_writer_options(path)
    registry.write(model, path, "lm", _choose_lm_format(path), allow_lossy=allow_lossy, **options)


def get_lm_writer_options(path: PathLike, format_name: str | None = None) -> dict[str, Any]:
    """Return the programs that LM writers need, and warn if `path` leaves the format in doubt."""
    is_ambiguous = not format_name and not str(path).lower().endswith(".lm.bin")
    if is_ambiguous and _choose_lm_format(path) == "sphinx-trie":
        logging.getLogger(__name__).warning(
            "writing %s in Sphinx's format; name it *.lm.bin to confirm, or *.binary for KenLM's",
            path,
        )
    return {"build_binary": partial(run_program, "build_binary")}


def _read_text_blocks(paths: Sequence[PathLike], encoding: str) -> Iterator[str]:
    for path in paths:
        registry.require_plain_text(path)
        yield from (block for _, block in read_text_blocks(path, encoding))
