"""Propose edits of a message from paraphrase rules and tables, and apply them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, pairwise
from typing import NamedTuple

from asrbridge.core.models.paraphrases import Paraphrase, ParaphraseTable, Phrase
from asrbridge.core.models.tagger import Tagger
from asrbridge.core.ngram import ROOT, NgramModel
from asrbridge.language import tagging
from asrbridge.language.paraphrase import syntax
from asrbridge.language.paraphrase.clauses import reorder_clauses
from asrbridge.language.paraphrase.guard import preserves_invariants
from asrbridge.language.paraphrase.rules import RuleTable, match_rules
from asrbridge.language.paraphrase.syntax import WORD_PATTERN, fold_word, split_words
from asrbridge.ngram.query import advance, score_words

_SENTENCE = re.compile(
    r"\w.*?(?:(?<!\b[DM][rs])(?<!\bMrs)(?<!\bSt)(?<!\b[ap]\.m)[.!?]+(?=\W*\s|\W*$)|$)", re.DOTALL
)
_VOWEL_SOUND = re.compile(r"(?!uni[^mn]|u[st][aeiu]|eu|one)[aeiou]|hour|honest|hono|heir")
_MAX_CONTEXT_LOSS, _MAX_LOG_PROB_LOSS = 5.0, 8.0
"""The maximum losses, in nats, in context fit and in sentence log-probability."""
_MOOD_MARKER = re.compile(r"\b(?:please|kindly|you must|you are|we hope|we wish)\b", re.IGNORECASE)
"""Two of these do not go together, as in "You must not run, please"."""
_REORDERING_SCORE = -1.0
_MAX_COMBINED_EDITS = 10
_DAYS = ("today", "tonight", "tomorrow", "yesterday")
_VERB_CUES = ("please", "kindly", "don't", "must", "should", "will", "cannot")


class Edit(NamedTuple):
    """The replacement of `message[start:end]` by `text`."""

    score: float
    """At most 0. A higher score is a more natural wording."""
    start: int
    end: int
    text: str


def find_sentences(message: str) -> list[re.Match[str]]:
    return list(_SENTENCE.finditer(message))


def list_lookup_phrases(message: str) -> set[Phrase]:
    """Return every phrase that `Paraphraser` looks up, so that a table can be read in part."""
    sentences = [split_words(match[0]) for match in find_sentences(message)]
    return {words[a:b] for words in sentences for a, b in syntax.enumerate_spans(words)} | {
        *sentences
    }


def apply_edits(message: str, edits: Iterable[Edit]) -> str:
    for edit in sorted(edits, key=lambda edit: -edit.start):
        message = message[: edit.start] + edit.text + message[edit.end :]
    return message


def can_combine(message: str, edits: Iterable[Edit]) -> bool:
    """Return whether `edits` neither overlap nor touch: each was checked by itself."""
    in_order = sorted(edits, key=lambda edit: edit.start)
    if sum(bool(_MOOD_MARKER.search(edit.text)) for edit in in_order) > 1:
        return False
    return all(message[a.end : b.start].strip() for a, b in pairwise(in_order))


def list_paraphrases(message: str, edits: Sequence[Edit], max_changes: int) -> list[str]:
    """Return the results of up to `max_changes` of `edits` each, the most natural first."""
    edit_sets: list[tuple[Edit, ...]] = [(edit,) for edit in edits]
    for size in range(2, max_changes + 1):
        subsets = combinations(edits[:_MAX_COMBINED_EDITS], size)
        edit_sets += [subset for subset in subsets if can_combine(message, subset)]
    edit_sets.sort(key=lambda edit_set: -min(edit.score for edit in edit_set))
    return list(dict.fromkeys(apply_edits(message, edit_set) for edit_set in edit_sets))


@dataclass(frozen=True, slots=True)
class Paraphraser:
    rules: RuleTable
    """If it is empty, clauses are not reordered either."""
    table: ParaphraseTable
    tagger: Tagger
    lm: NgramModel

    def propose_edits(self, message: str) -> list[Edit]:
        """Return the edits that `filter_edits` accepts. They keep the case and punctuation."""
        edits = (e for match in find_sentences(message) for e in self._propose_for_sentence(match))
        return self.filter_edits(message, edits)

    def filter_edits(self, message: str, edits: Iterable[Edit]) -> list[Edit]:
        """Return the distinct `edits` that preserve the facts of `message`, best first."""
        names = self.find_names(message)
        accepted: dict[str, Edit] = {}  # "seat belt" and "seatbelt" share a key.
        for edit in sorted(edits, reverse=True):
            if preserves_invariants(message, candidate := apply_edits(message, [edit]), names):
                accepted.setdefault("".join(split_words(candidate)), _trim_edit(message, edit))
        accepted.pop("".join(split_words(message)), None)
        return list(accepted.values())

    def find_names(self, message: str) -> set[str]:
        """Return the words of `message`, in lower case, that may be part of a name."""
        tagged = (self.tag_sentence(sentence[0]) for sentence in find_sentences(message))
        return {name for words, _, is_name in tagged for name in compress(words, is_name)}

    def tag_sentence(self, text: str) -> tuple[Phrase, list[str], list[bool]]:
        """Return the tokens in lower case, their tags, and whether each may be part of a name."""
        written = [token[0].replace("’", "'") for token in syntax.find_tokens(text)]
        words = tuple(map(fold_word, written))
        if text.isupper():
            written = list(words)
        (tags,) = tagging.tag_sentences(self.tagger, [written])
        capitals = [word != word.lower() and word.partition("'")[0] != "I" for word in written]
        # The tagger saw few imperatives, and often takes their verbs for nouns.
        for index, word in enumerate(words[:-1]):
            follows_cue = index > 0 and words[index - 1] in _VERB_CUES
            has_object = index == 0 and tags[1] in ("DT", "PRP$", "PRP", "RP")
            is_verb = any(rule.tag == "VB" for rule in self.rules.get((word,), ()))
            if (follows_cue and is_verb) or (has_object and tags[0].startswith(("NN", "JJ"))):
                tags[index] = "VB"
        # The first word has a capital anyway, but few common nouns open a sentence with no article.
        is_common = (
            words[:1] in self.rules or words[0].endswith("ing") or words[0].startswith(_DAYS)
        )
        if is_common and tags[0].startswith("NNP"):
            tags[0] = "NN"
        capitals[0] &= (
            (tags[0] == "NN" and not is_common)
            or (any(capitals[1:2]) and tags[0].startswith(("NN", "JJ")))
            or written[0][1:] != words[0][1:]
        )
        pairs = zip(capitals, tags, strict=True)
        return words, tags, [capital or tag.startswith("NNP") for capital, tag in pairs]

    def _propose_for_sentence(self, sentence: re.Match[str]) -> Iterator[Edit]:
        text = sentence[0]
        tokens = syntax.find_tokens(text)
        words, tags, is_name = self.tag_sentence(text)

        def build_edit(score: float, start: int, end: int, new: str) -> Edit:
            new = re.sub(r"\bi\b(?!\.)", "I", new)
            if text.isupper():
                new = new.upper()
            elif start == 0 and text[0].isupper():
                new = new[0].upper() + new[1:]
            first, last = tokens[start].start(), tokens[end - 1].end()
            return Edit(score, sentence.start() + first, sentence.start() + last, new)

        def build_substitution(
            start: int, end: int, new: Phrase, probability: float | None = None
        ) -> Iterator[Edit]:
            """A table's entry has a `probability`, and no context, so the LM must accept it."""
            frequency_gain = self._score_without_context(new)
            frequency_gain -= self._score_without_context(words[start:end])
            if start and words[start - 1] in ("a", "an"):
                start, new = start - 1, ("an" if _VOWEL_SOUND.match(new[0]) else "a", *new)
            changed = (*words[:start], *new, *words[end:])
            gain = self._score_sentence(changed) - self._score_sentence(words)
            # The fit is independent of word frequency. It is low if an idiom is broken up.
            fit = gain - frequency_gain
            is_fluent = max(fit, gain) > -_MAX_CONTEXT_LOSS and gain > -_MAX_LOG_PROB_LOSS
            if probability is None or is_fluent:
                score = math.log(probability or 1) + min(fit, 0) / 2
                yield build_edit(score, start, end, " ".join(new))

        for start, end, new in match_rules(self.rules, words, tags):
            yield from build_substitution(start, end, new)
        if self.rules and not text.endswith("?"):
            body = text[: tokens[-1].end()]
            if not is_name[0] or (tags[0] == "NN" and not text[tokens[0].end() :][1:2].isupper()):
                body = re.sub(r"^[A-Z](?![A-Z])", lambda match: match[0].lower(), body)
            body = body.lower() if text.isupper() else body
            for reordered in reorder_clauses(body, self._is_imperative(words, tags)):
                yield build_edit(_REORDERING_SCORE, 0, len(words), reordered)
        for entry in self.table.get(words, ()):
            if entry.label == syntax.get_sentence_label(text) and not any(is_name):
                loss = self._score_sentence(words) - self._score_sentence(entry.words)
                if loss < _MAX_LOG_PROB_LOSS * 1.5:
                    score = math.log(entry.probability)
                    yield build_edit(score, 0, len(words), " ".join(entry.words))
        for start, end in syntax.enumerate_spans(words):
            label = syntax.get_phrase_label(words, tags, start, end)
            for entry in self.table.get(words[start:end], ()):
                changed = (*words[:start], *entry.words, *words[end:])
                if label and self._keeps_syntax(label, entry, changed, start):
                    yield from build_substitution(start, end, entry.words, entry.probability)

    def _is_imperative(self, words: Phrase, tags: Sequence[str]) -> bool:
        """The tagger takes "Platform 4" for an imperative, so the LM must expect its verb too."""
        index = int(words[0] in ("never", "always") and len(words) > 1)
        after_please, please, alone = map(
            self._score_without_context, (("please", words[index]), ("please",), (words[index],))
        )
        has_subject = bool({"MD", "VBZ"} & {*tags[1:4]})
        is_expected = after_please - please > alone or tags[index + 1 : index + 2] == ["DT"]
        return tags[index] == "VB" and is_expected and not has_subject

    def _keeps_syntax(self, label: str, option: Paraphrase, changed: Phrase, start: int) -> bool:
        """Check the label. PPDB's labels differ from ours, so the result is tagged again."""
        is_known = all(word in self.lm.index for word in option.words)
        if not is_known or not syntax.is_label_compatible(option.label, label):
            return False
        if option.label == label:
            return True
        (tags,) = tagging.tag_sentences(self.tagger, [changed])
        return syntax.get_phrase_label(changed, tags, start, start + len(option.words)) == label

    def _score_sentence(self, tokens: Phrase) -> float:
        return float(score_words(self.lm, filter(WORD_PATTERN.match, tokens)).sum())

    def _score_without_context(self, phrase: Phrase) -> float:
        """Return the log-probability of `phrase` with an empty history."""
        state, total = ROOT, 0.0
        for word in self.lm.ids(phrase).tolist():
            log_prob, state = advance(self.lm.tables, state, word)
            total += log_prob
        return total


def _trim_edit(message: str, edit: Edit) -> Edit:
    """Shrink `edit` to the words that differ, so that more edits can be combined with it."""
    old, new = message[edit.start : edit.end].split(" "), edit.text.split(" ")
    start, end = edit.start, edit.end
    while min(len(old), len(new)) > 1 and old[0] == new[0]:
        start += len(old.pop(0)) + 1
        del new[0]
    while min(len(old), len(new)) > 1 and old[-1] == new[-1]:
        end -= len(old.pop()) + 1
        del new[-1]
    return Edit(edit.score, start, end, " ".join(new))
