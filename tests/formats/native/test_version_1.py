"""Files that asrbridge 0.2.0 wrote must open with every field intact.

The files in `version_1/` hold synthetic values that differ between fields. Never regenerate them.
"""

import json
import math
import re
import shutil
from dataclasses import asdict, astuple, fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from asrbridge.core.frontend import FrontEnd
from asrbridge.core.lattice import Weights
from asrbridge.core.models.calibration import Calibration
from asrbridge.core.models.combination import TranslationWeights, Typography, VotingWeights
from asrbridge.core.models.tagger import Tagger
from asrbridge.core.transcript import Segment, Word
from asrbridge.formats import registry
from asrbridge.formats.g2p import model as g2p_model
from asrbridge.formats.lm import mapped
from asrbridge.formats.model import statistics
from asrbridge.formats.native import (
    calibration,
    combination_weights,
    corrector,
    diacritics,
    diarizer,
    intelligibility,
    late_reverb,
    room,
    spontaneity,
    tagger,
    word_details,
)
from asrbridge.formats.native import front_end as frontend_json
from asrbridge.formats.openfst import sidecar
from asrbridge.recipes.transcribe import TranscribeConfig

FIXTURES = Path(__file__).with_name("version_1")


def assert_ramp(array, start, *shape):
    """Assert that `array` has `shape` and cycles through `start` to `start + 6`."""
    expected = (start + np.arange(math.prod(shape)) % 7).reshape(shape)
    assert array.tolist() == expected.tolist()


def assert_bigram_model(model, *words):
    """Assert that `model` has `words` and the bigrams `<s> words[0]` and `words[0] </s>`."""
    size, tables = len(words) + 2, model.tables
    assert model.words == ("<s>", "</s>", *words)
    assert model.counts == (size, 2)
    assert tables.labels.tolist() == [-1, *range(size), 2, 1]
    assert tables.log_probs.tolist() == [0, *range(-1, -size - 1, -1), -0.5, -0.25]
    assert tables.suffixes.tolist() == [0] * (size + 1) + [3, 2]
    assert tables.children.tolist() == [1, size + 1, size + 2, size + 2] + [size + 3] * (size - 2)
    assert tables.backoffs.tolist() == [-index / 8 for index in range(size + 1)]


def assert_tagger(model: Tagger):
    assert model.tags == ("NOUN", "VERB")
    assert model.features == {"w=le": 1, "s=é": 2}
    assert_ramp(model.weights, 1, 3, 5, 2)
    assert_ramp(model.transitions, 2, 2, 2)


def load_contents(path):
    """Return the keys and values of a JSON or npz file, without the product's readers."""
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    with np.load(path) as arrays:
        return {key: array.tolist() for key, array in arrays.items()}


def read_report_data(path):
    return json.loads(re.search(r'id="data">(.*)</script>', path.read_text("utf-8"))[1])


def test_front_end_keys_are_the_documented_settings():
    front_end = frontend_json.read_front_end_json(FIXTURES / "frontend.json")
    expected = load_contents(FIXTURES / "frontend.json")["settings"] | {"sample_period": 0.0}
    assert list(expected) == [field.name for field in fields(FrontEnd)]
    assert json.loads(json.dumps(asdict(front_end))) == expected
    assert all(getattr(front_end, field.name) != field.default for field in fields(FrontEnd)[:-1])
    assert (front_end.sample_rate, front_end.splice) == (8000, (0, 1))


def test_confidence_map_has_all_fields():
    assert calibration.read_calibration(FIXTURES / "confidence.json") == Calibration(
        weights={"bias": -0.5, "log_odds": 1.5}, scores=(0.25, 0.75), confidences=(0.1, 0.9)
    )


def test_translation_weights_have_all_fields():
    assert combination_weights.read_weights(
        FIXTURES / "translation_weights.json"
    ) == TranslationWeights(
        systems=("a", "b"),
        priors=(0.75, 0.25),
        prior_scale=0.06,
        vote_scale=0.2,
        agreement_scales=(4, 3, 2, 1),
        lm_scale=0.03,
        seam_penalty=-0.6,
        null_penalty=-0.1,
        length_penalty=-1.3,
        length_ratio=0.98,
        ngram_coefficients=(
            (1, 2, 3, 4, 5, 6),
            (7, 1, 2, 3, 4, 5),
            (6, 7, 1, 2, 3, 4),
            (5, 6, 7, 1, 2, 3),
        ),
        system_log_odds=((2, 3), (4, 5), (6, 7), (8, 2)),
        ngram_log_odds={"été": 0.5},
        typography=Typography(quotes=("« ", " »"), apostrophe="’", dash=" – "),
        only_system=1,
        language="fr",
    )


