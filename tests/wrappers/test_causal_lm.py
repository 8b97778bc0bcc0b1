"""Causal LMs, with tiny random networks. The oracle is an unshared forward pass."""

import os
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

import asrbridge
from asrbridge.core.errors import InputError
from asrbridge.recipes.cluster import on_cluster
from asrbridge.recipes.decoding.passes import Consensus, Decode, LmRescore
from asrbridge.recipes.resources.neural_lm import load_neural_lm, score_sentences
from tests import demo
from tests.recipes.transcribe import test_ctc

WORDS = ["<end>", "<unk>", ".", "the", "I", "London", "saw", "cat", "The", "i", "london", "hat"]
SENTENCES = ["the cat saw London", "the cat saw the hat .", "", "I saw", "the cat saw London"]
SLF = (
    "N=3 L=3\nI=0 t=0\nI=1 t=1\nI=2 t=2.5\n"
    "J=0 S=0 E=1 W=THE l=-1\nJ=1 S=1 E=2 W=CAT l=-2\nJ=2 S=1 E=2 W=HAT l=-3\n"
)
LOAD_LOGGER = """
import os, sys

if "loky.backend.popen_loky_posix" in sys.orig_argv:
    from asrbridge.wrappers.causal_lm import CausalLm
    from asrbridge.wrappers.wav2vec2 import QuantizedWav2Vec2

    for model_type in CausalLm, QuantizedWav2Vec2:
        def load(self, *arguments, original=model_type.__init__):
            with open(os.environ["LOAD_LOG"], "a") as log:
                print(type(self).__name__, file=log)
            original(self, *arguments)

        model_type.__init__ = load
"""


@pytest.fixture(scope="module")
def save_model(skip_missing, tmp_path_factory):
    try:
        import onnx  # noqa: F401
        import tokenizers
        import torch
        import transformers
    except ImportError:
        skip_missing("the neural extra")

    def save_random_model(model_type, **options):
        torch.manual_seed(0)
        directory = tmp_path_factory.mktemp(model_type)
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            model_type, vocab_size=len(WORDS), **{"initializer_range": 0.2} | sizes | options
        )
        network = transformers.AutoModelForCausalLM.from_config(config).eval()
        network.save_pretrained(directory)
        ids = {word: index for index, word in enumerate(WORDS)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<unk>"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, eos_token="<end>", unk_token="<unk>"
        ).save_pretrained(directory)

        def score_tokens(words):
            tokens = torch.tensor([ids[word] for word in words])
            log_probs = network(tokens[None, :-1]).logits[0].log_softmax(-1)
            return log_probs.gather(1, tokens[1:, None])[:, 0].numpy(force=True)

        return directory, score_tokens

    return save_random_model


@pytest.fixture(scope="module")
def gpt2(save_model):
    return save_model("gpt2", n_positions=8)


@pytest.mark.parametrize("model_type", ["gpt2", "llama", "bloom"])
def test_scores_equal_unshared_forward_passes(save_model, model_type):
    directory, score_tokens = save_model(model_type)
    expected = [score_tokens(["<end>", *text.split(), "<end>"]).sum() for text in SENTENCES]
    assert score_sentences(directory, SENTENCES) == pytest.approx(expected, abs=1e-3)
    assert score_sentences(directory, []) == []


def test_sentence_longer_than_the_context_is_scored_in_windows(gpt2):
    directory, score_tokens = gpt2
    words = ["<end>", *WORDS[2:], "<end>"]
    expected = score_tokens(words[:9]).sum() + score_tokens(words[5:])[3:].sum()
    assert score_sentences(directory, [" ".join(words[1:-1])]) == pytest.approx([expected])


def test_quantized_scores_are_close_and_independent_of_the_batch(save_model):
    directory, _ = save_model("gpt2", hidden_size=256, initializer_range=0.05)
    groups = [SENTENCES, ["I saw the cat"], ["the hat", "the cat"]]
    exact = np.concatenate(load_neural_lm(directory).score_groups(groups))
    lm = load_neural_lm(directory, quantize=True)
    together = np.concatenate(lm.score_groups(groups))
    assert 1e-4 < np.abs(together - exact).max() < 0.2
    assert np.array_equal(together, np.concatenate([lm.score_groups([g])[0] for g in groups]))


