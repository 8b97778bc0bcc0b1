"""The base of XML readers: encoding, errors with line numbers, and no entity expansion."""

import re
from pathlib import Path
from xml.parsers import expat

from asrbridge.core.errors import InputError
from asrbridge.core.files import read_bytes, read_text

XML_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)")


def read_xml_text(path: Path, encoding: str) -> str:
    """Read a file as text. A file that is not valid UTF-8 uses its declared encoding."""
    content = read_bytes(path)
    declared = _DECLARED_ENCODING.match(content)
    # Editors save a file as UTF-8 and leave its declaration as it was.
    if declared and encoding == "utf-8" and "\ufffd" in content.decode(errors="replace"):
        encoding = declared[1].decode()
    return read_text(path, encoding)


class XmlParser:
    """Subclasses set the handlers of `_parser`, and then call `feed`."""

    def __init__(self, path: Path, format_name: str) -> None:
        self._path, self._format_name = path, format_name
        self._parser = expat.ParserCreate("utf-8")
        self._parser.EntityDeclHandler = self._reject_entity

    def feed(self, text: str) -> None:
        body = text.lstrip()
        blank_lines = text.count("\n", 0, len(text) - len(body))
        try:
            self._parser.Parse(body.encode(), True)
        except expat.ExpatError as error:
            message = f"broken or unfinished XML: {expat.ErrorString(error.code)}"
            raise InputError(message, self._path, line=error.lineno + blank_lines) from error

    def _create_error(self, message: str) -> InputError:
        return InputError(message, self._path, line=self._parser.CurrentLineNumber)

    def _reject_entity(self, name: str, *_: object) -> None:
        raise self._create_error(
            f"declares the entity {name[:40]}, which {self._format_name} files do not use"
        )
