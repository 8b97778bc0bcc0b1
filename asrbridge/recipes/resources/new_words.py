"""Add out-of-vocabulary words to the dictionary and the language model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from asrbridge.core.arguments import reject_string, to_list
from asrbridge.core.cache import get_cache_directory
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.ngram_assembly import NgramList, assemble_ngram_model
from asrbridge.core.phones import map_lexicon_to_model
from asrbridge.formats import registry
from asrbridge.formats.g2p import model as g2p_file
from asrbridge.formats.g2p.word_list import read_word_list
from asrbridge.formats.model.dictionary import filter_by_model_phones, format_unknown_phones
from asrbridge.formats.sphinx.dictionary import index_sphinx_dictionary
from asrbridge.language.g2p import guessing
from asrbridge.language.g2p.guessing import Guesses
from asrbridge.ngram.mixing import mix
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.g2p import locate_g2p, log_letter_replacements, read_g2p
from asrbridge.recipes.resources.models import (
    LEXICON_FILE,
    LM_FILE,
    AcousticModelHandle,
    is_bundled_pair,
    store_lexicon,
    write_language_model,
)
from asrbridge.recipes.resources.vocabulary import find_oov_parts, find_spelling, has_no_digits
from asrbridge.recipes.runner import Runner

_N_PREDICTIONS, _MIN_PROBABILITY_RATIO = 3, 0.25
"""More predictions, or ones less probable relative to the best, mostly add confusions."""
_WORD_PROBABILITY, _MAX_TOTAL_PROBABILITY = 1e-4, 0.05
"""The unigram probability added per listed word, and its cap for the whole list."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PronunciationProvider:
    """A run's dictionary, with G2P for the words that it lacks."""

    runner: Runner
    model_handle: AcousticModelHandle
    dictionary: Source
    g2p: PathLike | None = None
    """By default a fast model is trained on the dictionary and stored in the cache."""
    training_dictionary: Source | None = None
    """Overrides the G2P training data, so that adding words does not cause retraining."""
    _guesses: dict[tuple[str, ...], Guesses] = field(
        default_factory=dict, init=False, compare=False
    )
    """Training tokenizes a text twice: to select the matching speech, and to build examples."""

    def read_lexicon(self) -> Lexicon:
        return _read_usable_lexicon(self.model_handle, self.dictionary)

    def index_lexicon(self) -> Lexicon:
        """Return the entries of `read_lexicon`, with less start-up time and slower lookups."""
        if is_bundled_pair(self.model_handle, self.dictionary):
            return _index_bundled_dictionary(self.dictionary)
        return self.read_lexicon()

    def predict_nbest(self, words: Sequence[str], n: int) -> Guesses:
        """Predict `n` pronunciations per word, in the acoustic model's phone set."""
        if not words:
            return Guesses(Lexicon({}), {}, {})
        predictions = guessing.guess(
            [read_g2p(self._get_g2p_path(), self.dictionary.encoding)], to_list(words), n
        )
        model = self.model_handle.loaded.model
        mapped_lexicon = (
            map_lexicon_to_model(predictions.lexicon, model)
            if predictions.lexicon
            else predictions.lexicon
        )
        usable_lexicon = filter_by_model_phones(mapped_lexicon, model)
        unknown_phones = format_unknown_phones(mapped_lexicon, model)
        failures = {
            word: f"the acoustic model lacks the phones {unknown_phones}"
            for word in mapped_lexicon.entries
            if word not in usable_lexicon
        }
        return Guesses(usable_lexicon, predictions.failures | failures, predictions.replaced)

    def predict_for_decoding(self, words: Sequence[str]) -> Guesses:
        """Predict a few pronunciations per word, scaled so that the best has probability 1."""
        if guesses := self._guesses.get(key := tuple(to_list(words))):
            return guesses
        predictions, entries = self.predict_nbest(words, _N_PREDICTIONS), {}
        for word, variants in predictions.lexicon.entries.items():
            ratios = ((v, (v.probability or 0) / (variants[0].probability or 1)) for v in variants)
            entries[word] = tuple(
                v._replace(probability=round(p, 2))
                for v, p in ratios
                if p >= _MIN_PROBABILITY_RATIO
            )
        if entries:
            descriptions = (
                f"{word} ({' '.join(variants[0].phones)})" for word, variants in entries.items()
            )
            _log.warning("guessed how to say %s", format_truncated_list(descriptions))
        self._guesses[key] = Guesses(Lexicon(entries), predictions.failures, predictions.replaced)
        return self._guesses[key]

    def complete_lexicon(self, lexicon: Lexicon, written: Iterable[str]) -> Lexicon:
        """Return `lexicon` with predictions for the OOV parts of the tokens in `written`."""
        reject_string(written, "written")
        fillers = self.model_handle.loaded.model.fillers
        oov_parts = (
            p for word in dict.fromkeys(written) for p in find_oov_parts(word, lexicon, fillers)
        )
        predictions = self.predict_for_decoding(
            [part for part in dict.fromkeys(oov_parts) if has_no_digits(part)]
        )
        return Lexicon({**lexicon.entries, **predictions.lexicon.entries})

    def extend_dictionary(self, words: Lexicon) -> Source:
        """Return the dictionary with `words` added, replacing entries case-insensitively."""
        if not words:
            return self.dictionary
        result = self.runner.build_directory(
            "dictionary", _write_extended_dictionary, self.model_handle, self.dictionary, words
        )
        return Source(result.path / LEXICON_FILE, result.key)

    def _get_g2p_path(self) -> Path:
        if self.g2p:
            return locate_g2p(self.g2p)
        model_handle = replace(self.model_handle, engine=None)
        arguments = model_handle, self.training_dictionary or self.dictionary
        return (
            self.runner.build_directory(
                "g2p", _train_g2p, *arguments, directory=get_cache_directory()
            ).path
            / "model"
        )


