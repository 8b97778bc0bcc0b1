"""A pool of worker processes in which a crash or a hang fails only one task."""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import Context
from dataclasses import dataclass

import loky
from loky.process_executor import TerminatedWorkerError

from asrbridge.core.errors import AsrBridgeError, EngineError
from asrbridge.core.forking import claim_fork
from asrbridge.core.garbage_collection import raise_collection_thresholds
from asrbridge.wrappers import watchdog

_ENVIRONMENT = {
    # One BLAS thread per process, so that floating-point sums do not depend on `jobs`.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # loky would treat a loaded model as a memory leak and restart the process.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}
_PR_SET_PDEATHSIG = 1
_CRASH_MESSAGE = "died twice: the engine crashed, or memory ran out"


class _Worker:
    """One process in its own executor, since an executor fails all tasks when a process dies."""

    def __init__(self) -> None:
        if claim_fork():
            context, initializer = multiprocessing.get_context("fork"), _initialize_forked_worker
        else:
            context, initializer = None, _initialize_worker
        self.pool = loky.ProcessPoolExecutor(
            1, context=context, initializer=initializer, env=_ENVIRONMENT
        )
        self.pid: Future[int] = self.pool.submit(os.getpid)

    def submit_task(self, task: Callable[[], None]) -> Future:
        try:
            return self.pool.submit(_run_in_empty_context, task)
        except TerminatedWorkerError as error:  # It died while it was idle.
            (failed_future := Future[None]()).set_exception(error)
            return failed_future


@dataclass(slots=True)
class _Attempt[Key]:
    key: Key
    worker: _Worker
    hang_detector: watchdog.Watchdog
    kill_reason: str | None = None

    def poll_watchdog(self) -> None:
        pid = self.worker.pid
        if not self.kill_reason and pid.done() and not pid.exception():
            self.kill_reason = self.hang_detector.poll(pid.result())


class WorkerPool:
    """Up to `jobs` processes, started lazily and reused so that loaded models stay cached."""

    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = jobs or loky.cpu_count()
        self._workers: list[_Worker] = []
        self._next_poll_time = time.monotonic() + watchdog.get_poll_interval()

    def run_tasks[Key](
        self, tasks: Mapping[Key, Callable[[], None]], *, bounded: bool = False
    ) -> Iterator[tuple[Key, Exception | None]]:
        """Start `tasks` in order, and yield each key with its error or None on completion.

        A task whose process dies is retried once. For `bounded`, see `watchdog.Watchdog`.
        """
        if tasks and not self._workers:  # Not lazily: a progress bar's thread prevents a fork.
            self._start_worker()
        return self._schedule_tasks(tasks, bounded)

    def _schedule_tasks[Key](
        self, tasks: Mapping[Key, Callable[[], None]], bounded: bool
    ) -> Iterator[tuple[Key, Exception | None]]:
        pending, idle, retried = deque(tasks), self._workers[::-1], set()
        running: dict[Future, _Attempt[Key]] = {}
        while pending or running:
            while pending and len(running) < self._jobs:
                key, worker = pending.popleft(), idle.pop() if idle else self._start_worker()
                hang_detector = watchdog.Watchdog(bounded=bounded)
                running[worker.submit_task(tasks[key])] = _Attempt(key, worker, hang_detector)
            for future in self._wait_for_tasks(running):
                attempt = running.pop(future)
                key, error = attempt.key, future.exception()
                if isinstance(error, TerminatedWorkerError):
                    self._stop_worker(attempt.worker)
                    if key in retried or attempt.kill_reason:
                        yield (
                            key,
                            EngineError(
                                f"its worker process {attempt.kill_reason or _CRASH_MESSAGE}"
                            ),
                        )
                    else:
                        retried.add(key)
                        pending.appendleft(key)
                elif error is None or isinstance(error, AsrBridgeError):
                    idle.append(attempt.worker)
                    yield key, error
                elif isinstance(error, MemoryError):
                    self._stop_worker(attempt.worker)
                    yield key, EngineError("its worker process ran out of memory")
                else:
                    raise error

    def close(self, *, kill: bool = False) -> None:
        while self._workers:
            self._workers.pop().pool.shutdown(kill_workers=kill)

    def _wait_for_tasks(self, running: Mapping[Future, _Attempt]) -> set[Future]:
        """Wait until a task completes or the next watchdog poll is due."""
        if time.monotonic() >= self._next_poll_time:
            for attempt in running.values():
                attempt.poll_watchdog()
            self._next_poll_time = time.monotonic() + watchdog.get_poll_interval()
        return wait(running, self._next_poll_time - time.monotonic(), FIRST_COMPLETED).done

    def _start_worker(self) -> _Worker:
        self._workers.append(_Worker())
        return self._workers[-1]

    def _stop_worker(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.pool.shutdown()


def _run_in_empty_context(task: Callable[[], None]) -> None:
    Context().run(task)  # A forked worker inherits the main process's context variables.


def _initialize_forked_worker() -> None:
    """Drop the inherited state that a spawned worker lacks, and apply `_ENVIRONMENT`."""
    os.environ.update(_ENVIRONMENT)
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    logger = logging.getLogger("asrbridge")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)
    # Run this process's finalizers at exit, but not those that delete the main process's files.
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]
    _initialize_worker()


def _initialize_worker() -> None:
    raise_collection_thresholds()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process handles Ctrl-C.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Standard output is for results.
    if sys.platform == "linux":  # Do not outlive a main process that is killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
