"""Compare each converted model in its target engine with the original in its source engine.

The engines get asrbridge's features. The `standalone` benchmark runs stock programs from audio.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

import pocketsphinx

from asrbridge.acoustic.frontend import finish_features, static_features, static_mean
from asrbridge.formats import registry
from asrbridge.formats.audio import read_audio
from asrbridge.formats.model.decode_scripts import SPHINX_SEARCH_OPTIONS, list_vector_input_options
from asrbridge.recipes.convert_model import convert_model
from asrbridge.scoring.wer import align_texts
from asrbridge.wrappers.programs import run_program
from benchmarks import ASRBRIDGE, Row, time_call, time_command
from benchmarks import _engines as engines
from benchmarks._engines import Phones, Texts, Utterances

BUNDLED = Path(pocketsphinx.get_model_path()) / "en-us"
WIDE_BEAMS = {name: value for name, value in SPHINX_SEARCH_OPTIONS.items() if "beam" in name}
YES_NO_ARPA = (
    "\\data\\\nngram 1=4\n\n\\1-grams:\n-.477 </s>\n-99 <s>\n-.477 YES\n-.477 NO\n\n\\end\\\n"
)


def run(data: Path, scratch: Path) -> Iterator[Row]:
    samples = data / "formats"
    yield _benchmark_tidigits(samples / "sphinx/tidigits-semi", scratch)
    words = samples / "sphinx/fr-ptm-8k/fr.dict"
    french = _read_french_corpus(samples / "sphinx/fr-audio/voxforge", words)
    yield _benchmark_sphinx_alignment(samples / "sphinx/fr-cont-lda", words, *french, scratch)
    (scratch / "yesno.arpa").write_text(YES_NO_ARPA)
    yesno, phones = samples / "kaldi/yesno", samples / "kaldi/phone-detection"
    yield _benchmark_kaldi_decoding(yesno, "mono", "train_yesno", scratch / "yesno.arpa", scratch)
    for kaldi_directory in ("mono", "tri"):
        yield _benchmark_kaldi_decoding(
            phones, kaldi_directory, "test", phones / "data/local/lm.arpa", scratch
        )
    yield _benchmark_conversion_time(scratch)


def _benchmark_tidigits(directory: Path, scratch: Path) -> Row:
    cepstra = {
        key: v
        for path in sorted(directory.glob("*.mfc"))
        for key, v in _read_features(path).items()
    }
    texts, arpa = _read_texts(directory / "tidigits.lsn"), scratch / "digits.arpa"
    registry.write(registry.read(directory / "lm/tidigits.lm.bin", "lm"), arpa, "lm")
    decoder = engines.create_sphinx_decoder(
        directory / "hmm", directory / "lm/tidigits.dic", lm=str(arpa)
    )
    kaldi_directory = _convert_model(directory / "hmm", "kaldi", scratch)
    graph, features = (
        engines.build_kaldi_graph(kaldi_directory, arpa, scratch),
        _postprocess_features(cepstra, kaldi_directory),
    )
    inputs = (
        kaldi_directory / "final.mdl",
        graph,
        kaldi_directory / "lang/words.txt",
        features,
        scratch,
    )
    before = time_call(lambda: engines.decode_with_sphinx(decoder, cepstra))
    after = time_call(lambda: engines.decode_with_kaldi(*inputs))
    quality = _format_wers(texts, before.result, after.result)
    return Row("tidigits-semi in Kaldi", "pocketsphinx", before.cpu, after.cpu, quality)


def _benchmark_sphinx_alignment(
    model: Path, dictionary: Path, audio: dict[str, Path], texts: Texts, scratch: Path
) -> Row:
    kaldi_directory = _convert_model(model, "kaldi", scratch, dictionary)
    cepstra = _compute_static_features(audio, model)
    decoder = engines.create_sphinx_decoder(model, dictionary, bestpath=False, **WIDE_BEAMS)
    inputs = (
        kaldi_directory,
        kaldi_directory / "lang",
        _postprocess_features(cepstra, kaldi_directory),
        texts,
        scratch,
    )
    before = time_call(lambda: engines.align_with_sphinx(decoder, cepstra, texts))
    after = time_call(lambda: engines.align_with_kaldi(*inputs))
    quality = format_boundary_accuracy(before.result, after.result)
    return Row(f"{model.name} in Kaldi", "pocketsphinx", before.cpu, after.cpu, quality)


def _benchmark_kaldi_decoding(recipe: Path, name: str, test: str, arpa: Path, scratch: Path) -> Row:
    kaldi_directory, texts = recipe / "exp" / name, _read_texts(recipe / "data" / test / "text")
    features = _postprocess_features(
        _read_features(next(recipe.rglob("raw_mfcc*.ark"))), kaldi_directory
    )
    directory = _convert_model(kaldi_directory, "sphinx", scratch)
    settings = {"lm": str(arpa), **SPHINX_SEARCH_OPTIONS}
    decoder = _create_vector_decoder(directory, settings)
    graph = kaldi_directory / "graph/HCLG.fst", recipe / "data/lang/words.txt"
    before = time_call(
        lambda: engines.decode_with_kaldi(kaldi_directory / "final.mdl", *graph, features, scratch)
    )
    after = time_call(lambda: engines.decode_with_sphinx(decoder, features))
    quality = _format_wers({key: texts[key] for key in features}, before.result, after.result)
    return Row(f"{recipe.name} {name} in pocketsphinx", "Kaldi", before.cpu, after.cpu, quality)


def _create_vector_decoder(directory: Path, settings: dict[str, object]) -> pocketsphinx.Decoder:
    files = {k: str(directory / name) for k, name in list_vector_input_options(directory).items()}
    return engines.create_sphinx_decoder(directory, directory / "lexicon.dic", **settings, **files)


def _benchmark_conversion_time(scratch: Path) -> Row:
    """Time a conversion beside a baseline that only reads and writes the resulting model."""
    model = scratch / "timed"
    arguments = BUNDLED / "en-us", model, "--to", "kaldi", "--allow-lossy"
    conversion = time_command(*ASRBRIDGE, "convert", *arguments)
    copy = time_call(lambda: run_program("gmm-copy", model / "final.mdl", scratch / "copy.mdl"))
    return Row("convert en-us to kaldi", "gmm-copy", copy.cpu, conversion.cpu)


def read_librispeech(split: Path, count: int = 1) -> tuple[dict[str, Path], Texts]:
    """Return each chapter's first `count` utterances whose words the bundled dictionary has."""
    lexicon, audio, texts = registry.read(BUNDLED / "cmudict-en-us.dict", "dictionary"), {}, {}
    for path in sorted(split.rglob("*.trans.txt")):
        items = ((key, text.lower()) for key, text in _read_texts(path).items())
        for key, text in [i for i in items if all(w in lexicon for w in i[1].split())][:count]:
            audio[key], texts[key] = path.with_name(f"{key}.flac"), text
    return audio, texts


