"""Read and write lattices in any format, including n-best lists and confusion networks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from asrbridge.core.files import PathLike
from asrbridge.core.fst import FstBatch
from asrbridge.core.lattice import Lattice
from asrbridge.core.lattice_batch import LatticeBatch
from asrbridge.core.outputs import OutputDirectory, check_output
from asrbridge.core.protection import check_distinct_paths, protect_inputs, register_inputs
from asrbridge.formats import registry
from asrbridge.formats.conversion import Conversion
from asrbridge.formats.format import Format
from asrbridge.formats.kaldi import lattice_context
from asrbridge.formats.kaldi.fst_archive import read_fst_archive, write_fst_archive
from asrbridge.formats.kaldi.lattice import read_kaldi_batches
from asrbridge.formats.openfst import binary, conversion, sidecar, text
from asrbridge.formats.openfst.lattice import read_any_fst

KIND = "lattice"
N_BEST = 100
_UNTIMED_FORMATS = ("openfst", "openfst-text", "nbest", "srilm-nbest")


def read_lattices(path: PathLike, format: str | None = None, **options: Any) -> Iterator[Lattice]:
    """Stream the lattices of a file or a directory.

    Options: `encoding`, `frame_shift`, and for Kaldi `words`, `model`, `lang` and `word_times`.
    """
    return registry.read(path, KIND, format, **options)


def read_lattice_batches(path: PathLike, format: Format, **options: Any) -> Iterator[LatticeBatch]:
    """Stream lattices as `read_lattices` does. Those of a Kaldi archive share batches."""
    if not format.name.startswith("kaldi"):
        return map(LatticeBatch.from_lattice, read_lattices(path, format.name, **options))
    register_inputs([path])
    return read_kaldi_batches(path, **options)


def choose_output_format(
    path: PathLike, format: str | None = None, source: Format | None = None
) -> Format:
    """Choose the format. `.txt` means Kaldi text, unless it is `.fst.txt` or from an FST."""
    is_fst = source is not None and source.name.startswith("openfst")
    if format is None and Path(path).name.lower().endswith(".txt" if is_fst else ".fst.txt"):
        format = "openfst-text"
    return registry.get_output_format(path, KIND, format)


def check_lattice_output(path: Path, format: Format, words: PathLike | None = None) -> None:
    """Raise if `path` or a sidecar file of it cannot be replaced. `words` is the symbol table."""
    check_output(path)
    sidecars = []
    if format.name.startswith(("kaldi", "openfst")):
        sidecars.append(sidecar.get_weights_path(path))
    table = sidecar.get_symbol_table_path(path)
    if format.name.startswith("kaldi") and not (words and Path(words).resolve() == table.resolve()):
        sidecars.append(table)
    OutputDirectory(path.parent).check_paths(sidecars)


def supports_times(format: Format) -> bool:
    return format.name not in _UNTIMED_FORMATS


def write_lattices(
    lattices: Iterable[Lattice | LatticeBatch],
    path: PathLike,
    format: str | None = None,
    *,
    n_best: int = N_BEST,
    **options: Any,
) -> None:
    """Write `lattices`, as `n_best` paths for an n-best format or as networks for a mesh."""
    target_format = choose_output_format(path, format)
    check_lattice_output(Path(path), target_format, options.get("words"))
    singles = chain.from_iterable(
        [item] if isinstance(item, Lattice) else item for item in lattices
    )
    data: Iterable[Any] = lattices if target_format.name.startswith("kaldi") else singles
    if target_format.name == "mesh":
        from asrbridge.lattices.consensus import confusion_network

        data = map(confusion_network, singles)
    elif target_format.name.endswith("nbest"):
        from asrbridge.lattices import paths

        data = (paths.n_best(lattice, n_best) for lattice in singles)
    registry.write(data, path, KIND, target_format.name, **options)


def add_source_symbol_table(
    source: Path, format: Format, output: Path, options: dict[str, Any]
) -> dict[str, Any]:
    """Return `options` with a Kaldi source's symbol table, so that word ids are preserved.

    Raises if `output` is one of the files that the source is read from.
    """
    files = [*source.iterdir()] if source.is_dir() else [source]
    if format.name.startswith("kaldi"):
        first_archive = lattice_context.list_archives(source)[0]
        options = {
            "words": lattice_context.find_symbol_table(first_archive, options.get("lang"))
        } | options
        files.append(lattice_context.find_model(first_archive, options.get("model")) or source)
    check_distinct_paths(
        [*files, options.get("words"), sidecar.get_symbol_table_path(source)], [output]
    )
    return options


@protect_inputs()
def convert_lattices(plan: Conversion, **options: Any) -> None:
    """Convert lattices. Within a format family the graph is copied and need not be a lattice."""
    source, source_format, output, target_format = plan
    options = add_source_symbol_table(source, source_format, output, options)
    check_lattice_output(output, target_format, options.get("words"))
    family = (
        source_format.name.partition("-")[0]
        if _is_same_family(source_format, target_format)
        else None
    )
    encoding = options.get("encoding", "utf-8")
    if family == "kaldi" and not {"model", "lang"} & options.keys():
        _copy_archive(source, output, target_format, options["words"], encoding)
    elif family == "openfst" and source.is_file():
        _copy_fst(source, output, target_format, options.get("words"), encoding)
    elif family == "mesh":
        from asrbridge.formats.lattice import mesh

        mesh.write_mesh(mesh.read_confusion_networks(source, encoding=encoding), output)
    else:
        lattices = read_lattices(
            source, source_format.name, word_times=supports_times(target_format), **options
        )
        write_lattices(lattices, output, target_format.name, **options)


def _is_same_family(first_format: Format, second_format: Format) -> bool:
    return first_format.name.partition("-")[0] == second_format.name.partition("-")[0]


def _copy_archive(
    source: Path, output: Path, target_format: Format, words: Path | None, encoding: str
) -> None:
    numbering, weights = sidecar.LabelEncoder(words, encoding), sidecar.load_weights(source)
    batches: Iterable[tuple[Sequence[str], FstBatch]] = (
        (entries.keys, entries.fsts)
        for file in lattice_context.list_archives(source)
        for entries in read_fst_archive(file, encoding)
    )
    if "noncompact" in target_format.name:
        batches = chain.from_iterable(starmap(conversion.expand_lattice_batch, batches))
    else:
        batches = ((keys, conversion.compact_lattice_batch(fsts)) for keys, fsts in batches)
    write_fst_archive(batches, output, binary=not target_format.name.endswith("text"))
    numbering.save_sidecar(output)
    sidecar.save_weights(weights, output)


def _copy_fst(
    source: Path, output: Path, target_format: Format, words: Path | None, encoding: str
) -> None:
    fst = read_any_fst(source, encoding)
    if words and not fst.output_symbols:
        symbols = text.read_symbols(words, encoding)
        is_acceptor = (fst.inputs == fst.outputs).all()
        fst = replace(
            fst, output_symbols=symbols, input_symbols=symbols if is_acceptor else fst.input_symbols
        )
    (binary.write_fst if target_format.name == "openfst" else text.write_fst_text)(fst, output)
