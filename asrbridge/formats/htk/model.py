"""Read an HTK model: a directory with `hmmdefs`, an MMF in one, or a Prosodylab-Aligner zip."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from asrbridge.core.errors import InputError, add_error_location
from asrbridge.core.files import PathLike, read_bytes, read_text, write_lines
from asrbridge.core.frontend import HTK, FrontEnd
from asrbridge.core.model import AcousticModel
from asrbridge.core.phones import PhoneSymbols, guess_silence_phone
from asrbridge.core.topology import compute_log_probabilities
from asrbridge.formats.common.serialization import read_yaml
from asrbridge.formats.htk.codebooks import build_streams
from asrbridge.formats.htk.config import read_htk_config
from asrbridge.formats.htk.contexts import LogicalNames
from asrbridge.formats.htk.mmf import HmmSet, read_hmm_set
from asrbridge.formats.htk.parameter_kinds import apply_parameter_kind, split_kind
from asrbridge.formats.htk.trees import read_trees
from asrbridge.formats.model.defaults import guess_fillers, resize_front_end
from asrbridge.formats.model.files import (
    SPEAKER_INDEPENDENT_DIRECTORY,
    extract_if_zip,
    find_first_file,
    record_discovered_files,
)
from asrbridge.formats.model.validation import validate_model
from asrbridge.formats.native import front_end as frontend_json

_MMF_PATTERNS = (
    "hmmdefs",
    "hmmdefs.gz",
    "MMF",
    "*.mmf",
    "*.MMF",
    "hmmdefs*",
    "*.hmmdefs",
    "newMacros",
)
_LIST_PATTERNS = ("tiedlist", "hmmlist", "*tiedlist*", "tied*list*", "*.list")
_CONFIG_PATTERNS = ("*config*", "*.conf", "*.cfg")
_ANALYSIS_SETTING = re.compile(
    r"^[^\w\n]*(?:\w+ *: *)?(?:NUMCHANS|WINDOWSIZE|SOURCERATE)\s*=", re.I | re.M
)
_BASE_KIND = re.compile(r"^[^#\n]*TARGETKIND\W+(MFCC|PLP|FBANK|MELSPEC|LPC)", re.M)
_CROSS_WORD = re.compile(r"^[^#\n]*ALLOWXWRDEXP\s*=\s*(\w)", re.I | re.M)
_DEFAULT_FRONT_END = replace(HTK, frame_length=0.025, n_filters=26)  # The HTK Book's tutorial.
_MAX_CONFIG_BYTES = 1 << 16


def read_htk_model(path: PathLike, *, encoding: str = "utf-8") -> AcousticModel:
    with extract_if_zip(Path(path)) as source:
        mmf = source if source.is_file() else _find_first_match([source], _MMF_PATTERNS)
        if mmf is None:
            raise InputError("the model has no `hmmdefs` file, which holds its HMMs", source)
        macros = find_first_file([mmf.parent], "macros", "globals")
        hmm_set = read_hmm_set(dict.fromkeys(filter(None, [macros, mmf])), encoding)
        if not hmm_set.hmms:
            raise InputError("defines no HMM", mmf)
        with add_error_location(mmf):
            model = validate_model(_assemble_model(hmm_set, mmf, encoding), mmf)
        independent_directory = source / SPEAKER_INDEPENDENT_DIRECTORY
        if independent_directory.is_dir():
            return replace(
                model, speaker_independent=read_htk_model(independent_directory, encoding=encoding)
            )
        return model


def _assemble_model(hmm_set: HmmSet, mmf: Path, encoding: str) -> AcousticModel:
    directories = [mmf.parent, mmf.resolve().parent.parent]
    streams, codebooks = build_streams(hmm_set, mmf)
    configs = _read_config_texts(directories, encoding)
    dimension = sum(len(stream.dimensions) for stream in streams)
    matrix = hmm_set.input_transform
    if matrix is not None and len(matrix) != dimension:
        raise InputError(f"<INPUTXFORM> has {len(matrix)} rows, expected {dimension}")
    front_end, assumptions = _load_front_end(
        mmf, configs, hmm_set.kind, dimension if matrix is None else matrix.shape[1], encoding
    )
    if matrix is not None:
        front_end = replace(front_end, transform=tuple(map(tuple, matrix.tolist())))
    list_path, trees = _find_tying_files(hmm_set, directories)
    names = LogicalNames(hmm_set, list_path, encoding)
    silence = guess_silence_phone(names.symbols) or names.symbols[0]
    if not guess_silence_phone(names.symbols):
        assumptions.append(f"no HMM is called sil, so {silence} is used as silence")
    cross_word_setting = _CROSS_WORD.search("\n".join(configs.values()))
    cross_word = (
        cross_word_setting[1].upper() == "T" if cross_word_setting else names.is_neighbor(silence)
    )
    symbols = PhoneSymbols.from_symbols(names.symbols, silence)
    tying = names.build_tying(
        symbols, silence, read_trees(trees, encoding) if trees else None, cross_word
    )
    width = max(len(hmm.states) for hmm in names.hmms)
    return AcousticModel(
        front_end=front_end,
        phones=symbols.phones,
        silence=silence,
        fillers=guess_fillers(symbols.phones, silence),
        streams=streams,
        state_codebooks=codebooks,
        tying=tying,
        hmm_states=np.array([(*h.states, *[-1] * width)[:width] for h in names.hmms], np.int32),
        hmm_transitions=np.array([hmm.matrix for hmm in names.hmms], np.int32),
        transitions=tuple(map(compute_log_probabilities, hmm_set.matrices)),
        monophones=names.get_monophone_hmms(symbols.phones) if cross_word else None,
        assumptions=tuple(assumptions),
    )


def _find_tying_files(hmm_set: HmmSet, directories: list[Path]) -> tuple[Path | None, Path | None]:
    """Return the paths of the HMM list and the trees. Monophone sets need neither."""
    if not any(set(name[1:-1]) & {"-", "+"} for name in hmm_set.hmms):
        return find_first_file(directories[:1], "tiedlist"), None
    for directory in directories:
        list_path, trees = (
            _find_first_match([directory], _LIST_PATTERNS),
            find_first_file([directory], "trees"),
        )
        if list_path or trees:
            return list_path, trees
    if untied_list := find_first_file(directories, "triphones1"):
        return untied_list, None
    raise InputError("this triphone set has no `tiedlist`, nor `trees` to make one", directories[0])


def _find_first_match(directories: list[Path], patterns: tuple[str, ...]) -> Path | None:
    paths = (
        path
        for directory in directories
        for pattern in patterns
        for path in sorted(directory.glob(pattern))
    )
    path = next(filter(Path.is_file, paths), None)
    record_discovered_files([path] if path else [])
    return path


def _read_config_texts(directories: list[Path], encoding: str) -> dict[Path, str]:
    """Read the HTK configuration files in the first of `directories` that has any."""
    for directory in directories:
        paths = sorted({path for pattern in _CONFIG_PATTERNS for path in directory.glob(pattern)})
        small_paths = (p for p in paths if p.is_file() and p.stat().st_size < _MAX_CONFIG_BYTES)
        contents = ((path, read_bytes(path).replace(b"\0", b"").upper()) for path in small_paths)
        config_paths = [
            path for path, content in contents if re.search(rb"TARGETKIND|ALLOWXWRDEXP", content)
        ]
        if config_paths:
            return {path: read_text(path, encoding) for path in config_paths}
    return {}


def _load_front_end(
    mmf: Path, configs: dict[Path, str], kind: str, dimension: int, encoding: str
) -> tuple[FrontEnd, list[str]]:
    """Return the front end and assumptions, from the MMF's `kind` and the configurations."""
    if path := find_first_file([mmf.parent], frontend_json.FILE_NAME):
        front_end, assumptions = frontend_json.read_front_end_json(path), []
    elif not kind:
        raise InputError("names no parameter kind in a ~o macro; is `macros` missing?", mmf)
    elif split_kind(kind)[0] not in ("MFCC", "PLP", "FBANK", "MELSPEC"):
        placeholder = resize_front_end(
            apply_parameter_kind(_DEFAULT_FRONT_END, "MFCC_0_D_A"), dimension
        )
        return placeholder, [f"its {kind} features are unknown, so MFCCs are substituted"]
    elif paths := _select_analysis_configs(configs, kind):
        path, front_end = paths[0], _read_config(paths[0], kind, encoding)
        for other_path in paths[1:]:
            if _read_config(other_path, kind, encoding) != front_end:
                message = f"differs from {other_path.name}; keep only the model's configuration"
                raise InputError(f"{message} in the directory of {mmf.name}", path)
        record_discovered_files([path])
        has_sample_rate = re.search(r"SOURCERATE|samplerate", configs[path], re.I)
        assumptions = (
            [] if has_sample_rate else [f"{path.name} has no SOURCERATE, so 16 kHz is assumed"]
        )
    else:
        return _infer_front_end(kind, dimension)
    if front_end.dimension != dimension:
        sizes = f"{front_end.dimension} dimensions, and the model has {dimension}"
        raise InputError(f"these settings are another model's: they give {sizes}", path)
    return front_end, assumptions


