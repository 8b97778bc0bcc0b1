"""The step runner: each result is a file named by a hash of its dependencies.

A step is a function of plain values, `Source` files and other steps' `Result`s. It is not run if
its stage's journal has a record with its key, and the files in that record are unchanged.
"""

import errno
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from asrbridge import __version__
from asrbridge.core.cache import get_cache_directory
from asrbridge.core.file_access import get_logs, record_accesses, report_access, use_logs
from asrbridge.core.files import PathLike
from asrbridge.core.outputs import stage_path
from asrbridge.recipes.cluster import current_client
from asrbridge.recipes.fingerprints import compute_fingerprint
from asrbridge.recipes.runner import store
from asrbridge.recipes.runner.journal import append_record, read_records
from asrbridge.recipes.runner.locks import lock_directory
from asrbridge.recipes.runner.snapshots import is_unchanged, snapshot_accesses, snapshot_files
from asrbridge.recipes.runner.step_code import describe_code, fingerprint_package, is_builtin_step
from asrbridge.recipes.runner.workers import WorkerPool

if TYPE_CHECKING:
    from asrbridge.recipes.runner.dask_pool import DaskWorkerPool


_JOURNAL_NAME = ".journal.jsonl"
"""Beside a stage's results: the key, duration, outputs and inputs of each."""

type _Record = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Result[Value]:
    """A step's output, which is cheap to pass to further steps."""

    path: Path = field(compare=False)
    key: str

    def load(self) -> Value:
        """Return the step's value. It is cached and shared, so do not mutate it."""
        return _load_result(self)


@dataclass(frozen=True, slots=True)
class Outcome[Key, Value]:
    """The results and the errors of `Runner.map`, by key."""

    results: dict[Key, Result[Value]]
    failures: dict[Key, Exception]

    def require_results(self) -> dict[Key, Result[Value]]:
        """Return the results, or raise the first failure if there is one."""
        for error in self.failures.values():
            raise error
        return self.results


class Runner:
    """Runs steps in worker processes and stores their results. Use it in `with`.

    Inside `cluster.on_cluster`, the steps run on the cluster's workers.

    Args:
        directory: Where results are stored and reused. None deletes them on exit.

    Raises:
        InputError: `directory` cannot be written.

    Example:
        >>> from asrbridge.scoring.sequences import align_sequences
        >>> with asrbridge.Runner("steps", jobs=1) as runner:
        ...     outcome = runner.map("alignment", align_sequences, {"one": (["a"], ["b"])})
        >>> list(outcome.results), outcome.failures
        (['one'], {})
    """

    def __init__(
        self, directory: PathLike | None, jobs: int | None = None, *, progress: bool = False
    ) -> None:
        self._exit_stack, client = ExitStack(), current_client.get()
        if directory is None:
            parent_directory = (
                get_cache_directory() if client else None
            )  # Nodes do not share TMPDIR.
            directory = self._exit_stack.enter_context(
                tempfile.TemporaryDirectory(dir=parent_directory)
            )
        self.directory = Path(directory).absolute()
        self.counts: dict[str, tuple[int, int]] = {}
        """For each stage, the number of steps run and the number reused."""
        self.seconds: dict[str, float] = {}
        """For each stage, how long its steps took when they were run, summed over the workers."""
        self._workers: WorkerPool | DaskWorkerPool = WorkerPool(jobs)
        if client:
            from asrbridge.recipes.runner import dask_pool

            self._workers = dask_pool.DaskWorkerPool(
                client, [self.directory, get_cache_directory()]
            )
        self._progress = progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        with self._exit_stack:
            self._workers.close(kill=exception_type is not None)

    def map[Key, Value](
        self,
        stage: str,
        step: Callable[..., Value],
        arguments: Mapping[Key, tuple],
        *,
        bounded: bool = False,
    ) -> Outcome[Key, Value]:
        """Call `step` on each tuple of `arguments` in parallel. A failure affects only its key.

        `bounded` declares that a call takes seconds, so a longer one is killed as hung.
        """
        directory, code = self.directory / stage.replace(" ", "-"), describe_code(step)
        results = {
            key: _locate_result(directory, [__version__, *code, step_arguments], ".npz")
            for key, step_arguments in arguments.items()
        }
        tasks = {result: (step, arguments[key]) for key, result in results.items()}
        finished, errors = self._run_stage(stage, directory, tasks, bounded)
        return Outcome(
            {key: finished[result] for key, result in results.items() if result in finished},
            {key: errors[result] for key, result in results.items() if result in errors},
        )

    def build_directory(
        self,
        stage: str,
        step: Callable[..., object],
        *arguments: Any,
        directory: Path | None = None,
    ) -> Result[None]:
        """Call `step(output, *arguments)` to fill an output directory, or raise its error.

        `directory` stores the result outside the run directory, so that runs can share it.
        """
        stage_directory = (directory or self.directory) / stage.replace(" ", "-")
        result = _locate_result(stage_directory, [__version__, *describe_code(step), arguments], "")
        finished, errors = self._run_stage(stage, stage_directory, {result: (step, arguments)})
        if errors:
            raise errors[result]
        return finished[result]

    def compute_value[Value](
        self, stage: str, step: Callable[[], Value], key: object
    ) -> Result[Value]:
        """Run one cached step in this process. `key` must cover all its dependencies."""
        self._exit_stack.enter_context(lock_directory(self.directory))
        result = _locate_result(directory := self.directory / stage, key, ".npz")
        report_access("exclude", directory)
        if not _find_valid_records(directory, [result]):
            _run_step(result, step, (), get_logs(), track_inputs=False)
        return result

    def _run_stage(
        self,
        stage: str,
        directory: Path,
        tasks: Mapping[Result, tuple[Callable, tuple]],
        bounded: bool = False,
    ) -> tuple[dict[Result, Result], dict[Result, Exception]]:
        self._exit_stack.enter_context(
            lock_directory(self.directory)
        )  # Lazily, as it creates a directory.
        report_access("exclude", directory)
        records = _find_valid_records(directory, tasks)
        pending = {
            result: partial(_run_step, result, *task, get_logs(), not is_builtin_step(task[0]))
            for result, task in tasks.items()
            if result not in records
        }
        _remove_side_files(directory, pending)
        n_run, n_reused = self.counts.get(stage, (0, 0))
        self.counts[stage] = n_run + len(pending), n_reused + len(tasks) - len(pending)
        completions: Any = self._workers.run_tasks(pending, bounded=bounded)
        if pending and self._progress and sys.stderr.isatty():
            completions = _show_progress_bar(completions, stage, len(pending))
        errors = {result: error for result, error in completions if error}
        latest_records = {
            record["key"]: record for record in read_records(directory / _JOURNAL_NAME)
        }
        records |= {r: latest_records.get(r.path.stem, {}) for r in pending if r not in errors}
        seconds = sum(record.get("seconds", 0.0) for record in records.values())
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds
        status_counts = {
            "done": len(pending) - len(errors),
            "reused": len(tasks) - len(pending),
            "failed": len(errors),
        }
        if tasks and self._progress:
            summary = ", ".join(f"{n} {status}" for status, n in status_counts.items() if n)
            print(f"{stage}: {summary}", file=sys.stderr)
        return {result: _add_inputs(result, record) for result, record in records.items()}, errors


