"""The token-passing decoder: searches a lattice with per-arc scores and an n-gram model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.lattice import NULL, Lattice, Weights, WordKind, classify_word
from asrbridge.core.lattice_path import LatticePath
from asrbridge.core.ngram import LOG_ZERO, NgramModel
from asrbridge.lattices.paths import find_distinct_paths
from asrbridge.lattices.scores import compute_log_weights, prune, select_arcs_within_beam
from asrbridge.lattices.token_passing import SKIP, pass_tokens

_MAX_OLD_HISTORIES = 1024
"""Far above the one or two histories per node under the model that generated the lattice."""


class Expansion(NamedTuple):
    """A lattice with its nodes split by LM state. It is sorted, but may have dead-end states."""

    arcs: Ints
    """For each expanded arc, the index of the original arc."""
    sources: Ints
    targets: Ints
    lm_log_probs: Floats
    copy_counts: Ints
    """For each original node, the number of expanded nodes."""


class Decoder:
    """Searches lattices with an optional language model. Reuse one instance across lattices.

    `lm` scores a path's words as a sentence between `<s>` and `</s>`. It ignores arcs without a
    word, and words for which `skips` returns true. Each node keeps at most `max_tokens` histories,
    all within `beam` of its best score.
    """

    def __init__(
        self,
        lm: NgramModel | None,
        *,
        beam: float = np.inf,
        max_tokens: int = 64,
        skips: Callable[[str], bool] | None = None,
    ) -> None:
        self.lm, self.beam, self.max_tokens, self.skips = lm, beam, max_tokens, skips
        self._words: tuple[str, ...] | None = None
        self._ids: Ints = np.empty(0, np.int32)

    def search(
        self, lattice: Lattice, scores: Floats, lm_scale: float = 1.0, n: int = 1
    ) -> list[LatticePath]:
        """Return the `n` best distinct word sequences under `scores + lm_scale * LM score`.

        `scores` has one value per arc, such as `features @ weights`; the lattice's scores are
        ignored. `features[path.arcs].sum(axis=0)` then gives a path's feature totals.
        """
        graph = self.expand(lattice, scores, lm_scale)
        is_scored = self._get_word_ids(lattice)[lattice.labels] != SKIP
        labels = np.where(is_scored, lattice.labels, np.int32(NULL))[graph.arcs]
        totals = scores[graph.arcs] + lm_scale * graph.lm_log_probs
        n_nodes = int(graph.copy_counts.sum())
        paths = []
        for path_arcs in find_distinct_paths(
            n_nodes, graph.sources, graph.targets, labels, totals, n
        ):
            arcs = graph.arcs[path_arcs]
            score, lm_log_prob = (
                float(totals[path_arcs].sum()),
                float(graph.lm_log_probs[path_arcs].sum()),
            )
            paths.append(LatticePath(lattice, arcs, arcs[is_scored[arcs]], score, lm_log_prob))
        return paths

    def expand(self, lattice: Lattice, scores: Floats, lm_scale: float) -> Expansion:
        if self.lm is None:
            arcs, copies = np.arange(lattice.n_arcs), np.ones(lattice.n_nodes, np.int64)
            return Expansion(arcs, lattice.sources, lattice.targets, np.zeros(len(arcs)), copies)
        model = self.lm.tables, self.lm.start, self.lm.end
        graph = lattice.first_arcs, lattice.targets, self._get_word_ids(lattice)[lattice.labels]
        limits = float(self.beam), self.max_tokens
        scores = np.ascontiguousarray(scores, np.float64)
        return Expansion(*pass_tokens(*model, *graph, scores, float(lm_scale), *limits))

    def _get_word_ids(self, lattice: Lattice) -> Ints:
        """Return the LM id of each label, with `NULL` last. Cached for the latest word table."""
        if lattice.words is not self._words:
            words = self._words = lattice.words
            self._ids = np.full(len(words) + 1, SKIP, np.int32)
            self._ids[:-1] = self.lm.ids(words) if self.lm else 0
            if self.skips:
                self._ids[:-1][np.fromiter(map(self.skips, words), np.bool_)] = SKIP
        return self._ids


def rescore(
    lattice: Lattice,
    lm: NgramModel,
    weights: Weights | None = None,
    beam: float = 8.0,
    *,
    max_tokens: int = 64,
    old_lm: NgramModel | None = None,
    word_log_probs: Floats | None = None,
) -> Lattice:
    """Replace the language scores by those of `lm`, splitting nodes where histories differ.

    `lm` ignores silence and noise. The result is pruned to `beam`, as by `prune`, and stores
    `weights`. If `old_lm` is the model that generated the lattice, only its contribution is
    replaced: Kaldi's graph scores also include pronunciation and transition probabilities.
    `word_log_probs` has a term to add for each of `lattice.words`, and a last one for `NULL`.

    Args:
        lattice: The lattice to rescore.
        lm: The new language model.
        weights: The score scales. The default is the lattice's own.
        beam: The pruning beam.
        max_tokens: The maximum number of LM histories per node.
        old_lm: The model that generated `lattice`.
        word_log_probs: Additional log probabilities, by word.

    Returns:
        The rescored lattice.

    Raises:
        InputError: `lattice` has a cycle, or no path from its start to its end.

    Example:
        >>> lattice = asrbridge.read_lattices("speech.slf")["speech"]
        >>> rescored = asrbridge.rescore_lattice(lattice, asrbridge.read_lm("lm.arpa"))
        >>> [word.text for word in asrbridge.find_best_path(rescored).words]
        ['the', 'keeper']
    """
    lattice = replace(lattice, weights=weights or lattice.weights, posteriors=None)
    if old_lm is None:
        lattice = replace(lattice, language=np.zeros(lattice.n_arcs))
    else:
        lattice = _add_lm_scores(lattice, old_lm, -1.0, np.inf, _MAX_OLD_HISTORIES)
    if word_log_probs is not None:
        lattice = replace(lattice, language=lattice.language + word_log_probs[lattice.labels])
    return _add_lm_scores(lattice, lm, 1.0, float(beam), max_tokens)


def rescore_with_mixture(
    lattice: Lattice,
    models: Sequence[NgramModel],
    mixture_weights: Sequence[float],
    beam: float,
    max_tokens: int,
) -> Lattice:
    """Replace the language scores by the linear interpolation of `models`, without merging them.

    As in `ngram.mixing.mix`, a model gives probability zero to a word outside its vocabulary.
    A final arc's word and `</s>` are interpolated as one event. Histories are pruned by the
    lattice's existing scores.
    """
    lattice, log_probs = replace(lattice, posteriors=None), np.full(lattice.n_arcs, -np.inf)
    for lm, weight in zip(models, mixture_weights, strict=True):
        decoder = Decoder(lm, beam=beam, max_tokens=max_tokens, skips=_is_non_speech)
        graph = decoder.expand(lattice, compute_log_weights(lattice), 0.0)
        is_unknown = decoder._get_word_ids(lattice)[lattice.labels[graph.arcs]] == lm.unknown
        lm_log_probs = np.where(is_unknown, LOG_ZERO, graph.lm_log_probs + np.log(weight))
        log_probs = np.logaddexp(log_probs[graph.arcs], lm_log_probs)
        times = np.repeat(lattice.times, graph.copy_counts)
        lattice = lattice.copy_arcs(graph.arcs, graph.sources, graph.targets, times)
    return prune(replace(lattice, language=log_probs).connect_and_sort(), beam=beam)


def _add_lm_scores(
    lattice: Lattice, lm: NgramModel, sign: float, beam: float, max_tokens: int
) -> Lattice:
    scores = compute_log_weights(lattice)
    lm_scale = sign * lattice.weights.lm_scale * lattice.weights.effective_posterior_scale
    decoder = Decoder(lm, beam=beam, max_tokens=max_tokens, skips=_is_non_speech)
    graph = decoder.expand(lattice, scores, lm_scale)
    times = np.repeat(lattice.times, graph.copy_counts)
    totals = scores[graph.arcs] + lm_scale * graph.lm_log_probs
    arc_indices = np.flatnonzero(
        select_arcs_within_beam(len(times), graph.sources, graph.targets, totals, beam)
    )
    expanded = lattice.copy_arcs(
        graph.arcs[arc_indices], graph.sources[arc_indices], graph.targets[arc_indices], times
    )
    return replace(
        expanded, language=expanded.language + sign * graph.lm_log_probs[arc_indices]
    ).connect_and_sort()


def _is_non_speech(word: str) -> bool:
    return classify_word(word) != WordKind.SPOKEN
