"""Learn pronunciations from speech, filter them, and weight them by alignment.

Words match the transcripts of a corpus case-insensitively.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from asrbridge.core.alternatives import get_first_reading
from asrbridge.core.arguments import to_list
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike
from asrbridge.core.lexicon import Lexicon, Pronunciation, is_filler
from asrbridge.core.ngram import NgramModel
from asrbridge.core.phones import map_lexicon_to_model
from asrbridge.formats.g2p.word_list import read_word_list
from asrbridge.formats.inputs import CorpusLike
from asrbridge.formats.model.dictionary import format_unknown_phones
from asrbridge.language.collisions import CollisionIndex
from asrbridge.language.g2p.guessing import MAX_GUESSES, guess
from asrbridge.language.variant_selection import DEFAULT_MASS, is_weighted
from asrbridge.language.variants import (
    MAX_ROUNDS,
    FilterRound,
    Variant,
    VariantFilter,
    estimate_pronunciation_probabilities,
    iterate_variants,
    learn_variants,
    merge_variants,
)
from asrbridge.recipes.align import align
from asrbridge.recipes.align.selection import select_matching_speech
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.lexicon.phone_decoding import PronunciationDecoder, estimate_phone_prior
from asrbridge.recipes.lexicon.selection import (
    EvidenceSources,
    add_decoded_variants,
    drop_truncated_variants,
    select_pronunciations,
)
from asrbridge.recipes.lexicon.variant_report import VariantReportRow, build_report_rows
from asrbridge.recipes.objects import (
    G2PLike,
    LexiconLike,
    LmLike,
    ModelLike,
    load_object,
    store_object_fields,
    to_path,
)
from asrbridge.recipes.references import read_speech
from asrbridge.recipes.resources.g2p import read_g2p, round_probabilities
from asrbridge.recipes.resources.models import choose_dictionary, load_acoustic_model
from asrbridge.recipes.resources.new_words import (
    PronunciationProvider,
    boost_unigrams,
    log_g2p_warnings,
    look_up_words,
)
from asrbridge.recipes.resources.vocabulary import match_dictionary_words
from asrbridge.recipes.runner import Runner
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path

METHODS = ("likelihood", "decoding")

_N_PREDICTIONS = 20
"""The length of the G2P n-best lists that give candidates, priors and phone bigrams."""
_N_UNWEIGHTED_PREDICTIONS = 3
"""The default `nbest` where no likelihoods select among the predictions."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LexiconConfig:
    """The options of `filter_lexicon` and `learn_pronunciations`. Models are paths or objects.

    Args:
        model: The acoustic model. The default is the bundled US English one.
        dictionary: The pronunciations of the other words. The default is the model's own.
        lm: The language model. The default is the bundled US English one.
        g2p: The G2P model for words that the dictionary lacks.
        work: A directory that stores step results, so that a run can resume.

    Raises:
        LossError: An in-memory model has a structure that no toolkit's format can store.

    Example:
        >>> asrbridge.LexiconConfig(lm="lm.arpa", work="steps").work
        'steps'
    """

    model: ModelLike | None = None
    dictionary: LexiconLike | None = None
    lm: LmLike | None = None
    g2p: G2PLike | None = None
    work: PathLike | None = None
    jobs: int | None = None
    encoding: str = "utf-8"
    allow_pipes: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        store_object_fields(self)


@dataclass(frozen=True, slots=True)
class LexiconResult:
    """A revised lexicon, with the decision on each pronunciation variant."""

    lexicon: Lexicon
    failures: dict[str, Exception]
    """By segment id."""
    rows: tuple[VariantReportRow, ...] = ()
    """One report row for each variant."""
    rounds: tuple[FilterRound, ...] = ()
    weighted_lexicon: Lexicon | None = None
    """With `method="likelihood"`: `lexicon` with probabilities, which some formats cannot store."""


def _separate_probabilities(result: LexiconResult, method: str) -> LexiconResult:
    if method != "likelihood":
        return result
    lexicon = round_probabilities(result.lexicon, keep_probabilities=False)
    return replace(result, lexicon=lexicon, weighted_lexicon=result.lexicon)


