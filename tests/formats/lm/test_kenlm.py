"""KenLM's binary files, and the `.bin` suffix that they share with Sphinx's."""

import pytest

from asrbridge.wrappers import programs

ARPA = (
    "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99\t<s>\t-0.3\n-0.3\t</s>\n-0.3\ta\n\n"
    "\\2-grams:\n-0.1\t<s> a\n\n\\end\\\n"
)


@pytest.fixture
def arpa_path(tmp_path):
    (tmp_path / "lm.arpa").write_text(ARPA)
    return tmp_path / "lm.arpa"


def test_kenlm_binary_is_named_in_error(cli, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    result = cli("convert", tmp_path / "a.bin", tmp_path / "a.arpa", status=1)
    assert "is a KenLM binary" in result.stderr


@pytest.mark.parametrize("name", ["kenlm.bin", "a.binary"])
def test_kenlm_output_needs_build_binary(cli, arpa_path, monkeypatch, name):
    monkeypatch.setattr(programs, "find_program", lambda name: None)
    result = cli("convert", arpa_path, arpa_path.with_name(name), status=1)
    assert "build_binary is not installed" in result.stderr
    assert not arpa_path.with_name(name).exists()


@pytest.mark.parametrize(("name", "has_warning"), [("a.bin", True), ("a.lm.bin", False)])
def test_ambiguous_suffix_is_sphinx_with_warning(cli, arpa_path, name, has_warning):
    result = cli("convert", arpa_path, arpa_path.with_name(name))
    assert ("Sphinx's format" in result.stderr) == has_warning
    assert arpa_path.with_name(name).read_bytes().startswith(b"Trie Language Model")
