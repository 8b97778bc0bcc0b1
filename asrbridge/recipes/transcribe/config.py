"""The settings of `transcribe`, and the plan of passes that they define."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from asrbridge.core.arguments import to_list
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.formats.kaldi.decoding_graph import is_decoding_graph
from asrbridge.recipes.decoding.gaussian_decoder import PRUNING_THRESHOLDS
from asrbridge.recipes.decoding.grammar import is_grammar
from asrbridge.recipes.decoding.interfaces import ModelKind, SearchConfig
from asrbridge.recipes.decoding.kinds import find_model_kind, gaussian
from asrbridge.recipes.decoding.passes import (
    AcousticRescore,
    Adapt,
    LmRescore,
    Pass,
    ReadLattices,
    SearchPass,
    WordCache,
    check_weights,
    get_weight_overrides,
)
from asrbridge.recipes.decoding.plan import (
    PassError,
    Plan,
    PlannedPass,
    check_passes,
    truncate_passes,
)
from asrbridge.recipes.diarize.pipeline import validate_vad
from asrbridge.recipes.features.bandwidth import check_bandwidth
from asrbridge.recipes.groups import Group
from asrbridge.recipes.objects import (
    G2PLike,
    LexiconLike,
    LmLike,
    ModelLike,
    store_object_fields,
    to_path,
)
from asrbridge.recipes.transcribe.speaker_turns import SPEAKER_CONDITIONS

MAX_PRESET = 5
_BUNDLED_MODEL = "bundled"


@dataclass(frozen=True, slots=True)
class TranscribeConfig:
    """The options of `asrbridge transcribe`. Models default to pocketsphinx's US English ones.

    Each model, dictionary or LM is a path or the object itself.

    Args:
        model: A Gaussian model of any toolkit, a Kaldi nnet3 or Vosk model, or a CTC model's
            directory or hub name.
        dictionary: The pronunciations. None finds the model's own.
        lm: An n-gram model, or a JSGF or FSG grammar.
        rescore_lm: The LM of `LmRescore`: an n-gram model, an `lm serve` address or a causal LM.
        text: In-domain text to interpolate into the LM.
        text_weight: Its interpolation weight. None fits it.
        words: A list of names to add to the dictionary and the LM.
        g2p: Predicts the pronunciations of OOV words. None trains one on the dictionary.
        language: The language of `text`.
        groups: Other models for groups of recordings.
        models_for: Acoustic models by speaker condition, such as `female` or `narrow`.
        diarize: None diarizes the segments that have no speaker, if they are long or `speakers`
            is given.
        speakers: The number of speakers per recording. None estimates it.
        diarizer: Models from `train diarizer`.
        vad: The speech detector of diarization: `"builtin"` or `"silero"`.
        confidence_map: A file from `confidence fit`, or `"none"` for raw posteriors.
        dereverb: Suppress late reverberation first. It is blind without `room`, which implies it.
        room: A calibration from `dereverb calibrate`, which dereverberates and updates `model`.
        distance: The talker's distance in metres. None estimates it.
        engine: The decoder. None is `"sphinx"` for a Gaussian model, which also takes `"kaldi"`.
        passes: A list of passes, or how many of the model's default passes to run.
        effort: The width of the search: `"fast"`, `"normal"` or `"thorough"`.
        lm_weight: None is the default for the kind of model: 8 for a Gaussian one.
        word_penalty: Likewise: -10 for a Gaussian model. Lower gives fewer words.
        encoding: The encoding of text inputs that are neither UTF-8 nor UTF-16 with a BOM.
        allow_pipes: Run the shell commands in `wav.scp`.
        cache_weight: The interpolation weight of `WordCache`.
        embed_audio: Put the audio into `report.html`, instead of `report-audio/` beside it.
        device: Where neural models run: `"cpu"`, `"cuda"` or `"cuda:N"`.
        bandwidth: `"narrow"` decodes with a telephone model that is derived from a Gaussian
            `model`, and `"wide"` with `model` itself. None selects by each segment's spectrum.

    Raises:
        InputError: A value is out of range, or a pass lacks its input.

    Example:
        >>> from asrbridge.recipes.decoding.passes import Consensus, Decode
        >>> config = asrbridge.TranscribeConfig(effort="fast", passes=[Decode(), Consensus()])
        >>> [item.name for item in config.passes]
        ['search', 'consensus']
    """

    model: ModelLike | None = None
    dictionary: LexiconLike | None = None
    lm: LmLike | None = None
    rescore_lm: LmLike | None = None
    text: Sequence[PathLike] = ()
    text_weight: float | None = None
    words: PathLike | None = None
    g2p: G2PLike | None = None
    language: str = "en"
    groups: Sequence[Group] = ()
    models_for: Mapping[str, ModelLike] = field(default_factory=dict)
    diarize: bool | None = None
    speakers: int | None = None
    diarizer: PathLike | None = None
    confidence_map: PathLike | None = None
    dereverb: bool = False
    room: PathLike | None = None
    distance: float | None = None
    engine: str | None = None
    passes: int | Sequence[Pass] = MAX_PRESET
    effort: str = "normal"
    lm_weight: float | None = None
    word_penalty: float | None = None
    encoding: str = "utf-8"
    allow_pipes: bool = False
    cache_weight: float = 0.06
    embed_audio: bool = False
    device: str = "cpu"
    bandwidth: str | None = None
    vad: str = "builtin"

    def __post_init__(self) -> None:
        store_object_fields(self)
        object.__setattr__(self, "text", tuple(to_list(self.text)))
        if not isinstance(self.passes, int):
            object.__setattr__(self, "passes", tuple(to_list(self.passes)))
            check_passes(self.listed_passes)
            if self.rescore_lm and not any(
                isinstance(item, LmRescore) and not item.lm for item in self.listed_passes
            ):
                raise InputError("`rescore_lm` needs an LM rescoring pass with no lm of its own")
        elif not 1 <= self.passes <= MAX_PRESET:
            raise InputError(f"passes must be between 1 and {MAX_PRESET}, got {self.passes}")
        if self.diarize is False and self.speakers:
            raise InputError("`speakers` cannot be combined with `diarize=False`")
        validate_vad(self.vad)
        for condition in self.models_for:
            if condition not in SPEAKER_CONDITIONS:
                choices = ", ".join(SPEAKER_CONDITIONS)
                raise InputError(f"unknown speaker condition {condition!r}; choose from {choices}")
        if self.effort not in PRUNING_THRESHOLDS:
            raise InputError(
                f"unknown effort {self.effort!r}; choose from {', '.join(PRUNING_THRESHOLDS)}"
            )
        if self.text_weight is not None and not (self.text and 0 < self.text_weight <= 1):
            raise InputError(
                f"`text_weight` needs `text` and must be in (0, 1], got {self.text_weight}"
            )
        if not 0 <= self.cache_weight < 1:
            raise InputError(f"`cache_weight` must be in [0, 1), got {self.cache_weight}")
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise InputError(f"`device` must be cpu, cuda or cuda:N, got {self.device!r}")
        check_bandwidth(self.bandwidth)
        check_weights(self.lm_weight, self.word_penalty)

    @property
    def listed_passes(self) -> Sequence[Pass]:
        return () if isinstance(self.passes, int) else self.passes

    @property
    def files(self) -> list[PathLike | None]:
        """The input files that these settings name."""
        models = self.dictionary, self.lm, self.rescore_lm, self.g2p
        paths = [*(to_path(model) for model in models), self.words, self.diarizer]
        paths += [
            getattr(item, name, None)
            for item in self.listed_passes
            if type(item).__module__ == Pass.__module__
            for name in ("dictionary", "lm", "path")
        ]
        return [*paths, self.confidence_map, *self.text, *(f for g in self.groups for f in g.files)]


def plan_passes(config: TranscribeConfig) -> Plan:
    """Resolve each pass's model and defaults. Raise `InputError` if a pass does not suit them."""
    run_kind = find_model_kind(to_path(config.model))
    passes = config.listed_passes or _get_default_passes(config, run_kind)
    searches, current = [], config
    for item in passes:
        if isinstance(item, SearchPass):
            current = _apply_overrides(item, current, config, run_kind)
        searches.append(current)
    planned = []
    for index, item in enumerate(passes):
        if isinstance(item, Adapt):  # It adapts the model that is used next.
            search = next(
                searches[n] for n in range(index, len(passes)) if isinstance(passes[n], SearchPass)
            )
        else:
            search = searches[index]
        kind = find_model_kind(to_path(search.model))
        if isinstance(item, Adapt | AcousticRescore) and kind is not gaussian.KIND:
            reason = f"needs a Gaussian model, but {search.model} is of the kind {kind.name}"
            raise PassError(index, item, reason)
        if search.engine not in (None, *kind.engines):
            reason = f"unknown engine {search.engine!r}; choose from {', '.join(kind.engines)}"
            raise PassError(index, item, reason) if config.listed_passes else InputError(reason)
        planned.append(PlannedPass(_fill_defaults(item, config), kind, _get_search(search, kind)))
    return Plan(tuple(planned))


