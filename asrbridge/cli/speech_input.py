"""The options for the training speech of `adapt` and `train`, and its reader."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options

speech_options = options.combine_parameters(
    options.inputs,
    click.option(
        "--text",
        type=options.PATH,
        help="The transcript, in any format.  [default: the data directory's, or the .txt files]",
    ),
    click.option(
        "--segments", type=options.PATH, help="Use these turns: STM, LIUM, RTTM or Kaldi segments."
    ),
    click.option(
        "--only",
        type=click.Choice(["male", "female", "wide", "narrow"], case_sensitive=False),
        multiple=True,
        help="Use the segments of one gender or bandwidth. Repeat it to combine both.",
    ),
    click.option("--exact", is_flag=True, help="Trust the text, and skip no mismatched span."),
    options.g2p,
    options.jobs,
    options.cluster,
    options.as_json,
    options.channel,
    options.encoding,
    options.allow_pipes,
)


def read_speech(inputs: Sequence[Path], arguments: dict[str, Any]) -> asrbridge.Corpus:
    """Read the corpus, and remove `text`, `segments`, `channel` and `only` from `arguments`."""
    from asrbridge.recipes.estimation import examples
    from asrbridge.recipes.references import segment_by_turns, with_text

    text, segments, encoding = (
        arguments.pop("text"),
        arguments.pop("segments"),
        arguments["encoding"],
    )
    corpus = asrbridge.read_corpus(
        inputs,
        encoding=encoding,
        channel=arguments.pop("channel"),
        allow_pipes=arguments["allow_pipes"],
    )
    if segments:
        corpus = segment_by_turns(corpus, segments, encoding=encoding)
    corpus = with_text(corpus, text, encoding=encoding)
    for kind in arguments.pop("only"):
        corpus = examples.filter_segments(corpus, kind)
    return corpus
