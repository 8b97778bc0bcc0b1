"""Write `decode.sh`, which decodes WAV files with a converted model and the target's programs."""

from pathlib import Path

from asrbridge.core.files import write_lines
from asrbridge.formats.htk.model_writer import FEATURE_INPUT_CONFIG
from asrbridge.formats.model.files import SPEAKER_INDEPENDENT_DIRECTORY
from asrbridge.formats.native import front_end as frontend_json
from asrbridge.formats.sphinx.model_writer import VECTOR_INPUT_SUFFIX

FILE_NAME = "decode.sh"
SPHINX_SEARCH_OPTIONS: dict[str, float | bool] = {
    **dict.fromkeys(("beam", "wbeam", "pbeam", "lpbeam", "lponlybeam"), 1e-70),
    **dict.fromkeys(("fwdflatbeam", "fwdflatwbeam"), 1e-70),
    **{"lw": 10, "fwdflatlw": 10, "wip": 0.001, "silprob": 1, "bestpath": False},
}
"""pocketsphinx's settings for a model of HTK or Kaldi. The weights equal Kaldi's defaults."""

_DICTIONARY_NAMES = ("dict", "lexicon.dic", "lexicon.txt", "lexiconp.txt")
_HEADER = """\
#!/bin/sh
# Decode WAV files with this model, and print the words. Usage: sh decode.sh LM.arpa FILE.wav...
set -eu
[ $# -ge 2 ] || { echo "usage: sh $0 LM.arpa FILE.wav..." >&2; exit 2; }
model=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/audio"
cp "$1" "$work/lm.arpa"
shift
for file; do
  [ -f "$file" ] || { echo "$file: no such file" >&2; exit 1; }
  ln -s "$(realpath "$file")" "$work/audio/$(basename "$file" | tr ' ' _)"
done
cd "$work"
ln -s "$model" model"""
_NO_DICTIONARY = """\
echo "$model has no dictionary. Convert the model again with --dict." >&2
exit 1"""
_SAMPLE_RATE_CHECK = """\
for file in audio/*; do
  # Channels, then samples per second, in the fmt chunk.
  offset=$(LC_ALL=C grep -abo -m 1 'fmt ' "$file" | head -n 1 | cut -d : -f 1)
  format=$(echo $(od -An -j $((offset + 10)) -N 2 -t u2 "$file") \\
    $(od -An -j $((offset + 12)) -N 4 -t u4 "$file"))
  [ "$format" = "1 {rate}" ] ||
    {{ echo "${{file#audio/}}: expected a mono WAV file at {rate} Hz" >&2; exit 1; }}
done"""
_SPHINX_DECODING = """\
"${{PYTHON:-python3}}" - {inputs}/* <<'END'
import sys
import wave
from pathlib import Path

from pocketsphinx import Decoder

decoder = Decoder(
{options}
)
for path in map(Path, sys.argv[1:]):
    decoder.start_utt()
{processing}
    decoder.end_utt()
    if decoder.hyp() is None:
        sys.exit(f"{{path.stem}}: the search found no hypothesis; widen the beams")
    print(path.stem, decoder.hyp().hypstr)
END"""
_SPHINX_AUDIO_INPUT = """\
    with wave.open(str(path)) as audio:
        if audio.getsampwidth() != 2:
            sys.exit(f"{path.name}: expected 16-bit samples")
        decoder.process_raw(audio.readframes(audio.getnframes()), full_utt=True)"""
_SPHINX_VECTOR_INPUT = "    decoder.process_cep(path.read_bytes()[4:], full_utt=True)"
_HTK_DECODING = """\
# The LM must be a plain ARPA bigram, all of whose words but <unk> are in dict.
echo 'HLM: RAWMITFORMAT = T' > lm.config
cut -d ' ' -f 1 model/dict | uniq > words
HBuild -C lm.config -n lm.arpa -s '<s>' '</s>' -u '<unk>' -z words network
HVite {options} -H {hmms}/macros -H {hmms}/hmmdefs \\
  -t 250 -s 10 -w network -l '*' -i result.mlf model/dict {hmms}/tiedlist {inputs}/* >&2
cat result.mlf"""
_KALDI_DECODING = """\
arpa2fst --disambig-symbol='#0' --read-symbol-table=model/lang/words.txt lm.arpa G.fst
compile-graph --read-disambig-syms=model/lang/phones/disambig.int --self-loop-scale=0.1 \\
  model/tree model/final.mdl model/lang/L_disambig.fst G.fst HCLG.fst
gmm-latgen-faster --beam=16 --max-active=7000 --acoustic-scale=0.1 --allow-partial=true \\
  model/{gmm} HCLG.fst ark:features.ark ark:/dev/null ark,t:result.int
awk 'NR == FNR {{ words[$2] = $1; next }} {{ for (i = 2; i <= NF; i++) $i = words[$i]; print }}' \\
  model/lang/words.txt result.int"""


