"""No command changes a user's file that was not named as its output."""

import shlex
import shutil
from pathlib import Path

import click
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from asrbridge.cli.main import main
from asrbridge.cli.protection import OUTPUT_PARAMETERS

SPEECH = "in/take.wav"
LATTICE = "in/take.slf"
ARRAY = "--array in/array.txt --direction 30"
# The arguments of each command before its output, and a new output name that it can write quickly.
COMMANDS = {
    "adapt cmllr": (f"{SPEECH} -o", None),
    "adapt interpolate": ("in/text -o", None),
    "adapt map": (f"{SPEECH} -o", None),
    "adapt mllr": (f"{SPEECH} -o", None),
    "adapt mpe": (f"{SPEECH} -o", None),
    "adapt stats": (f"{SPEECH} -o", None),
    "align": (f"{SPEECH} in/text -o", None),
    "combine": ("in/take.ctm in/other.ctm -o", "new.ctm"),
    "confidence apply": ("in/text in/take.ctm -o", None),
    "confidence fit": ("in/text in/take.ctm -o", None),
    "convert": (SPEECH, "new.flac"),
    "correct": ("in/sentences.txt -o", None),
    "dereverb apply": (f"{SPEECH} -o", "new"),
    "dereverb calibrate": (f"{SPEECH} --response 2={SPEECH} -o", None),
    "dereverb separate": (f"{SPEECH} {ARRAY} -o", None),
    "diacritics restore": ("in/text in/sentences.txt -o", None),
    "diacritics train": ("in/sentences.txt -o", None),
    "diarize": (f"{SPEECH} -o", None),
    "features": (f"{SPEECH} -o", "new.scp"),
    "g2p apply": ("fr in/words.txt -o", "new.dic"),
    "g2p train": ("in/words.dic -o", None),
    "lattice best": (f"{LATTICE} -o", "new.ctm"),
    "lattice consensus": (f"{LATTICE} -o", "new.ctm"),
    "lattice draw": (f"{LATTICE} -o", "new.dot"),
    "lattice nbest": (f"{LATTICE} -o", "new.nbest"),
    "lattice oracle": (f"{LATTICE} --reference in/text -o", "new.ctm"),
    "lattice posteriors": (f"{LATTICE} -o", "new.slf"),
    "lattice prune": (f"{LATTICE} -o", "new.slf"),
    "lattice rescore": (f"{LATTICE} --lm in/lm.arpa -o", "new.slf"),
    "lexicon filter": (f"{SPEECH} in/words.dic -o", None),
    "lexicon learn": (f"{SPEECH} in/words.txt -o", None),
    "lexicon map": ("in/words.dic --target-set ipa -o", "new.tsv"),
    "lexicon probabilities": (f"{SPEECH} -o", None),
    "lm build": ("in/sentences.txt --order 2 -o", "new.arpa"),
    "lm mix": ("in/lm.arpa in/lm.arpa -o", "new.arpa"),
    "lm prune": ("in/lm.arpa -o", "new.arpa"),
    "lm vocab": ("in/sentences.txt -o", "new.txt"),
    "rephrase": (f"hello --noise {SPEECH} -o", None),
    "report": ("in/text -o", None),
    "rescore": (f"{LATTICE} {SPEECH} -o", None),
    "run": ("in/recipe.toml -o", None),
    "speak": ("in/sentences.txt -o", None),
    "spontaneity apply": ("in/take.ctm -o", None),
    "spontaneity train": ("in/take.ctm -o", None),
    "text clean": ("in/sentences.txt --jobs 1 -o", "new.txt"),
    "train acoustic": (f"{SPEECH} --text in/text -o", None),
    "train corrector": ("in/sentences.txt -o", None),
    "train diarizer": (f"{SPEECH} -o", None),
    "train paraphrases": ("in/sentences.txt -o", None),
    "transcribe": (f"{SPEECH} -o", None),
    "translate": ("in/sentences.txt --model none -o", None),
    "tune": ("in/take.ctm in/other.ctm --reference in/text -o", None),
}
INPUTS = {
    "text": "take hello world\n",
    "sentences.txt": "hello world\nhello there world\n",
    "words.txt": "hello\n",
    "words.dic": "hello HH AH L OW\n",
    "array.txt": "0 0 0\n0.1 0 0\n",
    "take.ctm": "take 1 0.0 0.5 hello\ntake 1 0.5 0.5 world\n",
    "other.ctm": "take 1 0.0 0.5 hello\ntake 1 0.5 0.5 word\n",
    "take.slf": "VERSION=1.0\nN=3 L=2\nI=0 t=0.0\nI=1 t=0.5\nI=2 t=1.0\n"
    "J=0 S=0 E=1 W=hello a=-1 l=-1\nJ=1 S=1 E=2 W=world a=-1 l=-1\n",
    "lm.arpa": "\\data\\\nngram 1=4\n\n\\1-grams:\n-99\t<s>\n-0.5\t</s>\n-0.5\thello\n-0.5\tworld\n"
    "\n\\end\\\n",
    "recipe.toml": '[[step]]\nrun = "lm vocab"\nargs = "in/sentences.txt"\n'
    'output = "{output}/vocabulary.txt"\n',
}
USER_FILE_NAMES = """
final.txt final.TextGrid run.json report.html words.json ranking.json curves.png train.json
record/record.json wav.scp text utt2spk mdef final.mdl README.txt room.json take.TextGrid
take.slf feats.ark lat.ark.words.txt lat.ark.weights.json list.transcription list.mlf
"""
SIDECAR_CASES = [
    ("convert", "in/data --to htk-script", "list.scp"),
    ("features", f"{SPEECH} -o", "feats.scp"),
    ("convert", f"{LATTICE} --to kaldi-lattice", "lat.ark"),
    ("lattice prune", f"{LATTICE} --to kaldi-lattice -o", "lat.ark"),
    ("transcribe", f"{SPEECH} -o run --lattices", "lat.ark"),
    ("convert", "in/data --to sphinx-fileids", "list.fileids"),
]


