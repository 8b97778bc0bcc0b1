import shutil
from dataclasses import replace

import numpy as np
import pocketsphinx
import pytest
import soundfile

from asrbridge.acoustic.conversion.retargeting import retarget_model
from asrbridge.acoustic.frontend import compute_features
from asrbridge.acoustic.gmm.sampling import sample_states
from asrbridge.core.errors import InputError
from asrbridge.core.frontend import HTK, KALDI, SPHINX
from asrbridge.formats import registry
from asrbridge.formats.htk.config import build_htk_options
from asrbridge.formats.htk.parameter_kinds import apply_parameter_kind
from asrbridge.recipes.convert_model import convert_model
from asrbridge.recipes.verify import verify_models
from tests.toy_models import WORDS, make_toy_model
from tools.benchmarks._engines import create_sphinx_decoder

FRONT_ENDS = {
    "htk": apply_parameter_kind(HTK, "MFCC_E_D_A"),
    "kaldi": replace(KALDI, mean_normalisation="speaker", delta_windows=(2, 2)),
    "sphinx": replace(SPHINX, mean_normalisation="utterance"),
}


@pytest.fixture
def audio(tmp_path):
    """Ten seconds of noise whose spectrum changes every 50 ms."""
    random = np.random.default_rng(0)
    spectra = np.fft.rfft(random.normal(size=(200, 800)))
    gains = np.repeat(random.normal(5, 1, (200, 9)), 45, axis=1)[:, :401]
    samples = np.fft.irfft(spectra * np.exp(gains)).ravel().astype(np.int16)
    soundfile.write(tmp_path / "speech.wav", samples, 16000)
    return tmp_path / "speech.wav", samples


def write_source_model(directory, toolkit, samples, **settings):
    """Write a toy model whose Gaussians lie on the features of `samples`."""
    model = make_toy_model("none", front_end=FRONT_ENDS[toolkit], size=2, **settings)
    features = compute_features(samples, model.front_end)
    streams = []
    for stream in model.streams:
        mean, std = (f(features[:, stream.dimensions], axis=0) for f in (np.mean, np.std))
        means, variances = mean + std * stream.means / 4, stream.variances * std**2
        streams.append(replace(stream, means=means, variances=variances))
    model = replace(model, streams=tuple(streams))
    registry.write(model, directory, "model", toolkit, lexicon=WORDS)
    return directory


@pytest.mark.parametrize(
    ("source", "target", "widths"),
    [
        *((a, b, (39,)) for a in FRONT_ENDS for b in FRONT_ENDS if a != b),
        ("htk", "sphinx", (13, 13, 13)),
        ("sphinx", "htk", (13, 13, 13)),
    ],
)
def test_retargeted_model_uses_front_end_of_target(tmp_path, audio, source, target, widths):
    path, output = (
        write_source_model(tmp_path / "a", source, audio[1], widths=widths),
        tmp_path / "b",
    )
    result = convert_model(path, output, target, retarget=audio[0])
    assert not (output / "frontend.json").exists()
    assert "asrbridge features" not in (output / "decode.sh").read_text()
    assert result.retargeting.feature_error < 0.4 and result.retargeting.phone_agreement > 0.7
    assert "exact" not in " ".join(result.format_summary())
    assert registry.read(output, "model").front_end.toolkit == target


def test_seen_gaussian_is_corrected_and_unseen_gaussian_follows_global_map():
    model, random = make_toy_model(size=1), np.random.default_rng(0)
    states = random.integers(20, size=20_000)
    source = sample_states(model, states, random).astype(np.float32)
    target = 2 * source + 3
    target[states == 10] += 0.5  # An error that no global map can remove.
    retargeted, _ = retarget_model(model, SPHINX, source, target, use_transform=False)
    (old,), (new,) = model.streams, retargeted.streams
    assert new.means[10] == pytest.approx(2 * old.means[10] + 3.5, abs=0.1)
    assert new.means[30] == pytest.approx(2 * old.means[30] + 3, abs=0.2)
    assert new.variances[30] == pytest.approx(4 * old.variances[30], rel=0.05)


def test_short_audio_and_other_data_are_rejected(cli, tmp_path, audio):
    source = write_source_model(tmp_path / "source", "sphinx", audio[1])
    soundfile.write(tmp_path / "short.wav", audio[1][:8000], 16000)
    with pytest.raises(InputError, match="`retarget` needs at least 5 s of speech"):
        convert_model(source, tmp_path / "out", "htk", retarget=tmp_path / "short.wav")
    assert not (tmp_path / "out").exists()
    arguments = source / "lexicon.dic", tmp_path / "words.dic", "--retarget", audio[0]
    assert "--retarget requires an acoustic model" in cli("convert", *arguments, status=1).stderr


def test_conversion_offers_retargeting(cli, tmp_path, audio):
    source = write_source_model(tmp_path / "source", "sphinx", audio[1])
    stderr = cli("convert", source, tmp_path / "out", "--to", "kaldi").stderr
    assert "Kaldi cannot compute these features" in stderr and "--retarget" in stderr


def test_pocketsphinx_fails_to_start_unless_it_can_compute_features(tmp_path, audio, capfd):
    source = write_source_model(tmp_path / "source", "htk", audio[1], widths=(13, 13, 13))
    convert_model(source, output := tmp_path / "out", "sphinx")
    with pytest.raises(RuntimeError):
        pocketsphinx.Decoder(hmm=str(output), dict=str(output / "lexicon.dic"), lm=None)
    assert "cannot_compute_these_features_from_audio" in capfd.readouterr().err
    decoder = create_sphinx_decoder(
        output, output / "lexicon.dic", featparams=str(output / "feat.params.vectors")
    )
    assert decoder.config["ceplen"] == 39


def test_approximate_sphinx_front_end_leaves_model_unchanged(tmp_path, audio):
    source = write_source_model(tmp_path / "source", "kaldi", audio[1])
    convert_model(source, tmp_path / "out", "sphinx")
    assert verify_models(source, tmp_path / "out").same
    (tmp_path / "out/frontend.json").unlink()
    expected, actual = (
        compute_features(audio[1], registry.read(path, "model").front_end)[:990]
        for path in (source, tmp_path / "out")
    )
    assert np.sqrt(np.mean((actual - expected) ** 2 / expected.var(axis=0))) < 0.25


@pytest.mark.parametrize("resave", [False, True] if shutil.which("HHEd") else [False])
def test_htk_input_transform_round_trip(program, tmp_path, resave):
    matrix = np.random.default_rng(0).normal(size=(20, 39)).astype(np.float32)
    front_end = replace(FRONT_ENDS["htk"], transform=tuple(map(tuple, matrix.tolist())))
    model = make_toy_model("none", (20,), front_end=front_end)
    registry.write(model, output := tmp_path / "model", "model", "htk")
    assert "<INPUTXFORM>" in (output / "hmmdefs").read_text()
    if resave:
        (output / "macros").unlink()
        (tmp_path / "empty.hed").touch()
        program("HHEd", "-B", "-H", "hmmdefs", tmp_path / "empty.hed", "tiedlist", cwd=output)
    assert registry.read(output, "model").front_end == front_end


def test_htk_config_with_lower_frequency_has_upper_frequency():
    assert build_htk_options(replace(HTK, low_hz=20.0))["HIFREQ"] == "8000"
