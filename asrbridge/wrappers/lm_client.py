"""Get a language model from a file, or from `asrbridge lm serve` on this machine."""

import json
import re
from collections.abc import Iterable
from typing import Any

from asrbridge.core.errors import EngineError, InputError
from asrbridge.core.files import PathLike
from asrbridge.core.ngram import NgramModel
from asrbridge.formats import registry
from asrbridge.formats.lm import mapped

LOOPBACK = "127.0.0.1"
_TIMEOUT_SECONDS = 300
# One slash is enough after the scheme, since `pathlib` drops the other.
_SERVER_PATTERN = re.compile(
    r"(?:http:/{1,2})?(?:127\.0\.0\.1|localhost):(\d{1,5})/?", re.IGNORECASE
)
_URL_PATTERN = re.compile(r"https?:/", re.IGNORECASE)


def is_server_address(source: PathLike) -> bool:
    """Return whether `source` is an address such as `http://127.0.0.1:7411`, not a file path."""
    return bool(_SERVER_PATTERN.fullmatch(str(source)) or _URL_PATTERN.match(str(source)))


def load_lm(source: PathLike, words: Iterable[str], *, encoding: str = "utf-8") -> NgramModel:
    """Load a model that scores any sentence over `words` as the model at `source` does.

    A file is read in full. A server sends only the n-grams over `words`, so the search then runs
    locally, with no round trip per word.
    """
    if not is_server_address(source):
        return registry.read(source, kind="lm", encoding=encoding)
    response_body = _send_request(source, "/restrict", "\n".join(sorted(set(words))).encode())
    return mapped.load_lm_from_buffer(response_body, source)


def fetch_server_info(source: PathLike) -> dict[str, Any]:
    """Return the served model's `order`, `counts` and content `digest`."""
    try:
        return json.loads(_send_request(source, "/", None))
    except ValueError as error:
        raise EngineError(f"{source} is not an asrbridge LM server") from error


def _send_request(source: PathLike, route: str, body: bytes | None) -> bytes:
    import http.client  # Slow to import, and most runs have no server.

    address = _SERVER_PATTERN.fullmatch(str(source))
    if not address or int(address[1]) > 0xFFFF:
        raise InputError(f"an LM server must be on this machine: http://{LOOPBACK}:PORT", source)
    connection = http.client.HTTPConnection(LOOPBACK, int(address[1]), timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("GET" if body is None else "POST", route, body)
        response = connection.getresponse()
        if response.status != http.client.OK:
            raise EngineError(f"{source} answered {response.status} {response.reason}")
        return response.read()
    except (OSError, http.client.HTTPException) as error:
        hint = "start one with `asrbridge lm serve LM`"
        raise EngineError(f"no LM server answers at {source} ({error}); {hint}") from error
    finally:
        connection.close()
