"""One toolkit over Kaldi, CMU Sphinx and HTK. Each name is imported on first use."""

from typing import TYPE_CHECKING

from asrbridge.core.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from asrbridge.cli.recipe_runs import run_recipe
    from asrbridge.core.archive import Archive
    from asrbridge.core.corpus import Corpus, Recording
    from asrbridge.core.errors import AsrBridgeError, EngineError, InputError, LossError
    from asrbridge.core.features import Features
    from asrbridge.core.frontend import FrontEnd
    from asrbridge.core.lattice import ConfusionNetwork, Lattice
    from asrbridge.core.lexicon import Lexicon, Pronunciation
    from asrbridge.core.model import AcousticModel
    from asrbridge.core.ngram import NgramModel
    from asrbridge.core.transcript import Segment, Transcript, Word
    from asrbridge.formats.audio.reader import read_audio
    from asrbridge.formats.inputs import read_inputs as read_corpus
    from asrbridge.lattices.consensus import consensus as decode_consensus
    from asrbridge.lattices.decoder import rescore as rescore_lattice
    from asrbridge.lattices.paths import best_path as find_best_path
    from asrbridge.recipes.adapt import AdaptConfig
    from asrbridge.recipes.adapt import adapt as adapt_model
    from asrbridge.recipes.align import align, write_alignment
    from asrbridge.recipes.cleaning import clean as clean_text
    from asrbridge.recipes.combine import (
        combine_transcripts,
        combine_translations,
        tune_combination,
    )
    from asrbridge.recipes.convert import convert_file
    from asrbridge.recipes.convert_model import convert_model
    from asrbridge.recipes.correct import correct_file as correct_homophones
    from asrbridge.recipes.dereverb import DereverbConfig
    from asrbridge.recipes.dereverb import dereverberate_corpus as dereverberate
    from asrbridge.recipes.diacritics import restore_file as restore_diacritics
    from asrbridge.recipes.diacritics import train_on_files as train_diacritics
    from asrbridge.recipes.diarize import diarize
    from asrbridge.recipes.features.extraction import compute_features
    from asrbridge.recipes.files import (
        read_features,
        read_lattices,
        read_lexicon,
        read_lm,
        read_model,
        read_transcript,
        write_file,
    )
    from asrbridge.recipes.inspect import inspect_file
    from asrbridge.recipes.language_models import build_lm, compute_perplexity, mix_lms, prune_lm
    from asrbridge.recipes.lexicon.phone_mapping import map_phones
    from asrbridge.recipes.lexicon.pipeline import LexiconConfig
    from asrbridge.recipes.lexicon.pipeline import filter_dictionary as filter_lexicon
    from asrbridge.recipes.lexicon.pipeline import learn as learn_pronunciations
    from asrbridge.recipes.pronunciations import predict_pronunciations, train_g2p
    from asrbridge.recipes.rephrase.pipeline import rephrase as rephrase_message
    from asrbridge.recipes.report.page import extend_report
    from asrbridge.recipes.runner import Runner
    from asrbridge.recipes.score import (
        apply_confidence_map,
        fit_confidence_map,
        score_diarization,
        score_transcripts,
        score_translations,
    )
    from asrbridge.recipes.speak import synthesize_corpus
    from asrbridge.recipes.spontaneity import label_spontaneity, train_spontaneity
    from asrbridge.recipes.train import TrainConfig
    from asrbridge.recipes.train import train as train_model
    from asrbridge.recipes.transcribe import TranscribeConfig, transcribe
    from asrbridge.recipes.transcribe.pipeline import create_rescoring_passes
    from asrbridge.recipes.translate import translate_file
    from asrbridge.recipes.verify import verify_models as compare_models

__version__ = "0.2.0"
__all__ = [
    "AcousticModel",
    "AdaptConfig",
    "Archive",
    "AsrBridgeError",
    "ConfusionNetwork",
    "Corpus",
    "DereverbConfig",
    "EngineError",
    "Features",
    "FrontEnd",
    "InputError",
    "Lattice",
    "Lexicon",
    "LexiconConfig",
    "LossError",
    "NgramModel",
    "Pronunciation",
    "Recording",
    "Runner",
    "Segment",
    "TrainConfig",
    "TranscribeConfig",
    "Transcript",
    "Word",
    "adapt_model",
    "align",
    "apply_confidence_map",
    "build_lm",
    "clean_text",
    "combine_transcripts",
    "combine_translations",
    "compare_models",
    "compute_features",
    "compute_perplexity",
    "convert_file",
    "convert_model",
    "correct_homophones",
    "create_rescoring_passes",
    "decode_consensus",
    "dereverberate",
    "diarize",
    "extend_report",
    "filter_lexicon",
    "find_best_path",
    "fit_confidence_map",
    "inspect_file",
    "label_spontaneity",
    "learn_pronunciations",
    "map_phones",
    "mix_lms",
    "predict_pronunciations",
    "prune_lm",
    "read_audio",
    "read_corpus",
    "read_features",
    "read_lattices",
    "read_lexicon",
    "read_lm",
    "read_model",
    "read_transcript",
    "rephrase_message",
    "rescore_lattice",
    "restore_diacritics",
    "run_recipe",
    "score_diarization",
    "score_transcripts",
    "score_translations",
    "synthesize_corpus",
    "train_diacritics",
    "train_g2p",
    "train_model",
    "train_spontaneity",
    "transcribe",
    "translate_file",
    "tune_combination",
    "write_alignment",
    "write_file",
]
__getattr__ = create_lazy_getattr(__name__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
