"""BLEU, chrF and TER, equal to sacrebleu's at its default settings.

A metric computes additive sufficient statistics per segment, and a score from their totals.
Resampling and tuning need only the statistics.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from asrbridge.core.arguments import reject_string, to_list
from asrbridge.core.arrays import Floats, Ints, compute_offsets
from asrbridge.core.errors import InputError
from asrbridge.scoring.sentences import PackedSentences, encode_words, index_ngrams
from asrbridge.scoring.sequences import align_sequences

MAX_TER_WORDS = 5000
TOKENIZERS = ("13a", "intl", "zh", "char", "none")
"""The sacrebleu tokenizers that need no download or additional package."""
_LANGUAGE_TOKENIZERS = {"zh": "zh", "ja": "char"}
_BLOCK_SEGMENTS = 256
"""Segments are counted in blocks, because sorting is fastest within the CPU cache."""
_HAN, _KANA = re.compile("[\u3400-\u9fff]"), re.compile("[\u3040-\u30ff]")


def check_texts(texts: Sequence[Sequence[str]], parameter_name: str) -> None:
    """Raise TypeError unless `texts` is a list of lists of lines.

    A flat list of strings is ambiguous: one text of several lines, or several one-line texts.
    """
    reject_string(texts, parameter_name)
    for index, lines in enumerate(texts):
        reject_string(lines, f"{parameter_name}[{index}]")


class TranslationMetric(ABC):
    """Scores outputs against one or more references, each a list of lines."""

    name: str
    sign = 1
    """1 if higher is better, else -1."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        check_texts(references, "references")
        self.references = references

    def __call__(self, lines: Sequence[str]) -> float:
        return float(self.compute_score(self.compute_counts(lines).sum(axis=0)))

    def compute_counts(self, lines: Sequence[str]) -> Floats:
        """Return the sufficient statistics of `lines`, as [segment, statistic]."""
        lines = to_list(lines)
        texts = [lines, *self.references]
        if len({len(text) for text in texts}) > 1:
            sizes = ", ".join(str(len(text)) for text in self.references)
            raise InputError(f"the output has {len(lines)} lines, and the references {sizes}")
        if not lines:
            raise InputError("there are no lines to score")
        rows = list(zip(*texts, strict=True))
        blocks = (
            rows[first : first + _BLOCK_SEGMENTS] for first in range(0, len(rows), _BLOCK_SEGMENTS)
        )
        counts = [self._count_block([line for row in block for line in row]) for block in blocks]
        return np.concatenate(counts).astype(np.float64)

    @abstractmethod
    def compute_score(self, totals: Floats) -> Floats:
        """Return the score in percent from `totals`, which has statistics on its last axis."""

    @property
    @abstractmethod
    def signature(self) -> str:
        """The settings, in sacrebleu's notation."""

    @abstractmethod
    def _count_block(self, lines: list[str]) -> Floats:
        """Compute statistics for `lines`: each segment's output followed by its references."""

    @property
    def _texts_per_segment(self) -> int:
        return 1 + len(self.references)


class Bleu(TranslationMetric):
    """Papineni et al. (2002), with mteval's smoothing. `tokenize` names one of sacrebleu's."""

    name = "BLEU"

    def __init__(self, references: Sequence[Sequence[str]], tokenize: str = "13a") -> None:
        super().__init__(references)
        self.tokenize, self._split = tokenize, _make_tokenizer(tokenize)

    @property
    def signature(self) -> str:
        return f"nrefs:{len(self.references)}|case:mixed|eff:no|tok:{self.tokenize}|smooth:exp"

    def _count_block(self, lines: list[str]) -> Floats:
        sentences, _ = encode_words(map(self._split, lines))
        lengths = sentences.lengths.reshape(-1, self._texts_per_segment)
        matches = [
            np.bincount(
                segments,
                np.minimum(ngram_counts[:, 0], ngram_counts[:, 1:].max(axis=1)),
                len(lengths),
            )
            for segments, ngram_counts in _count_ngrams(sentences, self._texts_per_segment, 4)
        ]
        output_lengths, reference_lengths = lengths[:, :1], np.sort(lengths[:, 1:], axis=1)
        closest = np.take_along_axis(
            reference_lengths,
            abs(reference_lengths - output_lengths).argmin(axis=1)[:, None],
            axis=1,
        )
        return np.column_stack([*matches, np.maximum(output_lengths - np.arange(4), 0), closest])

    def compute_score(self, totals: Floats) -> Floats:
        matches, output_totals = totals[..., :4], totals[..., 4:8]
        smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
        precision = np.log(smoothed / np.maximum(output_totals, 1)).mean(axis=-1)
        log_brevity_penalty = np.minimum(
            1 - totals[..., 8] / np.maximum(output_totals[..., 0], 1), 0
        )
        return (
            100
            * np.exp(precision + log_brevity_penalty)
            * (matches[..., 0] > 0)
            * (output_totals[..., 3] > 0)
        )


