"""Translation metrics against sacrebleu, voting against SCTK's rover, and combination's gains."""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from sacrebleu.metrics import BLEU, CHRF, TER

from asrbridge.core.files import write_lines
from asrbridge.formats.combination import read_parallel
from asrbridge.scoring.translation import translation_metric
from asrbridge.wrappers.programs import require_program
from benchmarks import ASRBRIDGE, Row, time_call, time_command

_MANY_SECONDS = 22.0
"""The minimum recorded run time of MANY on these sets. It is unmaintained and not run here."""
_FASTCHRF_SCRIPT = """
import sys, fastchrf
texts = [open(path, encoding="utf-8").read().split("\\n")[:-1] for path in sys.argv[1:]]
rows = [[line.strip() for line in row] for row in zip(*texts)]
for row, scores in zip(rows, fastchrf.pairwise_chrf(rows, rows)):
    totals = [round(sum(values), 6) for values in scores]
    print(row[totals.index(max(totals))])
"""


def run(data: Path, scratch: Path) -> Iterator[Row]:
    task = data / "text/mt/wmt17-en-de"
    yield from _benchmark_metrics(task / "ref.A.txt", task / "systems/uedin-nmt.txt")
    yield from _benchmark_large_inputs(data / "text/mt", scratch)
    yield _benchmark_voting(data, scratch)
    yield _benchmark_mbr(data / "text/mt/wmt22-en-de", scratch)
    for task in sorted((data / "text/mt").iterdir()):
        yield _benchmark_combination(task, scratch / task.name)


def _benchmark_metrics(reference: Path, output: Path) -> Iterator[Row]:
    references, lines = read_parallel([reference, output])
    translation_metric("ter", [references[:1]])(lines[:1])  # Loads the kernels.
    peer = time_call(lambda: TER().corpus_score(lines, [references]).score)
    timing = time_call(lambda: translation_metric("ter", [references])(lines))
    quality = f"{timing.result:.4f} and {peer.result:.4f}"
    yield Row(f"TER, {len(lines):,} lines, in Python", "sacrebleu", peer.cpu, timing.cpu, quality)
    for metric in ("ter", "bleu", "chrf"):
        yield _benchmark_score(metric, reference, output)


def _benchmark_large_inputs(tasks: Path, scratch: Path) -> Iterator[Row]:
    """Score every system of every task as one file."""
    pairs = []
    for task in sorted(tasks.iterdir()):
        references, *outputs = read_parallel([task / "ref.A.txt", *sorted(task.glob("systems/*"))])
        pairs += (pair for lines in outputs for pair in zip(references, lines, strict=True))
    files = scratch / "reference", scratch / "output"
    for column, file in enumerate(files):
        write_lines(file, (pair[column] for pair in pairs))
    yield from (_benchmark_score(metric, *files) for metric in ("bleu", "chrf"))


def _benchmark_score(metric: str, reference: Path, output: Path) -> Row:
    arguments = reference, "-i", output, "-m", metric, "-b", "-w", 4
    peer = time_command(sys.executable, "-m", "sacrebleu", *arguments)
    timing = time_command(*ASRBRIDGE, "score", reference, output, "--metric", metric, "--json")
    scores = json.loads(timing.result)
    job = f"score --metric {metric}, {scores['segments']:,} lines"
    quality = f"{scores[metric]:.4f} and {float(peer.result):.4f}"
    return Row(job, "sacrebleu", peer.cpu, timing.cpu, quality)


def _benchmark_voting(data: Path, scratch: Path) -> Row:
    """Measure speed only: each system is LibriSpeech's text with 20% of its words replaced."""
    files = sorted((data / "speech/librispeech").rglob("*.trans.txt"))
    sentences = [line.split() for file in files for line in file.read_text().splitlines()]
    words = [word for _, *sentence in sentences for word in sentence]
    rng, systems = random.Random(0), [scratch / f"{number}.ctm" for number in range(5)]
    for system in systems:
        rows = (
            f"{name} 1 {0.3 * n:.2f} 0.30 {word if rng.random() < 0.8 else rng.choice(words)} 0.5"
            for name, *sentence in sorted(sentences)
            for n, word in enumerate(sentence)
        )
        write_lines(system, rows)
    inputs = [argument for system in systems for argument in ("-h", system, "ctm")]
    peer = time_command(require_program("rover"), *inputs, "-o", scratch / "r.ctm", "-m", "meth1")
    timing = time_command(*ASRBRIDGE, "combine", *systems, "-o", scratch / "ours.ctm")
    return Row(f"combine, 5 CTMs of {len(words):,} words", "rover", peer.cpu, timing.cpu)


def _benchmark_mbr(task: Path, scratch: Path) -> Row:
    """Compare whole commands. The peer needs `pip install fastchrf`."""
    files, output = sorted((task / "systems").iterdir()), scratch / "mbr"
    peer = time_command(sys.executable, "-c", _FASTCHRF_SCRIPT, *files)
    timing = time_command(*ASRBRIDGE, "combine", *files, "--method", "mbr", "-o", output)
    (lines,) = read_parallel([output])
    equal_count = sum(a == b for a, b in zip(lines, peer.result.decode().split("\n"), strict=False))
    job = f"combine --method mbr, {len(files)} systems of {len(lines):,} lines"
    return Row(job, "fastchrf", peer.cpu, timing.cpu, f"{equal_count:,} equal choices")


def _benchmark_combination(task: Path, scratch: Path) -> Row:
    """Tune on the odd lines, and score the even lines with sacrebleu."""
    files = [task / "ref.A.txt", *sorted((task / "systems").iterdir())]
    texts = read_parallel(files)
    odd, even = ([scratch / half / file.name for file in files] for half in ("odd", "even"))
    for lines, *halves in zip(texts, odd, even, strict=True):
        for offset, half in enumerate(halves):
            write_lines(half, lines[offset::2])
    weights, tuned, untuned = (scratch / name for name in ("w.json", "tuned", "untuned"))
    tuning = time_command(*ASRBRIDGE, "tune", *odd[1:], "--reference", odd[0], "-o", weights)
    timing = time_command(*ASRBRIDGE, "combine", *even[1:], "--weights", weights, "-o", tuned)
    time_command(*ASRBRIDGE, "combine", *even[1:], "-o", untuned)
    time_command(*ASRBRIDGE, "combine", *even[1:], "--method", "mbr", "-o", scratch / "mbr")
    references, *outputs = read_parallel([*even, scratch / "mbr", untuned, tuned])
    bleu = BLEU(tokenize="zh" if task.name.endswith("zh") else "13a", references=[references])
    chrf = CHRF(references=[references])
    best = max(outputs[:-3], key=lambda lines: bleu.corpus_score(lines, None).score)
    scores = (
        f"{bleu.corpus_score(lines, None).score:.2f}/{chrf.corpus_score(lines, None).score:.2f}"
        for lines in (best, *outputs[-3:])
    )
    quality = "BLEU/chrF {} at best alone, {} by MBR, {} untuned, {}".format(*scores)
    quality += f" after {tuning.cpu:.0f} s of tuning"
    job = f"combine, {task.name}, {len(even) - 1} systems of {len(references):,} lines"
    return Row(job, "MANY, as recorded", _MANY_SECONDS, timing.cpu, quality)
