"""Align LibriSpeech from audio with each toolkit's stock programs, before and after conversion.

Models are retargeted on `dev` and measured on `eval`. HVite must be on the PATH.
"""

from collections.abc import Iterator
from pathlib import Path

from asrbridge.core.files import write_lines
from asrbridge.formats import registry
from asrbridge.formats.audio import read_audio
from asrbridge.formats.audio_copy import write_samples
from asrbridge.recipes.convert_model import convert_model
from benchmarks import Row, time_call
from benchmarks import _engines as engines
from benchmarks._engines import Phones, Texts
from benchmarks._kaldi_training import train_kaldi_model
from benchmarks.models import BUNDLED, format_boundary_accuracy, read_librispeech

# For each speaker.
N_FIT_UTTERANCES, N_TEST_UTTERANCES, N_TRAINING_UTTERANCES = 2, 2, 6


def run(data: Path, scratch: Path) -> Iterator[Row]:
    speech = data / "speech/librispeech"
    fit_audio = list(read_librispeech(speech / "dev", N_FIT_UTTERANCES)[0].values())
    audio, texts = read_librispeech(speech / "eval", N_TEST_UTTERANCES)
    waves, dictionary = write_waves(audio, scratch), scratch / "lexicon.txt"
    for toolkit, name, model in prepare_models(data, scratch):
        write_dictionary(texts, dictionary, add_stress=name == "Prosodylab")

        def align(target: str, retarget: list[Path], model=model):
            directory = scratch / f"{model.stem}-{target}-{len(retarget)}"
            options = {"dictionary": dictionary, "retarget": retarget, "allow_lossy": True}
            convert_model(model, directory, target.replace("htk", "htk-binary"), **options)
            prune = model.name != "deltas"  # That model is so weak that any beam loses paths.
            return time_call(lambda: ALIGNERS[target](directory, waves, texts, scratch, prune))

        before = align(toolkit, [])  # This only adds the dictionary.
        for target in sorted(ALIGNERS.keys() - {toolkit}):
            for retarget in (fit_audio, [])[: 1 + (target == "sphinx")]:
                after = align(target, retarget)
                job = f"{name} in {target}" + ("" if retarget else ", not retargeted")
                quality = format_boundary_accuracy(before.result, after.result)
                yield Row(job, toolkit, before.cpu, after.cpu, quality)


def prepare_models(data: Path, scratch: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the toolkit, name and directory of each source model."""
    voxforge, seed_model = data / "formats/htk/voxforge-en/tri", scratch / "seed"
    yield "htk", "VoxForge", voxforge
    yield "htk", "Prosodylab", data / "formats/htk/prosodylab-en/eng.zip"
    audio, texts = read_librispeech(data / "speech/librispeech/dev", N_TRAINING_UTTERANCES)
    dictionary = write_dictionary(texts, scratch / "training-lexicon.txt")
    convert_model(voxforge, seed_model, "kaldi", dictionary=dictionary)
    waves = write_waves(audio, scratch)
    for kind in ("deltas", "lda"):
        yield "kaldi", kind, train_kaldi_model(kind, seed_model, waves, texts, scratch / kind)
    yield "sphinx", "en-us", BUNDLED / "en-us"


def write_waves(audio: dict[str, Path], scratch: Path) -> dict[str, Path]:
    waves = {key: scratch / f"{key}.wav" for key in audio}
    for key, path in audio.items():
        write_samples(read_audio(path, 16000), 16000, waves[key])
    return waves


def write_dictionary(texts: Texts, path: Path, add_stress: bool = False) -> Path:
    """Write the CMUdict entries of the words of `texts`. `add_stress` numbers the vowels."""
    lexicon = registry.read(BUNDLED / "cmudict-en-us.dict", "dictionary")
    words = sorted({word for text in texts.values() for word in text.split()})
    suffixes = {p: "0" if p in ("AH", "ER") else "1" for p in lexicon.phones if p[0] in "AEIOU"}
    lines = (
        " ".join([word, *(p + suffixes.get(p, "") * add_stress for p in variant.phones)])
        for word in words
        for variant in lexicon[word]
    )
    write_lines(path, lines)
    return path


def _align_with_kaldi(
    model: Path, waves: dict[str, Path], texts: Texts, scratch: Path, prune: bool
) -> dict[str, Phones]:
    features = engines.compute_kaldi_features(model, waves, scratch)
    return engines.align_with_kaldi(model, model / "lang", features, texts, scratch, prune)


def _align_with_sphinx(
    model: Path, waves: dict[str, Path], texts: Texts, scratch: Path, prune: bool
) -> dict[str, Phones]:
    options = engines.ALIGNMENT_OPTIONS | ({} if prune else {"beam": 0, "wbeam": 0, "pbeam": 0})
    decoder = engines.create_sphinx_decoder(
        engines.get_unadapted_model(model), model / "lexicon.dic", **options
    )
    return engines.align_with_sphinx(decoder, waves, texts)


ALIGNERS = {"htk": engines.align_with_htk, "kaldi": _align_with_kaldi, "sphinx": _align_with_sphinx}
