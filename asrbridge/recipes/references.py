"""Attach speaker turns or reference transcripts to a corpus."""

import logging
from dataclasses import replace
from pathlib import Path

from asrbridge.core.corpus import Corpus
from asrbridge.core.errors import InputError, format_truncated_list
from asrbridge.core.files import PathLike, format_suffix
from asrbridge.core.transcript import Segment, Transcript, Word
from asrbridge.formats import registry
from asrbridge.formats.audio.channels import apply_channel_choice
from asrbridge.formats.common.fields import derive_file_id
from asrbridge.formats.common.path_resolution import get_text_path
from asrbridge.formats.format import Format
from asrbridge.formats.inputs import CorpusLike, read_inputs
from asrbridge.formats.transcript.files import (
    identify_transcript,
    read_transcript,
    resolve_with_ids,
)
from asrbridge.formats.transcript.utterance_ids import is_id_like

type TranscriptLike = Transcript | PathLike

_TEXT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB")
_SEGMENTED_FORMATS = ("stm", "trs", "textgrid", "srt", "vtt", "nemo", "lhotse")
_log = logging.getLogger(__name__)


def segment_by_turns(corpus: Corpus, path: PathLike, *, encoding: str = "utf-8") -> Corpus:
    """Segment `corpus` by the turns in `path`. Turns of other recordings are ignored."""
    return _segment_corpus(corpus, read_turns(path, encoding=encoding), path)


def read_turns(path: PathLike, *, encoding: str = "utf-8") -> Transcript:
    """Read speaker turns from a turns file or a segmented transcript."""
    if Path(path).is_dir():
        return registry.read(path, "transcript", encoding=encoding)
    candidates = [*registry.list_formats("turns"), *map(registry.get_format, _SEGMENTED_FORMATS)]
    format = registry.detect_format_among(path, candidates, "turns format")
    return read_transcript(path, format, encoding=encoding)


def read_reference(path: PathLike, corpus: Corpus, *, encoding: str = "utf-8") -> Transcript:
    """Read a transcript in any format. A single segment may have bare text with no id."""
    path = get_text_path(path)
    format = identify_transcript(path)
    names = {n.lower() for s in corpus.segments for n in (s.id, s.recording)}
    if len(corpus.segments) == 1 and (not format or format.name in ("kaldi-text", "plain", "trn")):
        lines = registry.read(path, "transcript", "plain", encoding=encoding)
        if _is_bare_text(path, format, lines, corpus.segments[0]):
            words = tuple(word for line in lines for word in line.words or ())
            return Transcript((replace(corpus.segments[0], words=words),))
    if format and format.name == "plain":
        format = resolve_with_ids(path, names)
    reference = read_transcript(
        path, format or registry.get_format("kaldi-text"), encoding=encoding
    )
    if any(n.lower() in names for s in reference for n in (s.id, s.recording)):
        return reference
    if len(corpus.recordings) == len({s.recording for s in reference}) == 1:
        return Transcript(tuple(_assign_only_recording(s, corpus) for s in reference))
    reference_ids, audio_ids = (
        format_truncated_list((s.id for s in reference), 3),
        format_truncated_list((s.id for s in corpus.segments), 3),
    )
    raise InputError(f"its ids ({reference_ids}) are none of the audio's ({audio_ids})", path)


def _is_bare_text(path: Path, format: Format | None, lines: Transcript, segment: Segment) -> bool:
    """Return whether `path` holds only the words of `segment`, with no id before or after them."""
    names = {segment.id.lower(), segment.recording.lower()}
    if format and format.name == "trn":
        labels = {line.text.rpartition("(")[2][:-1].lower() for line in lines}
        has_ids = any(label in names or is_id_like(label) for label in labels)
        return not has_ids and format_suffix(path) != ".trn"  # Such as `yes (laughs)`.
    matches = [
        line.words[0].text for line in lines if line.words and line.words[0].text.lower() in names
    ]
    # `hello world` in `hello.txt` starts with a word, and so does a line of running text.
    is_prose = derive_file_id(path).lower() in names or (
        format is not None and format.name == "plain"
    )
    return not any(is_id_like(match) or not is_prose for match in matches)


def read_speech(
    inputs: CorpusLike, text: TranscriptLike | None = None, *, encoding: str = "utf-8"
) -> Corpus:
    """Read a corpus with `text`, or with its own text. A `Corpus` with no `text` is unchanged."""
    if isinstance(inputs, Corpus) and text is None:
        return inputs
    return with_text(read_inputs(inputs, encoding=encoding), text, encoding=encoding)


