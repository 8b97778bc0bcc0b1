"""Run stock Kaldi, HTK and pocketsphinx on a model directory, without asrbridge's wrappers."""

import wave
from itertools import accumulate
from pathlib import Path

import numpy as np
import pocketsphinx

from asrbridge.formats.htk.names import unescape_name
from asrbridge.formats.kaldi.binary import create_kaldi, open_kaldi
from asrbridge.wrappers.programs import run_program

Utterances = dict[str, np.ndarray]
Texts = dict[str, str]
Phones = list[tuple[str, int, int]]
"""Each phone's name, first frame and end frame."""

ALIGNMENT_OPTIONS = {
    **dict.fromkeys(("beam", "wbeam", "pbeam", "lpbeam", "lponlybeam"), 1e-300),
    **{"bestpath": False, "wip": 1, "silprob": 1, "lw": 1},
}
"""pocketsphinx's settings for an alignment without penalties, like HVite's."""


def write_archive(features: Utterances, path: Path) -> str:
    with create_kaldi(path) as writer:
        for key, values in features.items():
            writer.write_key(key)
            writer.write_matrix(values)
    return f"ark:{path}"


def read_matrices(path: Path) -> Utterances:
    with open_kaldi(path) as reader:
        return {key: reader.read_matrix() for key in reader.iter_keys()}


def compute_kaldi_likelihoods(model: Path, frames: np.ndarray, scratch: Path) -> np.ndarray:
    features = write_archive({"frames": frames}, scratch / "frames.ark")
    run_program("gmm-compute-likes", model, features, f"ark:{scratch / 'likes.ark'}")
    return read_matrices(scratch / "likes.ark")["frames"]


def compute_kaldi_features(model: Path, waves: dict[str, Path], scratch: Path) -> Utterances:
    """Run the feature pipeline of Kaldi's scripts, with each utterance as a speaker."""
    (scratch / "wav.scp").write_text("".join(f"{key} {path}\n" for key, path in waves.items()))
    options = {path.name: path.read_text().split() for path in model.glob("*_opts")}
    (conf,) = model.glob("conf/*.conf")
    steps = [
        (f"compute-{conf.stem}-feats", f"--config={conf}", "scp:wav.scp", "ark:static.ark"),
        ("compute-cmvn-stats", "ark:static.ark", "ark:cmvn.ark"),
        ("apply-cmvn", *options["cmvn_opts"], "ark:cmvn.ark", "ark:static.ark", "ark:cmn.ark"),
    ]
    if "splice_opts" in options:
        steps.append(("splice-feats", *options["splice_opts"], "ark:cmn.ark", "ark:spliced.ark"))
        steps.append(("transform-feats", model / "final.mat", "ark:spliced.ark", "ark:final.ark"))
    else:
        steps.append(("add-deltas", *options["delta_opts"], "ark:cmn.ark", "ark:final.ark"))
    for step in steps:
        run_program(*step, cwd=scratch)
    return read_matrices(scratch / "final.ark")


def build_kaldi_graph(model_directory: Path, arpa: Path, scratch: Path) -> Path:
    """Build HCLG.fst with the steps of `utils/mkgraph.sh`."""
    lang, tree, model = (
        model_directory / "lang",
        model_directory / "tree",
        model_directory / "final.mdl",
    )
    tree_info = dict(line.split() for line in _split_lines(run_program("tree-info", tree).stdout))
    steps = [
        ("arpa2fst", "--disambig-symbol=#0", f"--read-symbol-table={lang}/words.txt", arpa, "-"),
        ("fsttablecompose", lang / "L_disambig.fst", "-"),
        ("fstdeterminizestar", "--use-log=true"),
        ("fstminimizeencoded",),
        ("fstarcsort", "--sort_type=ilabel"),
        (
            *("fstcomposecontext", f"--read-disambig-syms={lang}/phones/disambig.int"),
            f"--context-size={tree_info['context-width']}",
            *(f"--central-position={tree_info['central-position']}", "ilabels"),
        ),
        ("fstarcsort", "--sort_type=ilabel", "-", "CLG.fst"),
        ("make-h-transducer", "--disambig-syms-out=ids.int", "ilabels", tree, model),
        ("fsttablecompose", "-", "CLG.fst"),
        ("fstdeterminizestar", "--use-log=true"),
        ("fstrmsymbols", "ids.int"),
        ("fstrmepslocal",),
        ("fstminimizeencoded",),
        ("add-self-loops", "--self-loop-scale=0.1", "--reorder=true", model, "-", "HCLG.fst"),
    ]
    piped = b""
    for step in steps:
        piped = run_program(*step, input=piped, cwd=scratch).stdout
    return scratch / "HCLG.fst"


def decode_with_kaldi(
    model: Path, graph: Path, words: Path, features: Utterances, scratch: Path
) -> Texts:
    symbols = _read_symbols(words)
    inputs = model, graph, write_archive(features, scratch / "features.ark")
    process = run_program(
        "gmm-latgen-faster", "--allow-partial", *inputs, "ark:/dev/null", "ark,t:-"
    )
    rows = map(str.split, _split_lines(process.stdout))
    return {key: " ".join(symbols[symbol_id] for symbol_id in word_ids) for key, *word_ids in rows}


