"""`asrbridge text`."""

import json
from pathlib import Path
from typing import Any

import click

from asrbridge.cli import options
from asrbridge.cli.messages import format_message


@click.group("text")
def command() -> None:
    """Prepare text for a language model.

    \b
    Example:
      asrbridge text clean pages/ -o sentences.txt --language ro
    """


@command.command()
@options.inputs
@click.option("--output", "-o", type=options.PATH, help="[default: standard output]")
@click.option(
    "--language", metavar="XX", default="en", help="A language code or a .toml file.  [default: en]"
)
@click.option(
    "--brackets",
    type=click.Choice(["inline", "apart", "drop"], case_sensitive=False),
    default="inline",
    show_default=True,
    help="Keep bracketed words inline, make them a separate sentence, or drop them.",
)
@click.option(
    "--min-words",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Drop shorter sentences.",
)
@click.option("--keep-duplicates", is_flag=True, help="Keep repeated sentences.")
@options.jobs
@options.encoding
@options.as_json
def clean(
    inputs: tuple[Path, ...],
    output: Path | None,
    jobs: int | None,
    encoding: str,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Turn web pages, WARC files or plain text into spoken sentences, one per line.

    INPUT is a file, compressed or not, a directory of them, or - for plain text on standard input.
    A file that cannot be read is reported, the others are processed, and the exit status is 1.

    \b
    Examples:
      asrbridge text clean crawl.warc.gz -o news.txt.gz --language ro --min-words 3
      asrbridge text clean pages/ notes.txt -o sentences.txt
    """
    from dataclasses import asdict

    from asrbridge.recipes import cleaning

    if as_json and not output:
        raise click.UsageError("--json needs --output")
    sources = ["/dev/stdin" if str(path) == "-" else path for path in inputs]
    totals = cleaning.clean(
        sources, output, cleaning.Cleaning(**arguments), jobs=jobs, encoding=encoding
    )
    errors = [format_message(error) for error in totals.failures.values()]
    for error in errors:
        click.echo(f"Error: {error}", err=True)
    totals.failures.clear()
    if as_json:
        click.echo(json.dumps(asdict(totals) | {"failures": errors}))
    click.echo(
        f"{totals.sentences:,} sentences and {totals.words:,} words, without"
        f" {totals.duplicates:,} duplicates. Files: {totals.files:,} done, {len(errors):,} failed",
        err=True,
    )
    if errors:
        raise click.exceptions.Exit(1)
