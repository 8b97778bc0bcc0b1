"""The outputs of the `lattice` commands."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from asrbridge.cli.commands.lattice.inputs import LatticeSource
from asrbridge.core.errors import InputError
from asrbridge.core.transcript import Segment, Transcript, Word

if TYPE_CHECKING:
    from asrbridge.core.lattice import Lattice
    from asrbridge.core.lattice_batch import LatticeBatch


def write_transcript(
    source: LatticeSource,
    output: Path | None,
    to: str | None,
    allow_lossy: bool,
    decode_words: Callable[[Lattice], tuple[Word, ...]],
    decode_texts: Callable[[LatticeBatch], list[str]],
) -> None:
    """Write each lattice's words. Kaldi text is streamed, and other formats are buffered."""
    from asrbridge.core.files import write_lines
    from asrbridge.formats import registry
    from asrbridge.formats.common.fields import replace_whitespace

    source.check_output(output)
    if not to and output:
        to = registry.get_output_format(output, "transcript").name
    is_text = not to or registry.get_format(to, "transcript").name == "kaldi-text"
    if is_text:
        lines = (
            f"{replace_whitespace(name)} {text}".rstrip()
            for batch in source.read_batches(word_times=False)
            for name, text in zip(batch.ids, decode_texts(batch), strict=True)
        )
        if output:
            write_lines(output, lines)
        else:
            print_lines(lines)
        return
    segments = tuple(
        Segment(name := replace_whitespace(lattice.id), name, words=decode_words(lattice))
        for lattice in source.read_lattices(word_times=True)
    )
    with TemporaryDirectory() as directory:
        file = output or Path(directory, "out")
        registry.write(Transcript(segments), file, "transcript", to, allow_lossy=allow_lossy)
        if output:
            return
        if file.is_dir():
            raise InputError(f"{to} needs one file per lattice; name a directory with -o")
        click.echo(file.read_bytes(), nl=False)


def write_lattices(
    source: LatticeSource,
    output: Path,
    to: str | None,
    allow_lossy: bool,
    transform_batch: Callable[[LatticeBatch], LatticeBatch] = lambda batch: batch,
    beam: float = 10.0,
    **writer_options: Any,
) -> None:
    from asrbridge.recipes import lattice_io

    source.check_output(output)
    output_format = lattice_io.choose_output_format(output, to)
    lattices = map(
        transform_batch,
        source.read_batches(word_times=lattice_io.supports_times(output_format), beam=beam),
    )
    lattice_io.write_lattices(
        lattices,
        output,
        output_format.name,
        allow_lossy=allow_lossy,
        **source.options,
        **writer_options,
    )


def format_posteriors(lattices: Iterable[Lattice]) -> Iterator[str]:
    """Yield one row per arc. A lattice without times gets node indices instead."""
    from asrbridge.formats.common.fields import format_seconds, replace_whitespace
    from asrbridge.formats.common.tables import format_row

    for lattice in lattices:
        assert lattice.posteriors is not None
        node_times = list(
            map(format_seconds, lattice.times) if lattice.has_times else range(lattice.n_nodes)
        )
        name, words = replace_whitespace(lattice.id), (*lattice.words, "<eps>")
        columns = lattice.sources, lattice.targets, lattice.labels, lattice.posteriors
        for start, end, label, posterior in zip(*(c.tolist() for c in columns), strict=True):
            yield format_row(
                (name, node_times[start], node_times[end], words[label], f"{posterior:.6g}")
            )


def print_lines(lines: Iterable[str]) -> None:
    """Print `lines` as UTF-8, regardless of the locale."""
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode())
    sys.stdout.buffer.flush()