def learn(
    corpus: CorpusLike,
    words: LexiconLike,
    settings: LexiconConfig | None = None,
    *,
    nbest: int | None = None,
    rounds: int = MAX_ROUNDS,
    filtered: bool = True,
    method: str = "likelihood",
) -> LexiconResult:
    """Learn the pronunciations of words from transcribed speech.

    Args:
        corpus: Audio with a text file beside each, a Kaldi data directory or a `Corpus`.
        words: A word list, with or without phones, or a `Lexicon`.
        settings: The models.
        nbest: The number of G2P predictions that a word with no known phones starts from. None
            is 20 if they are filtered by likelihood, and otherwise 3.
        rounds: The maximum number of rounds of the method `"decoding"`.
        filtered: Drop the variants that do not help recognition.
        method: How to filter them: see `filter_lexicon`.

    Returns:
        The new `lexicon`, each variant's decision in `rows`, and failed segments in `failures`.
        `weighted_lexicon` has the variants' probabilities.

    Raises:
        InputError: An input cannot be read, or the corpus has none of the words.

    Example:
        >>> _ = Path("names.txt").write_text("keeper")
        >>> config = asrbridge.LexiconConfig(dictionary="words.dic", lm="lm.arpa", jobs=1)
        >>> result = asrbridge.learn_pronunciations("data", "names.txt", config, filtered=False)
        >>> result.lexicon["keeper"][0].phones
        ('K', 'IY', 'P', 'ER')
    """
    _check_method(method)
    uses_likelihoods = filtered and method == "likelihood"
    nbest = nbest or (_N_PREDICTIONS if uses_likelihoods else _N_UNWEIGHTED_PREDICTIONS)
    with _open_context(settings or LexiconConfig()) as context:
        phones, encoding = context.model.phones, context.settings.encoding
        corpus, words = read_speech(corpus, encoding=encoding), to_path(words)
        word_list = read_word_list(words, phones, encoding=encoding)
        known_lexicon, oov_words = look_up_words(word_list, context.dictionary)
        predictions = context.provider.predict_nbest(oov_words, max(nbest, _N_PREDICTIONS))
        log_g2p_warnings(predictions, words)
        nbest_entries = {
            word: tuple(
                v if uses_likelihoods else Pronunciation(v.phones) for v in variants[:nbest]
            )
            for word, variants in predictions.lexicon.entries.items()
        }
        initial_lexicon = _lowercase_lexicon({**known_lexicon.entries, **nbest_entries})
        decoder = context.prepare_decoder(corpus, initial_lexicon, words)
        bigram_lexicon = _lowercase_lexicon(
            {**known_lexicon.entries, **predictions.lexicon.entries}
        )
        phone_prior = estimate_phone_prior(context.dictionary, context.model.silence)

        def propose_variants(lexicon: Lexicon) -> Lexicon:
            return decoder.decode_phones(lexicon, bigram_lexicon, phone_prior)

        variant_filter = context.create_variant_filter(decoder, initial_lexicon)
        if uses_likelihoods:
            candidates = add_decoded_variants(initial_lexicon, propose_variants(initial_lexicon))
            sources = EvidenceSources(
                decoder.score_variants(candidates),
                CollisionIndex(context.dictionary, context.read_lm()),
                initial_lexicon=initial_lexicon,
            )
            learned_lexicon, rows = select_pronunciations(candidates, sources)
        elif filtered:
            learned_lexicon = learn_variants(
                initial_lexicon,
                variant_filter,
                lambda lexicon: drop_truncated_variants(
                    propose_variants(lexicon), initial_lexicon, decoder
                ),
                rounds,
            )
            rows = build_report_rows(variant_filter)
        else:
            learned_lexicon = merge_variants(initial_lexicon, propose_variants(initial_lexicon))
            rows = []
    origins = {
        (word, " ".join(phones)): origin
        for origin, entries in (("given", known_lexicon.entries), ("g2p", nbest_entries))
        for word, phones in iterate_variants(_lowercase_lexicon(entries))
    }
    rows = [row._replace(origin=origins.get((row.word, row.phones), "audio")) for row in rows]
    spellings = _index_spellings(word_list)
    result = LexiconResult(
        Lexicon({spellings[w]: learned_lexicon[w] for w in sorted(learned_lexicon.entries)}),
        decoder.failures,
        _respell_rows(rows, spellings),
        tuple(variant_filter.rounds),
    )
    return _separate_probabilities(result, method)


