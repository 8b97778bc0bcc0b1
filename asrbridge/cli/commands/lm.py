"""`asrbridge lm`: n-gram language models."""

import functools
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import asrbridge
from asrbridge.cli import options

_log = logging.getLogger(__name__)

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([MG])i?B?", re.IGNORECASE)
_SUSPICIOUS_OOV_RATE = 30


def _create_list_parser(number_type: Callable[[str], Any]) -> Callable[..., list[Any] | None]:
    def parse_list(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        try:
            return (
                None if text is None else [number_type(x) for x in text.replace(",", " ").split()]
            )
        except ValueError as error:
            raise click.BadParameter(f"expected comma-separated numbers, got {text!r}") from error

    return parse_list


def _parse_size(context: click.Context, parameter: click.Parameter, text: str) -> int:
    size = _SIZE.fullmatch(text)
    if not size or not float(size[1]):
        raise click.BadParameter(f"expected a size such as 500M or 4G, got {text!r}")
    return max(int(float(size[1]) * (1 << (20 if size[2] in "Mm" else 30))), 1 << 20)


_texts = click.argument("texts", metavar="TEXT...", nargs=-1, required=True, type=options.PATH)
_output = click.option(
    "--output",
    "-o",
    required=True,
    type=options.PATH,
    help="ARPA, unless it ends in .npz (memory-mapped), .lm.bin or .dmp (Sphinx), .binary "
    "(KenLM) or .fst.",
)


def _add_language_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --normalize and --language, passed as `language`: None disables normalization."""

    @click.option(
        "--normalize",
        is_flag=True,
        help="The text is raw: split sentences, spell out numbers, drop case and punctuation.",
    )
    @click.option(
        "--language",
        metavar="XX",
        help="Normalise it as en, fr, ro or by a .toml file.  [default: en]",
    )
    @functools.wraps(function)
    def run_with_language(normalize: bool, language: str | None, **arguments: Any) -> None:
        function(language=language or ("en" if normalize else None), **arguments)

    return run_with_language


_development_text = click.option(
    "--dev", type=options.PATH, help="Fit the weights to this in-domain development text."
)


@click.group("lm")
def command() -> None:
    """Build, mix, prune, evaluate and serve n-gram language models.

    \b
    Example:
      asrbridge lm build news.txt -o news.arpa --order 4
      asrbridge lm ppl news.arpa test.txt
    """


@command.command()
@_texts
@_output
@click.option("--order", type=click.IntRange(min=1), default=3, show_default=True)
@click.option(
    "--cutoffs",
    metavar="N,N,...",
    callback=_create_list_parser(int),
    help="For each order, drop n-grams seen at most this often: 0,0,1.",
)
@click.option(
    "--vocab", type=options.PATH, help="A word list or dictionary. Other words become <unk>."
)
@click.option(
    "--memory",
    metavar="SIZE",
    default="2G",
    show_default=True,
    callback=_parse_size,
    help="Counting spills to TMPDIR past this size.",
)
@_add_language_options
@options.encoding
def build(
    texts: tuple[Path, ...],
    output: Path,
    cutoffs: list[int] | None,
    vocab: Path | None,
    **arguments: Any,
) -> None:
    """Estimate a modified Kneser-Ney model from text with a sentence on each line.

    \b
    Example:
      asrbridge lm build novels.txt.xz -o novels.arpa.gz --order 4 --normalize
    """
    model = asrbridge.build_lm(
        texts, vocabulary=vocab, cutoffs=cutoffs or (), quiet=False, **arguments
    )
    _save_model(model, output)


@command.command()
@click.argument("lm")
@_texts
@_add_language_options
@options.encoding
@options.as_json
def ppl(
    lm: str, texts: tuple[Path, ...], language: str | None, encoding: str, as_json: bool
) -> None:
    """Measure perplexity and the rate of unknown words. LM is a file or a server's address.

    Perplexity is over the known words and the sentence ends. The OOV rate is in percent.

    \b
    Example:
      asrbridge lm ppl news.arpa test.txt --json
    """
    from asrbridge.core.ngram import LN_10

    result = asrbridge.compute_perplexity(lm, texts, language=language, encoding=encoding)
    if result.oov_rate > _SUSPICIOUS_OOV_RATE:
        _log.warning("many words are unknown: do text and model differ in case or punctuation?")
    if as_json:
        names = ("perplexity", "perplexity_with_oovs", "oov_rate", "oovs", "words", "sentences")
        results = {name: getattr(result, name) for name in names}
        click.echo(json.dumps(results | {"log10_prob": result.log_prob / LN_10}))
        return
    click.echo(f"Perplexity {result.perplexity:.2f}, without the unknown words")
    click.echo(
        f"OOV rate {result.oov_rate:.2f}%: {result.oovs:,} of {result.words:,} words"
        f" in {result.sentences:,} sentences"
    )


@command.command()
@click.argument("lms", metavar="LM...", nargs=-1, required=True, type=options.PATH)
@_output
@click.option(
    "--weights", metavar="W,W,...", callback=_create_list_parser(float), help="[default: equal]"
)
@_development_text
@_add_language_options
@options.encoding
@options.as_json
def mix(
    lms: tuple[Path, ...],
    output: Path,
    weights: list[float] | None,
    dev: Path | None,
    language: str | None,
    encoding: str,
    as_json: bool,
) -> None:
    """Interpolate models into one back-off model. Orders and vocabularies may differ.

    \b
    Example:
      asrbridge lm mix general.lm.bin domain.arpa --dev dev.txt -o mixed.arpa
    """
    from asrbridge.ngram import mixing
    from asrbridge.recipes.resources.lm_files import read_sentences

    if dev and weights:
        raise click.UsageError("give --weights or --dev, not both")
    weights = mixing.normalize_weights(weights, len(lms)).tolist()
    text = read_sentences([dev], language=language, encoding=encoding) if dev else None
    models = [asrbridge.read_lm(path, encoding=encoding) for path in lms]
    if text:
        weights = mixing.fit_weights(models, text)
    _save_model(asrbridge.mix_lms(models, weights), output)
    lines = (f"{weight:.4f}\t{path}" for weight, path in zip(weights or (), lms, strict=True))
    click.echo(json.dumps({"weights": weights}) if as_json else "\n".join(lines))


@command.command()
@click.argument("lm", type=options.PATH)
@_output
@click.option(
    "--threshold",
    type=options.FiniteFloat(min=0),
    help="Drop n-grams that lower perplexity by a smaller fraction.  [default: 1e-8]",
)
@click.option("--size", type=click.IntRange(min=1), help="Keep at most this many n-grams.")
@options.encoding
def prune(lm: Path, output: Path, threshold: float | None, size: int | None, encoding: str) -> None:
    """Make a model smaller by dropping the n-grams that change it least (relative entropy).

    \b
    Example:
      asrbridge lm prune news.arpa --size 2000000 -o small.arpa
    """
    _save_model(asrbridge.prune_lm(lm, threshold, size=size, encoding=encoding), output)


@command.command()
@_texts
@click.option("--output", "-o", type=options.PATH, help="[default: standard output]")
@click.option("--size", type=click.IntRange(min=1), default=65_000, show_default=True)
@_development_text
@_add_language_options
@options.encoding
def vocab(
    texts: tuple[Path, ...],
    output: Path | None,
    size: int,
    dev: Path | None,
    language: str | None,
    encoding: str,
) -> None:
    """List the most probable words of a mixture of the texts' unigram models, best first.

    \b
    Example:
      asrbridge lm vocab news.txt web.txt --dev dev.txt --size 20000 -o words.txt
    """
    from asrbridge.core.array_store import open_spilling_store
    from asrbridge.core.files import write_lines
    from asrbridge.ngram.vocabulary import choose_vocabulary
    from asrbridge.recipes.resources.lm_files import read_sentences

    with open_spilling_store(1 << 26) as store:
        corpora = [
            read_sentences([path], language=language, encoding=encoding, array_store=store)
            for path in filter(None, [*texts, dev])
        ]
    selection = choose_vocabulary(corpora[: len(texts)], size, corpora[-1] if dev else None)
    if output:
        write_lines(output, selection.words)
    else:
        click.echo("\n".join(selection.words))
    for weight, path in zip(selection.weights, texts, strict=True):
        _log.info(f"{weight:.4f}\t{path}")
    if selection.oov_rate is not None:
        _log.info(
            f"{len(selection.words):,} words leave {selection.oov_rate:.2f}% of {dev} unknown."
        )


@command.command()
@click.argument("lm", type=options.PATH)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=7411,
    show_default=True,
    help="0 selects a free port.",
)
@options.encoding
def serve(lm: Path, port: int, encoding: str) -> None:
    """Keep a model in memory for other commands on this machine, and print its address.

    \b
    Example:
      asrbridge lm serve big.arpa.gz &
      asrbridge transcribe talk.wav -o run --rescore-lm http://127.0.0.1:7411
    """
    from asrbridge.recipes.lm_server import LmServer

    with LmServer(asrbridge.read_lm(lm, encoding=encoding), port) as server:
        click.echo(server.url)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _save_model(model: asrbridge.NgramModel, output: Path) -> None:
    from asrbridge.recipes.resources.lm_files import write_lm

    write_lm(model, output)
    counts = ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(model.counts, 1))
    _log.info(f"Wrote {output}: {counts}.")
