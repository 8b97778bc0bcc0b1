"""The states of a vector FST, as 32-bit words. Costs are float32 bit patterns."""

import numpy as np

from asrbridge.core.arrays import Ints
from asrbridge.core.deferred import deferred_kernel
from asrbridge.core.fst import FINAL

SOURCE, TARGET, INPUT, OUTPUT, COST, FIRST_ID, END_ID = 0, 1, 2, 3, 4, 6, 7
"""The columns of an FST's rows. `COST` is the first of two cost columns."""
TRUNCATED, CORRUPT = -1, -2
_INFINITY, _SPACE = 0x7F800000, ord(" ")
_N_COUNT_WORDS = 8
"""The properties, start state, state count and arc count that end a header, 64 bits each."""


def allocate_table(n_words: int, n_costs: int) -> Ints:
    """Return an uninitialized [column, row] table for the rows that `n_words` can hold."""
    return np.empty((END_ID + 1, n_words // (2 + n_costs) + 1), np.int32)


@deferred_kernel()
def unpack_states(
    words: Ints, n_states: int, n_costs: int, compact: bool, table: Ints, row: int
) -> tuple[int, int]:
    """Fill `table` from `row` on. Return the next row or an error code, and the words consumed."""
    offset = 0
    for state in range(n_states):
        is_arc, remaining = False, 1  # The final weight comes first, and the count of arcs next.
        while remaining > 0:
            weight_offset = offset + 2 * is_arc
            start = stop = weight_offset + n_costs + compact
            if start >= len(words):
                return TRUNCATED, offset
            stop += int(words[start - 1]) if compact else 0
            if stop + 2 - is_arc > len(words):
                return TRUNCATED, offset
            if stop < start or words[stop] < 0 or (is_arc and words[stop] >= n_states):
                return CORRUPT, offset
            table[SOURCE, row], table[TARGET, row] = state, words[stop] if is_arc else FINAL
            table[INPUT, row] = words[offset] if is_arc else 0
            table[OUTPUT, row] = words[offset + 1] if is_arc else 0
            for cost in range(n_costs):
                table[COST + cost, row] = words[weight_offset + cost]
            if compact:
                table[FIRST_ID, row], table[END_ID, row] = start, stop
            if is_arc or words[weight_offset] != _INFINITY:
                row += 1
            remaining = remaining - 1 if is_arc else int(words[stop])
            offset, is_arc = stop + 2 - is_arc, True
    return row, offset


@deferred_kernel(unpack_states)
def unpack_archive(
    data: bytes, header: bytes, views: tuple[Ints, ...], table: Ints, ids: Ints
) -> tuple[Ints, Ints]:
    """Unpack the leading `key lattice` entries of `data` that are compact, whole and not empty.

    Each lattice begins with `header`. `views[n]` has the words of `data` from byte `n`. `ids`
    receives the words that the spans in `table` index. Return the keys, each with a space after
    it, and a row for each entry: its start state, the end of its rows, and its first and end byte.
    """
    keys = np.empty(len(data), np.uint8)
    entries = np.empty((len(data) // len(header) + 1, 4), np.int64)
    n_entries = n_key_bytes = n_ids = row = offset = 0
    while True:
        key_end = offset
        while key_end < len(data) and data[key_end] > _SPACE:
            key_end += 1
        body = key_end + 1 + len(header) + 4 * _N_COUNT_WORDS
        if key_end == offset or body > len(data) or data[key_end] != _SPACE:
            break
        n_mismatches = 0
        for index in range(len(header)):
            n_mismatches += data[key_end + 1 + index] != header[index]
        counts, words = views[body % 4][body // 4 - 6 :], views[body % 4][body // 4 :]
        start, n_states = int(counts[0]), int(counts[2])
        if n_mismatches or counts[1] or counts[3] or counts[5] < 0 or not 0 <= start < n_states:
            break
        end_row, size = unpack_states(words, n_states, 2, True, table, row)
        if end_row <= row:
            break
        entry_ids = ids[n_ids:]
        for index in range(size):
            entry_ids[index] = words[index]
        for index in range(row, end_row):
            table[FIRST_ID, index] += n_ids
            table[END_ID, index] += n_ids
        for index in range(offset, key_end + 1):
            keys[n_key_bytes], n_key_bytes = data[index], n_key_bytes + 1
        row, offset, n_ids = end_row, body + 4 * size, n_ids + size
        entry = entries[n_entries]
        entry[0], entry[1], entry[2], entry[3] = start, row, key_end + 1, offset
        n_entries += 1
    return keys[:n_key_bytes], entries[:n_entries]


@deferred_kernel()
def pack_states(
    n_states: int,
    sources: Ints,
    targets: Ints,
    inputs: Ints,
    outputs: Ints,
    costs: Ints,
    compact: bool,
    ids: Ints,
    spans: Ints,
) -> tuple[Ints, Ints]:
    """Invert `unpack_states`. Return the words, and the offset of each state and of the end.

    Rows may be in any order, and `costs` is [row, cost].
    """
    weight_size = costs.shape[1] + compact
    # `cursors` first holds the total size of each state's arcs, then the offset of its next arc.
    header_sizes, cursors = np.full(n_states, weight_size + 2), np.zeros(n_states, np.int64)
    finals = np.full(n_states, -1)
    for row in range(len(sources)):
        length = int(spans[row, 1] - spans[row, 0]) if compact else 0
        if targets[row] == FINAL:
            header_sizes[sources[row]], finals[sources[row]] = weight_size + 2 + length, row
        else:
            cursors[sources[row]] += weight_size + 3 + length
    words, starts = (
        np.empty(header_sizes.sum() + cursors.sum(), np.int32),
        np.empty(n_states + 1, np.int64),
    )
    offset = 0
    for state in range(n_states):
        starts[state], offset = offset, offset + header_sizes[state] + cursors[state]
        cursors[state] = starts[state] + header_sizes[state]
        for word in range(header_sizes[state]):
            words[starts[state] + word] = _INFINITY if word < costs.shape[1] else 0
    for row in range(len(sources)):
        state, length = sources[row], int(spans[row, 1] - spans[row, 0]) if compact else 0
        if targets[row] != FINAL:
            weight_offset = cursors[state] + 2
            words[weight_offset - 2], words[weight_offset - 1] = inputs[row], outputs[row]
            words[weight_offset + weight_size + length] = targets[row]
            words[starts[state] + header_sizes[state] - 2] += 1
            cursors[state] += weight_size + 3 + length
        elif finals[state] == row:
            weight_offset = starts[state]
        else:
            continue
        for cost in range(costs.shape[1]):
            words[weight_offset + cost] = costs[row, cost]
        if compact:
            words[weight_offset + weight_size - 1] = length
            source, target = ids[spans[row, 0] :], words[weight_offset + weight_size :]
            for frame in range(length):
                target[frame] = source[frame]
    starts[n_states] = offset
    return words, starts
