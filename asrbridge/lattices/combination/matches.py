"""TERp's approximate matches: distinct words that may share a slot at a reduced cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from asrbridge.core.arrays import Ints, compute_offsets
from asrbridge.core.models.combination import Matches
from asrbridge.lattices.combination.outputs import SystemOutputs
from asrbridge.lattices.combination.tokens import normalize_token, tokenize
from asrbridge.scoring.sentences import PackedSentences, encode_words

_STEM_PREFIX_LENGTH = 4
"""A word that is missing from the stem table is stemmed to a prefix of this length."""

_Phrase = tuple[int, ...]


def compute_stem_ids(keys: Sequence[str], matches: Matches) -> Ints:
    """Return an id for each key, equal for words with the same stem."""
    stems = {normalize_token(word): normalize_token(stem) for word, stem in matches.stems.items()}
    stems = {stem: stem for stem in stems.values()} | stems
    return encode_words([[stems.get(key) or key[:_STEM_PREFIX_LENGTH] for key in keys]])[0].words


def find_related_words(outputs: SystemOutputs, matches: Matches) -> PackedSentences:
    """Return each segment's flattened key pairs: synonyms and the words of paraphrases.

    A paraphrase applies if both sides occur in the segment. Their words are paired in order.
    """
    paraphrase_table: dict[_Phrase, set[_Phrase]] = defaultdict(set)
    for phrase, paraphrase in _find_phrase_pairs(outputs.keys, matches):
        paraphrase_table[phrase].add(paraphrase)
    sizes = {
        len(side)
        for phrase, paraphrases in paraphrase_table.items()
        for side in (phrase, *paraphrases)
    }
    pairs: list[list[int]] = [[] for _ in range(outputs.n_segments)]
    bounds = outputs.sentences.offsets[:: outputs.n_systems]
    for segment in range(outputs.n_segments if paraphrase_table else 0):
        words = outputs.sentences.words[bounds[segment] : bounds[segment + 1]].tolist()
        segment_phrases = {tuple(words[i : i + size]) for size in sizes for i in range(len(words))}
        for phrase in segment_phrases & paraphrase_table.keys():
            for paraphrase in paraphrase_table[phrase] & segment_phrases:
                pairs[segment] += _pair_words(phrase, paraphrase)
    flat_pairs = np.array([key for keys in pairs for key in keys], np.int32)
    return PackedSentences(flat_pairs, compute_offsets([len(keys) for keys in pairs]))


def _find_phrase_pairs(keys: Sequence[str], matches: Matches) -> Iterator[tuple[_Phrase, _Phrase]]:
    index = {key: key_id for key_id, key in enumerate(keys)}
    for group in (*matches.synonyms, *matches.paraphrases):
        phrases = {
            tuple(index.get(normalize_token(token), -1) for token in tokenize(text))
            for text in group
        }
        yield from combinations((phrase for phrase in phrases if phrase and -1 not in phrase), 2)


def _pair_words(phrase: _Phrase, paraphrase: _Phrase) -> Iterator[int]:
    shorter, longer = sorted((phrase, paraphrase), key=len)
    for position, key in enumerate(longer):
        yield from (key, shorter[position * len(shorter) // len(longer)])
