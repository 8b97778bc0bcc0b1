"""Tab-separated rows whose text cells a spreadsheet does not evaluate."""

import re
from collections.abc import Iterable

from asrbridge.formats.common.fields import is_number

_FORMULA_START = re.compile(r"""'*[-=+@"]""")


def format_row(cells: Iterable[object], prefix: str = "'") -> str:
    r"""Join `cells` with tabs, and add `prefix` to each that starts a formula or a quotation.

    Tabs and line ends inside a cell become spaces. Negative numbers and `-` are unchanged.

    >>> format_row(["=1+1", -2.5, "a\tb"]).split("\t")
    ["'=1+1", '-2.5', 'a b']
    """
    texts = [" ".join(str(cell).split()) for cell in cells]
    return "\t".join([prefix + text if _needs_prefix(text) else text for text in texts])


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `format_row` added, if any."""
    return cell[1:] if cell.startswith("'") and _needs_prefix(cell[1:]) else cell


def _needs_prefix(text: str) -> bool:
    if not _FORMULA_START.match(text):
        return False
    return not (text == "-" or (text[0] == "-" and is_number(text)))
