"""`asrbridge adapt`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures, format_failures
from asrbridge.cli.speech_input import read_speech, speech_options
from asrbridge.core.errors import InputError

if TYPE_CHECKING:
    from asrbridge.core.corpus import Corpus

_TO = click.option("--to", metavar="FORMAT", help="A transform's format.  [default: by suffix]")
_PRIOR = click.option(
    "--prior", type=float, help="MAP's tau: the weight of the prior mean, in frames.  [default: 10]"
)


def _create_output_option(help_text: str) -> Any:
    return click.option("--output", "-o", required=True, type=options.PATH, help=help_text)


def _add_speech_options[Command: Callable[..., Any]](command: Command) -> Command:
    unsupervised = click.option(
        "--unsupervised", is_flag=True, help="Ignore any text, and transcribe the speech first."
    )
    lm = click.option(
        "--lm", type=options.PATH, help="To transcribe speech with no text.  [default: US English]"
    )
    parameters = options.model, options.dictionary, unsupervised, lm, options.bandwidth
    return options.combine_parameters(*parameters, speech_options)(command)


@click.group("adapt")
def command() -> None:
    """Adapt a Sphinx, HTK or Kaldi model to a voice, a room or a channel.

    INPUT is a Kaldi data directory, or audio files with a .txt file beside each. Speech that has
    no text is transcribed first, and only its confident words are used.

    \b
    Example:
      asrbridge adapt map recordings/ -o my-model
      asrbridge transcribe talk.wav -o run --model my-model
    """


@command.command("map")
@_create_output_option("A new directory, for a model in the source's format.")
@_PRIOR
@_add_speech_options
def map_command(**arguments: Any) -> None:
    """Adapt means, variances and weights. The best choice for any amount of speech.

    \b
    Examples:
      asrbridge adapt map recordings/ -o my-model
      asrbridge adapt map data/train -o exp/female --model exp/ml --only female
    """
    _run_adaptation("map", None, **arguments)


@command.command()
@_create_output_option(
    "A new directory for a model, or a .mllr or .xform file for one global transform."
)
@_TO
@_add_speech_options
def mllr(to: str | None, **arguments: Any) -> None:
    """Transform the means, with as many regression classes as the data supports.

    \b
    Examples:
      asrbridge adapt mllr recordings/ -o my-model
      asrbridge adapt mllr recordings/ -o me.mllr     # for pocketsphinx -mllr
    """
    from asrbridge.recipes.interpolation import choose_transform_format

    to = choose_transform_format(arguments["output"], to, "means")
    _run_adaptation("global-mllr" if to else "mllr", to, **arguments)


@command.command()
@_create_output_option(
    "An .ark, .mat or .xform file for each speaker's transform, or a directory for a model."
)
@_TO
@_add_speech_options
def cmllr(to: str | None, **arguments: Any) -> None:
    """Transform each speaker's features (fMLLR).

    A model directory treats all the speech as one speaker, and has the transform in its front end.

    \b
    Examples:
      asrbridge adapt cmllr data/test -o trans.ark --model exp/tri3
      asrbridge adapt cmllr recordings/ -o my-model
    """
    from asrbridge.recipes.interpolation import choose_transform_format

    to = choose_transform_format(arguments["output"], to, "features")
    _run_adaptation("cmllr" if to else "global-cmllr", to, **arguments)


@command.command()
@_create_output_option("A new directory, for a model in the source's format.")
@_PRIOR
@_add_speech_options
def mpe(**arguments: Any) -> None:
    """Adapt by MAP and then by minimum phone error, for a large group of recordings.

    \b
    Example:
      asrbridge adapt mpe data/africa -o exp/africa --model exp/mpe
    """
    _run_adaptation("mpe", None, **arguments)


@command.command()
@_create_output_option(
    "An .npz or a Kaldi .acc file, or with --to sphinx an accumulator directory."
)
@click.option(
    "--to",
    type=click.Choice(["npz", "sphinx", "kaldi"], case_sensitive=False),
    help="The output's format.  [default: by suffix]",
)
@click.option("--cmllr", is_flag=True, help="Accumulate the statistics for a transform too.")
@click.option(
    "--alignments",
    type=options.PATH,
    help="Use Kaldi alignments, such as ali.1.gz, instead of the text.",
)
@options.allow_lossy
@_add_speech_options
def stats(
    inputs: tuple[Path, ...],
    output: Path,
    to: str | None,
    cmllr: bool,
    alignments: Path | None,
    allow_lossy: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Save the statistics of speech under a model, or add up and convert saved ones.

    An INPUT may also be statistics: an .npz, a Kaldi .acc, or an accumulator directory from bw.

    \b
    Examples:
      asrbridge adapt stats data/part1 -o 1.npz
      asrbridge adapt stats 1.npz 2.npz -o accumdir --to sphinx
    """
    from asrbridge.formats.model.statistics import detect_statistics_format
    from asrbridge.recipes.interpolation import write_adaptation_statistics

    statistics_paths = [path for path in inputs if detect_statistics_format(path)]
    corpus: Corpus | None = None
    if speech_paths := [path for path in inputs if path not in statistics_paths]:
        corpus, settings = _read_corpus_and_config(speech_paths, arguments)
    else:
        settings = asrbridge.AdaptConfig(model=arguments["model"], encoding=arguments["encoding"])
    summary = write_adaptation_statistics(
        corpus,
        output,
        settings,
        statistics_paths=statistics_paths,
        output_format=to,
        cmllr=cmllr,
        alignments=alignments,
        allow_lossy=allow_lossy,
    )
    total = summary.statistics
    summary_json = {"frames": round(total.frames, 1), "cmllr": total.transform is not None}
    _print_summary(as_json, summary_json, [f"{summary.seconds:.1f} s of speech"], summary.failures)
    exit_on_failures(summary.n_inputs, summary.failures, output)


