"""OpenFst's binary files, with its own arc types and those of Kaldi's lattices.

A vector FST is a header and then, for each state, its final weight, a 64-bit count of arcs, and
the arcs: input label, output label, weight, target. All of it is made of 32-bit words.
"""

import mmap
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np

from asrbridge.core.arrays import Ints, compute_offsets
from asrbridge.core.errors import InputError, add_error_location
from asrbridge.core.extras import format_install_command
from asrbridge.core.files import PathLike, create_binary, read_bytes
from asrbridge.core.fst import FINAL, Fst, FstBatch
from asrbridge.core.lattice import Alignments
from asrbridge.formats.common.byte_cursor import ByteCursor, TruncatedInputError
from asrbridge.formats.openfst import binary_kernels as kernels

MAGIC = struct.pack("<i", 2125659606)
_SYMBOLS_MAGIC = struct.pack("<i", 2125658996)
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
_EXPANDED_AND_MUTABLE, _INPUTS_SORTED, _OUTPUTS_SORTED = 3, 1 << 28, 1 << 30
_COMPACT_ARC_TYPE = "compactlattice44"
_COSTS_PER_ARC = {"standard": 1, "log": 1, "lattice4": 2, _COMPACT_ARC_TYPE: 2}
_MAX_STRING_BYTES = 1 << 16


class UnsupportedFstTypeError(InputError):
    """An FST that is neither of the vector type nor of the const type."""


def read_fst(path: PathLike) -> Fst:
    """Read a file. Types other than vector and const need pywrapfst."""
    data = read_bytes(path)
    with add_error_location(path):
        try:
            return parse_fst(data)[0]
        except UnsupportedFstTypeError as error:
            return parse_fst(_convert_to_vector_fst(data, error))[0]


def read_output_symbols(path: PathLike) -> dict[int, str] | None:
    """Read the embedded output symbol table of an FST of any type, without loading its arcs."""
    with Path(path).open("rb") as stream, add_error_location(path):
        if stream.read(4) != MAGIC:
            raise InputError("not a binary FST")
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        cursor = _FstCursor(cast(bytes, data), offset=4)
        cursor.read_string(), cursor.read_string()
        flags = cursor.read_struct("iiQqqq")[1]
        if not flags & _HAS_OUTPUT_SYMBOLS:
            return None
        if flags & _HAS_INPUT_SYMBOLS:
            cursor.read_symbol_table()
        return cursor.read_symbol_table()


def write_fst(fst: Fst, path: PathLike) -> None:
    """Write a vector FST. Each state's arcs keep their order."""
    with create_binary(path) as stream:
        stream.write(serialize_fst(fst))


def _convert_to_vector_fst(data: bytes, cause: UnsupportedFstTypeError) -> bytes:
    try:
        import pywrapfst
    except ImportError:
        hint = f"run fstconvert --fst_type=vector, or {format_install_command('openfst')}"
        raise InputError(f"{cause.message}; {hint}") from None
    try:
        return pywrapfst.convert(pywrapfst.Fst.read_from_string(data), "vector").write_to_string()
    except pywrapfst.FstError as error:
        raise InputError(f"{cause.message}, and pywrapfst cannot read it") from error


class _FstCursor(ByteCursor):
    def create_truncation_error(self, section: str = "") -> TruncatedInputError:
        return TruncatedInputError("the file ends in the middle of an FST", offset=len(self.data))

    def read_string(self) -> str:
        (size,) = self.read_struct("I")
        if size > _MAX_STRING_BYTES:
            raise InputError("the FST's header is damaged", offset=self.offset - 4)
        return str(self.read_bytes(size), "utf-8", "replace")

    def read_symbol_table(self) -> dict[int, str]:
        if self.read_bytes(4) != _SYMBOLS_MAGIC:
            raise InputError("expected the FST's symbol table", offset=self.offset - 4)
        self.read_string()
        entries = [
            (self.read_string(), self.read_struct("q")[0]) for _ in range(self.read_struct("qq")[1])
        ]
        return {label: symbol for symbol, label in entries}


