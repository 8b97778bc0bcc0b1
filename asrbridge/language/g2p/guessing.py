"""Train a G2P model, and predict pronunciations with one or several models.

>>> from asrbridge.core.lexicon import Lexicon, Pronunciation
>>> entries = {"tab": "T AE B", "bit": "B IH T"}
>>> model = train(Lexicon({w: (Pronunciation(tuple(p.split())),) for w, p in entries.items()}))
>>> guess([model], ["Bat"]).lexicon["Bat"][0].phones
('B', 'AE', 'T')
"""

import math
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Protocol

from asrbridge.core.arguments import reject_string, to_list
from asrbridge.core.errors import InputError
from asrbridge.core.garbage_collection import pause_garbage_collection
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.models.g2p import G2PModel, JointModel, Phones, PhraseModel, RuleModel
from asrbridge.language.g2p import names
from asrbridge.language.g2p.joint import NGRAM_WEIGHT, JointPredictor, train_joint_model
from asrbridge.language.g2p.rewriting import RulePredictor
from asrbridge.language.g2p.spelling import (
    build_training_pairs,
    map_to_alphabet,
    normalize_spelling,
)

METHODS = ("joint", "phrase")
DEFAULT_ORDER, DEFAULT_EPOCHS = 7, 3
MAX_GUESSES = 1000

_MIN_BEAM_SIZE = 8

_Hypotheses = list[tuple[Phones, float]]


class _Prediction(NamedTuple):
    hypotheses: _Hypotheses
    """Pronunciations, which may repeat, with log scores."""
    replaced: dict[str, str]


@dataclass(frozen=True, slots=True)
class Guesses:
    lexicon: Lexicon
    """Each word's best pronunciations, in order, normalized over those that were searched."""
    failures: dict[str, str]
    """The error message for each word without a pronunciation."""
    replaced: dict[str, dict[str, str]]
    """For each word with letters outside the model's alphabet, the substitutions that were made."""


class _Predictor(Protocol):
    @property
    def alphabet(self) -> Container[str]: ...

    @property
    def phones(self) -> Collection[str]: ...

    def predict_pronunciations(
        self, words: Sequence[str], n: int
    ) -> Iterator[list[tuple[Phones, float]] | InputError]: ...


@pause_garbage_collection()
def train(
    lexicon: Lexicon,
    method: str = "joint",
    *,
    order: int = DEFAULT_ORDER,
    epochs: int = DEFAULT_EPOCHS,
    keep_case: bool = False,
) -> JointModel | PhraseModel:
    """Train a G2P model on `lexicon`, with n-grams of the given `order`.

    `epochs` applies to the joint method's classifier; 0 trains no classifier.
    """
    from asrbridge.language.g2p import phrases

    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    pairs = build_training_pairs(lexicon, keep_case)
    if method == "phrase":
        return phrases.train_phrase_model(pairs, order, keep_case)
    return train_joint_model(pairs, order, epochs, keep_case)


@pause_garbage_collection()
def guess(models: Sequence[G2PModel], words: str | Iterable[str], n: int = 1) -> Guesses:
    """Predict up to `n` pronunciations per word, averaging the probabilities of `models`.

    A string for `words` is one word.
    """
    reject_string(models, "models")
    if not 1 <= n <= MAX_GUESSES:
        raise InputError(f"n must be between 1 and {MAX_GUESSES}, got {n}")
    words, entries, failures, replaced = list(dict.fromkeys(to_list(words))), {}, {}, {}
    model_results = [_predict_with_model(model, words, n) for model in models]
    for word, *word_results in zip(words, *model_results, strict=True):
        predictions = [result for result in word_results if not isinstance(result, InputError)]
        if not predictions:
            failures[word] = str(word_results[0])
            continue
        if len(predictions) > 1:  # Models whose alphabet covers the word take precedence.
            predictions = [p for p in predictions if not p.replaced] or predictions
        if predictions[0].replaced:
            replaced[word] = predictions[0].replaced
        average: dict[Phones, float] = {}
        for hypotheses, _ in predictions:
            for phones, probability in _normalize_scores(hypotheses, 1 / len(predictions)):
                average[phones] = average.get(phones, 0.0) + probability
        best = sorted(average.items(), key=itemgetter(1), reverse=True)[:n]
        entries[word] = tuple([Pronunciation(*hypothesis) for hypothesis in best])
    return Guesses(Lexicon(entries), failures, replaced)


def _normalize_scores(hypotheses: _Hypotheses, total: float) -> _Hypotheses:
    """Convert log scores to probabilities that sum to `total`."""
    best = max(map(itemgetter(1), hypotheses))
    weights = [math.exp(score - best) for _, score in hypotheses]
    scale = total / sum(weights)
    return [(h[0], weight * scale) for h, weight in zip(hypotheses, weights, strict=True)]


