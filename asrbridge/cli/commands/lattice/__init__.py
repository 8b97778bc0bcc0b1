"""`asrbridge lattice`."""

import json
import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from asrbridge.cli import options
from asrbridge.cli.commands.lattice.inputs import LatticeSource, add_lattice_source
from asrbridge.cli.commands.lattice.outputs import (
    format_posteriors,
    print_lines,
    write_lattices,
    write_transcript,
)
from asrbridge.cli.options import FiniteFloat
from asrbridge.core.errors import InputError, format_truncated_list

if TYPE_CHECKING:
    from asrbridge.core.lattice_batch import LatticeBatch

_log = logging.getLogger(__name__)
_transcript_output = click.option(
    "-o", "--output", type=options.PATH, help="Any transcript, such as .ctm.  [default: print text]"
)
_lattice_output = click.option(
    "-o", "--output", type=options.PATH, required=True, help="Any lattice format."
)
_beam = click.option(
    "--beam",
    type=FiniteFloat(0),
    default=8.0,
    show_default=True,
    help="Keep paths within this log score of the best.",
)


@click.group("lattice")
def command() -> None:
    """Search, rescore, prune and draw lattices.

    IN is a file or a directory, in any lattice format: SLF, Sphinx, Kaldi, OpenFst, a mesh or an
    n-best list.

    \b
    Examples:
      asrbridge lattice best utterance.slf
      asrbridge lattice consensus exp/tri/decode --acoustic-scale 0.1 -o words.ctm
    """


@add_lattice_source
@command.command()
@_transcript_output
@options.to
@options.allow_lossy
def best(source: LatticeSource, output: Path | None, to: str | None, allow_lossy: bool) -> None:
    """Find the words of each lattice's best path.

    \b
    Example:
      asrbridge lattice best lat.1.gz --acoustic-scale 0.1 -o best.ctm
    """
    from asrbridge.lattices.paths import best_path, find_best_texts

    write_transcript(
        source, output, to, allow_lossy, lambda lattice: best_path(lattice).words, find_best_texts
    )


@add_lattice_source
@command.command()
@_transcript_output
@options.to
@options.allow_lossy
def consensus(
    source: LatticeSource, output: Path | None, to: str | None, allow_lossy: bool
) -> None:
    """Find the words with the fewest expected errors, and their confidences.

    A .ctm output holds the confidences, and a .mesh output the confusion network.

    \b
    Example:
      asrbridge lattice consensus utterance.lat --lm en-us.lm.bin -o words.ctm
    """
    from asrbridge.core.files import format_suffix
    from asrbridge.lattices import consensus

    if output and (to == "mesh" or (not to and format_suffix(output) in (".mesh", ".cn"))):
        write_lattices(source, output, "mesh", allow_lossy)
    else:
        write_transcript(
            source, output, to, allow_lossy, consensus.consensus, consensus.find_consensus_texts
        )


@add_lattice_source
@command.command()
@click.option(
    "-n",
    "count",
    type=click.IntRange(1, 100_000),
    default=10,
    show_default=True,
    help="The list size.",
)
@click.option("-o", "--output", type=options.PATH, help="An n-best list.  [default: print a table]")
@click.option(
    "--to", type=click.Choice(["nbest", "sphinx-nbest", "srilm-nbest"]), help="Its format."
)
@options.allow_lossy
def nbest(
    source: LatticeSource, count: int, output: Path | None, to: str | None, allow_lossy: bool
) -> None:
    """List the n best hypotheses of each lattice, with their scores.

    \b
    Example:
      asrbridge lattice nbest utterance.slf -n 20
    """
    from asrbridge.formats.lattice.nbest import format_nbest_table
    from asrbridge.lattices.paths import n_best

    if output:
        to = to or ("srilm-nbest" if output.suffix == ".score" else "nbest")
        write_lattices(source, output, to, allow_lossy, n_best=count)
        return
    print_lines(
        format_nbest_table(
            n_best(lattice, count) for lattice in source.read_lattices(word_times=False)
        )
    )


@add_lattice_source
@command.command()
@_lattice_output
@options.to
@_beam
@options.allow_lossy
def prune(
    source: LatticeSource, output: Path, to: str | None, beam: float, allow_lossy: bool
) -> None:
    """Keep the arcs on paths that are nearly as likely as the best.

    \b
    Example:
      asrbridge lattice prune big.slf --beam 5 -o small.slf
    """
    from asrbridge.lattices import scores

    write_lattices(
        source, output, to, allow_lossy, lambda batch: scores.prune_batch(batch, beam), beam
    )


