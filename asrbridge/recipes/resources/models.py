"""Handles to the models that steps depend on, and the objects that workers load from them."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from asrbridge.acoustic.adaptation.speaker_adapter import SpeakerAdapter
from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.acoustic.decoding.viterbi import ViterbiDecoder
from asrbridge.acoustic.frontend.bandwidth import derive_narrow_band_model
from asrbridge.core.cache import get_cache_directory
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines, write_lines
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.model import AcousticModel
from asrbridge.core.ngram import NgramModel
from asrbridge.core.protection import register_model_directory
from asrbridge.formats import registry
from asrbridge.formats.kaldi.lexicon import index_weighted_lexicon
from asrbridge.formats.model.dictionary import find_dictionary, read_dictionary
from asrbridge.formats.model.files import collect_discovered_files, record_discovered_files
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.engines import ENGINES, Decoder
from asrbridge.recipes.resources.vocabulary import build_decoding_lexicon
from asrbridge.recipes.runner import Result, Runner
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path

LM_FILE, LEXICON_FILE = "lm.npz", "lexiconp.txt"
"""File names in the output directories of steps."""
DECODING_ORDER = 3
"""The engines search with trigrams at most. Pass 4 applies a model's full order."""
BUNDLED_MIXTURE_STAGE = "mixture"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AcousticModelHandle:
    """A handle to an acoustic model, converted for `engine` unless that is None."""

    source: Source
    engine: str | None = None
    is_narrow_band: bool = False
    """Use the model that `derive_narrow_band_model` makes of it, which has the same states."""

    @property
    def loaded(self) -> LoadedAcousticModel:
        return _load_model(self)

    def read_lexicon(self, dictionary: Source) -> Lexicon:
        """Read `dictionary` in this model's phone set. Some phones may remain unknown."""
        return read_dictionary(dictionary.path, self.loaded.model, encoding=dictionary.encoding)


class LoadedAcousticModel:
    def __init__(self, model_handle: AcousticModelHandle) -> None:
        self._convert_model = (
            ENGINES[model_handle.engine].convert_model
            if model_handle.engine
            else lambda model: model
        )
        source = model_handle.source
        with collect_discovered_files() as paths:
            self._original = registry.read(source.path, "model", encoding=source.encoding)
        if model_handle.is_narrow_band:
            self._original = derive_narrow_band_model(self._original)
        self.external_files = [
            path for path in paths if path.exists() and not path.is_relative_to(source.path)
        ]
        self.model: AcousticModel = self._convert_model(self._original)

    @cached_property
    def viterbi_decoder(self) -> ViterbiDecoder:
        return ViterbiDecoder(self.model)

    @cached_property
    def unadapted_decoder(self) -> ViterbiDecoder:
        """The decoder for untransformed features, which a SAT model mismatches."""
        si_model = self._original.speaker_independent
        return ViterbiDecoder(self._convert_model(si_model)) if si_model else self.viterbi_decoder

    @cached_property
    def adapter(self) -> SpeakerAdapter:
        return SpeakerAdapter(self.viterbi_decoder.scorer)


@dataclass(frozen=True, slots=True)
class DecodingResources:
    """An acoustic model with its lexicon, language model and search graph."""

    model_handle: AcousticModelHandle
    language: Result[None]
    search_graph: Result[None]
    wide_beams: bool = False
    """Whether pocketsphinx searches more widely, in about twice the time."""

    @property
    def loaded(self) -> LoadedDecodingResources:
        return _load_resources(self)


class LoadedDecodingResources:
    def __init__(self, resources: DecodingResources) -> None:
        self._resources = resources
        self.lm = read_language_model(resources.language)

    @cached_property
    def decoding_lm(self) -> NgramModel:
        return self.lm.truncate_order(DECODING_ORDER)

    @cached_property
    def builder(self) -> GraphBuilder:
        return GraphBuilder(
            self._resources.model_handle.loaded.model, read_lexicon(self._resources.language)
        )

    @cached_property
    def decoder(self) -> Decoder:
        model_handle = self._resources.model_handle
        return ENGINES[str(model_handle.engine)].open_decoder(
            self._resources.search_graph.path, model_handle.loaded.model, self._resources.wide_beams
        )


def load_acoustic_model(
    model: PathLike | None, engine: str | None, encoding: str, bandwidth: str | None = None
) -> AcousticModelHandle:
    """Return a handle to `model` or the bundled model. Read it now, to fail early."""
    if engine is not None and engine not in ENGINES:
        raise InputError(f"unknown engine {engine!r}; choose from {', '.join(ENGINES)}")
    register_model_directory(model or get_bundled_model_path("en-us"))
    model_handle = AcousticModelHandle(
        Source.of(model or get_bundled_model_path("en-us"), encoding), engine, bandwidth == "narrow"
    )
    record_discovered_files(model_handle.loaded.external_files)
    for assumption in model_handle.loaded.model.assumptions:
        _log.warning("%s: %s", model, assumption)
    return model_handle


