"""Classify segments as prepared, low or high spontaneity, and train such classifiers."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from asrbridge.core.arguments import to_list
from asrbridge.core.bundled import DATA_DIRECTORY
from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike, format_suffix
from asrbridge.core.models.spontaneity import (
    CLASSES,
    GROUPS,
    Cues,
    SpontaneityDecision,
    SpontaneityModel,
    get_segment_class,
    parse_class_label,
)
from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.formats import registry
from asrbridge.formats.common.fields import parse_channel_index
from asrbridge.formats.native import spontaneity as files
from asrbridge.formats.text import conllu
from asrbridge.language.spontaneity.cues import extract_transcript_cues
from asrbridge.language.spontaneity.decision import classify_segments, group_by_recording
from asrbridge.language.spontaneity.labels import derive_class, is_disfluency
from asrbridge.language.spontaneity.segments import prepare_segments
from asrbridge.recipes.correct import read_corrector
from asrbridge.scoring.classification import ClassCounts, count_classes

BUNDLED_MODEL = DATA_DIRECTORY / "spontaneity-fr.json"
RUN_FILES = ("final.ctm", "final.rttm")

_log = logging.getLogger(__name__)


def read_segments(
    paths: PathLike | Iterable[PathLike],
    labels: PathLike | None = None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
) -> list[Segment]:
    """Read segments from run directories, transcripts or CoNLL-U files.

    Unsegmented words are split at pauses. `labels` is a file of reference classes.
    """
    segments = []
    for path in map(Path, to_list(paths)):
        if not (file_segments := prepare_segments(_read_input(path, format, encoding))):
            raise InputError("holds no words", path)
        segments += file_segments
    if labels is None:
        return segments
    find_segment = _create_segment_lookup(files.read_spontaneity_labels(labels, encoding=encoding))
    matches = [find_segment(segment, segment.span) for segment in segments]
    if not any(matches):
        raise InputError(
            f"labels none of {format_truncated_list({s.recording: 0 for s in segments}, 3)}", labels
        )
    return [replace(s, labels=f.labels) if f else s for s, f in zip(segments, matches, strict=True)]


def extract_cues(
    segments: Sequence[Segment],
    audio: Corpus | None = None,
    groups: Collection[str] = GROUPS,
    *,
    allow_pipes: bool = False,
) -> list[Cues]:
    """Extract each segment's available cues in `groups`. The `pitch` group requires `audio`."""
    groups = to_list(groups)
    cues = extract_transcript_cues(segments, read_corrector())
    if audio and "pitch" in groups:
        for index, pitch in _extract_pitch_cues(segments, audio, allow_pipes):
            cues[index]["pitch"] = pitch
    return [
        {name: group for name, group in segment_cues.items() if group and name in groups}
        for segment_cues in cues
    ]


def train_spontaneity(
    segments: Sequence[Segment],
    audio: Corpus | None = None,
    groups: Collection[str] = GROUPS,
    *,
    allow_pipes: bool = False,
) -> SpontaneityModel:
    """Train a model on `segments`, each of which has its class among its `labels`.

    Args:
        segments: French segments with words.
        audio: The recordings, for the pitch cues.
        groups: The groups of cues to use.
        allow_pipes: Run the shell commands in a Kaldi script.

    Returns:
        A model for `label_spontaneity`.

    Raises:
        InputError: `segments` has too few labelled examples.

    Example:
        >>> texts = {"prepared": "le chat dort", "low": "euh il dort", "high": "euh il il euh"}
        >>> segments = [
        ...     asrbridge.Segment(
        ...         f"{label}-{n}",
        ...         f"show-{n}",
        ...         labels=(label,),
        ...         words=tuple(map(asrbridge.Word, text.split())),
        ...     )
        ...     for n in range(10)
        ...     for label, text in texts.items()
        ... ]
        >>> model = asrbridge.train_spontaneity(segments)
    """
    # scikit-learn loads slowly.
    from asrbridge.language.spontaneity.training import train_spontaneity_model

    return train_spontaneity_model(
        segments, extract_cues(segments, audio, groups, allow_pipes=allow_pipes)
    )