def parse_fst(data: bytes, offset: int = 0) -> tuple[Fst, int]:
    """Parse the FST at `offset` and return it with its end offset. Offsets index `data`."""
    cursor = _FstCursor(data, offset=offset)
    if cursor.read_bytes(4) != MAGIC:
        raise InputError("not a binary FST or lattice", offset=offset)
    fst_type, arc_type = cursor.read_string(), cursor.read_string()
    version, flags, _, start, n_states, n_arcs = cursor.read_struct("iiQqqq")
    if arc_type not in _COSTS_PER_ARC:
        raise InputError(f"FSTs with {arc_type!r} arcs are not supported", offset=offset)
    if fst_type != "vector" and (fst_type != "const" or _COSTS_PER_ARC[arc_type] > 1):
        raise UnsupportedFstTypeError(f"this FST is of the {fst_type!r} type", offset=offset)
    if not -1 <= start < n_states < 1 << 31 or n_arcs < 0:
        raise InputError("the FST's header is damaged", offset=offset)
    inputs = cursor.read_symbol_table() if flags & _HAS_INPUT_SYMBOLS else None
    outputs = cursor.read_symbol_table() if flags & _HAS_OUTPUT_SYMBOLS else None
    if fst_type == "const":
        fst = _parse_const_fst(cursor, n_states, n_arcs, version == 1 or bool(flags & _IS_ALIGNED))
    else:
        fst = _parse_vector_fst(
            cursor, n_states, _COSTS_PER_ARC[arc_type], arc_type == _COMPACT_ARC_TYPE
        )
    header = {"input_symbols": inputs, "output_symbols": outputs, "log_semiring": arc_type == "log"}
    return replace(fst, start=start, **header), cursor.offset  # type: ignore[arg-type]


def _parse_vector_fst(cursor: _FstCursor, n_states: int, n_costs: int, compact: bool) -> Fst:
    n_available = (len(cursor.data) - cursor.offset) // 4
    words = np.frombuffer(cursor.data, np.int32, n_available, cursor.offset)
    table = kernels.allocate_table(len(words), n_costs)
    n_rows, size = kernels.unpack_states(words, n_states, n_costs, compact, table, 0)
    if n_rows == kernels.TRUNCATED:
        raise cursor.create_truncation_error()
    cursor.offset += 4 * size
    if n_rows == kernels.CORRUPT:
        raise InputError("the FST is damaged: invalid count or state id", offset=cursor.offset)
    return _build_fst(table[:, :n_rows], n_costs, words[:size] if compact else None)


