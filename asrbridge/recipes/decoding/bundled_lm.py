"""The default LM of a Gaussian model: pocketsphinx's trigram, interpolated with a 4-gram of novels.

The searches use one fixed mixture, which is built once and cached. `LmRescore` interpolates the two
models on the lattices, with a weight for each speaker.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrbridge.core.cache import get_cache_directory
from asrbridge.core.lattice import Lattice
from asrbridge.lattices.decoder import rescore_with_mixture
from asrbridge.ngram.mixing import mix
from asrbridge.recipes.decoding.hypothesis import Hypothesis
from asrbridge.recipes.decoding.rescoring_lm import BEAM, MAX_TOKENS
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.models import (
    BUNDLED_MIXTURE_STAGE,
    DECODING_ORDER,
    LM_FILE,
    are_bundled,
    read_language_model,
    store_language_model,
    write_language_model,
)
from asrbridge.recipes.resources.text_lm import estimate_domain_weight
from asrbridge.recipes.runner import Result, Runner

NOVELS_LM = Path(__file__).parents[2] / "data" / "novels-en.lm.bin.xz"
_SEARCH_WEIGHT = 0.3
"""On read books this gives three quarters of the best weight's gain in log perplexity."""


@dataclass(frozen=True, slots=True)
class InterpolatedLm:
    """The `LatticeRescorer` of two n-gram models that spell words as the decoder does."""

    general_lm: Result[None]
    domain_lm: Result[None]
    domain_weight: float = _SEARCH_WEIGHT

    batch_size = 1

    def estimate_weight(self, hypotheses: Sequence[Result[Hypothesis]]) -> float:
        """Return the `domain_weight` that best fits the words of `hypotheses`."""
        lines = (" ".join(word.text for word in result.load().words) for result in hypotheses)
        return estimate_domain_weight(
            read_language_model(self.general_lm), read_language_model(self.domain_lm), lines
        )

    def rescore_lattices(self, lattices: Sequence[Lattice]) -> list[Lattice]:
        models = read_language_model(self.general_lm), read_language_model(self.domain_lm)
        weights = 1 - self.domain_weight, self.domain_weight
        return [rescore_with_mixture(item, models, weights, BEAM, MAX_TOKENS) for item in lattices]


def add_novels_lm(runner: Runner, lm: Source) -> tuple[Source, InterpolatedLm]:
    """Interpolate `lm` with the novels. Return the decoding LM and the rescorer."""
    cache = get_cache_directory()
    directory = cache if are_bundled(lm) else None
    general_lm = runner.build_directory(
        "general model", store_language_model, lm, directory=directory
    )
    novels_lm = runner.build_directory("novels model", _store_novels_lm, directory=cache)
    mixture = runner.build_directory(
        BUNDLED_MIXTURE_STAGE, _write_decoding_lm, general_lm, novels_lm, directory=directory
    )
    return Source(mixture.path / LM_FILE, mixture.key), InterpolatedLm(general_lm, novels_lm)


def _store_novels_lm(directory: Path) -> None:
    store_language_model(directory, Source.of(NOVELS_LM))


def _write_decoding_lm(directory: Path, *stored_models: Result[None]) -> None:
    models = [read_language_model(lm).truncate_order(DECODING_ORDER) for lm in stored_models]
    write_language_model(directory, mix(models, [1 - _SEARCH_WEIGHT, _SEARCH_WEIGHT]))
