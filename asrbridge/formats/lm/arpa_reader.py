"""Read ARPA back-off models, as SRILM, KenLM, IRSTLM, HTK and the CMU tools write them."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.errors import InputError
from asrbridge.core.files import read_text_blocks
from asrbridge.core.kernels import kernel
from asrbridge.core.lexicon import SENTENCE_END, SENTENCE_START
from asrbridge.core.ngram import LN_10, MAX_ORDER, NgramModel
from asrbridge.core.ngram_assembly import NgramList, assemble_ngram_model
from asrbridge.core.tokens import Tokens, Vocabulary, tokenize
from asrbridge.formats.htk.names import unescape_name

_SECTION_HEADER = re.compile(
    r"\\(data\\|end\\|(\d{1,9})-grams:)[ \t]*$", re.IGNORECASE | re.MULTILINE
)
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.IGNORECASE)
_HTK_ESCAPE = re.compile(r"""\\(?:["'\\]|[23][0-7][0-7])""")
_ROUNDING_TOLERANCE = 1e-3
"""Some tools write a log-probability slightly above zero for a probability of 1."""
_MAX_LOG10 = 300


def read_arpa(path: Path, *, encoding: str = "utf-8") -> NgramModel:
    parser = _ArpaParser(path, encoding)
    for line, block in read_text_blocks(path, encoding, verbatim=True):
        parser.line, position = line, 0
        for marker in _SECTION_HEADER.finditer(block if "\\" in block else ""):
            if block[block.rfind("\n", 0, marker.start()) + 1 : marker.start()].strip():
                continue
            parser.parse_text(block[position : marker.start()])
            position = marker.end()
            if parser.start_section(marker[1].lower(), int(marker[2] or 0)):
                return parser.build_model()
        parser.parse_text(block[position:])
        parser.line -= block.endswith("\n")
    if not parser.started:
        raise InputError("not an ARPA language model: it has no \\data\\ line", path)
    parser.close_section("the file ends")
    if len(parser.ngram_lists) < len(parser.counts) or not parser.counts:
        raise parser.create_error(f"the file ends before its {len(parser.ngram_lists) + 1}-grams")
    raise parser.create_error("the file ends without \\end\\, so it may be truncated")


class _ArpaParser:
    """An incremental parser that receives section headers and the text between them."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding, self.line, self.started = path, encoding, 1, False
        self.counts: list[int] = []
        self.ngram_lists: list[NgramList] = []
        self.order = 0
        self.batches: list[NgramList] = []
        self.vocabulary = Vocabulary()

    def create_error(self, message: str, line_offset: int = 0) -> InputError:
        return InputError(message, self.path, line=self.line + int(line_offset))

    def start_section(self, name: str, order: int) -> bool:
        """Close the current section and start the next. Return True at the end of the model."""
        if not self.started:
            self.started = name == "data\\"
            return False
        if not self.counts:
            raise self.create_error("expected a count, such as `ngram 1=100`, after \\data\\")
        self.close_section("the section ends")
        if name == "end\\" and not any(self.counts[self.order :]):
            return True
        if order != self.order + 1 or order > len(self.counts):
            expected = f"{self.order + 1}-grams:" if self.order < len(self.counts) else "end\\"
            raise self.create_error(f"expected \\{expected}, found \\{name}")
        self.order = order
        self.batches = [self._parse_entries(tokenize(""))]
        return False

    def close_section(self, event: str) -> None:
        if self.order:
            ngrams = NgramList(*map(np.concatenate, zip(*self.batches, strict=True)))
            self.ngram_lists.append(ngrams)
            self.batches = []
            if len(ngrams.ids) != (declared_count := self.counts[self.order - 1]):
                actual = f"{len(ngrams.ids):,} {self.order}-grams"
                raise self.create_error(
                    f"{event} after {actual}, but the header declares {declared_count:,}"
                )

    def parse_text(self, text: str) -> None:
        if self.order:
            tokens = self._parse_section(text)
            self.line += len(tokens.line_lengths) - (not text.endswith("\n"))
            return
        if self.started:
            self._parse_counts(text)
        self.line += text.count("\n")

    def _parse_section(self, text: str) -> Tokens:
        """Parse entries. Words that match the 1-grams already have composed accents (NFC)."""
        if self.order > 1:
            with suppress(InputError):
                self.batches.append(self._parse_entries(tokens := tokenize(text)))
                return tokens
        tokens = tokenize(unicodedata.normalize("NFC", text))
        self.batches.append(self._parse_entries(tokens))
        return tokens

    def build_model(self) -> NgramModel:
        words = self.vocabulary.words
        if not words:
            raise self.create_error("the model has no words")
        words = self._unescape_htk_words(words)
        return assemble_ngram_model(_normalize_sentence_markers(words), self.ngram_lists)

    def _unescape_htk_words(self, words: list[str]) -> list[str]:
        """Decode HTK's escapes, if every backslash starts one and no word starts with a quote."""
        escaped_words = [word for word in words if "\\" in word]
        if (
            not escaped_words
            or any(word[0] in "\"'" for word in words)
            or any("\\" in _HTK_ESCAPE.sub("", word) for word in escaped_words)
        ):
            return words
        unescaped_words = [unescape_name(word, self.path, 1, self.encoding) for word in words]
        return unescaped_words if len(set(unescaped_words)) == len(words) else words

    def _parse_counts(self, text: str) -> None:
        for line_index, line in enumerate(map(str.strip, text.split("\n"))):
            if not line or line.startswith("#"):
                continue
            count, order = _COUNT.fullmatch(line), len(self.counts) + 1
            if not count or int(count[1]) != order:
                raise self.create_error(
                    f"expected `ngram {order}=COUNT`, found {line[:60]!r}", line_index
                )
            if order > MAX_ORDER:
                raise self.create_error(f"orders above {MAX_ORDER} are not supported", line_index)
            self.counts.append(int(count[2]))

    def _parse_entries(self, tokens: Tokens) -> NgramList:
        order, lines = self.order, np.flatnonzero(tokens.line_lengths)
        lengths = tokens.line_lengths[lines]
        first_tokens, has_backoff = np.cumsum(lengths) - lengths, lengths == order + 2
        for invalid_index in np.flatnonzero((lengths != order + 1) & ~has_backoff)[:1]:
            expected = (
                f"a log-probability, {order} word{'s' * (order > 1)} and an optional back-off"
            )
            raise self.create_error(
                f"expected {expected}; found {lengths[invalid_index]} fields", lines[invalid_index]
            )
        log_probs = self._parse_log_values(tokens.select_tokens(first_tokens), lines)
        for invalid_index in np.flatnonzero(log_probs > _ROUNDING_TOLERANCE)[:1]:
            message = (
                f"the log-probability {tokens.get_text(first_tokens[invalid_index])} is above zero"
            )
            raise self.create_error(message, lines[invalid_index])
        backoffs = np.zeros(len(lines), np.float32)
        backoff_tokens = tokens.select_tokens(first_tokens[has_backoff] + order + 1)
        backoffs[has_backoff] = self._parse_log_values(backoff_tokens, lines[has_backoff])
        words = tokens.select_tokens((first_tokens[:, None] + np.arange(1, order + 1)).ravel())
        ids = self.vocabulary.add_tokens(words) if order == 1 else self.vocabulary.find_ids(words)
        for invalid_index in np.flatnonzero(ids < 0)[:1]:
            raise self.create_error(
                f"{words.get_text(invalid_index)!r} is not among the 1-grams",
                lines[invalid_index // order],
            )
        return NgramList(ids.reshape(-1, order), log_probs.clip(max=0), backoffs)

    def _parse_log_values(self, tokens: Tokens, lines: Ints) -> Floats:
        """Parse log10 values and convert them to natural logs."""
        values = _parse_plain_decimals(tokens.data, tokens.starts, tokens.ends)
        for token in np.flatnonzero(np.isnan(values)).tolist():
            try:
                values[token] = float(tokens.get_text(token))
            except ValueError:
                break
        for invalid_index in np.flatnonzero(~(values < _MAX_LOG10))[:1]:
            raise self.create_error(
                f"expected a logarithm, found {tokens.get_text(invalid_index)[:60]!r}",
                lines[invalid_index],
            )
        return (values.clip(min=-_MAX_LOG10) * LN_10).astype(np.float32)


def _normalize_sentence_markers(words: list[str]) -> list[str]:
    """Restore `<s>` and `</s>` in a file that was upper-cased to match a dictionary."""
    for marker in (SENTENCE_START, SENTENCE_END):
        if marker not in words and marker.upper() in words:
            words[words.index(marker.upper())] = marker
    return words


@kernel
def _parse_plain_decimals(data: Ints, starts: Ints, ends: Ints) -> Floats:
    """Parse tokens such as `-1.25`. Return NaN for any other notation."""
    values = np.full(len(starts), np.nan)
    for token in range(len(starts)):
        negative = data[starts[token]] == 45
        digits, n_digits, n_points, scale = 0, 0, 0, 1
        for position in range(starts[token] + negative, ends[token]):
            byte = data[np.uint64(position)]
            if 48 <= byte <= 57:
                digits, n_digits = 10 * digits + byte - 48, n_digits + 1
                scale *= 10 if n_points else 1
            else:
                n_points += 1 if byte == 46 else 2
        if 0 < n_digits <= 18 and n_points <= 1:
            values[token] = (-digits if negative else digits) / scale
    return values
