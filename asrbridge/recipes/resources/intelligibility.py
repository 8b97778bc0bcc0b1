"""Score the intelligibility of an utterance in noise, with the bundled US English models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np

from asrbridge.acoustic.decoding.alignment import Alignment, align_words
from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.acoustic.frontend import compute_features
from asrbridge.acoustic.intelligibility.masking import (
    MaskingAnalyzer,
    MaskingResult,
    extract_noise_excerpts,
)
from asrbridge.acoustic.intelligibility.prediction import (
    IntelligibilityFeatures,
    extract_intelligibility_features,
    predict_word_probabilities,
)
from asrbridge.core.arrays import Floats
from asrbridge.core.bundled import DATA_DIRECTORY
from asrbridge.core.cache import get_cache_directory
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.models.intelligibility import IntelligibilityModel
from asrbridge.formats.model.dictionary import read_dictionary
from asrbridge.formats.native import intelligibility as listener_file
from asrbridge.language.normalize import Normalizer
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources import models
from asrbridge.recipes.resources.models import AcousticModelHandle
from asrbridge.recipes.resources.new_words import PronunciationProvider
from asrbridge.recipes.runner import Result, Runner
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path

SAMPLE_RATE = 16000

_PADDING_SAMPLES = SAMPLE_RATE // 4
_DITHER_LEVEL = 2e-4
"""Relative to the peak. The acoustic model was not trained on digital silence."""


@dataclass(frozen=True, slots=True)
class IntelligibilityScores:
    intelligibility: float
    """The expected fraction of words that a listener recognizes."""
    area: float
    """The paper's measure: the area under `curve`."""
    curve: Floats
    """The normalised log-likelihood at each of `acoustic.intelligibility.SNRS`."""
    words: tuple[tuple[str, float], ...]
    """Each normalized word, with the probability that a listener recognizes it."""


@dataclass(frozen=True, slots=True)
class IntelligibilityScorer:
    """A handle on the scoring models that can be passed to steps. Preparation is cached."""

    model_handle: AcousticModelHandle
    dictionary: Source
    language_resources: Result[None]

    @classmethod
    def prepare_models(cls, runner: Runner) -> IntelligibilityScorer:
        model_handle = AcousticModelHandle(Source.of(get_bundled_model_path("en-us")))
        sources = (
            Source.of(get_bundled_model_path("cmudict-en-us.dict")),
            Source.of(get_bundled_model_path("en-us.lm.bin")),
        )
        result = runner.build_directory(
            "english",
            _store_language_resources,
            model_handle,
            *sources,
            directory=get_cache_directory(),
        )
        return cls(model_handle, sources[0], result)

    @property
    def loaded(self) -> LoadedScorer:
        return _load_scorer(self)

    def predict_oov_pronunciations(self, runner: Runner, words: Iterable[str]) -> Lexicon:
        """Predict pronunciations for the `words` that the dictionary lacks."""
        oov_words = sorted({word for word in words if word not in self.loaded.lexicon})
        return (
            PronunciationProvider(runner, self.model_handle, self.dictionary)
            .predict_for_decoding(oov_words)
            .lexicon
        )


class LoadedScorer:
    def __init__(self, scorer: IntelligibilityScorer) -> None:
        self._scorer = scorer
        self.lm = models.read_language_model(scorer.language_resources)
        self.lexicon = models.read_lexicon(scorer.language_resources)

    def score_speech(
        self, samples: Floats, words: Sequence[str], noise: Floats, snr: float, g2p_lexicon: Lexicon
    ) -> IntelligibilityScores:
        """Score `samples` in `noise` at `snr` dB. Both must be at `SAMPLE_RATE`.

        `words` must come from `normalize_words`, and `noise` must already be validated.
        """
        speech = np.pad(samples, _PADDING_SAMPLES)
        alignment = self.align_speech(speech, words, g2p_lexicon)
        masking, features = self.extract_features(
            speech, alignment, extract_noise_excerpts(noise, len(speech)), snr
        )
        probabilities = predict_word_probabilities(self._intelligibility_model, features).tolist()
        word_probabilities = tuple(zip(words, probabilities, strict=True))
        return IntelligibilityScores(
            float(np.mean(probabilities)), masking.area, masking.curve, word_probabilities
        )

    def align_speech(self, speech: Floats, words: Sequence[str], g2p_lexicon: Lexicon) -> Alignment:
        if oov_words := [w for w in words if w not in self.lexicon and w not in g2p_lexicon]:
            raise InputError(
                f"no pronunciation for {format_truncated_list(oov_words)}; respell it in English"
            )
        if not words or not speech.any():
            raise InputError("its audio is silent" if words else "it has no words to say")
        loaded_model = self._scorer.model_handle.loaded
        lexicon = Lexicon(
            {w: (g2p_lexicon if w in g2p_lexicon else self.lexicon)[w] for w in words}
        )
        dither = np.random.default_rng(0).normal(0, _DITHER_LEVEL, len(speech))
        scaled_speech = 20_000 * (speech / np.abs(speech).max() + dither)
        features = compute_features(scaled_speech, loaded_model.model.front_end)
        builder = GraphBuilder(loaded_model.model, lexicon)
        if (
            alignment := align_words(words, features, builder, loaded_model.viterbi_decoder)
        ) is None:
            raise InputError(f"its {len(words)} words cannot be aligned with its audio")
        return alignment

    def extract_features(
        self, speech: Floats, alignment: Alignment, noises: Sequence[Floats], snr: float
    ) -> tuple[MaskingResult, IntelligibilityFeatures]:
        masking = self._meter.measure_masking(speech, alignment, noises)
        model = self._scorer.model_handle.loaded.model
        return masking, extract_intelligibility_features(masking, alignment, snr, model, self.lm)

    @cached_property
    def _meter(self) -> MaskingAnalyzer:
        return MaskingAnalyzer(self._scorer.model_handle.loaded.model)

    @cached_property
    def _intelligibility_model(self) -> IntelligibilityModel:
        return listener_file.read_intelligibility_model(DATA_DIRECTORY / "listener.npz")


def normalize_words(text: str) -> list[str]:
    """Split `text` into words, with numbers and abbreviations expanded."""
    return _get_normalizer().normalize(text).split()


_get_normalizer = cache(Normalizer)
_load_scorer = lru_cache(maxsize=1)(LoadedScorer)


def _store_language_resources(
    directory: Path, model_handle: AcousticModelHandle, dictionary: Source, lm: Source
) -> None:
    models.store_lexicon(directory, read_dictionary(dictionary.path, model_handle.loaded.model))
    models.store_language_model(directory, lm)
