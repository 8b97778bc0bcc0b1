import importlib.util
import json
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from asrbridge.core.errors import InputError
from asrbridge.core.features import Features
from asrbridge.formats import registry

SUFFIXES = (".ark", ".ark.gz", ".txt", ".scp", ".mfc", ".htk", ".npy", ".npz")
matrices = arrays(
    np.float32,
    st.tuples(st.integers(1, 7), st.just(13)),
    elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
)


@pytest.fixture
def kaldiio(skip_missing):
    if importlib.util.find_spec("kaldiio") is None:
        skip_missing("kaldiio")


def read_feature_table(path, **options):
    return {f.id: f.values for f in registry.read(path, "features", **options)}


def write_feature_table(path, table, **options):
    registry.write((Features(*entry) for entry in table.items()), path, "features", **options)


def generate_features(n_frames, dimension, seed=0):
    generator = np.random.default_rng(seed)
    drift = generator.normal(size=(n_frames, dimension)).cumsum(axis=0)
    return (drift + generator.normal(0, 10, dimension)).astype(np.float32)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(values=matrices)
def test_round_trip(tmp_path_factory, suffix, values):
    path = tmp_path_factory.mktemp("features") / f"é{suffix}"
    write_feature_table(path, {"é": values})
    np.testing.assert_array_equal(read_feature_table(path)["é"], values, strict=True)


@pytest.mark.parametrize("format", ["htk", "sphinx", "npy"])
def test_multiple_utterances_round_trip_through_directory(cli, tmp_path, format):
    table = {"a": generate_features(20, 13), "b": generate_features(30, 13)}
    write_feature_table(tmp_path / "in.ark", table)
    cli("convert", tmp_path / "in.ark", tmp_path / "folder", "--to", format)
    cli("convert", tmp_path / "folder", tmp_path / "out.ark")
    assert (tmp_path / "out.ark").read_bytes() == (tmp_path / "in.ark").read_bytes()
    assert "directory" in cli("convert", tmp_path / "in.ark", tmp_path / "one.npy", status=1).stderr


def test_key_cannot_escape_output_directory(tmp_path):
    write_feature_table(
        tmp_path / "a/b", {"../x": np.ones((2, 2)), "y": np.ones((2, 2))}, format="npy"
    )
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["b"]


@pytest.mark.parametrize("suffix", [".ark", ".txt", ".mfc", ".htk", ".npy", ".npz"])
@pytest.mark.parametrize("retained_fraction", [0.3, 0.99])
def test_truncated_file_reports_offset_and_creates_no_output(
    cli, tmp_path, suffix, retained_fraction
):
    path = tmp_path / f"a{suffix}"
    write_feature_table(path, {"a": generate_features(50, 13)})
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    assert ", byte " in cli("convert", path, tmp_path / "out.scp", status=1).stderr
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("newline", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-16")])
def test_text_archive_accepts_newline_and_encoding_variants(tmp_path, newline, encoding):
    (tmp_path / "a").write_text("é\t[\n 1 2\n\n 3 4 ]\nb [ 5 6 ]", encoding, newline=newline)
    assert {k: v.tolist() for k, v in read_feature_table(tmp_path / "a").items()} == {
        "é": [[1, 2], [3, 4]],
        "b": [5, 6],
    }


def test_oversized_matrix_header_is_not_allocated(tmp_path):
    (tmp_path / "a.ark").write_bytes(b"a \0BFM " + b"\4\xff\xff\xff\x7f" * 2)
    with pytest.raises(InputError, match="truncated"):
        read_feature_table(tmp_path / "a.ark")


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="not a matrix of numbers"):
        read_feature_table(tmp_path / "a.npy")


@pytest.mark.parametrize("dimension", [12, 13, 39, 40])
def test_sphinx_dimension_is_inferred_from_values(tmp_path, dimension):
    write_feature_table(tmp_path / "a.mfc", {"a": generate_features(130, dimension)})
    assert read_feature_table(tmp_path / "a.mfc")["a"].shape == (130, dimension)
    assert read_feature_table(tmp_path / "a.mfc", dimension=10)["a"].shape == (13 * dimension, 10)


def test_sphinx_files_in_both_byte_orders(data):
    big, little = (
        read_feature_table(data / f"formats/sphinx/features-lattices/pittsburgh.{order}endian.mfc")
        for order in ("big", "little")
    )
    np.testing.assert_array_equal(*big.values(), *little.values())


def test_sphinx_reads_written_features(program, tmp_path):
    values = generate_features(5, 13)
    write_feature_table(tmp_path / "a.mfc", {"a": values})
    output = program("sphinx_cepview", "-f", tmp_path / "a.mfc", "-d", 13)
    np.testing.assert_allclose(np.loadtxt(output.splitlines()), values, atol=1e-3)


def test_htk_files_are_rewritten_byte_for_byte(cli, data, tmp_path):
    source = data / "formats/htk/hcopy-features/test.wav.plp_htk.1"
    cli("convert", source, tmp_path / "a.htk")
    assert (tmp_path / "a.htk").read_bytes() == source.read_bytes()


def test_htk_compression_and_checksum(cli, data, tmp_path):
    source = data / "formats/htk/voxforge-en/mfcc/sample18.mfc"
    cli("convert", source, tmp_path / "sample18.htk", "--compress")
    content = bytearray((tmp_path / "sample18.htk").read_bytes())
    assert content[:12] == source.read_bytes()[:12]
    np.testing.assert_allclose(
        read_feature_table(tmp_path / "sample18.htk")["sample18"],
        read_feature_table(source)["sample18"],
        atol=1e-3,
    )
    content[999] ^= 1
    (tmp_path / "sample18.htk").write_bytes(content)
    assert "checksum" in cli("inspect", tmp_path / "sample18.htk", status=1).stderr


