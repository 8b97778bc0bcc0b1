"""A table of phone replacements: each line has a phone, followed by those that replace it."""

import re

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines
from asrbridge.formats.registry import require_plain_text


def read_phone_table(path: PathLike, *, encoding: str = "utf-8") -> dict[str, tuple[str, ...]]:
    """Read the table. A phone alone on its line is deleted, and `##` starts a comment line."""
    require_plain_text(path, "a table of phones")
    table: dict[str, tuple[str, ...]] = {}
    for line, text in numbered_lines(path, encoding):
        # A spreadsheet may quote a cell. An unclosed quote is X-SAMPA's stress mark.
        phone, *replacement = re.sub(r'(?<![^\t])"([^"\t]+)"(?![^\t])', r"\1", text).split() or [
            text
        ]
        if phone.startswith("##"):
            continue
        if not replacement and len(phone) > 2 and ("," in phone[1:] or ";" in phone[1:]):
            message = f"{phone[:80]!r} looks like CSV; separate the columns with tabs or spaces"
            raise InputError(message, path, line=line)
        if table.setdefault(phone, tuple(replacement)) != tuple(replacement):
            raise InputError(f"{phone[:80]!r} has two different replacements", path, line=line)
    if not table:
        raise InputError("holds no phones", path, line=1)
    return table
