"""Write an acoustic model as HVite's input files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Ints
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, create_text, write_lines
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.lexicon import SILENCE, Lexicon, Pronunciation
from asrbridge.core.model import AcousticModel, Position
from asrbridge.core.outputs import atomic_path
from asrbridge.core.phones import (
    POSITION_SUFFIXES,
    PhoneSymbols,
    map_lexicon_phones,
    sanitize_phone_name,
)
from asrbridge.core.topology import find_pause_phones
from asrbridge.core.tying import CAN_FOLLOW, ENDS_WORD, STARTS_WORD, depends_on_position
from asrbridge.formats.dictionary.pronunciations import iterate_pronunciations
from asrbridge.formats.htk import dictionary
from asrbridge.formats.htk.config import build_htk_options, get_nearest_htk_front_end
from asrbridge.formats.htk.mmf_writer import write_mmf, write_options
from asrbridge.formats.htk.names import escape_name
from asrbridge.formats.htk.parameter_kinds import get_nearest_kind
from asrbridge.formats.kaldi.lexicon import extract_probabilities
from asrbridge.formats.model.files import SPEAKER_INDEPENDENT_DIRECTORY
from asrbridge.formats.native import front_end as frontend_json

MAX_STREAMS = 4
FEATURE_INPUT_CONFIG = "config.features"
"""A second `-C` file, which makes HTK's programs read feature files instead of WAV."""

_Row = tuple[str, list[str], Ints]
"""A prefix of logical names, their suffixes, and their HMM IDs."""


def write_htk_model(
    model: AcousticModel,
    directory: PathLike,
    *,
    lexicon: Lexicon | None = None,
    binary: bool = False,
) -> list[str]:
    """Write the model directory. Return the losses: none, since HTK represents any model."""
    if len(model.streams) > MAX_STREAMS:
        raise InputError(f"HTK takes at most {MAX_STREAMS} streams, got {len(model.streams)}")
    model = _make_streams_contiguous(model)
    is_native = can_compute_features(model)
    kind = get_nearest_kind(model.front_end) if is_native else "USER"
    namer = _LogicalNamer(model)
    with atomic_path(directory) as staging_directory:
        physical_hmms = _write_hmm_list(namer.generate_rows(), staging_directory / "tiedlist")
        write_options(model, kind, staging_directory / "macros")
        write_mmf(model, kind, physical_hmms, staging_directory / "hmmdefs", binary=binary)
        settings = build_htk_options(model.front_end) if is_native else {"TARGETKIND": kind}
        lines = (f"{name} = {value}" for name, value in (settings | namer.settings).items())
        write_lines(staging_directory / "config", lines)
        write_lines(staging_directory / FEATURE_INPUT_CONFIG, ["SOURCEFORMAT = HTK"])
        if not is_native:
            frontend_json.write_front_end_json(
                model.front_end, staging_directory / frontend_json.FILE_NAME
            )
        if lexicon:
            if any(variant.silence for _, variant in iterate_pronunciations(lexicon)):
                extract_probabilities(lexicon, staging_directory)
            dictionary.write_htk_dictionary(
                namer.build_dictionary(lexicon), staging_directory / "dict", allow_lossy=True
            )
        if model.speaker_independent:
            write_htk_model(
                model.speaker_independent,
                staging_directory / SPEAKER_INDEPENDENT_DIRECTORY,
                binary=binary,
            )
    return []


def write_binary_htk_model(
    model: AcousticModel, directory: PathLike, *, lexicon: Lexicon | None = None
) -> list[str]:
    return write_htk_model(model, directory, lexicon=lexicon, binary=True)


def can_compute_features(model: AcousticModel) -> bool:
    """Return whether HTK's settings can express the model's front end exactly."""
    front_end, transform = replace(model.front_end, transform=()), model.front_end.transform
    return (
        front_end.toolkit == "htk"
        and get_nearest_htk_front_end(front_end) == front_end
        and all(len(row) == front_end.dimension for row in transform)  # HTK ignores an offset.
        and not (transform and front_end.drop_static_energy)
    )


def _make_streams_contiguous(model: AcousticModel) -> AcousticModel:
    """Move any column reordering into the front end, since HTK's streams are contiguous."""
    columns = np.concatenate([stream.dimensions for stream in model.streams])
    if columns.tolist() == list(range(model.front_end.dimension)):
        return model
    edges = np.cumsum([len(stream.dimensions) for stream in model.streams])[:-1]
    parts = zip(model.streams, np.split(np.arange(len(columns)), edges), strict=True)
    streams = tuple(replace(stream, dimensions=part) for stream, part in parts)
    return replace(model, streams=streams, front_end=_select_columns(model.front_end, columns))


def _select_columns(front_end: FrontEnd, columns: Ints) -> FrontEnd:
    matrix = np.array(front_end.transform or np.eye(front_end.dimension))[columns]
    return replace(front_end, transform=tuple(map(tuple, matrix.tolist())))


