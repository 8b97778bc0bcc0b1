"""Load a G2P model by name, and format its predictions."""

import logging
from pathlib import Path

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.garbage_collection import pause_garbage_collection
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.models.g2p import G2PModel
from asrbridge.formats import registry
from asrbridge.language.g2p import guessing

_RULES_DIRECTORY = Path(guessing.__file__).with_name("rules")
_MIN_PROBABILITY = 0.0001
_log = logging.getLogger(__name__)


def locate_g2p(name: PathLike) -> Path:
    """Return `name` if it is a file, or else the bundled rules for a language code (`fr`)."""
    bundled_rules = {file.stem: file for file in sorted(_RULES_DIRECTORY.glob("*.rules"))}
    if Path(name).is_file():
        return Path(name)
    if str(name).lower() not in bundled_rules:
        raise InputError(
            f"no such file, nor a language with rules ({', '.join(bundled_rules)})", name
        )
    return bundled_rules[str(name).lower()]


def read_g2p(name: PathLike, encoding: str = "utf-8") -> G2PModel:
    path = locate_g2p(name)
    return registry.read(
        path, "g2p", encoding="utf-8" if path.parent == _RULES_DIRECTORY else encoding
    )


@pause_garbage_collection()
def round_probabilities(lexicon: Lexicon, keep_probabilities: bool) -> Lexicon:
    """Round probabilities to four decimals, never to zero, or else remove them."""

    def round_probability(probability: float | None) -> float | None:
        return max(round(probability or 0, 4), _MIN_PROBABILITY) if keep_probabilities else None

    return Lexicon(
        {
            word: tuple(
                [Pronunciation(v.phones, round_probability(v.probability)) for v in variants]
            )
            for word, variants in lexicon.entries.items()
        }
    )


def log_letter_replacements(predictions: guessing.Guesses) -> None:
    for word, letters in predictions.replaced.items():
        changes = (
            f"{letter!r}, read as {replacement!r}" for letter, replacement in letters.items()
        )
        _log.warning("%s: the model has never seen %s", word, " or ".join(changes))
