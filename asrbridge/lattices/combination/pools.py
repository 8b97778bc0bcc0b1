"""Build each segment's pool of hypotheses: the whole outputs, and the best safe splices."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from asrbridge.core.arrays import Floats, Ints, compute_offsets
from asrbridge.core.models.combination import NGRAM_ORDER, TranslationWeights
from asrbridge.lattices.combination import mbr
from asrbridge.lattices.combination.candidates import Candidates
from asrbridge.lattices.combination.reranking import (
    LENGTH,
    LM,
    MARGIN,
    N_FEATURES,
    NEURAL_LM,
    PRIOR,
    QUALITY,
    SPLICES,
    UTILITY,
    PoolEntry,
    SegmentPool,
)
from asrbridge.lattices.combination.search import NetworkSearch
from asrbridge.lattices.combination.splice_search import SplicedPath, find_spliced_paths
from asrbridge.ngram.query import score_ids
from asrbridge.scoring.translation import get_bleu_tokenizer

_CHARACTERS_PER_TOKEN = 5.0


def build_mbr_pools(
    candidates: Candidates, system_weights: Floats, weights: TranslationWeights, language: str
) -> dict[int, SegmentPool]:
    """Return the pool of whole outputs of each non-empty segment, with their expected utility."""
    compute_utilities = mbr.compute_pairwise_chrf
    if weights.utility == "bleu":
        compute_utilities = partial(mbr.compute_pairwise_bleu, split=get_bleu_tokenizer(language))
    pools = {}
    for index in np.flatnonzero(~candidates.is_empty).tolist():
        systems = np.flatnonzero(candidates.has_output[index])
        entries = [PoolEntry(candidates.systems[s][index], s) for s in systems.tolist()]
        texts, features = [entry.text for entry in entries], np.zeros((len(entries), N_FEATURES))
        length = sum(map(len, texts)) / len(texts) / _CHARACTERS_PER_TOKEN
        utilities = compute_utilities(texts, len(texts)) @ system_weights[index, systems]
        features[:, UTILITY] = length * utilities / 100
        features[:, QUALITY] = length * candidates.quality[index, systems]
        pools[index] = SegmentPool(entries, features)
    return pools


def add_neural_lm_scores(candidates: Candidates, pools: Sequence[SegmentPool]) -> None:
    """Set the feature to the log-probability, less the pool's mean for a text of that length."""
    pools = [pool for pool in pools if len(pool.entries) > 1]
    if score_groups := candidates.settings.score_groups:
        groups = [[entry.text for entry in pool.entries] for pool in pools]
        for pool, texts, scores in zip(pools, groups, score_groups(groups), strict=True):
            lengths = np.array(list(map(len, texts)))
            pool.features[:, NEURAL_LM] = scores - lengths * np.sum(scores) / lengths.sum()


class PoolBuilder:
    """Computes the features of whole and spliced outputs under one set of n-gram probabilities."""

    def __init__(self, candidates: Candidates, priors: Floats, probabilities: Floats) -> None:
        self.candidates, outputs = candidates, candidates.outputs
        self._system_weights = outputs.compute_system_weights(priors)
        self.mean_lengths = (outputs.lengths * self._system_weights).sum(axis=1)
        # An n-gram's probability is divided among the systems that have it. A repetition then
        # gains only from the systems that repeat it too.
        votes = candidates.ngrams.compute_votes(priors, use_confidences=False)
        self._ngram_weights = (probabilities / votes).astype(np.float32)

    def build_whole_pool(self, index: int) -> SegmentPool:
        """Return the distinct outputs of segment `index`, each from its most trusted system."""
        offsets = self.candidates.get_offsets(index)
        systems_by_text: dict[str, int] = {}
        for system in (-self._system_weights[index]).argsort(kind="stable").tolist():
            if self._system_weights[index, system] >= 1e-9:
                systems_by_text.setdefault(self.candidates.systems[system][index], system)
        entries = [PoolEntry(text, system) for text, system in systems_by_text.items()]
        paths = [
            SplicedPath(e.backbone, np.arange(offsets[e.backbone], offsets[e.backbone + 1]))
            for e in entries
        ]
        return SegmentPool(entries, self._compute_features(index, entries, paths))

    def add_splices(
        self, index: int, pool: SegmentPool, search: NetworkSearch, length_penalty: float, n: int
    ) -> SegmentPool:
        """Extend the ranked `pool` by up to `n` spliced lines. Its first entries are backbones."""
        candidates, outputs = self.candidates, self.candidates.outputs
        if len(pool.entries) < 2:
            return pool
        backbones = np.array([e.backbone for e in pool.entries[: candidates.settings.backbones]])
        networks = candidates.align_segment(index, self._system_weights[index], backbones)
        texts, entries, paths = {entry.text for entry in pool.entries}, [], []
        for path in find_spliced_paths(candidates, networks, search, length_penalty, n):
            token_ids = outputs.token_ids[path.positions[1:-1]].tolist()
            if (text := "".join([outputs.tokens[i] for i in token_ids]).strip()) not in {
                *texts,
                "",
            }:
                texts.add(text)
                entries.append(PoolEntry(text, path.backbone, path.positions))
                paths.append(path)
        if not entries:
            return pool
        features = self._compute_features(index, entries, paths)
        return SegmentPool(pool.entries + entries, np.vstack([pool.features, features]))

    @cached_property
    def _lm_ids(self) -> Ints:
        return self.candidates.lm.model.ids(self.candidates.lm.words)

    def _compute_features(
        self, index: int, entries: list[PoolEntry], paths: list[SplicedPath]
    ) -> Floats:
        candidates, system_weights = self.candidates, self._system_weights[index]
        offsets, n_systems = candidates.get_offsets(index), len(system_weights)
        words, lm = candidates.outputs.sentences.words, candidates.lm
        positions = np.concatenate([path.positions for path in paths])
        sizes = np.array([len(path.positions) for path in paths])
        starts, span = compute_offsets(sizes)[:-1], slice(offsets[0], offsets[-1])
        features = np.zeros((len(paths), N_FEATURES))
        matches = mbr.count_clipped_matches(
            np.concatenate([words[span], words[positions]]),
            compute_offsets([*np.diff(offsets), *sizes]),
            n_systems,
            self._ngram_weights[candidates.ngrams.ends[:, span]],
        )
        features[:, :NGRAM_ORDER] = system_weights @ matches[n_systems:]
        texts = [*(lines[index] for lines in candidates.systems), *(e.text for e in entries)]
        utilities = mbr.compute_pairwise_chrf(texts, n_systems)[n_systems:] @ system_weights
        features[:, UTILITY] = self.mean_lengths[index] * utilities / 100
        features[:, LENGTH] = sizes - 2
        features[:, SPLICES] = [len(path.margins) for path in paths]
        features[:, MARGIN] = [sum(path.margins) for path in paths]
        features[:, PRIOR] = np.log(system_weights[[path.backbone for path in paths]])
        lm_ids, lm_sizes = self._lm_ids[words[np.delete(positions, starts)]], sizes - 1
        log_probs = score_ids(lm.model.tables, lm.model.start, lm_ids, lm_sizes.astype(np.int32))
        features[:, LM] = np.add.reduceat(
            log_probs - lm.mean_log_prob, compute_offsets(lm_sizes)[:-1]
        )
        qualities = candidates.quality[index, offsets.searchsorted(positions, "right") - 1]
        features[:, QUALITY] = self.mean_lengths[index] * np.add.reduceat(qualities, starts) / sizes
        return features
