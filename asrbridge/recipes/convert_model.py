"""Convert an acoustic model, with its front end and its dictionary, for another toolkit."""

import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from asrbridge.acoustic.conversion.backward_arcs import (
    find_phones_with_backward_arcs,
    remove_backward_arcs,
)
from asrbridge.acoustic.conversion.divergence import Divergence, estimate_divergence
from asrbridge.acoustic.conversion.stream_merging import is_merge_exact, merge_streams
from asrbridge.acoustic.frontend.equivalence import (
    apply_column_map,
    approximate_with_transform,
    convert_to_filterbank,
    find_column_map,
)
from asrbridge.core.errors import LossError, format_truncated_list
from asrbridge.core.files import PathLike, write_lines
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.garbage_collection import pause_garbage_collection
from asrbridge.core.lexicon import Lexicon
from asrbridge.core.model import AcousticModel
from asrbridge.core.outputs import atomic_path, check_output_directory
from asrbridge.core.protection import check_distinct_paths, protect_inputs, register_model_directory
from asrbridge.core.topology import find_pause_phones
from asrbridge.formats import registry
from asrbridge.formats.htk import model_writer as htk
from asrbridge.formats.htk.config import get_nearest_htk_front_end
from asrbridge.formats.inputs import CorpusLike, read_inputs
from asrbridge.formats.kaldi import model_writer as kaldi
from asrbridge.formats.kaldi.feature_pipeline import approximate_feature_pipeline
from asrbridge.formats.kaldi.phone_names import UNKNOWN_PHONE_NAMES
from asrbridge.formats.model import decode_scripts
from asrbridge.formats.model.dictionary import (
    filter_by_model_phones,
    find_dictionary,
    format_unknown_phones,
    read_dictionary,
)
from asrbridge.formats.model.losses import ModelLosses
from asrbridge.formats.native import front_end as frontend_json
from asrbridge.formats.sphinx import model_writer as sphinx
from asrbridge.formats.sphinx.hmms import build_sphinx_hmms
from asrbridge.recipes.objects import LexiconLike, ModelLike, to_path
from asrbridge.recipes.retarget import fit_to_toolkit, select_front_end

if TYPE_CHECKING:
    from asrbridge.acoustic.conversion.retargeting import RetargetingCost

_TOOLKITS = {"htk": "HTK", "kaldi": "Kaldi", "sphinx": "Sphinx"}
_COMMANDS = {
    "htk": (
        f"  HVite -C config -C {htk.FEATURE_INPUT_CONFIG} -H macros -H hmmdefs"
        " -w NETWORK -S FEATURES dict tiedlist\n\n"
        f"If HTK computes the features, omit -C {htk.FEATURE_INPUT_CONFIG} to decode WAV files."
    ),
    "kaldi": (
        "  arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt LM.arpa lang/G.fst\n"
        "  utils/mkgraph.sh lang . graph"
    ),
    "sphinx": "  pocketsphinx -hmm . -dict lexicon.dic -lm LM single FILE.wav",
}
_FEATURE_CHECKS = {
    "htk": htk.can_compute_features,
    "kaldi": kaldi.has_kaldi_front_end,
    "sphinx": sphinx.can_compute_features,
}


@dataclass(slots=True)
class ModelConversion:
    """The assumptions, notes and losses of a conversion, also written to README.txt."""

    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    cost: Divergence | None = None
    """The divergence from the source model. None if there are no `losses`."""
    retargeting: RetargetingCost | None = None
    """The measured effect of the new front end. None if the model was not retargeted."""

    def format_summary(self) -> list[str]:
        costs = {"Measured cost": self.cost, "Cost of retargeting": self.retargeting}
        outcome = [f"{label}: {cost}" for label, cost in costs.items() if cost]
        if not outcome and any(a.startswith(UNKNOWN_PHONE_NAMES) for a in self.assumptions):
            outcome = ["The parameters are unchanged, but no dictionary matches these phone names"]
        outcome = outcome or ["The conversion is exact"]
        assumption_lines = [f"Assumed: {assumption}" for assumption in self.assumptions]
        loss_lines = [f"Lost: {loss}" for loss in self.losses]
        return [
            f"{sentence}." for sentence in (*assumption_lines, *self.notes, *loss_lines, *outcome)
        ]


