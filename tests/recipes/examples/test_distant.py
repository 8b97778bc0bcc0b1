"""The recipe of Table 1: its test distances, and how it aggregates error counts."""

import json
import runpy

import pytest
import soundfile

from asrbridge.core.errors import InputError
from tests import demo
from tests.paths import REPOSITORY_ROOT

RECIPE = REPOSITORY_ROOT / "recipes" / "distant"


@pytest.fixture(scope="module")
def steps():
    return runpy.run_path(str(RECIPE / "steps.py"))


def test_test_distances_exclude_calibration_distances(steps, data, tmp_path):
    files = steps["read_responses"](data / "speech/rir_air/distances.tsv", "Lecture")
    experiment = steps["RoomExperiment"](tmp_path, files, None, "", 1)
    assert (experiment.calibration_distances, experiment.test_distances) == (
        [2.25, 5.56, 10.2],
        [4, 8.68],
    )
    with pytest.raises(InputError, match="has 3 distances for 'office'"):
        steps["read_responses"](data / "speech/rir_air/distances.tsv", "office")


def test_recipe_produces_results_table(cli, data, tmp_path):
    soundfile.write(tmp_path / "a.wav", demo.read_samples(0, 1.5), demo.RATE)
    (tmp_path / "wav.scp").write_text(f"a {tmp_path}/a.wav\n")
    (tmp_path / "text").write_text(f"a {demo.FIRST_SENTENCE}\n")
    inputs = {"dev": tmp_path, "eval": tmp_path, "rooms": "meeting", "rows": "blind", "jobs": 1}
    inputs["responses"] = data / "speech/rir_air/distances.tsv"
    out = tmp_path / "out"
    cli("run", RECIPE, "-o", out, *(f"--set={name}={value}" for name, value in inputs.items()))
    header, _, row = (out / "table.md").read_text().splitlines()
    assert "| meeting, 1.7 m | meeting, 2.25 m |" in header
    assert row.startswith("| Blind") and float(row.split("|")[4]) < 100


def test_report_pools_counts_instead_of_rates(tmp_path):
    error_counts = {"dry": (1, 3), "A": (5, 15), "D": (5, 9), "F": (4, 8)}
    cells = [
        {"row": row, "room": "hall", "metres": meters, "counts": [[errors, words]]}
        for row, row_errors in error_counts.items()
        for meters, errors, words in zip((1, 2), row_errors, (10, 30), strict=True)
    ]
    estimates = [{"room": "hall", "metres": 2, "estimates": [1, 2.5, 3.5]}]
    (tmp_path / "results.json").write_text(json.dumps({"cells": cells, "distances": estimates}))
    report = runpy.run_path(str(RECIPE / "report.py"))["build_report"]
    output = report(tmp_path / "results.json", tmp_path / "plot.png")
    assert "| F. D and the fast update | 40.0 | 26.7 | 30.0 | 50% |" in output
    assert "| F less A | -20.0 (" in output and "| hall, 2 m | 2.5 m | 1.0 m |" in output
    assert "| F less D | -5.0 (-10.0 to -3.3) | -5.0 (-10.0 to -3.3) |" in output
    assert (tmp_path / "plot.png").exists()
