"""Silero VAD, from the ONNX file in its package. Importing the package would load PyTorch."""

from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.extras import needs_extra

_MODEL_FILE = "silero_vad/data/silero_vad_16k_sequence.onnx"
_FRAME_SAMPLES, _CONTEXT_SAMPLES, _STATE_SHAPE = 512, 64, (1, 1, 128)


def find_model() -> Path:
    """Return the path of the ONNX file. Raise `EngineError` if a package is missing."""
    with needs_extra("neural", "Silero VAD"):
        metadata.distribution("onnxruntime")
        return Path(str(metadata.distribution("silero-vad").locate_file(_MODEL_FILE)))


def detect_speech(samples: Floats, step_samples: int) -> Floats:
    """Return the probability of speech at the center of each whole step of 16 kHz `samples`."""
    padded = np.pad(samples / 32768, (_CONTEXT_SAMPLES, _FRAME_SAMPLES)).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT_SAMPLES + _FRAME_SAMPLES)
    state = np.zeros(_STATE_SHAPE, np.float32)
    inputs = {"input": frames[::_FRAME_SAMPLES].copy(), "h": state, "c": state}
    probabilities = _load_session().run(["speech_probs"], inputs)[0].ravel()
    centers = (np.arange(len(samples) // step_samples) + 0.5) * step_samples / _FRAME_SAMPLES
    return np.interp(centers, np.arange(len(probabilities)) + 0.5, probabilities)


@cache
def _load_session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(find_model(), options, ["CPUExecutionProvider"])
