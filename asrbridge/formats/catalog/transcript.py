"""Transcript formats. Readers return a `Transcript`."""

import re
from collections.abc import Callable

from asrbridge.core.files import format_suffix
from asrbridge.formats.common.detection import (
    TIME_PATTERN,
    compute_match_fraction,
    has_ids,
    has_pronunciations,
    is_running_text,
    matches_majority,
)
from asrbridge.formats.format import FileSample, Format


def _is_ctm(sample: FileSample) -> bool:
    layout = (
        rf"\S+ \S+ ({TIME_PATTERN} {TIME_PATTERN}|\* \*) \S+( ({TIME_PATTERN}|NA)( \S+ \S+| lex)?)?"
    )
    has_decimals = compute_match_fraction(sample, r"\S+ \S+ \S+ \d*[.,]\d+ .*") > 0
    # A one-word STM line has this shape too if its speaker is a number, but then a time follows.
    has_words = compute_match_fraction(sample, r"(\S+ ){4}\d*\.\d+( .*)?") < 0.5
    return matches_majority(sample, layout) and has_decimals and has_words


def _is_stm(sample: FileSample) -> bool:
    has_decimals = compute_match_fraction(sample, r"(\S+ ){4}\d*[.,]\d+( .*)?") > 0
    not_rttm_or_fst = r"(?!SPEAKER |(\d+ ){4})"
    layout = rf"{not_rttm_or_fst}\S+ (?!\d*\.\d)\w\S* \S+ {TIME_PATTERN} {TIME_PATTERN}( .*)?"
    return matches_majority(sample, layout) and has_decimals and not _is_ctm(sample)


def _is_whisper_json(sample: FileSample) -> bool:
    """Match `segments`, alone or after a `text` that may be longer than the sample."""
    text = r'"text"\s*:\s*"(?:[^"\\]|\\.)*+'
    segments = r'"segments"\s*:\s*\['
    pattern = rf'\s*\{{\s*(?:{segments}|{text}(?:"\s*,\s*{segments}|\\?\Z))'
    return re.match(pattern, sample.text) is not None


def _is_vosk_json(sample: FileSample) -> bool:
    """Match the start of a result. A `text` must be alone, or precede the words."""
    text = r'"text"\s*:\s*"(?:[^"\\]|\\.)*+"\s*(?:\}|,\s*"result")'
    lists = r'"(?:result|alternatives|spk|partial_result|monologues)"\s*:\s*\['
    pattern = rf'[\s\[]*\{{\s*(?:"schemaVersion"[^,]*,\s*)?(?:{lists}|"partial"\s*:|{text})'
    return re.match(pattern, sample.text) is not None


def _is_sphinx(sample: FileSample) -> bool:
    return matches_majority(sample, r"<s> .*\([^()]+\)|.*\(\S+ -?\d+\)")


def _is_trn(sample: FileSample) -> bool:
    """Match `words (id)`, but not Kaldi text that ends in `(noise)` and has distinct ids."""
    last_fields, first_fields = ({row[end] for row in sample.rows} for end in (-1, 0))
    is_kaldi = has_ids(sample) and len(first_fields) > len(last_fields)
    is_other = is_kaldi or any(predicate(sample) for predicate in (_is_sphinx, _is_stm, _is_ctm))
    return matches_majority(sample, r".*\([^\s()]+\)") and not is_other


def _is_kaldi_text(sample: FileSample) -> bool:
    if has_ids(sample):
        return True
    is_words = matches_majority(sample, r"[^\W\d]\S* \D+") and not has_pronunciations(sample)
    return is_words and format_suffix(sample.path) == ".txt" and not is_running_text(sample)


def _is_plain(sample: FileSample) -> bool:
    return format_suffix(sample.path) == ".txt" and is_running_text(sample)


def _is_lab(sample: FileSample) -> bool:
    if format_suffix(sample.path) in (".lab", ".rec") and matches_majority(
        sample, rf"{TIME_PATTERN} {TIME_PATTERN} .+"
    ):
        return not _is_mlf(sample)
    return matches_majority(sample, r"\d+ \d{5,} (?!\d+( |$))\S.*") and not _is_mlf(sample)


def _is_mlf(sample: FileSample) -> bool:
    return sample.text.lstrip()[:7].upper() == "#!MLF!#"


def _create_pattern_detector(pattern: str) -> Callable[[FileSample], bool]:
    return lambda sample: re.search(pattern, sample.text[:2000]) is not None


def _extend_to_directories(
    predicate: Callable[[FileSample], bool], *suffixes: str
) -> Callable[[FileSample], bool]:
    def matches_signature(sample: FileSample) -> bool:
        if not sample.path.is_dir():
            return predicate(sample)
        suffix_matches = (format_suffix(file) in suffixes for file in sample.path.iterdir())
        return any(suffix_matches) and not (sample.path / "wav.scp").exists()

    return matches_signature


