"""What a kind of acoustic model or of language model supplies to the passes.

A `ChunkDecoder` or `LatticeRescorer` is an argument of steps. So it is a small frozen dataclass of
plain values, `Source`s and `Result`s, which loads its model through a module-level `lru_cache`,
once in each worker.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from asrbridge.core.arrays import Floats
from asrbridge.core.files import PathLike
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.lattice import Lattice, Weights
from asrbridge.recipes.features.chunks import Chunk
from asrbridge.recipes.runner import Result, Runner

if TYPE_CHECKING:
    from asrbridge.recipes.decoding.lm_adaptation import LmAdapter
    from asrbridge.recipes.decoding.passes import Pass


class AcousticScorer(Protocol):
    """Computes the matrix that an engine searches."""

    @property
    def frame_shift(self) -> float:
        """Seconds per row. A model that subsamples has fewer rows than feature frames."""

    @property
    def acoustic_scale(self) -> float:
        """The factor that makes the scores comparable with LM log-probabilities in a search."""

    def compute_log_likelihoods(self, chunk: Chunk) -> Floats:
        """Return unscaled natural-log scores, as [frame, state or token]."""


class ChunkDecoder(Protocol):
    def decode_chunk(self, chunk: Chunk) -> Lattice | None:
        """Return a word lattice with its LM scores and `weights`, or None if there is no path.

        Times are relative to the start of `chunk`.
        """


class LatticeRescorer(Protocol):
    @property
    def batch_size(self) -> int:
        """The maximum number of lattices in one call of `rescore_lattices`."""

    def rescore_lattices(self, lattices: Sequence[Lattice]) -> list[Lattice]:
        """Return each lattice with new LM scores, keeping its times and spelling."""


@dataclass(frozen=True, slots=True)
class SearchConfig:
    """The fields of `TranscribeConfig` that define a search, after a pass's overrides."""

    model: PathLike | None
    engine: str
    weights: Weights
    dictionary: PathLike | None = None
    lm: PathLike | None = None
    text: Sequence[PathLike] = ()
    text_weight: float | None = None
    words: PathLike | None = None
    g2p: PathLike | None = None
    language: str = "en"
    effort: str = "normal"
    device: str = "cpu"
    encoding: str = "utf-8"
    bandwidth: str | None = None


@dataclass(frozen=True, slots=True)
class Search:
    """A model that is ready to decode with a vocabulary and an LM."""

    front_end: FrontEnd
    """Gives `Chunk.compute_features`, and the sample rate at which audio is split."""
    decoder: ChunkDecoder
    language: Result[None] | None = None
    """A directory from `write_language_model`. The word cache needs it."""
    rescorer: LatticeRescorer | None = None
    """What `LmRescore` applies by default, such as the full order of a truncated LM."""
    lm_adapter: LmAdapter | None = None
    """Refits the weight of `text` for `LmRescore`."""
    rescorers_by_lm: dict[PathLike, LatticeRescorer] = field(default_factory=dict)
    """The LMs that the run's `LmRescore` passes name. The run fills it."""


@dataclass(frozen=True, slots=True)
class ModelKind:
    """A family of acoustic models, with its defaults."""

    name: str
    matches_model: Callable[[PathLike], bool]
    """Whether a value of `model` is of this kind. It loads no weights and uses no network."""
    prepare_search: Callable[[Runner, SearchConfig], Search]
    """Runs in the main process, before any decoding. Raises `InputError` for unusable input."""
    engines: tuple[str, ...]
    """The valid values of `engine`, with the default first."""
    weights: Weights
    passes: tuple[Pass, ...]
    confidence_map: Path | None = None
    """A file from `confidence fit`. None keeps raw posteriors."""
