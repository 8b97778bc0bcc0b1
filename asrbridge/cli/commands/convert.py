"""`asrbridge convert`."""

from typing import Any

import click

import asrbridge
from asrbridge.cli import format_options, options
from asrbridge.cli.messages import format_message


def _list_formats(context: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if not is_requested:
        return
    from asrbridge.formats import registry

    for format in registry.list_formats():
        direction = (
            "" if format.reader and format.writer else " (input)" if format.reader else " (output)"
        )
        suffixes = " ".join(format.suffixes)
        description = f"{format.description}{direction}"
        click.echo(f"{format.kind:<12}{format.name:<22}{description}  {suffixes}".rstrip())
    context.exit()


@click.command("convert")
@click.argument("source", metavar="IN", type=options.PATH)
@click.argument("output", metavar="OUT", type=options.PATH)
@click.option(
    "--from", "source_format", metavar="FORMAT", help="IN's format.  [default: by content]"
)
@click.option("--to", "output_format", metavar="FORMAT", help="OUT's format.  [default: by suffix]")
@click.option(
    "--list",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_formats,
    help="List the formats and exit.",
)
@options.encoding
@options.allow_lossy
@options.overwrite
@options.allow_pipes
@click.option("--effects", help="Audio: sox effects to apply, as in 'rate 16k remix 1'.")
@format_options.audio_dir
@format_options.text
@click.option(
    "--prefix-speakers", is_flag=True, help="Corpora: start Kaldi's utterance ids with the speaker."
)
@format_options.dimension
@click.option(
    "--compress",
    is_flag=True,
    default=None,
    help="Features: store them in 8 bits (Kaldi) or 16 (HTK).",
)
@click.option(
    "--htk-kind",
    metavar="KIND",
    help="Features, transforms: HTK's parameter kind.  [default: USER]",
)
@click.option(
    "--frame-shift",
    type=options.FiniteFloat(min=0, min_open=True),
    help="Features, lattices: seconds between frames.  [default: 0.01]",
)
@click.option("--rule", help="JSGF: the rule to compile.  [default: all public rules]")
@format_options.words
@format_options.model
@format_options.lang
@click.option(
    "--dict",
    "dictionary",
    type=options.PATH,
    help="Models: the dictionary to convert too.  [default: the model's]",
)
@click.option(
    "--retarget",
    metavar="AUDIO",
    type=options.PATH,
    multiple=True,
    help="Models: fit the model to the target's own front end on this speech (a file, directory "
    "or corpus), so that the target decodes audio without asrbridge.",
)
@format_options.tiers
def command(**arguments: Any) -> None:
    """Convert data or a model to another format of its kind.

    \b
    Examples:
      asrbridge convert words.ctm words.TextGrid
      asrbridge convert lexicon.txt words.dic
      asrbridge convert en-us/ model/ --to kaldi
      asrbridge convert exp/tri2b model/ --to htk --retarget speech/
    """
    if model_conversion := asrbridge.convert_file(**arguments):
        click.echo(format_message("\n".join(model_conversion.format_summary())), err=True)
