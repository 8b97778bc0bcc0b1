"""OpenFst's text form, as `fstprint` writes it, and symbol tables.

A line is `source target input [output] [weight]`, or `state [weight]` for a final state. In Kaldi's
lattices a weight is `graph,acoustic`, or `graph,acoustic,id_id_id` if they are compact.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from asrbridge.core.arrays import Bools, Ints, compute_offsets
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, create_binary, numbered_lines, read_text, write_lines
from asrbridge.core.fst import EPSILON, FINAL, NO_STATE, Fst, FstBatch
from asrbridge.core.lattice import Alignments
from asrbridge.formats.common.fields import MAX_NUMBER
from asrbridge.formats.openfst.binary import get_alignment_arrays, to_int32
from asrbridge.formats.openfst.text_kernels import (
    COMMAS,
    END,
    END_ID,
    FIRST_ID,
    LINE,
    MALFORMED_WEIGHT,
    NUMBER,
    START,
    WIDTH,
    format_rows,
    scan_lines,
)

EPSILON_SYMBOL = "<eps>"
_EPSILON_SPELLINGS = (EPSILON_SYMBOL, "<epsilon>", "<EPS>")
_MAX_UNUSED_STATES = 1 << 20


def read_symbols(path: PathLike, encoding: str = "utf-8") -> dict[int, str]:
    """Read a table of `symbol id` lines, such as Kaldi's `words.txt`."""
    symbols = {}
    for line_number, line in numbered_lines(path, encoding):
        fields = line.split()
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 9:
            raise InputError("expected a symbol and its number", path, line=line_number)
        symbols[int(fields[1])] = fields[0]
    return symbols


def write_symbols(symbols: Mapping[int, str], path: PathLike) -> None:
    write_lines(path, (f"{symbol} {number}" for number, symbol in symbols.items()))


def read_fst_text(path: PathLike, encoding: str = "utf-8") -> Fst:
    """Read a text FST. Symbolic labels get ids in order of occurrence, and a symbol table."""
    return parse_fst_text(read_text(path, encoding), path)


def write_fst_text(fst: Fst, path: PathLike) -> None:
    with create_binary(path) as stream:
        stream.write(format_fst_text(fst))


def parse_fst_text(text: str, path: PathLike, first_line: int = 1) -> Fst:
    data = text.encode() + b"\n"
    codes = np.frombuffer(data, np.uint8)
    lines, costs, ids = scan_lines(codes, int(np.count_nonzero(codes == ord("\n"))))
    field_counts, comma_counts, numbers = (
        lines[:, WIDTH],
        lines[:, COMMAS],
        lines[:, NUMBER : NUMBER + 4],
    )
    width = 3 if _is_acceptor(field_counts, comma_counts, numbers) else 4
    is_arc, is_weighted = field_counts >= width, (field_counts == 2) | (field_counts == width + 1)
    weight_type = int(max(comma_counts[is_weighted][:1], default=0))
    is_invalid = (numbers[:, 0] < 0) | (is_arc & (numbers[:, 1] < 0)) | (field_counts > width + 1)
    is_invalid |= (~is_arc & (field_counts > 2)) | (
        is_weighted & ((comma_counts != weight_type) | (comma_counts < 0))
    )
    if is_invalid.any():
        labels = "label" if width == 3 else "input output"
        weight = (
            ("cost", "graph,acoustic", "graph,acoustic,ids")[weight_type]
            if weight_type >= 0
            else "weight"
        )
        message = f"expected `source target {labels} [{weight}]` or `state [{weight}]`"
        raise InputError(message, path, line=first_line + int(lines[is_invalid.argmax(), LINE]))
    costs[~is_weighted] = 0
    costs[np.abs(costs) > MAX_NUMBER] *= np.inf  # As OpenFst reads them.
    inputs = _parse_labels(data, lines, is_arc, 2)
    outputs = inputs if width == 3 else _parse_labels(data, lines, is_arc, 3)
    spans = (lines[:, FIRST_ID : END_ID + 1] * is_weighted[:, None]).astype(np.int32)
    fst = Fst(
        numbers[:, 0].astype(np.int32),
        np.where(is_arc, numbers[:, 1], FINAL).astype(np.int32),
        inputs[0],
        outputs[0],
        costs if weight_type else costs[:, 0],
        int(numbers[0, 0]) if len(lines) else NO_STATE,
        inputs[1],
        outputs[1],
        Alignments(ids, spans) if weight_type == 2 else None,
    )
    if fst.n_states > 2 * len(lines) + _MAX_UNUSED_STATES:
        message = f"its {len(lines):,} lines use state numbers up to {fst.n_states - 1:,}"
        raise InputError(message, path, line=first_line)
    return fst