def _get_default_passes(config: TranscribeConfig, kind: ModelKind) -> Sequence[Pass]:
    assert isinstance(config.passes, int)
    lm = config.lm if kind is gaussian.KIND else None
    has_no_ngrams = lm and (is_decoding_graph(to_path(lm)) or is_grammar(to_path(lm)))
    return truncate_passes(gaussian.GRAMMAR_PASSES if has_no_ngrams else kind.passes, config.passes)


def _apply_overrides(
    item: SearchPass, current: TranscribeConfig, run: TranscribeConfig, run_kind: ModelKind
) -> TranscribeConfig:
    if item.model:
        model = None if str(item.model) == _BUNDLED_MODEL else to_path(item.model)
        current = replace(run, model=model)
        if find_model_kind(model) is not run_kind:
            current = replace(current, engine=None, dictionary=None, g2p=None)
            current = replace(current, lm_weight=None, word_penalty=None)
    return replace(
        current,
        engine=item.engine or current.engine,
        dictionary=item.dictionary or current.dictionary,
        lm=item.lm or current.lm,
    )


def _fill_defaults(item: Pass, config: TranscribeConfig) -> Pass:
    if isinstance(item, LmRescore) and item.lm is None:
        return replace(item, lm=config.rescore_lm)
    if isinstance(item, WordCache) and item.weight is None:
        return replace(item, weight=config.cache_weight)
    if isinstance(item, ReadLattices):
        penalty = config.word_penalty if item.word_penalty is None else item.word_penalty
        return replace(item, lm_weight=item.lm_weight or config.lm_weight, word_penalty=penalty)
    return item


def _get_search(config: TranscribeConfig, kind: ModelKind) -> SearchConfig:
    values = {f.name: getattr(config, f.name) for f in fields(SearchConfig) if f.name != "weights"}
    weights = replace(kind.weights, **get_weight_overrides(config.lm_weight, config.word_penalty))
    values["engine"] = config.engine or kind.engines[0]
    return SearchConfig(**values, weights=weights)