def label_spontaneity(
    segments: Sequence[Segment],
    model: SpontaneityModel | None = None,
    audio: Corpus | None = None,
    groups: Collection[str] = GROUPS,
    *,
    allow_pipes: bool = False,
) -> list[SpontaneityDecision]:
    """Classify each segment's spontaneity. `model` defaults to the bundled French one.

    Args:
        segments: French segments with words.
        model: The classifier. The default is the bundled one.
        audio: The recordings, for the pitch cues.
        groups: The groups of cues to use.
        allow_pipes: Run the shell commands in a Kaldi script.

    Returns:
        The classification of each segment.

    Raises:
        InputError: A recording of `audio` is unreadable.

    Example:
        >>> words = tuple(map(asrbridge.Word, "euh je je crois".split()))
        >>> segment = asrbridge.Segment("show-1", "show", words=words)
        >>> len(asrbridge.label_spontaneity([segment]))
        1
    """
    active_model = model or files.read_spontaneity_model(BUNDLED_MODEL)
    model_groups = {
        group for classifier in active_model.classifiers for group in classifier.groups
    }.intersection(to_list(groups))
    if audio and "pitch" not in model_groups:
        _log.info("The audio is not needed, as the model was trained without pitch")
    cues = extract_cues(segments, audio, model_groups, allow_pipes=allow_pipes)
    used_groups = [group for group in GROUPS if any(group in segment_cues for segment_cues in cues)]
    if "grammar" in model_groups and "grammar" not in used_groups:
        _log.warning("the model is for French, and the words are not")
    decisions = classify_segments(active_model, segments, cues)
    _log.info("Cues: %s", ", ".join(used_groups))
    return decisions


def score_decisions(decisions: Iterable[SpontaneityDecision]) -> dict[str, dict[str, ClassCounts]]:
    """Score `majority`, `local` and `global` decisions against any reference labels."""
    labeled_decisions = [
        (reference, decision)
        for decision in decisions
        if (reference := get_segment_class(decision.segment))
    ]
    references = [reference for reference, _ in labeled_decisions]
    predictions: dict[str, Sequence[str | None]] = {
        "majority": [name for name, _ in Counter(references).most_common(1)] * len(references),
        "local": [decision.local for _, decision in labeled_decisions],
        "global": [decision.label for _, decision in labeled_decisions],
    }
    return {
        name: count_classes(references, predicted_labels, CLASSES)
        for name, predicted_labels in predictions.items()
        if references
    }


def build_labeled_transcript(decisions: Iterable[SpontaneityDecision]) -> Transcript:
    """Return the segments with the predicted class as their STM class label."""
    segments = []
    for decision in decisions:
        segment = decision.segment
        other_labels = (
            label
            for label in segment.labels
            if not get_segment_class(replace(segment, labels=(label,)))
        )
        segments.append(replace(segment, labels=(*other_labels, decision.label)))
    comments = tuple(f';; LABEL "{name}" "{name}" "Spontaneity: {name}"' for name in CLASSES)
    return Transcript(tuple(segments), comments)


def _read_input(path: Path, format: str | None, encoding: str) -> Iterable[Segment]:
    words, turns = (path / name for name in RUN_FILES)
    if words.is_file():
        return _split_by_turn(registry.read(words, "transcript", "ctm"), turns)
    if path.is_dir():
        raise InputError(f"has no {words.name}, so it is no run of `transcribe`", path)
    if format_suffix(path) == ".conllu":
        return _read_treebank(path, encoding)
    return registry.read(path, "transcript", format, encoding=encoding)


def _split_by_turn(words: Transcript, turns: Path) -> Iterator[Segment]:
    find_segment = _create_segment_lookup(
        registry.read(turns, "turns", "rttm") if turns.is_file() and words else ()
    )
    for track in words:
        turn_word_pairs = (
            (find_segment(track, (w.start or 0.0, w.end or 0.0)), w) for w in track.words or ()
        )
        for turn, pairs in groupby(turn_word_pairs, lambda pair: pair[0]):
            turn_words = tuple(word for _, word in pairs)
            yield replace(track, speaker=turn.speaker if turn else None, words=turn_words)