@pytest.mark.parametrize("method", ["cm", "cm2", "cm3"])
def test_decompression_matches_kaldi(data, method):
    actual, expected = (
        read_feature_table(data / f"formats/kaldi/derived/yesno.{method}{s}")
        for s in (".ark", ".txt")
    )
    np.testing.assert_allclose(*actual.values(), *expected.values(), atol=1e-4)


@pytest.mark.parametrize("method", [2, 3, 5])  # CM, CM2 and CM3.
def test_decompression_equals_copy_feats_without_kaldiio(program, tmp_path, monkeypatch, method):
    monkeypatch.setitem(sys.modules, "kaldiio.matio", None)
    table = {f"u{n_rows}": generate_features(n_rows, 13) for n_rows in (1, 40, 700)}
    write_feature_table(tmp_path / "a.ark", table)
    options = "--compress=true", f"--compression-method={method}"
    program("copy-feats", *options, "ark:a.ark", "ark:packed.ark", cwd=tmp_path)
    program("copy-feats", "ark:packed.ark", "ark:plain.ark", cwd=tmp_path)
    actual, expected = (read_feature_table(tmp_path / f"{n}.ark") for n in ("packed", "plain"))
    for key in table:
        np.testing.assert_array_equal(actual[key], expected[key], strict=True)


def test_frame_shift_file_sets_htk_sample_period(cli, tmp_path):
    write_feature_table(tmp_path / "feats.scp", {"a": generate_features(4, 13)})
    (tmp_path / "frame_shift").write_text("0.03\n")
    cli("convert", tmp_path / "feats.scp", tmp_path / "a.htk")
    assert int.from_bytes((tmp_path / "a.htk").read_bytes()[4:8]) == 300_000


@pytest.mark.parametrize(
    ("name", "specifier", "compress"),
    [
        ("a.ark", "ark", False),
        ("a.ark", "ark", True),
        ("a.txt", "ark", False),
        ("a.scp", "scp", False),
    ],
)
def test_kaldi_reads_written_features(program, kaldiio, tmp_path, name, specifier, compress):
    table = {
        "a": generate_features(40, 13),
        "b": generate_features(3, 13),
        "c": np.zeros((0, 0), np.float32),
    }
    write_feature_table(tmp_path / name, table, compress=compress)
    program("copy-feats", f"{specifier}:{name}", "ark,t:theirs", cwd=tmp_path)
    actual, expected = read_feature_table(tmp_path / name), read_feature_table(tmp_path / "theirs")
    for key, values in table.items():
        np.testing.assert_allclose(expected[key], actual[key], atol=1e-4)
        np.testing.assert_allclose(expected[key], values, atol=0.2 if compress else 1e-4)


def test_kaldi_reads_written_htk_files(program, tmp_path):
    write_feature_table(tmp_path / "a.htk", {"a": generate_features(9, 5)})
    program("copy-feats", "--htk-in", "scp:-", "ark:b", input=b"a a.htk\n", cwd=tmp_path)
    np.testing.assert_array_equal(read_feature_table(tmp_path / "b")["a"], generate_features(9, 5))


def test_alignments_match_kaldi(cli, program, data, tmp_path):
    source = data / "formats/kaldi/kalpy/ark/ali_first_pass.ark"
    cli("convert", source, tmp_path / "a.txt")
    cli("convert", source, tmp_path / "a.ark")
    assert (tmp_path / "a.txt").read_text() == program(
        "copy-int-vector", f"ark:{source}", "ark,t:-"
    )
    assert (tmp_path / "a.ark").read_bytes() == source.read_bytes()


def test_script_ranges_pipes_and_moved_archives(tmp_path):
    values = generate_features(9, 5)
    write_feature_table(tmp_path / "x.ark", {"a": values})
    (tmp_path / "feats.scp").write_text(
        f"a /gone/x.ark:2[2:4,1:2]\nb tail -c +3 {tmp_path}/x.ark |\n"
    )
    with pytest.raises(InputError, match=r"feats\.scp:2: .*allow_pipes=True"):
        read_feature_table(tmp_path / "feats.scp")
    table = read_feature_table(tmp_path / "feats.scp", allow_pipes=True)
    np.testing.assert_array_equal(table["a"], values[2:5, 1:3])
    np.testing.assert_array_equal(table["b"], values)


def test_scp_and_its_archive_are_not_overwritten(cli, tmp_path):
    write_feature_table(tmp_path / "a.scp", {"a": generate_features(9, 5)})
    for source, output in (("a.scp", "a.ark"), ("a.ark", "a.scp")):
        assert (
            "also an input" in cli("convert", tmp_path / source, tmp_path / output, status=1).stderr
        )


def test_archive_conversion_has_bounded_memory(tmp_path):
    values = generate_features(200, 13)
    registry.write((Features(f"u{n}", values) for n in range(2000)), tmp_path / "a.scp", "features")
    for name in ("a.ark", "a.scp"):
        utterances = registry.read(tmp_path / name, "features")
        tracemalloc.start()
        registry.write(utterances, tmp_path / "b.ark", "features")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < (tmp_path / "b.ark").stat().st_size / 10


def test_inspect_reports_archive_issues(cli, tmp_path):
    (tmp_path / "a.ark").write_text("a [\n 1 2\n 3 4 ]\na [\n 1 nan ]\nb [ ]\nc [\n 1 2 3 ]\n")
    report = json.loads(cli("inspect", tmp_path / "a.ark", "--json").stdout)
    assert (report["utterances"], report["frames"], report["dimension"]) == (4, 4, 2)
    assert list(report["cases"].values()) == [["a"], ["b"], ["a"], ["3"]]
