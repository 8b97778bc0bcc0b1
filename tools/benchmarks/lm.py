"""Building, reading and scoring n-gram models, against IRSTLM and KenLM.

KenLM's `lmplz` is not in the kenlm package. It is timed too if it is on the PATH.
"""

import lzma
import shutil
from collections.abc import Iterator
from pathlib import Path

import kenlm
import numpy as np

from asrbridge.core.ngram import LN_10
from asrbridge.formats import registry
from asrbridge.language.normalize import Normalizer
from asrbridge.ngram.perplexity import evaluate, score_sentences
from asrbridge.wrappers.programs import require_program
from benchmarks import ASRBRIDGE, Row, time_call, time_command

_N_HELD_OUT, _N_SCORING_PASSES = 20_000, 40


def run(data: Path, scratch: Path) -> Iterator[Row]:
    flights = _read_lines(data / "text/domain/atis-train.txt.xz")
    held_out = (data / "text/domain/atis-test.txt").read_text().splitlines()
    time_command(
        *ASRBRIDGE, "lm", "build", _write_lines(flights, scratch / "t"), "-o", scratch / "warm"
    )
    yield from _benchmark_build(flights, held_out, 3, scratch)
    novels = _read_lines(data / "speech/lm_text/eltec_eng.txt.xz")
    held_out = Normalizer().sentences("\n".join(novels[-_N_HELD_OUT:]))
    yield from _benchmark_build(
        Normalizer().sentences("\n".join(novels[:-_N_HELD_OUT])), held_out, 4, scratch
    )
    yield from _benchmark_scoring(scratch / "ours.arpa", held_out * _N_SCORING_PASSES)
    yield _benchmark_pruning(scratch / "ours.arpa", held_out, scratch)


def _benchmark_build(train: list[str], test: list[str], order: int, scratch: Path) -> Iterator[Row]:
    text, output, peer_output = (
        _write_lines(train, scratch / "text"),
        scratch / "ours.arpa",
        scratch / "peer.arpa",
    )
    job = f"`lm build`, {order}-gram of {sum(line.count(' ') + 1 for line in train):,} words"
    seconds = time_command(*ASRBRIDGE, "lm", "build", text, "-o", output, "--order", order).cpu

    def format_perplexity(path: Path) -> str:
        return f"{evaluate(registry.read(path, 'lm'), test).perplexity:.2f}"

    marked = _write_lines([f"<s> {line} </s>" for line in train], scratch / "marked")
    irstlm = (f"-tr={marked}", f"-n={order}", "-lm=ikn", "-ps=no", f"-o={peer_output}")
    peers = {"IRSTLM `tlm`": (require_program("tlm"), *irstlm)}
    if lmplz := shutil.which("lmplz"):
        options = ("-S", "2G", "-T", scratch, "--discount_fallback")
        peers["`lmplz`"] = (lmplz, "-o", order, *options, "--text", text, "--arpa", peer_output)
    our_perplexity = format_perplexity(output)
    for peer, command in peers.items():
        peer_seconds = time_command(*command).cpu
        quality = f"perplexity {our_perplexity}, peer {format_perplexity(peer_output)}"
        yield Row(job, peer, peer_seconds, seconds, quality)


def _benchmark_scoring(arpa: Path, test: list[str]) -> Iterator[Row]:
    peer_timing, timing = (
        time_call(lambda: kenlm.Model(str(arpa))),
        time_call(lambda: registry.read(arpa, "lm")),
    )
    kenlm_model, model = peer_timing.result, timing.result
    yield Row(f"read {sum(model.counts):,} n-grams of ARPA", "kenlm", peer_timing.cpu, timing.cpu)
    score_sentences(model, test[:1])
    peer_timing = time_call(lambda: [kenlm_model.score(line) for line in test])
    timing = time_call(lambda: score_sentences(model, test))
    n_words = np.array([line.count(" ") + 2 for line in test])
    error = np.max(np.abs(timing.result / LN_10 - peer_timing.result) / n_words)
    job = f"`score_sentences`, {n_words.sum():,} words"
    yield Row(
        job, "kenlm", peer_timing.cpu, timing.cpu, f"log10 differs by at most {error:.0e} a word"
    )


def _benchmark_pruning(arpa: Path, test: list[str], scratch: Path) -> Row:
    """Prune to the n-gram count that results from the peer's threshold."""
    output, peer_output = scratch / "ours-pruned.arpa", scratch / "peer-pruned.arpa"
    peer = time_command(require_program("prune-lm"), "--threshold=1e-6", arpa, peer_output)
    size = sum(registry.read(peer_output, "lm").counts)
    seconds = time_command(*ASRBRIDGE, "lm", "prune", arpa, "--size", size, "-o", output).cpu
    perplexities = (
        evaluate(registry.read(path, "lm"), test).perplexity for path in (output, peer_output)
    )
    quality = "perplexity {:.2f}, peer {:.2f}".format(*perplexities)
    return Row(f"`lm prune` to {size:,} n-grams", "IRSTLM `prune-lm`", peer.cpu, seconds, quality)


def _read_lines(path: Path) -> list[str]:
    return lzma.decompress(path.read_bytes()).decode().splitlines()


def _write_lines(lines: list[str], path: Path) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path