def _read_treebank(path: Path, encoding: str) -> Iterator[Segment]:
    """Yield one segment per sentence. `Rhap_D0001-12` belongs to recording `Rhap_D0001`.

    The label is `planning_type`, refined by the sentence's disfluencies if `path` annotates any.
    """
    sentences = list(conllu.read_conllu(path, encoding=encoding))
    has_repairs = any("reparandum" in sentence.relations for sentence in sentences)
    for number, sentence in enumerate(sentences, 1):
        name = sentence.metadata.get("sent_id", f"{path.name}-{number}")
        rows = zip(sentence.words, sentence.relations, sentence.tags, strict=True)
        tokens = [(word, relation) for word, relation, tag in rows if tag != "PUNCT"]
        label = parse_class_label(sentence.metadata.get("planning_type", ""))
        if label and has_repairs:
            count = sum(is_disfluency(word.text, relation) for word, relation in tokens)
            label = derive_class(count, len(tokens), is_planned=label == "prepared")
        segment = Segment(
            name,
            name.rpartition("-")[0] or name,
            speaker=sentence.metadata.get("speaker"),
            words=tuple(_drop_invalid_times(word) for word, _ in tokens),
            labels=(label,) if label else (),
        )
        start, end = segment.span or (None, None)
        yield replace(segment, start=start, end=end)


def _drop_invalid_times(word: Word) -> Word:
    """Drop the times of `word` if they are invalid. Rhapsodie writes 0 for unknown."""
    return word if word.start and word.end and word.start <= word.end else Word(word.text)


def _create_segment_lookup(
    regions: Iterable[Segment],
) -> Callable[[Segment, tuple[float, float] | None], Segment | None]:
    """Return a function that finds the region containing a span's midpoint, or else by id."""
    timed_regions, untimed_regions = defaultdict(list), {}
    for region in sorted(regions, key=lambda region: region.start or 0.0):
        if region.start is None:
            untimed_regions[region.recording] = region
        else:
            timed_regions[region.recording, parse_channel_index(region.channel)].append(region)

    def find_segment(segment: Segment, span: tuple[float, float] | None) -> Segment | None:
        track = segment.recording, parse_channel_index(segment.channel) or 0
        track_regions = timed_regions.get(track) or timed_regions[segment.recording, None]
        middle = sum(span) / 2 if span else -1.0
        last = bisect_right(track_regions, middle, key=lambda region: region.start or 0.0)
        candidates = reversed(track_regions[max(last - 4, 0) : last])  # Turns may overlap.
        enclosing_region = next(
            (region for region in candidates if middle <= (region.end or 0.0)), None
        )
        return (
            enclosing_region
            or untimed_regions.get(segment.id)
            or untimed_regions.get(segment.recording)
        )

    return find_segment


def _extract_pitch_cues(
    segments: Sequence[Segment], audio: Corpus, allow_pipes: bool
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield segment indices with pitch cues. Unreadable audio is skipped with a warning."""
    from asrbridge.acoustic.diarization.features import SAMPLE_RATE, extract_features
    from asrbridge.acoustic.diarization.prosody import compute_prosody_features
    from asrbridge.recipes.features.chunks import AudioSource

    recording_ids = {segment.recording: 0 for segment in segments}
    if missing_recordings := [name for name in recording_ids if name not in audio.recordings]:
        if len(missing_recordings) == len(recording_ids):
            raise InputError(
                f"the audio ({format_truncated_list(audio.recordings, 3)}) "
                f"is not {format_truncated_list(recording_ids, 3)}"
            )
        _log.warning("there is no audio for %s", format_truncated_list(missing_recordings))
    for segment_indices in group_by_recording(segments):
        first_segment = segments[segment_indices[0]]
        if recording := audio.recordings.get(first_segment.recording):
            track = AudioSource(
                recording, (), None, None, parse_channel_index(first_segment.channel), allow_pipes
            )
            try:
                features = extract_features(track.read_blocks(SAMPLE_RATE))
            except InputError as error:
                _log.warning("no pitch for %s: %s", first_segment.recording, error)
                continue
            for index in segment_indices:
                start, end = segments[index].span or (0.0, len(features))
                yield index, compute_prosody_features(features.pitches, features.levels, start, end)
