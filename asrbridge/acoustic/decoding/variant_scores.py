"""The acoustic log-likelihood of each pronunciation of one spoken word."""

from collections.abc import Sequence

import numpy as np

from asrbridge.acoustic.decoding.alignment import PAUSE_SCORE
from asrbridge.acoustic.decoding.graph import GraphBuilder
from asrbridge.acoustic.decoding.rescoring import compute_viterbi_scores
from asrbridge.acoustic.decoding.viterbi import ViterbiDecoder
from asrbridge.core.arrays import Floats
from asrbridge.core.lattice import Lattice
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.model import AcousticModel
from asrbridge.core.models.g2p import Phones

_BEAM = 300.0


def score_variants(
    features: Floats,
    variants: Sequence[Phones],
    left_phones: Phones,
    right_phones: Phones,
    model: AcousticModel,
    decoder: ViterbiDecoder,
) -> Floats | None:
    """Align all `variants` in one search, between the two neighboring words in `features`.

    Return each variant's Viterbi score minus the best one, which is -inf outside the beam, or None
    if no variant fits. `left_phones` or `right_phones` is empty if there is no such word.
    """
    slots = [[left_phones] * bool(left_phones), variants, [right_phones] * bool(right_phones)]
    arcs = [(n, phones) for n, slot in enumerate(filter(None, slots)) for phones in slot]
    words, sources = tuple(map(str, range(len(arcs)))), np.array([node for node, _ in arcs])
    lexicon = Lexicon({w: (Pronunciation(p),) for w, (_, p) in zip(words, arcs, strict=True)})
    times = np.full(sources[-1] + 2, np.nan)
    word_graph = Lattice.from_arcs(words, times, sources, sources + 1, np.arange(len(arcs)))
    graph = GraphBuilder(model, lexicon).build_graph(word_graph, pause_score=PAUSE_SCORE)
    result = decoder.find_best_path(graph.network, features, _BEAM, keep_traversals=True)
    if result is None:
        return None
    scores = np.full(len(graph.words), -np.inf)
    arc_scores = compute_viterbi_scores(graph, result).arc_scores
    np.maximum.at(scores, graph.labels[graph.instances], arc_scores)
    return scores[len(slots[0]) :][: len(variants)] - result.path.score