def _read_french_corpus(directory: Path, dictionary: Path) -> tuple[dict[str, Path], Texts]:
    lexicon = registry.read(dictionary, "dictionary")
    all_texts = {
        p.stem: re.sub("['’]", "' ", p.read_text()) for p in sorted(directory.glob("*.txt"))
    }
    texts = {
        key: text for key, text in all_texts.items() if all(w in lexicon for w in text.split())
    }
    return {key: directory / f"{key}.wav" for key in texts}, texts


def _convert_model(model: Path, target: str, scratch: Path, dictionary: Path | None = None) -> Path:
    output = scratch / f"{model.resolve().parents[1].name}-{model.name}-{target}"
    convert_model(model, output, target, dictionary=dictionary, allow_lossy=True)
    return output


def _read_features(path: Path) -> Utterances:
    return {features.id: features.values for features in registry.read(path, "features")}


def _read_texts(path: Path) -> Texts:
    return {segment.id: segment.text for segment in registry.read(path, "transcript")}


def _compute_static_features(audio: dict[str, Path], model: Path) -> Utterances:
    front_end = registry.read(model, "model").front_end
    samples = ((key, read_audio(path, front_end.sample_rate)) for key, path in audio.items())
    return {key: static_features(values, front_end) for key, values in samples}


def _postprocess_features(statics: Utterances, model: Path) -> Utterances:
    """Apply the model's feature pipeline to `statics`. Each Kaldi sample set has one speaker."""
    front_end = registry.read(model, "model").front_end
    by_speaker = front_end.mean_normalisation == "speaker"
    mean = static_mean(statics.values(), front_end) if by_speaker else None
    return {key: finish_features(values, front_end, mean) for key, values in statics.items()}


def _format_wers(texts: Texts, *outputs: Texts) -> str:
    n_words = sum(len(text.split()) for text in texts.values())
    before, after = (
        100 * sum(align_texts(text, hypotheses[key]).counts.errors for key, text in texts.items())
        for hypotheses in outputs
    )
    return f"WER {before / n_words:.1f} before and {after / n_words:.1f} after, on {n_words} words"


def format_boundary_accuracy(reference: dict[str, Phones], hypothesis: dict[str, Phones]) -> str:
    """Format the rate of boundaries within 20 ms. An unmatched phone counts as two misses."""
    n_within_tolerance = total = 0
    for key, phones in reference.items():
        reference_phones, hypothesis_phones = (
            _filter_speech_phones(phones),
            _filter_speech_phones(hypothesis.get(key, [])),
        )
        names = (
            [name for name, *_ in sequence] for sequence in (reference_phones, hypothesis_phones)
        )
        for i, j, size in SequenceMatcher(None, *names, autojunk=False).get_matching_blocks():
            for a, b in zip(
                reference_phones[i : i + size], hypothesis_phones[j : j + size], strict=True
            ):
                n_within_tolerance += (abs(a[1] - b[1]) <= 2) + (abs(a[2] - b[2]) <= 2)
        total += 2 * len(reference_phones)
    return f"{n_within_tolerance / total:.1%} of {total} phone boundaries within 20 ms"


def _filter_speech_phones(phones: Phones) -> Phones:
    normalized = ((re.sub("_[BEIS]$", "", name).lower(), *times) for name, *times in phones)
    return [phone for phone in normalized if phone[0] not in ("sil", "sp", "spn", "+nsn+", "+spn+")]
