"""The passes that make up a run of `transcribe`. Each is a frozen dataclass.

>>> passes = [Decode(), Adapt(), Decode(engine="kaldi"), LmRescore(lm="big.arpa"), Consensus()]
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import wraps
from itertools import batched
from typing import ClassVar, override

from asrbridge.core.arguments import to_list
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.recipes.decoding import external, steps
from asrbridge.recipes.decoding.adaptation import CorpusAdaptation, adapt_speakers, sample_chunks
from asrbridge.recipes.decoding.bundled_lm import InterpolatedLm
from asrbridge.recipes.decoding.context import DecodingContext, PassResult
from asrbridge.recipes.decoding.gaussian_decoder import (
    PRUNING_THRESHOLDS,
    UNADAPTED_THRESHOLD_SCALE,
    GaussianDecoder,
)
from asrbridge.recipes.decoding.grammar import GrammarPassDecoder, add_word_posteriors
from asrbridge.recipes.decoding.hypothesis import Hypotheses, Hypothesis
from asrbridge.recipes.decoding.interfaces import LatticeRescorer
from asrbridge.recipes.decoding.rescoring_lm import RescoringLm
from asrbridge.recipes.features.chunks import Chunk
from asrbridge.recipes.objects import LexiconLike, LmLike, ModelLike, store_object_fields, to_path
from asrbridge.recipes.references import read_reference
from asrbridge.recipes.runner import Result
from asrbridge.recipes.workflow.python_steps import translate_user_errors


@dataclass(frozen=True, kw_only=True)
class Pass(ABC):
    """One item of a run's list of passes. `ChunkPass` is the simplest to subclass."""

    name: str = "custom"
    """The label in the table of error rates, and what `Combine` refers to."""
    intermediate: bool = False
    """Whether the pass has no number and no transcript of its own."""

    needs: ClassVar[str | None] = "words"
    """What the previous pass must give: `"lattices"`, `"words"` or None."""
    gives: ClassVar[str | None] = "words"
    """`"lattices"` (with their best words), `"words"`, `"posteriors"`, or None if unchanged."""

    @abstractmethod
    def run(self, context: DecodingContext) -> PassResult | None:
        """Return a hypothesis for each chunk, or None to keep those of the previous pass."""


@dataclass(frozen=True, kw_only=True)
class WeightedPass(Pass):
    """A pass that may set the weights of its lattices."""

    lm_weight: float | None = None
    word_penalty: float | None = None

    gives = "lattices"

    def __post_init__(self) -> None:
        store_object_fields(self)
        check_weights(self.lm_weight, self.word_penalty)

    @property
    def weight_overrides(self) -> steps.WeightOverrides:
        return get_weight_overrides(self.lm_weight, self.word_penalty)


@dataclass(frozen=True, kw_only=True)
class SearchPass(WeightedPass):
    """A pass that runs an acoustic model. What it sets here also holds for the passes after it."""

    model: ModelLike | None = None
    """A path, a hub name or `"bundled"`. It resets the next three fields to those of the run."""
    engine: str | None = None
    dictionary: LexiconLike | None = None
    lm: LmLike | None = None


@dataclass(frozen=True, kw_only=True)
class Decode(SearchPass):
    """Search the audio, with the model's latest adaptation if it has one, and keep lattices."""

    name: str = "search"
    sample_seconds: float | None = None
    """Decode only about this much of each speaker, to supervise an `Adapt`."""
    pruning_threshold: float | None = None
    """For a Gaussian model, replaces the threshold of `effort`. Lower is faster."""

    needs = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive(
            sample_seconds=self.sample_seconds, pruning_threshold=self.pruning_threshold
        )

    @override
    def run(self, context: DecodingContext) -> PassResult:
        chunks, decoder = context.get_model_chunks(), context.search.decoder
        if self.sample_seconds:
            chunks = {
                chunk: chunks[chunk]
                for speaker_chunks in context.speech.speakers.values()
                for chunk in sample_chunks(filter(chunks.get, speaker_chunks), self.sample_seconds)
            }
        if not isinstance(decoder, GaussianDecoder):
            hypotheses = context.map_chunks(
                steps.decode_chunk,
                {c: (decoder, m, self.weight_overrides) for c, m in chunks.items()},
            )
            return PassResult(self.name, hypotheses, hypotheses)
        adaptations = context.get_adaptations(decoder.model_handle)
        weights = replace(context.config.weights, **self.weight_overrides)
        threshold = self.pruning_threshold or PRUNING_THRESHOLDS[context.config.effort] * (
            1 if adaptations else UNADAPTED_THRESHOLD_SCALE
        )
        hypotheses = context.map_chunks(
            type(decoder).decode_adapted,
            {c: (decoder, m, adaptations.get(m), weights, threshold) for c, m in chunks.items()},
        )
        return PassResult(self.name, hypotheses, hypotheses, decoder.model_handle)