def with_text(corpus: Corpus, path: TranscriptLike | None, *, encoding: str = "utf-8") -> Corpus:
    """Return `corpus` with the transcript at `path`, matched by id or else by its timed turns.

    `path` may also be a `Transcript`, or the words of a single segment as a string. If it is None,
    each untranscribed recording gets the text file of the same name.
    """
    if path is None:
        return attach_sidecar_texts(corpus, encoding=encoding)
    if isinstance(path, Transcript):
        text, path = path, "the transcript"
    elif isinstance(path, str) and not _is_file_name(path):
        if len(corpus.segments) != 1:
            raise InputError(
                f"{path!r:.60} is not a file, and a string of words needs exactly 1 segment, "
                f"got {len(corpus.segments)}"
            )
        text = Transcript((replace(corpus.segments[0], words=tuple(map(Word, path.split()))),))
    else:
        text = read_reference(path, corpus, encoding=encoding)
    by_id = {segment.id.lower(): segment for segment in text} | {s.id: s for s in text}
    matches = [by_id.get(s.id) or by_id.get(s.id.lower()) for s in corpus.segments]
    if not any(matches):
        return _segment_corpus(corpus, text, path)
    pairs = zip(corpus.segments, matches, strict=True)
    return replace(
        corpus, segments=tuple(replace(s, words=m.words if m else None) for s, m in pairs)
    )


def _is_file_name(text: str) -> bool:
    """Return whether `text` names a file, possibly a missing one, and is not a string of words."""
    suffixes = {suffix for f in registry.list_formats("transcript") for suffix in f.suffixes}
    is_path_like = "/" in text and len(text.split()) == 1
    return Path(text).exists() or is_path_like or format_suffix(text) in suffixes


def find_sidecar_texts(corpus: Corpus) -> dict[str, Path]:
    """Find the `.txt` or `.lab` file of each unsegmented, untranscribed recording."""
    text_paths = {}
    for segment in corpus.segments:
        recording = corpus.recordings.get(segment.recording)
        if segment.words is None and segment.start is None and recording and recording.path:
            files = (recording.path.with_suffix(suffix) for suffix in _TEXT_SUFFIXES)
            if file := next((file for file in files if file.is_file()), None):
                text_paths[segment.id] = file
    return text_paths


def attach_sidecar_texts(corpus: Corpus, *, encoding: str = "utf-8") -> Corpus:
    files = find_sidecar_texts(corpus)

    def attach_text(segment: Segment) -> Segment:
        text = read_reference(
            files[segment.id],
            Corpus({segment.recording: corpus.recordings[segment.recording]}, (segment,)),
            encoding=encoding,
        )
        return replace(segment, words=tuple(word for part in text for word in part.words or ()))

    return replace(
        corpus, segments=tuple(attach_text(s) if s.id in files else s for s in corpus.segments)
    )


def _assign_only_recording(segment: Segment, corpus: Corpus) -> Segment:
    (name,) = corpus.recordings
    return replace(
        segment, id=name if segment.id == segment.recording else segment.id, recording=name
    )


def _segment_corpus(corpus: Corpus, turns: Transcript, path: PathLike) -> Corpus:
    names = {name.lower(): name for name in corpus.recordings} | {n: n for n in corpus.recordings}
    speakers = {segment.id: segment.speaker for segment in corpus.segments}
    if len(corpus.recordings) == len({turn.recording for turn in turns}) == 1:
        turns = Transcript(tuple(_assign_only_recording(turn, corpus) for turn in turns))
    segments = tuple(
        replace(
            turn,
            recording=name,
            speaker=turn.speaker or speakers.get(turn.id) or speakers.get(name),
        )
        for turn in turns
        if (name := names.get(turn.recording) or names.get(turn.recording.lower()))
        and not turn.is_unscored
    )
    if not segments:
        reference_ids = format_truncated_list(dict.fromkeys(turn.recording for turn in turns), 3)
        message = (
            f"its recordings ({reference_ids}) are none of the "
            f"audio's ({format_truncated_list(corpus.recordings, 3)})"
        )
        raise InputError(message, path)
    if recordings_without_turns := corpus.recordings.keys() - {
        segment.recording for segment in segments
    }:
        _log.warning(
            "%s has no turns for %s", path, format_truncated_list(sorted(recordings_without_turns))
        )
    return apply_channel_choice(replace(corpus, segments=segments), corpus.channel_choice)
