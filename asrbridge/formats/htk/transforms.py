"""HTK's transforms, as text: adaptation (`~a`) and input (`~j`) transforms."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.files import write_lines
from asrbridge.core.transform import Affine, Target, Transform
from asrbridge.formats.common.fields import derive_file_id
from asrbridge.formats.common.one_per_file import list_input_files, write_items
from asrbridge.formats.common.token_stream import TokenStream, format_float_rows
from asrbridge.formats.htk.parameter_kinds import decode_kind, encode_kind
from asrbridge.formats.model.transform_coercion import require_finite_transforms
from asrbridge.formats.transcript.coercion import check_lossy_conversion

_SUFFIXES = (".xform", ".cmllr", ".mllr")
_TOKEN = r'<[^<>\s]*>|"(?:[^"\\]|\\.)*"|~[A-Za-z]|[^\s<"]+|\S'
_GLOBAL_CLASS = "global"
_GLOBAL_CLASS_DEFINITION = (
    "<MMFIDMASK> * <PARAMETERS> MIXBASE <NUMCLASSES> 1 <CLASS> 1 {*.state[2-100].mix[1-1024]}"
)
"""All Gaussians. It is written inline, so that HTK needs no separate base class file."""
_TARGETS: dict[str, Target] = {"MLLRMEAN": "means", "CMLLR": "features", "SEMIT": "features"}


def read_htk_transforms(path: Path, *, encoding: str = "utf-8") -> Iterator[Transform]:
    for file in list_input_files(path, _SUFFIXES):
        tokens = TokenStream(file, encoding, _TOKEN)
        if tokens.accept("~a") or tokens.accept("~j"):
            tokens.read_token("a name")
        if tokens.accept("<MMFIDMASK>"):
            transform = _read_input_transform(tokens, derive_file_id(file))
        else:
            transform = _read_adaptation_transform(tokens, derive_file_id(file))
        if tokens.next_token:
            raise tokens.create_unexpected_token_error("the end of the file")
        yield transform


def write_htk_transforms(
    transforms: Iterable[Transform],
    path: Path,
    *,
    allow_lossy: bool = False,
    htk_kind: str = "USER",
) -> None:
    """Write transforms. A feature transform without an offset is a `~j` of kind `htk_kind`."""

    def write_transform(transform: Transform, file: Path) -> None:
        first_class, name = (
            transform.classes[0],
            file.name.replace("\\", "\\\\").replace('"', '\\"'),
        )
        is_projection = first_class.offset is None or not first_class.is_square
        if transform.target == "features" and is_projection and len(transform.classes) == 1:
            lines = [f'~j "{name}"', *format_input_transform(first_class, htk_kind)]
        else:
            lines = [f'~a "{name}"', *_format_adaptation_transform(transform, allow_lossy)]
        write_lines(file, lines)

    write_items(
        require_finite_transforms(transforms), path, _SUFFIXES, write_transform, format_name="htk"
    )


def format_input_transform(affine: Affine, kind: str) -> list[str]:
    """Return the lines of a transform of features of parameter kind `kind`."""
    header = "<MMFIDMASK> *", f"<{decode_kind(encode_kind(kind))}>", "<LINXFORM>"
    return [*header, *_format_linear_transform(affine)]


def _read_input_transform(tokens: TokenStream, name: str) -> Transform:
    tokens.read_token("a mask")
    tokens.read_token("a parameter kind")
    if tokens.accept("<PREQUAL>"):
        raise tokens.create_error(
            "a transform that comes before the deltas (<PREQUAL>) is not supported"
        )
    tokens.expect("<LINXFORM>")
    return Transform(name, "features", (_read_linear_transform(tokens),))


def _read_adaptation_transform(tokens: TokenStream, name: str) -> Transform:
    tokens.expect("<ADAPTKIND>")
    tokens.read_token("BASE or TREE")
    tokens.expect("<BASECLASS>")
    if tokens.next_token.upper() == _GLOBAL_CLASS_DEFINITION.split()[0]:
        for token in re.findall(_TOKEN, _GLOBAL_CLASS_DEFINITION):
            if tokens.read_token("the global base class") != token:
                raise tokens.create_error("only the global base class can be defined inline")
        base_classes = _GLOBAL_CLASS
    else:
        tokens.expect("~b")
        base_classes = tokens.read_token("the base classes' name").strip('"')
    if tokens.accept("<PARENTXFORM>"):
        raise tokens.create_error("a transform that builds on a parent transform is not supported")
    tokens.expect("<XFORMSET>")
    tokens.expect("<XFORMKIND>")
    if tokens.next_token.upper() not in _TARGETS:
        raise tokens.create_unexpected_token_error(" or ".join(_TARGETS))
    target = _TARGETS[tokens.read_token("a kind").upper()]
    tokens.expect("<NUMXFORMS>")
    classes = []
    for number in range(1, 1 + tokens.read_count("a count of transforms")):
        tokens.expect("<LINXFORM>")
        tokens.expect(str(number))
        classes.append(_read_linear_transform(tokens))
        if not classes[-1].is_square or classes[-1].matrix.shape != classes[0].matrix.shape:
            raise tokens.create_error("adaptation transforms must be square, and all of one size")
    return Transform(
        name, target, tuple(classes), base_classes, _read_assignments(tokens, len(classes))
    )


def _read_assignments(tokens: TokenStream, n_classes: int) -> tuple[int, ...]:
    tokens.expect("<XFORMWGTSET>")
    assignments: list[int] = []
    while not assignments or tokens.next_token:
        tokens.expect("<CLASSXFORM>")
        tokens.expect(str(len(assignments) + 1))
        assignments.append(tokens.read_count("a transform's number", min_value=0) - 1)
        if assignments[-1] >= n_classes:
            raise tokens.create_error(f"there is no transform {assignments[-1] + 1}")
    return () if assignments == list(range(n_classes)) else tuple(assignments)


def _read_linear_transform(tokens: TokenStream) -> Affine:
    tokens.expect("<VECSIZE>")
    tokens.read_count("a vector size")
    offset = _read_vector(tokens, "<BIAS>") if tokens.accept("<OFFSET>") else None
    if tokens.accept("<LOGDET>"):
        tokens.read_floats(1, "a log determinant")
    tokens.expect("<BLOCKINFO>")
    sizes = [
        tokens.read_count("a block's size") for _ in range(tokens.read_count("a count of blocks"))
    ]
    blocks = [_read_block(tokens, number) for number in range(1, len(sizes) + 1)]
    if len(blocks) > 1 and [block.shape for block in blocks] != [(size, size) for size in sizes]:
        raise tokens.create_error(
            "the preceding blocks are not square with the sizes in <BLOCKINFO>"
        )
    if offset is not None and len(offset) != sum(map(len, blocks)):
        raise tokens.create_error("the preceding offset and matrix differ in size")
    if (
        tokens.next_token.upper() == "<VARIANCE>"
    ):  # A semi-tied transform's floor, used in training.
        _read_vector(tokens, "<VARIANCE>")
    return Affine.from_blocks(blocks, offset)


def _read_vector(tokens: TokenStream, keyword: str) -> Floats:
    tokens.expect(keyword)
    return tokens.read_floats(tokens.read_count("a vector size"), "a value")


def _read_block(tokens: TokenStream, number: int) -> Floats:
    for keyword in ("<BLOCK>", str(number), "<XFORM>"):
        tokens.expect(keyword)
    n_rows, n_columns = (
        tokens.read_count("a count of rows"),
        tokens.read_count("a count of columns"),
    )
    return tokens.read_floats(n_rows * n_columns, "a weight").reshape(n_rows, n_columns)


def _format_adaptation_transform(transform: Transform, allow_lossy: bool) -> Iterator[str]:
    scales = (affine.variance_scale for affine in transform.classes)
    if any(scale is not None and (scale != 1).any() for scale in scales):
        check_lossy_conversion(f"the variance scales of {transform.id}", allow_lossy)
    class_count = len(transform.assignments or transform.classes)
    is_global = transform.base_classes == _GLOBAL_CLASS and class_count == 1
    base_classes = _GLOBAL_CLASS_DEFINITION if is_global else f'~b "{transform.base_classes}"'
    yield from ("<ADAPTKIND>BASE", f"<BASECLASS>{base_classes}", "<XFORMSET>")
    yield "<XFORMKIND>" + ("CMLLR" if transform.target == "features" else "MLLRMEAN")
    yield f"<NUMXFORMS> {len(transform.classes)}"
    for number, affine in enumerate(transform.classes, 1):
        yield f"<LINXFORM> {number}"
        yield from _format_linear_transform(affine, with_determinant=transform.target == "features")
    yield "<XFORMWGTSET>"
    for number, index in enumerate(transform.assignments or range(len(transform.classes)), 1):
        yield f"<CLASSXFORM> {number} {index + 1}"


def _format_linear_transform(affine: Affine, with_determinant: bool = False) -> Iterator[str]:
    blocks = (
        [affine.matrix[span, span] for span in affine.spans] if affine.blocks else [affine.matrix]
    )
    yield f"<VECSIZE> {affine.matrix.shape[1]}"
    if affine.offset is not None:
        yield from ("<OFFSET>", f"<BIAS> {len(affine.offset)}", *format_float_rows(affine.offset))
    if with_determinant and affine.is_square:  # HTK stores the log of the squared determinant.
        yield f"<LOGDET> {2 * np.linalg.slogdet(affine.matrix.astype(float))[1]:.9g}"
    yield f"<BLOCKINFO> {len(blocks)} " + " ".join(str(block.shape[1]) for block in blocks)
    for number, block in enumerate(blocks, 1):
        yield from (
            f"<BLOCK> {number}",
            "<XFORM> {} {}".format(*block.shape),
            *format_float_rows(block),
        )