@pause_garbage_collection()
@protect_inputs()
def convert_model(
    source: ModelLike,
    output: PathLike,
    target: str,
    *,
    dictionary: LexiconLike | None = None,
    retarget: CorpusLike | None = None,
    allow_lossy: bool = False,
    source_format: str | None = None,
    encoding: str = "utf-8",
    allow_pipes: bool = False,
) -> ModelConversion:
    """Convert an acoustic model, with its front end and dictionary, for another toolkit.

    Args:
        source: The model or its directory.
        output: The new model's directory. Nothing is written on an error.
        target: `htk`, `htk-binary`, `sphinx` or `kaldi`.
        dictionary: The pronunciations to convert. The default is the model's own, if it has any.
        retarget: Some minutes of speech, without transcripts. If the target cannot compute the
            model's features, the model is fitted on it to a front end of the target's.
        allow_lossy: Approximate what the target cannot represent, and measure the cost.
        source_format: The source's toolkit. The default is detected from its files.
        allow_pipes: Run the shell commands in the `wav.scp` of `retarget`.

    Returns:
        The `assumptions`, the `losses` and their measured `cost`, which is None without losses.
        `retargeting` has the measured cost of a new front end.

    Raises:
        InputError: An input cannot be read, `retarget` has too little speech, or `output`
            cannot be written.
        LossError: The conversion is not exact, and `allow_lossy` is false.

    Example:
        >>> asrbridge.convert_model("toy-model", "htk-model", "htk").losses
        []
    """
    source, dictionary = to_path(source), to_path(dictionary)
    check_distinct_paths([source, dictionary], [output])
    register_model_directory(source)
    check_output_directory(output)
    writer = registry.get_format(target, "model").name
    toolkit = writer.partition("-")[0]
    model = registry.read(source, "model", source_format, encoding=encoding)
    result = ModelConversion(assumptions=list(model.assumptions))
    result.losses = _list_restructuring_losses(model, toolkit)
    if result.losses and not allow_lossy:
        other_losses = (
            build_sphinx_hmms(_restructure_model(model, toolkit)).losses
            if toolkit == "sphinx"
            else ModelLosses()
        )
        raise LossError("; ".join(result.losses + other_losses.format_messages()))
    options: dict[str, Any] = {"allow_lossy": allow_lossy}
    options["lexicon"] = _load_lexicon(source, dictionary, model, encoding, result)
    is_sphinx_trained = model.front_end.toolkit == "sphinx"
    model, equivalent = _match_native_features(model, toolkit, result)
    corpus = read_inputs(retarget, encoding=encoding) if retarget else None
    if equivalent or _FEATURE_CHECKS[toolkit](model):
        result.notes += ["The model needs no retargeting"] * bool(corpus)
    elif corpus:
        model, result.retargeting = fit_to_toolkit(model, toolkit, corpus, allow_pipes=allow_pipes)
    elif toolkit == "sphinx":
        equivalent = _approximate_sphinx_front_end(model)
    options["equivalent"] = equivalent
    converted_model = _restructure_model(model, toolkit)
    with atomic_path(output) as directory:
        if losses := _write_model(converted_model, directory, writer, options):
            result.losses += losses
            converted_model = registry.read(directory, "model")
        if result.losses:
            result.cost = estimate_divergence(model, converted_model)
        result.notes += _list_notes(model, toolkit, directory, equivalent)
        heading = f"{Path(source).resolve().name}, converted for {_TOOLKITS[toolkit]} by asrbridge."
        paragraphs = (
            textwrap.fill(text.replace("`retarget`", "`asrbridge convert --retarget`"), 80) + "\n"
            for text in (heading, *result.format_summary())
        )
        decode_scripts.write_decode_script(
            directory, toolkit, model.front_end.sample_rate, is_sphinx_trained
        )
        write_lines(directory / "README.txt", [*paragraphs, *_list_usage(directory, toolkit)])
    return result


def _list_usage(directory: Path, toolkit: str) -> list[str]:
    lines = ["To decode audio:\n", f"  sh {decode_scripts.FILE_NAME} LM.arpa FILE.wav...\n"]
    if options := decode_scripts.list_vector_input_options(directory):
        flags = " ".join(f"-{name} {value}" for name, value in options.items())
        return [
            *lines,
            "To give pocketsphinx the exact features, through process_cep or .mfc files, add:\n",
            f"  {flags}",
        ]
    return [*lines, "To run the toolkit yourself:\n", _COMMANDS[toolkit]]


def _approximate_sphinx_front_end(model: AcousticModel) -> FrontEnd | None:
    """Approximate the model's features, since pocketsphinx accepts audio with any model."""
    if len(model.streams) > 1 or (np.diff(model.streams[0].dimensions, prepend=-1) != 1).any():
        return None  # pocketsphinx cannot combine a transform with `-svspec`.
    return approximate_with_transform(model.front_end, select_front_end(model.front_end, "sphinx"))


def _write_model(
    model: AcousticModel, directory: Path, writer: str, options: dict[str, Any]
) -> list[str]:
    lexicon, allow_lossy = options["lexicon"], options["allow_lossy"]
    if writer == "kaldi-model":
        return kaldi.write_kaldi_model(model, directory, **options)
    if writer == "sphinx-model":
        return sphinx.write_sphinx_model(
            model,
            directory,
            lexicon=lexicon,
            allow_lossy=allow_lossy,
            approximation=options["equivalent"],
        )
    return htk.write_htk_model(model, directory, lexicon=lexicon, binary=writer != "htk-model")


