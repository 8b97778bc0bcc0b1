"""Word lattices, the weights that score their paths, and confusion networks."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asrbridge.core.arrays import Bools, Floats, Ints, concatenate_ranges
from asrbridge.core.dag import CYCLIC, compute_longest_paths, sort_and_trim
from asrbridge.core.errors import InputError
from asrbridge.core.lexicon import SENTENCE_END, SENTENCE_START, is_filler
from asrbridge.core.transcript import Word

NULL = -1
"""The label of an arc that carries no word."""

START_MARKS = (SENTENCE_START, "!enter", "!sent_start")
END_MARKS = (SENTENCE_END, "!exit", "!sent_end")


class WordKind(IntEnum):
    SPOKEN = 0
    SILENCE = 1
    NOISE = 2
    MARK = 3
    """A sentence's start or end, or no word at all."""


@lru_cache(maxsize=1 << 16)
def classify_word(word: str) -> WordKind:
    if not is_filler(word):
        return WordKind.SPOKEN
    if word.lower() in (*START_MARKS, *END_MARKS, "<eps>", "!null"):
        return WordKind.MARK
    return WordKind.SILENCE if word.lower() in ("<sil>", "!sil", "[sil]") else WordKind.NOISE


@dataclass(frozen=True, slots=True)
class Weights:
    """An arc scores acoustic_scale × acoustic + lm_scale × language + its word's penalty.

    Penalties are natural logs that are added as they are, so a negative one discourages.
    """

    lm_scale: float = 1.0
    word_penalty: float = 0.0
    silence_penalty: float = 0.0
    filler_penalty: float = 0.0
    """For noises. Sentence marks and arcs with no word cost nothing."""
    acoustic_scale: float = 1.0
    posterior_scale: float | None = None
    """Turns scores into log-probabilities, for posteriors and beams. None is 1 / `lm_scale`."""

    @property
    def effective_posterior_scale(self) -> float:
        """`posterior_scale`, or its default of 1 / `lm_scale`."""
        if self.posterior_scale is not None:
            return self.posterior_scale
        return 1 / self.lm_scale if self.lm_scale > 0 else 1.0


class Alignments(NamedTuple):
    """Kaldi's transition-ids, one a frame: arc `a` has `ids[spans[a, 0] : spans[a, 1]]`."""

    ids: Ints
    spans: Ints

    @classmethod
    def from_lengths(cls, ids: Ints, lengths: Ints) -> Alignments:
        ends = np.cumsum(lengths)
        return cls(ids, np.stack([ends - lengths, ends], axis=1))

    @property
    def lengths(self) -> Ints:
        return self.spans[:, 1] - self.spans[:, 0]

    def concatenate_ids(self) -> Ints:
        """Return the transition-ids of all arcs, concatenated."""
        return self.ids[concatenate_ranges(self.spans[:, 0], self.lengths)]

    def select_arcs(self, arcs: Ints) -> Alignments:
        return Alignments(self.ids, self.spans[arcs])


