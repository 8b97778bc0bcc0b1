"""Predict the probability that each word of an utterance is understood in noise.

The paper's measure covers only acoustic masking. Listeners also use word frequency and context:
the lexical effects that the paper names as future work. A small network combines these features.
`tools/train-rephrase` fits it to Whisper's recognition results.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from asrbridge.acoustic.decoding.alignment import Alignment
from asrbridge.acoustic.intelligibility.masking import SNRS, MaskingResult
from asrbridge.core.arrays import Floats, Ints
from asrbridge.core.model import AcousticModel
from asrbridge.core.models.intelligibility import IntelligibilityModel
from asrbridge.core.ngram import NgramModel
from asrbridge.ngram.query import score_ids

_N_BANDS = 6
_GLIMPSE_SNRS, _GLIMPSE_SOFTNESS = (-6.0, 3.0), 3.0
"""In dB. Speech is glimpsed where it rises above the noise (Cooke 2006)."""
_MIN_LOG_PROB = -16.0


class IntelligibilityFeatures(NamedTuple):
    phones: Ints
    """[phone]: its index in the acoustic model."""
    acoustic_features: Floats
    """[noise excerpt, phone, feature]: glimpse fractions, local SNRs and likelihoods."""
    word_lengths: Ints
    """[word]: its phone count."""
    lm_features: Floats
    """[word, feature]: unigram and in-context log probabilities."""

    @property
    def lexical_features(self) -> Floats:
        return np.column_stack([np.log(self.word_lengths), self.lm_features])


def extract_intelligibility_features(
    masking: MaskingResult,
    alignment: Alignment,
    snr: float,
    model: AcousticModel,
    lm: NgramModel,
) -> IntelligibilityFeatures:
    phones = np.array([model.phones.index(p.text) for w in alignment.words for p in w.phones])
    lengths = np.array([len(word.phones) for word in alignment.words])
    ids = lm.ids([word.text for word in alignment.words])
    return IntelligibilityFeatures(
        phones, _compute_acoustic_features(masking, snr), lengths, _compute_lm_features(ids, lm)
    )


def predict_word_probabilities(
    network: IntelligibilityModel, features: IntelligibilityFeatures
) -> Floats:
    """Predict each word's probability, averaged over noise excerpts and ensemble members."""
    lengths = features.word_lengths
    starts = lengths.cumsum() - lengths

    def apply_layer(inputs: Floats, weights: Floats) -> Floats:
        """Return [network, excerpt, row, unit]. The last row of `weights` is the bias."""
        return inputs @ weights[:, None, :-1] + weights[:, None, -1:]

    phones = (
        apply_layer(features.acoustic_features, network.acoustic_layer)
        + network.phone_embeddings[:, None, features.phones]
    )
    pooled = np.add.reduceat(np.tanh(phones), starts, axis=2) / np.sqrt(lengths)[:, None]
    words = np.tanh(
        apply_layer(pooled, network.word_layer)
        + apply_layer(features.lexical_features, network.lexical_layer)
    )
    padded = np.pad(words, ((0, 0), (0, 0), (1, 1), (0, 0)))
    utterance_mean = np.broadcast_to(words.mean(axis=2, keepdims=True), words.shape)
    context = np.concatenate([padded[:, :, :-2], words, padded[:, :, 2:], utterance_mean], axis=3)
    log_odds = apply_layer(
        np.tanh(apply_layer(context, network.context_layer)), network.output_layer
    )
    return expit(log_odds).mean(axis=(0, 1, 3))


def _compute_acoustic_features(masking: MaskingResult, snr: float) -> Floats:
    lengths = masking.phone_lengths

    def average_by_phone(cells: Floats) -> Floats:
        bands = [band.mean(axis=-1) for band in np.array_split(cells, _N_BANDS, axis=-1)]
        sums = np.add.reduceat(np.stack(bands, axis=-1), lengths.cumsum() - lengths, axis=-2)
        return sums / lengths[:, None]

    local_snr = 10 * np.log10((masking.speech_powers + 1e-9) / (masking.noise_powers + 1e-9)) + snr
    glimpses = [
        average_by_phone(expit((local_snr - threshold) / _GLIMPSE_SOFTNESS))
        for threshold in _GLIMPSE_SNRS
    ]
    interpolation_weights = np.array([np.interp(snr, SNRS, column) for column in np.eye(len(SNRS))])
    noise, mixed, clean = (
        masking.log_likelihoods[:, 0],
        interpolation_weights @ masking.log_likelihoods,
        masking.log_likelihoods[:, -1],
    )
    likelihood_features = (
        (mixed - noise) / 5,
        (clean - mixed) / 10,
        (clean + 44) / 3,
        np.log(lengths / 8),
    )
    return np.dstack(
        [
            *glimpses,
            average_by_phone(local_snr.clip(-30, 15)) / 15,
            *np.broadcast_arrays(*likelihood_features),
        ]
    )


def _compute_lm_features(ids: Ints, lm: NgramModel) -> Floats:
    unigram = np.where(ids < 0, _MIN_LOG_PROB, lm.tables.log_probs[ids + 1]).clip(_MIN_LOG_PROB)
    lengths = np.array([len(ids)], np.int32)
    contextual = score_ids(lm.tables, lm.start, ids, lengths).clip(_MIN_LOG_PROB)
    return np.column_stack([unigram + 7, contextual + 6, np.r_[(contextual - unigram)[1:], 0]]) / 3
