"""Kaldi's lattices, compared with Kaldi's own programs and their stored outputs."""

import gzip
import shutil
import tracemalloc

import numpy as np
import pytest

from asrbridge.core.errors import InputError
from asrbridge.core.lattice import Weights
from asrbridge.formats.kaldi import lattice as kaldi
from asrbridge.formats.kaldi.fst_archive import read_fst_archive
from asrbridge.formats.openfst.text import read_symbols
from asrbridge.lattices.consensus import consensus
from asrbridge.lattices.oracle import oracle
from asrbridge.lattices.paths import best_path, n_best
from tests.lattice_cases import make_random_lattice

SCALED = Weights(acoustic_scale=0.1)


@pytest.fixture
def recipe(data):
    return data / "formats/kaldi/phone-detection"


@pytest.fixture
def archive(recipe, tmp_path):
    """Copy the sample's lattices to a directory with no model or symbol table to discover."""
    path = tmp_path / "tri.ark"
    path.write_bytes(gzip.decompress((recipe / "exp/tri/decode/lat.1.gz").read_bytes()))
    return path


def list_nbest_words_and_scores(lattices):
    paths = [(lattice.id, path) for lattice in lattices for path in n_best(lattice, 4, SCALED)]
    return [(name, path.words) for name, path in paths], [path.score for _, path in paths]


def assert_same_nbest(actual, expected):
    (words, scores), (expected_words, expected_scores) = (
        list_nbest_words_and_scores(actual),
        list_nbest_words_and_scores(expected),
    )
    assert words == expected_words
    assert scores == pytest.approx(expected_scores, abs=0.05)


@pytest.mark.parametrize("boundary_file", ["word_boundary.int", "align_lexicon.int", None])
def test_word_times_match_lattice_align_words(data, recipe, tmp_path, boundary_file):
    lang = None
    if boundary_file:
        lang = tmp_path
        (lang / "phones").mkdir()
        shutil.copy(recipe / "data/lang/phones" / boundary_file, lang / "phones")
        shutil.copy(recipe / "data/lang/words.txt", lang)
    aligned = data / "formats/kaldi/derived/tri.word-aligned.lat.txt"
    expected = kaldi.read_kaldi_lattices(aligned, words=recipe / "data/lang/words.txt")
    assert_same_nbest(kaldi.read_kaldi_lattices(recipe / "exp/tri/decode", lang=lang), expected)


@pytest.mark.parametrize("name", ["tri.lat.txt", "tri.noncompact.lat", "tri.word-aligned.lat.txt"])
def test_all_sample_encodings_give_same_nbest(data, recipe, name):
    context = {"model": recipe / "exp/tri", "lang": recipe / "data/lang"}
    actual = kaldi.read_kaldi_lattices(data / "formats/kaldi/derived" / name, **context)
    assert_same_nbest(actual, kaldi.read_kaldi_lattices(recipe / "exp/tri/decode/lat.1.gz"))


def test_word_alignment_accepts_unreordered_self_loops(recipe, archive, program, tmp_path):
    model, context = recipe / "exp/tri/final.mdl", {"lang": recipe / "data/lang"}
    paths = program("lattice-1best", f"ark:{archive}", "ark,t:-")
    (tmp_path / "best.txt").write_text(paths)
    loops = kaldi.read_transition_model(model).compute_transition_ids().is_self_loop
    lines = []
    for lattice in kaldi.read_kaldi_lattices(tmp_path / "best.txt"):
        ids = lattice.alignments.concatenate_ids()
        runs = np.split(ids, np.flatnonzero(~loops[ids])[1:])
        frames = "_".join(str(n) for run in runs for n in np.roll(run, -1))
        words = [*best_path(lattice).tokens, "0"]
        arcs = [f"{n} {n + 1} {word} 0,0,{'' if n else frames}" for n, word in enumerate(words)]
        lines += [lattice.id, *arcs, str(len(words)), ""]
    (tmp_path / "plain.txt").write_text("\n".join(lines) + "\n")
    actual, expected = (
        [
            best_path(lattice).words
            for lattice in kaldi.read_kaldi_lattices(tmp_path / name, model=model, **context)
        ]
        for name in ("plain.txt", "best.txt")
    )
    assert actual == expected


def test_mismatched_transition_ids_log_warning(data, recipe, archive, caplog):
    next(
        kaldi.read_kaldi_lattices(
            archive, model=data / "formats/kaldi/yesno/exp/mono", lang=recipe / "data/lang"
        )
    )
    assert "transition-ids are not those of this model" in caplog.text


def test_consensus_matches_lattice_to_ctm_conf(data, program):
    aligned = data / "formats/kaldi/derived/tri.word-aligned.lat.txt"
    options = "--acoustic-scale=0.02", "--confidence-digits=4"
    ctm = program("lattice-to-ctm-conf", *options, f"ark:{aligned}", "-")
    rows = [line.split() for line in ctm.splitlines()]
    words = [
        w
        for lattice in kaldi.read_kaldi_lattices(aligned)
        for w in consensus(lattice, Weights(acoustic_scale=0.02))
    ]
    assert [word.text for word in words] == [row[4] for row in rows]
    assert [word.confidence for word in words] == pytest.approx(
        [float(r[5]) for r in rows], abs=2e-3
    )
    errors = np.abs([word.start - float(row[2]) for word, row in zip(words, rows, strict=True)])
    assert np.quantile(errors, 0.95) < 0.011


