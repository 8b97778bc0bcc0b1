"""N-gram language models: `core.ngram.NgramModel`."""

import re

from asrbridge.formats.catalog.lattice import FST_MAGIC
from asrbridge.formats.format import Format

_DATA_HEADER = re.compile(r"^[ \t]*\\data\\[ \t]*$", re.IGNORECASE | re.MULTILINE)

FORMATS = (
    Format(
        "arpa",
        "lm",
        "ARPA back-off language model",
        (".arpa", ".lm", ".arpabo"),
        "lm.arpa_reader:read_arpa",
        "lm.arpa_writer:write_arpa",
        lambda sample: _DATA_HEADER.search(sample.text) is not None,
    ),
    Format(
        "htk-arpa",
        "lm",
        "ARPA back-off language model, with HTK's escapes",
        reader="lm.arpa_reader:read_arpa",
        writer="htk.arpa:write_htk_arpa",
        aliases=("htk",),
    ),
    Format(
        "sphinx-trie",
        "lm",
        "Sphinx binary trie language model",
        (".bin",),
        "lm.sphinx_trie:read_sphinx_trie",
        "lm.sphinx_trie:write_sphinx_trie",
        lambda sample: sample.head.startswith(b"Trie Language Model"),
        aliases=("sphinx", "trie"),
    ),
    Format(
        "kenlm",
        "lm",
        "KenLM binary language model",
        (".binary", ".klm", ".kenlm"),
        "lm.kenlm:reject_kenlm",
        "lm.kenlm:write_kenlm",
        lambda sample: sample.head.startswith(b"mmap lm http://kheafield.com/code"),
        file_names=("kenlm.bin",),
    ),
    Format(
        "sphinx-dmp",
        "lm",
        "Sphinx DMP trigram language model",
        (".dmp",),
        "lm.sphinx_dmp:read_sphinx_dmp",
        "lm.sphinx_dmp:write_sphinx_dmp",
        lambda sample: sample.head.startswith(b"Darpa Trigram LM", 4),
        aliases=("dmp",),
    ),
    Format(
        "kaldi-lm",
        "lm",
        "Kaldi G.fst of a language model",
        (".fst",),
        "lm.kaldi_fst:read_grammar_fst",
        "lm.kaldi_fst:write_grammar_fst",
        matches_heuristic=lambda sample: sample.head.startswith(FST_MAGIC),
        aliases=("kaldi",),
    ),
    Format(
        "kaldi-carpa",
        "lm",
        "Kaldi G.carpa language model",
        (".carpa",),
        "lm.const_arpa:read_const_arpa",
        matches_signature=lambda sample: sample.head.startswith(b"\0B<ConstArpaLm> "),
    ),
    Format(
        "mapped-lm",
        "lm",
        "asrbridge's memory-mapped language model",
        (".npz",),
        "lm.mapped:read_mapped_lm",
        "lm.mapped:write_mapped_lm",
        lambda sample: sample.starts_with_array("asrbridge_lm_version"),
    ),
)
