"""`asrbridge verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options


@click.command("verify")
@click.argument("first", metavar="MODEL_A", type=options.PATH)
@click.argument("second", metavar="MODEL_B", type=options.PATH)
@click.argument("audio", nargs=-1, type=options.PATH)
@click.option(
    "--tolerance",
    type=options.FiniteFloat(min=0, min_open=True),
    default=1e-3,
    show_default=True,
    help="The largest difference allowed in a log-likelihood or a transition probability.",
)
@options.as_json
@options.channel
@options.encoding
@options.allow_pipes
def command(
    first: Path,
    second: Path,
    audio: tuple[Path, ...],
    as_json: bool,
    channel: str | None,
    **arguments: Any,
) -> None:
    """Check that two acoustic models give the same likelihoods in every state.

    The models may be of different toolkits. Each state is scored on frames sampled from its own
    Gaussians, and on any AUDIO. The exit status is 1 if the models differ.

    \b
    Example:
      asrbridge verify htk-model/ kaldi-model/ speech.wav
    """
    read_options = {name: arguments[name] for name in ("encoding", "allow_pipes")}
    corpus = asrbridge.read_corpus(audio, channel=channel, **read_options) if audio else ()
    result = asrbridge.compare_models(first, second, corpus, **arguments)
    if as_json:
        click.echo(json.dumps({"same": result.same, **asdict(result)}, ensure_ascii=False))
    else:
        audio_note = f" and {result.audio_frames:,} frames of audio" if audio else ""
        click.echo("The models score alike." if result.same else "The models differ:")
        for sentence in result.differences:
            click.echo(f"- {sentence}")
        for sentence in result.remarks:
            click.echo(f"Note: {sentence}.")
        click.echo(
            f"Compared {result.states:,} pairs of states on sampled frames{audio_note}. "
            f"The largest difference in log-likelihood is {result.largest_difference:.2g}."
        )
    if not result.same:
        raise SystemExit(1)
