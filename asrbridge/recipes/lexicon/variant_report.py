"""A table of the filter's decision on each pronunciation variant, with its evidence."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from asrbridge.core.files import PathLike, write_lines
from asrbridge.formats.common.tables import format_row
from asrbridge.language.variants import VariantFilter

_MAX_CONFUSIONS = 5


class VariantReportRow(NamedTuple):
    """The field names are the column headers of the report file."""

    word: str
    phones: str
    origin: str
    """`given`, `g2p` or `audio`."""
    status: str
    """`kept` or `dropped`."""
    reason: str
    round: int = 1
    """The round of decoding that `right`, `wrong` and `confused_with` come from."""
    said: int = 0
    right: int = 0
    """The occurrences that the variant fits best, or where it was correctly decoded."""
    wrong: int = 0
    confused_with: str = ""
    """Its most probable homophone, or the reference words where it was decoded."""
    word_missed_as: str = ""
    """The final dictionary's hypotheses where the reference has this word."""
    prior: float | None = None
    probability: float | None = None
    """Before and after the audio. Each sums to 1 over the word's variants."""
    gain: float | None = None
    """The log-likelihood per occurrence that the variant adds."""


def build_report_rows(variant_filter: VariantFilter) -> list[VariantReportRow]:
    """Return a row for each variant that was decoded, with the retained variants first."""
    decisions = sorted(variant_filter.decisions.items(), key=lambda item: not item[1].is_kept)
    return [
        VariantReportRow(
            word,
            " ".join(phones),
            "given",
            "kept" if decision.is_kept else "dropped",
            decision.reason.value,
            decision.round,
            variant_filter.reference_counts[word],
            decision.counts.hits,
            decision.counts.false_alarms,
            _format_confusions(decision.counts.confusions),
            _format_confusions(variant_filter.word_confusions.get(word, Counter())),
        )
        for (word, phones), decision in decisions
    ]


def write_variant_report(rows: Iterable[VariantReportRow], path: PathLike) -> None:
    cells = (["" if value is None else value for value in row] for row in rows)
    write_lines(path, map(format_row, (VariantReportRow._fields, *cells)))


def _format_confusions(counts: Counter[str]) -> str:
    top_counts = counts.most_common(_MAX_CONFUSIONS)
    return "; ".join(f"{text or '(nothing)'} ×{count}" for text, count in top_counts)
