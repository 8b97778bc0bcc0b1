"""The input of every `lattice` command: lattices that are weighted and optionally rescored."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asrbridge.cli import format_options, options
from asrbridge.cli.options import FiniteFloat
from asrbridge.core.errors import InputError, format_truncated_list

if TYPE_CHECKING:
    from asrbridge.core.lattice import Lattice
    from asrbridge.core.lattice_batch import LatticeBatch
    from asrbridge.core.ngram import NgramModel
    from asrbridge.formats.format import Format

_log = logging.getLogger(__name__)


_WEIGHTS = {
    "acoustic_scale": (FiniteFloat(0), "Multiplies acoustic scores.  [default: the file's, or 1]"),
    "lm_scale": (FiniteFloat(0), "Multiplies language scores.  [default: the file's, or 1]"),
    "word_penalty": (FiniteFloat(), "Added to the log score of each word."),
    "silence_penalty": (FiniteFloat(), "Added for each silence."),
    "filler_penalty": (FiniteFloat(), "Added for each filler."),
    "posterior_scale": (
        FiniteFloat(0, min_open=True),
        "For posteriors and beams.  [default: 1/lm-scale]",
    ),
}
_READER_OPTIONS = ("encoding", "words", "model", "lang", "frame_shift")
_INPUT_PARAMETERS = [
    click.argument("path", metavar="IN", type=options.PATH),
    click.option(
        "--from", "format_name", metavar="FORMAT", help="IN's format.  [default: by content]"
    ),
    click.option(
        "--lm",
        metavar="LM",
        help="An n-gram model replaces the language scores. A causal LM is interpolated with them.",
    ),
    click.option(
        "--old-lm",
        metavar="LM",
        help="The model that produced a Kaldi lattice: only its scores are replaced.",
    ),
    *(
        click.option(f"--{name.replace('_', '-')}", type=value_type, help=help_text)
        for name, (value_type, help_text) in _WEIGHTS.items()
    ),
    format_options.words,
    format_options.model,
    format_options.lang,
    click.option(
        "--frame-shift",
        type=FiniteFloat(1e-4, 1),
        metavar="SECONDS",
        help="Lattices: the frame shift of Kaldi and Sphinx.  [default: 0.01]",
    ),
    options.encoding,
]


@dataclass
class LatticeSource:
    path: Path
    format_name: str | None
    lm: str | None
    old_lm: str | None
    weights: dict[str, float]
    options: dict[str, Any]
    neural_options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of `prepare_neural_rescorer`."""

    @cached_property
    def format(self) -> Format:
        from asrbridge.formats import registry

        name = self.format_name
        return (
            registry.get_format(name, "lattice")
            if name
            else registry.detect_format(self.path, "lattice")
        )

    def check_output(self, output: Path | None, *other_inputs: Path) -> None:
        """Raise `InputError` if `output` is one of the inputs."""
        from asrbridge.core.protection import check_distinct_paths
        from asrbridge.recipes.lattice_io import add_source_symbol_table

        if output:
            check_distinct_paths([self.lm, self.old_lm, *other_inputs], [output])
            self.options = add_source_symbol_table(self.path, self.format, output, self.options)

    def read_lattices(self, *, word_times: bool, beam: float = 10.0) -> Iterator[Lattice]:
        """Stream the weighted lattices. With an `lm`, rescore them within `beam`."""
        return chain.from_iterable(self.read_batches(word_times=word_times, beam=beam))

    def read_batches(self, *, word_times: bool, beam: float = 10.0) -> Iterator[LatticeBatch]:
        """Stream the lattices of `read_lattices` in batches."""
        from asrbridge.core.lattice_batch import LatticeBatch

        batches = self._read_weighted(word_times)
        if not self.lm:
            return self._warn_if_no_lm_scores(batches)
        from asrbridge.wrappers.huggingface import is_model_source

        if is_model_source(self.lm):
            lattices = self._rescore_with_neural_lm(self.lm, chain.from_iterable(batches), beam)
        elif self.neural_options:
            raise click.UsageError(
                f"--neural-weight, --hypotheses and --device need a causal LM, got --lm {self.lm}"
            )
        else:
            lattices = self._rescore_lattices(chain.from_iterable(batches), beam)
        return map(LatticeBatch.from_lattice, lattices)

    def _read_weighted(self, word_times: bool) -> Iterator[LatticeBatch]:
        from asrbridge.recipes.lattice_io import read_lattice_batches

        for batch in read_lattice_batches(
            self.path, self.format, word_times=word_times, **self.options
        ):
            weights = replace(batch.arrays.weights, **self.weights)
            yield replace(batch, arrays=replace(batch.arrays, weights=weights))

    def _warn_if_no_lm_scores(self, batches: Iterator[LatticeBatch]) -> Iterator[LatticeBatch]:
        for index, batch in enumerate(batches):
            if index == 0 and batch.arrays.acoustic.any() and not batch.arrays.language.any():
                _log.warning("%s has no language scores; add them with --lm", self.path)
            yield batch

    def _rescore_with_neural_lm(
        self, lm: str, lattices: Iterator[Lattice], beam: float
    ) -> Iterator[Lattice]:
        from asrbridge.recipes.resources.neural_lm import prepare_neural_rescorer

        if self.old_lm:
            raise click.UsageError(f"--old-lm needs an n-gram model, got --lm {lm}")
        rescorer = prepare_neural_rescorer(lm, beam=beam, **self.neural_options)
        for batch in batched(lattices, rescorer.batch_size, strict=False):
            yield from rescorer.rescore_lattices(batch)

    def _rescore_lattices(self, lattices: Iterator[Lattice], beam: float) -> Iterator[Lattice]:
        from asrbridge.core.lattice import WordKind, classify_word
        from asrbridge.lattices.decoder import rescore

        lm, old_lm = self._load_lm(self.lm), self._load_lm(self.old_lm)
        assert lm is not None
        oov_words: dict[str, None] = {}
        vocabulary: set[str] = set()
        for lattice in lattices:
            spoken_words = [
                word for word in lattice.words if classify_word(word) == WordKind.SPOKEN
            ]
            vocabulary.update(spoken_words)
            oov_words |= dict.fromkeys(word for word in spoken_words if word not in lm)
            if len(vocabulary) >= 5 and len(oov_words) > 0.8 * len(vocabulary):
                message = (
                    f"lacks the lattice's words, such as {format_truncated_list(oov_words, 4)}"
                )
                raise InputError(f"{message}; check their case, and --words", self.lm)
            yield rescore(lattice, lm, beam=beam, old_lm=old_lm)
        if oov_words:
            _log.warning(
                "scored as unknown, since %s lacks them: %s",
                self.lm,
                format_truncated_list(oov_words),
            )

    def _load_lm(self, name: str | None) -> NgramModel | None:
        from asrbridge.wrappers.lm_client import load_lm

        # The generator costs another pass over the input, but only an LM server consumes it.
        words = (word for batch in self._read_weighted(False) for word in batch.arrays.words)
        return load_lm(name, words, encoding=self.options["encoding"]) if name else None


def add_lattice_source(command: click.Command) -> click.Command:
    """Add the input parameters to `command`, whose callback gets them as one `LatticeSource`."""
    function: Callable[..., None] = command.callback  # type: ignore[assignment]

    @wraps(function)
    def callback(
        path: Path, format_name: str | None, lm: str | None, old_lm: str | None, **arguments: Any
    ) -> None:
        if old_lm and not lm:
            raise click.UsageError("--old-lm needs --lm")
        weights, reader_options = (
            options.drop_unset({name: arguments.pop(name) for name in names})
            for names in (_WEIGHTS, _READER_OPTIONS)
        )
        function(LatticeSource(path, format_name, lm, old_lm, weights, reader_options), **arguments)

    command.callback = callback
    for add_parameter in _INPUT_PARAMETERS:
        add_parameter(command)
    return command
