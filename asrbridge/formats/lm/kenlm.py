"""KenLM's binary language models, which only KenLM's `build_binary` can write."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from asrbridge.core.errors import InputError
from asrbridge.core.ngram import NgramModel
from asrbridge.core.outputs import atomic_path
from asrbridge.formats.lm.arpa_writer import write_arpa


def reject_kenlm(path: Path) -> NoReturn:
    message = "is a KenLM binary, which only KenLM reads; use the ARPA file that it was built from"
    raise InputError(message, path)


def write_kenlm(
    model: NgramModel, path: Path, *, build_binary: Callable[..., object] | None = None
) -> None:
    """Write KenLM's default structure. `build_binary` runs that program with its arguments."""
    if build_binary is None:
        raise InputError("needs KenLM's build_binary; write it with `asrbridge.convert_file`", path)
    with atomic_path(path) as temporary, TemporaryDirectory() as directory:
        write_arpa(model, arpa_path := Path(directory, "lm.arpa"))
        build_binary("probing", arpa_path, temporary.absolute())
