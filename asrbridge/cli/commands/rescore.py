"""`asrbridge rescore`."""

from pathlib import Path
from typing import Any

import click

from asrbridge.cli import options
from asrbridge.cli.transcription import run_transcription


@click.command("rescore")
@click.argument("source", metavar="LATTICES", type=options.PATH)
@options.inputs
@click.option("--output", "-o", required=True, type=options.PATH, help="The run's directory.")
@options.model
@options.dictionary
@click.option("--lm", type=options.PATH, help="Replaces the LM scores.  [default: US English]")
@click.option("--adapt/--no-adapt", default=True, help="Adapt to each speaker.  [default: adapt]")
@click.option("--lm-weight", type=float, help="The scale of the LM scores.  [default: 8]")
@click.option("--word-penalty", type=float, help="Lower gives fewer words.  [default: -10]")
@click.option("--segments", type=options.PATH, help="The turns that the lattices' ids name.")
@click.option(
    "--reference", type=options.PATH, help="The reference transcript: print each pass's WER."
)
@click.option(
    "--lattices", type=options.PATH, help="Write the new lattices to this archive or directory."
)
@options.jobs
@options.cluster
@options.as_json
@options.channel
@options.encoding
@options.allow_pipes
def command(source: Path, adapt: bool, **arguments: Any) -> None:
    """Recompute the acoustic scores of lattices with a Gaussian model.

    LATTICES have word times, and the ids of INPUT's segments. The outputs are those of
    `transcribe`. To replace only the LM scores, use `lattice rescore`.

    \b
    Example:
      asrbridge rescore lattices/ data/test -o run --model exp/tri3b --lm small.arpa
    """
    from asrbridge.recipes.transcribe.pipeline import create_rescoring_passes

    run_transcription(passes=create_rescoring_passes(source, adapt=adapt), **arguments)
