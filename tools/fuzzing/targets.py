"""What is damaged, and the commands that then read it. `{}` is the file, and `out` is scratch."""

from collections.abc import Iterator
from typing import NamedTuple

from asrbridge.formats import registry

from . import samples


class Target(NamedTuple):
    path: str
    """A file, or a folder of which any one file is damaged."""
    commands: tuple[str, ...]


_DICT_OPTION = "--dict words.dic"
_CLEAN = "text clean {} -j 1"
_TRANSCRIBE = "transcribe voice.wav -o out/run --model sphinx"
_COMMANDS_BY_KIND = {
    "transcript": (
        "score {} {} -D -F --alignment --glm rules.glm --json",
        "score ref.stm {} --metric cer --trim both",
        "convert {} out/x.rttm --allow-lossy",
        "combine {} {} -o out/x.txt",
    ),
    "turns": ("score {} {} --metric der --json",),
    "dictionary": ("g2p train {} -o out/x --epochs 0",),
    "corpus": (
        "features {} -o out/x.npz -j 1",
        f"align {{}} -o out/x.ctm --model sphinx {_DICT_OPTION}",
        "dereverb apply {} -o out",
    ),
    "lattice": (
        *(f"lattice {job} {{}}" for job in ("best", "consensus", "nbest", "posteriors")),
        "lattice rescore {} --lm lm.arpa -o out/x.slf",
        "lattice prune {} -o out/x.slf",
        "lattice draw {} -o out/x.dot",
        "combine {} {} -o out/x.txt",
    ),
    "lm": (
        "lm ppl {} sentences.txt --json",
        "lm prune {} -o out/x.arpa --threshold 0.01",
        "lm mix {} lm.arpa --dev sentences.txt -o out/x.arpa --json",
        "lattice best nested.slf --lm {}",
    ),
    "grammar": (f"{_TRANSCRIBE} {_DICT_OPTION} --grammar {{}} --passes 1",),
    "front-end": ("features short.wav -o out/x.npy -j 1 --full --config {}",),
    "audio": (
        "features {} -o out/x.npy -j 1",
        "dereverb apply {} -o out",
        "diarize {} -o out/x.rttm",
    ),
    "model": (
        "verify {} {} --json",
        f"align voice.wav said.txt -o out/x.ctm --model {{}} {_DICT_OPTION}",
    ),
    "g2p": ("g2p apply {} names.txt -n 2 -p",),
    "mapping": ("score ref.stm words.ctm --glm {}",),
    "diarizer": ("diarize voice.wav -o out/x.rttm --diarizer {}",),
}
# Each kind's first sample is also converted to every format that we both write and read.
_SAMPLES = {
    "transcript": (
        "ref.stm",
        "words.ctm",
        "choices.ctm",
        "phones.mlf",
        "whisper.json",
        "vosk.json",
        "styled.vtt",
    ),
    "turns": ("ref.stm",),
    "dictionary": ("lexiconp.txt", "words.dic", "words.dct"),
    "corpus": ("data", "list.fileids", "list.scp", "nemo.jsonl", "lhotse", "cuts.json"),
    "lattice": ("nested.slf", "graph.att", "decode"),
    "lm": ("lm.arpa",),
    "grammar": ("grammar/top.gram",),
    "features": ("feats.npy", "feats.ark", "doubles.ark", "packed.ark", "packed.htk"),
    "transform": ("matrix.txt",),
    "front-end": ("feat.params", "htk.cfg", "mfcc.conf"),
    "audio": (
        "float.wav",
        *(f"short.{name}" for name in ("wav", "flac", "mp3", "ogg", "aiff", "au", "caf", "nist")),
        *(f"short.{name}" for name in samples.CONTAINER_CODECS),
    ),
    "model": (
        *("text-kaldi", "text-htk", "text-mdef", "sphinx", "tied", "foreign", "aligner.zip"),
    ),
    "model-part": ("topo", "text-kaldi/tree", "text-htk/trees", "tied/sendump", "sphinx/mdef"),
    "g2p": ("joint.g2p", "phrase.g2p", "letters.rules"),
    "mapping": ("rules.glm",),
    "diarizer": ("diarizer.npz",),
}
_NOT_CONVERTED_FROM = ("front-end", "audio", "corpus")
_NO_SAMPLE = ("plain", "kenlm")
_COMMANDS_BY_PATH = {
    "stats.npz": (
        "inspect {} --json",
        f"adapt interpolate {{}} -o out/x --model sphinx {_DICT_OPTION}",
        "adapt interpolate {} {} -o out/x.mat --model sphinx",
    ),
    "stats.acc": (f"adapt interpolate {{}} -o out/x --model text-kaldi {_DICT_OPTION}",),
    "counts": (f"adapt interpolate {{}} -o out/x --model sphinx {_DICT_OPTION}",),
    "text.json": ("combine one.de two.de --weights {} -o out/x",),
    "speech.json": ("combine words.ctm words.ctm --weights {} -o out/x.ctm",),
    "confidence.json": ("confidence apply {} heard -o out/x.ctm",),
    "heard/words.json": ("confidence apply confidence.json heard -o out/x.ctm",),
    "heard": (f"transcribe data -o heard --model sphinx {_DICT_OPTION} --lm lm.arpa",),
    "one.de": (
        "score {} {} --from plain --json",
        "combine {} two.de -o out/x --picture out/x.svg",
        *(f"score two.de {{}} --metric {name} --json" for name in ("bleu", "chrf", "ter")),
    ),
    "one.confidences": ("combine one.de two.de --confidences {} --confidences - -o out/x",),
    "stems.txt": ("combine one.de two.de --stems {} --synonyms {} -o out/x",),
    "paraphrases.txt": ("combine one.de two.de --paraphrases {} -o out/x",),
    "raw.txt": tuple(f"lm build {{}} -o out/x.arpa --language {code}" for code in ("en", "fr")),
    "sentences.txt": ("lm build {} -o out/x.arpa", "lm vocab {}", "lm ppl lm.arpa {} --json"),
    "names.txt": (
        "score ref.stm words.ctm --metric pner --names {} --json",
        "lm build sentences.txt --vocab {} -o out/x.arpa",
        "g2p apply joint.g2p {}",
    ),
    **dict.fromkeys(("page.html", "crawl.warc"), (_CLEAN,)),
    "language.toml": ("text clean raw.txt -j 1 --language {}",),
    "romanian.txt": (
        f"{_CLEAN} --language ro",
        "diacritics train {} -o out/x --epochs 0",
        "diacritics restore marks.npz {} -o out/x --respell",
    ),
    "marks.npz": ("inspect {}", "diacritics restore {} raw.txt -o out/x"),
    "cache.jsonl": ("translate one.de -o out/x --command cat --cache {}",),
    "french.txt": (f"{_CLEAN} --language fr", "correct {} -o out/x --json"),
    "french.ctm": ("correct {} -o out/x --json", "spontaneity apply {} --json"),
    "corrector-fr.npz": ("correct french.txt -o out/x --model {}",),
    "spontaneity-fr.json": ("spontaneity apply french.ctm --model {} --json",),
    "treebank.conllu": ("spontaneity apply {} --json",),
    "labels.txt": (
        "spontaneity apply french.ctm --labels {} --json",
        "report heard -o out/x.html --spontaneity {}",
    ),
    "changes.tsv": ("read text.changes:read_changes {}",),
    "heard/report.html": ("report {} -o out/x.html --spontaneity labels.txt",),
    "lexique.tsv": ("read dictionary.lexique:read_lexique {}",),
    "phone-table.txt": ("lexicon map words.dic -o out/x.tsv --table {}",),
    "table.ppdb": ("read text.ppdb:read_ppdb {}",),
    "microphones.txt": ("dereverb separate float.wav -o out --array {} --direction 30",),
    "room/room.npz": (
        "inspect room --json",
        "dereverb apply short.wav -o out --room room --json",
        "dereverb apply short.wav -o out --room room --distance 1 --fixed-gain",
    ),
    "near.wav": ("dereverb calibrate short.wav --response 1={} --response 1.1=far.wav -o out/x",),
    "recipe.toml": ("run {} --dry-run",),
    "record/record/record.json": ("run recipe.toml -o record",),
    "groups.toml": (f"{_TRANSCRIBE} {_DICT_OPTION} --lm lm.arpa --passes 1 --groups {{}}",),
}


def build_targets() -> dict[str, Target]:
    targets = {path: Target(path, commands) for path, commands in _COMMANDS_BY_PATH.items()}
    for kind, paths in _SAMPLES.items():
        for path in paths[kind == "turns" :]:
            targets[path] = Target(path, get_commands_for_kind(kind))
        for name, path in _register_conversions(kind, paths[0]):
            targets[name] = Target(path, get_commands_for_kind(kind))
    return targets


def get_commands_for_kind(kind: str) -> tuple[str, ...]:
    conversions = (
        f"convert {{}} out/x --to {format.name} --allow-lossy"
        for format in registry.list_formats(kind)
        if format.writer
    )
    return "inspect {} --json", *conversions, *_COMMANDS_BY_KIND.get(kind, ())


def _register_conversions(kind: str, source: str) -> Iterator[tuple[str, str]]:
    for format in registry.list_formats(kind) if kind not in _NOT_CONVERTED_FROM else ():
        if format.writer and (format.reader or kind == "model") and format.name not in _NO_SAMPLE:
            path = f"as-{format.name}/x{''.join(format.suffixes[:1])}"
            samples.register_sample(
                f"as-{format.name}", f"convert {source} {path} --to {format.name} --allow-lossy"
            )
            yield format.name, path
