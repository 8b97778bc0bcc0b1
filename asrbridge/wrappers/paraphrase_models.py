"""Hugging Face models that propose substitutes for words, and that score entailment."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

from asrbridge.core.errors import InputError
from asrbridge.wrappers import huggingface

GENERATOR_SUFFIXES = ("ForConditionalGeneration",)
ENTAILMENT_SUFFIXES = ("ForSequenceClassification",)

_PROMPT = 'Write a sentence with exactly the same meaning as: "{}"'
_BATCH_SIZE = 16
_MIN_STEM_LENGTH = 4
_MIN_LOG_PROB = -3.0
_WORD_MARKERS = "▁Ġ"


class ParaphraseGenerator:
    """An instruction-tuned sequence-to-sequence model, such as FLAN-T5.

    Decoding freely, such a model copies its input or drops words. So the decoder is forced to
    copy a sentence up to one word, which is banned. One forward pass serves all of its words.
    """

    def __init__(self, directory: Path, device: str = "cpu") -> None:
        self._tokenizer = huggingface.load_preprocessor(directory, "AutoTokenizer")
        self._network = huggingface.load_network(directory, "AutoModelForSeq2SeqLM", device)

    def predict_substitutes(
        self, words: Sequence[re.Match[str]]
    ) -> dict[re.Match[str], dict[str, float]]:
        """Return the likely word-initial tokens in place of each word, with log probabilities.

        Each of `words` is a match in its sentence. The tokens are in lower case.
        """
        substitutes = {}
        sentences = dict.fromkeys(word.string for word in words)
        for batch in batched(sentences, _BATCH_SIZE, strict=False):
            texts = [text.capitalize() if text.isupper() else text for text in batch]
            prompts = [_PROMPT.format(text) for text in texts]
            inputs, targets = (
                self._tokenizer(side, padding=True, return_tensors="pt").to(self._network.device)
                for side in (prompts, texts)
            )
            output = self._network(
                inputs.input_ids, inputs.attention_mask, labels=targets.input_ids
            )
            for word in (word for word in words if word.string in batch):
                row = batch.index(word.string)
                position = targets.char_to_token(row, word.start())
                substitutes[word] = self._list_tokens(output.logits[row, position or 0], word[0])
        return substitutes

    def _list_tokens(self, logits: Any, banned_word: str) -> dict[str, float]:
        logits = logits[: len(self._token_texts)].clone()
        logits[self._find_banned_tokens(banned_word)] = -math.inf
        log_probs = logits.log_softmax(dim=0)
        indices = (log_probs > _MIN_LOG_PROB).nonzero()[:, 0].tolist()
        pairs = sorted((log_probs[index].item(), self._token_texts[index]) for index in indices)
        return {text: log_prob for log_prob, text in pairs if text.isalpha()}

    def _find_banned_tokens(self, word: str) -> list[int]:
        """Return the tokens that start `word`, or any word with its stem, in either case."""
        stem = word.lower()[: max(_MIN_STEM_LENGTH, len(word) - 2)]
        tokens = [index for index, text in enumerate(self._token_texts) if text.startswith(stem)]
        for form in (word.lower(), word.capitalize()):
            ids = self._tokenizer(f" {form}", add_special_tokens=False).input_ids
            tokens += [index for index in ids if self._token_texts[index]][:1]
        return tokens

    @cached_property
    def _token_texts(self) -> list[str]:
        """The text of each word-initial token, in lower case. Other tokens are empty."""
        pieces = self._tokenizer.convert_ids_to_tokens(range(len(self._tokenizer)))
        return [piece[1:].lower() if piece[0] in _WORD_MARKERS else "" for piece in pieces]


class EntailmentClassifier:
    """A natural language inference model, with a label named `entailment`."""

    def __init__(self, directory: Path, device: str = "cpu") -> None:
        self._label = get_entailment_label(directory)
        self._tokenizer = huggingface.load_preprocessor(directory, "AutoTokenizer")
        self._network: Any = huggingface.load_network(
            directory, "AutoModelForSequenceClassification", device
        )

    def score_entailment(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return the probability that each premise entails its hypothesis."""
        probabilities = []
        for batch in batched(pairs, _BATCH_SIZE, strict=False):
            premises, hypotheses = map(list, zip(*batch, strict=True))
            inputs = self._tokenizer(
                premises, hypotheses, padding=True, truncation=True, return_tensors="pt"
            )
            logits = self._network(**inputs.to(self._network.device)).logits
            probabilities += logits.softmax(dim=1)[:, self._label].tolist()
        return probabilities


def get_entailment_label(directory: Path) -> int:
    """Return the index of the model's `entailment` class."""
    labels = huggingface.read_json(directory / huggingface.CONFIG_NAME).get("id2label", {})
    for index, label in labels.items():
        if str(label).lower() == "entailment":
            return int(index)
    raise InputError(
        f"`entailment_model` must have the label entailment, got {[*labels.values()]}", directory
    )