@dataclass(frozen=True, slots=True, eq=False)
class Lattice:
    """An acyclic word graph, with words and unscaled scores on its arcs.

    Node 0 is the start and the last node is the end, and every node is on a path between them.
    Every arc runs from a lower node to a higher one, and arcs are sorted by source. An arc's word
    lasts from its source's time to its target's. Silences, noises and sentence marks may appear as
    words: see `core.lexicon.is_filler`. `from_arcs` puts any graph into this form.
    """

    words: tuple[str, ...]
    """Each once, and with no `(2)` marks."""
    times: Floats
    """Seconds, per node (float64). NaN where the file gave none."""
    sources: Ints
    targets: Ints
    labels: Ints
    """Per arc, an index into `words`, or `NULL`. Like `sources` and `targets`, int32."""
    acoustic: Floats
    language: Floats
    """Per arc, natural logs (float64), as `acoustic` is."""
    variants: Ints | None = None
    """Per arc, which pronunciation of its word: 1 is the first, and 0 is unknown."""
    posteriors: Floats | None = None
    """Per arc, where the file gave them. Removing or rescoring arcs drops them."""
    alignments: Alignments | None = None
    id: str = ""
    weights: Weights = Weights()
    """Those that the file named, or that the lattice was last rescored with."""

    @property
    def n_nodes(self) -> int:
        return len(self.times)

    @property
    def n_arcs(self) -> int:
        return len(self.sources)

    @property
    def has_times(self) -> bool:
        return not np.isnan(self.times).any()

    @property
    def first_arcs(self) -> Ints:
        """The arcs that leave node `n` are those from `first_arcs[n]` up to `first_arcs[n + 1]`."""
        return np.searchsorted(self.sources, np.arange(self.n_nodes + 1, dtype=np.int32))

    @property
    def depths(self) -> Ints:
        """The maximum arc count of a path to each node, which stands in for missing times."""
        return compute_longest_paths(
            self.n_nodes, self.sources, self.targets, np.ones(self.n_arcs, np.int64)
        )

    @property
    def kinds(self) -> Ints:
        """The `WordKind` of each arc."""
        return _classify_words(self.words)[self.labels]

    def compute_scores(self, weights: Weights | None = None) -> Floats:
        """Return each arc's total score. `weights` defaults to the lattice's `weights`."""
        w = weights or self.weights
        penalties = np.array([w.word_penalty, w.silence_penalty, w.filler_penalty, 0.0])
        return w.acoustic_scale * self.acoustic + w.lm_scale * self.language + penalties[self.kinds]

    @classmethod
    def from_arcs(
        cls,
        words: tuple[str, ...],
        times: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        labels: ArrayLike,
        acoustic: ArrayLike | None = None,
        language: ArrayLike | None = None,
        *,
        start: int = 0,
        end: int = -1,
        **fields: Any,
    ) -> Lattice:
        """Sort nodes and arcs given in any order, and drop what is on no path from start to end.

        Raises `InputError` if there is a cycle, or no path. `fields` are the optional ones.

        >>> Lattice.from_arcs(("a", "b"), [0, 2, 1], [2, 0], [1, 2], [1, 0], end=1).labels.tolist()
        [0, 1]
        """
        arcs = [np.ascontiguousarray(a, np.int32) for a in (sources, targets, labels)]
        scores = [
            np.zeros(len(arcs[0])) if s is None else np.ascontiguousarray(s, np.float64)
            for s in (acoustic, language)
        ]
        times = np.ascontiguousarray(times, np.float64)
        graph = cls(words, times, arcs[0], arcs[1], arcs[2], scores[0], scores[1], **fields)
        return graph.connect_and_sort(start, end)

    def connect_and_sort(self, start: int = 0, end: int = -1) -> Lattice:
        """Return a trimmed, topologically sorted copy. Already sorted nodes keep their order."""
        return self.connect_and_sort_with_indices(start, end)[0]

    def connect_and_sort_with_indices(self, start: int = 0, end: int = -1) -> tuple[Lattice, Ints]:
        """Like `connect_and_sort`, and also return the original index of each remaining arc."""
        nodes = _sort_connected_nodes(self, start, end % self.n_nodes)
        rank = np.full(self.n_nodes, -1, np.int32)
        rank[nodes] = np.arange(len(nodes))
        sources, targets = rank[self.sources], rank[self.targets]
        arcs = np.flatnonzero((sources >= 0) & (targets >= 0))
        arcs = arcs[np.argsort(sources[arcs], kind="stable")]
        return self.copy_arcs(arcs, sources[arcs], targets[arcs], self.times[nodes]), arcs

    def copy_arcs(self, arcs: Ints, sources: Ints, targets: Ints, times: Floats) -> Lattice:
        """Return a lattice of `arcs` with new `sources` and `targets`, unsorted and unchecked."""
        return Lattice(
            self.words,
            times,
            sources,
            targets,
            self.labels[arcs],
            self.acoustic[arcs],
            self.language[arcs],
            None if self.variants is None else self.variants[arcs],
            None if self.posteriors is None else self.posteriors[arcs],
            self.alignments and self.alignments.select_arcs(arcs),
            self.id,
            self.weights,
        )

    def select_arcs(self, mask: Bools) -> Lattice:
        """Return the sublattice of the paths whose arcs are all true in `mask`."""
        arcs = np.flatnonzero(mask)
        subgraph = self.copy_arcs(arcs, self.sources[arcs], self.targets[arcs], self.times)
        return replace(subgraph, posteriors=None).connect_and_sort()


@dataclass(frozen=True, slots=True)
class ConfusionNetwork:
    """A sequence of slots of competing words, most probable first, with posteriors that sum to 1.

    A word with empty text is the slot's null arc.
    """

    slots: tuple[tuple[Word, ...], ...]
    id: str = ""

    @property
    def best(self) -> tuple[Word, ...]:
        return tuple(slot[0] for slot in self.slots if slot[0].text)


@lru_cache(maxsize=4)
def _classify_words(words: tuple[str, ...]) -> Ints:
    return np.array([*map(classify_word, words), WordKind.MARK], np.int8)  # The last is NULL's.


def _sort_connected_nodes(graph: Lattice, start: int, end: int) -> Ints:
    """Return the nodes on paths from `start` to `end`, in topological order."""
    by_time = None
    sources, targets = graph.sources, graph.targets
    if graph.has_times and (sources > targets).any():  # The sort is stable.
        by_time = np.argsort(graph.times, kind="stable").astype(np.int32)
        rank = np.argsort(by_time).astype(np.int32)
        sources, targets, start, end = rank[sources], rank[targets], rank[start], rank[end]
    order, n_connected = sort_and_trim(graph.n_nodes, sources, targets, int(start), int(end))
    check_connected(n_connected)
    return order if by_time is None else by_time[order]


def check_connected(n_connected: int) -> None:
    """Raise `InputError` unless `n_connected`, a count from `sort_and_trim`, is positive."""
    if n_connected == CYCLIC:
        raise InputError("the graph has a cycle, so it is not a lattice")
    if not n_connected:
        raise InputError("no path leads from the lattice's start to its end")
