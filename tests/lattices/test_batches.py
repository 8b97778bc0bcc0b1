"""A batch of lattices gives the results of its lattices taken singly."""

import pytest

from asrbridge.core.errors import InputError
from asrbridge.formats.kaldi import lattice as kaldi
from asrbridge.lattices.consensus import consensus, find_consensus_texts
from asrbridge.lattices.paths import best_path, find_best_texts
from asrbridge.lattices.scores import prune, prune_batch
from tests.lattice_cases import make_random_lattice


def describe_lattice(lattice):
    words = [(*lattice.words, None)[label] for label in lattice.labels]
    arrays = lattice.sources, lattice.targets, lattice.acoustic, lattice.language, lattice.times
    return words, [array.tolist() for array in arrays]


@pytest.fixture(params=[True, False], ids=["binary", "text"])
def batch_and_singles(request, tmp_path):
    lattices = [make_random_lattice(seed) for seed in range(12)]
    kaldi.write_kaldi_lattices(lattices, tmp_path / "all", binary=request.param)
    (batch,) = kaldi.read_kaldi_batches(tmp_path / "all")
    singles = []
    for lattice in lattices:
        words = tmp_path / "all.words.txt"
        kaldi.write_kaldi_lattices([lattice], tmp_path / "one", binary=request.param, words=words)
        singles += kaldi.read_kaldi_lattices(tmp_path / "one")
    return batch, singles


def test_batch_holds_its_lattices(batch_and_singles):
    batch, singles = batch_and_singles
    assert list(map(describe_lattice, batch)) == list(map(describe_lattice, singles))
    assert [lattice.words for lattice in batch] == [lattice.words for lattice in singles]


def test_batch_searches_equal_single_searches(batch_and_singles):
    batch, singles = batch_and_singles
    assert find_best_texts(batch) == [best_path(lattice).text for lattice in singles]
    assert find_consensus_texts(batch) == [
        " ".join(word.text for word in consensus(lattice)) for lattice in singles
    ]
    assert list(map(describe_lattice, prune_batch(batch, 1.0))) == [
        describe_lattice(prune(lattice, beam=1.0)) for lattice in singles
    ]


def test_error_in_a_batch_names_its_lattice(tmp_path):
    valid, cyclic = "0 1 1 1,1,2\n1\n", "0 1 1 1,1,2\n1 0 1 1,1,2\n1\n"
    (tmp_path / "lat.txt").write_text(f"a\n{valid}\nb\n{cyclic}\nc\n{valid}\n")
    lattices = kaldi.read_kaldi_lattices(tmp_path / "lat.txt", word_times=False)
    assert next(lattices).id == "a"
    with pytest.raises(InputError, match=r"lat.txt:5: the graph has a cycle"):
        next(lattices)
