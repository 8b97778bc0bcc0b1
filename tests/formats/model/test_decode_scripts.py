import os
import shutil
import subprocess
import sys

import pytest

from asrbridge.recipes.convert_model import convert_model
from asrbridge.wrappers.programs import find_program

BIGRAM = (
    "\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n-0.5 </s>\n-99 <s> 0\n-0.5 NO 0\n-0.5 YES 0\n"
    "\n\\2-grams:\n-0.5 <s> NO\n\n\\end\\\n"
)


TARGETS = [("kaldi", False), ("sphinx", False), ("sphinx", True)]
TARGETS += [("htk", False), ("htk", True)] if shutil.which("HVite") else []


def run_script(model, audio, directory):
    (directory / "lm.arpa").write_text(BIGRAM)
    search_path = f"{find_program('compile-graph').parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["sh", model / "decode.sh", "lm.arpa", audio],
        cwd=directory,
        env=os.environ | {"PATH": search_path, "PYTHON": sys.executable},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(("target", "is_retargeted"), TARGETS)
def test_script_decodes_audio(data, require_programs, tmp_path, target, is_retargeted):
    require_programs("compile-graph")
    recipe, model = data / "formats/kaldi/yesno", tmp_path / "my model"
    speech = recipe / "waves_yesno" if is_retargeted else None
    convert_model(recipe / "exp/mono", model, target, retarget=speech, allow_lossy=True)
    process = run_script(model, recipe / "waves_yesno/0_0_0_0_1_1_1_1.wav", tmp_path)
    words = [word for word in process.stdout.split() if word in ("NO", "YES")]
    assert words == ["NO"] * 4 + ["YES"] * 4, process.stderr
    if target == "sphinx":
        process = run_script(model, data / "formats/htk/hcopy-features/test.wav", tmp_path)
        assert process.returncode == 1 and "expected a mono WAV file at 8000 Hz" in process.stderr
