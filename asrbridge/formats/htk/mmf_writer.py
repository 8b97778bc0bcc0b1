"""Write a model's states and HMMs as a master macro file. States keep their order."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.files import create_binary
from asrbridge.core.model import AcousticModel
from asrbridge.core.transform import Affine
from asrbridge.formats.htk.mmf_syntax import MmfEncoder
from asrbridge.formats.htk.transforms import format_input_transform
from asrbridge.formats.htk.weight_padding import add_weight_padding


def write_options(model: AcousticModel, kind: str, path: Path) -> None:
    with create_binary(path) as stream:
        stream.write(_encode_options(model, kind, MmfEncoder(binary=False)) + b"\n")


def write_mmf(
    model: AcousticModel, kind: str, hmm_names: Mapping[str, int], path: Path, *, binary: bool
) -> None:
    encoder = MmfEncoder(binary)
    model = replace(model, streams=tuple(map(add_weight_padding, model.streams)))
    matrices = np.unique(model.hmm_transitions[list(hmm_names.values())]).tolist()
    with create_binary(path) as stream:
        stream.write(_encode_options(model, kind, encoder))
        for index in matrices:
            matrix = np.exp(model.transitions[index])
            stream.write(
                encoder.encode_macro("t", f"T{index}")
                + encoder.encode_keyword("TRANSP", len(matrix))
            )
            stream.write(encoder.encode_array(matrix))
        stream.writelines(_StateEncoder(model, encoder).encode_definitions())
        stream.writelines(_encode_hmm(model, name, hmm, encoder) for name, hmm in hmm_names.items())
        stream.write(b"" if binary else b"\n")


def _encode_options(model: AcousticModel, kind: str, encoder: MmfEncoder) -> bytes:
    widths = [len(stream.dimensions) for stream in model.streams]
    sizes = encoder.encode_keyword("STREAMINFO", len(widths), *widths)
    sizes += encoder.encode_keyword("VECSIZE", sum(widths))
    options = b"~o" + sizes + b"".join(map(encoder.encode_keyword, ("NULLD", kind, "DIAGC")))
    if kind == "USER" or not model.front_end.transform:
        return options
    lines = format_input_transform(Affine(np.array(model.front_end.transform, np.float32)), kind)
    return options + "\n".join(["\n<INPUTXFORM>", *lines, ""]).encode()


def _encode_hmm(model: AcousticModel, name: str, hmm: int, encoder: MmfEncoder) -> bytes:
    states = [state for state in model.hmm_states[hmm].tolist() if state >= 0]
    parts = [encoder.encode_macro("h", name), encoder.encode_keyword("BEGINHMM")]
    parts.append(encoder.encode_keyword("NUMSTATES", len(states) + 2))
    for number, state in enumerate(states, 2):
        parts += encoder.encode_keyword("STATE", number), encoder.encode_macro("s", f"S{state}")
    parts += (
        encoder.encode_macro("t", f"T{model.hmm_transitions[hmm]}"),
        encoder.encode_keyword("ENDHMM"),
    )
    return b"".join(parts)


class _StateEncoder:
    """Encodes states. Shared codebooks become `~m` macros, and a global one uses `<TMIX>`."""

    def __init__(self, model: AcousticModel, encoder: MmfEncoder) -> None:
        self._model, self._encoder = model, encoder
        self._is_shared = np.bincount(model.state_codebooks) > 1
        self._is_fully_tied = self._is_shared.tolist() == [True]
        size = max(stream.weights.shape[1] for stream in model.streams)
        self._mixture_keywords = [
            encoder.encode_keyword("MIXTURE", number + 1) for number in range(size)
        ]
        self._references: dict[tuple[int, int], list[bytes]] = {}

    def encode_definitions(self) -> Iterator[bytes]:
        for codebook in np.flatnonzero(self._is_shared).tolist():
            for stream_index, stream in enumerate(self._model.streams):
                names = (
                    f"G{codebook}_{stream_index}_{n + 1}" for n in range(stream.weights.shape[1])
                )
                macros = [self._encoder.encode_macro("m", name) for name in names]
                self._references[codebook, stream_index] = macros
                gaussians = map(
                    self._encode_gaussian, stream.means[codebook], stream.variances[codebook]
                )
                yield from chain.from_iterable(zip(macros, gaussians, strict=True))
        for state in range(self._model.n_states):
            yield from self._encode_state(state)

    def _encode_state(self, state: int) -> Iterator[bytes]:
        encoder, streams = self._encoder, self._model.streams
        sizes = [
            int(np.count_nonzero((s.weights[state] > 0) | self._is_fully_tied)) for s in streams
        ]
        yield encoder.encode_macro("s", f"S{state}")
        if max(sizes) > 1:
            yield encoder.encode_keyword("NUMMIXES", *sizes)
        if any(stream.exponent != 1 for stream in streams):
            yield encoder.encode_keyword("SWEIGHTS", len(streams))
            yield encoder.encode_array(np.array([stream.exponent for stream in streams]))
        for stream_index in range(len(streams)):
            if len(streams) > 1:
                yield encoder.encode_keyword("STREAM", stream_index + 1)
            yield self._encode_mixture(state, stream_index)

    def _encode_mixture(self, state: int, stream_index: int) -> bytes:
        encoder, stream = self._encoder, self._model.streams[stream_index]
        codebook, weights = int(self._model.state_codebooks[state]), stream.weights[state]
        if self._is_fully_tied:
            return (
                encoder.encode_keyword("TMIX")
                + f' "G0_{stream_index}_"'.encode()
                + encoder.encode_array(weights)
            )
        used_components = np.flatnonzero(weights)
        if references := self._references.get((codebook, stream_index)):
            gaussians = list(map(references.__getitem__, used_components.tolist()))
        else:
            means, variances = (
                stream.means[codebook, used_components],
                stream.variances[codebook, used_components],
            )
            gaussians = list(map(self._encode_gaussian, means, variances))
        if weights[used_components].tolist() == [1]:
            return gaussians[0]
        parts = zip(
            self._mixture_keywords,
            encoder.encode_scalars(weights[used_components]),
            gaussians,
            strict=False,
        )
        return b"".join(chain.from_iterable(parts))

    def _encode_gaussian(self, mean: Floats, variance: Floats) -> bytes:
        encoder = self._encoder
        gconst = np.log(2 * np.pi * variance.astype(np.float64)).sum(keepdims=True)
        parts = (
            *(encoder.encode_keyword("MEAN", len(mean)), encoder.encode_array(mean)),
            *(encoder.encode_keyword("VARIANCE", len(mean)), encoder.encode_array(variance)),
            *(encoder.encode_keyword("GCONST"), *encoder.encode_scalars(gconst)),
        )
        return b"".join(parts)
