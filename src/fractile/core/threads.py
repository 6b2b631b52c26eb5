"""Run tasks on a thread pool. Kernels release the GIL, so threads are enough."""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import threadpoolctl

from fractile.core import deadlines

Task = TypeVar("Task")
Result = TypeVar("Result")

_WORKER = "fractile"
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # an entry for each caller inside `serial_blas`


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order.

    On an error or Ctrl-C, tasks that have not started are dropped, and the rest are out of time.
    """
    n_threads = count_threads(n_jobs) if len(tasks) > 1 else 1
    # A worker that waited for its own pool could wait for ever.
    if n_threads == 1 or _is_worker():
        return map(work, tasks)
    return _run_on(_pool(n_threads, os.getpid()), work, tasks)


def _run_on(
    pool: ThreadPoolExecutor, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    deadline = deadlines.Deadline(math.inf, deadlines.current.get())

    def run(task: Task) -> Result:
        deadlines.current.set(deadline)
        return work(task)

    try:
        yield from pool.map(run, tasks)
    finally:
        deadline.time = -math.inf


def run_evenly(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """`run_tasks`, with an equal share of any time limit for each, so that they come out alike."""
    n_threads = 1 if _is_worker() else count_threads(n_jobs)
    seconds = deadlines.seconds_left() / max(math.ceil(len(tasks) / n_threads), 1)

    def run(task: Task) -> Result:
        with deadlines.time_limit(seconds):
            return work(task)

    return run_tasks(run, tasks, n_jobs)


def run_anywhere(
    work: Callable[[Task], Result], tasks: Sequence[Task], here: Callable[[], Iterator[Result]]
) -> Iterator[Result]:
    """On the workers of a joblib backend that the user turned on, as Dask's; else `here()`."""
    if _is_worker() or (n_workers := joblib.effective_n_jobs(None)) <= 1:
        return here()

    def run(batch: Sequence[Task]) -> list[Result]:
        with serial_blas():
            return [work(task) for task in batch]

    # Each batch carries a copy of the data.
    batches = [tasks[part] for part in row_blocks(len(tasks), -(-len(tasks) // (2 * n_workers)))]
    results = joblib.Parallel(return_as="generator")(map(joblib.delayed(run), batches))
    return itertools.chain.from_iterable(results)


def _is_worker() -> bool:
    return threading.current_thread().name.startswith(_WORKER)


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