def filter_dictionary(
    corpus: CorpusLike | None,
    dictionary: LexiconLike,
    settings: LexiconConfig | None = None,
    *,
    method: str = "likelihood",
    mass: float = DEFAULT_MASS,
    other_g2p: PathLike | Sequence[G2PLike] = (),
) -> LexiconResult:
    r"""Drop the pronunciation variants that do not help recognition, with or without audio.

    Args:
        corpus: Audio with a text file beside each, a Kaldi data directory, a `Corpus`, or None.
        dictionary: The variants, with probabilities or best first. They override those of
            `settings.dictionary`.
        settings: The models.
        method: `"likelihood"` weighs priors, forced-alignment scores and homophones, and sets
            probabilities. `"decoding"` decodes `corpus` repeatedly, as in the LIUM paper.
        mass: The cumulative probability to keep for a word that is not in `corpus`.
        other_g2p: G2P models whose probabilities are averaged with those of `dictionary`. A word
            that is not in `corpus` loses the variants that none of them predicts.

    Returns:
        The new `lexicon`, each variant's decision in `rows`, and failed segments in `failures`.
        `weighted_lexicon` has the variants' probabilities.

    Raises:
        InputError: An input cannot be read, the model lacks a phone, or the corpus has none of
            the words.

    Example:
        >>> _ = Path("variants.dic").write_text("keeper K IY P ER\nkeeper(2) S AO NG")
        >>> config = asrbridge.LexiconConfig(dictionary="words.dic", lm="lm.arpa", jobs=1)
        >>> result = asrbridge.filter_lexicon(None, "variants.dic", config, mass=0.7)
        >>> [variant.phones for variant in result.lexicon["keeper"]]
        [('K', 'IY', 'P', 'ER')]
    """
    _check_method(method)
    if not 0 < mass <= 1:
        raise InputError(f"`mass` must be in (0, 1], got {mass}")
    if method == "decoding" and (corpus is None or other_g2p or mass != DEFAULT_MASS):
        raise InputError("`method='decoding'` needs audio, and takes no `mass` or `other_g2p`")
    with _open_context(settings or LexiconConfig()) as context:
        lexicon = load_object(dictionary, "dictionary", context.settings.encoding)
        dictionary = "`dictionary`" if isinstance(dictionary, Lexicon) else dictionary
        if corpus is not None:
            corpus = read_speech(corpus, encoding=context.settings.encoding)
            lexicon = map_lexicon_to_model(lexicon, context.model)
            if unknown := format_unknown_phones(lexicon, context.model):
                raise InputError(f"the acoustic model lacks the phones {unknown}", dictionary)
        candidates = _lowercase_lexicon(
            {word: variants for word, variants in lexicon.entries.items() if not is_filler(word)}
        )
        decoder = (
            None if corpus is None else context.prepare_decoder(corpus, candidates, dictionary)
        )
        if decoder and method == "decoding":
            variant_filter = context.create_variant_filter(decoder, candidates)
            selected = variant_filter.filter_lexicon(candidates)
            rows, rounds = build_report_rows(variant_filter), tuple(variant_filter.rounds)
        else:
            sources = context.collect_sources(candidates, decoder, to_list(other_g2p))
            (selected, rows), rounds = select_pronunciations(candidates, sources, mass), ()
    entries = {
        word: _restrict_variants(variants, selected.entries.get(word.lower(), ()))
        for word, variants in lexicon.entries.items()
    }
    failures = decoder.failures if decoder else {}
    report_rows = _respell_rows(rows, _index_spellings(lexicon))
    result = LexiconResult(Lexicon(entries), failures, report_rows, rounds)
    return _separate_probabilities(result, method)