def choose_dictionary(
    model_handle: AcousticModelHandle, dictionary: PathLike | None, encoding: str
) -> Source:
    """Return `dictionary`, or else the model's dictionary, or else the bundled one."""
    path = model_handle.source.path
    if dictionary is None and path != get_bundled_model_path("en-us"):
        dictionary_paths = find_dictionary(path, model_handle.loaded.model, encoding=encoding)
        dictionary = (
            dictionary_paths[0]
            if dictionary_paths
            else get_bundled_model_path("cmudict-en-us.dict")
        )
        record_discovered_files([Path(dictionary)])
        _log.info("dictionary: %s", dictionary if dictionary_paths else "bundled; see `dictionary`")
    return Source.of(dictionary or get_bundled_model_path("cmudict-en-us.dict"), encoding)


def prepare_decoding_resources(
    runner: Runner, model_handle: AcousticModelHandle, dictionary: Source, lm: Source
) -> DecodingResources:
    """Match the dictionary to the language model, and have the engine prepare its search.

    Results that depend only on bundled files are shared between runs, in the user's cache.
    """
    language = prepare_language(runner, model_handle, dictionary, lm)
    cache = get_cache_directory() if are_bundled(model_handle.source, dictionary, lm) else None
    if ENGINES[str(model_handle.engine)].always_cache_graph:
        cache = get_cache_directory()
    wide_handle = replace(model_handle, is_narrow_band=False)  # Both bands share the graph.
    search_graph = runner.build_directory(
        "search graph", _prepare_search_graph, wide_handle, language, directory=cache
    )
    return DecodingResources(model_handle, language, search_graph)


def prepare_language(
    runner: Runner, model_handle: AcousticModelHandle, dictionary: Source, lm: Source
) -> Result[None]:
    """Store the LM with the pronunciations of its words, and warn of those that have none."""
    is_bundled = are_bundled(model_handle.source, dictionary, lm)
    cache = get_cache_directory() if is_bundled else None
    wide_handle = replace(model_handle, is_narrow_band=False)
    language = runner.build_directory(
        "language", _prepare_language, wide_handle, dictionary, lm, directory=cache
    )
    if not is_bundled:
        for _, warning in numbered_lines(language.path / "warnings.txt"):
            _log.warning("%s", warning)
    return language


def are_bundled(*sources: Source) -> bool:
    """Return whether all `sources` are bundled files, or the cached mixture of the bundled LMs."""
    return all(
        source.path.parent == get_bundled_model_path("")
        or source.path.parent.parent == get_cache_directory() / BUNDLED_MIXTURE_STAGE
        for source in sources
    )


def is_bundled_pair(model_handle: AcousticModelHandle, dictionary: Source) -> bool:
    """Return whether these are the bundled model and its dictionary, which need no validation."""
    bundled_paths = tuple(map(get_bundled_model_path, ("en-us", "cmudict-en-us.dict")))
    return (model_handle.source.path, dictionary.path) == bundled_paths


def store_language_model(directory: Path, source: Source) -> NgramModel:
    """Convert an LM once to the format that all workers memory-map."""
    write_language_model(
        directory, lm := registry.read(source.path, "lm", encoding=source.encoding)
    )
    return lm


def write_language_model(directory: Path, lm: NgramModel) -> None:
    registry.write(lm, directory / LM_FILE, "lm", "mapped-lm")


@lru_cache(maxsize=3)  # A mixture and its two components.
def read_language_model(prepared: Result[None]) -> NgramModel:
    return registry.read(prepared.path / LM_FILE, "lm", "mapped-lm")


@lru_cache(maxsize=2)
def _load_model(model_handle: AcousticModelHandle) -> LoadedAcousticModel:
    return LoadedAcousticModel(model_handle)


@lru_cache(maxsize=1)
def _load_resources(resources: DecodingResources) -> LoadedDecodingResources:
    return LoadedDecodingResources(resources)


def _prepare_language(
    directory: Path, model_handle: AcousticModelHandle, dictionary: Source, lm: Source
) -> None:
    model = model_handle.loaded.model
    full_lexicon = model_handle.read_lexicon(dictionary)
    words = store_language_model(directory, lm).words
    lexicon, warnings = build_decoding_lexicon(words, full_lexicon, model, dictionary.path)
    store_lexicon(directory, lexicon)
    write_lines(directory / "warnings.txt", warnings)


def store_lexicon(directory: Path, lexicon: Lexicon) -> None:
    registry.write(
        lexicon, directory / LEXICON_FILE, "dictionary", "kaldi-lexiconp", allow_lossy=True
    )


def read_lexicon(language: Result[None]) -> Lexicon:
    return index_weighted_lexicon(language.path / LEXICON_FILE)


def _prepare_search_graph(
    directory: Path, model_handle: AcousticModelHandle, language: Result[None]
) -> None:
    lm = read_language_model(language).truncate_order(DECODING_ORDER)
    ENGINES[str(model_handle.engine)].prepare_graph(
        directory, model_handle.loaded.model, read_lexicon(language), lm
    )