def _restructure_model(model: AcousticModel, toolkit: str) -> AcousticModel:
    """Apply the changes that require new states. The format writers handle all others."""
    if toolkit == "kaldi" and not kaldi.has_single_stream(model):
        return merge_streams(model)
    return remove_backward_arcs(model) if toolkit == "sphinx" else model


def _list_restructuring_losses(model: AcousticModel, toolkit: str) -> list[str]:
    if toolkit == "sphinx" and (phones := find_phones_with_backward_arcs(model)):
        return [
            f"backward arcs (in {format_truncated_list(phones)}), "
            "which Sphinx's topology cannot represent"
        ]
    if toolkit != "kaldi" or kaldi.has_single_stream(model) or is_merge_exact(model):
        return []
    if len(model.streams) == 1:
        return ["the stream weight, which Kaldi cannot represent"]
    sizes = " × ".join(str(stream.weights.shape[1]) for stream in model.streams)
    return [
        f"the {len(model.streams)} separate streams: Kaldi has one mixture a state, which can only "
        f"approximate the product of {sizes} Gaussians"
    ]


def _load_lexicon(
    source: PathLike,
    dictionary: PathLike | None,
    model: AcousticModel,
    encoding: str,
    result: ModelConversion,
) -> Lexicon | None:
    if dictionary:
        path, lexicon = Path(dictionary), read_dictionary(dictionary, model, encoding=encoding)
    elif default_dictionary := find_dictionary(source, model, encoding=encoding):
        path, lexicon = default_dictionary
    else:
        result.notes.append(
            "No dictionary came with the model; `asrbridge convert --dict` adds one"
        )
        return None
    usable_lexicon = filter_by_model_phones(lexicon, model)
    result.notes.append(f"The dictionary has {len(usable_lexicon):,} words, from {path.name}")
    if usable_lexicon is not lexicon:
        unknown_phones = format_unknown_phones(lexicon, model)
        result.notes.append(
            f"Left out of it: pronunciations with {unknown_phones}, which the model lacks"
        )
    return usable_lexicon


def _match_native_features(
    model: AcousticModel, toolkit: str, result: ModelConversion
) -> tuple[AcousticModel, FrontEnd | None]:
    """Match the toolkit's native features, by transforming the model or with a matrix.

    Sphinx's filters and deltas have no equivalent in HTK or Kaldi.
    """
    front_end = model.front_end
    if {front_end.toolkit, toolkit} != {"htk", "kaldi"}:
        return model, None
    if toolkit == "htk":
        native_front_end = get_nearest_htk_front_end(front_end)
    else:
        native_front_end = approximate_feature_pipeline(
            replace(front_end, energy_last=False, drop_static_energy=False, transform=())
        )
    if feature_map := find_column_map(front_end, native_front_end):
        result.notes.append("The Gaussians are reordered and scaled to suit the toolkit's features")
        if front_end.mean_normalisation != "none":
            result.notes.append("HTK subtracts each utterance's mean, and Kaldi each speaker's")
        return apply_column_map(model, native_front_end, feature_map), None
    if toolkit == "kaldi" and (filter_bank := convert_to_filterbank(front_end)):
        native_front_end = approximate_feature_pipeline(filter_bank)
        return model, native_front_end if find_column_map(front_end, native_front_end) else None
    return model, None


def _list_notes(
    model: AcousticModel, toolkit: str, directory: Path, equivalent: FrontEnd | None
) -> list[str]:
    name, notes = _TOOLKITS[toolkit], []
    if toolkit != "htk" and (tee_phones := find_pause_phones(model)):
        notes.append(
            f"The tee model {format_truncated_list(tee_phones)} "
            f"gives way to {name}'s optional silence"
        )
    remedy = "To fit the model to a front end of its own, give some minutes of speech as `retarget`"
    if equivalent and toolkit == "sphinx":
        notes.append(
            f"Sphinx cannot compute these features exactly. From audio, pocketsphinx uses an "
            f"approximation that was fitted on a test signal. {remedy}"
        )
    elif equivalent:
        steps = "compute-fbank-feats, apply-cmvn by utterance, splice-feats and transform-feats"
        notes.append(f"Kaldi computes the features with {steps}: final.mat makes the MFCCs")
    elif (directory / frontend_json.FILE_NAME).exists():
        notes.append(
            f"{name} cannot compute these features, so it cannot decode audio with this model "
            f"unless `asrbridge features --model` supplies them, as decode.sh does. {remedy}"
        )
    else:
        notes.append(f"{name} computes the features itself, with the settings in the directory")
    return notes