def estimate_probabilities(
    corpus: CorpusLike, settings: LexiconConfig | None = None, *, smoothing: float = 1.0
) -> LexiconResult:
    """Estimate pronunciation probabilities from forced-alignment counts."""
    if not 0 < smoothing < float("inf"):
        raise InputError(f"smoothing must be a finite number above 0, got {smoothing}")
    settings = settings or LexiconConfig()
    with _open_context(settings) as context:
        lexicon, path = context.dictionary, context.provider.dictionary.path
    alignment_result = align(
        corpus,
        model=settings.model,
        dictionary=path,
        guess=True,
        g2p=settings.g2p,
        jobs=settings.jobs,
        encoding=settings.encoding,
        allow_pipes=settings.allow_pipes,
        progress=settings.progress,
    )
    counts: Counter[Variant] = Counter()
    for word in (word for segment in alignment_result.transcript for word in segment.words or ()):
        forms = match_dictionary_words(word.text, lexicon, context.model.fillers) or ()
        if len(forms) == 1:
            counts[forms[0], tuple(phone.text for phone in word.phones)] += 1
    return LexiconResult(
        estimate_pronunciation_probabilities(lexicon, counts, smoothing), alignment_result.failures
    )


class _LearningContext:
    """The acoustic model, dictionary and G2P model shared by the learning steps."""

    def __init__(self, runner: Runner, settings: LexiconConfig) -> None:
        model_handle = load_acoustic_model(to_path(settings.model), "sphinx", settings.encoding)
        source = choose_dictionary(model_handle, to_path(settings.dictionary), settings.encoding)
        self.settings, self.model = settings, model_handle.loaded.model
        self.provider = PronunciationProvider(runner, model_handle, source, to_path(settings.g2p))
        self._lm_path = to_path(settings.lm) or get_bundled_model_path("en-us.lm.bin")

    @cached_property
    def dictionary(self) -> Lexicon:
        return self.provider.read_lexicon()

    def read_lm(self) -> NgramModel:
        return load_object(self._lm_path, "lm", self.settings.encoding)

    def collect_sources(
        self, lexicon: Lexicon, decoder: PronunciationDecoder | None, other_g2p: list[G2PLike]
    ) -> EvidenceSources:
        """Collect the acoustic scores, homophones and G2P predictions for `lexicon`.

        Without audio, `lexicon` may be in other phones than the model's. The default dictionary,
        LM and G2P model do not apply to it then.
        """
        settings, index = self.settings, None
        has_model_phones = lexicon.phones <= set(self.model.phones)
        if has_model_phones:
            index = CollisionIndex(self.dictionary, self.read_lm())
        elif settings.dictionary and settings.lm:
            dictionary = load_object(settings.dictionary, "dictionary", settings.encoding)
            index = CollisionIndex(dictionary, self.read_lm())
        else:
            _log.warning(
                "homophones were not checked: the phones %s need their own `dictionary` and `lm`",
                format_truncated_list(sorted(lexicon.phones - set(self.model.phones)), 5),
            )
        words = [word for word, variants in lexicon.entries.items() if len(variants) > 1]
        n = min(max([_N_PREDICTIONS, *(len(lexicon[word]) for word in words)]), MAX_GUESSES)
        models = other_g2p
        if not models:  # A G2P model then only supplies the missing probabilities.
            words = [word for word in words if not is_weighted(lexicon[word])]
            models = [settings.g2p] if settings.g2p else []
        predictions = []
        for path in map(to_path, models if words else ()):
            predicted = guess([read_g2p(path, settings.encoding)], words, n).lexicon
            if predicted and has_model_phones:
                predicted = map_lexicon_to_model(predicted, self.model)
            if other_g2p and 2 * len(predicted.phones & lexicon.phones) <= len(predicted.phones):
                raise InputError("its predictions are not in the dictionary's phone set", path)
            predictions.append(predicted)
        if has_model_phones and not models:
            predictions.append(self.provider.predict_nbest(words, n).lexicon)
        occurrences = decoder.score_variants(lexicon) if decoder else {}
        return EvidenceSources(occurrences, index, predictions, requires_agreement=bool(other_g2p))

    def prepare_decoder(
        self, corpus: Corpus, initial_lexicon: Lexicon, lexicon_path: PathLike
    ) -> PronunciationDecoder:
        """Align `corpus` and adapt to its speakers. `initial_lexicon` must be lowercase."""
        corpus, failures = select_matching_speech(
            self.provider,
            corpus,
            self.settings.allow_pipes,
            initial_lexicon,
            reject_mismatched=True,
        )
        if failures and not any(segment.words for segment in corpus.segments):
            segment_id, error = next(iter(failures.items()))
            raise InputError(f"no segment is usable; {segment_id}: {error}")
        full_lexicon = Lexicon({**self.dictionary.entries, **initial_lexicon.entries})
        transcripts = {
            s.id: [word.text for word in get_first_reading(s.words)]
            for s in corpus.segments
            if s.words
        }
        full_lexicon = self.provider.complete_lexicon(
            full_lexicon, (w for text in transcripts.values() for w in text)
        )
        texts = {}
        context_entries: dict[str, tuple[Pronunciation, ...]] = {}
        for utterance_id, text in transcripts.items():
            matches = [
                match_dictionary_words(word, full_lexicon, self.model.fillers) for word in text
            ]
            if oov_words := [
                word for word, forms in zip(text, matches, strict=True) if forms is None
            ]:
                failures[utterance_id] = InputError(
                    f"no pronunciation for {format_truncated_list(oov_words)}"
                )
                continue
            words = [word for forms in matches for word in forms or () if not is_filler(word)]
            texts[utterance_id] = [word.lower() for word in words if word in full_lexicon]
            context_entries |= {
                word.lower(): full_lexicon[word] for word in words if word in full_lexicon
            }
        if not context_entries.keys() & initial_lexicon.entries.keys():
            message = (
                "the corpus says none of its words, such as "
                f"{format_truncated_list(initial_lexicon.entries, 5)}"
            )
            raise InputError(message, lexicon_path)
        decoder = PronunciationDecoder(
            self.provider,
            corpus,
            texts,
            Lexicon(context_entries),
            initial_lexicon,
            self.settings.allow_pipes,
        )
        decoder.failures |= failures
        return decoder

    def create_variant_filter(self, decoder: PronunciationDecoder, words: Lexicon) -> VariantFilter:
        """Create the filter of the method `decoding`, with `words` added to the LM."""
        general_lm = Source.of(self._lm_path, self.settings.encoding)

        def decode_utterances(lexicon: Lexicon, ids: list[str]) -> dict[str, list[Variant]]:
            lm = boost_unigrams(self.provider.runner, general_lm, words.entries)
            return decoder.decode_words(lm, lexicon, [n for n in ids if n not in decoder.failures])

        return VariantFilter(
            {n: decoder.texts[n] for n in decoder.utterance_ids}, decode_utterances
        )


