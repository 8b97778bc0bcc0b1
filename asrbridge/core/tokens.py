"""Split UTF-8 text into words and number them, without making a Python string of each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from asrbridge.core.arrays import Bools, Ints
from asrbridge.core.kernels import kernel

_SPACE, _NEWLINE = ord(" "), ord("\n")
_HEAD_BYTES = 8
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BATCH_SIZE, _LANES = 1 << 14, 128


class Tokens(NamedTuple):
    """Words as byte ranges. ASCII white space and control characters separate them."""

    data: Ints
    starts: Ints
    ends: Ints
    line_lengths: Ints
    """[line]: how many words it has."""

    def get_text(self, token: int) -> str:
        return self.data[self.starts[token] : self.ends[token]].tobytes().decode()

    def select_tokens(self, selection: Ints | Bools) -> Tokens:
        """Return the selected tokens as a single line."""
        starts = self.starts[selection]
        return Tokens(self.data, starts, self.ends[selection], np.array([len(starts)], np.int32))


def normalize_spaces(text: str) -> str:
    """Replace no-break, thin and ideographic spaces. Not applied to a model's vocabulary."""
    for space in "\xa0\u2009\u202f\u3000":
        text = text.replace(space, " ")
    return text


def tokenize(text: str) -> Tokens:
    data = _encode_padded(text if text.endswith("\n") else text + "\n")
    return Tokens(data, *_find_token_spans(data))


def _encode_padded(text: str) -> Ints:
    return np.frombuffer(text.encode() + bytes(_HEAD_BYTES), np.uint8)


class Vocabulary:
    """A hash table from words to consecutive ids.

    >>> Vocabulary(["a", "b"]).find_ids(tokenize("b c a")).tolist()
    [1, -1, 0]
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._size = 0
        self._slots = np.full((16, 2), -1, np.int64)
        self._offsets = np.zeros(8, np.int64)
        self._spellings = np.zeros(0, np.uint8)
        data = _encode_padded(
            "\n".join([*words, ""])
        )  # Each word is taken whole, even with a space.
        ends = np.flatnonzero(data == _NEWLINE)
        starts = np.concatenate([[0], ends + 1])[:-1]
        self.add_tokens(Tokens(data, starts, ends, np.ones(len(ends), np.int32)))

    def __len__(self) -> int:
        return self._size

    @property
    def words(self) -> list[str]:
        return self.get_words_from(0)

    def get_words_from(self, first: int) -> list[str]:
        spellings = self._spellings[self._offsets[first] : self._offsets[self._size]]
        return spellings.tobytes().decode().split("\n")[:-1]

    def find_ids(self, tokens: Tokens) -> Ints:
        """Return each token's id, or -1."""
        return self._look_up(tokens.data, tokens.starts, tokens.ends, insert=False)

    def add_tokens(self, tokens: Tokens) -> Ints:
        """Return each token's id, and assign consecutive ids to new words."""
        ids = np.empty(len(tokens.starts), np.int32)
        # Capacity grows one batch at a time, so that the table stays small enough for the cache.
        for first in range(0, len(ids), _BATCH_SIZE):
            batch = slice(first, first + _BATCH_SIZE)
            starts, ends = tokens.starts[batch], tokens.ends[batch]
            self._ensure_capacity(len(starts), int((ends - starts).sum()) + len(starts))
            ids[batch] = self._look_up(tokens.data, starts, ends, insert=True)
        return ids

    def _look_up(self, data: Ints, starts: Ints, ends: Ints, insert: bool) -> Ints:
        table = self._slots, self._offsets, self._spellings
        ids, self._size = _look_up_tokens(*table, self._size, data, starts, ends, insert)
        return ids

    def _ensure_capacity(self, n_words: int, n_bytes: int) -> None:
        if self._offsets[self._size] + n_bytes > len(self._spellings):
            self._spellings = np.pad(self._spellings, (0, len(self._spellings) + n_bytes))
        if self._size + n_words >= len(self._offsets):
            capacity = 1 << (self._size + n_words).bit_length()
            self._offsets = np.pad(self._offsets, (0, capacity - len(self._offsets)))
            self._slots, old_slots = np.full((2 * capacity, 2), -1, np.int64), self._slots
            _rehash_slots(old_slots, self._slots)


