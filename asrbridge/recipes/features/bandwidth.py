"""Find the segments of a corpus that hold narrow-band speech, such as a telephone's."""

import logging
from collections import defaultdict
from dataclasses import replace
from itertools import batched

import numpy as np

from asrbridge.acoustic.frontend.bandwidth import SAMPLE_RATE, compute_band_energies, is_narrow_band
from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.models.diarizer import BAND_LABELS
from asrbridge.core.transcript import get_speaker
from asrbridge.recipes.features.chunks import AudioSource, locate_segments
from asrbridge.recipes.runner import Runner

_MIN_SECONDS = 3.0
"""A shorter segment may have no fricative, so it is classified with its speaker's others."""
_MAX_SECONDS = 600.0
_BATCH_SEGMENTS = 32
_log = logging.getLogger(__name__)


def check_bandwidth(bandwidth: str | None) -> None:
    if bandwidth not in (None, *BAND_LABELS):
        raise InputError(f"`bandwidth` must be wide or narrow, got {bandwidth!r}")


def partition_by_bandwidth(
    runner: Runner, corpus: Corpus, bandwidth: str | None, allow_pipes: bool
) -> dict[str, Corpus]:
    """Return the `"wide"` and the `"narrow"` part of `corpus`, or all of it under `bandwidth`."""
    check_bandwidth(bandwidth)
    if bandwidth or not corpus.segments:
        return {bandwidth or "wide": corpus}
    audio, _ = locate_segments(corpus, allow_pipes)
    batches = batched(audio, _BATCH_SEGMENTS, strict=False)
    arguments = {names: ([audio[name] for name in names],) for names in batches}
    measures = {
        name: row
        for names, result in runner.map("bandwidth", _measure_bands, arguments).results.items()
        for name, row in zip(names, result.load(), strict=True)
    }
    speaker_totals: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for segment in corpus.segments:
        speaker_totals[get_speaker(segment)] += measures.setdefault(segment.id, np.zeros(3))
    corpus_total, parts = sum(speaker_totals.values(), np.zeros(3)), defaultdict(list)
    for segment in corpus.segments:
        row = measures[segment.id]
        if row[0] < _MIN_SECONDS or not row[1]:
            row = speaker_totals[get_speaker(segment)]
        is_narrow = is_narrow_band((row if row[1] else corpus_total)[1:])
        parts["narrow" if is_narrow else "wide"].append(segment)
    if "narrow" in parts:
        message = "narrow-band (telephone) speech in %d of %d segments; `bandwidth` overrides this"
        _log.info(message, len(parts["narrow"]), len(corpus.segments))
    return {band: replace(corpus, segments=tuple(segments)) for band, segments in parts.items()}


def _measure_bands(sources: list[AudioSource]) -> Floats:
    """Return a row for each source: its duration in seconds, and its two band energies."""
    rows = np.zeros((len(sources), 3))
    for row, source in zip(rows, sources, strict=True):
        try:
            for block in source.read_blocks(SAMPLE_RATE):
                row += len(block) / SAMPLE_RATE, *compute_band_energies(block)
                if row[0] > _MAX_SECONDS:
                    break
        except InputError:
            continue  # It fails again, and is reported, when its features are computed.
    return rows
