"""Generate paraphrases with a Hugging Face model, and keep those with mutual entailment."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

from asrbridge.core.cache import get_cache_directory
from asrbridge.core.files import PathLike
from asrbridge.core.models.paraphrases import Paraphrase
from asrbridge.language.paraphrase.rewording import Edit, Paraphraser, apply_edits, find_sentences
from asrbridge.language.paraphrase.syntax import find_tokens, split_words
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers import huggingface, paraphrase_models

DEFAULT_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_MIN_ENTAILMENT = 0.98
_MIN_ROUND_TRIP, _MIN_NOUN_ROUND_TRIP = -3.8, -2.5
"""The log probability of a substitute, plus that of the original word as a substitute for it.

Entailment models accept related words, such as "station" for "platform", and most often nouns.
"""
_MIN_FIT_SCORE = -1.5
"""The trigram's part of an edit's score. It is low where a verb needs another complement."""
_MIN_PREFIX_LENGTH = 3
_BATCH_SIZE = 16
"""The number of sentences that are paraphrased together."""

type _StoredEdit = tuple[float, int, int, str]


class _Candidate(NamedTuple):
    word: re.Match[str]
    """A match in the original sentence."""
    substitute: re.Match[str]
    """A match in the paraphrase."""
    edit: Edit
    min_reverse_log_prob: float


class NeuralParaphraser:
    """Results are cached by sentence, and the models are loaded only for an uncached one."""

    def __init__(
        self, reworder: Paraphraser, model: PathLike, entailment_model: PathLike | None, device: str
    ) -> None:
        self._reworder, self._device = reworder, device
        huggingface.validate_device(device)
        self._generator_source = Source.of(
            huggingface.locate_model(model, paraphrase_models.GENERATOR_SUFFIXES)
        )
        directory = huggingface.locate_model(
            entailment_model or DEFAULT_ENTAILMENT_MODEL, paraphrase_models.ENTAILMENT_SUFFIXES
        )
        paraphrase_models.get_entailment_label(directory)
        self._classifier_source = Source.of(directory)

    def propose_edits(self, messages: Sequence[str]) -> list[list[Edit]]:
        """Return the accepted edits of each message. Each replaces one word."""
        matches = [find_sentences(message) for message in messages]
        sentences = list(dict.fromkeys(match[0] for group in matches for match in group))
        accepted: dict[str, list[_StoredEdit]] = {}

        def paraphrase_batch(index: int) -> list[_StoredEdit]:
            if sentences[index] not in accepted:
                accepted.update(self._paraphrase_sentences(sentences[index : index + _BATCH_SIZE]))
            return accepted[sentences[index]]

        with Runner(get_cache_directory() / "paraphrases", 1) as runner:
            for index, sentence in enumerate(sentences):
                key = [sentence, self._generator_source, self._classifier_source]
                result = runner.compute_value("sentences", partial(paraphrase_batch, index), key)
                accepted[sentence] = result.load()
        return [
            [
                Edit(score, match.start() + start, match.start() + end, text)
                for match in group
                for score, start, end, text in accepted[match[0]]
            ]
            for group in matches
        ]

    def _paraphrase_sentences(self, sentences: Sequence[str]) -> dict[str, list[_StoredEdit]]:
        """Apply the checks in order of cost: syntax and guard, entailment, then the round trip."""
        candidates = [*self._propose_candidates(sentences)]
        for is_reversed in (False, True):
            texts = [(c.word.string, c.substitute.string) for c in candidates]
            pairs = [(new, old) if is_reversed else (old, new) for old, new in texts]
            scores = self._classifier.score_entailment(pairs)
            candidates = [*compress(candidates, (score >= _MIN_ENTAILMENT for score in scores))]
        reverse = self._generator.predict_substitutes([c.substitute for c in candidates])
        edits: dict[str, list[_StoredEdit]] = {sentence: [] for sentence in sentences}
        for word, substitute, edit, min_reverse_log_prob in candidates:
            if any(
                word[0].lower().startswith(token) and log_prob >= min_reverse_log_prob
                for token, log_prob in reverse[substitute].items()
                if len(token) >= min(len(word[0]), _MIN_PREFIX_LENGTH)
            ):
                edits[word.string].append(edit[:])
        return edits

    def _propose_candidates(self, sentences: Sequence[str]) -> Iterator[_Candidate]:
        """Yield the model's substitutes that pass the checks of a table entry."""
        tags = {
            token: tag
            for sentence in sentences
            for token, tag in zip(
                find_tokens(sentence), self._reworder.tag_sentence(sentence)[1], strict=True
            )
            if tag.startswith(("NN", "VB", "JJ", "RB"))
        }
        for word, substitutes in self._generator.predict_substitutes([*tags]).items():
            limit = _MIN_NOUN_ROUND_TRIP if tags[word].startswith("NN") else _MIN_ROUND_TRIP
            for new, log_prob in substitutes.items():
                if log_prob < limit or new in split_words(word.string):
                    continue
                entries = [Paraphrase((new,), "X", math.exp(log_prob))]
                reworder = replace(self._reworder, rules={}, table={split_words(word[0]): entries})
                for edit in reworder.propose_edits(word.string):
                    text = apply_edits(word.string, [edit])
                    match = re.search(rf"\b{new}\b", text, re.IGNORECASE)
                    is_fluent = edit.score - log_prob >= _MIN_FIT_SCORE
                    if match and is_fluent and edit.start <= word.start() < edit.end:
                        yield _Candidate(word, match, edit, limit - log_prob)

    @cached_property
    def _generator(self) -> paraphrase_models.ParaphraseGenerator:
        return paraphrase_models.ParaphraseGenerator(self._generator_source.path, self._device)

    @cached_property
    def _classifier(self) -> paraphrase_models.EntailmentClassifier:
        return paraphrase_models.EntailmentClassifier(self._classifier_source.path, self._device)