def _is_acceptor(field_counts: Ints, comma_counts: Ints, numbers: Ints) -> bool:
    """Detect an acceptor. A four-field line has either two labels, or a label and a weight."""
    is_unambiguous = (
        (field_counts == 3)
        | (field_counts == 5)
        | ((field_counts == 4) & ((comma_counts == 2) | (comma_counts == MALFORMED_WEIGHT)))
    )
    if is_unambiguous.any():
        return bool(field_counts[is_unambiguous.argmax()] != 5)
    arcs = field_counts == 4
    return bool((numbers[arcs, 2:] < 0).any() and (comma_counts[arcs] >= 0).all())


def _parse_labels(
    data: bytes, lines: Ints, is_arc: Bools, field: int
) -> tuple[Ints, dict[int, str] | None]:
    labels = np.where(is_arc, lines[:, NUMBER + field], EPSILON).astype(np.int32)
    if labels.min(initial=0) >= 0:
        return labels, None
    spans = lines[is_arc][:, [START + field, END + field]].tolist()
    texts = [data[start:end].decode() for start, end in spans]
    names = [name for name in dict.fromkeys(texts) if name not in _EPSILON_SPELLINGS]
    numbers = {name: number for number, name in enumerate(names, 1)}
    labels[is_arc] = [numbers.get(text, EPSILON) for text in texts]
    return labels, dict(enumerate([EPSILON_SYMBOL, *names]))


def format_fst_text(fst: Fst) -> bytes:
    """Format `fst` as UTF-8. The text format requires the start state to come first."""
    return format_fst_texts(FstBatch.from_fst(fst))[0]


@np.errstate(invalid="ignore")  # A cost that is NaN is printed as it is.
def format_fst_texts(batch: FstBatch) -> list[bytes]:
    """Format each FST. One whose start state has no rows accepts nothing, and has no text."""
    fst, first_rows = batch.rows, batch.first_rows[:-1]
    if not len(fst.sources):
        return [b""]
    states = np.where(fst.sources == batch.repeat_by_row(batch.starts), -1, fst.sources)
    states = states + batch.repeat_by_row(compute_offsets(batch.state_counts + 1))
    order = np.argsort(2 * states + (fst.targets == FINAL), kind="stable")
    columns = [(fst.inputs, fst.input_symbols), (fst.outputs, fst.output_symbols)]
    names = bytearray()
    labels = np.array(
        [_encode_labels(*c, names) for c in columns[bool(fst.alignments) :]], np.int32
    )
    costs = np.ascontiguousarray(fst.costs, np.float64).reshape(len(order), -1)
    n_digits = 7 if fst.costs.ndim > 1 or fst.costs.itemsize < 8 else 10
    ids, spans = get_alignment_arrays(fst)
    max_name_length = max(map(len, names.split(b"\n")))
    capacity = len(order) * (100 + 2 * max_name_length) + 11 * int(
        (spans[:, 1] - spans[:, 0]).sum()
    )
    arcs = (
        to_int32(fst.sources),
        to_int32(fst.targets),
        labels,
        np.frombuffer(bytes(names), np.uint8),
    )
    text, offsets = format_rows(
        order, *arcs, costs, n_digits, bool(fst.alignments), ids, spans, capacity
    )
    has_start = (fst.sources[order[first_rows]] == batch.starts).tolist()
    byte_spans = zip(pairwise(offsets[batch.first_rows].tolist()), has_start, strict=True)
    return [text[first:end].tobytes() if is_shown else b"" for (first, end), is_shown in byte_spans]


def _encode_labels(labels: Ints, symbols: Mapping[int, str] | None, names: bytearray) -> Ints:
    """Encode `labels` for `format_rows`, and append their symbols to `names`."""
    if labels.min() < 0:
        raise InputError(f"an arc has the label {labels.min()}")
    if not symbols:
        return labels
    unique_labels, indices = np.unique(labels, return_inverse=True)
    starts = []
    for label in unique_labels.tolist():
        starts.append(~len(names))
        names += f"{symbols.get(label) or label or EPSILON_SYMBOL}\n".encode()
    return np.array(starts)[indices]
