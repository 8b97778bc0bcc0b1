"""The decoders that `transcribe` can drive. Each searches state scores and returns a lattice."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from asrbridge.acoustic.conversion.backward_arcs import remove_backward_arcs
from asrbridge.core.arrays import Floats
from asrbridge.core.lattice import Lattice
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.model import AcousticModel
from asrbridge.core.ngram import NgramModel
from asrbridge.ngram.pruning import prune
from asrbridge.wrappers import kaldi, kaldi_graph, pocketsphinx

MAX_KALDI_NGRAMS = 300_000
"""A larger LM is pruned for Kaldi's slow graph build. Rescoring uses the full LM."""


class Decoder(Protocol):
    def decode(self, scores: Floats) -> Lattice | None:
        """Return a timed word lattice for [frame, state] log-likelihoods, or None if no path.

        The LM scores are replaced later, so the acoustic scores must include all other terms.
        """


@dataclass(frozen=True, slots=True)
class Engine:
    convert_model: Callable[[AcousticModel], AcousticModel]
    """Returns the closest model that the engine supports. Every pass uses that model."""
    prepare_graph: Callable[[Path, AcousticModel, Lexicon, NgramModel], None]
    """Writes the files that `open_decoder` needs to a directory."""
    open_decoder: Callable[[Path, AcousticModel, bool], Decoder]
    """Called once in each worker. The last argument is `DecodingResources.wide_beams`."""
    always_cache_graph: bool = False
    """Store the graph in the user's cache even if its inputs are not bundled."""


def prune_for_kaldi(lm: NgramModel) -> NgramModel:
    max_ngrams = max(MAX_KALDI_NGRAMS, 2 * lm.counts[0])
    return prune(lm, size=max_ngrams) if sum(lm.counts) > max_ngrams else lm


def _prepare_kaldi_graph(
    directory: Path, model: AcousticModel, lexicon: Lexicon, lm: NgramModel
) -> None:
    kaldi_graph.build_graph(directory, model, lexicon, prune_for_kaldi(lm))


ENGINES = {
    "sphinx": Engine(remove_backward_arcs, pocketsphinx.prepare_decoder, pocketsphinx.open_decoder),
    "kaldi": Engine(
        lambda model: model,
        _prepare_kaldi_graph,
        lambda directory, model, _: kaldi.open_decoder(directory, model),
        always_cache_graph=True,
    ),
}
