"""Array type aliases, and indexing operations that NumPy lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def find_matching_pairs(keys: Ints, sorted_keys: Ints) -> tuple[Ints, Ints]:
    """Return all `(i, j)` with `keys[i] == sorted_keys[j]`, as two sorted index arrays.

    >>> find_matching_pairs(np.array([7, 5, 6]), np.array([5, 7, 7]))
    (array([0, 0, 1]), array([1, 2, 0]))
    """
    first = np.searchsorted(sorted_keys, keys, side="left")
    counts = np.searchsorted(sorted_keys, keys, side="right") - first
    left = np.repeat(np.arange(len(keys)), counts)
    return left, np.arange(len(left)) + (first + counts - np.cumsum(counts))[left]


def sum_by_key(keys: Ints, rows: Floats) -> tuple[Ints, Floats]:
    """Return the sorted distinct `keys`, and the sum of the `rows` of each key.

    >>> sum_by_key(np.array([7, 5, 7]), np.array([1.0, 2.0, 4.0]))
    (array([5, 7]), array([2., 5.]))
    """
    order = np.argsort(keys, kind="stable")
    distinct, first_indices = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(rows[order], first_indices, dtype=np.float64)


def concatenate_ranges(starts: Ints, lengths: Ints, step: int = 1) -> Ints:
    """Concatenate the ranges that begin at `starts` and have `lengths` elements.

    >>> concatenate_ranges(np.array([10, 5]), np.array([3, 2]))
    array([10, 11, 12,  5,  6])
    """
    indices = np.repeat(starts - step * (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(0, step * len(indices), step)
    return indices


def compute_offsets(lengths: Ints | Sequence[int]) -> Ints:
    """Return where each of consecutive ranges of `lengths` starts, and their total length last.

    >>> compute_offsets(np.array([3, 2]))
    array([0, 3, 5])
    """
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