@contextmanager
def _open_context(settings: LexiconConfig) -> Iterator[_LearningContext]:
    with Runner(settings.work, settings.jobs, progress=settings.progress) as runner:
        yield _LearningContext(runner, settings)


def _check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")


def _lowercase_lexicon(entries: Mapping[str, tuple[Pronunciation, ...]]) -> Lexicon:
    """Merge the words that differ in case. Of duplicate variants, the first is kept."""
    merged: dict[str, dict[tuple[str, ...], Pronunciation]] = {}
    for word, variants in entries.items():
        for variant in variants:
            merged.setdefault(word.lower(), {}).setdefault(variant.phones, variant)
    return Lexicon({word: tuple(variants.values()) for word, variants in merged.items()})


def _restrict_variants(
    variants: tuple[Pronunciation, ...], selected: tuple[Pronunciation, ...]
) -> tuple[Pronunciation, ...]:
    """Return the `variants` in `selected`, with its order and probabilities, or else all."""
    by_phones = {variant.phones: variant for variant in variants}
    retained = (s for s in selected if s.phones in by_phones)
    return (
        tuple(by_phones[s.phones]._replace(probability=s.probability) for s in retained) or variants
    )


def _index_spellings(lexicon: Lexicon) -> dict[str, str]:
    return {word.lower(): word for word in reversed([*lexicon.entries])}


def _respell_rows(
    rows: Iterable[VariantReportRow], spellings: Mapping[str, str]
) -> tuple[VariantReportRow, ...]:
    sorted_rows = sorted(rows, key=lambda row: row.word)
    return tuple(row._replace(word=spellings[row.word]) for row in sorted_rows)