def add_word_list(
    provider: PronunciationProvider, lm: Source, path: PathLike
) -> tuple[PronunciationProvider, Source]:
    """Add the word list at `path` to the dictionary and the language model."""
    phones, encoding = provider.model_handle.loaded.model.phones, provider.dictionary.encoding
    word_list = read_word_list(path, phones, encoding=encoding)
    known_lexicon, oov_words = look_up_words(word_list, provider.read_lexicon())
    predictions = provider.predict_for_decoding(oov_words)
    log_g2p_warnings(predictions, path)
    words = Lexicon({**known_lexicon.entries, **predictions.lexicon.entries})
    lm = boost_unigrams(provider.runner, lm, words.entries)
    return replace(
        provider,
        dictionary=provider.extend_dictionary(words),
        training_dictionary=provider.dictionary,
    ), lm


def look_up_words(word_list: Lexicon, dictionary: Lexicon) -> tuple[Lexicon, list[str]]:
    """Return the pronunciations from `word_list`, or else `dictionary`, and the OOV words."""
    forms = {word: find_spelling(word, dictionary) for word in word_list.entries}
    pronunciations = {
        word: word_list[word] or (dictionary[form] if form else ()) for word, form in forms.items()
    }
    return Lexicon({w: variants for w, variants in pronunciations.items() if variants}), [
        w for w in pronunciations if not pronunciations[w]
    ]


def log_g2p_warnings(predictions: Guesses, path: PathLike) -> None:
    """Log a warning for each word that has unknown letters or no prediction."""
    log_letter_replacements(predictions)
    for word, reason in predictions.failures.items():
        _log.warning("%s: left out %s: %s. Write its phones after it", path, word[:80], reason)


def boost_unigrams(runner: Runner, lm: Source, words: Iterable[str]) -> Source:
    """Return `lm` interpolated with a uniform unigram model of `words`."""
    if not (word_list := sorted(words)):
        raise InputError("none of the listed words has a pronunciation")
    result = runner.build_directory("listed words", _write_boosted_lm, lm, word_list)
    return Source(result.path / LM_FILE, result.key)


@cache
def _index_bundled_dictionary(dictionary: Source) -> Lexicon:
    return index_sphinx_dictionary(dictionary.path)


def _read_usable_lexicon(model_handle: AcousticModelHandle, dictionary: Source) -> Lexicon:
    return filter_by_model_phones(model_handle.read_lexicon(dictionary), model_handle.loaded.model)


def _train_g2p(directory: Path, model_handle: AcousticModelHandle, dictionary: Source) -> None:
    g2p_file.write_g2p_model(
        guessing.train(_read_usable_lexicon(model_handle, dictionary), epochs=0),
        directory / "model",
    )


def _write_extended_dictionary(
    directory: Path, model_handle: AcousticModelHandle, dictionary: Source, words: Lexicon
) -> None:
    lowercase_entries = {word.lower(): variants for word, variants in words.entries.items()}
    original_entries = _read_usable_lexicon(model_handle, dictionary).entries.items()
    entries = (
        {word: lowercase_entries.get(word.lower(), variants) for word, variants in original_entries}
        | lowercase_entries
        | {**words.entries}
    )
    store_lexicon(directory, Lexicon(entries))


def _write_boosted_lm(directory: Path, lm: Source, word_list: list[str]) -> None:
    general_lm = registry.read(lm.path, "lm", encoding=lm.encoding)
    words = list(
        {word.lower(): find_spelling(word, general_lm) or word for word in word_list}.values()
    )
    log_probs = np.full(len(words), -np.log(len(words)), np.float32)
    ids = np.arange(len(words), dtype=np.int32)[:, None]
    unigrams = assemble_ngram_model(words, [NgramList(ids, log_probs, np.zeros_like(log_probs))])
    weight = min(_WORD_PROBABILITY * len(words), _MAX_TOTAL_PROBABILITY)
    write_language_model(directory, mix([general_lm, unigrams], [1 - weight, weight]))
