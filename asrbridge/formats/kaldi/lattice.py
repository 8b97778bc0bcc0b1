"""Kaldi's lattices. Graph cost becomes the language score, and transition-ids give the times."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Ints
from asrbridge.core.dag import compute_longest_paths
from asrbridge.core.errors import InputError, add_error_location
from asrbridge.core.files import PathLike
from asrbridge.core.fst import Fst, FstBatch
from asrbridge.core.lattice import Alignments, Lattice, Weights
from asrbridge.core.lattice_batch import LatticeBatch
from asrbridge.formats.kaldi import lattice_context as context
from asrbridge.formats.kaldi.fst_archive import FstEntries, read_fst_archive, write_fst_archive
from asrbridge.formats.kaldi.script import read_frame_shift
from asrbridge.formats.kaldi.transitions import TransitionIds, read_transition_model
from asrbridge.formats.kaldi.word_alignment import WordBoundaries, align_words
from asrbridge.formats.lattice.common import FRAME_SHIFT, LatticeLosses, validate_lattice_values
from asrbridge.formats.openfst.conversion import (
    compact_lattice_batch,
    expand_lattice_batch,
    fsts_to_lattices,
    lattice_to_fst,
    lattices_to_fsts,
)
from asrbridge.formats.openfst.sidecar import LabelEncoder, load_weights, save_weights
from asrbridge.formats.openfst.text import read_symbols

_PLACEHOLDER_ID = 1
"""The transition-id for lattices without alignments: Kaldi encodes time only as frame counts."""
_log = logging.getLogger(__name__)


def read_kaldi_lattices(
    path: PathLike,
    *,
    words: PathLike | None = None,
    model: PathLike | None = None,
    lang: PathLike | None = None,
    frame_shift: float | None = None,
    word_times: bool = True,
    encoding: str = "utf-8",
) -> Iterator[Lattice]:
    """Read the lattices of an archive, or of a decoding directory's `lat.N.gz` files.

    `words` is the symbol table. Word alignment also needs `model` and the `lang` directory. Omitted
    paths are searched for in Kaldi's recipe layout. If `word_times` is false, arcs keep the frames
    that they have in the file.
    """
    for batch in read_kaldi_batches(path, words, model, lang, frame_shift, word_times, encoding):
        yield from batch


def read_kaldi_batches(
    path: PathLike,
    words: PathLike | None = None,
    model: PathLike | None = None,
    lang: PathLike | None = None,
    frame_shift: float | None = None,
    word_times: bool = True,
    encoding: str = "utf-8",
) -> Iterator[LatticeBatch]:
    """Read what `read_kaldi_lattices` does, in batches."""
    files = context.list_archives(path)
    symbol_table_path = Path(words) if words else context.find_symbol_table(files[0], lang)
    if symbol_table_path is None:
        context.reject_unverified_symbol_table(files[0])
        _log.warning("%s: words stay numbers, as no words.txt was found; pass `words`", path)
    symbols = read_symbols(symbol_table_path, encoding) if symbol_table_path else None
    model_file = context.find_model(files[0], model)
    directories = (
        [Path(lang)] if lang else [file.parent for file in (symbol_table_path, model_file) if file]
    )
    aligner = _LazyWordAligner(path, model_file, directories, symbols)
    shift, weights = frame_shift or _read_frame_shift(model_file), load_weights(path)
    for file in files:
        for entries in read_fst_archive(file, encoding):
            for batch in _convert_entries(entries, file, symbols, weights):
                for aligned in aligner.align_batch(batch) if word_times else [batch]:
                    yield _add_times(aligned, shift)


def _convert_entries(
    entries: FstEntries, path: Path, symbols: dict[int, str] | None, weights: Weights
) -> Iterator[LatticeBatch]:
    """Convert `entries` together. After an error, convert them singly to find its location."""
    try:
        with add_error_location(path, **{entries.unit: entries.positions[0]}):
            batch = fsts_to_lattices(compact_lattice_batch(entries.fsts), entries.keys, symbols)
            arrays = validate_lattice_values(replace(batch.arrays, weights=weights))
    except InputError:
        if len(entries.keys) == 1:
            raise
        for entry in entries.split():
            yield from _convert_entries(entry, path, symbols, weights)
    else:
        yield replace(batch, arrays=arrays)


def _has_transition_ids(lattice: Lattice) -> bool:
    if not lattice.alignments:
        return False
    ids, spans = lattice.alignments
    if (ids[spans[lattice.alignments.lengths > 0, 0]] != _PLACEHOLDER_ID).any():
        return True  # The first frames settle the usual case.
    return bool((lattice.alignments.concatenate_ids() != _PLACEHOLDER_ID).any())


def _add_times(batch: LatticeBatch, frame_shift: float) -> LatticeBatch:
    """Set the times of each lattice that has frames."""
    arrays, offsets = batch.arrays, batch.node_offsets
    if not arrays.alignments:
        return batch
    frames = compute_node_frames(
        replace(arrays, sources=arrays.sources + offsets, targets=arrays.targets + offsets)
    )
    has_frames = np.repeat(frames[batch.first_nodes[1:] - 1] > 0, np.diff(batch.first_nodes))
    times = np.where(has_frames, frames * frame_shift, np.nan)
    return replace(batch, arrays=replace(arrays, times=times))


class _LazyWordAligner:
    def __init__(
        self,
        path: PathLike,
        model: Path | None,
        directories: list[Path],
        symbols: dict[int, str] | None,
    ) -> None:
        self.path, self.model, self.directories, self.symbols = path, model, directories, symbols

    @cached_property
    def resources(self) -> tuple[TransitionIds, WordBoundaries] | None:
        if self.model and (
            boundaries := context.find_word_boundaries(self.directories, self.symbols)
        ):
            _log.info("Aligning words with %s", self.model)
            return read_transition_model(self.model).compute_transition_ids(), boundaries
        _log.warning(
            "%s: word times are right only if it is word-aligned already. To align it, pass %s",
            self.path,
            "`lang`" if self.model else "`model` and `lang`",
        )
        return None

    def align_batch(self, batch: LatticeBatch) -> Iterable[LatticeBatch]:
        if not _has_transition_ids(batch.arrays) or not self.resources:
            return [batch]
        return (LatticeBatch.from_lattice(self._align_lattice(lattice)) for lattice in batch)

    def _align_lattice(self, lattice: Lattice) -> Lattice:
        if not _has_transition_ids(lattice) or not self.resources:
            return lattice
        try:
            return align_words(lattice, *self.resources)
        except InputError as error:
            _log.warning("%s: its word times are wrong, because %s", lattice.id, error)
            return lattice


def compute_node_frames(lattice: Lattice) -> Ints:
    assert lattice.alignments is not None
    return compute_longest_paths(
        lattice.n_nodes,
        lattice.sources,
        lattice.targets,
        lattice.alignments.lengths.astype(np.int64),
    )


def write_kaldi_lattices(
    lattices: Iterable[Lattice | LatticeBatch],
    path: PathLike,
    *,
    binary: bool = True,
    compact: bool = True,
    words: PathLike | None = None,
    frame_shift: float = FRAME_SHIFT,
    allow_lossy: bool = False,
) -> None:
    """Write unscaled costs, as Kaldi expects. The symbol table and scales go in sidecar files."""
    label_encoder, losses = LabelEncoder(words), LatticeLosses(allow_lossy)
    all_weights: list[Weights] = []

    def generate_entries() -> Iterator[tuple[Sequence[str], FstBatch]]:
        for item in lattices:
            batch = LatticeBatch.from_lattice(item) if isinstance(item, Lattice) else item
            all_weights[:] = all_weights or [batch.arrays.weights]
            if batch.arrays.weights != all_weights[0]:
                losses.report_loss("the scales of the lattices that differ from the first's")
            word_ids = label_encoder(losses.replace_spaces(batch.arrays.words))
            fsts = _convert_to_fsts(batch, word_ids, frame_shift, losses)
            yield from [(batch.ids, fsts)] if compact else expand_lattice_batch(batch.ids, fsts)

    write_fst_archive(generate_entries(), path, binary=binary)
    label_encoder.save_sidecar(path)
    save_weights(all_weights[0] if all_weights else Weights(), path)


write_text_lattices = partial(write_kaldi_lattices, binary=False)
write_noncompact_lattices = partial(write_kaldi_lattices, compact=False)
write_noncompact_text_lattices = partial(write_kaldi_lattices, compact=False, binary=False)


def _convert_to_fsts(
    batch: LatticeBatch, word_ids: list[int], frame_shift: float, losses: LatticeLosses
) -> FstBatch:
    """Convert a single lattice, or a batch that has its alignments from `read_kaldi_batches`."""
    lattice = batch.arrays
    costs = -np.stack([lattice.language, lattice.acoustic], axis=1)
    if lattice.alignments and (len(batch.ids) > 1 or lattice.alignments.lengths.any()):
        return lattices_to_fsts(batch, word_ids, costs, lattice.alignments)
    frames = (
        losses.compute_node_frames(lattice, frame_shift)
        if lattice.has_times
        else np.zeros(lattice.n_nodes, int)
    )
    if (frames[lattice.targets] < frames[lattice.sources]).any():
        losses.report_loss("the times of lattices in which some arc ends before it starts")
        frames[:] = 0
    lengths = frames[lattice.targets] - frames[lattice.sources]
    ids = np.full(frames.max(), _PLACEHOLDER_ID, np.int32)
    fst = lattice_to_fst(
        lattice, word_ids, costs, Alignments(ids, np.stack([0 * lengths, lengths], axis=1))
    )
    return FstBatch.from_fst(_prepend_frames(fst, frames[0]) if frames[0] else fst)


def _prepend_frames(fst: Fst, n_frames: int) -> Fst:
    """Add an initial epsilon arc of `n_frames` frames, because Kaldi's times start at zero."""
    assert fst.alignments is not None
    ids, spans = fst.alignments
    labels = np.append(fst.outputs, 0)
    return Fst(
        np.append(fst.sources, fst.n_states),
        np.append(fst.targets, fst.start),
        labels,
        labels,
        np.concatenate([fst.costs, [[0, 0]]]),
        fst.n_states,
        alignments=Alignments(ids, np.concatenate([spans, [[0, n_frames]]])),
    )


def _read_frame_shift(model: Path | None) -> float:
    """Return seconds per frame. As in `get_ctm.sh`, a `frame_shift` file takes precedence."""
    return (model and read_frame_shift(model.parent)) or context.find_frame_shift(model)
