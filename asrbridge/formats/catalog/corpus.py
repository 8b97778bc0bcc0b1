"""Corpus formats: audio with its segments, speakers and text. Readers return a `Corpus`."""

import re
from pathlib import Path

from asrbridge.core.files import format_suffix, read_bytes
from asrbridge.formats.common.detection import matches_majority
from asrbridge.formats.format import FileSample, Format

_KALDI_TABLES = ("wav.scp", "utt2spk", "spk2utt", "spk2gender", "utt2dur", "reco2dur")
LHOTSE_KINDS = ("supervisions", "cuts", "recordings")
_LHOTSE_KEYS = (
    {"id", "recording_id", "start", "duration"},
    {"id", "sources", "source", "channels"},
    {"id", "supervisions", "start", "duration"},
)


def _is_kaldi(sample: FileSample) -> bool:
    if sample.path.is_dir():
        return (sample.path / "wav.scp").is_file() or (sample.path / "utt2spk").is_file()
    return sample.path.name in _KALDI_TABLES and sample.path.with_name("wav.scp").is_file()


def _is_nemo_manifest(sample: FileSample) -> bool:
    return bool(re.match(r'\s*\{.*"audio_file(path|name)"\s*:', sample.text))


def list_lhotse_manifests(directory: Path, kind: str) -> list[Path]:
    """Return the files of `directory` that are manifests with `kind` in their name."""
    paths = (path for path in directory.glob(f"*{kind}*") if is_json_name(path) and path.is_file())
    return sorted(p for p in paths if _has_lhotse_keys(read_bytes(p, 4096).decode(errors="ignore")))


def is_json_name(path: Path) -> bool:
    return format_suffix(path) in (".json", ".jsonl")


def is_lhotse_directory(path: Path) -> bool:
    has_manifests = any(list_lhotse_manifests(path, kind) for kind in LHOTSE_KINDS)
    return has_manifests and not (path / "wav.scp").is_file()


def _has_lhotse_keys(text: str) -> bool:
    keys = set(re.findall(r'"(\w+)"\s*:', text.replace("\0", "")))
    return any(required <= keys for required in _LHOTSE_KEYS)


def _is_lhotse(sample: FileSample) -> bool:
    if sample.path.is_dir():
        return is_lhotse_directory(sample.path)
    has_keys = _has_lhotse_keys(sample.text)
    return has_keys and bool(re.match(r"[\s\[]*\{", sample.text)) and not _is_nemo_manifest(sample)


def _is_htk_script(sample: FileSample) -> bool:
    file = r"[^\s,;{]+\.(?i:wav|flac|sph|mfc|mfcc|plp|fbank|fb|fea|htk)"
    return matches_majority(
        sample, rf"{file}(\[\d+,\d+\])?( {file})?|\"[^\"]+\.\w+\""
    ) and not _is_kaldi(sample)


FORMATS = (
    Format(
        "kaldi-data",
        "corpus",
        "Kaldi data directory",
        (),
        "kaldi.data_directory:read_data_directory",
        "kaldi.data_directory:write_data_directory",
        _is_kaldi,
        aliases=("kaldi",),
    ),
    Format(
        "sphinx-fileids",
        "corpus",
        "Sphinx fileids, with their transcription",
        (".fileids", ".ctl"),
        "sphinx.corpus:read_sphinx_corpus",
        "sphinx.corpus:write_sphinx_corpus",
        aliases=("sphinx", "fileids"),
        file_names=("fileids",),
        is_permissive=True,
    ),
    Format(
        "htk-script",
        "corpus",
        "HTK script, with its MLF",
        (".scp",),
        "htk.corpus:read_htk_corpus",
        "htk.corpus:write_htk_corpus",
        _is_htk_script,
        aliases=("htk",),
        is_permissive=True,
    ),
    Format(
        "nemo",
        "corpus",
        "NeMo manifest (JSON lines)",
        (".jsonl",),
        "corpus.nemo:read_nemo_manifest",
        "corpus.nemo:write_nemo_manifest",
        _is_nemo_manifest,
        file_names=("manifest.json",),
        omits_content=True,
    ),
    Format(
        "lhotse",
        "corpus",
        "lhotse manifests (recordings, supervisions or cuts)",
        (),
        "corpus.lhotse_reader:read_lhotse",
        "corpus.lhotse_writer:write_lhotse",
        _is_lhotse,
        file_names=tuple(
            f"{kind}.{suffix}"
            for kind in LHOTSE_KINDS
            for suffix in ("json", "jsonl", "json.gz", "jsonl.gz")
        ),
    ),
)
