"""Sphinx, HTK and Kaldi models of Gaussian mixtures."""

from dataclasses import replace

from asrbridge.core.errors import InputError
from asrbridge.formats.kaldi.decoding_graph import is_decoding_graph
from asrbridge.recipes.decoding.bundled_lm import add_novels_lm
from asrbridge.recipes.decoding.compiled_graph import prepare_gaussian_graph_search
from asrbridge.recipes.decoding.gaussian_decoder import DEFAULT_WEIGHTS, NgramDecoder
from asrbridge.recipes.decoding.grammar import is_grammar, prepare_grammar
from asrbridge.recipes.decoding.interfaces import ModelKind, Search, SearchConfig
from asrbridge.recipes.decoding.lm_adaptation import apply_text_and_words
from asrbridge.recipes.decoding.passes import (
    AcousticRescore,
    Adapt,
    Consensus,
    Decode,
    LmRescore,
    WordCache,
)
from asrbridge.recipes.decoding.rescoring_lm import RescoringLm
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.confidence import BUNDLED_CALIBRATION
from asrbridge.recipes.resources.engines import ENGINES
from asrbridge.recipes.resources.models import (
    choose_dictionary,
    load_acoustic_model,
    prepare_decoding_resources,
)
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path

_LM_WEIGHT, _WORD_PENALTY = DEFAULT_WEIGHTS.lm_scale, DEFAULT_WEIGHTS.word_penalty
"""The searches keep these, so that tuning the run's weights repeats only the cheap passes."""

DEFAULT_PASSES = (
    # More speech barely improves a speaker's first transform.
    Decode(
        name="fast search",
        sample_seconds=45.0,
        pruning_threshold=0.25,
        lm_weight=_LM_WEIGHT,
        word_penalty=_WORD_PENALTY,
    ),
    Adapt(),
    Decode(name="adapted search", lm_weight=_LM_WEIGHT, word_penalty=_WORD_PENALTY),
    Adapt(),
    AcousticRescore(intermediate=True),  # It improves the supervision. A third round adds little.
    Adapt(),
    AcousticRescore(),
    LmRescore(intermediate=True),
    WordCache(name="language rescoring"),
    Consensus(),
)
GRAMMAR_PASSES = (
    Decode(name="fast search"),
    Adapt(),
    Decode(name="adapted search"),
    Adapt(),
    AcousticRescore(),
    LmRescore(),
    Consensus(),
)
"""A grammar's search is exact and cheap, and it has no LM to rescore with."""


def _prepare_search(runner: Runner, config: SearchConfig) -> Search:
    if config.lm and is_decoding_graph(config.lm):
        return prepare_gaussian_graph_search(config.lm, config)
    encoding = config.encoding
    model_handle = load_acoustic_model(config.model, config.engine, encoding, config.bandwidth)
    front_end = model_handle.loaded.model.front_end
    dictionary = choose_dictionary(model_handle, config.dictionary, encoding)
    lm = Source.of(config.lm or get_bundled_model_path("en-us.lm.bin"), encoding)
    if is_grammar(lm.path):
        if config.text or config.words:
            raise InputError("is a grammar, so `text` and `words` do not apply", lm.path)
        return Search(front_end, prepare_grammar(runner, model_handle, dictionary, lm))
    dictionary, lm, lm_adapter = apply_text_and_words(runner, model_handle, dictionary, lm, config)
    rescorer = None
    if not (config.lm or config.text):
        lm, rescorer = add_novels_lm(runner, lm)
    resources = prepare_decoding_resources(runner, model_handle, dictionary, lm)
    # The narrow beams are tuned for the default LM, and lose more words with a weaker one.
    resources = replace(resources, wide_beams=config.effort == "thorough" or not rescorer)
    decoder, language = NgramDecoder(model_handle, resources), resources.language
    return Search(front_end, decoder, language, rescorer or RescoringLm(language), lm_adapter)


KIND = ModelKind(
    "gaussian",
    lambda _: True,
    _prepare_search,
    tuple(ENGINES),
    DEFAULT_WEIGHTS,
    DEFAULT_PASSES,
    BUNDLED_CALIBRATION,
)
