"""Write any acoustic model as a directory that pocketsphinx loads. State IDs are preserved."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.files import PathLike, read_text, write_lines
from asrbridge.core.frontend import SPHINX, FrontEnd
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.model import AcousticModel, Stream
from asrbridge.core.outputs import atomic_path
from asrbridge.core.phones import PhoneSymbols, map_lexicon_phones
from asrbridge.formats.kaldi.lexicon import extract_probabilities
from asrbridge.formats.model.defaults import create_silence_lexicon
from asrbridge.formats.model.files import SPEAKER_INDEPENDENT_DIRECTORY
from asrbridge.formats.native import front_end as frontend_json
from asrbridge.formats.sphinx import dictionary
from asrbridge.formats.sphinx.feat_params import (
    FeatParams,
    get_nearest_sphinx_front_end,
    write_feat_params,
)
from asrbridge.formats.sphinx.hmms import build_sphinx_hmms
from asrbridge.formats.sphinx.mdef import (
    ModelDefinition,
    write_mdef,
)
from asrbridge.formats.sphinx.model import DEFAULT_FLOORS, PADDING_MEAN
from asrbridge.formats.sphinx.s3 import write_s3
from asrbridge.formats.sphinx.sendump import is_exactly_representable, write_sendump

VECTOR_INPUT_SUFFIX = ".vectors"
"""Marks the `-featparams` and `-lda` files with which pocketsphinx takes finished features."""

# pocketsphinx prints the name of this missing file in its error.
_STARTUP_FAILURE_OPTION = "-lda pocketsphinx_cannot_compute_these_features_from_audio:see_README"
_MIN_CODEBOOK_SIZE = 4  # pocketsphinx's code for tied models needs codebooks at least this large.


def write_sphinx_model(
    model: AcousticModel,
    directory: PathLike,
    *,
    lexicon: Lexicon | None = None,
    allow_lossy: bool = False,
    ready_made: bool = False,
    approximation: FrontEnd | None = None,
) -> list[str]:
    """Write the model directory, and return descriptions of the losses.

    With `ready_made`, `feat.params` has pocketsphinx take finished feature vectors through
    `process_cep`. Otherwise, if Sphinx cannot compute the model's features, those settings go to
    separate files, and `feat.params` has the Sphinx front end `approximation`. Without one it makes
    pocketsphinx fail at start-up, which would otherwise accept audio and recognise nothing.
    """
    hmms = build_sphinx_hmms(model)
    if any(stream.exponent != 1 for stream in model.streams):
        hmms.losses.add("the stream weights")
    hmms.losses.check_allowed(allow_lossy)
    with atomic_path(directory) as staging_directory:
        write_mdef(hmms.mdef, staging_directory / "mdef")
        write_s3(
            staging_directory / "transition_matrices",
            [hmms.transitions.shape, hmms.transitions.size, hmms.transitions],
        )
        _write_mixtures(model, hmms.mdef, staging_directory)
        _write_front_ends(model, staging_directory, ready_made, approximation)
        _write_dictionaries(model, lexicon, hmms.symbols, staging_directory)
        if model.speaker_independent and not ready_made:
            write_sphinx_model(
                model.speaker_independent,
                staging_directory / SPEAKER_INDEPENDENT_DIRECTORY,
                allow_lossy=True,
                approximation=approximation,
            )
    return hmms.losses.format_messages()


def can_compute_features(model: AcousticModel) -> bool:
    """Return whether pocketsphinx can compute this model's features from audio."""
    front_end = model.front_end
    untransformed = replace(front_end, transform=())
    is_linear = all(len(row) == front_end.spliced_dimension for row in front_end.transform)
    is_single_stream = len(model.streams) == 1 or not front_end.transform
    return (
        is_linear
        and is_single_stream
        and get_nearest_sphinx_front_end(untransformed) == untransformed
    )


def _write_mixtures(model: AcousticModel, mdef: ModelDefinition, directory: Path) -> None:
    codebooks = _find_tied_codebooks(model, mdef)
    size = max(stream.means.shape[1] for stream in model.streams)
    if codebooks is None:
        streams = [_untie_stream(stream, model.state_codebooks, size) for stream in model.streams]
    else:
        streams = [
            replace(s, means=s.means[codebooks], variances=s.variances[codebooks])
            for s in model.streams
        ]
    n_codebooks = len(streams[0].means)
    shape = [n_codebooks, len(streams), size, *(len(stream.dimensions) for stream in streams)]
    for name in ("means", "variances"):
        values = np.hstack([getattr(stream, name).reshape(n_codebooks, -1) for stream in streams])
        write_s3(directory / name, [shape, values.size, values])
    weights = np.array([stream.weights for stream in streams])
    if codebooks is not None:
        write_sendump(weights, directory / "sendump")
    if codebooks is None or not is_exactly_representable(weights):
        by_senone = weights.swapaxes(0, 1)
        write_s3(directory / "mixture_weights", [by_senone.shape, by_senone.size, by_senone])


