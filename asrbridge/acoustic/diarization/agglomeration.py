"""Bottom-up clustering of items whose statistics add up."""

from collections.abc import Callable, Sequence

import numpy as np

from asrbridge.core.arrays import Floats, Ints

type Pair = tuple[Floats, Floats]
"""The statistics of one item, and those of the items that it is compared with."""


def cluster_in_batches(
    statistics: Sequence[Floats],
    similarity: Callable[..., Floats],
    min_clusters: int,
    batch_size: int,
) -> Ints:
    """Cluster each batch of consecutive items alone, as comparing all pairs has quadratic cost."""
    labels = np.arange(len(statistics[0]))
    for batch in np.array_split(labels, -(-len(labels) // batch_size)):
        batch[:] = batch[0] + cluster_agglomeratively(
            [array[batch] for array in statistics], similarity, min_clusters
        )
    return labels


def cluster_agglomeratively(
    statistics: Sequence[Floats],
    similarity: Callable[..., Floats],
    min_clusters: int = 1,
    max_clusters: int | None = None,
) -> Ints:
    """Merge the most similar pair while its similarity is positive or `max_clusters` is exceeded.

    `statistics` holds arrays that are indexed by item. `similarity` takes an (item, others) pair
    for each array, and must be symmetric. An item's label is the first item of its cluster.
    """
    totals, n_items = [array.copy() for array in statistics], len(statistics[0])

    def compare_items(item: int, others: slice | Ints) -> Floats:
        return similarity(*((array[item], array[others]) for array in totals))

    labels = np.arange(n_items)
    similarities = np.full((n_items, n_items), -np.inf)
    for item in range(1, n_items):
        similarities[item, :item] = similarities[:item, item] = compare_items(item, slice(item))
    for n_clusters in range(n_items, min_clusters, -1):
        target, source = divmod(int(similarities.argmax()), n_items)
        if similarities[target, source] <= 0 and n_clusters <= (max_clusters or n_clusters):
            break
        for array in totals:
            array[target] += array[source]
        labels[labels == source] = target
        similarities[source] = similarities[:, source] = -np.inf
        others = np.setdiff1d(labels, target)
        similarities[target, others] = similarities[others, target] = compare_items(target, others)
    return labels