def list_cases():
    """Each case has the expected exit status: 1 where the output conflicts with a user's file."""
    for command, (arguments, new_name) in COMMANDS.items():
        yield command, arguments, "user", 1
        yield command, arguments, "user/take.wav", 1
        if new_name:
            yield command, arguments, f"user/{new_name}", 0
    for command, arguments, name in SIDECAR_CASES:
        yield command, arguments, f"user/{name}", 1


def find_writing_commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from find_writing_commands(command, f"{prefix}{name} ")
        elif any(p.name in OUTPUT_PARAMETERS or "-o" in p.opts for p in command.params):
            yield prefix + name


def read_files(root):
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.lstat().st_mode) for path in files}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory, voice):
    root = tmp_path_factory.mktemp("template")
    data = {"data/wav.scp": f"take {SPEECH}\n", "data/text": INPUTS["text"]}
    files = {f"in/{name}": text for name, text in (INPUTS | data).items()}
    for name, text in (
        files | {f"user/{name}": "mine\n" for name in USER_FILE_NAMES.split()}
    ).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    soundfile.write(root / SPEECH, voice, 16_000)
    for name in "take.wav", "take-1.wav", "best.wav":
        soundfile.write(root / "user" / name, np.flip(voice), 16_000)
    (root / "user/pass1.txt").symlink_to("../in/text")
    return root


def test_every_writing_command_is_covered():
    assert sorted(find_writing_commands(main)) == sorted(COMMANDS)


@pytest.mark.parametrize(("command", "arguments", "output", "status"), list(list_cases()))
def test_command_keeps_user_files(
    command, arguments, output, status, template_directory, tmp_path, monkeypatch
):
    shutil.copytree(template_directory, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    expected = read_files(".")
    line = shlex.split(f"{command} {arguments} {output}")
    for _ in range(1 if status else 2):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
    actual = read_files(".")
    assert {path: actual.get(path) for path in expected} == expected
    if status:
        assert "user" in result.output.partition("Error: ")[2].partition(": ")[0], result.output
        assert {path.name for path in read_files("user").keys() - expected.keys()} <= {".lock"}
    else:
        assert Path(output).exists()