def _select_analysis_configs(configs: dict[Path, str], kind: str) -> list[Path]:
    """Select the configurations for `kind` that have the most analysis settings.

    A training configuration often holds no more than TARGETKIND.
    """
    counts = {
        path: len(_ANALYSIS_SETTING.findall(text)) + ("HCopy:" in text)
        for path, text in configs.items()
    }
    paths = [path for path, count in counts.items() if count]
    base_kinds = {path: set(_BASE_KIND.findall(configs[path].upper())) for path in paths}
    matching = [path for path in paths if base_kinds[path] <= {split_kind(kind)[0]}]
    if paths and not matching:
        message = f"these settings are another model's: TARGETKIND does not match {kind}"
        raise InputError(message, paths[0])
    max_count = max((counts[path] for path in matching), default=0)
    return [path for path in matching if counts[path] == max_count]


def _read_config(path: Path, kind: str, encoding: str) -> FrontEnd:
    if path.suffix != ".yaml":
        return read_htk_config(path, kind, encoding=encoding)
    settings = read_yaml(path)
    try:
        # HTK knows ENORMALISE only, and ignores the aligner's spelling.
        lines = [f"{k} = {v}" for k, v in settings["HCopy"].items() if k != "ENORMALIZE"]
        sample_rate = int(settings.get("samplerate", HTK.sample_rate))
    except (KeyError, AttributeError, TypeError, ValueError, OverflowError) as error:
        raise InputError("expected HCopy's settings and a samplerate", path) from error
    with tempfile.TemporaryDirectory() as directory:
        write_lines(Path(directory) / path.name, lines)
        return read_htk_config(Path(directory) / path.name, kind, sample_rate=sample_rate)


def _infer_front_end(kind: str, dimension: int) -> tuple[FrontEnd, list[str]]:
    front_end = apply_parameter_kind(_DEFAULT_FRONT_END, kind)
    n_blocks = 1 + len(front_end.delta_windows)
    n_extra = (dimension + front_end.drop_static_energy) // n_blocks - front_end.static_dimension
    if front_end.is_cepstral:
        n_cepstra = front_end.n_cepstra + n_extra
        front_end = replace(front_end, n_cepstra=n_cepstra, n_filters=max(26, n_cepstra))
    else:
        front_end = replace(front_end, n_filters=front_end.n_filters + n_extra)
    if front_end.dimension != dimension:
        raise InputError(f"the model has {dimension} dimensions, which {kind} cannot have")
    return front_end, [
        f"there is no HCopy configuration, so {kind} is taken as in the HTK Book's tutorial: 16 "
        f"kHz, 25 ms Hamming windows every 10 ms, {front_end.n_filters} filters, lifter 22"
    ]