def test_voting_weights_have_all_fields():
    assert combination_weights.read_weights(FIXTURES / "voting_weights.json") == VotingWeights(
        systems=("a", "b"),
        priors=(0.75, 0.25),
        method="maxconf",
        alpha=0.3,
        null_confidence=0.6,
        null_scale=1.5,
        lm_scale=0.04,
    )


def test_diacritics_model_has_all_fields():
    model = diacritics.read_diacritics_model(FIXTURES / "diacritics.npz")
    assert (model.language, model.endings, model.letter_model.marked_letters) == (
        "ro",
        {"sa": "aă"},
        "ăș",
    )
    assert model.forms == {"casa": {"casa": 2, "casă": 3}}
    assert_bigram_model(model.word_ngrams, "casă")
    assert_bigram_model(model.letter_model.ngrams, "ă")
    for network, start in ((model.network, 1), (model.letter_model.network, 11)):
        assert_ramp(network.word_features, start, 2)
        assert_ramp(network.word_vectors, start + 1, 3, 32)
        assert_ramp(network.form_features, start + 2, 144)
        assert_ramp(network.form_vectors, start + 3, 145, 32)
        assert_ramp(network.hidden, start + 4, 225, 1)
        assert_ramp(network.output, start + 5, 2, 32)


def test_diarizer_has_all_fields():
    model = diarizer.read_diarizer(FIXTURES / "diarizer.npz")
    assert_ramp(model.projection, 1, 47, 2)
    for mixtures, start, n_classes, dimension in (
        (model.sound_gmms, 10, 6, 2),
        (model.ubm, 20, 1, 19),
        (model.cepstral_gmms, 30, 4, 19),
        (model.pitch_gmms, 40, 2, 1),
    ):
        assert_ramp(mixtures.weights, start, n_classes, 1)
        assert_ramp(mixtures.means, start + 1, n_classes, 1, dimension)
        assert_ramp(mixtures.variances, start + 2, n_classes, 1, dimension)


def test_tagger_has_all_fields():
    assert_tagger(tagger.read_tagger(FIXTURES / "tagger.npz"))


def test_corrector_has_all_fields():
    model = corrector.read_corrector(FIXTURES / "corrector.npz")
    morphology, classifier = model.morphology, model.classifier
    words = "aimé", "aimée", "aimés", "aimées", "aimer", "aimez"
    assert morphology.words == {word: row for row, word in enumerate(words, 1)}
    assert morphology.tag_classes == tuple("abcdefg")
    assert_ramp(morphology.traits, 0, 7, 6)
    assert_ramp(morphology.families, 0, 2, 7)
    assert_ramp(morphology.rarity_bins, 3, 2, 9)
    assert_tagger(model.tagger)
    assert classifier.common_words == ("a", "est")
    assert classifier.hidden.tolist() == [[127, 2], [-3, 254], [5, 6]]
    assert_ramp(classifier.features, 4, 2)
    assert_ramp(classifier.output, 5, 3, 7)


def test_intelligibility_model_has_all_fields():
    model = intelligibility.read_intelligibility_model(FIXTURES / "intelligibility.npz")
    assert_ramp(model.phone_embeddings, 1, 1, 2, 3)
    assert_ramp(model.acoustic_layer, 2, 1, 2, 3)
    assert_ramp(model.word_layer, 3, 1, 2, 3)
    assert_ramp(model.lexical_layer, 4, 1, 2, 3)
    assert_ramp(model.context_layer, 5, 1, 2, 3)
    assert_ramp(model.output_layer, 6, 1, 2, 3)


