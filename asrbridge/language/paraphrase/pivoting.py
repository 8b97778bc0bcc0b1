"""Phrases that share a translation are paraphrases (Callison-Burch 2008).

p(e2 | e1, type) = Σ p(f | e1, type) p(e2 | f, type), over the foreign phrases f. A pair then gets
each full label, with what follows the phrase, that both have been seen with.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from asrbridge.core.arguments import reject_string
from asrbridge.core.models.paraphrases import Paraphrase, ParaphraseTable, Phrase
from asrbridge.core.models.tagger import Tagger
from asrbridge.language import tagging
from asrbridge.language.paraphrase import syntax
from asrbridge.language.paraphrase.guard import is_protected
from asrbridge.language.paraphrase.syntax import (
    MAX_PHRASE_LENGTH,
    find_tokens,
    fold_word,
    get_phrase_label,
    split_words,
)
from asrbridge.language.phrase_pairs import extract_phrase_spans
from asrbridge.language.word_alignment import align_pairs

Bitext = Sequence[tuple[str, str]]
"""English sentences, each with a translation. The translations are in one language."""

_MAX_SENTENCE_LENGTH = 50
_STEM_LENGTH = 6
"""Foreign words are truncated to this length, which merges most of their inflections."""
_MIN_PIVOT_LENGTH = 4
"""Shorter foreign phrases are articles and prepositions, which the aligner links to anything."""
_MIN_COMMON_COUNT, _MIN_OVERLAP = 3, 0.35
_MIN_LABEL_FRACTION = 0.02
_SIMPLE_SENTENCE = re.compile(r"[A-Z][a-z'’]*( ([a-z][a-z'’-]*|I(['’]\w+)?)){1,8}[.!?]")
_WORD_CLASSES = {
    word: group
    for group in (
        *("i me my mine", "you your yours", "he him his", "she her hers", "we us our ours"),
        *("they them their", "this these", "that those", "it its", "will ll going"),
        *("must", "should ought", "can could", "may might", "would d", "was were had did"),
    )
    for word in group.split()
}

_LabeledPhrase = tuple[str, Phrase]
_Pivot = tuple[int, Phrase]


def extract_paraphrases(bitexts: Iterable[Bitext], tagger: Tagger) -> ParaphraseTable:
    """Return each English phrase's paraphrases, most probable first.

    A pair is kept if the two phrases' translations overlap enough.
    """
    reject_string(bitexts, "bitexts")
    translations: dict[_LabeledPhrase, Counter[_Pivot]] = defaultdict(Counter)
    labels: dict[_LabeledPhrase, Counter[str]] = defaultdict(Counter)
    sources: dict[tuple[str, _Pivot], Counter[Phrase]] = defaultdict(Counter)
    for language, bitext in enumerate(bitexts):
        reject_string(bitext, "each bitext")
        pairs = chain(
            _extract_phrase_translations(bitext, tagger), _extract_sentence_translations(bitext)
        )
        for (label, phrase), foreign in pairs:
            phrase_type = label.partition("/")[0]
            translations[phrase_type, phrase][language, foreign] += 1
            sources[phrase_type, (language, foreign)][phrase] += 1
            labels[phrase_type, phrase][label] += 1

    def is_accepted(phrase_type: str, phrase: Phrase, other: Phrase) -> bool:
        if phrase_type in (syntax.STATEMENT, syntax.QUESTION):
            return _get_invariants(other) == _get_invariants(phrase)
        translation_counts = translations[phrase_type, phrase], translations[phrase_type, other]
        return _is_distinct(phrase, other) and _has_translation_overlap(*translation_counts)

    table = defaultdict[Phrase, list[Paraphrase]](list)
    for (phrase_type, phrase), phrase_counts in translations.items():
        total, probabilities = phrase_counts.total(), defaultdict[Phrase, float](float)
        for translation, count in phrase_counts.items():
            other_counts = sources[phrase_type, translation]
            weight = count / total / other_counts.total()
            for other, other_count in other_counts.items():
                probabilities[other] += weight * other_count
        for other, probability in probabilities.items():
            if other != phrase and is_accepted(phrase_type, phrase, other):
                shared = _get_frequent_labels(labels[phrase_type, phrase]) & _get_frequent_labels(
                    labels[phrase_type, other]
                )
                table[phrase] += [Paraphrase(other, label, probability) for label in sorted(shared)]
    ordered = (
        (phrase, sorted(phrase_counts, key=lambda p: -p.probability))
        for phrase, phrase_counts in table.items()
    )
    return {phrase: phrase_counts for phrase, phrase_counts in sorted(ordered) if phrase_counts}


def _get_frequent_labels(labels: Counter[str]) -> set[str]:
    """Return the labels without the rare ones, which are tagging errors."""
    return {
        label for label, count in labels.items() if count > _MIN_LABEL_FRACTION * labels.total()
    }


def _extract_phrase_translations(
    bitext: Bitext, tagger: Tagger
) -> Iterator[tuple[_LabeledPhrase, Phrase]]:
    pairs = []
    for english, translation in dict.fromkeys(bitext):
        tokens = [token[0] for token in find_tokens(english.replace("’", "'"))]
        foreign = tuple(word[:_STEM_LENGTH] for word in re.findall(r"\w+", translation.lower()))
        if tokens and foreign and max(len(tokens), len(foreign)) <= _MAX_SENTENCE_LENGTH:
            pairs.append((tokens, foreign))
    if not pairs:
        return
    all_tags = tagging.tag_sentences(tagger, [tokens for tokens, _ in pairs])
    lowered = [(tuple(map(fold_word, tokens)), foreign) for tokens, foreign in pairs]
    seen = set()
    for (words, foreign), tags, links in zip(lowered, all_tags, align_pairs(lowered), strict=True):
        for start, end, first, last in extract_phrase_spans(links, MAX_PHRASE_LENGTH):
            label, run = get_phrase_label(words, tags, start, end), foreign[first:last]
            # A sentence often has several translations, so count each occurrence once.
            key = words, start, end, run
            if label and max(map(len, run)) >= _MIN_PIVOT_LENGTH and key not in seen:
                seen.add(key)
                yield (label, words[start:end]), run


def _extract_sentence_translations(bitext: Bitext) -> Iterator[tuple[_LabeledPhrase, Phrase]]:
    """Yield short sentences without names or inner punctuation, each as one phrase."""
    common = {word for english, _ in bitext for word in english.split() if word.islower()}
    for english, translation in dict.fromkeys(bitext):
        if _SIMPLE_SENTENCE.fullmatch(english) and (foreign := split_words(translation)):
            words = split_words(english)
            if words[0] in common or words[0].partition("'")[0] == "i":
                yield (syntax.get_sentence_label(english), words), foreign


def _get_invariants(words: Phrase) -> tuple[list[str], set[str]]:
    """Return distinctions that pivoting loses: "il" is "he" or "it", "dois" "must" or "should"."""
    parts = (part for word in words for part in word.split("'"))
    word_classes = {_WORD_CLASSES[part] for part in parts if part in _WORD_CLASSES}
    return [*filter(is_protected, words)], word_classes


def _is_distinct(phrase: Phrase, other: Phrase) -> bool:
    """Return False if `other` only adds, drops, inflects or respells: mostly alignment errors."""
    if len(phrase) != len(other) or phrase[-1] == other[-1]:
        return not set(phrase) & set(other)
    changed = [(a, b) for a, b in zip(phrase, other, strict=True) if a != b]
    stems = (max(3, min(map(len, pair)) - 2) for pair in changed)
    same_stems = (a[:size] == b[:size] for (a, b), size in zip(changed, stems, strict=True))
    return bool(changed) and not any(same_stems) and sorted(phrase) != sorted(other)


def _has_translation_overlap(phrase_counts: Counter[_Pivot], other_counts: Counter[_Pivot]) -> bool:
    """Return whether the two phrases' translation distributions, and so their senses, overlap."""
    shared = phrase_counts.keys() & other_counts.keys()
    phrase_total, other_total = phrase_counts.total(), other_counts.total()
    overlap = sum(
        min(phrase_counts[f] / phrase_total, other_counts[f] / other_total) for f in shared
    )
    return (
        sum(min(phrase_counts[f], other_counts[f]) for f in shared) >= _MIN_COMMON_COUNT
        and overlap >= _MIN_OVERLAP
    )
