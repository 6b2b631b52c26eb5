"""Run tasks on a thread pool. Kernels release the GIL, so threads are enough."""

import contextlib
import contextvars
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
import threadpoolctl

Task = TypeVar("Task")
Result = TypeVar("Result")

_WORKER = "fractile"
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # an entry for each caller inside `serial_blas`


@dataclass
class _Deadline:
    time: float


_NEVER = _Deadline(math.inf)
_deadline = contextvars.ContextVar("deadline", default=_NEVER)


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order.

    On an error or Ctrl-C, tasks that have not started are dropped, and the rest are out of time.
    """
    n_threads = count_threads(n_jobs) if len(tasks) > 1 else 1
    # A worker that waited for its own pool could wait for ever.
    if n_threads == 1 or threading.current_thread().name.startswith(_WORKER):
        return map(work, tasks)
    return _run_on(_pool(n_threads, os.getpid()), work, tasks)


def _run_on(
    pool: ThreadPoolExecutor, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    deadline = _Deadline(_deadline.get().time)

    def run(task: Task) -> Result:
        _deadline.set(deadline)
        return work(task)

    try:
        yield from pool.map(run, tasks)
    finally:
        deadline.time = -math.inf


def is_out_of_time() -> bool:
    """For a long loop to poll: whether its time limit has passed or its caller has given up."""
    return time.monotonic() > _deadline.get().time


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    token = _deadline.set(_Deadline(min(_deadline.get().time, time.monotonic() + seconds)))
    try:
        yield
    finally:
        _deadline.reset(token)


@functools.cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, since new threads take milliseconds to spread over the cores; a fork gets its own."""
    return ThreadPoolExecutor(n_threads, _WORKER)


def for_row_blocks(
    work: Callable[[slice], object], n_rows: int, block_size: int, n_jobs: int | None
) -> None:
    """Call `work` on consecutive slices of rows. It must write its own slice of the output."""
    for _ in run_tasks(work, row_blocks(n_rows, block_size), n_jobs):
        pass


def row_blocks(n_rows: int, block_size: int) -> list[slice]:
    return [slice(start, min(start + block_size, n_rows)) for start in range(0, n_rows, block_size)]


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on its caller's thread, where its own pool would spin on the cores of ours.

    The setting belongs to the process, so the last thread to leave puts it back.
    """
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def count_threads(n_jobs: int | None) -> int:
    """`None` and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None:
        return _usable_cores()
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


@functools.cache
def _usable_cores() -> int:
    # Unlike os.cpu_count, this respects CPU affinity and a container's quota.
    return int(joblib.cpu_count())
