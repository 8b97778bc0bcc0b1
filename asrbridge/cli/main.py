"""The `asrbridge` program: discover the commands, and report errors without a traceback."""

import importlib
import logging
import os
import pkgutil
from typing import Any

import click

from asrbridge import __version__
from asrbridge.cli import commands
from asrbridge.cli.messages import format_message
from asrbridge.cli.protection import protect_command
from asrbridge.core import file_access  # noqa: F401 (it records a child process's accesses)
from asrbridge.core.errors import AsrBridgeError
from asrbridge.core.forking import allow_fork
from asrbridge.core.garbage_collection import raise_collection_thresholds

TRACEBACK_VARIABLE = "ASRBRIDGE_TRACEBACK"


class _LazyCommandGroup(click.Group):
    """Imports each command's module on first use, to keep start-up fast."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return protect_command(importlib.import_module(f"{commands.__name__}.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AsrBridgeError as error:
            raise click.ClickException(format_message(error)) from error
        except BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit:
            raise  # click handles these, and exits silently if a reader such as `head` closes.
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}") from error
        except Exception as error:
            if os.environ.get(TRACEBACK_VARIABLE):
                raise
            raise click.ClickException(_format_unexpected_error(error)) from error


def _format_unexpected_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: an input is too large for this machine, or corrupt"
    return (
        f"unexpected {type(error).__name__}: {str(error)[:300]}\n"
        "An input may be corrupt: check it with `asrbridge inspect`. If not, this is a bug: "
        f"set {TRACEBACK_VARIABLE}=1 for a traceback."
    )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + format_message(record.getMessage()), err=True)


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="asrbridge")
def main() -> None:
    """One toolkit over Kaldi, CMU Sphinx and HTK.

    \b
    Example:
      asrbridge transcribe interview.mp3 -o run
    """
    # The matrix products are small, so BLAS threads waste CPU time. --jobs adds parallelism.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    raise_collection_thresholds()
    allow_fork()
    logger = logging.getLogger("asrbridge")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