@dataclass(frozen=True, kw_only=True)
class Adapt(Pass):
    """Adapt the next `Decode` or `AcousticRescore`'s Gaussian model, on the previous pass's words.

    Each speaker's features get a CMLLR transform. `mllr` and `map` then move the Gaussians.
    """

    name: str = "adaptation"
    mllr: bool = True
    map: bool = True
    max_seconds: float = 900.0
    """The limit on each speaker's adaptation data."""

    gives = None

    def __post_init__(self) -> None:
        _check_positive(max_seconds=self.max_seconds)

    @override
    def run(self, context: DecodingContext) -> None:
        decoder, chunks = _get_gaussian_decoder(context), context.get_model_chunks()
        model_handle, stage = decoder.model_handle, f"adaptation {len(context.results)}"
        speakers = {
            name: [chunk for chunk in speaker_chunks if chunk in chunks]
            for name, speaker_chunks in context.speech.speakers.items()
            if speaker_chunks
        }
        hypotheses = context.hypotheses
        samples = {
            name: sample_chunks(filter(hypotheses.get, speaker_chunks), self.max_seconds)
            for name, speaker_chunks in speakers.items()
        }
        if context.latest.aligned_with != model_handle:
            adaptations = context.get_adaptations(model_handle)
            arguments = {
                c: (decoder, chunks[c], adaptations.get(chunks[c]), hypotheses[c])
                for sample in samples.values()
                for c in sample
            }
            hypotheses = context.map_chunks(GaussianDecoder.align_hypothesis, arguments)
        previous = context.adaptations.get(model_handle.source, CorpusAdaptation(model_handle))
        adaptation = adapt_speakers(
            context.runner,
            stage,
            replace(previous, model_handle=model_handle),
            {name: [chunks[c] for c in members] for name, members in speakers.items()},
            {
                name: {chunks[c]: hypotheses[c] for c in sample if c in hypotheses}
                for name, sample in samples.items()
            },
        )
        context.failures |= {c: e for c, m in chunks.items() if (e := adaptation.failures.get(m))}
        selected = {
            m: replace(a, mllr=self.mllr, map=self.map) for m, a in adaptation.chunks.items()
        }
        context.adaptations[model_handle.source] = replace(adaptation, chunks=selected)


@dataclass(frozen=True, kw_only=True)
class AcousticRescore(SearchPass):
    """Recompute the lattices' acoustic scores with a Gaussian model and cross-word context."""

    name: str = "acoustic rescoring"

    needs = "lattices"

    @override
    def run(self, context: DecodingContext) -> PassResult:
        decoder, chunks = _get_gaussian_decoder(context), context.get_model_chunks()
        adaptations = context.get_adaptations(decoder.model_handle)
        weights = replace(context.config.weights, **self.weight_overrides)
        arguments = {
            c: (decoder, chunks[c], adaptations.get(chunks[c]), weights, previous)
            for c, previous in context.hypotheses.items()
        }
        hypotheses = context.map_chunks(type(decoder).rescore_adapted, arguments)
        return PassResult(self.name, hypotheses, hypotheses, decoder.model_handle)