@kernel
def _find_token_spans(data: Ints) -> tuple[Ints, Ints, Ints]:
    edges = np.empty(len(data) + 1, np.int64)
    line_ends = np.empty(len(data) + 1, np.int32)
    n_edges, n_lines, inside = 0, 0, False
    for position, byte in enumerate(data):  # Without branches, which word lengths would defeat.
        edges[np.uint64(n_edges)] = position
        n_edges += inside != (byte > _SPACE)
        inside = byte > _SPACE
        line_ends[np.uint64(n_lines)] = n_edges >> 1
        n_lines += byte == _NEWLINE
    for line in range(n_lines - 1, 0, -1):
        line_ends[line] -= line_ends[line - 1]
    return edges[0:n_edges:2].copy(), edges[1:n_edges:2].copy(), line_ends[:n_lines].copy()


@kernel
def _hash_tokens(data: Ints, starts: Ints, ends: Ints, heads: Ints, codes: Ints) -> None:
    """Set each token's first bytes in `heads`, and its 31-bit hash in `codes`."""
    for token in range(len(starts)):
        start, length, head = starts[token], ends[token] - starts[token], np.int64(0)
        for i in range(_HEAD_BYTES):  # Compiles to one load.
            head |= np.int64(data[np.uint64(start) + np.uint64(i)]) << 8 * i
        head &= (1 << 8 * min(length, _HEAD_BYTES - 1)) - 1 | -(length >= _HEAD_BYTES)
        mixed = np.uint64(head) * _MULTIPLIER
        for i in range(start + _HEAD_BYTES, start + length):
            mixed = (mixed ^ mixed >> np.uint64(29) ^ np.uint64(data[i])) * _MULTIPLIER
        heads[token] = head
        codes[token] = (mixed ^ mixed >> np.uint64(29)) * _MULTIPLIER >> np.uint64(33)


@kernel
def _look_up_tokens(
    slots: Ints,
    offsets: Ints,
    spellings: Ints,
    size: int,
    data: Ints,
    starts: Ints,
    ends: Ints,
    insert: bool,
) -> tuple[Ints, int]:
    """Linear probing. A slot holds 31 bits of a word's hash above its id, then its first bytes.

    Those bytes settle most words in one comparison.
    """
    ids, mask = np.empty(len(starts), np.int32), len(slots) - 1
    scratch = np.empty((3, _LANES), np.int64)
    heads, codes, first_entries = scratch[0], scratch[1], scratch[2]
    for token in range(len(starts)):
        lane = token % _LANES
        if lane == 0:
            _hash_tokens(data, starts[token : token + _LANES], ends[token:], heads, codes)
            for i in range(min(_LANES, len(starts) - token)):  # The cache misses overlap here.
                first_entries[i] = slots[np.uint64(codes[i] & mask), 1]
        start, length, head, code = (
            starts[token],
            ends[token] - starts[token],
            heads[lane],
            codes[lane],
        )
        slot, word = code & mask, -1
        if first_entries[lane] == head and length < _HEAD_BYTES:
            ids[token] = slots[np.uint64(slot), 0] & 0xFFFFFFFF
            continue
        while slots[slot, 0] >= 0:
            if slots[slot, 1] == head and slots[slot, 0] >> 32 == code:
                word = slots[slot, 0] & 0xFFFFFFFF
                if length < _HEAD_BYTES:
                    break
                first, i = offsets[word], _HEAD_BYTES
                while i < length and spellings[first + i] == data[start + i]:
                    i += 1
                if i == length and spellings[first + i] == _NEWLINE:
                    break
            slot, word = (slot + 1) & mask, -1
        if word < 0 and insert:
            word, size = size, size + 1
            slots[slot, 0], slots[slot, 1] = code << 32 | word, head
            for i in range(length):
                spellings[offsets[word] + i] = data[start + i]
            spellings[offsets[word] + length] = _NEWLINE
            offsets[size] = offsets[word] + length + 1
        ids[token] = word
    return ids, size


@kernel
def _rehash_slots(old_slots: Ints, slots: Ints) -> None:
    for row in range(len(old_slots)):
        if old_slots[row, 0] >= 0:
            slot = (old_slots[row, 0] >> 32) & (len(slots) - 1)
            while slots[slot, 0] >= 0:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot, 0], slots[slot, 1] = old_slots[row, 0], old_slots[row, 1]
