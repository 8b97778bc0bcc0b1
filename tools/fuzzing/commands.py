"""Runs asrbridge's commands, and their steps, inside this process."""

import os
import pkgutil
import shlex
import warnings

import click
from click.testing import CliRunner, Result

from asrbridge.cli.main import TRACEBACK_VARIABLE, main
from asrbridge.core import deferred
from asrbridge.core.errors import AsrBridgeError
from asrbridge.formats.common.serialization import parse_json
from asrbridge.recipes.runner import steps


class _InProcessWorkers:
    """Starting worker processes would take a hundred times as long as a trial."""

    def __init__(self, *_, **__):
        pass

    close = __init__

    def run_tasks(self, tasks, **_):
        for key, task in tasks.items():
            try:
                task()
            except AsrBridgeError as error:
                yield key, error
            else:
                yield key, None


def configure_process() -> None:
    os.environ[TRACEBACK_VARIABLE] = "1"
    steps.WorkerPool = _InProcessWorkers
    # As for a user's small file. In Python, an index out of bounds raises.
    deferred._should_interpret = lambda arguments, _: deferred.is_small_workload(arguments)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy has met an overflow or a NaN.


@click.command()
@click.argument("reader")
@click.argument("path")
def _read_command(reader: str, path: str) -> None:
    """`read READER FILE` calls a reader whose own command is too slow to run thousands of times."""
    try:
        list(pkgutil.resolve_name(f"asrbridge.formats.{reader}")(path))
    except AsrBridgeError as error:
        raise click.ClickException(str(error)) from error


def run_command(command: str) -> Result:
    """Raises whatever is not a clean refusal."""
    arguments = shlex.split(command)
    program, arguments = (
        (_read_command, arguments[1:]) if arguments[0] == "read" else (main, arguments)
    )
    result = CliRunner().invoke(program, arguments, catch_exceptions=False)
    if "--json" in command and result.stdout:
        parse_json(result.stdout)
    return result


def require_success(command: str) -> None:
    if (result := run_command(command)).exit_code:
        raise RuntimeError(f"`{command}` fails on valid input: {result.stderr}")
