"""`asrbridge features`."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import asrbridge
from asrbridge.cli import options
from asrbridge.cli.messages import format_message
from asrbridge.core.errors import InputError

if TYPE_CHECKING:
    from asrbridge.core.corpus import Corpus
    from asrbridge.core.features import Features
    from asrbridge.core.frontend import FrontEnd
    from asrbridge.core.transcript import Segment

_log = logging.getLogger(__name__)
_NATIVE_TOOLKITS = {"sphinx-mfc": "sphinx", "htk-features": "htk"}


@click.command("features")
@options.inputs
@click.option(
    "--output",
    "-o",
    required=True,
    type=options.PATH,
    help="An .ark, .scp, .npz, .mfc, .htk or .npy file, or a directory.",
)
@click.option(
    "--to", "output_format", metavar="FORMAT", help="The output's format.  [default: by suffix]"
)
@click.option(
    "--config", "-C", type=options.PATH, help="A feat.params, an HTK config or a Kaldi conf."
)
@click.option("--model", type=options.PATH, help="An acoustic model, whose input to compute.")
@click.option(
    "--toolkit",
    type=click.Choice(["sphinx", "htk", "kaldi"], case_sensitive=False),
    help="The toolkit whose defaults to use.  [default: that of --config, or of the output]",
)
@click.option(
    "--kind",
    type=click.Choice(["mfcc", "fbank", "plp"], case_sensitive=False),
    help="The type of features.  [default: as the config says, or mfcc]",
)
@click.option(
    "--full/--static",
    default=None,
    help="With or without the mean removal, deltas and LDA that the settings name.  "
    "[default: --static for a feat.params, as in sphinx_fe]",
)
@click.option(
    "--sample-rate",
    type=click.IntRange(min=1000),
    help="The analysis sample rate. Audio is resampled to it.",
)
@click.option(
    "--dither", type=options.FiniteFloat(min=0), help="The amount of seeded noise; 0 for none."
)
@click.option("--warp", type=float, help="A VTLN warp factor.")
@click.option(
    "--cmn",
    "mean_normalisation",
    type=click.Choice(["none", "utterance", "speaker"]),
    help="Subtract this mean.",
)
@click.option(
    "--cvn",
    "variance_normalisation",
    is_flag=True,
    default=None,
    help="Normalise the variance too.",
)
@click.option("--deltas", type=click.IntRange(0, 3), help="Append this many orders of deltas.")
@click.option(
    "--splice",
    type=click.IntRange(min=0),
    nargs=2,
    metavar="LEFT RIGHT",
    help="Splice this many context frames to each frame.",
)
@click.option(
    "--transform",
    "--lda",
    "transforms",
    type=options.PATH,
    multiple=True,
    help="An LDA matrix, or a table of fMLLR transforms. Repeat to chain them.",
)
@click.option(
    "--tool",
    is_flag=True,
    help="Use the toolkit's own program: compute-mfcc-feats and the like, sphinx_fe or HCopy.",
)
@click.option("--compress", is_flag=True, help="Store values in 8 bits (Kaldi) or 16 (HTK).")
@options.jobs
@options.channel
@options.encoding
@options.allow_pipes
def command(
    inputs: tuple[Path, ...],
    output: Path,
    output_format: str | None,
    transforms: tuple[Path, ...],
    tool: bool,
    compress: bool,
    jobs: int | None,
    channel: str | None,
    encoding: str,
    allow_pipes: bool,
    **arguments: Any,
) -> None:
    """Compute MFCC, filterbank or PLP features as Sphinx, HTK or Kaldi does.

    INPUT is an audio file, a directory of them, or a Kaldi data directory.

    \b
    Examples:
      asrbridge features data/train -o feats.scp --config conf/mfcc.conf
      asrbridge features talk.mp3 -o talk.npy --kind fbank
      asrbridge features wav/ -o mfc/ --config hcopy.cfg
      asrbridge features data/test -o input.ark --model exp/tri2b
    """
    from asrbridge.formats import registry
    from asrbridge.recipes.features.front_end import read_feature_transform

    corpus = asrbridge.read_corpus(
        inputs, encoding=encoding, channel=channel, allow_pipes=allow_pipes
    )
    requested_format = _get_requested_format(output, output_format)
    front_end = _build_front_end(corpus, requested_format, encoding, allow_pipes, **arguments)
    name = _choose_output_format(requested_format, output_format, front_end)
    counter = _ProgressCounter()
    feature_stream = asrbridge.compute_features(
        corpus,
        front_end,
        transforms=[read_feature_transform(path, encoding=encoding) for path in transforms],
        use_tool=tool,
        jobs=jobs or os.cpu_count() or 1,
        allow_pipes=allow_pipes,
        on_failure=counter.record_failure,
    )
    registry.write(
        counter.count_features(feature_stream, len(corpus.segments)),
        output,
        "features",
        name,
        compress=compress,
        as_directory=not output.suffix,
    )
    _log.info("%s: %s as %s", output, counter, registry.get_format(name).description)
    if counter.n_failed:
        sys.exit(1)


def _get_requested_format(output: Path, name: str | None) -> str | None:
    """Return None for a directory, which gets the toolkit's native format."""
    from asrbridge.formats import registry

    return (
        registry.get_output_format(output, "features", name).name if name or output.suffix else None
    )


