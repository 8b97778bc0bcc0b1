"""Train small monophone models with Kaldi's programs, since no sample model is of general use."""

import shutil
from pathlib import Path

from asrbridge.wrappers.programs import run_program
from benchmarks import _engines as engines
from benchmarks._engines import Texts

_GAUSSIAN_COUNTS = (200, 400, 600, 800, 1000, 1000, 1000)
_DIMENSIONS = {"deltas": 39, "lda": 40}


def train_kaldi_model(
    kind: str, seed_model: Path, waves: dict[str, Path], texts: Texts, directory: Path
) -> Path:
    """Train on Kaldi's default MFCCs with `deltas` or `lda`, from `seed_model`'s alignments."""
    (directory / "conf").mkdir(parents=True)
    (directory / "conf/mfcc.conf").write_text("--use-energy=false\n")
    (directory / "cmvn_opts").touch()
    shutil.copy(seed_model / "phones.txt", directory)

    def run_step(*arguments: object) -> None:
        run_program(*arguments, cwd=directory)

    features = engines.compute_kaldi_features(seed_model, waves, directory)
    alignments = engines.run_gmm_align(seed_model, seed_model / "lang", features, texts, directory)
    (directory / "seed.ali").write_bytes(alignments)
    topology = seed_model / "topo"
    run_step("gmm-init-mono", "--perturb-factor=0", topology, _DIMENSIONS[kind], "0.mdl", "tree")
    run_step("convert-ali", seed_model / "final.mdl", "0.mdl", "tree", "ark:seed.ali", "ark:ali")
    (directory / "0.mdl").rename(directory / "final.mdl")
    (directory / "delta_opts").touch()
    features = engines.compute_kaldi_features(directory, waves, directory)
    if kind == "lda":
        splice_options = "--left-context=3", "--right-context=3"
        (directory / "splice_opts").write_text(" ".join(splice_options))
        run_step("splice-feats", *splice_options, "ark:cmn.ark", "ark:spliced.ark")
        run_step("ali-to-post", "ark:ali", "ark:post")
        run_step("acc-lda", "final.mdl", "ark:spliced.ark", "ark:post", "lda.acc")
        run_step("est-lda", f"--dim={_DIMENSIONS[kind]}", "final.mat", "lda.acc")
        features = engines.compute_kaldi_features(directory, waves, directory)
    for iteration, count in enumerate(_GAUSSIAN_COUNTS):
        if iteration in (2, 5):
            lang = seed_model / "lang"
            alignments = engines.run_gmm_align(directory, lang, features, texts, directory)
            (directory / "ali").write_bytes(alignments)
        run_step("gmm-acc-stats-ali", "final.mdl", "ark:final.ark", "ark:ali", "acc")
        run_step("gmm-est", f"--mix-up={count}", "final.mdl", "acc", "final.mdl")
    return directory
