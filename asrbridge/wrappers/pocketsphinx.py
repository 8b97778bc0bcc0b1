"""Large-vocabulary search by pocketsphinx, over state scores that the caller computes."""

import math
import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.errors import EngineError
from asrbridge.core.lattice import Lattice
from asrbridge.core.lexicon import Lexicon, Pronunciation
from asrbridge.core.model import AcousticModel
from asrbridge.core.ngram import NgramModel
from asrbridge.core.tying import find_typical_hmms
from asrbridge.formats import registry
from asrbridge.formats.sphinx import model_writer
from asrbridge.formats.sphinx.lattice import LOG_BASE, read_lattice
from asrbridge.wrappers import pocketsphinx_library as library

_SCORE_UNIT = 1024 * math.log(LOG_BASE)
_MAX_SENONE_SCORE = 8000  # 800 nats: outside any beam, and far from overflowing.
_HEADER = np.frombuffer(b"s3\nversion 0.1\nendhdr\n" + np.uint32(0x11223344).tobytes(), np.int16)
_NON_SILENCE_LOG_LIKELIHOOD = -20.0
_BLOCK_FRAMES = 16  # A block of this many frames fits in the CPU cache.

SEARCH_OPTIONS = {
    "beam": 1e-52,
    "pbeam": 1e-52,
    "wbeam": 1e-32,
    "lpbeam": 1e-44,
    "lponlybeam": 1e-32,
    "maxhmmpf": 8000,
    "maxwpf": 20,
    "lw": 5.5,
    "silprob": 0.005,
    "fillprob": 1e-8,
    # asrbridge's lattice rescoring replaces pocketsphinx's second and third passes.
    "fwdflat": "no",
    "bestpath": "no",
    "compallsen": "yes",  # Every state has a score, so the active ones need not be listed.
}
NARROW_BEAMS = {
    "beam": 1e-50,
    "pbeam": 1e-36,
    "wbeam": 1e-24,
    "lpbeam": 1e-33,
    "lponlybeam": 1e-24,
    "maxhmmpf": 4000,
    "maxwpf": 10,
}
"""These halve the search time. They suit tied mixtures, whose scores have a small range."""


def prepare_decoder(
    directory: Path, model: AcousticModel, lexicon: Lexicon, lm: NgramModel
) -> None:
    """Write the model, dictionary and language model that `open_decoder` loads."""
    # pocketsphinx does not support pronunciation probabilities. They are applied from pass 3 on.
    unweighted_lexicon = Lexicon(
        {
            word: tuple(Pronunciation(v.phones) for v in variants)
            for word, variants in lexicon.entries.items()
        }
    )
    model_writer.write_sphinx_model(
        model, directory / "model", lexicon=unweighted_lexicon, allow_lossy=True, ready_made=True
    )
    registry.write(lm, directory / "lm.bin", "lm", "sphinx-trie", allow_lossy=True)


def open_decoder(directory: Path, model: AcousticModel, wide_beams: bool = False) -> Decoder:
    """Load the files of `prepare_decoder`. A continuous `model` always gets the wide beams."""
    files = {
        "hmm": directory / "model",
        "dict": directory / "model/lexicon.dic",
        "lm": directory / "lm.bin",
    }
    is_continuous = len(model.streams[0].means) >= model.n_states
    beams = {} if wide_beams or is_continuous else NARROW_BEAMS
    return Decoder({**files, **SEARCH_OPTIONS, **beams}, model)


class Decoder:
    """A pocketsphinx decoder. `settings` maps pocketsphinx option names to values.

    The library can crash or exit on an invalid model, so create the decoder in a worker process.
    """

    def __init__(self, settings: Mapping[str, Any], model: AcousticModel) -> None:
        engine = library.load_pocketsphinx()
        self._settings, self._frame_shift = settings, model.front_end.frame_period
        self._padding = _build_silence_padding(model)
        # With state scores, pocketsphinx's phone look-ahead reads the wrong frames.
        fixed_options = {"pl_window": 0, "loglevel": "ERROR"}
        config = engine.ps_config_init(None)
        with tempfile.NamedTemporaryFile(suffix=".log") as log:
            engine.err_set_logfile(os.fsencode(log.name))
            for name, value in {**settings, **fixed_options}.items():
                if not engine.ps_config_set_str(config, name.encode(), os.fsencode(str(value))):
                    raise EngineError(f"pocketsphinx has no option {name} that takes {value!r}")
            self._decoder = engine.ps_init(config)
            engine.ps_config_free(config)
            engine.err_set_logfile(os.fsencode(os.devnull))
            if not self._decoder:
                log_lines = log.read().decode(errors="replace").splitlines()[-5:]
                raise EngineError("\n  ".join(["pocketsphinx could not start", *log_lines]))
        weakref.finalize(self, engine.ps_free, self._decoder)

    def decode(self, scores: Floats) -> Lattice | None:
        """Search [frame, state] log-likelihoods. Return None if no path is complete."""
        engine, libc = library.load_pocketsphinx(), library.load_libc()
        dump = _serialize_senone_scores([self._padding, scores, self._padding])
        stream = libc.fmemopen(dump.ctypes.data, dump.nbytes, b"rb")
        n_frames = engine.ps_decode_senscr(self._decoder, stream)
        libc.fclose(stream)
        if n_frames < 0:
            raise EngineError("pocketsphinx failed in its search")
        lattice = engine.ps_get_lattice(self._decoder) if n_frames else None
        if not lattice:
            return None
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "words.lat"
            status = engine.ps_lattice_write(lattice, os.fsencode(path))
            if status < 0 or not path.read_bytes().endswith(b"End\n"):  # It ignores I/O errors.
                raise EngineError(f"pocketsphinx could not write {path}; is that disk full?")
            padded_lattice = read_lattice(
                path,
                frame_shift=self._frame_shift,
                silence_penalty=math.log(self._settings["silprob"]),
                filler_penalty=math.log(self._settings["fillprob"]),
            )
        frames = (padded_lattice.times / self._frame_shift).round() - len(self._padding)
        return replace(padded_lattice, times=frames.clip(0, len(scores)) * self._frame_shift)


def _build_silence_padding(model: AcousticModel) -> Floats:
    """Return silence scores to pad both ends with: pocketsphinx requires silence there."""
    states = model.hmm_states[find_typical_hmms(model)[model.phones.index(model.silence)]]
    scores = np.full(
        (np.count_nonzero(states >= 0), model.n_states), _NON_SILENCE_LOG_LIKELIHOOD, np.float32
    )
    scores[:, states[states >= 0]] = 0
    return scores


def _serialize_senone_scores(score_matrices: list[Floats]) -> Ints:
    """Encode scores as `-senlogdir` does: per frame, a count and each offset from the best."""
    n_frames, n_states = sum(map(len, score_matrices)), score_matrices[0].shape[1]
    dump = np.empty(len(_HEADER) + n_frames * (1 + n_states), np.int16)
    dump[: len(_HEADER)] = _HEADER
    rows = dump[len(_HEADER) :].reshape(n_frames, 1 + n_states)
    rows[:, 0] = n_states
    for scores in (
        part[offset : offset + _BLOCK_FRAMES]
        for part in score_matrices
        for offset in range(0, len(part), _BLOCK_FRAMES)
    ):
        block = scores * np.float32(-1 / _SCORE_UNIT)
        block -= block.min(axis=1, keepdims=True) - np.float32(0.5)
        rows[: len(block), 1:] = np.minimum(block, _MAX_SENONE_SCORE, out=block)
        rows = rows[len(block) :]
    return dump
