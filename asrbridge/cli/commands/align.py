"""`asrbridge align`."""

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import click

from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures
from asrbridge.core.errors import InputError

if TYPE_CHECKING:
    from asrbridge.recipes.align.result import AlignedCorpus

_MAX_LISTED_SPANS, _MAX_QUOTED_CHARS = 15, 70


@click.command("align")
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("text", required=False, type=options.PATH)
@click.option(
    "--output",
    "-o",
    required=True,
    type=options.PATH,
    help="A .TextGrid, .ctm, .mlf, .srt, .json or .html file, or a directory for one TextGrid per "
    "recording. With --to kaldi-data, a directory of training utterances.",
)
@options.to
@click.option("--phones", is_flag=True, help="Write phones instead of words. A TextGrid has both.")
@options.model
@options.dictionary
@click.option(
    "--guess/--no-guess",
    default=True,
    help="Predict the pronunciations of OOV words, and print them.  [default: guess]",
)
@options.g2p
@click.option(
    "--language",
    default="en",
    metavar="CODE",
    help="Reads numbers and abbreviations: en, fr, ro or a rules file.  [default: en]",
)
@click.option("--exact", is_flag=True, help="Trust the text, and give every word a time.")
@click.option(
    "--engine",
    type=click.Choice(["builtin", "kaldi"], case_sensitive=False),
    default="builtin",
    help="The alignment engine. kaldi implies --exact.  [default: builtin]",
)
@options.device
@options.embed_audio
@options.jobs
@options.cluster
@options.channel
@options.bandwidth
@options.encoding
@options.allow_pipes
def command(
    source: Path,
    text: Path | None,
    output: Path,
    to: str | None,
    phones: bool,
    embed_audio: bool,
    channel: str | None,
    **arguments: Any,
) -> None:
    """Force-align a transcript to get word and phone times.

    INPUT is an audio file, a directory of them or a Kaldi data directory. TEXT is a transcript in
    any format, or prose for a single recording. Without it, the data directory's text is used,
    or the .txt or .lab file beside each recording.

    The text may be of any length and need not be exact. Words that are not found get no time, and
    are listed at the end.

    \b
    Examples:
      asrbridge align story.wav story.txt -o story.TextGrid
      asrbridge align data/train -o phones.ctm --phones
      asrbridge align book.mp3 book.txt -o data/book --to kaldi-data
    """
    from asrbridge.formats.inputs import read_inputs
    from asrbridge.recipes.align.outputs import choose_output_format, write_alignment
    from asrbridge.recipes.align.pipeline import align
    from asrbridge.recipes.references import attach_sidecar_texts

    encoding = arguments["encoding"]
    corpus = read_inputs(
        [source], encoding=encoding, channel=channel, allow_pipes=arguments["allow_pipes"]
    )
    if text is None and all(
        s.words is None for s in attach_sidecar_texts(corpus, encoding=encoding).segments
    ):
        raise InputError("comes with no text; name a transcript after it", source)
    to = choose_output_format(output, to)
    if to == "textgrid" and output.suffix and len(corpus.recordings) > 1:
        raise InputError("a TextGrid holds one recording; name a directory for several", output)

    result = align(corpus, text, progress=True, **arguments)
    if result.segments:
        write_alignment(
            result,
            output,
            to,
            phones=phones,
            embed_audio=embed_audio,
            allow_pipes=arguments["allow_pipes"],
        )
        _print_summary(result)
    for word, variants in result.guessed.entries.items():
        click.echo("\n".join(f"{word}\t{' '.join(variant.phones)}" for variant in variants))
    exit_on_failures(len(result.segments), result.failures, output)


def _print_summary(result: AlignedCorpus) -> None:
    """Print the longest unaligned spans in order of time, and the totals."""
    spans = [(a.segment.id, span) for a in result.segments for span in a.spans]
    sizes = [len(s.text) / 15 + (s.end - s.start) * s.has_speech for _, s in spans]  # In seconds.
    for index in sorted(sorted(range(len(spans)), key=lambda i: -sizes[i])[:_MAX_LISTED_SPANS]):
        name, span = spans[index]
        description = "speech that is not in the text"
        if span.text:
            cause = "other speech in place of" if span.has_speech else "not spoken:"
            description = f'{cause} "{shorten(span.text, _MAX_QUOTED_CHARS)}"'
        click.echo(f"{name} {span.start:.2f}-{span.end:.2f} s: {description}", err=True)
    if (n_unlisted := len(spans) - _MAX_LISTED_SPANS) > 0:
        click.echo(f"and {n_unlisted:,} shorter spans; a .json or .html output lists all", err=True)
    is_aligned = [word.timed is not None for a in result.segments for word in a.words]
    seconds = sum(span.end - span.start for _, span in spans if span.has_speech)
    click.echo(
        f"aligned {sum(is_aligned):,} of {len(is_aligned):,} words; "
        f"{seconds:,.1f} s of speech matches no text",
        err=True,
    )
