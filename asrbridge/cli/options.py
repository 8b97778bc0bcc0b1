"""Options that have the same meaning in every command."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
"""Not checked by click: a missing file is bad input (exit 1), not bad usage (exit 2)."""


class FiniteFloat(click.FloatRange):
    """A float range that also rejects `nan` and infinity, which click's accepts."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number

    def _describe_range(self) -> str:
        return "" if self.min is None else super()._describe_range()


def combine_parameters[Command](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Combine parameter decorators into one. The parameters appear in `--help` in this order."""
    return lambda command: reduce(lambda inner, outer: outer(inner), decorators[::-1], command)


def drop_unset(arguments: dict[str, Any]) -> dict[str, Any]:
    """Drop the options whose value is None, so that the called function's defaults apply."""
    return {name: value for name, value in arguments.items() if value is not None}


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
to = click.option("--to", metavar="FORMAT", help="The output's format.  [default: by suffix]")
encoding = click.option(
    "--encoding",
    default="utf-8",
    help="Encoding of text inputs that are neither UTF-8 nor UTF-16 with a BOM.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
allow_lossy = click.option(
    "--allow-lossy", is_flag=True, help="Convert even if the output cannot store everything."
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an existing recording by different audio."
)
embed_audio = click.option(
    "--embed-audio", is_flag=True, help="Put the audio in the HTML page, to make it self-contained."
)
allow_pipes = click.option(
    "--allow-pipes", is_flag=True, help="Run the shell commands in wav.scp and other scp files."
)
channel = click.option(
    "--channel",
    metavar="N|mix|each",
    help="Use this channel (1, 2, A, B), their mix, or each separately.  [default: automatic]",
)
bandwidth = click.option(
    "--bandwidth",
    type=click.Choice(["wide", "narrow"], case_sensitive=False),
    help="narrow derives a telephone model from a Gaussian one.  [default: by the spectrum]",
)
jobs = click.option(
    "--jobs", "-j", type=click.IntRange(min=1), help="Worker processes.  [default: one per core]"
)
model = click.option(
    "--model", type=PATH, help="A Sphinx, HTK or Kaldi acoustic model.  [default: US English]"
)
device = click.option(
    "--device", metavar="DEVICE", help="For neural models: cpu, cuda or cuda:N.  [default: cpu]"
)
g2p = click.option(
    "--g2p",
    metavar="MODEL",
    help="Predicts the pronunciations of OOV words.  [default: trained on the dictionary]",
)
dictionary = click.option(
    "--dict", "dictionary", type=PATH, help="The pronunciation dictionary.  [default: the model's]"
)
speakers = click.option(
    "--speakers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of speakers per recording.  [default: estimated]",
)
voice = click.option(
    "--voice",
    default="en-us",
    help="espeak-ng's (fr, ro, en-us+f3), a Piper .onnx file, or piper:NAME.  [default: en-us]",
)
vad = click.option(
    "--vad",
    type=click.Choice(["builtin", "silero"]),
    default="builtin",
    show_default=True,
    help="The speech detector of diarization. silero needs the neural extra.",
)
diarizer = click.option(
    "--diarizer", type=PATH, help="Models from `train diarizer`.  [default: the bundled ones]"
)

room = click.option("--room", type=PATH, help="The room's directory, from `dereverb calibrate`.")
distance = click.option(
    "--distance",
    type=float,
    metavar="METRES",
    help="The talker-to-microphone distance, with --room.  [default: estimated]",
)


def cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--cluster` to a command whose work goes through the step runner."""

    @click.option(
        "--cluster",
        metavar="CLUSTER",
        help="Run on Dask: a scheduler's address, or a TOML file of SLURM or SGE settings.",
    )
    @wraps(command)
    def run_on_cluster(cluster: str | None, **parameters: Any) -> None:
        from asrbridge.recipes.cluster import on_cluster

        with on_cluster(cluster):
            command(**parameters)

    return run_on_cluster