def test_late_reverb_network_has_all_fields():
    model = late_reverb.read_late_reverb_network(FIXTURES / "late_reverb.npz")
    assert_ramp(model.input_layer, 1, 2, 3)
    assert_ramp(model.expansion_layers, 2, 2, 3)
    assert_ramp(model.projection_layers, 3, 2, 3)
    assert_ramp(model.embedding_layer, 4, 2, 3)
    assert_ramp(model.conditioning_layer, 5, 2, 3)
    assert_ramp(model.clarity_layer, 6, 2, 3)
    assert_ramp(model.weights, 7, 2, 3)


def test_room_has_all_fields():
    model = room.read_room(FIXTURES / "room")
    assert (model.model_digest, len(model.calibrations)) == ("0123abcd", 1)
    assert not model.has_stereo_statistics
    assert_ramp(model.measurements.distances, 1, 2)
    assert_ramp(model.measurements.responses, 2, 2, 5)
    assert_ramp(model.measurements.gains, 3, 2, 3)
    assert_ramp(model.measurements.gain_coefficients, 4, 2, 3)
    position = model.calibrations[0]
    assert (position.distance, position.prior_weight) == (1.5, 2.5)
    assert_ramp(position.weights, 5, 97, 40)
    assert_ramp(position.late_fractions, 6, 40)
    assert_ramp(position.clarity, 7, 2)


def test_spontaneity_model_has_all_fields():
    model = spontaneity.read_spontaneity_model(FIXTURES / "spontaneity.json")
    assert (model.classes, model.switch_probability, len(model.classifiers)) == (
        ("prepared", "high"),
        0.25,
        1,
    )
    assert model.classifiers[0].cues == (("words", "=euh"), ("timing", "rate"))
    assert_ramp(model.classifiers[0].bounds, 1, 2, 2)
    assert_ramp(model.classifiers[0].weights, 2, 3, 2)


def test_statistics_have_all_fields_and_match_their_front_end(tmp_path):
    model = SimpleNamespace(front_end=frontend_json.read_front_end_json(FIXTURES / "frontend.json"))
    result = statistics.read_npz_statistics(FIXTURES / "statistics.npz", model)
    for moments, start in zip(result.moments, (1, 4), strict=True):
        assert_ramp(moments.counts, start, 1, 2)
        assert_ramp(moments.sums, start + 1, 1, 2, 3)
        assert_ramp(moments.squares, start + 2, 1, 2, 3)
    for occupancy, start in zip(result.occupancies, (7, 8), strict=True):
        assert_ramp(occupancy, start, 3, 2)
    assert_ramp(result.transitions, 9, 3, 1, 2)
    assert (result.log_likelihood, result.transform.count) == (-12.5, 6.5)
    assert_ramp(result.transform.linear, 10, 2, 3)
    assert_ramp(result.transform.quadratic, 11, 2, 3, 3)
    statistics.write_statistics(result, tmp_path / "copy.npz", model, tmp_path)
    assert load_contents(tmp_path / "copy.npz") == load_contents(FIXTURES / "statistics.npz")


def test_mapped_lm_has_all_fields():
    assert_bigram_model(mapped.read_mapped_lm(FIXTURES / "lm.npz"), "été")


def test_joint_g2p_model_has_all_fields():
    model = g2p_model.read_g2p_model(FIXTURES / "g2p_joint.npz")
    assert model.graphones == (("a", ("AH",)), ("x", ("K", "S")))
    assert (model.classes.tolist(), model.keeps_case) == ([1, 0], True)
    assert_bigram_model(model.forward, "0", "1")
    assert_bigram_model(model.backward, "1", "0")
    assert_ramp(model.classifier.embeddings, 1, 3, 1)
    assert len(model.classifier.weights) == len(model.classifier.biases) == 2
    assert_ramp(model.classifier.weights[0], 2, 17, 3)
    assert_ramp(model.classifier.weights[1], 3, 3, 2)
    assert_ramp(model.classifier.biases[0], 4, 3)
    assert_ramp(model.classifier.biases[1], 5, 2)


def test_phrase_g2p_model_has_all_fields():
    model = g2p_model.read_g2p_model(FIXTURES / "g2p_phrase.npz")
    assert model.table == {"x": ((("K", "S"), -0.5), (("S",), -1.5))}
    assert model.keeps_case
    assert_bigram_model(model.phone_lm, "K", "S")