def _show_progress_bar[Item](items: Iterable[Item], stage: str, total: int) -> Iterable[Item]:
    from rich.console import Console  # Slow to import, and only a terminal needs it.
    from rich.progress import track

    return track(items, stage, total=total, console=Console(stderr=True), transient=True)


def _locate_result(directory: Path, dependencies: object, suffix: str) -> Result:
    """Return the result's path and key. Only the path depends on the package's source.

    Some callers sort by the key, so it must not change with every edit of the package.
    """
    key = compute_fingerprint(dependencies)
    return Result(directory / f"{compute_fingerprint([fingerprint_package(), key])}{suffix}", key)


def _add_inputs(result: Result, record: _Record) -> Result:
    """Extend the key by the files that the step read, so that later steps depend on them too."""
    inputs = [{**state, "stat": None} for _, state in sorted(record.get("inputs", {}).items())]
    return Result(result.path, compute_fingerprint([result.key, inputs])) if inputs else result


def _find_valid_records(directory: Path, results: Iterable[Result]) -> dict[Result, _Record]:
    """Return the record of each result whose outputs and inputs are unchanged."""
    results_by_key, records = {result.path.stem: result for result in results}, {}
    for record in reversed([*read_records(directory / _JOURNAL_NAME)]):
        if (result := results_by_key.get(record["key"])) and result not in records:
            outputs = {str(directory / name): state for name, state in record["outputs"].items()}
            if result.path.exists() and is_unchanged(outputs | record["inputs"]):
                records[result] = record
    return records


def _remove_side_files(directory: Path, results: Iterable[Result]) -> None:
    """Delete the files that earlier runs of these steps wrote beside their results."""
    keys = {result.path.stem for result in results}
    for record in read_records(directory / _JOURNAL_NAME) if keys else ():
        for name in record["outputs"] if record["key"] in keys else ():
            if name == Path(name).name and not name.startswith(record["key"]):
                (directory / name).unlink(missing_ok=True)


def _run_step(
    result: Result, step: Callable, arguments: tuple, log_paths: list[str], track_inputs: bool
) -> None:
    """Write and journal `result`, which is a directory if its path has no suffix.

    asrbridge's own steps take every file as a `Source`, so they do not need `track_inputs`.
    """
    path, directory, start_time = result.path, result.path.parent, time.perf_counter()
    try:
        with stage_path(path) as temporary:
            with use_logs(log_paths), record_accesses() as accesses:
                if path.suffix:
                    store.save_value(step(*arguments), temporary)
                else:
                    temporary.mkdir()
                    step(temporary, *arguments)
            outputs = {
                str(path.name / Path(name).relative_to(temporary)): state
                for name, state in snapshot_files([temporary]).items()
            }
            written = {Path(access.path) for access in accesses if access.kind == "write"}
            side_files = (file for file in written if file.parent == directory and file.is_file())
            side_files = (file for file in side_files if not file.name.startswith("."))
            outputs |= {Path(name).name: s for name, s in snapshot_files(side_files).items()}
            excluded = [directory, get_cache_directory()]
            inputs = snapshot_accesses(accesses, excluded) if track_inputs else {}
            seconds = round(time.perf_counter() - start_time, 3)
            record = {"key": path.stem, "seconds": seconds, "outputs": outputs, "inputs": inputs}
            # Recorded before the rename, so that a concurrent run never sees an unrecorded result.
            is_stale = path.is_dir() and not _find_valid_records(directory, [result])
            append_record(directory / _JOURNAL_NAME, record)
            if is_stale:
                shutil.rmtree(path, ignore_errors=True)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY or not _find_valid_records(directory, [result]):
            raise  # Otherwise a concurrent run has just made the same directory.


@lru_cache(maxsize=8)  # The chunks of a long recording share its features.
def _load_result(result: Result) -> Any:
    report_access("exclude", result.path.parent)  # The key stands for the content.
    return store.load_value(result.path)
