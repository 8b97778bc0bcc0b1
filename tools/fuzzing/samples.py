"""Create the valid sample files that targets mutate, on demand, in the current directory."""

import shlex
import shutil
from pathlib import Path

import av
import numpy as np
import soundfile

from asrbridge.formats import registry
from tests.rooms import synthesize_impulse_response
from tests.toy_models import make_toy_model

from . import commands
from .texts import TEXTS

_DATA = Path(registry.__file__).parents[1] / "data"
_SEARCH_OPTIONS = "--dict words.dic --lm lm.arpa"
CONTAINER_CODECS = {"m4a": "aac", "webm": "libopus", "aac": "aac", "wma": "wmav2"}

# The command that creates each file. `{}` is replaced by the file's name.
_SAMPLE_COMMANDS = {
    "lm.arpa": "lm build sentences.txt -o {}",
    "feats.npy": "features voice.wav -o {} --config mfcc.conf",
    "feats.ark": "features data -o {} --config mfcc.conf",
    "doubles.ark": "convert doubles.npy {}",
    "packed.ark": "convert feats.ark {} --compress",
    "packed.htk": "convert feats.npy {} --compress",
    "joint.g2p": "g2p train words.dic -o {} --order 2 --epochs 1",
    "phrase.g2p": "g2p train words.dic -o {} --order 2 --method phrase",
    "text.json": "tune one.de two.de --reference two.de -o {}",
    "speech.json": "tune words.ctm words.ctm --reference ref.txt -o {}",
    "stats.npz": "adapt stats data -o {} --model sphinx --dict words.dic --cmllr",
    "stats.acc": "adapt stats data -o {} --model text-kaldi --dict words.dic",
    "counts": "adapt stats stats.npz -o {} --model sphinx --to sphinx --allow-lossy",
    "heard": f"transcribe data -o {{}} --model sphinx {_SEARCH_OPTIONS}",
    "record": "run recipe.toml -o {}",
    "marks.npz": "diacritics train romanian.txt -o {} --epochs 0",
    "room": "dereverb calibrate voice.wav --response 1=near.wav --response 1.1=far.wav -o {}",
    "cache.jsonl": "translate one.de -o translated --command cat --cache {}",
    "foreign": "convert text-kaldi {} --to sphinx",
}


def register_sample(name: str, command: str) -> None:
    _SAMPLE_COMMANDS[name] = command


def create_required_samples(command: str) -> None:
    """Make each sample that a command names."""
    for word in shlex.split(command):
        _create_sample(word.partition("/")[0])


def write_base_samples() -> None:
    for name, text in TEXTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, newline="")
    time = np.arange(24_000) / 16_000
    harmonics = sum(np.sin(2 * np.pi * 130 * k * time) / k for k in range(1, 25))
    voice = 0.15 * harmonics * np.sin(5 * time) ** 4 + np.random.default_rng(0).normal(
        0, 1e-3, 24_000
    )
    soundfile.write("voice.wav", voice, 16_000)
    for name in ("flac", "mp3", "ogg", "aiff", "au", "caf", "nist", "wav"):
        soundfile.write(f"short.{name}", voice[:4000], 16_000)
    for suffix, codec in CONTAINER_CODECS.items():
        _write_container(f"short.{suffix}", codec, voice[:4000])
    soundfile.write("float.wav", np.c_[voice, voice][:2000], 8000, "FLOAT")
    for name, meters in (("near", 1), ("far", 3)):
        soundfile.write(f"{name}.wav", synthesize_impulse_response(meters)[:4000], 16_000, "FLOAT")
    np.save("doubles.npy", np.eye(3, 4) + 0.1)
    registry.write(make_toy_model(size=2), "sphinx", "model", "sphinx")
    registry.write(make_toy_model(widths=(13, 13, 13), tied="phones"), "tied", "model", "sphinx")
    for name in ("means", "variances", "mixture_weights", "transition_matrices", "feat.params"):
        shutil.copy(Path("sphinx", name), "text-mdef")
    shutil.make_archive("aligner", "zip", ".", "mfa")
    for file in _DATA.iterdir():
        shutil.copy(file, file.name)


def _write_container(name: str, codec: str, samples: np.ndarray) -> None:
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "fltp", "mono")
    frame.sample_rate, frame.pts = 16_000, 0
    with av.open(name, "w") as container:
        track = container.add_stream(codec, 16_000, layout="mono", bit_rate=32_000)
        container.mux(track.encode(frame) + track.encode())


def _create_sample(name: str) -> None:
    if name in _SAMPLE_COMMANDS and not Path(name).exists():
        create_required_samples(_SAMPLE_COMMANDS[name].replace(f" {name}/", " "))
        commands.require_success(_SAMPLE_COMMANDS[name].replace("{}", name))
