"""`asrbridge dereverb`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures, format_failures
from asrbridge.cli.speech_input import read_speech, speech_options

if TYPE_CHECKING:
    from asrbridge.core.corpus import Corpus

_OUTPUT_DIRECTORY = click.option(
    "--output", "-o", required=True, type=options.PATH, help="The directory for the new files."
)
_STREAM_BYTES = 1 << 16


def _parse_responses(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list:
    try:
        pairs = [value.split("=", 1) for value in values]
        return [(float(meters), Path(path).expanduser()) for meters, path in pairs]
    except ValueError:
        raise click.BadParameter(f"expected METRES=FILE, as in 2.5=far.wav, got {values}") from None


def _parse_directions(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list:
    try:
        return [[float(part) for part in value.split(",", 2)] for value in values]
    except ValueError:
        raise click.BadParameter(f"expected numbers as in 30 or 30,10,1.5, got {values}") from None


@click.group("dereverb")
def command() -> None:
    """Make distant speech easier to recognise.

    \b
    Examples:
      asrbridge dereverb apply lecture.wav -o dry
      asrbridge dereverb calibrate data/dry --response 2=near.wav --response 8=far.wav -o hall
      asrbridge transcribe lecture.wav -o run --room hall --distance 4
    """


@command.command()
@options.inputs
@_OUTPUT_DIRECTORY
@options.room
@options.distance
@click.option(
    "--fixed-gain",
    is_flag=True,
    help="With --room: the paper's equation 4 unmodified, for comparison.",
)
@options.jobs
@options.cluster
@options.as_json
@options.channel
@options.encoding
@options.allow_pipes
@options.overwrite
def apply(
    inputs: tuple[Path, ...],
    output: Path,
    room: Path | None,
    distance: float | None,
    fixed_gain: bool,
    as_json: bool,
    channel: str | None,
    encoding: str,
    **arguments: Any,
) -> None:
    """Suppress late reverberation, in any room or in a calibrated one.

    Files keep their names, format, rate and length. A Kaldi data directory gets its tables too.

    \b
    Examples:
      asrbridge dereverb apply recordings/ -o dry
      asrbridge dereverb apply lecture.wav -o dry --room hall --distance 4
    """
    from asrbridge.recipes.dereverb import DereverbConfig, dereverberate_corpus
    from asrbridge.recipes.dereverb.audio_files import check_tables, write_tables

    config = DereverbConfig.from_options(room, distance, fixed_gain)
    corpus, roots = _read_corpus_and_roots(inputs, output, encoding)
    if str(channel).lower() == "mix":
        raise click.BadParameter("channels are kept apart, so name one", param_hint="--channel")
    corpus = asrbridge.read_corpus(corpus, channel=channel, allow_pipes=arguments["allow_pipes"])
    if has_tables := any((path / "wav.scp").is_file() for path in inputs):
        check_tables(output)
    result = dereverberate_corpus(corpus, output, config, roots=roots, progress=True, **arguments)
    if result.corpus.segments and has_tables:
        write_tables(result.corpus, output)
    if as_json:
        files = {name: str(entry.path) for name, entry in result.corpus.recordings.items()}
        _print_json({"files": files, "distances": result.distances}, result.failures)
    elif distance is None:
        for name, meters in result.distances.items():
            click.echo(f"{name}\t{meters:g} m")
    exit_on_failures(len(result.corpus.recordings), result.failures, output)


@command.command()
@click.option("--rate", type=click.IntRange(1000, 384_000), default=16_000, show_default=True)
@options.room
@click.option(
    "--distance", type=float, metavar="METRES", help="The talker's distance, with --room."
)
def stream(rate: int, room: Path | None, distance: float | None) -> None:
    """Dereverberate standard input to standard output, with a latency of 0.13 s.

    Samples are mono, 16-bit and little-endian, with no header.

    \b
    Example:
      arecord -t raw -f S16_LE -r 16000 | asrbridge dereverb stream | pocketsphinx live -
    """
    import numpy as np

    from asrbridge.recipes.dereverb import open_stream

    source: Any = sys.stdin.buffer
    sink, remainder = sys.stdout.buffer, b""
    if source.isatty():
        raise click.UsageError(
            "standard input is a terminal; pipe samples in, or use `dereverb apply`"
        )
    dereverberator = open_stream(rate, room, distance)
    while chunk := source.read1(_STREAM_BYTES):
        samples = np.frombuffer(remainder + chunk, "<i2", (len(remainder) + len(chunk)) // 2)
        remainder = (remainder + chunk)[samples.nbytes :]
        sink.write(np.rint(dereverberator.push(samples)).astype("<i2").tobytes())
        sink.flush()
    sink.write(np.rint(dereverberator.finish()).astype("<i2").tobytes())


@command.command()
@click.option(
    "--response",
    "responses",
    metavar="METRES=FILE",
    multiple=True,
    required=True,
    callback=_parse_responses,
    help="An impulse response measured at a distance. Give two distances or more.",
)
@click.option("--output", "-o", required=True, type=options.PATH, help="The room's new directory.")
@options.model
@options.dictionary
@speech_options
def calibrate(
    inputs: tuple[Path, ...], responses: list, output: Path, as_json: bool, **arguments: Any
) -> None:
    """Fit a room's band weights and model update for every distance.

    INPUT is dry speech. If it has text, as a Kaldi data directory or in a .txt file beside each
    recording, `transcribe --room` updates the acoustic model too.

    \b
    Example:
      asrbridge dereverb calibrate data/dry -o hall \\
          --response 2=near.wav --response 5=middle.wav --response 10=far.wav
    """
    from asrbridge.acoustic.dereverberation.calibration import summarize_room
    from asrbridge.recipes.room_calibration import calibrate as calibrate_room

    corpus = read_speech(inputs, arguments)
    settings = asrbridge.AdaptConfig(progress=True, **options.drop_unset(arguments))
    result = calibrate_room(corpus, responses, output, settings)
    room, summary = result.room, summarize_room(result.room)
    if as_json:
        _print_json(summary, result.failures)
    else:
        slope, intercept = room.measurements.gain_coefficients[:, 0]
        click.echo(f"T60 {summary['t60_seconds']} s; direct gain {slope:.3g} / d {intercept:+.3g}")
        click.echo(
            f"{'Metres':>7}{'Late share':>12}" + f"{'Prior weight':>14}" * summary["model_update"]
        )
        for entry in room.calibrations:
            weight = f"{entry.prior_weight:14g}" * summary["model_update"]
            click.echo(f"{entry.distance:7g}{entry.late_fractions.mean():12.2f}{weight}")
    exit_on_failures(result.utterances, result.failures, output)


@command.command()
@options.inputs
@_OUTPUT_DIRECTORY
@click.option("--array", type=options.PATH, help="A line for each microphone: x y z, in metres.")
@click.option(
    "--direction",
    "directions",
    metavar="AZIMUTH[,ELEVATION[,METRES]]",
    multiple=True,
    callback=_parse_directions,
    help="A talker's direction, in degrees from the x axis towards y, with --array. Repeatable.",
)
@click.option(
    "--response",
    "responses",
    multiple=True,
    type=options.PATH,
    help="Or a talker's measured response, with a channel for each microphone. Repeatable.",
)
@click.option(
    "--method",
    type=click.Choice(["ghdss", "delay-and-sum"], case_sensitive=False),
    default="ghdss",
    show_default=True,
)
@options.jobs
@options.cluster
@options.as_json
@options.encoding
@options.allow_pipes
@options.overwrite
def separate(
    inputs: tuple[Path, ...],
    output: Path,
    array: Path | None,
    directions: list,
    responses: tuple[Path, ...],
    as_json: bool,
    encoding: str,
    **arguments: Any,
) -> None:
    """Separate microphone array recordings into one file per talker: NAME-1, NAME-2...

    \b
    Examples:
      asrbridge dereverb separate table.wav -o talkers --array mics.txt \\
          --direction 30 --direction 120
      asrbridge dereverb separate table.wav -o talkers --response ann.wav --response bob.wav
    """
    from asrbridge.recipes import separate as separation

    if bool(array) != bool(directions) or bool(array) == bool(responses):
        raise click.UsageError("give --array and a --direction for each talker, or --response")
    talkers = [separation.Direction(*numbers) for numbers in directions]
    steering = (
        separation.GeometricSteering.from_file(array, talkers, encoding)
        if array
        else separation.MeasuredSteering.from_files(responses)
    )
    corpus, roots = _read_corpus_and_roots(inputs, output, encoding)
    files, failures = separation.separate(
        corpus, output, steering, roots=roots, progress=True, **arguments
    )
    if as_json:
        _print_json(
            {"files": {name: list(map(str, paths)) for name, paths in files.items()}}, failures
        )
    exit_on_failures(len(files), failures, output)


def _read_corpus_and_roots(
    inputs: tuple[Path, ...], output: Path, encoding: str
) -> tuple[Corpus, list[Path]]:
    """Return the corpus, and those of `inputs` that are directories of audio files."""
    from asrbridge.core.errors import InputError
    from asrbridge.formats.inputs import read_inputs

    if output.exists() and not output.is_dir():
        raise InputError("is a file; name a directory", output)
    roots = [path for path in inputs if path.is_dir() and not (path / "wav.scp").is_file()]
    return read_inputs(inputs, encoding=encoding), roots


def _print_json(summary: dict[str, Any], failures: dict[str, Exception]) -> None:
    click.echo(json.dumps(summary | {"failures": format_failures(failures)}, indent=1))
