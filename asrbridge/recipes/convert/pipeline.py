"""Choose the two formats and run the conversion for their kind of data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from asrbridge.core.errors import InputError
from asrbridge.core.files import PathLike
from asrbridge.core.outputs import check_output
from asrbridge.core.protection import protect_inputs, register_model_directory
from asrbridge.formats import conversion
from asrbridge.recipes.format_options import normalize_format_options

if TYPE_CHECKING:
    from asrbridge.formats.inputs import CorpusLike
    from asrbridge.recipes.convert_model import ModelConversion


def convert_file(
    source: PathLike,
    output: PathLike,
    source_format: str | None = None,
    output_format: str | None = None,
    *,
    encoding: str = "utf-8",
    allow_lossy: bool = False,
    overwrite: bool = False,
    allow_pipes: bool = False,
    effects: str | None = None,
    audio_dir: PathLike | None = None,
    text: PathLike | None = None,
    prefix_speakers: bool = False,
    dimension: int | None = None,
    compress: bool | None = None,
    htk_kind: str | None = None,
    frame_shift: float | None = None,
    rule: str | None = None,
    words: PathLike | None = None,
    model: PathLike | None = None,
    lang: PathLike | None = None,
    dictionary: PathLike | None = None,
    retarget: CorpusLike | None = None,
    tiers: Sequence[str] = (),
) -> ModelConversion | None:
    r"""Convert data or a model to another format of the same kind.

    Args:
        source: A file or directory in any readable format.
        output: The file or directory to write.
        source_format: The source's format. By default it is detected from the content.
        output_format: The output's format. By default the suffix of `output` selects it.
        encoding: The encoding of text that is neither UTF-8 nor UTF-16 with a BOM.
        allow_lossy: Convert even if the output format cannot store everything.
        overwrite: Replace an existing recording by different audio.
        allow_pipes: Run the shell commands in `wav.scp` and other scp files.
        effects: Audio: sox effects to apply, such as `"rate 16k remix 1"`.
        audio_dir: Corpora: the directory of the audio files.
        text: Corpora: the transcript of a Sphinx or HTK file list.
        prefix_speakers: Corpora: start Kaldi's utterance ids with the speaker id.
        dimension: Features: the number of values per frame in a Sphinx file.
        compress: Features: store each value in 8 bits (Kaldi) or 16 bits (HTK).
        htk_kind: Features and transforms: HTK's parameter kind. The default is `USER`.
        frame_shift: Features and lattices: seconds between frames. The default is 0.01.
        rule: JSGF: the rule to compile. The default is all public rules.
        words: Lattices and `G.fst`: the symbol table, `words.txt`.
        model: Lattices: Kaldi's `final.mdl`, for word times.
        lang: Lattices: Kaldi's lang or graph directory, for word times.
        dictionary: Acoustic models: the dictionary to convert. The default is the model's.
        retarget: Acoustic models: speech on which to fit the model to the target's front end.
        tiers: TextGrids: the tiers to read.

    Returns:
        For an acoustic model, the conversion's assumptions, losses and measured cost.
        For other data, None.

    Raises:
        InputError: The source cannot be read, the formats are of different kinds, or the output
            would replace an input or a protected file.
        LossError: The output would lose information, and `allow_lossy` is false.
        EngineError: The conversion needs sox, which is missing or failed.

    Example:
        >>> _ = Path("words.dic").write_text("read R IY D\nread(2) R EH D\n")
        >>> asrbridge.convert_file("words.dic", "lexicon.txt")
        >>> Path("lexicon.txt").read_text().splitlines()
        ['read R IY D', 'read R EH D']
    """
    options = normalize_format_options(
        encoding=encoding,
        allow_lossy=allow_lossy,
        overwrite=overwrite,
        allow_pipes=allow_pipes,
        effects=effects,
        audio_dir=audio_dir,
        text=text,
        prefix_speakers=prefix_speakers,
        dimension=dimension,
        compress=compress,
        htk_kind=htk_kind,
        frame_shift=frame_shift,
        rule=rule,
        words=words,
        model=model,
        lang=lang,
        dictionary=dictionary,
        tiers=tiers,
    )
    with protect_inputs([source, text, words, model, dictionary], [output]):
        if model:
            register_model_directory(model)
        check_output(output)
        plan = conversion.plan_conversion(Path(source), Path(output), source_format, output_format)
        if retarget and plan.source_format.kind != "model":
            message = f"`retarget` requires an acoustic model, got {plan.source_format.name}"
            raise InputError(message, source)
        match plan.source_format.kind:  # Each kind's imports are slow, so they are deferred.
            case "model":
                from asrbridge.recipes.convert_model import convert_model

                return convert_model(
                    plan.source,
                    plan.output,
                    plan.output_format.name,
                    dictionary=options.get("dictionary"),
                    retarget=retarget,
                    allow_lossy=allow_lossy,
                    source_format=plan.source_format.name,
                    encoding=encoding,
                    allow_pipes=allow_pipes,
                )
            case "audio":
                from asrbridge.recipes.convert.audio import convert_audio

                convert_audio(plan, **options)
            case "lattice":
                from asrbridge.recipes import lattice_io

                target = lattice_io.choose_output_format(
                    plan.output, output_format, plan.source_format
                )
                lattice_io.convert_lattices(plan._replace(output_format=target), **options)
            case "lm":
                from asrbridge.recipes.resources.lm_files import get_lm_writer_options

                options |= get_lm_writer_options(output, output_format)
                conversion.run_conversion(plan, **options)
            case _:
                conversion.run_conversion(plan, **options)
    return None
