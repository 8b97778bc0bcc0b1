"""Rhapsodie's recordings as segments, each labelled from its annotated disfluencies.

Labels always come from the annotation, whichever version of the words is returned.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrbridge.core.transcript import Segment, Word
from asrbridge.formats.text.conllu import read_conllu
from asrbridge.language.spontaneity.cues import VERBATIM_FILLER_RATE
from asrbridge.language.spontaneity.labels import derive_class, is_disfluency, is_nonlexical
from asrbridge.language.spontaneity.segments import prepare_segments

_FILLER_SUBSTITUTES = ("de", "et", "le", "ne", "eux", "que", "en", "un")
_SUBSTITUTION_RATE, _DELETION_RATE = 0.15, 0.05
"""With the fillers and repetitions that are lost, these give a WER of about 25%."""
_REPETITION_MERGE_RATE = 0.5


@dataclass(frozen=True, slots=True)
class Token:
    """A word, with the counts of the annotated words and disfluencies that it stands for."""

    word: Word
    disfluency_count: int
    word_count: int = 1


@dataclass(frozen=True, slots=True)
class Recording:
    name: str
    is_planned: bool
    sentences: list[list[Token]]


def read_recordings(data: Path) -> list[Recording]:
    """Read all three splits, without punctuation and words that have no valid times."""
    recordings: dict[str, Recording] = {}
    for path in sorted((data / "text/fr/ud-rhapsodie").glob("*.conllu.xz")):
        for sentence in read_conllu(path):
            name = sentence.metadata["sent_id"].rpartition("-")[0]
            tokens = [
                Token(word, int(is_disfluency(word.text, relation)))
                for word, tag, relation in zip(
                    sentence.words, sentence.tags, sentence.relations, strict=True
                )
                if tag != "PUNCT" and word.start and word.end and word.start <= word.end
            ]
            is_planned = sentence.metadata["planning_type"] == "planned"
            recordings.setdefault(name, Recording(name, is_planned, [])).sentences.append(tokens)
    return [recordings[name] for name in sorted(recordings)]


def simulate_recognition(recording: Recording, seed: int = 0) -> Recording:
    """Return the words as a recogniser would give them, with no filled pause and no fragment.

    Each of those becomes a gap, part of the previous word, or a short word, with equal probability.
    Half of the repeated words are merged, and other words are substituted or deleted at random.
    """
    generator = random.Random(f"{recording.name} {seed}")
    words = [t.word for s in recording.sentences for t in s if not is_nonlexical(t.word.text)]
    vocabulary = defaultdict(list)
    for word in words:
        vocabulary[len(word.text) // 3].append(word.text)

    def recognize_sentence(tokens: Sequence[Token]) -> list[Token]:
        output: list[Token] = []
        for token in tokens:
            word, draw = token.word, generator.random()
            text, is_gap = word.text, False
            if is_nonlexical(word.text):
                text, is_gap = generator.choice(_FILLER_SUBSTITUTES), draw < 1 / 3
                is_dropped = draw < 2 / 3
            else:
                is_repeated = output and output[-1].word.text == text
                is_dropped = draw < (_REPETITION_MERGE_RATE if is_repeated else _DELETION_RATE)
                if draw > 1 - _SUBSTITUTION_RATE:
                    text = generator.choice(vocabulary[len(text) // 3])
            if is_dropped and output:
                previous = output[-1]
                output[-1] = Token(
                    previous.word if is_gap else replace(previous.word, end=word.end),
                    previous.disfluency_count + token.disfluency_count,
                    previous.word_count + 1,
                )
            else:
                output.append(replace(token, word=replace(word, text=text)))
        return output

    return replace(recording, sentences=list(map(recognize_sentence, recording.sentences)))


def build_segments(recording: Recording, *, by_sentence: bool = False) -> list[Segment]:
    """Return labelled segments, split at pauses as a recogniser's output is, or `by_sentence`."""
    tokens = {token.word: token for sentence in recording.sentences for token in sentence}
    name = recording.name
    if by_sentence:
        segments = [
            Segment(name, name, s[0].word.start, s[-1].word.end, words=tuple(t.word for t in s))
            for s in recording.sentences
            if s
        ]
    else:
        segments = prepare_segments([Segment(name, name, words=tuple(tokens))])
    return [
        replace(s, labels=(_derive_class([tokens[w] for w in s.words], recording.is_planned),))
        for s in segments
    ]


def build_training_segments(recording: Recording) -> list[Segment]:
    """Return `recording` twice as recognised, and verbatim if it has fillers. Each is a channel."""
    versions = [build_segments(simulate_recognition(recording, seed)) for seed in (1, 2)]
    words = [token.word.text for sentence in recording.sentences for token in sentence]
    if words.count("euh") >= VERBATIM_FILLER_RATE * len(words):
        versions += build_segments(recording), build_segments(recording, by_sentence=True)
    return [
        replace(segment, channel=str(channel))
        for channel, segments in enumerate(versions, 1)
        for segment in segments
    ]


def _derive_class(tokens: Sequence[Token], is_planned: bool) -> str:
    return derive_class(
        sum(token.disfluency_count for token in tokens),
        sum(token.word_count for token in tokens),
        is_planned=is_planned,
    )
