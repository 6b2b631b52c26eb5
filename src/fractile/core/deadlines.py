"""Let long loops stop early: when their time is up, or when their caller has given up."""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class Deadline:
    time: float
    outer: "Deadline | None"

    def seconds_left(self) -> float:
        own = self.time - time.monotonic()
        return min(own, self.outer.seconds_left()) if self.outer else own


_NEVER = Deadline(math.inf, None)
current = contextvars.ContextVar("deadline", default=_NEVER)


def seconds_left() -> float:
    return current.get().seconds_left()


def is_out_of_time() -> bool:
    return seconds_left() < 0


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    token = current.set(Deadline(time.monotonic() + seconds, current.get()))
    try:
        yield
    finally:
        current.reset(token)
