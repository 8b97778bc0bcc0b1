import json
from itertools import product

import numpy as np
import pytest
import soundfile

from asrbridge.core.transcript import Segment, Word
from asrbridge.formats import registry
from asrbridge.language.spontaneity.decision import compute_global_posteriors, smooth_posteriors
from asrbridge.language.spontaneity.segments import prepare_segments
from asrbridge.recipes.spontaneity import extract_cues, read_segments
from tests import demo
from tests.run_cases import make_turn, write_synthetic_run

PREPARED_TEXT = (
    "le gouvernement a présenté cette importante réforme des retraites devant le parlement"
)
SPONTANEOUS_TEXT = "ben tu vois euh tu tu prends là à gauche quoi et voilà ouais"


def parse_table(output):
    header, *rows = (line.split("\t") for line in output.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_run_is_labeled_by_turn(cli, tmp_path):
    texts = [("Ann", PREPARED_TEXT)] * 4 + [("Bob", SPONTANEOUS_TEXT)] * 4
    turns = [make_turn("show", speaker, 7 * n, text) for n, (speaker, text) in enumerate(texts)]
    write_synthetic_run(tmp_path / "run", {"show": demo.AUDIO}, turns)
    rows = parse_table(cli("spontaneity", "apply", tmp_path / "run").stdout)
    expected = [("Ann", "prepared")] * 4 + [("Bob", "high")] * 4
    assert [(row["speaker"], row["label"]) for row in rows] == expected
    assert [float(row["start"]) for row in rows] == list(range(0, 56, 7))
    cli("spontaneity", "apply", tmp_path / "run", "-o", tmp_path / "out.stm")
    labeled = registry.read(tmp_path / "out.stm", "transcript")
    assert [(s.speaker, *s.labels) for s in labeled] == expected
    result = cli(
        "spontaneity", "apply", tmp_path / "run", "-o", tmp_path / "run/final.ctm", status=1
    )
    assert "also an input" in result.stderr


def test_context_overrides_local_label(cli, tmp_path):
    texts = [PREPARED_TEXT] * 4 + ["moi j'aime pas ça"] + [PREPARED_TEXT] * 4
    lines = (f"show 1 Ann {5 * n}.0 {5 * n + 4}.5 {text}\n" for n, text in enumerate(texts))
    (tmp_path / "show.stm").write_text("".join(lines))
    middle = parse_table(cli("spontaneity", "apply", tmp_path / "show.stm").stdout)[4]
    assert middle["label"] == "prepared" != middle["local"]
    without_context = parse_table(
        cli("spontaneity", "apply", tmp_path / "show.stm", "--switch", 1).stdout
    )[4]
    assert without_context["label"] == middle["local"]


def test_global_posteriors_match_exhaustive_enumeration():
    scores = np.random.default_rng(0).normal(size=(5, 3))
    switches, totals = [0.2, 0.01, 1.0, 0.5], np.zeros((5, 3))
    transitions = np.array([(1 - switch) * np.eye(3) + switch / 3 for switch in switches])
    for path in product(range(3), repeat=5):
        totals[range(5), path] += (
            np.exp(scores[range(5), path].sum()) * transitions[range(4), path[:-1], path[1:]].prod()
        )
    np.testing.assert_allclose(smooth_posteriors(scores, switches), totals / totals.sum(1)[:, None])


def test_segments_are_split_at_pauses():
    starts = np.arange(60) * 0.3 + 0.4 * (np.arange(60) >= 15) + 2.0 * (np.arange(60) >= 35)
    words = tuple(Word("mot", start, start + 0.3) for start in starts)
    segments = prepare_segments([Segment("a", "a", words=words)])
    assert [len(segment.words) for segment in segments] == [15, 20, 25]
    overlong = Segment("a", "a", words=(Word("mot", 0.0, 60.0), *words[1:]))
    assert [len(segment.words) for segment in prepare_segments([overlong])] == [15, 20, 25]


def test_disfluency_counts_ignore_spelling_variants():
    texts = "je je euh vais par- partir", "Je, JE(2) [hes] <sil> vais par~ partir.", "il a eu tort"
    segments = [Segment("a", "a", words=tuple(map(Word, text.split()))) for text in texts]
    assert "verbatim" not in extract_cues(segments[2:])[0]
    plain, marked, fluent = extract_cues(segments)
    assert plain == marked
    assert plain.keys() == {"words", "grammar", "verbatim"}
    for name in ("fillers", "repetitions", "false starts"):
        assert plain["words"][name] > fluent["words"][name] == 0


@pytest.mark.parametrize("cue", ["pitch", "confidence", "timing"])
def test_model_learns_from_each_acoustic_cue(cli, tmp_path, cue):
    """The classes share their words, and differ in pitch variation, duration and confidence."""
    random, time, lines = np.random.default_rng(0), np.arange(48_000) / 16_000, []
    for number in range(14):
        name, is_high = f"clip{number}", number % 2
        pitch_hz = random.uniform(100, 200) * (1 + 0.2 * is_high * np.sin(6 * time))
        phase = 2 * np.pi * np.cumsum(pitch_hz) / 16_000
        harmonics = sum(np.sin(k * phase) / k for k in range(1, 13))
        soundfile.write(tmp_path / f"{name}.wav", 0.2 * harmonics, 16_000)
        for n, word in enumerate(["one", "two", "three", "four", "five"]):
            duration, confidence = (
                random.uniform(0.45, 0.5) - 0.3 * is_high,
                random.uniform(0.8, 1) - is_high / 2,
            )
            lines.append(f"{name} 1 {0.6 * n:.2f} {duration:.2f} {word} {confidence:.2f}\n")
    (tmp_path / "train.ctm").write_text("".join(lines[:50]))
    (tmp_path / "test.ctm").write_text("".join(lines[50:]))
    (tmp_path / "labels").write_text(
        "".join(f"clip{n} {('Prepared', 'high')[n % 2]}\n" for n in range(14))
    )
    shared, model = ("--audio", tmp_path, "--labels", tmp_path / "labels"), tmp_path / "model.json"
    cli("spontaneity", "train", tmp_path / "train.ctm", *shared, "--cues", cue, "-o", model)
    output = cli("spontaneity", "apply", tmp_path / "test.ctm", *shared, "--model", model, "--json")
    assert json.loads(output.stdout)["scores"]["global"]["macro_f1"] == 100
    (tmp_path / "text").write_text("clip1 no times\n")
    result = cli("spontaneity", "apply", tmp_path / "text", "--model", model, status=1)
    assert f"no segment has: {cue}" in result.stderr


def test_rhapsodie_model_exceeds_majority_baseline(cli, data, tmp_path):
    train, dev = (
        data / f"text/fr/ud-rhapsodie/fr_rhapsodie-ud-{p}.conllu.xz" for p in ("train", "dev")
    )
    cli("spontaneity", "train", train, "-o", tmp_path / "model.json")
    output = cli("spontaneity", "apply", dev, "--model", tmp_path / "model.json", "--json").stdout
    scores = {name: metrics["macro_f1"] for name, metrics in json.loads(output)["scores"].items()}
    assert scores["global"] > scores["local"] > scores["majority"] + 10


def test_treebank_sentences_are_labeled_by_their_disfluencies(tmp_path):
    def format_sentence(number, planning_type, relations):
        rows = (f"{n}\tmot\t_\tX\t_\t_\t0\t{name}\t_\t_\n" for n, name in enumerate(relations, 1))
        return f"# sent_id = a-{number}\n# planning_type = {planning_type}\n{''.join(rows)}\n"

    repair = ["reparandum"]
    (tmp_path / "a.conllu").write_text(
        format_sentence(1, "planned", ["dep"] * 10 + repair)
        + format_sentence(2, "spontaneous", ["dep"] * 10 + repair)
        + format_sentence(3, "planned", ["dep"] * 9 + repair)
    )
    labels = [segment.labels for segment in read_segments(tmp_path / "a.conllu")]
    assert labels == [("prepared",), ("low",), ("high",)]


def test_switch_of_one_gives_the_local_decision():
    random = np.random.default_rng(0)
    log_odds, styles = random.normal(size=(20, 3)), random.dirichlet(np.ones(3), 3)
    posteriors = compute_global_posteriors([Segment("a", "a")] * 20, log_odds, styles, 1.0)
    assert (posteriors.argmax(1) == log_odds.argmax(1)).all()


def test_invalid_labels_and_models_are_rejected(cli, tmp_path):
    show, labels, model = tmp_path / "show.ctm", tmp_path / "labels", tmp_path / "model.json"
    show.write_text("show 1 0.0 0.5 bonjour\n")
    for text, message in (
        ("show 0 9 high\nshow 9 12 wild", "labels:2: 'wild' is none of"),
        ("other high", "labels none of show"),
        ("show 0 9 high", "0 prepared, 0 low, 1 high"),
    ):
        labels.write_text(text)
        result = cli("spontaneity", "train", show, "--labels", labels, "-o", model, status=1)
        assert message in result.stderr
    model.write_text('{"version": 1, "classes": ["low"], "switch": 1, "classifiers": []}')
    assert "not a model" in cli("spontaneity", "apply", show, "--model", model, status=1).stderr


def test_label_table_distinguishes_channels(cli, tmp_path):
    call, labels = tmp_path / "call.stm", tmp_path / "labels.tsv"
    call.write_text(f"call A Ann 0.0 6.0 {PREPARED_TEXT}\ncall B Bob 0.0 6.0 {SPONTANEOUS_TEXT}\n")
    cli("spontaneity", "apply", call, "-o", labels)
    assert [s.labels for s in read_segments([call], labels)] == [("prepared",), ("high",)]
    assert "no run of" in cli("spontaneity", "apply", tmp_path, status=1).stderr
