"""The kinds of acoustic model that can align: Gaussian, nnet3 and CTC."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from asrbridge.acoustic.alignment.chunk_alignment import AlignerConfig, ChunkAligner
from asrbridge.acoustic.alignment.ctc_topology import (
    build_ctc_hmm_set,
    merge_delimiter,
    spell_words,
)
from asrbridge.acoustic.alignment.emissions import Emissions, GmmEmissions, MatrixEmissions
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.lexicon import Lexicon
from asrbridge.formats.kaldi.nnet3 import is_nnet3_model
from asrbridge.recipes.align.text import Vocabulary
from asrbridge.recipes.features.bandwidth import partition_by_bandwidth
from asrbridge.recipes.features.chunks import Chunk
from asrbridge.recipes.resources.ctc import CtcScorer, load_ctc_scorer
from asrbridge.recipes.resources.models import (
    AcousticModelHandle,
    choose_dictionary,
    load_acoustic_model,
)
from asrbridge.recipes.resources.new_words import PronunciationProvider
from asrbridge.recipes.resources.nnet3 import Nnet3Handle, load_nnet3_model
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers.huggingface import is_model_source

_MIN_GAUSSIANS, _SMALL_MODEL_CONFIG = 1000, AlignerConfig(garbage_distance=1.0)
"""A smaller model cannot tell a right word from a wrong one, so it rejects only gross mismatch."""
_NNET3_CONFIG = AlignerConfig(garbage_distance=0.4, cost_scale=0.5, stride=1)
_CTC_CONFIG = AlignerConfig(cost_scale=0.3, stride=1)


class AlignmentModel(Hashable, Protocol):
    """A small frozen dataclass, which workers load through `get_aligner`."""

    @property
    def front_end(self) -> FrontEnd: ...

    def create_aligner(self) -> ChunkAligner: ...

    def compute_emissions(self, chunk: Chunk) -> Emissions: ...


@dataclass(frozen=True, slots=True)
class GaussianModel:
    handle: AcousticModelHandle

    @property
    def front_end(self) -> FrontEnd:
        return self.handle.loaded.model.front_end

    @property
    def is_small(self) -> bool:
        model = self.handle.loaded.model
        n_gaussians = np.count_nonzero(model.sum_by_codebook(model.streams[0].weights))
        return bool(n_gaussians < _MIN_GAUSSIANS)

    def create_aligner(self) -> ChunkAligner:
        config = _SMALL_MODEL_CONFIG if self.is_small else AlignerConfig()
        return ChunkAligner(self.handle.loaded.model, self.front_end.frame_period, config)

    def compute_emissions(self, chunk: Chunk) -> Emissions:
        return GmmEmissions(self.handle.loaded.unadapted_decoder, chunk.compute_features())


@dataclass(frozen=True, slots=True)
class Nnet3Model:
    handle: Nnet3Handle

    @property
    def front_end(self) -> FrontEnd:
        return self.handle.loaded.model.front_end

    def create_aligner(self) -> ChunkAligner:
        loaded = self.handle.loaded
        return ChunkAligner(loaded.model, loaded.nnet3.frame_shift, _NNET3_CONFIG)

    def compute_emissions(self, chunk: Chunk) -> Emissions:
        statics = chunk.statics.load().chunks[chunk.index]
        scores = self.handle.loaded.scorer.compute_log_likelihoods(
            chunk.compute_features(), statics
        )
        return MatrixEmissions(get_aligner(self).hmms, scores)


@dataclass(frozen=True, slots=True)
class CtcModel:
    scorer: CtcScorer

    @property
    def front_end(self) -> FrontEnd:
        return self.scorer.front_end

    def create_aligner(self) -> ChunkAligner:
        hmm_set = build_ctc_hmm_set(self.scorer.alphabet, self.front_end)
        return ChunkAligner(hmm_set, self.scorer.frame_shift, _CTC_CONFIG)

    def compute_emissions(self, chunk: Chunk) -> Emissions:
        scores = merge_delimiter(self.scorer.compute_log_likelihoods(chunk), self.scorer.alphabet)
        return MatrixEmissions(get_aligner(self).hmms, scores)


@lru_cache(maxsize=2)
def get_aligner(model: AlignmentModel) -> ChunkAligner:
    return model.create_aligner()


def load_alignment_model(
    runner: Runner,
    model: PathLike | None,
    dictionary: PathLike | None,
    g2p: PathLike | None,
    *,
    guess: bool,
    device: str | None,
    encoding: str,
) -> tuple[AlignmentModel, Vocabulary]:
    if model and is_model_source(model):
        if dictionary or g2p:
            raise InputError("a CTC `model` spells words, so it takes no `dictionary` or `g2p`")
        scorer = load_ctc_scorer(model, device or "cpu")
        spell = partial(spell_words, scorer.alphabet)
        return CtcModel(scorer), Vocabulary(Lexicon({}), Lexicon({}), spell)
    result: GaussianModel | Nnet3Model
    if model and is_nnet3_model(model):
        result = Nnet3Model(load_nnet3_model(model))
    else:
        result = GaussianModel(load_acoustic_model(model, None, encoding))
    source = choose_dictionary(result.handle, dictionary, encoding)
    pronouncer = PronunciationProvider(runner, result.handle, source, g2p)
    return result, create_vocabulary(pronouncer, guess=guess)


def select_band_models(
    runner: Runner, model: AlignmentModel, corpus: Corpus, bandwidth: str | None, allow_pipes: bool
) -> list[tuple[AlignmentModel, Corpus]]:
    """Pair each band's part of `corpus` with its model. A neural model serves both."""
    if not isinstance(model, GaussianModel):
        return [(model, corpus)]
    return [
        (GaussianModel(replace(model.handle, is_narrow_band=band == "narrow")), part)
        for band, part in partition_by_bandwidth(runner, corpus, bandwidth, allow_pipes).items()
    ]


def create_vocabulary(pronouncer: PronunciationProvider, *, guess: bool = True) -> Vocabulary:
    return Vocabulary(
        pronouncer.index_lexicon(),
        pronouncer.model_handle.loaded.model.fillers,
        (lambda words: pronouncer.predict_for_decoding(words).lexicon) if guess else None,
    )
