"""A handle to a CTC model, which each worker loads once."""

from dataclasses import dataclass
from functools import lru_cache

from asrbridge.core.arrays import Floats
from asrbridge.core.files import PathLike
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.models.ctc import Alphabet
from asrbridge.formats.audio.decoding import FULL_SCALE
from asrbridge.recipes.features.chunks import Chunk
from asrbridge.recipes.fingerprints import Source
from asrbridge.wrappers import huggingface
from asrbridge.wrappers.ctc_network import ARCHITECTURE_SUFFIXES, CtcNetwork


@dataclass(frozen=True, slots=True)
class CtcScorer:
    """An `AcousticScorer` whose columns are the tokens of `alphabet`. Steps can depend on it."""

    source: Source
    device: str = "cpu"
    acoustic_scale: float = 1.0

    @property
    def network(self) -> CtcNetwork:
        return _open_network(self.source, self.device)

    @property
    def alphabet(self) -> Alphabet:
        return self.network.alphabet

    @property
    def frame_shift(self) -> float:
        return self.network.frame_shift

    @property
    def front_end(self) -> FrontEnd:
        """The cheapest features with which `prepare_chunks` can split audio for this model."""
        rate = self.network.sample_rate
        return FrontEnd(sample_rate=rate, high_hz=rate / 4, n_filters=2, n_cepstra=1)

    def compute_log_likelihoods(self, chunk: Chunk) -> Floats:
        """Return the [frame, token] log posteriors of `chunk`."""
        samples = chunk.read_samples(self.network.sample_rate)
        return self.network.compute_log_probs(samples / FULL_SCALE)


def load_ctc_scorer(model: PathLike, device: str = "cpu") -> CtcScorer:
    """Locate or download `model`, and validate it without loading its weights."""
    directory = huggingface.locate_model(model, ARCHITECTURE_SUFFIXES)
    huggingface.validate_device(device)
    scorer = CtcScorer(Source.of(directory), device)
    scorer.network.validate_weights()
    return scorer


@lru_cache(maxsize=2)  # A run may alternate between two models, group by group.
def _open_network(source: Source, device: str) -> CtcNetwork:
    return CtcNetwork(source.path, device)
