"""`asrbridge spontaneity`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asrbridge.cli import options

if TYPE_CHECKING:
    from asrbridge.scoring.classification import ClassCounts

_CUE_GROUPS = ("words", "grammar", "timing", "pitch", "confidence", "verbatim")


@click.group("spontaneity")
def command() -> None:
    """Label speech as prepared, or of low or high spontaneity.

    \b
    Examples:
      asrbridge spontaneity apply run -o spontaneity.tsv
      asrbridge spontaneity train run --labels labels.txt --audio shows/ -o station.json
    """


_speech_options = options.combine_parameters(
    options.inputs,
    click.option(
        "--labels",
        type=options.PATH,
        help="The true classes: lines of `id class` or `recording start end class`.",
    ),
    click.option(
        "--audio",
        multiple=True,
        type=options.PATH,
        help="The recordings, for pitch. Repeatable.",
    ),
    click.option(
        "--cues",
        multiple=True,
        type=click.Choice(_CUE_GROUPS, case_sensitive=False),
        help="Use only these. Repeatable.  [default: all available]",
    ),
    click.option(
        "--from",
        "format_name",
        metavar="FORMAT",
        help="The transcripts' format.  [default: by content]",
    ),
    options.channel,
    options.encoding,
    options.allow_pipes,
)


def _read_speech(
    output: Path | None, arguments: dict[str, Any], *other_inputs: Path
) -> dict[str, Any]:
    """Read the inputs, and return the keyword arguments that training and labelling share."""
    from asrbridge.core.protection import check_distinct_paths
    from asrbridge.formats.inputs import read_inputs
    from asrbridge.recipes.spontaneity import RUN_FILES, read_segments

    inputs, labels, encoding = arguments["inputs"], arguments["labels"], arguments["encoding"]
    paths, channel = arguments["audio"], arguments["channel"]
    audio = read_inputs(paths, encoding=encoding, channel=channel) if paths else None
    if output:
        run_files = (path / name for path in inputs for name in RUN_FILES)
        recordings = audio.files if audio else ()
        check_distinct_paths([*inputs, *run_files, *recordings, labels, *other_inputs], [output])
    return {
        "segments": read_segments(
            inputs, labels, format=arguments["format_name"], encoding=encoding
        ),
        "audio": audio,
        "groups": arguments["cues"] or _CUE_GROUPS,
        "allow_pipes": arguments["allow_pipes"],
    }


@command.command()
@click.option("--output", "-o", required=True, type=options.PATH, help="The model, as JSON.")
@_speech_options
def train(output: Path, **arguments: Any) -> None:
    """Train a classifier on labelled speech.

    INPUT is the directory of a `transcribe` run, or a timed transcript. The classes are prepared,
    low and high. They come from --labels, from STM's labels, or from a spoken treebank
    in CoNLL-U.

    \b
    Example:
      asrbridge spontaneity train run --labels labels.txt --audio shows/ -o station.json
    """
    from asrbridge.formats.native.spontaneity import write_spontaneity_model
    from asrbridge.recipes.spontaneity import train_spontaneity

    model = train_spontaneity(**_read_speech(output, arguments))
    write_spontaneity_model(model, output)
    groups = [
        name
        for name in _CUE_GROUPS
        if any(name in classifier.groups for classifier in model.classifiers)
    ]
    click.echo(
        f"Learnt {', '.join(model.classes)} from {', '.join(groups)}: see {output}", err=True
    )


@command.command()
@click.option("--output", "-o", type=options.PATH, help="A table, or STM for a .stm suffix.")
@click.option("--model", type=options.PATH, help="From `spontaneity train`.  [default: French]")
@click.option(
    "--switch",
    type=options.FiniteFloat(0, 1, min_open=True),
    help="The chance of a new style at each segment; 1 ignores neighbours.  [default: the model's]",
)
@options.as_json
@_speech_options
def apply(
    output: Path | None, model: Path | None, switch: float | None, as_json: bool, **arguments: Any
) -> None:
    """Label each segment, alone and then with its neighbours.

    INPUT is the directory of a `transcribe` run, or a timed transcript. Where the true classes are
    known, precision and recall are also printed.

    \b
    Examples:
      asrbridge spontaneity apply run -o spontaneity.tsv
      asrbridge spontaneity apply show.ctm --model station.json --audio show.wav
    """
    from dataclasses import replace

    from asrbridge.core.files import format_suffix, write_lines
    from asrbridge.formats import registry
    from asrbridge.formats.native import spontaneity as files
    from asrbridge.recipes import spontaneity

    source = model or spontaneity.BUNDLED_MODEL
    spontaneity_model = files.read_spontaneity_model(source)
    spontaneity_model = replace(
        spontaneity_model, switch_probability=switch or spontaneity_model.switch_probability
    )
    decisions = spontaneity.label_spontaneity(
        model=spontaneity_model, **_read_speech(output, arguments, source)
    )
    if output and format_suffix(output) == ".stm":
        registry.write(spontaneity.build_labeled_transcript(decisions), output, "transcript", "stm")
    elif output:
        write_lines(output, files.format_decision_table(decisions))
    scores = spontaneity.score_decisions(decisions)
    if as_json:
        metrics = {decision: _compute_metrics(counts) for decision, counts in scores.items()}
        click.echo(
            json.dumps({"segments": list(files.build_decision_rows(decisions)), "scores": metrics})
        )
    else:
        if not output:
            click.echo("\n".join(files.format_decision_table(decisions)))
        if scores:
            click.echo(_format_score_table(scores), err=not output)
    totals = Counter(decision.label for decision in decisions)
    summary = ", ".join(f"{totals[name]:,} {name}" for name in spontaneity_model.classes)
    click.echo(f"Segments: {summary}" + (f": see {output}" if output else ""), err=True)


def _compute_metrics(counts: dict[str, ClassCounts]) -> dict[str, Any]:
    from asrbridge.scoring.classification import compute_macro_f1

    return {"macro_f1": compute_macro_f1(counts)} | {
        name: {
            "precision": class_counts.precision,
            "recall": class_counts.recall,
            "segments": class_counts.n_reference,
        }
        for name, class_counts in counts.items()
    }


def _format_score_table(scores: dict[str, dict[str, ClassCounts]]) -> str:
    from asrbridge.scoring.classification import compute_macro_f1

    names = "".join(f"{name:>15}" for name in scores["global"])
    lines = [f"{'Precision / recall %':<20}{names}{'Macro F1':>10}"]
    for decision, counts in scores.items():
        cells = "".join(
            f"{class_counts.precision:7.1f} / {class_counts.recall:5.1f}"
            for class_counts in counts.values()
        )
        lines.append(f"{decision:<20}{cells}{compute_macro_f1(counts):10.1f}")
    return "\n".join(lines)
