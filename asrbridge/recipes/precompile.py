"""Compile the kernels of `transcribe` and `align`, and cache the bundled model's search graph."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.recipes.align.pipeline import align
from asrbridge.recipes.transcribe import transcribe
from asrbridge.wrappers.tts import synthesise

_TEXT = (
    "the keeper of the lighthouse went down to the harbor every morning and he told the people "
    "of the town what he had seen during the night"
)
_SAMPLE_RATE = 16000


def precompile() -> None:
    """Run `transcribe` and `align` side by side on a few seconds of synthetic speech.

    Numba compiles a kernel for the argument types of a call, so real calls are the only reliable
    list of signatures.
    """
    samples = synthesise(_TEXT, rate=_SAMPLE_RATE).astype(np.int16)
    reference = Transcript((Segment("speech", "speech", words=tuple(map(Word, _TEXT.split()))),))
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as executor:
        soundfile.write(audio := Path(name, "speech.wav"), samples, _SAMPLE_RATE)
        alignment = executor.submit(align, audio, _TEXT, jobs=1)
        run = transcribe(audio, Path(name, "run"), progress=True, reference=reference)
        for error in (run.failures | alignment.result().failures).values():
            raise error
