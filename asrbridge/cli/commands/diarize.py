"""`asrbridge diarize`."""

import json
from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures, format_failures


@click.command("diarize")
@options.inputs
@click.option(
    "--output",
    "-o",
    required=True,
    type=options.PATH,
    help="An .rttm file, or LIUM's .seg, which also holds each turn's bandwidth.",
)
@options.to
@options.speakers
@options.diarizer
@options.vad
@click.option("--segments", type=options.PATH, help="Diarize only these regions, such as a UEM's.")
@options.jobs
@options.cluster
@options.as_json
@options.channel
@options.encoding
@options.allow_pipes
def command(
    inputs: tuple[Path, ...],
    output: Path,
    to: str | None,
    diarizer: Path | None,
    segments: Path | None,
    as_json: bool,
    channel: str | None,
    encoding: str,
    **arguments: Any,
) -> None:
    """Find who spoke when, excluding music and silence.

    INPUT is an audio file, a directory of them or a Kaldi data directory. Each speaker's gender,
    bandwidth and speaking time are printed.

    \b
    Examples:
      asrbridge diarize show.mp3 -o show.rttm
      asrbridge diarize calls/ -o calls.rttm --speakers 2
    """
    from asrbridge.formats import registry
    from asrbridge.recipes.references import segment_by_turns

    output_format = registry.get_output_format(output, "turns", to)
    corpus = asrbridge.read_corpus(
        inputs, encoding=encoding, channel=channel, allow_pipes=arguments["allow_pipes"]
    )
    if segments:
        corpus = segment_by_turns(corpus, segments, encoding=encoding)
    result = asrbridge.diarize(corpus, model=diarizer, progress=True, **arguments)
    if n_done := len(corpus.segments) - len(result.failures):
        registry.write(result.turns, output, "turns", output_format.name)
    speakers = _summarize_speakers(result.turns)
    if as_json:
        failures = format_failures(result.failures)
        click.echo(json.dumps({"speakers": speakers, "failures": failures}, indent=2))
    elif speakers:
        width = max(map(len, ["Speaker", *speakers]))
        click.echo(f"{'Speaker':<{width}}  Gender  Band    Seconds")
        for name, summary in speakers.items():
            gender, band, seconds = summary["gender"], summary["band"], summary["seconds"]
            click.echo(f"{name:<{width}}  {gender:<8}{band:<7}{seconds:8.1f}")
    exit_on_failures(n_done, result.failures, output)


def _summarize_speakers(turns: asrbridge.Transcript) -> dict[str, dict[str, Any]]:
    from asrbridge.core.models.diarizer import get_band

    speakers: dict[str, dict[str, Any]] = {}
    for turn in turns:
        attributes = {"recording": turn.recording, "gender": turn.gender, "band": get_band(turn)}
        summary = speakers.setdefault(str(turn.speaker), attributes | {"seconds": 0.0})
        start, end = turn.span or (0, 0)
        summary["seconds"] = round(summary["seconds"] + end - start, 3)
        summary["band"] = summary["band"] if summary["band"] == get_band(turn) else "both"
    return speakers