def test_oracle_errors_match_lattice_oracle(archive, program, tmp_path):
    lattices, reference = list(kaldi.read_kaldi_lattices(archive)), "11 5 9 7 6 10 4 8 3"
    (tmp_path / "text").write_text("".join(f"{lattice.id} {reference}\n" for lattice in lattices))
    tables = f"ark:{archive}", f"ark:{tmp_path}/text", f"ark:{tmp_path}/words", "ark,t:-"
    expected = [int(count) for count in program("lattice-oracle", *tables).split()[1::2]]
    assert [oracle(lattice, reference.split())[1] for lattice in lattices] == expected


@pytest.mark.parametrize(
    "format_name", ["kaldi", "kaldi-text", "kaldi-noncompact", "kaldi-noncompact-text"]
)
def test_kaldi_reads_converted_archives(cli, program, archive, tmp_path, format_name):
    cli("convert", archive, tmp_path / "copy", "--to", format_name)
    outputs = "ark,t:-", "ark,t:-"
    actual, expected = (
        program("lattice-best-path", f"ark:{path}", *outputs)
        for path in (tmp_path / "copy", archive)
    )
    assert actual == expected


@pytest.mark.parametrize("binary", [True, False])
def test_kaldi_recovers_words_and_times_of_lattice_without_alignments(program, tmp_path, binary):
    lattices = [make_random_lattice(seed, words=("a", "b", "c")) for seed in range(20)]
    kaldi.write_kaldi_lattices(lattices, tmp_path / "ours", binary=binary)
    scale, best = "--acoustic-scale=0.1", f"ark:{tmp_path}/best"
    program("lattice-1best", scale, f"ark:{tmp_path}/ours", best)
    rows = [line.split() for line in program("nbest-to-ctm", best, "-").splitlines()]
    symbols = read_symbols(tmp_path / "ours.words.txt")
    actual = [(row[0], symbols[int(row[4])], float(row[2]), float(row[3])) for row in rows]
    assert actual == [
        (lattice.id, word.text, round(word.start, 2), round(word.end - word.start, 2))
        for lattice in lattices
        for word in best_path(lattice, SCALED).words
    ]


def test_memory_does_not_grow_with_the_archive(tmp_path):
    def measure_peak_memory(copies):
        (tmp_path / "many").write_bytes((tmp_path / "one").read_bytes() * copies)
        tracemalloc.start()
        assert sum(len(entries.keys) for entries in read_fst_archive(tmp_path / "many")) == copies
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    kaldi.write_kaldi_lattices([make_random_lattice(0, n_nodes=60, n_extra=60)], tmp_path / "one")
    measure_peak_memory(400)
    assert measure_peak_memory(4000) < 1.5 * measure_peak_memory(400)


def test_truncated_binary_archive_raises_at_every_offset(tmp_path):
    kaldi.write_kaldi_lattices([make_random_lattice(0, n_nodes=3, n_extra=0)], tmp_path / "whole")
    content = (tmp_path / "whole").read_bytes()
    for size in range(7, len(content)):
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(InputError) as caught:
            list(kaldi.read_kaldi_lattices(tmp_path / "cut"))
        assert caught.value.offset == size


def test_corrupt_archive_parses_or_raises_input_error(tmp_path):
    kaldi.write_kaldi_lattices([make_random_lattice(0, n_nodes=4, n_extra=2)], tmp_path / "whole")
    content, rng, n_rejected = (tmp_path / "whole").read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        corrupted = bytearray(content)
        corrupted[rng.integers(160)] = rng.choice([0, 1, 127, 128, 255])
        (tmp_path / "damaged").write_bytes(corrupted)
        try:
            list(kaldi.read_kaldi_lattices(tmp_path / "damaged"))
        except InputError:
            n_rejected += 1
    assert n_rejected > 50


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("u\n0 1 5 1,2,3_4\n1 2 5 1,x,\n2\n", 3, "expected `source target"),
        ("u\n0 1 5 1,2,3__4\n1\n", 2, "expected `source target"),
        ("u\n0 1 5 1,2,\n\n1 2 5 1,2,\n2\n", 1, "no path"),
        ("u\n0 1 5 1,2,\n1\n\n1 2 5 1,2,\n2\n", 5, "blank line"),
        ("u\n0 1 5 1,2,\n1\n\nv\n0 1 5 1,2,\n", 6, "ends in the middle of v"),
        ("u\n0 1 5 1,2,\n1 0 5 1,2,\n1\n", 1, "cycle"),
    ],
)
def test_invalid_text_reports_line_number(tmp_path, text, line, message):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        list(kaldi.read_kaldi_lattices(tmp_path / "bad"))
    assert caught.value.line == line
