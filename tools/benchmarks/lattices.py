"""`convert` and the `lattice` commands, against Kaldi's programs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pocketsphinx

from asrbridge.core.files import read_bytes
from asrbridge.core.lattice import Alignments, Lattice, Weights
from asrbridge.formats import registry
from asrbridge.formats.audio import read_audio
from asrbridge.formats.kaldi import lattice as kaldi
from asrbridge.formats.sphinx.lattice import read_lattice
from asrbridge.lattices.consensus import find_consensus_texts
from asrbridge.lattices.decoder import rescore
from asrbridge.lattices.scores import get_speech_labels
from asrbridge.wrappers.programs import require_program, run_program
from benchmarks import ASRBRIDGE, Row, Timing, time_call, time_command

N_RECORDINGS = 4
N_ARCS = 5_000_000
N_SAMPLE_COPIES = 2_000
"""These sizes take most of Kaldi's programs at least 5 s."""
N_TRANSITION_IDS = 20_000
_SEARCH_JOBS = (
    (["best"], "lattice-best-path", "ark:in.ark", "ark,t:-"),
    (
        ["prune", "--beam=4", "-o", "out.ark"],
        "lattice-prune",
        "--beam=4",
        "ark:in.ark",
        "ark:peer.ark",
    ),
)
_N_BEST_JOBS = (
    (["nbest", "-n", "100"], "lattice-to-nbest", "--n=100", "ark:in.ark", "ark:peer.ark"),
)


def run(data: Path, scratch: Path) -> Iterator[Row]:
    sample = read_bytes(data / "formats/kaldi/phone-detection/exp/tri/decode/lat.1.gz")
    dense = _build_large_vocabulary_lattices(data, scratch)
    (scratch / "in.ark").write_bytes(dense)
    repeats = N_ARCS // sum(
        lattice.n_arcs
        for lattice in kaldi.read_kaldi_lattices(scratch / "in.ark", word_times=False)
    )
    list(
        chain(
            _benchmark_copy_and_consensus(scratch),
            _benchmark_searches(scratch, _SEARCH_JOBS + _N_BEST_JOBS),
        )
    )  # Compiles.
    for archive in sample, sample * N_SAMPLE_COPIES, dense * repeats:
        (scratch / "in.ark").write_bytes(archive)
        yield from _benchmark_copy_and_consensus(scratch)
    yield from _benchmark_searches(scratch)
    (scratch / "in.ark").write_bytes(dense * (repeats // 20))
    yield from _benchmark_searches(scratch, _N_BEST_JOBS)


def _build_large_vocabulary_lattices(data: Path, scratch: Path) -> bytes:
    """Return pocketsphinx lattices with random transition-ids, determinized by Kaldi."""
    decoder, rng = pocketsphinx.Decoder(loglevel="ERROR"), np.random.default_rng(0)
    lm = registry.read(decoder.config["lm"], "lm")
    lattices = []
    for file in sorted((data / "speech/librispeech/eval").rglob("*.flac"))[::20][:N_RECORDINGS]:
        decoder.start_utt()
        decoder.process_raw(read_audio(file, 16_000).astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        decoder.get_lattice().write(str(path := scratch / f"{file.stem}.lat"))
        lattices.append(_add_random_alignments(rescore(read_lattice(path), lm, beam=8), rng))
    kaldi.write_kaldi_lattices(lattices, scratch / "raw.ark")
    options = "--acoustic-scale=0.1", "--beam=8"
    return run_program(
        "lattice-determinize-pruned", *options, "ark:raw.ark", "ark:-", cwd=scratch
    ).stdout


def _add_random_alignments(lattice: Lattice, rng: np.random.Generator) -> Lattice:
    frames = np.rint(100 * lattice.times).astype(int)
    spans = np.stack([frames[lattice.sources], frames[lattice.targets]], axis=1)
    alignments = Alignments(rng.integers(1, N_TRANSITION_IDS, frames[-1]), spans)
    return replace(lattice, labels=get_speech_labels(lattice), alignments=alignments)


def _benchmark_copy_and_consensus(scratch: Path) -> Iterator[Row]:
    description = _describe_archive(scratch)
    copy = require_program("lattice-copy")
    for job, source, output, wspecifier in (
        ("binary to binary", "in.ark", "out.ark", "ark:peer.ark"),
        ("binary to text", "in.ark", "out.txt", "ark,t:peer.txt"),
        ("text to binary", "peer.txt", "out.ark", "ark:peer.ark"),
    ):
        peer = time_command(copy, f"ark:{source}", wspecifier, cwd=scratch)
        yield Row(
            f"{job}, {description}",
            "lattice-copy",
            peer.cpu,
            _run_asrbridge(scratch, "convert", source, output).cpu,
        )

    scale, decode = "--acoustic-scale=0.1", require_program("lattice-mbr-decode")
    peer = time_command(decode, scale, "ark:in.ark", "ark,t:-", cwd=scratch)
    timing = _run_asrbridge(scratch, "lattice", "consensus", "in.ark", scale)
    pairs = zip(timing.result.splitlines(), peer.result.splitlines(), strict=True)
    agreement = np.mean([line.split() == peer_line.split() for line, peer_line in pairs])
    yield Row(
        f"consensus, {description}",
        "lattice-mbr-decode",
        peer.cpu,
        timing.cpu,
        f"{agreement:.1%} the same",
    )

    def run_in_process() -> None:
        for batch in kaldi.read_kaldi_batches(scratch / "in.ark", word_times=False):
            arrays = replace(batch.arrays, weights=Weights(acoustic_scale=0.1))
            find_consensus_texts(replace(batch, arrays=arrays))

    yield Row(
        f"consensus in Python, {description}",
        "lattice-mbr-decode",
        peer.cpu,
        time_call(run_in_process).cpu,
    )


def _benchmark_searches(scratch: Path, jobs: Sequence[tuple] = _SEARCH_JOBS) -> Iterator[Row]:
    scale, description = "--acoustic-scale=0.1", _describe_archive(scratch)
    for arguments, program, *peer_arguments in jobs:
        peer = time_command(require_program(program), scale, *peer_arguments, cwd=scratch)
        seconds = _run_asrbridge(scratch, "lattice", *arguments, "in.ark", scale).cpu
        yield Row(f"`lattice {arguments[0]}`, {description}", program, peer.cpu, seconds)


def _describe_archive(scratch: Path) -> str:
    batches = kaldi.read_kaldi_batches(scratch / "in.ark", word_times=False)
    sizes = np.concatenate([np.diff(batch.first_arcs) for batch in batches])
    return f"{len(sizes):,} lattices of {sizes.mean():,.0f} arcs"


def _run_asrbridge(scratch: Path, *arguments: str) -> Timing:
    return time_command(*ASRBRIDGE, *arguments, cwd=scratch)
