"""`score` and `combine` against SCTK, on LibriSpeech's text with 25% simulated word errors."""

import json
import random
import re
from collections.abc import Iterator
from itertools import cycle, islice, product
from pathlib import Path

from asrbridge.core.alternatives import distribute_word_times
from asrbridge.core.files import write_lines
from asrbridge.core.transcript import Segment, Transcript
from asrbridge.formats import registry
from asrbridge.formats.common.fields import create_untimed_words
from asrbridge.wrappers.programs import require_program
from benchmarks import ASRBRIDGE, Row, time_command

_UTTERANCES_PER_RECORDING = 100
_UTTERANCE_SECONDS = 12.0


def run(data: Path, scratch: Path) -> Iterator[Row]:
    files = sorted((data / "speech/librispeech").rglob("*.trans.txt"))
    sentences = [line.split()[1:] for file in files for line in file.read_text().splitlines()]

    def take_sentences(count: int) -> list[list[str]]:
        return list(islice(cycle(sentences), count))

    hour = [[word for sentence in take_sentences(270) for word in sentence]]
    yield _compare_with_sclite(
        "WER, 200 utterances, trn", take_sentences(200), "trn", "trn", scratch
    )
    yield _compare_with_sclite(
        "WER, 20,000 utterances, trn", take_sentences(20_000), "trn", "trn", scratch
    )
    yield _compare_with_sclite(
        "WER, 10,000 utterances, STM and CTM", take_sentences(10_000), "stm", "ctm", scratch
    )
    yield _compare_with_sclite(
        "CER, 3,000 utterances, trn", take_sentences(3000), "trn", "trn", scratch, "cer"
    )
    yield _compare_with_sclite(
        f"WER, one utterance of {len(hour[0]):,} words", hour, "trn", "trn", scratch
    )
    with_alternatives = [
        ["{", words[0], "/", "THE", "}", *words[1:]] for words in take_sentences(25_000)
    ]
    yield _compare_with_sclite(
        "WER, 25,000 utterances with alternatives", with_alternatives, "trn", "trn", scratch
    )
    yield _benchmark_voting(take_sentences(100), scratch)
    yield _benchmark_der(scratch)


def _benchmark_voting(sentences: list[list[str]], scratch: Path) -> Row:
    registry.write(_build_transcript(sentences), reference := scratch / "ref.stm", "transcript")
    systems = [scratch / f"{seed}.ctm" for seed in range(3)]
    for seed, path in enumerate(systems):
        registry.write(_build_transcript(_inject_errors(sentences, seed)), path, "transcript")
    inputs = (word for path in systems for word in ("-h", path, "ctm"))
    outputs = scratch / "ours.ctm", scratch / "peer.ctm"
    time_command(*(command := (*ASRBRIDGE, "combine", *systems, "-o", outputs[0])))
    peer = time_command(require_program("rover"), *inputs, "-o", outputs[1], "-m", "meth1")
    seconds = time_command(*command).cpu
    scores = (time_command(*ASRBRIDGE, "score", reference, o, "--json").result for o in outputs)
    quality = "WER {:.1f} against {:.1f}".format(*(json.loads(score)["wer"] for score in scores))
    job = f"`combine`, three CTMs of {sum(map(len, sentences)):,} words"
    return Row(job, "rover", peer.cpu, seconds, quality)


def _benchmark_der(scratch: Path) -> Row:
    rng, files = random.Random(0), (scratch / "ref.rttm", scratch / "hyp.rttm")
    for file in files:
        lines = (
            f"SPEAKER show{show} 1 {7 * turn + rng.random():.2f} 6 <NA> <NA>"
            f" s{(turn + (rng.random() < 0.1)) % 8} <NA> <NA>"
            for show, turn in product(range(100), range(500))
        )
        write_lines(file, lines)
    peer = time_command(require_program("md-eval.pl"), "-c", 0.25, "-r", files[0], "-s", files[1])
    timing = time_command(*ASRBRIDGE, "score", *files, "--metric", "der", "--json")
    rate = peer.result.decode().partition("DIARIZATION ERROR =")[2].split()[0]
    quality = f"DER {json.loads(timing.result)['der']:.2f} against {rate}"
    return Row("DER, 100 shows of an hour", "md-eval", peer.cpu, timing.cpu, quality)


def _compare_with_sclite(
    job: str, sentences: list[list[str]], ref: str, hyp: str, scratch: Path, metric: str = "wer"
) -> Row:
    reference, hypothesis = scratch / f"ref.{ref}", scratch / f"hyp.{hyp}"
    registry.write(_build_transcript(sentences), reference, "transcript")
    registry.write(_build_transcript(_inject_errors(sentences)), hypothesis, "transcript")
    options = [*(["-i", "spu_id"] if ref == "trn" else []), *(["-c"] if metric == "cer" else [])]
    sclite = require_program("sclite"), "-r", reference, ref, "-h", hypothesis, hyp, *options
    command = *ASRBRIDGE, "score", reference, hypothesis, "--metric", metric, "--json"
    time_command(*command)  # Numba's cache fills on first use.
    peer_run, our_run = (
        time_command(*sclite, "-f", 0, "-o", "rsum", "stdout"),
        time_command(*command),
    )
    expected = re.findall(rb"\d+", re.findall(rb"\| Sum .*", peer_run.result)[0])[2:6]
    counts = json.loads(our_run.result)
    actual = [counts[name] for name in ("correct", "substitutions", "deletions", "insertions")]
    quality = "same counts" if actual == list(map(int, expected)) else "DIFFERENT counts"
    return Row(job, "sclite", peer_run.cpu, our_run.cpu, quality)


def _inject_errors(sentences: list[list[str]], seed: int = 0) -> list[list[str]]:
    rng = random.Random(seed)
    references = [[word for word in words if word not in "{/}"] for words in sentences]
    vocabulary = [word for words in references for word in words]

    def corrupt_word(word: str) -> list[str]:
        other = rng.choice(vocabulary)
        return rng.choices([[word], [other], [], [word, other]], [75, 17, 4, 4])[0]

    return [[new for word in words for new in corrupt_word(word)] for words in references]


def _build_transcript(sentences: list[list[str]]) -> Transcript:
    segments = []
    for sentence_index, sentence in enumerate(sentences):
        recording_index, index = divmod(sentence_index, _UTTERANCES_PER_RECORDING)
        start, end = index * _UTTERANCE_SECONDS, (index + 1) * _UTTERANCE_SECONDS
        words, name = (
            distribute_word_times(create_untimed_words(sentence), start, end),
            f"talk{recording_index:03d}",
        )
        segments.append(Segment(f"{name}-{index:03d}", name, start, end, name, words=words))
    return Transcript(tuple(segments))
