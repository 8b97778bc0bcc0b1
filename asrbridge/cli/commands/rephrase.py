"""`asrbridge rephrase`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures
from asrbridge.core.errors import InputError

if TYPE_CHECKING:
    from asrbridge.core.corpus import Corpus
    from asrbridge.recipes.rephrase.pipeline import Ranking

_NO_PARAPHRASE = "No paraphrase was found, so the message is unchanged."


@click.command("rephrase")
@click.argument("phrases", metavar="PHRASE...", nargs=-1)
@click.option("--noise", required=True, type=options.PATH, help="A recording of the noise.")
@click.option(
    "--messages",
    type=options.PATH,
    help="A file with a message on each line, instead of PHRASE. `|` separates candidates.",
)
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    help="A directory for the best audio, curves and ranking, or a .wav for the audio alone.",
)
@click.option("--plot", type=options.PATH, help="A .png, .svg or .pdf for one message's curves.")
@click.option(
    "--snr",
    type=options.FiniteFloat(-15, 15),
    default=-3.0,
    help="The signal-to-noise ratio, in dB.  [default: -3]",
)
@click.option(
    "--measure",
    type=click.Choice(["listener", "paper"], case_sensitive=False),
    default="listener",
    help="Rank by predicted intelligibility, or by the paper's area.  [default: listener]",
)
@options.voice
@click.option(
    "--recordings",
    type=options.PATH,
    multiple=True,
    help="Your own speech: a file for each PHRASE, or a directory or data directory with text.",
)
@click.option(
    "--table",
    "tables",
    type=options.PATH,
    multiple=True,
    help="Paraphrases in PPDB's format. Repeatable.  [default: bundled]",
)
@click.option(
    "--most",
    "max_paraphrases",
    type=click.IntRange(1, 100),
    default=12,
    help="Paraphrases to try.  [default: 12]",
)
@click.option(
    "--changes", type=click.IntRange(1, 3), default=3, help="Edits in each, at most.  [default: 3]"
)
@click.option(
    "--paraphraser",
    metavar="MODEL",
    help="A Hugging Face model that generates more paraphrases, such as google/flan-t5-base.",
)
@click.option(
    "--entailment-model",
    metavar="MODEL",
    help="Checks the paraphraser's output.  [default: cross-encoder/nli-deberta-v3-xsmall]",
)
@options.device
@options.jobs
@options.as_json
@options.encoding
@options.allow_pipes
@options.overwrite
def command(
    phrases: Sequence[str],
    noise: Path,
    messages: Path | None,
    output: Path | None,
    plot: Path | None,
    recordings: Sequence[Path],
    jobs: int | None,
    as_json: bool,
    overwrite: bool,
    max_paraphrases: int,
    device: str | None,
    **arguments: Any,
) -> None:
    """Choose the English wording that is easiest to understand in a noise.

    One PHRASE is ranked with its paraphrases. Several are ranked against each other.

    \b
    Examples:
      asrbridge rephrase "Please shut the door." --noise hall.wav -o door
      asrbridge rephrase "the train is late" "the train is delayed" --noise hall.wav
      asrbridge rephrase --messages announcements.txt --noise hall.wav -o spoken
    """
    if bool(phrases) == bool(messages):
        raise click.UsageError("give either phrases or --messages")
    is_wav = output is not None and output.suffix.lower() == ".wav"
    if messages and (plot or is_wav):
        raise click.UsageError("with --messages, -o is a directory, and the plots go there too")

    from asrbridge.core.outputs import OutputDirectory, derive_outputs
    from asrbridge.core.recordings import is_recording
    from asrbridge.recipes.fingerprints import compute_fingerprint
    from asrbridge.recipes.rephrase import outputs
    from asrbridge.recipes.rephrase.pipeline import RephraseConfig, rephrase_messages

    if plot and plot.suffix.lower() not in outputs.PLOT_SUFFIXES:
        raise click.UsageError(f"--plot must end in one of {', '.join(outputs.PLOT_SUFFIXES)}")
    phrase_sets = _read_messages(messages, arguments["encoding"]) if messages else {0: phrases}
    corpus = _read_recordings(recordings, phrases, arguments["encoding"]) if recordings else None
    output_directory = None if is_wav else output
    if output_directory and output_directory.is_file():
        raise InputError("is a file; -o takes a directory or a .wav", output_directory)
    files = (
        outputs.list_output_paths(output_directory, [*phrase_sets] if messages else None)
        if output_directory
        else {}
    )
    if output_directory:
        directory = OutputDirectory(output_directory, overwrite=overwrite)
        derived_paths = [output_directory / "ranking.json", *sum(files.values(), ())]
    else:  # The origin distinguishes a repeated command from one that would write other audio.
        output = output and output.resolve()
        origin = compute_fingerprint(repr((phrases, noise, recordings, max_paraphrases, arguments)))
        directory = OutputDirectory((output or Path()).parent, origin, overwrite)
        derived_paths = [output] if output and (is_recording(output) or not output.exists()) else []
    click.get_current_context().with_resource(derive_outputs(directory, derived_paths))

    settings = RephraseConfig(
        recordings=corpus, max_count=max_paraphrases, device=device or "cpu", **arguments
    )
    rankings, failures = rephrase_messages(phrase_sets, noise, settings, jobs=jobs, progress=True)
    if failures and not messages:
        raise failures[0]
    descriptions = {line: outputs.serialize_ranking(ranking) for line, ranking in rankings.items()}
    for line, ranking in rankings.items():
        if len(phrase_sets[line]) == len(ranking.wordings) == 1 and not corpus:
            descriptions[line]["note"] = _NO_PARAPHRASE
        if files:
            outputs.write_audio(ranking, files[line][0])
            outputs.write_curves(ranking, files[line][1])
    report: dict[str, Any] = {"measure": settings.measure, "snr": settings.snr}
    report |= (
        {"messages": [{"line": n} | d for n, d in descriptions.items()]}
        if messages
        else descriptions[0]
    )
    if output_directory:
        outputs.write_json(report, output_directory / "ranking.json")
    elif output:
        outputs.write_audio(rankings[0], output)
    if plot:
        outputs.write_curves(rankings[0], plot)
    if as_json:
        click.echo(json.dumps(report, indent=1))
    elif rankings:
        click.echo(
            "\n\n".join(
                _format_ranking(rankings[n], n, d.get("note")) for n, d in descriptions.items()
            )
        )
    if messages:
        line_failures = {f"{messages}:{line}": failures[line] for line in sorted(failures)}
        exit_on_failures(len(rankings), line_failures, output_directory)


def _read_messages(path: Path, encoding: str) -> Mapping[int, Sequence[str]]:
    from asrbridge.core.files import numbered_lines

    lines = numbered_lines(path, encoding)
    if not (phrase_sets := {n: [p for p in text.split("|") if p.strip()] for n, text in lines}):
        raise InputError("has no messages", path)
    return phrase_sets


def _read_recordings(paths: Sequence[Path], phrases: Sequence[str], encoding: str) -> Corpus:
    from asrbridge.formats.common.fields import create_untimed_words
    from asrbridge.formats.inputs import read_inputs
    from asrbridge.recipes.references import attach_sidecar_texts

    corpus = attach_sidecar_texts(read_inputs(paths, encoding=encoding), encoding=encoding)
    if any(segment.words for segment in corpus.segments):
        return corpus
    if not len(paths) == len(phrases) == len(corpus.segments):
        raise InputError("give one --recordings file for each phrase, or put a .txt beside each")
    pairs = zip(corpus.segments, phrases, strict=True)
    return replace(
        corpus, segments=tuple(replace(s, words=create_untimed_words(p.split())) for s, p in pairs)
    )


def _format_ranking(ranking: Ranking, line: int, note: str | None) -> str:
    rows = [f"Line {line}"] * bool(line) + ["Understood   Area  Wording"]
    for wording in ranking.wordings:
        scores, is_original = wording.scores, wording.phrase == ranking.message
        suffix = "  (original)" if is_original and len(ranking.wordings) > 1 else ""
        rows.append(f"{scores.intelligibility:10.1%} {scores.area:6.1f}  {wording.phrase}{suffix}")
    return "\n".join([*rows, note] if note else rows)
