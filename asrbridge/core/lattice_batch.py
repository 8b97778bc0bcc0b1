"""Many lattices in one set of arrays, so that a small lattice costs no Python call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from asrbridge.core.arrays import Bools, Ints, compute_offsets
from asrbridge.core.dag import rank_connected_nodes
from asrbridge.core.lattice import NULL, Lattice, check_connected


@dataclass(frozen=True, slots=True, eq=False)
class LatticeBatch:
    """Lattices that share their words and weights. Iterating yields each as a `Lattice`."""

    arrays: Lattice
    """The concatenated arcs and nodes. Each lattice's nodes are still numbered from 0, so
    in a batch of one this is the lattice itself."""
    ids: Sequence[str]
    first_nodes: Ints
    first_arcs: Ints
    """The index of each lattice's first arc, and the total count last. So is `first_nodes`."""

    @classmethod
    def from_lattice(cls, lattice: Lattice) -> LatticeBatch:
        sizes = np.array([[0, lattice.n_nodes], [0, lattice.n_arcs]])
        return cls(lattice, [lattice.id], *sizes)

    def __iter__(self) -> Iterator[Lattice]:
        arrays = self.arrays
        if len(self.ids) == 1:
            yield arrays
            return
        for index, name in enumerate(self.ids):
            nodes = slice(*self.first_nodes[index : index + 2])
            arcs = np.arange(*self.first_arcs[index : index + 2])
            lattice = arrays.copy_arcs(
                arcs, arrays.sources[arcs], arrays.targets[arcs], arrays.times[nodes]
            )
            used = np.array(sorted({NULL, *lattice.labels.tolist()}), np.int32)
            words = tuple([arrays.words[label] for label in used[1:].tolist()])
            labels = np.searchsorted(used[1:], lattice.labels, "right").astype(np.int32) + NULL
            yield replace(lattice, id=name, words=words, labels=labels)

    @property
    def node_offsets(self) -> Ints:
        """Per arc, what to add to its source and target to index the concatenated nodes."""
        return np.repeat(self.first_nodes[:-1].astype(np.int32), np.diff(self.first_arcs))

    @property
    def graph(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The leading arguments of a kernel that loops over the lattices."""
        return self.first_nodes, self.first_arcs, self.arrays.sources, self.arrays.targets

    def select_arcs(
        self, mask: Bools, starts: Ints | None = None, ends: Ints | None = None
    ) -> LatticeBatch:
        """Return the sorted sublattices of the paths from `starts` to `ends` within `mask`.

        The defaults are each lattice's first and last node.
        """
        arrays, arcs = self.arrays, np.flatnonzero(mask)
        ranks, node_counts = rank_connected_nodes(
            self.first_nodes,
            np.searchsorted(arcs, self.first_arcs),
            arrays.sources[arcs],
            arrays.targets[arcs],
            np.zeros(len(self.ids), np.int64) if starts is None else starts,
            np.diff(self.first_nodes) - 1 if ends is None else ends,
        )
        check_connected(int(node_counts.min()))
        first_nodes, offsets = compute_offsets(node_counts), self.node_offsets[arcs]
        sources, targets = (
            ranks[arrays.sources[arcs] + offsets],
            ranks[arrays.targets[arcs] + offsets],
        )
        order = np.flatnonzero((sources >= 0) & (targets >= 0))
        order = order[np.argsort(sources[order], kind="stable")]
        sources, targets = sources[order], targets[order]
        times = np.empty(first_nodes[-1])
        times[ranks[ranks >= 0]] = arrays.times[ranks >= 0]
        selected = replace(arrays, posteriors=None).copy_arcs(arcs[order], sources, targets, times)
        batch = LatticeBatch(selected, self.ids, first_nodes, np.searchsorted(sources, first_nodes))
        offsets = batch.node_offsets
        sources -= offsets
        targets -= offsets
        return batch

    def join_words(self, labels: Ints, counts: Ints) -> list[str]:
        """Return one text per lattice, which has the next `counts` entries of `labels`."""
        words = np.array(self.arrays.words, object)[labels].tolist()
        ends = np.cumsum(counts).tolist()
        return [" ".join(words[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
