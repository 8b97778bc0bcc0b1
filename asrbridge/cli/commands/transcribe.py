"""`asrbridge transcribe`."""

from pathlib import Path
from typing import Any

import click

from asrbridge.cli import options
from asrbridge.cli.transcription import run_transcription


def _parse_models_by_kind(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict:
    pairs = [value.partition("=")[::2] for value in values]
    if not all(path for _, path in pairs):
        raise click.BadParameter(f"expected KIND=PATH, as in female=models/women, got {values}")
    return {kind.lower(): Path(path).expanduser() for kind, path in pairs}


def _parse_passes(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or not text.removeprefix("-").isdecimal():
        return text
    return click.IntRange(1, 5).convert(int(text), option, context)


def _parse_part(context: click.Context, option: click.Parameter, text: str | None) -> tuple | None:
    if text is None:
        return None
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise click.BadParameter(f"expected K/N with 1 <= K <= N, as in 3/20, got {text!r}")
    return int(number), int(count)


@click.command("transcribe")
@options.inputs
@click.option("--output", "-o", required=True, type=options.PATH, help="The run's directory.")
@click.option(
    "--model",
    type=options.PATH,
    help="A Gaussian, Kaldi nnet3, Vosk or CTC model, or a hub name.  [default: US English]",
)
@click.option(
    "--model-for",
    "models_for",
    metavar="KIND=PATH",
    multiple=True,
    callback=_parse_models_by_kind,
    help="The model for male, female, wide or narrow speech, or as in male-narrow. Repeatable.",
)
@options.dictionary
@click.option(
    "--lm",
    "--grammar",
    "lm",
    type=options.PATH,
    help="The language model, a JSGF or FSG grammar, or HCLG.fst.  [default: US English]",
)
@click.option(
    "--text",
    multiple=True,
    type=options.PATH,
    help="In-domain text to interpolate into the language model. Repeatable.",
)
@click.option("--text-weight", type=float, help="Its interpolation weight.  [default: fitted]")
@click.option("--language", metavar="XX", help="Of --text: en, fr, ro or a .toml.  [default: en]")
@click.option(
    "--words", type=options.PATH, help="Names to recognise, one per line, with or without phones."
)
@options.g2p
@click.option(
    "--groups", type=options.PATH, help="TOML: a dictionary and LM for each group of recordings."
)
@click.option(
    "--rescore-lm",
    metavar="PATH",
    help="An n-gram model, a causal LM or the address of `lm serve`.  [default: --lm]",
)
@click.option(
    "--engine",
    type=click.Choice(["sphinx", "kaldi"], case_sensitive=False),
    help="The decoder for passes 1 and 2.  [default: sphinx]",
)
@click.option(
    "--passes",
    metavar="N|FILE",
    callback=_parse_passes,
    help="Stop after pass N, or run the [[pass]] tables of a TOML file.  [default: 5]",
)
@options.device
@click.option(
    "--effort",
    type=click.Choice(["fast", "normal", "thorough"], case_sensitive=False),
    help="The beam widths of pass 2.  [default: normal]",
)
@click.option("--lm-weight", type=float, help="From pass 3 on.  [default: 8]")
@click.option("--word-penalty", type=float, help="Lower gives fewer words.  [default: -10]")
@click.option(
    "--cache-weight",
    type=float,
    help="The weight in pass 4 of the cache LM of the speaker's words.  [default: 0.06]",
)
@click.option(
    "--segments",
    type=options.PATH,
    help="Transcribe only these turns: Kaldi segments, RTTM, UEM, LIUM or STM.",
)
@click.option(
    "--diarize/--no-diarize",
    default=None,
    help="Find the speakers, and exclude music.  [default: if over a minute, with none named]",
)
@options.speakers
@options.diarizer
@options.vad
@click.option("--dereverb", is_flag=True, help="Suppress late reverberation first, in any room.")
@options.room
@options.distance
@click.option(
    "--confidence-map",
    metavar="FILE",
    help="From `confidence fit`, or `none` for raw posteriors.  [default: the bundled model's]",
)
@click.option(
    "--reference", type=options.PATH, help="The reference transcript: print each pass's WER."
)
@click.option(
    "--lattices", type=options.PATH, help="Write the last lattices to this archive or directory."
)
@click.option(
    "--part",
    metavar="K/N",
    callback=_parse_part,
    help="Process only the Kth of N parts, split by speaker.",
)
@options.embed_audio
@options.jobs
@options.cluster
@options.as_json
@options.channel
@options.bandwidth
@options.encoding
@options.allow_pipes
def command(**arguments: Any) -> None:
    """Transcribe speech in several passes, adapting to each speaker.

    INPUT is an audio file, a directory of them or a Kaldi data directory. The words go to
    final.{txt,ctm,rttm,TextGrid,srt,vtt} and report.html in the run's directory. Run the same
    command again to resume it.

    \b
    Examples:
      asrbridge transcribe interview.mp3 -o run
      asrbridge transcribe data/test -o run --rescore-lm big.arpa --reference data/test/text
      asrbridge transcribe lecture.wav -o run --room hall --distance 4
    """
    run_transcription(**arguments)
