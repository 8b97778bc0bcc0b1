"""Compare speakers by the network's embeddings.

The *sums* of a set of steps are their count and then the sum of their embeddings, so they add up.
"""

import numpy as np

from asrbridge.acoustic.diarization.features import normalize_rows
from asrbridge.core.arrays import Floats


def compute_step_sums(embeddings: Floats, weights: Floats) -> Floats:
    """Return the sums of each single step, scaled by `weights`."""
    scaled = embeddings / (np.linalg.norm(embeddings, axis=1).mean() + 1e-9)
    return np.column_stack([np.ones(len(weights), np.float32), scaled]) * weights[:, None]


def compute_directions(sums: Floats) -> Floats:
    return normalize_rows(sums[:, 1:])


def compute_cosines(sums: Floats, other_sums: Floats) -> Floats:
    return compute_directions(other_sums) @ compute_directions(sums[None])[0]
