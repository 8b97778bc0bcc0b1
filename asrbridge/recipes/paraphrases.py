"""Learn a paraphrase table from parallel text, and reword messages with tables or a model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from asrbridge.core.arguments import to_list
from asrbridge.core.bundled import DATA_DIRECTORY
from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike, numbered_lines
from asrbridge.core.models.paraphrases import Paraphrase, ParaphraseTable, Phrase
from asrbridge.core.models.tagger import Tagger
from asrbridge.formats.native import tagger as tagger_file
from asrbridge.formats.text import ppdb
from asrbridge.language.paraphrase.rewording import (
    Edit,
    Paraphraser,
    list_lookup_phrases,
    list_paraphrases,
)
from asrbridge.language.paraphrase.rules import RuleTable, parse_rules
from asrbridge.recipes.resources.intelligibility import IntelligibilityScorer
from asrbridge.recipes.resources.neural_paraphrases import NeuralParaphraser
from asrbridge.recipes.runner import Runner

BUNDLED_TABLE = "bundled"
"""Denotes the bundled rules in a list of tables."""


def paraphrase(
    messages: str | Sequence[str],
    tables: PathLike | Sequence[PathLike] = (),
    *,
    max_count: int = 8,
    changes: int = 1,
    encoding: str = "utf-8",
    paraphraser: PathLike | None = None,
    entailment_model: PathLike | None = None,
    device: str = "cpu",
) -> list[list[str]]:
    """Return up to `max_count` paraphrases of each message, of up to `changes` edits each.

    `tables` are in PPDB format, and default to the bundled rules. `paraphraser` is a Hugging Face
    sequence-to-sequence model, whose candidates `entailment_model` must accept.
    """
    messages = to_list(messages)
    edit_lists = propose_edits(messages, tables, encoding, paraphraser, entailment_model, device)
    return [
        list_paraphrases(message, edits, changes)[:max_count]
        for message, edits in zip(messages, edit_lists, strict=True)
    ]


def propose_edits(
    messages: Sequence[str],
    tables: PathLike | Sequence[PathLike],
    encoding: str,
    paraphraser: PathLike | None,
    entailment_model: PathLike | None,
    device: str,
) -> list[list[Edit]]:
    """Return each message's edits from all sources, best first. See `paraphrase`."""
    if entailment_model and not paraphraser:
        raise InputError("`entailment_model` needs `paraphraser`")
    source_phrases = {phrase for message in messages for phrase in list_lookup_phrases(message)}
    rules: RuleTable = {}
    merged = defaultdict[Phrase, list[Paraphrase]](list)
    for path in to_list(tables) or [BUNDLED_TABLE]:
        if str(path) == BUNDLED_TABLE:
            rules = load_bundled_rules()
            continue
        for phrase, paraphrases in ppdb.read_ppdb(path, source_phrases, encoding=encoding).items():
            merged[phrase] += paraphrases
    with Runner(None, 1) as runner:
        lm = IntelligibilityScorer.prepare_models(runner).loaded.lm
    reworder = Paraphraser(rules, merged, load_english_tagger(), lm)
    edit_lists = [reworder.propose_edits(message) for message in messages]
    if not paraphraser:
        return edit_lists
    generator = NeuralParaphraser(reworder, paraphraser, entailment_model, device)
    generated = generator.propose_edits(messages)
    return [
        reworder.filter_edits(message, edits + generated_edits)
        for message, edits, generated_edits in zip(messages, edit_lists, generated, strict=True)
    ]


@cache
def load_bundled_rules() -> RuleTable:
    return parse_rules(line for _, line in numbered_lines(DATA_DIRECTORY / "paraphrases-en.txt"))


def learn_paraphrases(
    paths: PathLike | Iterable[PathLike], *, encoding: str = "utf-8"
) -> ParaphraseTable:
    """Learn a table from files of `English<TAB>translation` lines, one per language."""
    from asrbridge.language.paraphrase.pivoting import extract_paraphrases

    return extract_paraphrases(
        [_read_bitext(path, encoding) for path in to_list(paths)], load_english_tagger()
    )


@cache
def load_english_tagger() -> Tagger:
    return tagger_file.read_tagger(DATA_DIRECTORY / "tagger-en.npz")


def _read_bitext(path: PathLike, encoding: str) -> list[tuple[str, str]]:
    pairs = []
    for line, text in numbered_lines(path, encoding):
        columns = [" ".join(column.split()) for column in text.split("\t") if column.strip()]
        if len(columns) < 2:
            raise InputError(
                "expected an English sentence, a tab and its translation", path, line=line
            )
        pairs.append((columns[0], columns[1]))
    if not pairs:
        raise InputError("has no sentences", path)
    return pairs
