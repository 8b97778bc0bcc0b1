"""The layouts in which programs save Vosk's results."""

import json

import pytest

from asrbridge.core.errors import InputError
from asrbridge.formats import registry

FIRST = {"result": [{"conf": 0.5, "end": 0.9, "start": 0.3, "word": "one"}], "text": "one"}
SECOND = {"result": [{"conf": 1.0, "end": 2.4, "start": 2.1, "word": "two"}], "text": "two"}
STREAM = [{"partial": ""}, {"partial": "won"}, FIRST, {"text": ""}, {"partial": "to"}, SECOND]


def read_results(tmp_path, content):
    (tmp_path / "talk.json").write_text(content)
    return registry.read(tmp_path / "talk.json")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(STREAM),
        "\n".join(map(json.dumps, STREAM)),
        "".join(json.dumps(result, indent=2, separators=(",", " : ")) for result in STREAM),
    ],
)
def test_final_results_become_timed_segments(tmp_path, content):
    segments = read_results(tmp_path, content)
    assert [(s.recording, s.span, s.text, s.words[0].confidence) for s in segments] == [
        ("talk", (0.3, 0.9), "one", 0.5),
        ("talk", (2.1, 2.4), "two", 1.0),
    ]


def test_untimed_results_and_last_partial_become_one_segment(tmp_path):
    (segment,) = read_results(tmp_path, '{"text": "a b"}{"text": "c"}{"partial": "d"}')
    assert (segment.id, segment.text) == ("talk", "a b c d")


def test_first_alternative_is_read(tmp_path):
    transcript = read_results(tmp_path, json.dumps({"alternatives": [FIRST, SECOND]}))
    assert [segment.text for segment in transcript] == ["one"]
    assert "alternatives" in transcript.omitted[0]


def test_truncated_file_error_names_line(tmp_path):
    with pytest.raises(InputError, match=":2: not JSON"):
        read_results(tmp_path, f"{json.dumps(FIRST)}\n{json.dumps(SECOND)[:30]}")
