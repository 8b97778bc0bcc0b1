"""The default LM: pocketsphinx's trigram, interpolated with the bundled 4-gram of novels."""

import pytest

from asrbridge.core.transcript import Word
from asrbridge.recipes.decoding.bundled_lm import NOVELS_LM
from asrbridge.recipes.decoding.hypothesis import Hypothesis
from asrbridge.recipes.decoding.rescoring_lm import RescoringLm
from asrbridge.recipes.runner import Runner
from asrbridge.recipes.transcribe.config import TranscribeConfig, plan_passes
from asrbridge.wrappers.pocketsphinx_library import get_bundled_model_path

NOVEL = (
    "she could scarcely conceal her astonishment when mister harding entered the drawing room "
    "but i daresay he has not the least notion of it said she with a sigh"
)
CALL = (
    "hi um i lost my credit card and i'd like to check my account online yeah okay "
    "so can you guys email me a new password to my cell phone"
)


def create_hypothesis(text):
    return Hypothesis(tuple(map(Word, text.split())))


def prepare_search(runner, **options):
    planned = plan_passes(TranscribeConfig(**options)).passes[0]
    return planned.kind.prepare_search(runner, planned.config)


@pytest.fixture(scope="module")
def runner():
    with Runner(None, jobs=1) as runner:
        yield runner


def test_weight_of_novels_follows_recognized_words(runner):
    rescorer = prepare_search(runner).rescorer
    results = runner.map("words", create_hypothesis, {"novel": (NOVEL,), "call": (CALL * 3,)})
    assert rescorer.estimate_weight([results.results["novel"]]) >= 0.7
    assert rescorer.estimate_weight([results.results["call"]]) <= 0.1


def test_default_lm_is_cached_outside_run_directory(runner):
    search = prepare_search(runner)
    assert not search.decoder.resources.search_graph.path.is_relative_to(runner.directory)
    assert not search.decoder.resources.wide_beams
    assert NOVELS_LM.stat().st_size < 8e6


def test_explicit_lm_is_not_interpolated(runner, tmp_path):
    (tmp_path / "words.dic").write_text("hello HH AH L OW\n")
    lm = get_bundled_model_path("en-us.lm.bin")
    search = prepare_search(runner, lm=lm, dictionary=tmp_path / "words.dic")
    assert search.rescorer == RescoringLm(search.language)
    assert search.decoder.resources.wide_beams
    assert search.decoder.resources.loaded.lm.counts[0] == 72_547
