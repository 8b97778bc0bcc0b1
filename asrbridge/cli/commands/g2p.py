"""`asrbridge g2p`."""

from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.messages import format_message
from asrbridge.core.errors import InputError


@click.group("g2p")
def command() -> None:
    """Predict pronunciations from spelling.

    \b
    Examples:
      asrbridge g2p train lexicon.txt -o english.g2p
      asrbridge g2p apply english.g2p words.txt
    """


@command.command("train")
@click.argument("dictionary", metavar="DICT", type=options.PATH)
@click.option("--output", "-o", required=True, type=options.PATH, help="The model.")
@click.option(
    "--method",
    type=click.Choice(["joint", "phrase"], case_sensitive=False),
    help="Joint sequences, or phrase-based translation.  [default: joint]",
)
@click.option("--order", type=click.IntRange(1, 16), help="The n-gram order.  [default: 7]")
@click.option(
    "--epochs",
    type=click.IntRange(0, 100),
    help="Joint: classifier epochs. 0 is fastest, and more are more accurate.  [default: 3]",
)
@click.option("--keep-case", is_flag=True, help="Treat upper and lower case as different letters.")
@click.option("--from", "source_format", metavar="FORMAT", help="DICT's format.")
@options.encoding
def train(
    dictionary: Path, output: Path, source_format: str | None, encoding: str, **arguments: Any
) -> None:
    """Train a model on a dictionary in any format.

    \b
    Example:
      asrbridge g2p train cmudict.dic -o english.g2p
    """
    if arguments["method"] == "phrase" and arguments["epochs"] is not None:
        raise click.UsageError("--epochs does not apply to --method phrase")
    lexicon = asrbridge.read_lexicon(dictionary, source_format, encoding=encoding)
    asrbridge.write_file(asrbridge.train_g2p(lexicon, **options.drop_unset(arguments)), output)
    click.echo(f"Learnt from {len(lexicon):,} words: see {output}", err=True)


@command.command("apply")
@click.argument("model")
@click.argument("words", type=options.PATH)
@click.option(
    "--nbest",
    "-n",
    type=click.IntRange(1, 1000),
    default=1,
    help="Variants per word.  [default: 1]",
)
@click.option("--probabilities", "-p", is_flag=True, help="Print word, probability and phones.")
@click.option(
    "--with", "others", metavar="MODEL", multiple=True, help="Average with this model. Repeatable."
)
@click.option("--output", "-o", type=options.PATH, help="Write a dictionary, by its suffix.")
@options.to
@options.allow_lossy
@options.encoding
def apply(
    model: str,
    words: Path,
    nbest: int,
    probabilities: bool,
    others: tuple[str, ...],
    output: Path | None,
    to: str | None,
    allow_lossy: bool,
    encoding: str,
) -> None:
    """Print `word<TAB>phones` for each line of WORDS, which may be - for standard input.

    MODEL is a trained model, a file of rules, or `fr` or `ro` for the French and Romanian rules.
    Acronyms such as NHS are spelled out, and digits and & are read, as in B2B and AT&T.
    A word that fails is reported, the others are processed, and the exit status is 1.

    \b
    Examples:
      asrbridge g2p apply english.g2p names.txt --nbest 3 --probabilities
      asrbridge g2p apply ro words.txt -o words.dic
    """
    from asrbridge.formats import registry
    from asrbridge.formats.common.tables import format_row
    from asrbridge.formats.dictionary.pronunciations import iterate_pronunciations
    from asrbridge.formats.g2p.word_list import read_list_entries
    from asrbridge.recipes.resources.g2p import log_letter_replacements, round_probabilities

    if output:
        to = to or registry.get_output_format(output, "dictionary").name
    elif to:
        raise click.UsageError("--to needs --output")
    entries = read_list_entries("/dev/stdin" if str(words) == "-" else words, encoding=encoding)
    if not entries:
        raise InputError("holds no words", words)
    predictions = asrbridge.predict_pronunciations(
        [model, *others], entries, nbest, encoding=encoding
    )
    lexicon = round_probabilities(predictions.lexicon, probabilities)
    if output and lexicon:
        registry.write(lexicon, output, "dictionary", to, allow_lossy=allow_lossy)
    elif lexicon:
        rows = (
            (word, f"{v.probability:.4f}", " ".join(v.phones))
            if probabilities
            else (word, " ".join(v.phones))
            for word, v in iterate_pronunciations(lexicon)
        )
        click.echo("\n".join(format_row(row, prefix=" ") for row in rows))
    log_letter_replacements(predictions)
    for word, reason in predictions.failures.items():
        click.echo(f"Error: {word[:80]}: {format_message(reason)}", err=True)
    if predictions.failures:
        click.echo(f"{len(lexicon)} done, {len(predictions.failures)} failed", err=True)
        raise click.exceptions.Exit(1)
