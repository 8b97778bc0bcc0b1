"""A small feed-forward network that classifies a fixed-length row of symbols."""

from itertools import pairwise

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.kernels import kernel
from asrbridge.core.models.g2p import Classifier
from asrbridge.language.feedforward import (
    Layers,
    apply_adam_step,
    backpropagate,
    compute_activations,
)

_EMBEDDING_SIZE = 16
_HIDDEN_SIZES = (384, 256)
_LEARNING_RATE = 4e-3
_WARMUP_FRACTION = 0.05
_WEIGHT_DECAY = 0.05
_STEPS_PER_EPOCH = 500
_BATCH_SIZE_BOUNDS = (16, 256)


def train_classifier(rows: Ints, classes: Ints, n_symbols: int, epochs: int) -> Classifier:
    """Minimize cross-entropy with AdamW and a fixed seed. Warm-up replaces bias correction."""
    rng = np.random.default_rng(0)
    sizes = (rows.shape[1] * _EMBEDDING_SIZE, *_HIDDEN_SIZES, int(classes.max()) + 1)
    shapes = [
        (n_symbols, _EMBEDDING_SIZE),
        *pairwise(sizes),
        *((batch_size,) for batch_size in sizes[1:]),
    ]
    parameters, gradient, first_moment, second_moment = np.zeros(
        (4, sum(map(np.prod, shapes))), np.float32
    )
    classifier, gradients = (
        _create_parameter_views(parameters, shapes),
        _create_parameter_views(gradient, shapes),
    )
    classifier.embeddings[:] = rng.normal(0, 0.5, classifier.embeddings.shape)
    for weights in classifier.weights:
        weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)

    batch_size = int(np.clip(len(rows) // _STEPS_PER_EPOCH, *_BATCH_SIZE_BOUNDS))
    n_steps, step = epochs * -(-len(rows) // batch_size), 0
    for _ in range(epochs):
        order = rng.permutation(len(rows))
        for start in range(0, len(rows), batch_size):
            batch, step = order[start : start + batch_size], step + 1
            _compute_gradients(classifier, rows[batch], classes[batch], gradients)
            progress = step / (n_steps + 1)
            learning_rate = (
                _LEARNING_RATE
                * (batch_size / _BATCH_SIZE_BOUNDS[1]) ** 0.5
                * min(progress / _WARMUP_FRACTION, 1 - progress)
            )
            apply_adam_step(
                parameters,
                gradient,
                first_moment,
                second_moment,
                np.float32(learning_rate),
                np.float32(_WEIGHT_DECAY),
            )
    return classifier


def _create_parameter_views(flat: Floats, shapes: list[tuple[int, ...]]) -> Classifier:
    """Return a classifier whose arrays are views of `flat`, so that one loop updates them all."""
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes[:-1]]))
    embeddings, *layer_arrays = (
        part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)
    )
    return Classifier(
        embeddings,
        tuple(layer_arrays[: len(layer_arrays) // 2]),
        tuple(layer_arrays[len(layer_arrays) // 2 :]),
    )


def _get_layers(classifier: Classifier) -> Layers:
    return list(zip(classifier.weights, classifier.biases, strict=True))


def _compute_activations(classifier: Classifier, rows: Ints) -> list[Floats]:
    inputs = classifier.embeddings.take(rows, axis=0).reshape(len(rows), -1)
    return compute_activations(_get_layers(classifier), inputs)


def _compute_gradients(
    classifier: Classifier, rows: Ints, classes: Ints, gradients: Classifier
) -> None:
    *inputs, scores = _compute_activations(classifier, rows)
    # The floor avoids subnormal numbers, which make matrix products slow.
    gradient = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -25))
    gradient /= gradient.sum(axis=1, keepdims=True)
    gradient[np.arange(len(rows)), classes] -= 1
    gradient = backpropagate(_get_layers(classifier), inputs, gradient, _get_layers(gradients))
    _sum_by_symbol(rows.ravel(), gradient.reshape(rows.size, -1), gradients.embeddings)


@kernel
def _sum_by_symbol(symbols: Ints, terms: Floats, sums: Floats) -> None:
    sums[:] = 0
    for row, symbol in enumerate(symbols):
        for column in range(terms.shape[1]):
            sums[symbol, column] += terms[row, column]