@dataclass(frozen=True, kw_only=True)
class LmRescore(WeightedPass):
    """Rescore the lattices with another LM, or with the search's LM at its full order."""

    name: str = "language rescoring"
    lm: LmLike | None = None
    """An n-gram model, an `lm serve` address or a causal LM. None is the run's `rescore_lm`."""

    needs = "lattices"

    @override
    def run(self, context: DecodingContext) -> PassResult:
        search, hypotheses = context.search, context.hypotheses
        named = search.rescorers_by_lm.get(to_path(self.lm)) if self.lm else None
        named_ngram = named if isinstance(named, RescoringLm) else None
        ngram = named_ngram or search.rescorer
        if search.lm_adapter:
            ngram = search.lm_adapter.build_rescoring_lm(named_ngram, hypotheses.values())
        if isinstance(ngram, InterpolatedLm):
            hypotheses = self._rescore_by_speaker(context, ngram, hypotheses)
        elif ngram or self.weight_overrides:
            hypotheses = self._rescore_lattices(context, ngram, hypotheses)
        if named and not named_ngram:  # A neural LM is interpolated with the n-gram scores.
            hypotheses = self._rescore_lattices(context, named, hypotheses)
        return PassResult(self.name, hypotheses, hypotheses)

    def _rescore_by_speaker(
        self, context: DecodingContext, lm: InterpolatedLm, hypotheses: Hypotheses
    ) -> Hypotheses:
        speakers = _group_by_speaker(context, hypotheses)
        outcome = context.runner.map(
            "mixture weights",
            InterpolatedLm.estimate_weight,
            {name: (lm, [hypotheses[c] for c in chunks]) for name, chunks in speakers.items()},
        )
        context.failures |= {c: e for name, e in outcome.failures.items() for c in speakers[name]}
        arguments = {
            c: (replace(lm, domain_weight=weight.load()), hypotheses[c], self.weight_overrides)
            for name, weight in outcome.results.items()
            for c in speakers[name]
        }
        return context.map_chunks(steps.rescore_single, arguments)

    def _rescore_lattices(
        self, context: DecodingContext, rescorer: LatticeRescorer | None, hypotheses: Hypotheses
    ) -> Hypotheses:
        overrides = self.weight_overrides
        if rescorer is None or rescorer.batch_size == 1:
            return context.map_chunks(
                steps.rescore_single, {c: (rescorer, h, overrides) for c, h in hypotheses.items()}
            )
        ordered = sorted(hypotheses, key=lambda chunk: (chunk.seconds, hypotheses[chunk].key))
        arguments = {
            batch: (rescorer, [hypotheses[chunk] for chunk in batch], overrides)
            for batch in batched(ordered, rescorer.batch_size, strict=False)
        }
        outcome = context.runner.map(context.stage, steps.rescore_batch, arguments)
        context.failures |= {c: error for batch, error in outcome.failures.items() for c in batch}
        selections = {
            chunk: (result, index)
            for batch, result in outcome.results.items()
            for index, chunk in enumerate(batch)
        }
        return context.map_chunks(steps.select_hypothesis, selections)


@dataclass(frozen=True, kw_only=True)
class WordCache(Pass):
    """Favor the words in a speaker's other chunks, as counted in the last numbered pass."""

    name: str = "word cache"
    weight: float | None = None
    """The interpolation weight of the cache. None is the run's `cache_weight`."""

    needs = gives = "lattices"

    def __post_init__(self) -> None:
        if not 0 <= (self.weight or 0) < 1:
            raise InputError(f"weight must be in [0, 1), got {self.weight}")

    @override
    def run(self, context: DecodingContext) -> PassResult:
        hypotheses, language = context.hypotheses, context.search.language
        counted = context.results[-1].lattices if context.results else None
        counted = counted if counted and counted.keys() >= hypotheses.keys() else hypotheses
        counted = {chunk: counted[chunk] for chunk in hypotheses}
        speakers = _group_by_speaker(context, counted) if self.weight and language else {}
        outcome = context.runner.map(
            "word cache",
            steps.count_words,
            {name: ([counted[c] for c in cs],) for name, cs in speakers.items() if len(cs) > 1},
        )
        context.failures |= {c: e for name, e in outcome.failures.items() for c in speakers[name]}
        arguments = {
            chunk: (hypotheses[chunk], counted[chunk], counts, language, self.weight)
            for name, counts in outcome.results.items()
            for chunk in speakers[name]
        }
        hypotheses |= context.map_chunks(steps.apply_word_cache, arguments)
        return PassResult(self.name, hypotheses, hypotheses)


@dataclass(frozen=True, kw_only=True)
class Consensus(Pass):
    """Build confusion networks, and select each slot's most probable word, with its posterior."""

    name: str = "consensus"

    needs, gives = "lattices", "posteriors"

    @override
    def run(self, context: DecodingContext) -> PassResult:
        is_grammar = isinstance(context.search.decoder, GrammarPassDecoder)
        step = add_word_posteriors if is_grammar else steps.decode_consensus
        lattices = context.hypotheses
        hypotheses = context.map_chunks(step, {chunk: (h,) for chunk, h in lattices.items()})
        return PassResult(self.name, hypotheses, lattices)


@dataclass(frozen=True, kw_only=True)
class Combine(Pass):
    """Combine earlier passes, by adding the posteriors of their aligned confusion networks."""

    name: str = "combination"
    passes: tuple[str, ...]
    """The names of two or more earlier passes. The first wins a tie."""
    weights: tuple[float, ...] = ()
    """One for each of `passes`. By default they are equal."""

    gives = "posteriors"

    def __post_init__(self) -> None:
        object.__setattr__(self, "passes", tuple(to_list(self.passes)))
        object.__setattr__(self, "weights", tuple(self.weights))
        if len(self.passes) < 2:
            raise InputError(f"passes must name two or more passes, got {list(self.passes)}")
        weights = self.weights
        if weights and not (len(weights) == len(self.passes) and all(0 < w < 1e9 for w in weights)):
            raise InputError(
                f"weights must be {len(self.passes)} positive numbers, got {list(weights)}"
            )

    @override
    def run(self, context: DecodingContext) -> PassResult:
        results = [context.named_results[name] for name in self.passes]
        systems = [result.lattices or result.hypotheses for result in results]
        priors = self.weights or (1.0,) * len(systems)
        arguments = {c: ([system[c] for system in systems], priors) for c in context.hypotheses}
        return PassResult(self.name, context.map_chunks(steps.combine_hypotheses, arguments))


