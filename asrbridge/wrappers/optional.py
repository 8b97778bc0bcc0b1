"""The optional engines, the programs that each provides, and how to install them."""

import shlex
import sysconfig
from pathlib import Path
from typing import NamedTuple


class OptionalEngine(NamedTuple):
    name: str
    purpose: str
    programs: tuple[str, ...]

    @property
    def install_hint(self) -> str:
        """How to install the engine. pip puts the installer script next to `asrbridge`."""
        if self.name == "htk":
            return "its licence forbids redistribution: build it and put HCopy on the PATH"
        if self.name == "kenlm":
            return "build https://github.com/kpu/kenlm and put build_binary on the PATH"
        installer = Path(sysconfig.get_path("scripts"), "asrbridge-install-engines")
        return shlex.join([str(installer), self.name])


OPTIONAL_ENGINES = (
    OptionalEngine(
        "kaldi",
        "the second decoder; nnet3 models; features --tool",
        (
            *("latgen-faster-mapped", "compile-graph", "fstarcsort", "lattice-align-words"),
            *("align-mapped", "compute-mfcc-feats", "compute-fbank-feats", "compute-plp-feats"),
            *("nnet3-compute", "nnet3-latgen-faster-lookahead", "ivector-extract-online2"),
        ),
    ),
    OptionalEngine("sox", "audio effects and rare audio formats", ("sox",)),
    OptionalEngine("sphinxbase-utils", "features --tool", ("sphinx_fe",)),
    OptionalEngine("htk", "features --tool", ("HCopy",)),
    OptionalEngine("kenlm", "writing KenLM's binary language models", ("build_binary",)),
    OptionalEngine("sctk", "tests: scoring", ("sclite",)),
    OptionalEngine("sphinxtrain", "tests: adaptation", ("bw", "mllr_solve")),
    OptionalEngine("irstlm", "tests: language models", ("compile-lm",)),
    OptionalEngine("praat", "tests: TextGrids", ("praat",)),
)
