"""A progress bar that appears only in a terminal, and only once the work has proved slow."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Step = TypeVar("Step")

_PATIENCE_SECONDS = 1.0


def show_progress(steps: Iterable[Step], total: int | None, description: str) -> Iterator[Step]:
    remaining = iter(steps)
    if not (sys.stderr and sys.stderr.isatty()):
        yield from remaining
        return

    deadline, n_done = time.monotonic() + _PATIENCE_SECONDS, 0
    for step in remaining:
        yield step
        n_done += 1
        if time.monotonic() > deadline:
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, completed=n_done)
        for step in remaining:
            yield step
            bar.advance(task)
