"""nnet3 models and compiled graphs in `transcribe`, against Kaldi's own programs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from asrbridge import TranscribeConfig, inspect_file, read_corpus, read_lm, transcribe
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import EngineError, InputError
from asrbridge.core.files import write_lines
from asrbridge.core.frontend import KALDI
from asrbridge.formats.kaldi.hmm_set import read_hmm_set
from asrbridge.formats.kaldi.model_writer import write_kaldi_model
from asrbridge.formats.kaldi.nnet3 import read_nnet3_model
from asrbridge.wrappers import programs
from asrbridge.wrappers.kaldi_nnet3 import NetworkScorer
from tests.chain_models import (
    MODEL,
    PROGRAMS,
    add_rescoring_files,
    build_recipe,
    decode_with_kaldi,
    run_script,
)
from tests.lm_helpers import compute_sentence_scores
from tests.toy_models import WORDS, make_toy_model
from tools.benchmarks._engines import read_matrices


@pytest.fixture(scope="module")
def original_recipe(require_programs, tmp_path_factory):
    require_programs(*PROGRAMS)
    build_recipe(root := tmp_path_factory.mktemp("recipe"))
    return root


@pytest.fixture(scope="module")
def expected_words(original_recipe):
    words = decode_with_kaldi(original_recipe)
    assert len({word for _, word, _, _ in words}) >= 3
    return words


@pytest.fixture
def recipe(original_recipe, tmp_path, monkeypatch):
    """A copy under a name that Kaldi would split at the space, or run as a command."""
    root = shutil.copytree(original_recipe, tmp_path / "my recipe; touch x |")
    monkeypatch.chdir(root)
    return root


def run_transcribe(recipe, corpus="data/test", **options):
    config = TranscribeConfig(**{"model": recipe / MODEL, "passes": 1} | options)
    corpus = corpus if isinstance(corpus, Corpus) else read_corpus(corpus)
    run = transcribe(corpus, recipe.parent / "run", config, jobs=1)
    assert not run.failures
    return [
        (segment.id, word.text, round(word.start, 2), round(word.end, 2))
        for segment in run.final.segments
        for word in segment.words
    ]


def test_vosk_lookahead_graph_and_carpa_match_kaldi(recipe, original_recipe, expected_words):
    add_rescoring_files(recipe, recipe / "vosk")
    expected = decode_with_kaldi(original_recipe, vosk=True, rescore=True)
    assert run_transcribe(recipe, model=recipe / "vosk") == expected != expected_words


def test_segment_times_are_on_the_recording_clock_with_align_lexicon(recipe, expected_words):
    (recipe / MODEL / "graph/phones/word_boundary.int").unlink()
    samples, rate = soundfile.read("data/test/u1.wav", dtype="int16")
    soundfile.write("long.wav", np.r_[np.zeros(50 * rate, np.int16), samples], rate)
    write_lines("data/long/wav.scp", ["long long.wav"])
    write_lines("data/long/segments", [f"u1 long 50 {50 + len(samples) / rate}"])
    assert run_transcribe(recipe, "data/long") == [
        (key, word, round(start + 50, 2), round(end + 50, 2))
        for key, word, start, end in expected_words
        if key == "u1"
    ]


def test_built_graph_matches_kaldi_and_takes_new_words(recipe, expected_words):
    assert run_transcribe(recipe, lm="small.arpa") == expected_words
    write_lines("names.txt", ["Bébé b é b é"])
    run_transcribe(recipe, lm="small.arpa", words="names.txt", rescore_lm="large.arpa", passes=5)
    assert any("Bébé" in p.read_text() for p in recipe.parent.glob("run/steps/language/*/lex*"))
    rows = map(str.split, (recipe.parent / "run/final.ctm").read_text().splitlines())
    confidences = [float(row[5]) for row in rows]
    assert 0 < min(confidences) < max(confidences) < 1


def test_experiment_directory_matches_kaldi_and_ignores_paths_in_conf_files(recipe, expected_words):
    command = f"touch '{recipe.parent}/executed' |"
    options = ("config", "ivector-extractor", "lda-matrix", "cmvn-config", "global-cmvn-stats")
    for name in (f"{MODEL}/conf/ivector_extractor.conf", "exp/nnet3/extractor/online_cmvn.conf"):
        write_lines(name, ["--cmn-window=100", *(f"--{option}={command}" for option in options)])
    assert run_transcribe(recipe) == expected_words
    assert not (recipe.parent / "executed").exists()
    write_lines(f"{MODEL}/conf/online.conf", ["--beam=13", f"--max-active={command}"])
    with pytest.raises(InputError, match=r"online\.conf.*2.*--max-active must be a number"):
        run_transcribe(recipe)


def test_gaussian_model_searches_its_compiled_graph(recipe):
    front_end = replace(KALDI, dither=0.0)
    write_kaldi_model(make_toy_model(widths=(13,), front_end=front_end), "gmm", lexicon=WORDS)
    output = run_script(
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=gmm/lang/words.txt small.arpa G.fst\n"
        "compile-graph --read-disambig-syms=gmm/lang/phones/disambig.int --self-loop-scale=0.1 "
        "gmm/{tree,final.mdl} gmm/lang/L_disambig.fst G.fst gmm/lang/HCLG.fst\n"
        "compute-mfcc-feats --config=gmm/conf/mfcc.conf scp:data/test/wav.scp ark:- | "
        "gmm-latgen-faster --allow-partial gmm/final.mdl gmm/lang/HCLG.fst ark:- ark:/dev/null "
        "ark,t:-",
        recipe,
    )
    labels = dict(map(str.split, (recipe / "gmm/lang/words.txt").read_text().splitlines()))
    options = {"model": "gmm", "lm": "gmm/lang/HCLG.fst", "lm_weight": 10, "word_penalty": -6.93}
    options["bandwidth"] = "wide"  # The synthetic voice has no energy above 4 kHz.
    expected = [(key, label) for key, *row in map(str.split, output.splitlines()) for label in row]
    assert expected
    assert [(key, labels[word]) for key, word, *_ in run_transcribe(recipe, **options)] == expected
    assert run_transcribe(recipe, **options, passes=5)


@pytest.mark.parametrize(
    ("path", "content", "options", "message"),
    [
        ("exp/nnet3/extractor/final.ie", None, {}, "needs its i-vector extractor"),
        ("conf/mfcc_hires.conf", None, {}, "gives the network's 8 features"),
        (f"{MODEL}/tree", None, {"lm": "small.arpa"}, "has no tree file"),
        (f"{MODEL}/graph/phones.txt", "<eps> 0\nx 1", {}, "is another model's graph"),
        ("names.txt", "ab", {"words": "names.txt"}, "give an n-gram model as `lm`"),
        ("vosk/graph/Gr.fst", None, {"model": "vosk"}, "has no Gr.fst"),
    ],
)
def test_error_names_the_unusable_file(recipe, path, content, options, message):
    (recipe / path).write_text(content) if content else (recipe / path).unlink()
    with pytest.raises(InputError, match=message):
        run_transcribe(recipe, **options)


@pytest.mark.parametrize(("token", "name"), [(b"<Nnet> ", "nnet2"), (b"", "nnet1")])
def test_other_architecture_is_named(recipe, token, name):
    path = recipe / MODEL / "final.mdl"
    path.write_bytes(path.read_bytes().partition(b"<Nnet3>")[0] + token)
    with pytest.raises(InputError, match=rf"\({name}\); only Gaussian mixture, nnet3 and chain"):
        run_transcribe(recipe)


def test_inspect_needs_no_kaldi_but_transcribe_does(recipe, monkeypatch):
    monkeypatch.setattr(programs, "build_search_path", lambda: "")
    expected = {"type": "chain", "states": 40, "ivector_dimension": 4, "can_build_graph": False}
    expected["graphs"] = ["graph/HCLr.fst", "graph/Gr.fst"]
    assert expected.items() <= inspect_file("vosk").properties.items()
    with pytest.raises(EngineError, match=r"nnet3-compute is not installed.*install-engines kaldi"):
        run_transcribe(recipe)


def test_plain_nnet3_model_with_priors_and_online_cmvn_scores_as_kaldi(recipe):
    write_kaldi_model(make_toy_model(), "exp/tdnn")
    run_script(
        "cd exp/tdnn && rm *.json && touch online_cmvn && echo --cmn-window=90 "
        "--speaker-frames=90 --global-frames=20 >cmvn_opts\n"
        "cp ../nnet3/extractor/global_cmvn.stats . && echo [ $(seq 36) ] >counts\n"
        "printf '%s\\n' 'input-node name=input dim=8' "
        "'component name=a type=AffineComponent input-dim=8 output-dim=36' "
        "'component-node name=a component=a input=input' 'output-node name=output input=a' | "
        "nnet3-init - - | nnet3-am-init final.mdl - raw.mdl\n"
        "nnet3-am-adjust-priors raw.mdl counts final.mdl\n"
        "apply-cmvn-online $(cat cmvn_opts) global_cmvn.stats ark:../../mfcc.ark ark:- | "
        "nnet3-compute --use-gpu=no --use-priors final.mdl ark:- ark:../../scores.ark",
        recipe,
    )
    model = read_nnet3_model("exp/tdnn")
    assert (model.is_chain, model.acoustic_scale, model.frame_shift) == (False, 0.1, 0.01)
    scorer, expected = NetworkScorer(model), read_matrices(recipe / "scores.ark")
    for key, features in read_matrices(recipe / "mfcc.ark").items():
        scores = scorer.compute_log_likelihoods(features, features)
        assert np.abs(scores - expected[key]).max() < 1e-3


def test_chain_hmm_has_a_first_frame_and_a_self_loop(original_recipe):
    model = read_nnet3_model(original_recipe / MODEL)
    hmm_set = read_hmm_set(model)
    pdf_pairs = set(map(tuple, model.transitions.tuples[:, 2:].tolist()))
    assert set(map(tuple, hmm_set.hmm_states.tolist())) <= pdf_pairs
    assert np.exp(hmm_set.transitions[0][1:3]).round(3).tolist() == [[0, 0, 0.5, 0.5]] * 2


def test_const_arpa_scores_as_its_arpa_source(recipe):
    sentences = ["abba abba abba a", "a a bab éba", "éba"]
    expected = compute_sentence_scores(read_lm("large.arpa"), sentences)
    assert compute_sentence_scores(read_lm("data/lang/G.carpa"), sentences) == pytest.approx(
        expected, abs=1e-4
    )
    path = recipe / "data/lang/G.carpa"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"G\.carpa.*truncated"):
        read_lm(path)
