"""Two minutes of each speaker of LibriSpeech's eval part, by `adapt map` and by SphinxTrain.

Stock pocketsphinx decodes the rest of each speaker's speech with the adapted models.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pocketsphinx
import soundfile

from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.scoring.wer import score_transcripts
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path
from benchmarks import ASRBRIDGE, Row, time_call, time_command
from benchmarks import _sphinxtrain as sphinxtrain
from benchmarks._librispeech import write_data_directory

ADAPTATION_SECONDS = 120
PEER = "`sphinx_fe`, `bw`, `map_adapt`"


def run(data: Path, scratch: Path) -> Iterator[Row]:
    corpus = write_data_directory(data / "speech/librispeech/eval", scratch / "eval")
    audio, texts = read_table(corpus / "wav.scp"), read_table(corpus / "text")
    model = sphinxtrain.write_trainable_model(scratch / "model")
    align_arguments = ("align", corpus, "--guess", "-o", scratch / "words.ctm", "--jobs", 1)
    g2p_output = time_command(
        *ASRBRIDGE, *align_arguments
    ).result.decode()  # Both get the same words.

    hypotheses: dict[str, dict[str, str]] = defaultdict(dict)
    peer_seconds = our_seconds = 0.0
    for speaker, (adaptation_audio, test_audio) in split_by_speaker(audio).items():
        work = scratch / speaker
        row = time_adaptation(corpus, adaptation_audio, g2p_output, model, work)
        peer_seconds, our_seconds = peer_seconds + row[0], our_seconds + row[1]
        models = {
            "none": get_bundled_model_path("en-us"),
            "theirs": work / "theirs",
            "ours": work / "ours",
        }
        for name, model_directory in models.items():
            hypotheses[name] |= decode_audio(model_directory, test_audio)
    rates = {name: compute_wer(texts, words) for name, words in hypotheses.items()}
    quality = "WER {ours:.1f} against {theirs:.1f}, from {none:.1f}".format(**rates)
    yield Row("Adapting to 8 speakers", PEER, peer_seconds, our_seconds, quality)
    for name, count in (("6 minutes", 26), ("29 minutes", len(audio))):
        subset, work = dict(islice(audio.items(), count)), scratch / f"first-{count}"
        seconds = time_adaptation(corpus, subset, g2p_output, model, work)
        yield Row(f"Adapting on {name}", PEER, *seconds, "")


def time_adaptation(
    corpus: Path, audio: dict[str, str], g2p_output: str, model: Path, work: Path
) -> tuple[float, float]:
    """Write the models `theirs` and `ours` in `work`, and return the CPU seconds of each."""
    sphinxtrain.prepare_corpus(audio, read_table(corpus / "text"), g2p_output, work)
    peer = time_call(lambda: _adapt_with_sphinxtrain(model, work))
    source = write_subset(corpus, audio, work / "data")
    ours = time_command(*ASRBRIDGE, "adapt", "map", source, "-o", work / "ours", "-j", 1)
    return peer.cpu, ours.cpu


def read_table(path: Path) -> dict[str, str]:
    return dict(line.split(maxsplit=1) for line in path.read_text().splitlines())


def split_by_speaker(
    audio: dict[str, str], seconds: float = ADAPTATION_SECONDS
) -> dict[str, tuple[dict, dict]]:
    """Split each speaker's utterances into the first `seconds` of audio and the remainder."""
    splits: dict[str, tuple[dict, dict]] = defaultdict(lambda: ({}, {}))
    totals: dict[str, float] = defaultdict(float)
    for name, path in audio.items():
        speaker = name.split("-")[0]
        totals[speaker] += soundfile.info(path).duration
        splits[speaker][totals[speaker] > seconds][name] = path
    return splits


def write_subset(corpus: Path, names: dict[str, str], output: Path) -> Path:
    output.mkdir(parents=True, exist_ok=True)
    for file in ("wav.scp", "utt2spk", "text"):
        rows = read_table(corpus / file)
        (output / file).write_text("".join(f"{name} {rows[name]}\n" for name in names))
    return output


def decode_audio(model: Path, audio: dict[str, str]) -> dict[str, str]:
    """Decode `audio` with pocketsphinx's default settings."""
    decoder, hypotheses = pocketsphinx.Decoder(hmm=str(model), loglevel="FATAL"), {}
    for name, path in audio.items():
        decoder.start_utt()
        decoder.process_raw(soundfile.read(path, dtype="int16")[0].tobytes(), full_utt=True)
        decoder.end_utt()
        hypotheses[name] = decoder.hyp().hypstr if decoder.hyp() else ""
    return hypotheses


def compute_wer(texts: dict[str, str], hypotheses: dict[str, str]) -> float:
    def build_transcript(lines: dict[str, str]) -> Transcript:
        words = {name: tuple(map(Word, lines[name].split())) for name in hypotheses}
        return Transcript(tuple(Segment(name, name, words=words[name]) for name in hypotheses))

    return score_transcripts(build_transcript(texts), build_transcript(hypotheses)).total.wer


def _adapt_with_sphinxtrain(model: Path, work: Path) -> None:
    sphinxtrain.run_sphinx_fe(model, work)
    sphinxtrain.run_map_adapt(model, sphinxtrain.run_bw(model, work), work / "theirs")