def parse_compact_lattices(data: bytes) -> tuple[list[str], FstBatch, Ints, int] | None:
    """Parse the compact lattices at the start of `data`, which is part of a Kaldi archive.

    Return their keys, the lattices, their offsets and the end offset, or None if there are none.
    """
    if len(data) < 4:
        return None
    views = tuple(np.frombuffer(data, np.int32, (len(data) - n) // 4, n) for n in range(4))
    table, ids = kernels.allocate_table(len(views[0]), 2), np.empty_like(views[0])
    keys, entries = kernels.unpack_archive(
        data, _serialize_header(_COMPACT_ARC_TYPE), views, table, ids
    )
    if not len(entries):
        return None
    starts, end_rows, offsets, end_offsets = entries.T.copy()
    batch = FstBatch(_build_fst(table[:, : end_rows[-1]], 2, ids), np.append(0, end_rows), starts)
    return str(keys.data, "utf-8", "replace").split(" ")[:-1], batch, offsets, int(end_offsets[-1])


def _build_fst(table: Ints, n_costs: int, ids: Ints | None) -> Fst:
    table = table.copy()
    costs = table.view(np.float32)[kernels.COST : kernels.COST + n_costs]
    alignments = None if ids is None else Alignments(ids, table[kernels.FIRST_ID :].T)
    sources, targets, inputs, outputs = table[: kernels.COST]
    costs = costs.T if n_costs > 1 else costs[0]
    return Fst(sources, targets, inputs, outputs, costs, alignments=alignments)


def _parse_const_fst(cursor: _FstCursor, n_states: int, n_arcs: int, aligned: bool) -> Fst:
    """Parse the state table (final cost, first arc, arc count, two epsilon counts) and the arcs."""
    tables = []
    for rows, width in (n_states, 5), (n_arcs, 4):
        cursor.read_bytes(-cursor.offset % 16 if aligned else 0)
        tables.append(
            np.frombuffer(cursor.read_bytes(4 * rows * width), np.int32).reshape(rows, width)
        )
    states, arcs = tables
    if (
        states[:, 2].sum() != n_arcs
        or (states[:, 2] < 0).any()
        or (arcs[:, 3] // max(n_states, 1)).any()
    ):
        raise InputError("the FST is damaged: invalid count or state id", offset=cursor.offset)
    finals = np.flatnonzero(states.view(np.float32)[:, 0] < np.inf)
    final_rows = np.zeros((len(finals), 4), np.int32)
    final_rows[:, 2], final_rows[:, 3] = states[finals, 0], FINAL
    inputs, outputs, costs, targets = np.concatenate([arcs, final_rows]).T
    sources = np.concatenate([np.repeat(np.arange(n_states), states[:, 2]), finals], dtype=np.int32)
    return Fst(sources, targets, inputs, outputs, costs.view(np.float32))


def serialize_fst(fst: Fst) -> bytes:
    """Serialize `fst` as a vector FST. Its costs and alignments determine the arc type."""
    return b"".join(next(serialize_fsts(FstBatch.from_fst(fst))))


def serialize_fsts(batch: FstBatch) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each FST's header and states. Only Kaldi's lattices may share a batch."""
    fst, state_counts = batch.rows, batch.state_counts
    arc_type = "log" if fst.log_semiring else "standard"
    if fst.costs.ndim > 1:
        arc_type = _COMPACT_ARC_TYPE if fst.alignments else "lattice4"
    tables = fst.input_symbols, fst.output_symbols
    flags = _HAS_INPUT_SYMBOLS * bool(tables[0]) | _HAS_OUTPUT_SYMBOLS * bool(tables[1])
    header = _serialize_header(arc_type, flags) + struct.pack("<Q", _compute_properties(fst))
    symbols = b"".join(_serialize_symbol_table(table) for table in tables if table)
    first_states = compute_offsets(state_counts)
    costs = np.ascontiguousarray(fst.costs, np.float32).view(np.int32)
    words, offsets = kernels.pack_states(
        int(first_states[-1]),
        to_int32(fst.sources + batch.repeat_by_row(first_states)),
        to_int32(fst.targets),
        to_int32(fst.inputs),
        to_int32(fst.outputs),
        costs if costs.ndim > 1 else costs[:, None],
        bool(fst.alignments),
        *get_alignment_arrays(fst),
    )
    view, spans = words.data, pairwise(offsets[first_states].tolist())
    for start, n_states, (first, end) in zip(
        batch.starts.tolist(), state_counts.tolist(), spans, strict=True
    ):
        yield header + struct.pack("<qqq", start, n_states, 0) + symbols, view[first:end]


def _serialize_header(arc_type: str, flags: int = 0) -> bytes:
    """Return the start of a vector FST, up to its properties."""
    types = _serialize_string("vector") + _serialize_string(arc_type)
    return MAGIC + types + struct.pack("<ii", 2, flags)


def _compute_properties(fst: Fst) -> int:
    """Compute the property bits. Kaldi's composition is far slower without the sorted bits."""
    properties = _EXPANDED_AND_MUTABLE
    if fst.costs.ndim == 1:
        arcs = np.flatnonzero(fst.targets != FINAL)
        arcs = arcs[np.argsort(fst.sources[arcs], kind="stable")]
        same_state = np.diff(fst.sources[arcs]) == 0
        for labels, bit in (fst.inputs, _INPUTS_SORTED), (fst.outputs, _OUTPUTS_SORTED):
            properties |= 0 if (np.diff(labels[arcs])[same_state] < 0).any() else bit
    return properties


def to_int32(values: Ints) -> Ints:
    """Convert to contiguous int32, the only array type that the kernels are compiled for."""
    return np.ascontiguousarray(values, np.int32)


def get_alignment_arrays(fst: Fst) -> tuple[Ints, Ints]:
    """Return a compact lattice's ids and spans for the kernels, or empty arrays."""
    ids, spans = fst.alignments or (np.empty(0, np.int32), np.empty((0, 2), np.int32))
    read_only_ids = to_int32(ids).view()
    read_only_ids.flags.writeable = False
    return read_only_ids, to_int32(spans)


def _serialize_string(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<i", len(encoded)) + encoded


def _serialize_symbol_table(table: Mapping[int, str]) -> bytes:
    sizes = struct.pack("<qq", max(table) + 1, len(table))
    entries = (
        _serialize_string(symbol) + struct.pack("<q", label) for label, symbol in table.items()
    )
    return b"".join([_SYMBOLS_MAGIC, _serialize_string("symbols"), sizes, *entries])