def run_gmm_align(
    model_directory: Path,
    lang: Path,
    features: Utterances,
    texts: Texts,
    scratch: Path,
    prune: bool = True,
) -> bytes:
    """Return an archive of alignments, with all scales at 1 as in HVite."""
    word_ids = {word: symbol_id for symbol_id, word in _read_symbols(lang / "words.txt").items()}
    transcripts = "".join(
        f"{k} {' '.join(map(word_ids.get, texts[k].split()))}\n" for k in features
    )
    return run_program(
        *("gmm-align", "--acoustic-scale=1"),
        *(("--beam=300", "--retry-beam=3000") if prune else ("--beam=100000",)),
        *(model_directory / "tree", _get_alignment_model(model_directory), lang / "L.fst"),
        *(write_archive(features, scratch / "features.ark"), "ark:-", "ark:-"),
        input=transcripts.encode(),
    ).stdout


def _get_alignment_model(model_directory: Path) -> Path:
    return next(model_directory.glob("final.alimdl"), model_directory / "final.mdl")


def align_with_kaldi(
    model_directory: Path,
    lang: Path,
    features: Utterances,
    texts: Texts,
    scratch: Path,
    prune: bool = True,
) -> dict[str, Phones]:
    phones = _read_symbols(lang / "phones.txt")
    archive = run_gmm_align(model_directory, lang, features, texts, scratch, prune)
    arguments = "--write-lengths", _get_alignment_model(model_directory), "ark:-", "ark,t:-"
    alignments = {}
    for line in _split_lines(run_program("ali-to-phones", *arguments, input=archive).stdout):
        key, *fields = line.replace(";", "").split()
        ends = list(accumulate(map(int, fields[1::2])))
        alignments[key] = list(zip(map(phones.get, fields[::2]), [0, *ends], ends, strict=False))
    return alignments


def get_unadapted_model(directory: Path) -> Path:
    return next(directory.glob("speaker-independent"), directory)


def align_with_htk(
    model: Path, waves: dict[str, Path], texts: Texts, scratch: Path, prune: bool = True
) -> dict[str, Phones]:
    labels = ("\n".join([f'"*/{key}.lab"', "<s>", *texts[key].split(), ".\n"]) for key in waves)
    (scratch / "words.mlf").write_text("#!MLF!#\n" + "".join(labels).replace("\n'", "\n\\'"))
    hmms = get_unadapted_model(model)
    run_program(
        *("HVite", "-a", "-m", "-o", "SW", "-l", "*"),
        *(("-t", "500", "500", "3000") if prune else ()),
        *("-C", hmms / "config", "-H", hmms / "macros", "-H", hmms / "hmmdefs"),
        *("-I", "words.mlf", "-i", "phones.mlf", model / "dict", hmms / "tiedlist"),
        *waves.values(),
        cwd=scratch,
    )
    alignments: dict[str, Phones] = {}
    for fields in map(str.split, (scratch / "phones.mlf").read_text().splitlines()[1:]):
        if fields[0].startswith('"'):
            phones = alignments[Path(fields[0].strip('"')).stem] = []
        elif fields[0] != ".":
            name = unescape_name(fields[2], scratch, 1, "utf-8").split("-")[-1].split("+")[0]
            phones.append((name, *(round(int(time) / 1e5) for time in fields[:2])))
    return alignments


def create_sphinx_decoder(
    model_directory: Path, dictionary: Path, **settings: object
) -> pocketsphinx.Decoder:
    settings = {"lm": None, "loglevel": "FATAL"} | settings
    return pocketsphinx.Decoder(hmm=str(model_directory), dict=str(dictionary), **settings)


def decode_with_sphinx(decoder: pocketsphinx.Decoder, features: Utterances) -> Texts:
    """Decode `features`, which must be the input that the model's `feat.params` expects."""
    return {key: _decode_utterance(decoder, values) for key, values in features.items()}


def align_with_sphinx(
    decoder: pocketsphinx.Decoder, features: Utterances | dict[str, Path], texts: Texts
) -> dict[str, Phones]:
    """Align feature matrices or WAV files."""
    alignments = {}
    for key, values in features.items():
        decoder.set_align_text(texts[key])
        if _decode_utterance(decoder, values):
            decoder.set_alignment()
            try:
                _process_utterance(decoder, values)
            except RuntimeError:  # The utterance counts as unaligned.
                continue
            phones = decoder.get_alignment().phones()
            alignments[key] = [(p.name, p.start, p.start + p.duration) for p in phones]
    return alignments


def _process_utterance(decoder: pocketsphinx.Decoder, values: np.ndarray | Path) -> None:
    decoder.start_utt()
    if isinstance(values, Path):
        with wave.open(str(values)) as audio:
            decoder.process_raw(audio.readframes(audio.getnframes()), full_utt=True)
    else:
        decoder.process_cep(values.astype(np.float32).tobytes(), full_utt=True)
    decoder.end_utt()


def _decode_utterance(decoder: pocketsphinx.Decoder, values: np.ndarray | Path) -> str:
    _process_utterance(decoder, values)
    return decoder.hyp().hypstr if decoder.hyp() else ""


def _read_symbols(path: Path) -> dict[str, str]:
    return {symbol_id: name for name, symbol_id in map(str.split, _split_lines(path.read_bytes()))}


def _split_lines(content: bytes) -> list[str]:
    return content.decode().splitlines()