class _LogicalNamer:
    """Builds the simplest logical names that distinguish a model's contexts.

    HTK has no word positions, except for the word-boundary biphones of a word-internal set.
    Any other position dependence requires Kaldi-style position suffixes.
    """

    def __init__(self, model: AcousticModel) -> None:
        self._model, tying = model, model.tying
        self._pauses = [sanitize_phone_name(phone) for phone in find_pause_phones(model)]
        self._silence = sanitize_phone_name(model.silence)
        is_positional = depends_on_position(tying)
        self._uses_word_internal_contexts = bool(is_positional.any()) and self._is_word_internal()
        self._has_contexts = tying.hmms.shape[2] > 1
        names = []
        for phone, has_positions in zip(
            map(sanitize_phone_name, model.phones), is_positional, strict=True
        ):
            suffixes = (
                list(POSITION_SUFFIXES.values())
                if has_positions and not self._uses_word_internal_contexts
                else []
            )
            has_bare_name = not suffixes or phone == self._silence
            names += [phone + suffix for suffix in [""] * has_bare_name + suffixes]
        self._symbols = PhoneSymbols.from_symbols(names, self._silence)
        cross_word = "F" if self._uses_word_internal_contexts else "T"
        expansion = {"FORCECXTEXP": "T", "ALLOWXWRDEXP": cross_word}
        self.settings = expansion if self._has_contexts else {}

    def _is_word_internal(self) -> bool:
        tying = self._model.tying
        boundary_class = tying.contexts[
            Position.SINGLE, self._model.phones.index(self._model.silence)
        ]
        expected = np.repeat(tying.hmms[[Position.INTERNAL]], len(Position), axis=0)
        expected[STARTS_WORD] = expected[STARTS_WORD][:, :, [boundary_class]]
        expected[ENDS_WORD] = expected[ENDS_WORD][..., [boundary_class]]
        return bool((tying.contexts == tying.contexts[0]).all() and (expected == tying.hmms).all())

    def generate_rows(self) -> Iterator[_Row]:
        model, symbols, symbol_phones = (
            self._model,
            self._symbols.symbols,
            self._symbols.list_positions_and_phones(),
        )
        classes = np.array(
            [model.tying.contexts[position_and_phone] for position_and_phone in symbol_phones]
        )
        occurs_at = np.array([(self._symbols.table == n).any(axis=1) for n in range(len(symbols))])
        can_precede = occurs_at @ CAN_FOLLOW @ occurs_at.T
        boundary_class = classes[symbols.index(self._silence)]
        if model.monophones is not None:
            yield "", list(self._symbols.phones), model.monophones
        for center, (symbol, (position, phone)) in enumerate(
            zip(symbols, symbol_phones, strict=True)
        ):
            table = model.tying.hmms[
                Position.INTERNAL if self._uses_word_internal_contexts else position, phone
            ]
            if model.monophones is None or symbol not in self._symbols.phones:
                yield "", [symbol], table[boundary_class, [boundary_class]]
            is_fixed_silence = (
                symbol in (self._silence, *self._pauses) and (table == table[0, 0]).all()
            )
            if not self._has_contexts or is_fixed_silence:
                continue
            lefts = self._format_contexts(can_precede[:, center], classes, boundary_class, "{}-")
            rights = self._format_contexts(can_precede[center], classes, boundary_class, "+{}")
            for left, left_class in lefts.items():
                endings = [right for right in rights if left or right]
                yield left + symbol, endings, table[left_class, [rights[r] for r in endings]]

    def _format_contexts(
        self, is_possible: np.ndarray, classes: Ints, boundary_class: int, template: str
    ) -> dict[str, int]:
        """Map each formatted context to its class. HTK skips phones that are never contexts."""
        skipped_symbols = [*self._pauses, *[self._silence] * self._uses_word_internal_contexts]
        candidates = zip(self._symbols.symbols, classes, is_possible, strict=True)
        contexts = {
            template.format(s): context_class
            for s, context_class, is_allowed in candidates
            if is_allowed and s not in skipped_symbols
        }
        return {"": boundary_class} | contexts if self._uses_word_internal_contexts else contexts

    def build_dictionary(self, lexicon: Lexicon) -> Lexicon:
        """Build a dictionary that has each pronunciation with and without trailing silence."""
        map_symbols, names = (
            self._symbols.create_symbol_mapper(),
            {p: sanitize_phone_name(p) for p in self._model.phones},
        )
        fillers = {w: v for w, v in self._model.fillers.entries.items() if w != SILENCE}
        words = Lexicon({**fillers, **lexicon.entries})
        mapped_lexicon = map_lexicon_phones(
            words, lambda phones: map_symbols([names[phone] for phone in phones])
        )
        endings, silence = (tuple(self._pauses[:1]), (self._silence,)), (self._silence,)
        silent_variants = (Pronunciation(silence, output=""),)
        entries = {
            word: tuple(
                Pronunciation(variant.phones + ending, *variant[1:3])
                for variant in variants
                for ending in endings
            )
            if variants[0].phones != silence
            else silent_variants
            for word, variants in mapped_lexicon.entries.items()
        }
        return Lexicon(entries)


def _write_hmm_list(rows: Iterator[_Row], path: Path) -> dict[str, int]:
    """Write `logical physical` lines. Each physical HMM is named after its first logical name."""
    physical_hmms: dict[str, int] = {}
    suffixes: dict[int, str] = {}
    with create_text(path) as stream:
        for start, endings, hmms in rows:
            lines, prefix = [], escape_name(start) if start else ""
            for ending, hmm in zip(endings, hmms.tolist(), strict=True):
                name = prefix + ending.replace("\\", "\\\\") if start else escape_name(ending)
                lines.append(name + suffixes.get(hmm, "\n"))
                if hmm not in suffixes:
                    physical_hmms[start + ending], suffixes[hmm] = hmm, f" {name}\n"
            stream.writelines(lines)
    return physical_hmms