def _choose_output_format(
    requested_format: str | None, explicit_format: str | None, front_end: FrontEnd
) -> str:
    if front_end.toolkit == "htk" and requested_format == "sphinx-mfc" and not explicit_format:
        return "htk-features"  # HTK feature files also use the .mfc suffix.
    return (
        requested_format
        or {"sphinx": "sphinx-mfc", "htk": "htk-features", "kaldi": "npy"}[front_end.toolkit]
    )


def _build_front_end(
    corpus: Corpus,
    output_format: str | None,
    encoding: str,
    allow_pipes: bool,
    *,
    config: Path | None,
    model: Path | None,
    toolkit: str | None,
    kind: str | None,
    full: bool | None,
    **overrides: Any,
) -> FrontEnd:
    from asrbridge.recipes.features.front_end import (
        find_first_sample_rate,
        load_front_end,
        override_front_end,
    )

    if model and (config or toolkit or kind):
        raise click.UsageError("--model cannot be combined with --config, --toolkit or --kind")
    if model:
        acoustic_model = asrbridge.read_model(model, encoding=encoding)
        for assumption in acoustic_model.assumptions:
            _log.warning("%s", assumption)
        front_end = acoustic_model.front_end
    else:
        toolkit = toolkit or (None if config else _NATIVE_TOOLKITS.get(output_format or ""))
        rate = overrides["sample_rate"] or find_first_sample_rate(corpus, allow_pipes)
        front_end = load_front_end(config, toolkit, kind=kind, audio_rate=rate, encoding=encoding)
    if full is False or (full is None and not model and front_end.toolkit == "sphinx"):
        front_end = front_end.get_static_front_end()
    if overrides["variance_normalisation"] and front_end.mean_normalisation == "none":
        overrides["mean_normalisation"] = overrides["mean_normalisation"] or "utterance"
    return override_front_end(front_end, **overrides)


class _ProgressCounter:
    def __init__(self) -> None:
        self.n_done = self.n_failed = self.n_frames = self.dimension = 0

    def __str__(self) -> str:
        done = f"{self.n_done:,} utterance{'s' * (self.n_done != 1)}"
        failed = f" ({self.n_failed:,} failed)" if self.n_failed else ""
        return f"{done}{failed}, {self.n_frames:,} frames of {self.dimension} values,"

    def record_failure(self, segment: Segment, error: InputError) -> None:
        self.n_failed += 1
        click.echo(f"Error: {segment.id}: {format_message(error)}", err=True)

    def count_features(self, feature_stream: Iterable[Features], total: int) -> Iterator[Features]:
        hidden = total == 1 or not sys.stderr.isatty()
        with click.progressbar(feature_stream, total, file=sys.stderr, hidden=hidden) as progress:
            for features in progress:
                self.n_done, self.n_frames = self.n_done + 1, self.n_frames + len(features.values)
                self.dimension = features.values.shape[1]
                yield features
        if not self.n_done:
            raise InputError("no features were computed")