def test_weights_sidecar_has_all_fields(tmp_path):
    weights = sidecar.load_weights(FIXTURES / "lattice.fst")
    assert weights == Weights(
        lm_scale=9.5,
        word_penalty=-0.5,
        silence_penalty=-1.5,
        filler_penalty=-2.5,
        acoustic_scale=0.75,
        posterior_scale=0.125,
    )
    sidecar.save_weights(weights, tmp_path / "lattice.fst")
    name = "lattice.fst.weights.json"
    assert load_contents(tmp_path / name) == load_contents(FIXTURES / name)


def test_word_details_have_all_fields():
    competitors = ("yellow", 0.125), ("", 0.0625)
    words = (
        Word("hello", 0.25, 0.5, 0.75, scores=(-120.5, -3.25), rivals=competitors),
        Word("world", 0.5, 0.875, 0.5, scores=(-90, -math.inf)),
    )
    expected = Segment("talk-1", "talk", 0.125, 1.0, channel="1", words=words)
    assert word_details.read_word_details(FIXTURES / "run/words.json").segments == (expected,)


def test_run_transcripts_open():
    (timed,) = registry.read(FIXTURES / "run/final.ctm", "transcript")
    expected = [("hello", 0.25, 0.5, 0.75), ("world", 0.5, 0.875, 0.5)]
    assert [astuple(word)[:4] for word in timed.words] == expected
    (keyed,) = registry.read(FIXTURES / "run/final.txt", "transcript")
    assert (keyed.id, keyed.text) == ("talk-1", "hello world")


def test_run_summary_keys_are_still_transcription_settings():
    assert (
        load_contents(FIXTURES / "run/run.json")["settings"].keys()
        <= asdict(TranscribeConfig()).keys()
    )


def test_report_command_opens_run_directory(cli, tmp_path):
    run_directory = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    cli("report", run_directory, "--embed-audio", "-o", tmp_path / "copy.html")
    data = read_report_data(tmp_path / "copy.html")
    assert data == read_report_data(run_directory / "report.html")
    assert data["versions"]["asrbridge"] == "0.2.0"
    words = data["recordings"][0]["lines"][0]["words"]
    assert [word["text"] for word in words] == ["hello", "world"]
    assert '<script type="audio/flac" data-recording' in (tmp_path / "copy.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "read", "write"),
    [
        ("frontend.json", frontend_json.read_front_end_json, frontend_json.write_front_end_json),
        ("confidence.json", calibration.read_calibration, calibration.write_calibration),
        (
            "translation_weights.json",
            combination_weights.read_weights,
            combination_weights.write_weights,
        ),
        (
            "voting_weights.json",
            combination_weights.read_weights,
            combination_weights.write_weights,
        ),
        ("diacritics.npz", diacritics.read_diacritics_model, diacritics.write_diacritics_model),
        ("diarizer.npz", diarizer.read_diarizer, diarizer.write_diarizer),
        ("tagger.npz", tagger.read_tagger, tagger.write_tagger),
        ("corrector.npz", corrector.read_corrector, corrector.write_corrector),
        (
            "intelligibility.npz",
            intelligibility.read_intelligibility_model,
            intelligibility.write_intelligibility_model,
        ),
        (
            "late_reverb.npz",
            late_reverb.read_late_reverb_network,
            late_reverb.write_late_reverb_network,
        ),
        (
            "spontaneity.json",
            spontaneity.read_spontaneity_model,
            spontaneity.write_spontaneity_model,
        ),
        ("lm.npz", mapped.read_mapped_lm, mapped.write_mapped_lm),
        ("g2p_joint.npz", g2p_model.read_g2p_model, g2p_model.write_g2p_model),
        ("g2p_phrase.npz", g2p_model.read_g2p_model, g2p_model.write_g2p_model),
        ("run/words.json", word_details.read_word_details, word_details.write_word_details),
    ],
)
def test_writer_reproduces_keys_and_values(tmp_path, name, read, write):
    output_path = tmp_path / Path(name).name
    write(read(FIXTURES / name), output_path)
    assert load_contents(output_path) == load_contents(FIXTURES / name)


def test_room_writer_reproduces_keys_and_values(tmp_path):
    room.write_room(room.read_room(FIXTURES / "room"), tmp_path)
    expected = load_contents(FIXTURES / "room/room.npz")
    assert load_contents(tmp_path / "room.npz") == expected
