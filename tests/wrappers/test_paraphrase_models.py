"""`paraphraser`, with tiny random networks whose output biases decide their predictions."""

import pytest

from asrbridge.core.errors import InputError
from asrbridge.recipes.paraphrases import paraphrase
from asrbridge.wrappers import huggingface

MESSAGE = "The hill is steep."
WORDS = ["<pad>", "</s>", "<unk>", "▁steep", "▁narrow", "▁left", "▁The", "▁hill", "▁is"]


@pytest.fixture(scope="module")
def save_model(skip_missing, tmp_path_factory):
    try:
        import tokenizers
        import torch
        import transformers
    except ImportError:
        skip_missing("the neural extra")

    def save_biased_model(labels=None):
        """Save a classifier that predicts the first of `labels`, or else a generator."""
        torch.manual_seed(0)
        directory = tmp_path_factory.mktemp("model")
        sizes = {"vocab_size": len(WORDS), "hidden_size": 16, "pad_token_id": 0}
        if labels:
            config = transformers.BertConfig(
                num_hidden_layers=1,
                num_attention_heads=1,
                id2label=dict(enumerate(labels)),
                **sizes,
            )
            network = transformers.BertForSequenceClassification(config)
            network.classifier.bias.data[0] = 10
        else:
            config = transformers.BartConfig(encoder_layers=1, decoder_layers=1, **sizes)
            network = transformers.BartForConditionalGeneration(config)
            network.final_logits_bias[0, 3:6] = 10
        network.save_pretrained(directory)
        ids = {word: index for index, word in enumerate(WORDS)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<unk>"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, pad_token="<pad>", unk_token="<unk>"
        ).save_pretrained(directory)
        return directory

    return save_biased_model


def test_guarded_substitute_is_added_and_cached(save_model, monkeypatch):
    models = {"paraphraser": save_model(), "entailment_model": save_model(["entailment", "other"])}
    expected = [["The hill is narrow."], ["Stop! The hill is narrow."]]
    assert paraphrase(MESSAGE) == [[]]
    assert paraphrase(MESSAGE, **models) == expected[:1]
    assert expected[1][0] in paraphrase(f"Stop! {MESSAGE}", **models)[0]
    monkeypatch.delattr(huggingface, "load_network")
    assert paraphrase(MESSAGE, **models) == expected[:1]


def test_substitute_without_entailment_is_rejected(save_model):
    classifier = save_model(["contradiction", "entailment"])
    assert paraphrase(MESSAGE, paraphraser=save_model(), entailment_model=classifier) == [[]]


def test_classifier_without_entailment_label_raises(save_model):
    with pytest.raises(InputError, match="must have the label entailment"):
        paraphrase(MESSAGE, paraphraser=save_model(), entailment_model=save_model(["good", "bad"]))
