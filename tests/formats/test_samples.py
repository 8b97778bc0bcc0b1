"""Sample files are detected by content, and corrupt copies are rejected with a location."""

import gzip
import re
from collections.abc import Iterator

import pytest

from asrbridge.core.errors import InputError
from asrbridge.formats import registry

SAMPLES = {
    "slf": ["htk/slf-dialects/*/*.slf", "htk/slf-dialects/*/*.lat.gz"],
    "sphinx-lattice": ["htk/slf-dialects/pocketsphinx/*.lat", "sphinx/*/*.lat.gz"],
    "sphinx-nbest": ["sphinx/*/*.nbest"],
    "kaldi-lattice": ["kaldi/*/exp/*/decode/lat.1.gz"],
    "kaldi-lattice-text": ["htk/slf-dialects/theanolm/*.lat", "kaldi/derived/*.lat.txt"],
    "kaldi-noncompact": ["kaldi/derived/*.lat"],
    "htk-features": ["htk/*/mfcc/*.mfc", "htk/hcopy-features/test.wav.*"],
    "sphinx-mfc": ["sphinx/*/*.mfc", "nist/*/*.mfc"],
    "kaldi-ark": [
        "kaldi/derived/*.ark",
        "kaldi/**/*mfcc*.ark",
        "kaldi/**/*feat*.ark",
        "kaldi/**/cmvn*.ark",
    ],
    "kaldi-text-ark": ["kaldi/derived/yesno.*.txt"],
    "kaldi-scp": ["kaldi/kalpy/ark/mfccs.scp", "kaldi/kalpy/ark/*feat*.scp"],
    "kaldi-matrix": ["kaldi/**/*.mat"],
    "kaldi-transforms": ["kaldi/**/trans.ark"],
    "sphinx-lda": ["sphinx/*/*.lda", "sphinx/*/feature_transform"],
    "sphinx-mllr": ["sphinx/*/mllr_matrices"],
    "mlf": ["htk/*/*.mlf"],
    "kaldi-text": ["kaldi/**/text", "htk/*/prompts.txt"],
    "ctm": ["nist/*/*.ctm", "nist/glm/test_ctm.*"],
    "stm": ["nist/*/*.stm", "nist/glm/test.stm.*"],
    "trn": [
        "nist/sclite/*.ref",
        "nist/sclite/*.hyp",
        "nist/sclite/*bytes",
        "nist/glm/test.trn.*",
        "sphinx/*/*.lsn",
    ],
    "sphinx-transcription": ["sphinx/*/transcription", "sphinx/*/*.match"],
    "sphinx-hypseg": ["sphinx/*/*.matchseg"],
    "sphinx-wdseg": ["sphinx/*/*.wdseg"],
    "sphinx-phseg": ["sphinx/*/*.phseg"],
    "trs": ["nist/*/*.trs"],
    "textgrid": ["praat/*/*.TextGrid"],
    "rttm": ["nist/*/*.rttm"],
    "uem": ["nist/*/*.uem"],
    "lium-seg": ["nist/*/*.seg"],
    "kaldi-segments": ["kaldi/*/segments"],
    "sphinx-dict": ["sphinx/**/*.dic", "sphinx/*/*.dict", "sphinx/*/*dict", "sphinx/*/dictionary"],
    "htk-dict": ["htk/*/dict"],
    "kaldi-lexicon": ["kaldi/**/lexicon.txt", "kaldi/kalpy/test_basic.txt"],
    "kaldi-lexiconp": ["kaldi/**/lexiconp.txt"],
    "tsv": ["kaldi/*/*.dict", "kaldi/kalpy/test_sat.txt"],
    "kaldi-data": ["kaldi/datadir-*", "kaldi/*/data/test", "kaldi/*/data/train_yesno"],
    "sphinx-fileids": ["sphinx/*/fileids", "sphinx/*/*.ctl"],
    "glm": ["nist/*/*.glm"],
}
# Files of these formats remain valid when truncated after any token.
UNTERMINATED_FORMATS = {
    *("kaldi-text", "stm", "sphinx-dict", "htk-dict", "kaldi-lexicon", "kaldi-lexiconp", "tsv"),
    *("kaldi-data", "sphinx-fileids", "glm", "kaldi-scp"),
}
ERROR_LOCATION = re.compile(r"(:\d+|, byte \d+): ")


def find_samples(data, name):
    groups = [sorted((data / "formats").glob(pattern)) for pattern in SAMPLES[name]]
    assert all(groups), "a pattern matches no file"
    return [path for group in groups for path in group]


def read_eagerly(path, file_format):
    encoding = "gbk" if path.name.startswith("mand_") else "utf-8"
    result = registry.read(path, file_format.kind, file_format.name, encoding=encoding)
    return list(result) if isinstance(result, Iterator) else result


def read_decompressed(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.fixture
def file_format(name):
    return registry.get_format(name)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_detected_and_read(data, name, file_format):
    for path in find_samples(data, name):
        assert registry.detect_format(path) == file_format, path
        assert read_eagerly(path, file_format) is not None


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in UNTERMINATED_FORMATS])
def test_truncated_sample_error_includes_location(tmp_path, data, cli, name, file_format):
    original = next(path for path in find_samples(data, name) if len(read_decompressed(path)) > 50)
    content = read_decompressed(original)
    truncation_offset = len(content) * 2 // 3
    if b"\0" not in content:
        starts = [
            line.end() for line in re.finditer(rb"\n(?!;;|\s*\n)", content[:truncation_offset])
        ]
        truncation_offset = starts[-1] + 3  # Too short to be a valid line.
    truncated = tmp_path / original.name.removesuffix(".gz")
    truncated.write_bytes(content[:truncation_offset])
    message = cli("convert", truncated, tmp_path / "out", "--to", name, status=1).stderr
    assert ERROR_LOCATION.search(message), message
    assert list(tmp_path.iterdir()) == [truncated]


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in ("kaldi-data",)])
@pytest.mark.parametrize("other", ["nist/sphere/chan3.wav", "sphinx/lm-grammar/turtle.lm"])
def test_wrong_format_error_includes_location(data, name, file_format, other):
    with pytest.raises(InputError, match=ERROR_LOCATION):
        read_eagerly(data / "formats" / other, file_format)