def test_single_case_hypotheses_are_recased(gpt2):
    format_hypotheses = load_neural_lm(gpt2[0]).format_hypotheses
    for text in "the cat i saw london", "THE CAT I SAW LONDON":
        assert format_hypotheses([text.split()]) == ["The cat I saw London."]
    assert format_hypotheses([["the", "Cat", "i"]]) == ["The Cat i."]


def test_lattice_rescore_interpolates_and_keeps_times(gpt2, cli, tmp_path):
    directory, score_tokens = gpt2
    (source := tmp_path / "in.slf").write_text(SLF)
    output = tmp_path / "out.slf"
    cli("lattice", "rescore", source, "--lm", directory, "--neural-weight", 1, "-o", output)
    (lattice,) = asrbridge.read_lattices(output)
    assert lattice.times.tolist() == [0, 1, 2.5]
    expected = [score_tokens(["<end>", "The", word, "."]).sum() for word in ("cat", "hat")]
    assert lattice.language[0] + lattice.language[1:] == pytest.approx(expected, abs=1e-2)


def test_neural_option_with_ngram_model_is_a_usage_error(cli, tmp_path):
    (source := tmp_path / "in.slf").write_text(SLF)
    arguments = "--lm", "a.arpa", "--hypotheses", 5, "-o", tmp_path / "out.slf"
    assert "need a causal LM" in cli("lattice", "rescore", source, *arguments, status=2).output


def test_model_without_tokenizer_is_rejected(gpt2, tmp_path):
    directory = shutil.copytree(gpt2[0], tmp_path / "lm", ignore=shutil.ignore_patterns("token*"))
    with pytest.raises(InputError, match="tokenizer"):
        score_sentences(directory, ["the cat"])


def test_transcribe_rescores_with_a_causal_lm(gpt2, tmp_path):
    soundfile.write(audio := tmp_path / "speech.wav", demo.read_samples(0, 1.65), demo.RATE)
    passes = [Decode(), LmRescore(lm=gpt2[0]), Consensus()]
    lm = asrbridge.build_lm(["the keeper of the lighthouse", "the key per of a light house"])
    language_scores = []
    for count in 1, 3:
        config = asrbridge.TranscribeConfig(lm=lm, passes=passes[:count])
        result = asrbridge.transcribe(audio, tmp_path / "run", config, jobs=1)
        (lattice,) = result.lattices()
        language_scores.append(lattice.language)
    assert language_scores[0].shape == language_scores[1].shape
    assert not np.allclose(*language_scores)
    assert "lighthouse" in (tmp_path / "run/final.ctm").read_text()


def test_dask_worker_loads_each_neural_model_once(gpt2, skip_missing, tmp_path, monkeypatch):
    if not find_spec("dask_jobqueue"):
        skip_missing("the cluster extra")
    import transformers
    from distributed import Client

    test_ctc.save_model(transformers, model := tmp_path / "model")
    recordings = [tmp_path / f"{index}.wav" for index in range(3)]
    for index, path in enumerate(recordings):
        soundfile.write(path, demo.read_samples(index, index + 1), demo.RATE)
    (tmp_path / "sitecustomize.py").write_text(LOAD_LOGGER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("LOAD_LOG", str(log := tmp_path / "loads.txt"))
    passes = [Decode(), LmRescore(lm=gpt2[0]), LmRescore(lm=gpt2[0], name="again"), Consensus()]
    lm = asrbridge.build_lm(["the cat saw the hat"])
    config = asrbridge.TranscribeConfig(model=model, lm=lm, passes=passes)
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    client = Client(processes=False, n_workers=1, threads_per_worker=1, **local)
    with client, on_cluster(client):
        result = asrbridge.transcribe(recordings, tmp_path / "run", config)
        (worker,) = client.cluster.workers.values()
        assert worker.state.executed_count >= 3 * len(recordings)
    assert (len(result.final), result.failures) == (3, {})
    assert log.read_text().split() == ["QuantizedWav2Vec2", "CausalLm"]
