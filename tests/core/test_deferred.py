"""A deferred kernel returns the same values as plain Python and compiled."""

import numpy as np
import pytest

from asrbridge.core import dag, deferred
from asrbridge.formats.openfst import binary_kernels, text_kernels
from asrbridge.formats.openfst.binary import read_fst, write_fst
from asrbridge.formats.openfst.text import format_fst_text, parse_fst_text
from asrbridge.lattices.consensus import consensus
from asrbridge.lattices.oracle import oracle
from asrbridge.lattices.paths import best_path, n_best
from asrbridge.lattices.scores import posteriors, prune
from tests.lattice_cases import make_random_lattice

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # NumPy's report of an overflow.
INT32_MAX = 2**31 - 1


@pytest.fixture
def assert_modes_agree(monkeypatch):
    def compare(function, assert_equal=np.testing.assert_equal):
        results = []
        for is_interpreted in True, False:
            monkeypatch.setattr(deferred, "_should_interpret", lambda *_, mode=is_interpreted: mode)
            results.append(function())
        assert_equal(*results)
        return results[0]

    return compare


@pytest.mark.parametrize("seed", range(5))
def test_lattice_kernels_agree(assert_modes_agree, seed):
    def search_lattice():
        lattice = make_random_lattice(seed)
        paths = [best_path(lattice), *n_best(lattice, 4), oracle(lattice, ["a", "b"])[0]]
        words = [(word.text, round(word.confidence, 6)) for word in consensus(lattice)]
        return [path.text for path in paths], words, prune(lattice, beam=3).targets

    assert_modes_agree(search_lattice)
    assert_modes_agree(lambda: posteriors(make_random_lattice(seed)), np.testing.assert_allclose)


def test_path_lengths_beyond_int32_agree(assert_modes_agree):
    nodes, lengths = np.arange(4, dtype=np.int32), np.full(3, INT32_MAX, np.int32)
    distances = assert_modes_agree(
        lambda: dag.compute_longest_paths(4, nodes[:-1], nodes[1:], lengths)
    )
    assert distances[-1] == 3 * INT32_MAX


@pytest.mark.parametrize(
    "field",
    ["255", "2147483646", "2147483648", "9" * 30, "9" * 400, "1e308", "1e-999", "1e99999999999"],
    ids=lambda field: field[:14],
)
def test_scanning_extreme_numbers_agrees(assert_modes_agree, field):
    text = np.frombuffer(f"0 1 {field} -{field}\n1 {field},0,7_{field}\n".encode(), np.uint8)
    assert_modes_agree(lambda: text_kernels.scan_lines(text, 2))


@pytest.mark.parametrize("length", [INT32_MAX, -INT32_MAX - 1])
def test_unpacking_extreme_lengths_agrees(assert_modes_agree, length):
    words = np.array([0, 0, length, 0, 0, 0], np.int32)
    table = binary_kernels.allocate_table(len(words), 2)
    status, _ = assert_modes_agree(
        lambda: binary_kernels.unpack_states(words, 1, 2, True, table, 0)
    )
    assert status < 0


def test_round_trip_of_extreme_values_agrees(assert_modes_agree, tmp_path):
    def convert_fst():
        text = "0 1 2147483646 255 3e38\n0 1 1 256 -1e-37\n1 0.5\n"
        write_fst(parse_fst_text(text, "extreme"), tmp_path / "fst")
        return format_fst_text(read_fst(tmp_path / "fst")), (tmp_path / "fst").read_bytes()

    assert b"2147483646" in assert_modes_agree(convert_fst)[0]
