"""Weighted finite-state transducers, as OpenFst and Kaldi store them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.lattice import Alignments

EPSILON = 0
FINAL = -1
"""The target of a row that gives its source's final cost."""
NO_STATE = -1


@dataclass(frozen=True, slots=True, eq=False)
class Fst:
    """One row for each arc and for each final state, in any order. It may have cycles."""

    sources: Ints
    targets: Ints
    inputs: Ints
    outputs: Ints
    costs: Floats
    """Negated natural logs: [row], or in Kaldi's lattices [row, graph or acoustic]."""
    start: int = 0
    """`NO_STATE` in an empty transducer."""
    input_symbols: Mapping[int, str] | None = None
    output_symbols: Mapping[int, str] | None = None
    alignments: Alignments | None = None
    """The transition-id strings in the weights of Kaldi's compact lattices."""
    log_semiring: bool = False

    @property
    def n_states(self) -> int:
        return 1 + int(self.targets.max(initial=self.sources.max(initial=self.start)))

    @property
    def n_arcs(self) -> int:
        return int(np.count_nonzero(self.targets != FINAL))


@dataclass(frozen=True, slots=True, eq=False)
class FstBatch:
    """FSTs with their rows concatenated. Only an FST that is alone in its batch may be empty."""

    rows: Fst
    """Each FST's states are still numbered from 0."""
    first_rows: Ints
    """The index of each FST's first row, and the total count last."""
    starts: Ints

    @classmethod
    def from_fst(cls, fst: Fst) -> FstBatch:
        return cls(fst, np.array([0, len(fst.sources)]), np.array([fst.start]))

    def __iter__(self) -> Iterator[Fst]:
        fst = self.rows
        for index, start in enumerate(self.starts.tolist()):
            rows = slice(*self.first_rows[index : index + 2])
            yield replace(
                fst,
                sources=fst.sources[rows],
                targets=fst.targets[rows],
                inputs=fst.inputs[rows],
                outputs=fst.outputs[rows],
                costs=fst.costs[rows],
                start=start,
                alignments=fst.alignments
                and Alignments(fst.alignments.ids, fst.alignments.spans[rows]),
            )

    @property
    def state_counts(self) -> Ints:
        if not len(self.rows.sources):
            return self.starts + 1
        last_states = np.maximum(self.rows.sources, self.rows.targets)
        return 1 + np.maximum(np.maximum.reduceat(last_states, self.first_rows[:-1]), self.starts)

    def repeat_by_row(self, values: Ints) -> Ints:
        """Return each FST's entry of `values` once for each of its rows."""
        return np.repeat(values[: len(self.starts)], np.diff(self.first_rows))
