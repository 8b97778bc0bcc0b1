"""Fit an acoustic model to a front end that the target toolkit computes from audio."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from asrbridge.core.arrays import Floats
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError
from asrbridge.core.frontend import FrontEnd
from asrbridge.core.model import AcousticModel
from asrbridge.formats.htk.config import get_nearest_htk_front_end
from asrbridge.formats.kaldi.feature_pipeline import approximate_feature_pipeline
from asrbridge.formats.sphinx.feat_params import get_nearest_sphinx_front_end

if TYPE_CHECKING:
    from asrbridge.acoustic.conversion.retargeting import RetargetingCost

MAX_FRAMES = 120_000
MAX_SEGMENTS = 200

_MAX_FEATURE_VALUE = 1e9  # HTK's log energy of digital silence is -1e10.


def fit_to_toolkit(
    model: AcousticModel, toolkit: str, corpus: Corpus, *, allow_pipes: bool = False
) -> tuple[AcousticModel, RetargetingCost]:
    """Retarget `model` to a front end of `toolkit`, on the audio of `corpus`."""
    from asrbridge.acoustic.conversion.retargeting import retarget_model  # Numba is slow to import.

    use_transform = toolkit != "sphinx" or len(model.streams) == 1  # pocketsphinx's restriction.
    front_end = select_front_end(model.front_end, toolkit, use_transform)
    source, target = _compute_parallel_features(corpus, model.front_end, front_end, allow_pipes)
    return retarget_model(model, front_end, source, target, use_transform=use_transform)


def select_front_end(source: FrontEnd, toolkit: str, use_transform: bool = True) -> FrontEnd:
    """Return the front end of `toolkit` from which a matrix best predicts `source`'s features."""
    context = sum(source.delta_windows) + max(source.splice)
    analysis = replace(
        source.get_static_front_end(),
        mean_normalisation=source.mean_normalisation,
        variance_normalisation=source.variance_normalisation,
        lifter=0.0,
        initial_mean=(),
    )
    if toolkit == "kaldi":
        kind = "plp" if source.kind == "plp" else "fbank"
        return approximate_feature_pipeline(
            replace(analysis, kind=kind, splice=(context, context), energy_last=False)  # type: ignore[arg-type]
        )
    n_cepstra = source.n_cepstra if source.is_cepstral else source.n_filters - 1
    analysis = replace(analysis, n_cepstra=n_cepstra, c0=True, dct="dct")
    if toolkit == "htk":
        has_deltas_only = source.layout != "1s_c_d_ld_dd" and not any(source.splice)
        windows = source.delta_windows[:3] if has_deltas_only else (2, 1, 1)
        return get_nearest_htk_front_end(
            replace(
                analysis,
                kind="plp" if source.kind == "plp" else "mfcc",
                delta_windows=(2, 2, 2) if source.layout == "s2_4x" else windows,
            )
        )
    analysis = replace(analysis, kind="mfcc", energy=False, fft_size=0)
    if not use_transform:
        return get_nearest_sphinx_front_end(replace(analysis, delta_windows=(2, 1)))
    if not source.power:  # Narrower filters of the power predict those of the magnitude better.
        n_filters = min(2 * source.n_filters + 1, analysis.fft_samples // 8)
        if n_filters > source.n_filters:
            analysis = replace(analysis, n_filters=n_filters, n_cepstra=source.n_filters)
    width = 3 if context <= 3 else 4
    return get_nearest_sphinx_front_end(replace(analysis, splice=(width, width)))


def _compute_parallel_features(
    corpus: Corpus, source: FrontEnd, target: FrontEnd, allow_pipes: bool
) -> tuple[Floats, Floats]:
    """Compute both front ends' features for the same frames, sampled evenly from `corpus`."""
    from asrbridge.recipes.features import corpus_features

    segments = corpus.segments[:: -(-len(corpus.segments) // MAX_SEGMENTS) or 1]
    sample = replace(corpus, segments=segments)
    outputs = (corpus_features(sample, f, allow_pipes=allow_pipes) for f in (source, target))
    source_blocks, target_blocks = [], []
    for source_features, target_features in zip(*outputs, strict=True):
        x, y = source_features.values, target_features.values
        rows = np.arange(0, len(x), 1 + len(x) * len(segments) // MAX_FRAMES)
        times = rows * source.frame_period + _get_first_center(source) - _get_first_center(target)
        target_rows = np.rint(times / target.frame_period).astype(int).clip(0, len(y) - 1)
        x, y = x[rows], y[target_rows]
        is_valid = (np.abs(np.hstack([x, y])) < _MAX_FEATURE_VALUE).all(axis=1)
        source_blocks.append(x[is_valid])
        target_blocks.append(y[is_valid])
    if not source_blocks:
        raise InputError("`retarget` has no segments")
    return np.vstack(source_blocks), np.vstack(target_blocks)


def _get_first_center(front_end: FrontEnd) -> float:
    """Return the time of the middle of the first frame, in seconds."""
    return (front_end.frame_shift if front_end.edges == "reflect" else front_end.frame_length) / 2
