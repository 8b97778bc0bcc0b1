"""`rephrase` end to end on 50 announcements, judged by wav2vec 2.0 (`neural` extra).

The recognizer took no part in training the listener or in ranking. The peer is the default, which
`--paraphraser` is timed against. Transcripts are kept in the user's cache.
"""

import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from asrbridge.core.cache import get_cache_directory
from asrbridge.core.files import numbered_lines, read_text, write_lines
from asrbridge.formats.audio_copy import write_samples
from asrbridge.language.tagging import tag_sentences
from asrbridge.recipes.fingerprints import compute_fingerprint
from asrbridge.recipes.paraphrases import load_english_tagger
from asrbridge.recipes.rephrase.pipeline import RephraseConfig, rephrase_messages
from asrbridge.recipes.resources.intelligibility import SAMPLE_RATE, normalize_words
from asrbridge.wrappers import huggingface, tts
from asrbridge.wrappers.ctc_network import ARCHITECTURE_SUFFIXES, CtcNetwork
from benchmarks import Row, time_call
from benchmarks._intelligibility import (
    NOISES,
    PHRASE_DIRECTORY,
    Trial,
    build_stimulus,
    format_interval,
    load_noise_half,
    match_words,
)

RECOGNIZER = "facebook/wav2vec2-base-960h"
SNR, TAKE_COUNT = 4, 4
"""At this SNR, the recognizer gets about half the words of the development announcements."""
CONFIGS = {
    "default": RephraseConfig(SNR),
    "paraphraser": RephraseConfig(SNR, paraphraser="google/flan-t5-base"),
}


def run(data: Path, scratch: Path) -> Iterator[Row]:
    seconds = {}
    for name, config in CONFIGS.items():
        timing = time_call(partial(rank_announcements, data, scratch, config))
        seconds[name] = timing.cpu
        evaluate_meaning(name, timing.result)
        evaluate_recognition(data, name, timing.result)
    job = "50 announcements, with --paraphraser"
    yield Row(job, "the default", seconds["default"], seconds["paraphraser"])


def rank_announcements(data: Path, scratch: Path, config: RephraseConfig) -> list[tuple]:
    """Return (noise, message, wordings by rank) for each announcement. The noises alternate."""
    messages = [line for _, line in numbered_lines(PHRASE_DIRECTORY / "announcements-eval.txt")]
    results = []
    for index, noise in enumerate(NOISES):
        path = scratch / f"{noise}.wav"
        write_samples(load_noise_half(data, noise, 0), SAMPLE_RATE, path, overwrite=True)
        subset = {message: [message] for message in messages[index :: len(NOISES)]}
        rankings, failures = rephrase_messages(subset, path, config, jobs=1)
        assert not failures, failures
        results += [(noise, m, [c.phrase for c in rankings[m].wordings]) for m in subset]
    return results


def evaluate_meaning(name: str, results: list[tuple]) -> None:
    """Count the labels of `announcement-labels.txt`, and print the wordings that it lacks."""
    lines = numbered_lines(PHRASE_DIRECTORY / "announcement-labels.txt")
    labels = {text: label for _, line in lines for label, _, text in [line.partition(" | ")]}
    candidate_labels, chosen_labels, distinct_counts = [], [], []
    for _, message, wordings in results:
        paraphrases = [text for text in wordings if text != message]
        candidate_labels.append([labels.get(text) for text in paraphrases])
        kept = (text for text in paraphrases if labels.get(text) in ("same", "awkward"))
        distinct_counts.append(len({*map(_strip_politeness, kept)} - {_strip_politeness(message)}))
        chosen_labels += [labels.get(wordings[0])] * (wordings[0] != message)
        for text in (text for text in paraphrases if text not in labels):
            print(f"? | {text}", file=sys.stderr)
    kept_counts = np.array([row.count("same") + row.count("awkward") for row in candidate_labels])
    natural_counts = np.array([row.count("same") for row in candidate_labels])
    print(
        f"{name}: {kept_counts.sum()} of {sum(map(len, candidate_labels))} candidates keep the "
        f"meaning; {(kept_counts >= 2).sum()} announcements have two "
        f"({(natural_counts >= 2).sum()} without awkward ones, "
        f"{sum(count >= 2 for count in distinct_counts)} if politeness words are ignored); "
        f"of {len(chosen_labels)} new wordings chosen, {chosen_labels.count('changed')} change the "
        f"meaning and {chosen_labels.count('awkward')} are awkward",
        file=sys.stderr,
    )


def _strip_politeness(text: str) -> tuple[str, ...]:
    return tuple(word for word in normalize_words(text) if word not in ("please", "kindly"))


def evaluate_recognition(data: Path, name: str, results: list[tuple]) -> None:
    """Compare the chosen and the original wordings in the same unseen excerpts of the noise."""
    rates = np.array(
        [
            [
                _compute_rates(data, Trial(text, tts.DEFAULT_VOICE, noise, SNR, take, 1, message))
                for take in range(TAKE_COUNT)
            ]
            for noise, message, wordings in results
            for text in (message, wordings[0])
        ]
    )
    original, chosen = rates[::2], rates[1::2]
    for index, kind in enumerate(("words", "content words")):
        before, after = original[..., index], chosen[..., index]
        print(
            f"{name}, {kind}: {before.mean():.1%} to {after.mean():.1%}, "
            f"{format_interval(after - before)}",
            file=sys.stderr,
        )


def _compute_rates(data: Path, trial: Trial) -> tuple[float, float]:
    """Return the fractions of all words and of content words that are recognized."""
    path = get_cache_directory() / "listening" / "wav2vec2" / f"{compute_fingerprint(trial)}.txt"
    if not path.exists():
        network = _load_recognizer()
        log_probs = network.compute_log_probs(sum(build_stimulus(data, trial)) / 32768)
        by_id = {index: text for text, index in network.alphabet.characters.items()}
        by_id[network.alphabet.blank] = ""
        tokens = (token for token, _ in groupby(log_probs.argmax(axis=1).tolist()))
        write_lines(path, ["".join(by_id.get(token, " ") for token in tokens)])
    words = normalize_words(trial.phrase)
    hits = match_words(" ".join(words), read_text(path))
    (tags,) = tag_sentences(load_english_tagger(), [words])
    is_content = [
        tag.startswith(("NN", "VB", "JJ", "RB", "CD")) and word not in _FUNCTION_WORDS
        for word, tag in zip(words, tags, strict=True)
    ]
    return hits.mean(), hits[is_content].mean()


_FUNCTION_WORDS = frozenset(
    normalize_words("please kindly is are was were be been being has have do does going need ought")
)


@cache
def _load_recognizer() -> CtcNetwork:
    return CtcNetwork(huggingface.locate_model(RECOGNIZER, ARCHITECTURE_SUFFIXES))