def _find_tied_codebooks(model: AcousticModel, mdef: ModelDefinition) -> Ints | None:
    """Return codebook IDs in Sphinx's order, or None unless there is one, or one per phone."""
    sizes = {stream.means.shape[1] for stream in model.streams}
    if len(sizes) > 1 or min(sizes) < _MIN_CODEBOOK_SIZE:
        return None
    if len(model.streams[0].means) == 1:
        return np.zeros(1, np.int32)
    senone_phones = mdef.map_senones_to_phones()
    codebooks = np.zeros(len(mdef.phones), np.int32)
    codebooks[senone_phones] = model.state_codebooks
    used_senones = np.unique(mdef.hmms[:, 1:])
    codebooks[senone_phones[used_senones]] = model.state_codebooks[used_senones]
    is_consistent = codebooks[senone_phones] == model.state_codebooks
    return codebooks if is_consistent.all() else None


def _untie_stream(stream: Stream, state_codebooks: Ints, size: int) -> Stream:
    """Copy the codebooks so that each state has a separate one of `size` Gaussians."""
    padding = ((0, 0), (0, size - stream.weights.shape[1]))
    weights = np.pad(stream.weights, padding)
    means = np.pad(stream.means[state_codebooks], (*padding, (0, 0)))
    variances = np.pad(stream.variances[state_codebooks], (*padding, (0, 0)))
    means[weights == 0] = PADDING_MEAN * np.eye(means.shape[2])[0]
    variances[weights == 0] = 1
    return replace(stream, means=means, variances=variances, weights=weights)


def _write_front_ends(
    model: AcousticModel, directory: Path, ready_made: bool, approximation: FrontEnd | None
) -> None:
    if can_compute_features(model) and not ready_made:
        _write_front_end(model, model.front_end, directory)
        return
    frontend_json.write_front_end_json(model.front_end, directory / frontend_json.FILE_NAME)
    identity = _build_identity_front_end(model.front_end)
    if ready_made:
        _write_front_end(model, identity, directory)
        return
    _write_front_end(model, identity, directory, VECTOR_INPUT_SUFFIX)
    if approximation:  # Vector input needs a matrix to use instead of `feature_transform`.
        _write_front_end(model, approximation, directory)
        _write_transform(np.eye(identity.dimension), directory, VECTOR_INPUT_SUFFIX)
    else:
        lines = read_text(directory / f"feat.params{VECTOR_INPUT_SUFFIX}").splitlines()
        write_lines(directory / "feat.params", [*lines, _STARTUP_FAILURE_OPTION])


def _write_front_end(
    model: AcousticModel, front_end: FrontEnd, directory: Path, suffix: str = ""
) -> None:
    if front_end.transform:
        _write_transform(np.array(front_end.transform), directory)
    streams = tuple(tuple(stream.dimensions.tolist()) for stream in model.streams)
    params = FeatParams(
        replace(front_end, transform=()),
        () if streams == (tuple(range(front_end.dimension)),) else streams,
        decoder=_build_decoder_options(model),
    )
    write_feat_params(params, directory / f"feat.params{suffix}")


def _write_transform(matrix: Floats, directory: Path, suffix: str = "") -> None:
    path = directory / f"feature_transform{suffix}"
    write_s3(path, [(1, *matrix.shape), matrix.size, matrix], version="0.1")


def _build_identity_front_end(front_end: FrontEnd) -> FrontEnd:
    """Return settings with which pocketsphinx leaves its input vectors unchanged."""
    return replace(
        SPHINX,
        frame_shift=front_end.frame_shift,
        n_cepstra=front_end.dimension,
        n_filters=max(SPHINX.n_filters, front_end.dimension),
        round_filters=False,
        mean_normalisation="none",
        initial_mean=(0.0,),
        delta_windows=(),
    )


def _build_decoder_options(model: AcousticModel) -> dict[str, float]:
    """Return options that disable the floors and approximations that would change scores."""
    log_arcs = np.concatenate([matrix.ravel() for matrix in model.transitions])
    minimums = {
        "-varfloor": min(float(stream.variances.min()) for stream in model.streams),
        "-mixwfloor": min(float(s.weights[s.weights > 0].min()) for s in model.streams),
        "-tmatfloor": float(np.exp(log_arcs[log_arcs > -np.inf].min())),
    }
    options = {
        name: value / 2 for name, value in minimums.items() if value < 0.8 * DEFAULT_FLOORS[name]
    }
    if model.front_end.toolkit != "sphinx" and len(model.streams[0].means) >= model.n_states:
        options["-topn"] = max(s.weights.shape[1] for s in model.streams)  # As HTK and Kaldi do.
    if model.monophones is None:
        options["-pl_window"] = 0  # The look-ahead prunes by context-free phones.
    return options


def _write_dictionaries(
    model: AcousticModel, lexicon: Lexicon | None, symbols: PhoneSymbols, directory: Path
) -> None:
    fillers = {**model.fillers.entries, **create_silence_lexicon(model.silence).entries}
    dictionary.write_sphinx_dictionary(
        map_lexicon_phones(Lexicon(fillers), symbols.create_symbol_mapper()),
        directory / "noisedict",
    )
    if lexicon:
        words = Lexicon({word: v for word, v in lexicon.entries.items() if word not in fillers})
        if symbols.symbols != symbols.phones:
            words = map_lexicon_phones(words, symbols.create_symbol_mapper())
        dictionary.write_sphinx_dictionary(
            extract_probabilities(words, directory), directory / "lexicon.dic", allow_lossy=True
        )
