"""`asrbridge train diarizer`."""

from pathlib import Path

import click

from asrbridge.cli import options


@click.command("diarizer")
@options.inputs
@click.option("--output", "-o", required=True, type=options.PATH, help="The output model file.")
@click.option("--segments", type=options.PATH, help="The speakers' turns: RTTM, LIUM, STM or .trs.")
@click.option("--music", multiple=True, type=options.PATH, help="Music and jingles. Repeatable.")
@click.option("--noise", multiple=True, type=options.PATH, help="Other sounds. Repeatable.")
@options.channel
@options.encoding
@options.allow_pipes
def command(
    inputs: tuple[Path, ...],
    output: Path,
    segments: Path | None,
    music: tuple[Path, ...],
    noise: tuple[Path, ...],
    channel: str | None,
    encoding: str,
    allow_pipes: bool,
) -> None:
    """Train the models of `diarize` on your own speech and music.

    INPUT is speech with one speaker per segment: audio files, directories of them or Kaldi data
    directories. A model with too little data is copied from the bundled ones.

    \b
    Example:
      asrbridge train diarizer data/train --music jingles/ -o station.npz
      asrbridge diarize show.mp3 --diarizer station.npz -o show.rttm
    """
    from asrbridge.formats.inputs import read_inputs
    from asrbridge.formats.native import diarizer
    from asrbridge.recipes.diarizer_training import train_diarizer
    from asrbridge.recipes.references import segment_by_turns

    speech = read_inputs(inputs, encoding=encoding, channel=channel, allow_pipes=allow_pipes)
    non_speech = [
        read_inputs(paths, encoding=encoding) if paths else None for paths in (music, noise)
    ]
    if segments:
        speech = segment_by_turns(speech, segments, encoding=encoding)
    diarizer.write_diarizer(train_diarizer(speech, *non_speech, allow_pipes=allow_pipes), output)