@add_lattice_source
@command.command()
@_lattice_output
@options.to
@_beam
@click.option(
    "--neural-weight",
    "weight",
    type=FiniteFloat(0, 1),
    help="A causal LM's share of the language scores.  [default: 0.5]",
)
@click.option(
    "--hypotheses",
    "max_hypotheses",
    type=click.IntRange(1),
    metavar="N",
    help="A causal LM scores at most N word sequences per lattice.  [default: 20]",
)
@options.device
@options.allow_lossy
def rescore(
    source: LatticeSource,
    output: Path,
    to: str | None,
    beam: float,
    allow_lossy: bool,
    **neural_options: float | str | None,
) -> None:
    """Score each lattice with --lm: an n-gram model, or a causal neural LM.

    A causal LM is a Hugging Face model directory or hub ID. It scores the paths within --beam, and
    no arc is removed.

    \b
    Examples:
      asrbridge lattice rescore utterance.lat --lm big.arpa.gz -o rescored.slf
      asrbridge lattice rescore rescored.slf --lm openai-community/gpt2 -o neural.slf
    """
    if not source.lm:
        raise click.UsageError("Missing option '--lm'.")
    source.neural_options = options.drop_unset(neural_options)
    write_lattices(source, output, to, allow_lossy, beam=beam)


@add_lattice_source
@command.command()
@click.option(
    "-o", "--output", type=options.PATH, help="SLF with p= fields.  [default: print a table]"
)
def posteriors(source: LatticeSource, output: Path | None) -> None:
    """Compute each arc's posterior. The table is `id start end word posterior`.

    \b
    Example:
      asrbridge lattice posteriors utterance.slf
    """
    import numpy as np

    from asrbridge.core.files import format_suffix
    from asrbridge.lattices import scores

    def add_posteriors(batch: LatticeBatch) -> LatticeBatch:
        values = np.concatenate([scores.posteriors(lattice) for lattice in batch])
        return replace(batch, arrays=replace(batch.arrays, posteriors=values))

    if output is None:
        batches = map(add_posteriors, source.read_batches(word_times=True))
        print_lines(format_posteriors(chain.from_iterable(batches)))
    elif format_suffix(output) in (".slf", ""):
        write_lattices(source, output, "slf", False, add_posteriors)
    else:
        raise InputError("only SLF stores posteriors: name a .slf file or a directory", output)


@add_lattice_source
@command.command()
@click.option("--reference", type=options.PATH, required=True, help="Any transcript.")
@click.option("-o", "--output", type=options.PATH, help="A transcript of the oracle paths.")
@options.to
@options.as_json
@options.allow_lossy
def oracle(
    source: LatticeSource,
    reference: Path,
    output: Path | None,
    to: str | None,
    as_json: bool,
    allow_lossy: bool,
) -> None:
    """Compute the oracle word error rate: the lowest over all paths.

    \b
    Example:
      asrbridge lattice oracle exp/tri/decode --reference data/test/text
    """
    from asrbridge.formats.transcript.files import read_keyed_transcript
    from asrbridge.lattices.oracle import OracleScore

    source.check_output(output, reference)
    score = OracleScore(read_keyed_transcript(reference, encoding=source.options["encoding"]))

    def find_oracle_texts(batch: LatticeBatch) -> list[str]:
        return [" ".join(word.text for word in score.add(lattice)) for lattice in batch]

    if output:
        write_transcript(source, output, to, allow_lossy, score.add, find_oracle_texts)
    else:
        for lattice in source.read_lattices(word_times=False):
            score.add(lattice)
    if not score.lattices:
        raise InputError(
            f"has none of the lattices' ids, such as {format_truncated_list(score.unscored, 3)}",
            reference,
        )
    if score.unscored:
        _log.warning(
            "not scored, as they have no reference: %s", format_truncated_list(score.unscored)
        )
    results = {name: getattr(score, name) for name in ("wer", "errors", "words", "lattices")}
    summary = "Oracle WER {wer:.2f}% ({errors} errors in {words} words, {lattices} lattices)"
    click.echo(json.dumps(results, indent=2) if as_json else summary.format(**results))


@add_lattice_source
@command.command()
@click.option(
    "-o", "--output", type=options.PATH, required=True, help="A .svg, .png, .pdf or .dot."
)
@click.option("--id", "name", help="The lattice to draw.  [default: the first]")
@_beam
def draw(source: LatticeSource, output: Path, name: str | None, beam: float) -> None:
    """Draw a lattice's likely words along a time axis, or its graph for Graphviz.

    \b
    Example:
      asrbridge lattice draw utterance.slf -o utterance.svg
    """
    from asrbridge.formats.lattice import plot
    from asrbridge.lattices import paths, scores

    source.check_output(output)
    matches = (
        lattice for lattice in source.read_lattices(word_times=True) if name in (None, lattice.id)
    )
    if (lattice := next(matches, None)) is None:
        raise InputError(f"contains no lattice{f' with id {name}' if name else ''}", source.path)
    lattice = scores.prune(lattice, beam=beam)
    plot.plot_lattice(paths.best_path(lattice), scores.posteriors(lattice), output)
