"""`asrbridge lexicon`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures
from asrbridge.cli.commands.lexicon.phone_mapping import map_phones
from asrbridge.core.errors import InputError

if TYPE_CHECKING:
    from asrbridge.recipes.lexicon.pipeline import LexiconConfig, LexiconResult

_WEIGHTED_FORMATS = ("tsv", "kaldi-lexiconp", "htk-dict", "mfa", "kaldi-dict")
_corpus_options = options.combine_parameters(
    click.option("--output", "-o", required=True, type=options.PATH, help="The new dictionary."),
    click.option("--to", metavar="FORMAT", help="Its format.  [default: by suffix]"),
    click.option(
        "--transcript",
        type=options.PATH,
        help="The transcript.  [default: the data directory's text, or files beside the audio]",
    ),
    options.model,
    options.dictionary,
    options.g2p,
    options.channel,
    options.jobs,
    options.cluster,
    options.encoding,
    options.allow_pipes,
)
_filtering_options = options.combine_parameters(
    click.option(
        "--method",
        type=click.Choice(["likelihood", "decoding"]),
        default="likelihood",
        show_default=True,
        help="Weigh priors and forced-alignment scores, or decode repeatedly as in the paper.",
    ),
    click.option(
        "--report", type=options.PATH, help="Write the decision on each variant to this TSV file."
    ),
    click.option("--lm", type=options.PATH, help="The language model.  [default: US English]"),
    click.option("--work", type=options.PATH, help="Save the steps in this directory, to resume."),
)


@click.group("lexicon")
def command() -> None:
    """Learn, filter, weight and check pronunciations.

    \b
    Examples:
      asrbridge lexicon learn data/train names.txt -o names.dic
      asrbridge transcribe data/test --words names.dic -o run
    """


command.add_command(map_phones)


@command.command("learn")
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("words", type=options.PATH)
@click.option(
    "--nbest",
    type=click.IntRange(1, 100),
    help="Initial G2P variants.  [default: 20, or 3 with --no-filter or --method decoding]",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    default=5,
    help="Maximum rounds of --method decoding.  [default: 5]",
)
@click.option("--no-filter", is_flag=True, help="Keep every predicted and decoded variant.")
@_filtering_options
@_corpus_options
def learn(
    words: Path, nbest: int | None, rounds: int, no_filter: bool, method: str, **arguments: Any
) -> None:
    """Learn the pronunciations of WORDS from transcribed speech.

    WORDS has a word or name per line, with or without phones. The corpus is aligned, each word's
    phones are decoded, and the variants are filtered as by `lexicon filter`.

    \b
    Example:
      asrbridge lexicon learn data/train names.txt -o names.dic --report names.tsv
    """
    if no_filter and arguments["report"]:
        raise click.UsageError("with --no-filter there is nothing to --report")
    _revise_dictionary(
        lambda corpus, config: asrbridge.learn_pronunciations(
            corpus, words, config, nbest=nbest, rounds=rounds, filtered=not no_filter, method=method
        ),
        words,
        **arguments,
    )


@command.command("filter")
@click.argument("paths", metavar="[INPUT] DICT", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--mass",
    type=options.FiniteFloat(0, 1, min_open=True),
    help="The probability mass to keep for a word with no audio.  [default: 0.9]",
)
@click.option(
    "--with",
    "other_g2p",
    metavar="MODEL",
    multiple=True,
    help="A G2P model to compare the variants with. Repeatable.",
)
@_filtering_options
@_corpus_options
@options.allow_lossy
def filter_variants(
    paths: tuple[Path, ...],
    method: str,
    mass: float | None,
    other_g2p: tuple[str],
    **arguments: Any,
) -> None:
    """Drop the variants in DICT that do not help recognition, and weight the rest.

    DICT may come from any G2P tool, with probabilities or best first, and --dict supplies the other
    words. INPUT is transcribed speech. Words that it lacks, or all words if it is omitted, are
    filtered by probability mass, homophones and --with. No word loses its last pronunciation.

    \b
    Examples:
      asrbridge lexicon filter data/train guesses.dic -o kept.tsv --report variants.tsv
      asrbridge lexicon filter guesses.dic -o kept.dic
    """
    from tempfile import TemporaryDirectory

    from asrbridge.recipes.resources.g2p import round_probabilities

    if len(paths) > 2:
        raise click.UsageError(f"expected DICT or INPUT DICT, got {len(paths)} paths")
    source, variants = paths[0] if len(paths) == 2 else None, paths[-1]
    if source is None and (arguments["transcript"] or arguments["channel"]):
        raise click.UsageError("--transcript and --channel need INPUT before DICT")
    if source and not arguments["allow_lossy"]:  # Raise any LossError before decoding.
        lexicon = asrbridge.read_lexicon(variants, encoding=arguments["encoding"])
        format_name = _get_output_format(arguments["output"], arguments["to"])
        if method == "likelihood":  # It replaces the probabilities, so they cannot be lost.
            lexicon = round_probabilities(lexicon, keep_probabilities=False)
        with TemporaryDirectory() as directory:
            asrbridge.write_file(lexicon, Path(directory, "variants"), format_name)
    mass_option = {} if mass is None else {"mass": mass}
    _revise_dictionary(
        lambda corpus, config: asrbridge.filter_lexicon(
            corpus, variants, config, method=method, other_g2p=other_g2p, **mass_option
        ),
        variants,
        source=source,
        **arguments,
    )


@command.command("probabilities")
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.option("--smoothing", type=float, default=1.0, help="Added to each count.  [default: 1]")
@_corpus_options
@options.allow_lossy
def probabilities(smoothing: float, **arguments: Any) -> None:
    """Estimate pronunciation probabilities from variant counts in transcribed speech.

    `transcribe --dict` applies the probabilities from pass 3 on.

    \b
    Example:
      asrbridge lexicon probabilities data/train -o lexiconp.txt
    """
    from asrbridge.recipes.lexicon.pipeline import estimate_probabilities

    output = arguments["output"]
    name = _get_output_format(output, arguments.pop("to"))
    if name == "sphinx-dict":
        raise InputError("a Sphinx dictionary holds no probabilities; name it .txt or .tsv", output)
    to = "kaldi-lexiconp" if name == "kaldi-lexicon" else name
    _revise_dictionary(
        lambda corpus, config: estimate_probabilities(corpus, config, smoothing=smoothing),
        None,
        to=to,
        **arguments,
    )


@command.command("check")
@click.argument("dictionary", metavar="DICT", type=options.PATH)
@click.option("--model", type=options.PATH, help="An acoustic model that must have every phone.")
@click.option("--phones", type=options.PATH, help="Or a list of the phones allowed.")
@click.option("--lm", type=options.PATH, help="A language model whose words it must have.")
@click.option(
    "--transcript",
    type=options.PATH,
    help="A transcript or data directory whose words it must have.",
)
@options.as_json
@options.encoding
def check(
    dictionary: Path, lm: Path | None, transcript: Path | None, as_json: bool, **arguments: Any
) -> None:
    """List a dictionary's problems. The exit status is 1 if there are any.

    \b
    Example:
      asrbridge lexicon check lexicon.txt --model exp/tri3 --transcript data/train
    """
    import json

    from asrbridge.recipes.inspect.dictionary import read_allowed_phones
    from asrbridge.recipes.lexicon.validation import check_dictionary

    phones = read_allowed_phones(dictionary, arguments)
    report = check_dictionary(dictionary, phones, lm, transcript, encoding=arguments["encoding"])
    if as_json:
        click.echo(
            json.dumps({**report.properties, "problems": report.problems, "cases": report.cases})
        )
    else:
        sizes = "{words:,} words, {pronunciations:,} pronunciations, {phones} phones"
        click.echo(
            "\n".join([sizes.format(**report.properties), *(report.problems or ["no problems"])])
        )
    if report.problems:
        raise click.exceptions.Exit(1)


def _get_output_format(output: Path, to: str | None) -> str:
    from asrbridge.formats import registry

    return registry.get_output_format(output, "dictionary", to).name


def _revise_dictionary(
    revise: Callable[[Any, LexiconConfig], LexiconResult],
    word_list: Path | None,
    *,
    source: Path | None,
    transcript: Path | None,
    channel: str | None,
    output: Path,
    to: str | None,
    report: Path | None = None,
    allow_lossy: bool = False,
    **arguments: Any,
) -> None:
    """Call `revise` with the corpus at `source`, or with None, and write its results."""
    from asrbridge.core.protection import check_distinct_paths
    from asrbridge.recipes.lexicon.variant_report import write_variant_report
    from asrbridge.recipes.references import find_sidecar_texts, with_text

    settings, to = (
        asrbridge.LexiconConfig(progress=True, **arguments),
        _get_output_format(output, to),
    )
    if report and report.resolve() == output.resolve():
        raise InputError("cannot be both the dictionary and the report", output)
    corpus, n_texts = None, 0
    if source:
        corpus = asrbridge.read_corpus(
            source, encoding=settings.encoding, channel=channel, allow_pipes=settings.allow_pipes
        )
        inputs = [
            source,
            *corpus.files,
            transcript,
            word_list,
            *find_sidecar_texts(corpus).values(),
        ]
        check_distinct_paths(inputs, [output, report])
        corpus = with_text(corpus, transcript, encoding=settings.encoding)
        if not (n_texts := sum(bool(segment.words) for segment in corpus.segments)):
            raise InputError("comes with no text; name it with --transcript", source)
    revision = revise(corpus, settings)
    n_done = max(n_texts - len(revision.failures), 0)
    if n_done or not source:
        weighted_lexicon = revision.weighted_lexicon if to in _WEIGHTED_FORMATS else None
        asrbridge.write_file(
            weighted_lexicon or revision.lexicon, output, to, allow_lossy=allow_lossy
        )
        if report:
            write_variant_report(revision.rows, report)
        _print_summary(revision)
    if source:
        exit_on_failures(n_done, revision.failures, output)


def _print_summary(revision: LexiconResult) -> None:
    for round_number, (n_decoded, n_dropped) in enumerate(revision.rounds, 1):
        click.echo(
            f"round {round_number}: utterances decoded {n_decoded}, variants dropped {n_dropped}"
        )
    reason_counts = Counter(row.reason for row in revision.rows if row.status == "dropped")
    for reason, count in reason_counts.most_common():
        click.echo(f"dropped {count:,}: {reason}")
    n_variants = sum(map(len, revision.lexicon.entries.values()))
    click.echo(f"{len(revision.lexicon):,} words, {n_variants:,} pronunciations")
