"""Decode with a compiled Kaldi graph, whose own scores take the place of an n-gram model's."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import override

from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.lattice import Weights
from asrbridge.core.phones import map_lexicon_to_model
from asrbridge.formats.kaldi.decoding_graph import locate_decoding_graph
from asrbridge.formats.kaldi.nnet3 import locate_model_file
from asrbridge.formats.kaldi.recipe_layout import list_lang_directories
from asrbridge.formats.model.dictionary import filter_by_model_phones
from asrbridge.formats.model.files import find_first_file
from asrbridge.recipes.decoding.adaptation import ChunkAdaptation, apply_adaptation
from asrbridge.recipes.decoding.gaussian_decoder import GaussianDecoder
from asrbridge.recipes.decoding.hypothesis import Hypothesis
from asrbridge.recipes.decoding.interfaces import Search, SearchConfig
from asrbridge.recipes.features.chunks import Chunk
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.models import choose_dictionary, load_acoustic_model
from asrbridge.recipes.resources.nnet3 import create_source
from asrbridge.recipes.runner import Result
from asrbridge.wrappers.kaldi import SEARCH_OPTIONS, GraphSearch
from asrbridge.wrappers.programs import require_program

_BEAM_SCALES = {"fast": 0.75, "normal": 1.0, "thorough": 1.25}
_GAUSSIAN_ACOUSTIC_SCALE = 0.1
"""`mkgraph.sh` scales self-loops by this."""


def load_graph(path: PathLike, model_file: Path, config: SearchConfig) -> Source:
    """Check the graph at `path` against the model and `config`, and identify it by its files."""
    require_program("latgen-faster-mapped")
    if config.text or config.words:
        raise InputError(
            "is a compiled graph, so `text` and `words` do not apply; "
            "to build a new graph, give an n-gram model as `lm`",
            path,
        )
    graph = locate_decoding_graph(path)
    graph.check_phones(find_first_file(list_lang_directories(model_file.parent), "phones.txt"))
    return create_source(Path(path), graph.files.values())


def scale_search_options(options: dict[str, float], effort: str) -> dict[str, float]:
    scale = _BEAM_SCALES[effort]
    max_active = max(round(options["max-active"] * scale**3), options.get("min-active", 0))
    return options | {"beam": options["beam"] * scale, "max-active": min(max_active, 2**31 - 1)}


@dataclass(frozen=True)
class GaussianGraphDecoder(GaussianDecoder):
    """Searches a Kaldi Gaussian model's own graph."""

    graph: Source
    dictionary: Source | None
    """For the alignments that supervise adaptation. None is the graph's `align_lexicon.int`."""
    effort: str

    @property
    @override
    def builder(self) -> GraphBuilder:
        return _load_builder(self)

    @override
    def decode_adapted(
        self, chunk: Chunk, adaptation: ChunkAdaptation | None, weights: Weights, threshold: float
    ) -> Hypothesis:
        features, decoder = apply_adaptation(chunk, self.model_handle, adaptation)
        if lattice := _open_search(self).decode(decoder.scorer.compute_log_likelihoods(features)):
            return self._align_best_path(replace(lattice, weights=weights), features, decoder)
        return Hypothesis()

    @override
    def rescore_adapted(
        self,
        chunk: Chunk,
        adaptation: ChunkAdaptation | None,
        weights: Weights,
        previous: Result[Hypothesis],
    ) -> Hypothesis:
        """Search again: acoustic rescoring needs an n-gram model to restore the LM scores."""
        return self.decode_adapted(chunk, adaptation, weights, math.inf)


def prepare_gaussian_graph_search(path: PathLike, config: SearchConfig) -> Search:
    """Prepare the search of a Gaussian model whose `lm` is the compiled graph at `path`."""
    model_handle = load_acoustic_model(config.model, None, config.encoding, config.bandwidth)
    model_file = locate_model_file(model_handle.source.path)
    if model_file.suffix != ".mdl" or not model_file.is_file():
        raise InputError(
            "is a Kaldi graph, so `model` must be the Kaldi model directory that it was built for",
            path,
        )
    graph, dictionary = load_graph(path, model_file, config), None
    if config.dictionary or locate_decoding_graph(path).read_lexicon() is None:
        dictionary = choose_dictionary(model_handle, config.dictionary, config.encoding)
    decoder = GaussianGraphDecoder(model_handle, graph, dictionary, config.effort)
    return Search(model_handle.loaded.model.front_end, decoder)


@lru_cache(maxsize=1)
def _load_builder(decoder: GaussianGraphDecoder) -> GraphBuilder:
    model = decoder.model_handle.loaded.model
    if decoder.dictionary:
        lexicon = decoder.model_handle.read_lexicon(decoder.dictionary)
    else:
        graph_lexicon = locate_decoding_graph(decoder.graph.path).read_lexicon()
        assert graph_lexicon is not None
        lexicon = map_lexicon_to_model(graph_lexicon, model)
    return GraphBuilder(model, filter_by_model_phones(lexicon, model))


@lru_cache(maxsize=1)
def _open_search(decoder: GaussianGraphDecoder) -> GraphSearch:
    model_handle = decoder.model_handle
    return GraphSearch(
        locate_model_file(model_handle.source.path),
        locate_decoding_graph(decoder.graph.path),
        model_handle.loaded.model.front_end.frame_period,
        _GAUSSIAN_ACOUSTIC_SCALE,
        scale_search_options(SEARCH_OPTIONS, decoder.effort),
    )