FORMATS = (
    Format(
        "kaldi-text",
        "transcript",
        "Kaldi text (id words)",
        (".txt", ".text"),
        "kaldi.text:read_kaldi_text",
        "kaldi.text:write_kaldi_text",
        matches_heuristic=_is_kaldi_text,
        aliases=("kaldi", "text", "txt"),
        file_names=("text",),
        is_fallback=True,
        is_permissive=True,
    ),
    Format(
        "ctm",
        "transcript",
        "NIST CTM timed words",
        (".ctm",),
        "nist.ctm:read_ctm",
        "nist.ctm:write_ctm",
        _is_ctm,
        omits_content=True,
    ),
    Format(
        "stm",
        "transcript",
        "NIST STM timed segments",
        (".stm",),
        "nist.stm:read_stm",
        "nist.stm:write_stm",
        _is_stm,
    ),
    Format(
        "trn",
        "transcript",
        "NIST trn transcript",
        (".trn",),
        "nist.trn:read_trn",
        "nist.trn:write_trn",
        _is_trn,
    ),
    Format(
        "mlf",
        "transcript",
        "HTK master label file",
        (".mlf",),
        "htk.labels:read_mlf",
        "htk.labels:write_mlf",
        _is_mlf,
        aliases=("htk",),
        omits_content=True,
    ),
    Format(
        "lab",
        "transcript",
        "HTK label file",
        (".lab", ".rec"),
        "htk.labels:read_lab",
        "htk.labels:write_lab",
        _extend_to_directories(_is_lab, ".lab", ".rec"),
        is_permissive=True,
        omits_content=True,
    ),
    Format(
        "sphinx-transcription",
        "transcript",
        "Sphinx transcription or hypotheses",
        (".transcription", ".lsn", ".match"),
        "sphinx.transcripts:read_transcription",
        "sphinx.transcripts:write_transcription",
        _is_sphinx,
        aliases=("sphinx", "transcription"),
        file_names=("transcription",),
    ),
    Format(
        "sphinx-hypseg",
        "transcript",
        "Sphinx hypotheses with word times",
        (".matchseg", ".hypseg"),
        "sphinx.transcripts:read_hypseg",
        "sphinx.transcripts:write_hypseg",
        lambda sample: matches_majority(sample, r"\S+ S -?\d+ T -?\d+ A .*"),
        aliases=("hypseg", "matchseg"),
    ),
    Format(
        "sphinx-wdseg",
        "transcript",
        "Sphinx word segmentation",
        (".wdseg",),
        "sphinx.transcripts:read_segmentation",
        "sphinx.transcripts:write_wdseg",
        _extend_to_directories(
            _create_pattern_detector(r"^\s*SFrm\s+EFrm\s+SegAScr\s+Word"), ".wdseg"
        ),
        aliases=("wdseg",),
    ),
    Format(
        "sphinx-phseg",
        "transcript",
        "Sphinx phone segmentation",
        (".phseg",),
        "sphinx.transcripts:read_segmentation",
        "sphinx.transcripts:write_phseg",
        _create_pattern_detector(r"^\s*SFrm\s+EFrm\s+SegAScr\s+Phone"),
        aliases=("phseg",),
    ),
    Format(
        "trs",
        "transcript",
        "Transcriber XML",
        (".trs",),
        "transcript.transcriber:read_trs",
        "transcript.transcriber:write_trs",
        _extend_to_directories(_create_pattern_detector(r"<(!DOCTYPE )?Trans[\s>]"), ".trs"),
        aliases=("transcriber",),
    ),
    Format(
        "textgrid",
        "transcript",
        "Praat TextGrid",
        (".textgrid",),
        "praat.textgrid:read_textgrid",
        "praat.textgrid:write_textgrid",
        _extend_to_directories(
            _create_pattern_detector(r'^\s*File type\s*=\s*"ooTextFile'), ".textgrid"
        ),
        aliases=("praat",),
        omits_content=True,
    ),
    Format(
        "whisper-json",
        "transcript",
        "Whisper or WhisperX JSON",
        (),
        "transcript.whisper:read_whisper_json",
        None,
        _is_whisper_json,
    ),
    Format(
        "vosk-json",
        "transcript",
        "Vosk JSON results",
        (),
        "transcript.vosk:read_vosk_json",
        None,
        _is_vosk_json,
        aliases=("vosk",),
        omits_content=True,
    ),
    Format(
        "srt",
        "transcript",
        "SubRip subtitles",
        (".srt",),
        "transcript.subtitle_reader:read_srt",
        "transcript.subtitle_writer:write_srt",
        _create_pattern_detector(
            r"^\s*(\d+\s+)?\d+:\d\d:\d\d([.,]\d+)? *--> *\d+:[\d:.,]+( X1.*)?[ \t]*\n"
        ),
    ),
    Format(
        "vtt",
        "transcript",
        "WebVTT subtitles",
        (".vtt",),
        "transcript.subtitle_reader:read_vtt",
        "transcript.subtitle_writer:write_vtt",
        _create_pattern_detector(r"^\s*(WEBVTT(\s|$)|\d\d:\d\d\.\d+ --> [\d:.]+\n)"),
        aliases=("webvtt",),
    ),
    Format(
        "plain",
        "transcript",
        "plain text, an utterance a line",
        (),
        "transcript.plain_text:read_plain_text",
        "transcript.plain_text:write_plain_text",
        matches_heuristic=_is_plain,
        is_permissive=True,
    ),
)