@dataclass(frozen=True, kw_only=True)
class ReadLattices(WeightedPass):
    """Start from timed lattices made elsewhere, whose ids are those of the segments."""

    name: str = "input lattices"
    path: PathLike

    needs = None

    @override
    def run(self, context: DecodingContext) -> PassResult:
        lattices = external.import_lattices(
            context.runner, context.corpus, self.path, context.config.encoding
        )
        arguments = {
            chunk: (lattice.result, lattice.offset - chunk.start, self.weight_overrides)
            for name, chunks in context.speech.chunks.items()
            for chunk, lattice in zip(chunks, lattices[name], strict=True)
        }
        hypotheses = context.map_chunks(external.shift_lattice, arguments)
        return PassResult(self.name, hypotheses, hypotheses)


@dataclass(frozen=True, kw_only=True)
class ReadTranscript(Pass):
    """Take the words of a transcript made elsewhere, for `Adapt` or `Combine`."""

    name: str = "input transcript"
    path: PathLike

    needs = None

    @override
    def run(self, context: DecodingContext) -> PassResult:
        transcript = read_reference(self.path, context.corpus, encoding=context.config.encoding)
        words, failures = external.assign_words(transcript, context.corpus, context.speech)
        context.failures |= failures
        arguments = {c: (w,) for c, w in words.items() if c not in context.failures}
        return PassResult(self.name, context.map_chunks(external.create_hypothesis, arguments))


@dataclass(frozen=True, kw_only=True)
class ChunkPass(Pass):
    """The base class of a user's pass, which runs in parallel and resumes like the others.

    A subclass that returns lattices sets `needs = gives = "lattices"`.
    """

    @abstractmethod
    def process_chunk(self, chunk: Chunk, hypothesis: Hypothesis) -> Hypothesis:
        """Return the new result for `chunk`, given the previous pass's."""

    @override
    def run(self, context: DecodingContext) -> PassResult:
        @wraps(type(self).process_chunk)  # The runner then fingerprints the subclass's code.
        def step(_fields: str, chunk: Chunk, previous: Result[Hypothesis] | None) -> Hypothesis:
            with translate_user_errors():
                result = self.process_chunk(chunk, previous.load() if previous else Hypothesis())
            if not isinstance(result, Hypothesis):
                raise InputError(f"process_chunk must return a Hypothesis, got {result!r:.80}")
            return result if self.gives == "lattices" else Hypothesis(result.words)

        fields = json.dumps([type(self).__qualname__, vars(self)], default=repr)
        chunks, inputs = context.get_model_chunks(), context.hypotheses if self.needs else None
        arguments = {
            chunk: (fields, chunks[chunk], inputs and inputs[chunk])
            for chunk in (chunks if inputs is None else inputs)
        }
        hypotheses = context.map_chunks(step, arguments)
        return PassResult(self.name, hypotheses, hypotheses if self.gives == "lattices" else None)


def check_weights(lm_weight: float | None, word_penalty: float | None) -> None:
    if lm_weight is not None and not 0 < lm_weight <= 100:
        raise InputError(f"`lm_weight` must be in (0, 100], got {lm_weight}")
    if not abs(word_penalty or 0) <= 100:
        raise InputError(f"`word_penalty` must be in [-100, 100], got {word_penalty}")


def get_weight_overrides(
    lm_weight: float | None, word_penalty: float | None
) -> steps.WeightOverrides:
    values = {"lm_scale": lm_weight, "word_penalty": word_penalty}
    return {name: float(value) for name, value in values.items() if value is not None}


def _check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise InputError(f"{name} must be positive, got {value}")


def _group_by_speaker(context: DecodingContext, hypotheses: Hypotheses) -> dict[str, list[Chunk]]:
    """Return each speaker's chunks in `hypotheses`, in an order independent of the input's."""
    return {
        name: sorted(set(filter(hypotheses.get, chunks)), key=lambda c: hypotheses[c].key)
        for name, chunks in context.speech.speakers.items()
    }


def _get_gaussian_decoder(context: DecodingContext) -> GaussianDecoder:
    assert isinstance(context.search.decoder, GaussianDecoder)  # `run_plan` has checked it.
    return context.search.decoder