def _predict_with_model(
    model: G2PModel, words: list[str], n: int
) -> list[_Prediction | InputError]:
    """Predict each word from its letters, and then revise those that are acronyms or compounds."""
    predictor, predictions = _create_predictor(model), dict[str, _Prediction | InputError]()

    def predict_texts(texts: Iterable[str]) -> None:
        new_texts = [text for text in dict.fromkeys(texts) if text not in predictions]
        predictions.update(_predict_spellings(predictor, model.keeps_case, new_texts, n))

    def predict_best(texts: list[str]) -> list[Phones]:
        results = _predict_spellings(predictor, model.keeps_case, texts, 1).values()
        return [
            () if isinstance(r, InputError) else max(r.hypotheses, key=itemgetter(1))[0]
            for r in results
        ]

    def compute_prior(chunk: str, is_part: bool) -> float:
        prediction, log_prob = predictions[chunk], None
        if isinstance(model, JointModel) and isinstance(prediction, _Prediction):
            log_prob = max(map(itemgetter(1), prediction.hypotheses)) / (2 * NGRAM_WEIGHT)
        return names.compute_spelling_prior(
            chunk.lower() if ignores_case else chunk, log_prob, is_part
        )

    ignores_case = names.is_uppercase_list(words)
    chunks = {
        word: names.split_name(normalize_spelling(word, True), ignores_case)
        for word in words
        if names.is_possible_name(word)
    }
    predict_texts([*words, *(chunk for parts in chunks.values() for chunk in parts)])
    priors = {w: [compute_prior(c, len(parts) > 1) for c in parts] for w, parts in chunks.items()}
    chunks = {w: parts for w, parts in chunks.items() if names.needs_reader(parts, priors[w])}
    if not (chunks and (reader := names.create_name_reader(predictor.phones, predict_best))):
        return [predictions[word] for word in words]
    readings = {w: list(map(reader.list_readings, parts, priors[w])) for w, parts in chunks.items()}
    predict_texts(
        text
        for parts in readings.values()
        for alternatives in parts
        for reading in alternatives
        for text in reading.words
        if text not in reader.pronunciations
    )
    known = {text: _Prediction([(p, 0.0)], {}) for text, p in reader.pronunciations.items()}
    table = predictions | known
    return [
        _concatenate([_mix_readings(part, table, n) for part in readings[word]], n)
        if word in readings
        else predictions[word]
        for word in words
    ]


def _predict_spellings(
    predictor: _Predictor, keeps_case: bool, words: list[str], n: int
) -> dict[str, _Prediction | InputError]:
    spellings, results = {}, dict[str, _Prediction | InputError]()
    for word in words:
        try:
            spellings[word] = map_to_alphabet(word, predictor.alphabet, keeps_case)
        except InputError as error:
            results[word] = error
    parts = [*dict.fromkeys(part for spelling in spellings.values() for part in spelling.parts)]
    hypotheses = dict(zip(parts, predictor.predict_pronunciations(parts, n), strict=True))
    for word, (word_parts, replaced) in spellings.items():
        outputs = map(hypotheses.__getitem__, word_parts)
        results[word] = _concatenate(
            [h if isinstance(h, InputError) else _Prediction(h, replaced) for h in outputs], n
        )
    return {word: results[word] for word in words}


def _mix_readings(
    readings: list[names.Reading], table: dict[str, _Prediction | InputError], n: int
) -> _Prediction | InputError:
    """Return the hypotheses of all `readings`, with each reading's prior as their total."""
    hypotheses: _Hypotheses = []
    replaced: dict[str, str] = {}
    error = InputError("it has a symbol with no reading")
    for prior, words in readings:
        if isinstance(result := _concatenate([table[word] for word in words], n), InputError):
            error = result
            continue
        normalized = _normalize_scores(result.hypotheses, prior)
        hypotheses += [(phones, math.log(p)) for phones, p in normalized if p]
        replaced |= result.replaced
    return _Prediction(hypotheses, replaced) if hypotheses else error


def _concatenate(parts: list[_Prediction | InputError], n: int) -> _Prediction | InputError:
    """Return the best concatenations of the pronunciations of `parts`."""
    scored: _Hypotheses = []
    replaced: dict[str, str] = {}
    for part in parts:
        if isinstance(part, InputError):
            return part
        replaced |= part.replaced
        if not scored:
            scored = part.hypotheses
            continue
        beam = sorted(scored, key=itemgetter(1), reverse=True)[: max(n, _MIN_BEAM_SIZE)]
        scored = [(left + right, a + b) for left, a in beam for right, b in part.hypotheses]
    if not (scored := [hypothesis for hypothesis in scored if hypothesis[0]]):
        return InputError("the model predicts no phones for it")
    return _Prediction(scored, replaced)


def _create_predictor(model: G2PModel) -> _Predictor:
    if isinstance(model, PhraseModel):
        from asrbridge.language.g2p.phrases import PhrasePredictor  # It loads Numba.

        return PhrasePredictor(model)
    return RulePredictor(model) if isinstance(model, RuleModel) else JointPredictor(model)