def write_decode_script(
    directory: Path, toolkit: str, sample_rate: int, is_sphinx_trained: bool
) -> None:
    """Write the script for the `htk`, `kaldi` or `sphinx` model in `directory`."""
    rate_check = _SAMPLE_RATE_CHECK.format(rate=sample_rate)
    if not any((directory / name).exists() for name in _DICTIONARY_NAMES):
        commands = [_NO_DICTIONARY]
    elif toolkit == "htk":
        commands = _list_htk_commands(directory, rate_check)
    elif toolkit == "sphinx":
        search_options = {} if is_sphinx_trained else SPHINX_SEARCH_OPTIONS
        commands = _list_sphinx_commands(directory, rate_check, search_options)
    else:
        commands = _list_kaldi_commands(directory)
    write_lines(directory / FILE_NAME, [_HEADER, *commands])


def list_vector_input_options(directory: Path) -> dict[str, str]:
    """Return the files with which pocketsphinx takes finished features, by option name."""
    names = {"featparams": "feat.params", "lda": "feature_transform"}
    files = {option: name + VECTOR_INPUT_SUFFIX for option, name in names.items()}
    return {option: name for option, name in files.items() if (directory / name).exists()}


def _get_hmm_directory(directory: Path) -> str:
    """Return the script's path to the model for features that are not adapted."""
    is_adaptive = (directory / SPEAKER_INDEPENDENT_DIRECTORY).is_dir()
    return f"model/{SPEAKER_INDEPENDENT_DIRECTORY}" if is_adaptive else "model"


def _list_sphinx_commands(
    directory: Path, rate_check: str, search_options: dict[str, float | bool]
) -> list[str]:
    hmms, vector_options = _get_hmm_directory(directory), list_vector_input_options(directory)
    options = {"hmm": hmms, "dict": "model/lexicon.dic", "lm": "lm.arpa", **search_options}
    preparation, inputs, processing = [rate_check], "audio", _SPHINX_AUDIO_INPUT
    if vector_options and not (directory / "feature_transform").exists():
        options |= {option: f"{hmms}/{name}" for option, name in vector_options.items()}
        preparation, inputs = _list_feature_commands("sphinx"), "features"
        processing = _SPHINX_VECTOR_INPUT
    lines = "\n".join(f"    {name}={value!r}," for name, value in options.items())
    decoding = _SPHINX_DECODING.format(inputs=inputs, options=lines, processing=processing)
    return [*preparation, decoding]


def _list_htk_commands(directory: Path, rate_check: str) -> list[str]:
    hmms = _get_hmm_directory(directory)
    options = f"-C {hmms}/config"
    if not (directory / frontend_json.FILE_NAME).exists():
        return [rate_check, _HTK_DECODING.format(options=options, hmms=hmms, inputs="audio")]
    options += f" -C {hmms}/{FEATURE_INPUT_CONFIG}"
    decoding = _HTK_DECODING.format(options=options, hmms=hmms, inputs="features")
    return [*_list_feature_commands("htk"), decoding]


def _list_feature_commands(toolkit: str) -> list[str]:
    command = f'asrbridge features audio -o features --to {toolkit} --model "$model" >&2'
    return ["mkdir features", command]


def _list_kaldi_commands(directory: Path) -> list[str]:
    gmm = "final.alimdl" if (directory / "final.alimdl").exists() else "final.mdl"
    decoding = _KALDI_DECODING.format(gmm=gmm)
    if (conf := next(directory.glob("conf/*.conf"), None)) is None:
        return ['asrbridge features audio -o features.ark --model "$model" >&2', decoding]
    final_steps = (
        [
            "splice-feats $(cat model/splice_opts) ark:normalized.ark ark:spliced.ark",
            "transform-feats model/final.mat ark:spliced.ark ark:features.ark",
        ]
        if (directory / "final.mat").exists()
        else ["add-deltas $(cat model/delta_opts) ark:normalized.ark ark:features.ark"]
    )
    return [
        'for file in audio/*; do name=${file#audio/}; echo "${name%.*} $file"; done > wav.scp',
        f"compute-{conf.stem}-feats --config=model/conf/{conf.name} --allow-downsample=true \\",
        "  scp:wav.scp ark:static.ark",
        "compute-cmvn-stats ark:static.ark ark:cmvn.ark",
        "apply-cmvn $(cat model/cmvn_opts) ark:cmvn.ark ark:static.ark ark:normalized.ark",
        *final_steps,
        decoding,
    ]
