"""The tables and the plot of recipe.toml."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from asrbridge.core.files import atomic_path, read_text
from asrbridge.scoring.bootstrap import paired_bootstrap

TITLES = {
    "dry": "Dry speech",
    "A": "A. Unprocessed",
    "B": "B. WPE",
    "printed": "Equation 4 as printed",
    "blind": "Blind subtraction",
    "C": "C. One distance's weights",
    "D": "D. Synthesised response",
    "E": "E. Measured response",
    "F": "F. D and the fast update",
    "G": "G. D and re-estimation",
    "dry-treated": "Dry, treated blind",
    "dry-adapted": "Dry, re-estimated",
}
COMPARED_ROW_PAIRS = (("blind", "A"), ("F", "A"), ("F", "D"), ("F", "B"), ("F", "G"))


class Results:
    def __init__(self, path: Path) -> None:
        stored = json.loads(read_text(path))
        self.estimates = stored["distances"]
        self._cells = {(c["row"], c["room"], c["metres"]): c["counts"] for c in stored["cells"]}
        self.rows = [row for row in TITLES if any(key[0] == row for key in self._cells)]
        self.rooms = {
            room: sorted({meters for _, cell_room, meters in self._cells if cell_room == room})
            for _, room, _ in self._cells
        }

    def get_counts(self, row: str, room: str, meters: float | None = None) -> np.ndarray:
        """Return [utterance, 2] error and word counts, at one distance or at all of them."""
        distances = [meters] if meters else self.rooms[room]
        return np.vstack([self._cells[row, room, distance] for distance in distances])

    def compute_wer(self, row: str, room: str, meters: float | None = None) -> float:
        return float(compute_error_rate(self.get_counts(row, room, meters).sum(axis=0)))

    def format_recovery(self, row: str, room: str) -> str:
        if row == "A" or row.startswith("dry") or not {"dry", "A"} <= set(self.rows):
            return ""
        dry, reverberant, processed = (
            self.compute_wer(row_name, room) for row_name in ("dry", "A", row)
        )
        return (
            f"{(reverberant - processed) / (reverberant - dry):z.0%}" if reverberant > dry else ""
        )


def build_report(results: Path, plot: Path) -> str:
    experiment = Results(results)
    plot_error_rates(experiment, plot)
    tables = (
        build_wer_table(experiment),
        build_difference_table(experiment),
        build_distance_table(experiment),
    )
    return "\n\n".join(format_markdown_table(table) for table in tables if len(table) > 1)


def compute_error_rate(totals: np.ndarray) -> np.ndarray:
    return 100 * totals[..., 0] / np.maximum(totals[..., 1], 1)


def build_wer_table(experiment: Results) -> list[list[str]]:
    """Tabulate WER in percent, and the fraction of the WER increase that each row recovers."""
    table = [["WER %"], *([TITLES[row]] for row in experiment.rows)]
    for room, test_distances in experiment.rooms.items():
        table[0] += [*(f"{room}, {meters:g} m" for meters in test_distances), "both", "won back"]
        for line, row in zip(table[1:], experiment.rows, strict=True):
            line += [
                f"{experiment.compute_wer(row, room, meters):.1f}"
                for meters in [*test_distances, None]
            ]
            line.append(experiment.format_recovery(row, room))
    return table


def build_difference_table(experiment: Results) -> list[list[str]]:
    """Tabulate differences in WER for each room, and pooled over the rooms.

    The rooms share their utterances, so pooling adds each utterance's counts before resampling.
    """
    table = [["Difference in WER, with its 95% interval", *experiment.rooms, "pooled"]]
    for first, second in (pair for pair in COMPARED_ROW_PAIRS if set(pair) <= set(experiment.rows)):
        pairs = [
            np.stack([experiment.get_counts(second, room), experiment.get_counts(first, room)])
            for room in experiment.rooms
        ]
        pooled = np.zeros_like(max(pairs, key=np.size))
        for pair in pairs:  # A room with one test distance has only the first utterances.
            pooled[:, : pair.shape[1]] += pair
        tests = (paired_bootstrap(*pair, compute_error_rate) for pair in (*pairs, pooled))
        cells = (f"{t.difference:+.1f} ({t.low:+.1f} to {t.high:+.1f})" for t in tests)
        table.append([f"{first} less {second}", *cells])
    return table


def build_distance_table(experiment: Results) -> list[list[str]]:
    table = [["Distance, from one utterance", "Median estimate", "Mean error"]]
    for entry in experiment.estimates:
        meters, estimates = entry["metres"], np.array(entry["estimates"])
        statistics = np.median(estimates), abs(estimates - meters).mean()
        table.append([f"{entry['room']}, {meters:g} m", *(f"{f:.1f} m" for f in statistics)])
    return table


def format_markdown_table(table: list[list[str]]) -> str:
    lines = [f"| {' | '.join(line)} |" for line in table]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(table[0]) - 1), *lines[1:]])


def plot_error_rates(experiment: Results, plot: Path) -> None:
    rows, rooms = experiment.rows, experiment.rooms
    figure = Figure(figsize=(3 + 4 * len(rooms), 1.8 + 0.35 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(rooms), sharex=True, sharey=True, squeeze=False)[0]
    for (room, test_distances), axes in zip(rooms.items(), panels, strict=True):
        height = 0.8 / len(test_distances)
        for number, meters in enumerate(test_distances):
            positions = np.arange(len(rows)) - 0.4 + (number + 0.5) * height
            rates = [experiment.compute_wer(row, room, meters) for row in rows]
            axes.barh(positions, rates, height, label=f"{meters:g} m")
        axes.set(title=room, xlabel="WER (%)", ylim=(len(rows) - 0.4, -0.6))
        axes.set_yticks(range(len(rows)), [TITLES[row] for row in rows])
        axes.title.set_parse_math(False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    with atomic_path(plot) as partial:
        figure.savefig(partial, dpi=100)