class Chrf(TranslationMetric):
    """Popović (2015): the F2 score of character n-grams up to 6, against the best reference."""

    name = "chrF"

    @property
    def signature(self) -> str:
        return f"nrefs:{len(self.references)}|case:mixed|eff:yes|nc:6|nw:0|space:no"

    def _count_block(self, lines: list[str]) -> Floats:
        packed = ["".join(line.split()) for line in lines]
        characters = np.frombuffer("".join(packed).encode("utf-32-le"), np.int32)
        sentences = PackedSentences(characters, compute_offsets([len(line) for line in packed]))
        sizes = np.maximum(
            sentences.lengths.reshape(-1, self._texts_per_segment, 1) - np.arange(6), 0
        )
        matches = np.zeros(sizes.shape)
        for order, (segments, ngram_counts) in enumerate(
            _count_ngrams(sentences, self._texts_per_segment, 6)
        ):
            for text in range(1, self._texts_per_segment):
                clipped_counts = np.minimum(ngram_counts[:, 0], ngram_counts[:, text])
                matches[:, text, order] = np.bincount(segments, clipped_counts, len(sizes))
        counts = np.concatenate([sizes[:, :1] * (sizes > 0), sizes, matches], axis=2)[:, 1:]
        return counts[np.arange(len(counts)), self.compute_score(counts).argmax(axis=1)]

    def compute_score(self, totals: Floats) -> Floats:
        output_totals, reference_totals, matches = np.split(totals, 3, axis=-1)
        orders = np.maximum(((output_totals > 0) & (reference_totals > 0)).sum(axis=-1), 1)
        precision = (matches / np.maximum(output_totals, 1)).sum(axis=-1) / orders
        recall = (matches / np.maximum(reference_totals, 1)).sum(axis=-1) / orders
        return 100 * (5 * precision * recall / np.maximum(4 * precision + recall, 1e-300))


class Ter(TranslationMetric):
    """Snover et al. (2006). Case is ignored, and words are separated by whitespace.

    `tokenize` splits them further, as Chinese and Japanese require.
    """

    name, sign = "TER", -1

    def __init__(self, references: Sequence[Sequence[str]], tokenize: str = "none") -> None:
        super().__init__(references)
        self.tokenize, self._split = tokenize, _make_tokenizer(tokenize)

    @property
    def signature(self) -> str:
        tokenizer = "tercom" if self.tokenize == "none" else self.tokenize
        return f"nrefs:{len(self.references)}|case:lc|tok:{tokenizer}|norm:no|punct:yes|asian:no"

    def _count_block(self, lines: list[str]) -> Floats:
        sentences, _ = encode_words(self._split(line.lower()) for line in lines)
        if (max_length := sentences.lengths.max()) > MAX_TER_WORDS:
            raise InputError(f"a line has {max_length:,} words; the limit is {MAX_TER_WORDS:,}")
        indices = np.arange(len(lines)).reshape(-1, self._texts_per_segment)
        outputs, references = (
            np.repeat(indices[:, 0], self._texts_per_segment - 1),
            indices[:, 1:].flatten(),
        )
        edits = self._count_edits(sentences, outputs, references).reshape(len(indices), -1)
        return np.column_stack([edits.min(axis=1), sentences.lengths[indices[:, 1:]].mean(axis=1)])

    def _count_edits(self, sentences: PackedSentences, outputs: Ints, references: Ints) -> Ints:
        from asrbridge.scoring.ter import count_edits  # Lazy: BLEU and chrF need no Numba.

        return count_edits(sentences.words, sentences.offsets, outputs, references)

    def compute_score(self, totals: Floats) -> Floats:
        edits, words = totals[..., 0], totals[..., 1]
        return 100 * np.where(words > 0, edits / np.maximum(words, 1e-300), edits > 0)


