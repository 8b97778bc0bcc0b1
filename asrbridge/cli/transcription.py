"""The body of the commands that write a run directory: `transcribe` and `rescore`."""

from pathlib import Path
from typing import Any

from asrbridge.cli import options
from asrbridge.cli.batches import exit_on_failures


def run_transcription(
    inputs: tuple[Path, ...],
    output: Path,
    segments: Path | None,
    reference: Path | None,
    lattices: Path | None,
    jobs: int | None,
    as_json: bool,
    channel: str | None,
    groups: Path | None = None,
    part: tuple[int, int] | None = None,
    **arguments: Any,
) -> None:
    """`arguments` are fields of `TranscribeConfig`. `passes` may be a file name or JSON."""
    from asrbridge.cli.output.pass_table import print_pass_table
    from asrbridge.core.protection import register_outputs
    from asrbridge.formats.inputs import read_inputs
    from asrbridge.recipes.decoding.pass_tables import parse_json_passes, read_passes
    from asrbridge.recipes.groups import read_groups
    from asrbridge.recipes.lattice_io import (
        check_lattice_output,
        choose_output_format,
        write_lattices,
    )
    from asrbridge.recipes.references import read_reference, segment_by_turns
    from asrbridge.recipes.transcribe import TranscribeConfig, transcribe
    from asrbridge.recipes.transcribe.run_directory import find_run_outputs

    arguments["groups"] = groups and read_groups(groups, arguments["encoding"])
    if isinstance(passes := arguments["passes"], str):
        arguments["passes"] = (
            parse_json_passes(passes)
            if passes.startswith("[")
            else read_passes(passes, encoding=arguments["encoding"])
        )
    settings = TranscribeConfig(**options.drop_unset(arguments))
    register_outputs(find_run_outputs(output))
    lattice_format = None if lattices and lattices.suffix else "slf"
    if lattices:
        check_lattice_output(lattices, choose_output_format(lattices, lattice_format))
    corpus = read_inputs(
        inputs, encoding=settings.encoding, channel=channel, allow_pipes=settings.allow_pipes
    )
    if segments:
        corpus = segment_by_turns(corpus, segments, encoding=settings.encoding)
    reference_transcript = (
        read_reference(reference, corpus, encoding=settings.encoding) if reference else None
    )
    if part:
        corpus = corpus.get_partition(*part)
    transcription = transcribe(
        corpus, output, settings, jobs=jobs, progress=True, reference=reference_transcript
    )
    if lattices:
        write_lattices(transcription.lattices(), lattices, lattice_format)
    print_pass_table(transcription, reference_transcript, as_json)
    exit_on_failures(len(transcription.final), transcription.failures, output / "final.txt")
