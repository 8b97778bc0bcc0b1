"""`asrbridge lexicon map`."""

from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.core.phone_sets import PHONE_SETS

_PHONE_SET = click.Choice(PHONE_SETS, case_sensitive=False)


@click.command("map")
@click.argument("dictionary", metavar="DICT", type=options.PATH)
@click.option("--output", "-o", required=True, type=options.PATH, help="The new dictionary.")
@click.option("--target-set", type=_PHONE_SET, help="The new phone set.  [default: the model's]")
@click.option("--source-set", type=_PHONE_SET, help="DICT's phone set.  [default: detected]")
@click.option("--model", type=options.PATH, help="Use only this acoustic model's phones.")
@click.option("--phones", type=options.PATH, help="Or only the phones in this list.")
@click.option("--table", type=options.PATH, help="Lines of a phone and its replacement phones.")
@click.option("--stress/--no-stress", default=True, help="Keep stress marks.  [default: keep]")
@options.to
@options.allow_lossy
@options.encoding
def map_phones(
    dictionary: Path, output: Path, to: str | None, allow_lossy: bool, **arguments: Any
) -> None:
    """Convert a dictionary to another phone set, or onto the phones of a model.

    A phone that the target lacks is replaced by the nearest, and printed with its replacement,
    its count and an example word. --table overrides any replacement.

    \b
    Examples:
      asrbridge lexicon map cmudict.dic -o ipa.tsv --target-set ipa
      asrbridge lexicon map french-ipa.tsv -o french.dic --model fr-ptm
    """
    from asrbridge.formats import registry
    from asrbridge.formats.common.tables import format_row
    from asrbridge.recipes.inspect.dictionary import read_allowed_phones

    if arguments["stress"] and not any(
        arguments[name] for name in ("target_set", "model", "phones", "table")
    ):
        raise click.UsageError("give --target-set, --model, --phones, --table or --no-stress")
    to = registry.get_output_format(output, "dictionary", to).name
    has_inventory = arguments["model"] or arguments["phones"]
    phones = read_allowed_phones(dictionary, arguments) if has_inventory else None
    arguments.update(model=None, phones=phones)
    result = asrbridge.map_phones(dictionary, **arguments)
    asrbridge.write_file(result.lexicon, output, to, allow_lossy=allow_lossy)
    if result.approximations:
        click.echo("phone\treplacement\tcount\texample")
    for phone, replacement, count, example in result.approximations:
        click.echo(format_row((phone, " ".join(replacement), str(count), example)))
    summary = f"{len(result.lexicon):,} words, {len(result.approximations)} phones approximated"
    click.echo(f"{summary}: see {output}", err=True)