class Wer(Ter):
    """Word error rate for plain lines: TER without its shifts, aligned as by sclite."""

    name = "WER"

    def _count_edits(self, sentences: PackedSentences, outputs: Ints, references: Ints) -> Ints:
        pairs = zip(references, outputs, strict=True)
        alignments = (
            align_sequences(sentences[r].tolist(), sentences[o].tolist()) for r, o in pairs
        )
        return np.array([alignment.counts.errors for alignment in alignments])


def translation_metric(
    name: str,
    references: Sequence[Sequence[str]],
    language: str | None = None,
    tokenize: str | None = None,
) -> TranslationMetric:
    """Create the metric `name` (`bleu`, `chrf`, `ter` or `wer`) for `references`.

    Chinese and Japanese are split into characters. Without `language`, BLEU detects them by their
    script; TER, like sacrebleu's, does not.

    >>> round(translation_metric("ter", [["a b c d"]])(["c d a b"]))
    25
    """
    check_texts(references, "references")
    if name == "chrf":
        return Chrf(references)
    if name == "bleu":
        language = language or detect_language(references[0])
    tokenize = tokenize or _LANGUAGE_TOKENIZERS.get(get_language_code(language))
    if name == "bleu":
        return Bleu(references, tokenize or "13a")
    if name in ("ter", "wer"):
        return (Ter if name == "ter" else Wer)(references, tokenize or "none")
    raise InputError(f"unknown metric {name!r}; choose from bleu, chrf, ter, wer")


def get_language_code(language: str | None) -> str:
    """Return the primary language subtag: `zh` for `zh-CN`, `ZH` or `zh_TW`."""
    return re.split("[-_]", (language or "").lower())[0]


def detect_language(lines: Sequence[str]) -> str | None:
    """Return `zh` or `ja` if over a third of the text is in their scripts, else None."""
    lines = to_list(lines)
    sample = "".join(lines[:: len(lines) // 200 + 1])
    han, kana = len(_HAN.findall(sample)), len(_KANA.findall(sample))
    if 3 * (han + kana) <= len(sample):
        return None
    return "ja" if 10 * kana > han else "zh"


def get_bleu_tokenizer(language: str | None) -> Callable[[str], list[str]]:
    """Return the function with which BLEU splits a line of `language` by default."""
    return _make_tokenizer(_LANGUAGE_TOKENIZERS.get(get_language_code(language), "13a"))


def _make_tokenizer(tokenize: str) -> Callable[[str], list[str]]:
    if tokenize == "none":
        return str.split
    if tokenize not in TOKENIZERS:
        raise InputError(f"unknown tokenizer {tokenize!r}; choose from {', '.join(TOKENIZERS)}")
    from sacrebleu.metrics import BLEU

    tokenizer = BLEU(tokenize=tokenize).tokenizer
    if tokenize != "13a":
        return lambda line: tokenizer(line.rstrip()).split()
    # The rules of 13a never match across a space, so results can be cached per word.
    tokenize_word = cache(lambda word: [word] if word.isalnum() else tokenizer(word).split())
    return lambda line: [token for word in line.split() for token in tokenize_word(word)]


def _count_ngrams(
    sentences: PackedSentences, texts_per_segment: int, order: int
) -> Iterator[tuple[Ints, Ints]]:
    """Yield, per order, each n-gram's segment and its count in each text of that segment."""
    segments = np.arange(len(sentences) // texts_per_segment)
    texts = sentences.sentence_indices % texts_per_segment
    for level in index_ngrams(sentences, np.repeat(segments, texts_per_segment), order):
        segments, has_ngram = segments[level.prefixes], level.ends >= 0
        cells = level.ends[has_ngram] * texts_per_segment + texts[has_ngram]
        yield (
            segments,
            np.bincount(cells, minlength=len(segments) * texts_per_segment).reshape(
                -1, texts_per_segment
            ),
        )