@command.command()
@click.argument("statistics", metavar="STATISTICS", type=options.PATH)
@click.argument("prior", required=False, type=options.PATH)
@_create_output_option(
    "A new directory for a model, or an .ark, .mat or .xform file for a CMLLR transform."
)
@click.option("--weight", type=float, help="The weight of PRIOR.  [default: 1]")
@click.option(
    "--distance", type=float, metavar="METRES", help="Use a room's weight for this distance."
)
@options.model
@options.dictionary
@_TO
@options.encoding
def interpolate(
    statistics: Path,
    prior: Path | None,
    output: Path,
    weight: float | None,
    distance: float | None,
    to: str | None,
    **arguments: Any,
) -> None:
    """Estimate a model or a transform from STATISTICS + weight × PRIOR, with no audio.

    Weight 1 equals training on both sets of speech. Without PRIOR, the prior statistics are
    derived from its parameters, as 100 frames for each state. With --distance, STATISTICS is a
    room from `dereverb calibrate`.

    \b
    Examples:
      asrbridge adapt interpolate far.npz close.npz --weight 0.3 -o far-model
      asrbridge adapt interpolate me.npz group.npz --weight 0.05 -o me.mat
      asrbridge adapt interpolate hall --distance 4 -o hall-model
    """
    from asrbridge.formats.native.room import is_room_directory
    from asrbridge.recipes.interpolation import (
        choose_transform_format,
        interpolate_statistics,
        write_room_model,
    )

    to = choose_transform_format(output, to, "features")
    if distance is not None or is_room_directory(statistics):
        if distance is None or weight is not None or prior or to:
            raise click.UsageError("a room takes --distance, no PRIOR or --weight, and a directory")
        write_room_model(statistics, distance, output, **arguments)
        return
    weight = 1.0 if weight is None else weight
    if transform := interpolate_statistics(
        statistics, prior, output, weight=weight, output_format=to, **arguments
    ):
        click.echo(
            f"{transform.transform_type} transform, gaining {transform.likelihood_gain:.2f} a frame"
        )


def _read_corpus_and_config(
    inputs: Sequence[Path], arguments: dict[str, Any]
) -> tuple[Corpus, asrbridge.AdaptConfig]:
    from dataclasses import replace

    corpus = read_speech(inputs, arguments)
    if arguments.pop("unsupervised"):
        corpus = replace(corpus, segments=tuple(replace(s, words=None) for s in corpus.segments))
    return corpus, asrbridge.AdaptConfig(progress=True, **options.drop_unset(arguments))


def _run_adaptation(
    method: str,
    to: str | None,
    inputs: tuple[Path, ...],
    output: Path,
    as_json: bool,
    **arguments: Any,
) -> None:
    from asrbridge.core.outputs import check_output_directory
    from asrbridge.core.transcript import get_speaker
    from asrbridge.formats import registry
    from asrbridge.recipes.adapt import adapt, write_adapted

    if not to:
        check_output_directory(output)
    corpus, settings = _read_corpus_and_config(inputs, arguments)
    speakers = {get_speaker(segment) for segment in corpus.segments}
    if method == "cmllr" and len(speakers) > 1 and output.suffix and to != "kaldi-transforms":
        message = f"stores one transform, but there are {len(speakers)} speakers"
        raise InputError(f"{message}; name an .ark file", output)
    result = adapt(corpus, method, settings)
    if to:
        registry.write(result.transforms, output, "transform", to)
    else:
        write_adapted(result, output)
    before, after = result.history[0].objective, result.history[-1].objective
    summary_json: dict[str, Any] = {
        "utterances": result.utterances,
        "seconds": round(result.seconds, 1),
        "log_likelihood_before": round(before, 3),
        "log_likelihood_after": round(after, 3),
        "regression_classes": result.classes,
        "expected_phone_accuracy": [i.objective for i in result.history if i.stage == "MPE"],
        "speakers": {
            name: {
                "transform": t.transform_type,
                "seconds": round(t.seconds, 1),
                "gain": round(t.likelihood_gain, 2),
            }
            for name, t in result.speakers.items()
        },
    }
    classes = f", with {result.classes} regression classes" * (result.classes > 1)
    lines = [f"{result.seconds:.1f} s of speech{classes}"]
    lines += [f"log-likelihood a frame: {before:.2f} before, {after:.2f} after"]
    lines += [
        f"{name}: {t.transform_type} transform from "
        f"{t.seconds:.1f} s, gaining {t.likelihood_gain:.2f} a frame"
        for name, t in result.speakers.items()
    ]
    _print_summary(as_json, summary_json, lines, result.failures)
    exit_on_failures(result.utterances, result.failures, output)


def _print_summary(
    as_json: bool, summary_json: dict, lines: list[str], failures: dict[str, Exception]
) -> None:
    click.echo(
        json.dumps(summary_json | {"failures": format_failures(failures)}, indent=1)
        if as_json
        else "\n".join(lines)
    )
