"""Causal neural LMs, for lattices and for plain text. Each process loads a model once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from asrbridge.core.files import PathLike
from asrbridge.core.lattice import Lattice
from asrbridge.lattices.sentence_rescoring import SentenceRescoringConfig, rescore_with_sentence_lm
from asrbridge.recipes.fingerprints import Source
from asrbridge.wrappers import huggingface
from asrbridge.wrappers.causal_lm import ARCHITECTURE_SUFFIXES, CausalLm

is_neural_lm = huggingface.is_model_source


@dataclass(frozen=True, slots=True)
class NeuralRescorer:
    """The `LatticeRescorer` of a causal LM."""

    source: Source
    device: str = "cpu"
    config: SentenceRescoringConfig = field(default_factory=SentenceRescoringConfig)

    batch_size = 16

    def rescore_lattices(self, lattices: Sequence[Lattice]) -> list[Lattice]:
        lm = _open_lm(self.source, self.device, True)
        return rescore_with_sentence_lm(lattices, lm, self.config)


def prepare_neural_rescorer(lm: PathLike, device: str = "cpu", **options: Any) -> NeuralRescorer:
    """Locate or download `lm`. `options` are fields of `SentenceRescoringConfig`."""
    config = SentenceRescoringConfig(**options)
    return NeuralRescorer(_locate_lm(lm, device), device, config)


def load_neural_lm(lm: PathLike, device: str = "cpu", *, quantize: bool = False) -> CausalLm:
    """Return the causal LM in the directory `lm`, or with that hub ID."""
    return _open_lm(_locate_lm(lm, device), device, quantize)


def score_sentences(lm: PathLike, sentences: Iterable[str], *, device: str = "cpu") -> list[float]:
    """Compute the natural-log probability of each sentence under a causal neural LM.

    Each sentence is scored as written, from the start of a text to its end token.

    Args:
        lm: A Hugging Face model directory, or a hub ID such as `openai-community/gpt2`.
        sentences: The texts. Their common prefixes are computed once.
        device: `cpu`, `cuda` or `cuda:N`.

    Returns:
        One log probability for each sentence.

    Raises:
        InputError: `lm` is not a causal LM with safetensors weights.
        EngineError: The `neural` extra is missing, or the hub cannot be reached.
    """
    texts = [sentences] if isinstance(sentences, str) else list(sentences)
    return load_neural_lm(lm, device).score_groups([texts])[0].tolist()


def _locate_lm(lm: PathLike, device: str) -> Source:
    directory = huggingface.locate_model(lm, ARCHITECTURE_SUFFIXES)
    huggingface.validate_device(device)
    return Source.of(directory)


@lru_cache(maxsize=2)  # A run may alternate between two models, group by group.
def _open_lm(source: Source, device: str, quantize: bool) -> CausalLm:
    return CausalLm(source.path, device, quantize)
