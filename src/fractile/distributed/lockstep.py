"""Let several searches, each written as if it were alone, share their passes over the data."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")
Ask = Callable[[Any], Any]


def in_lockstep(
    searches: Sequence[Callable[[Ask], Result]], answer_all: Callable[[list[Any]], list[Any]]
) -> list[Result]:
    """Run each `search(ask)` on a thread. When all wait or are done, answer them at once."""
    inbox: queue.SimpleQueue[tuple[Any, Future[Any]] | None] = queue.SimpleQueue()
    results: list[Future[Result]] = [Future() for _ in searches]

    def ask(question: Any) -> Any:
        inbox.put((question, reply := Future[Any]()))
        return reply.result()

    def run(search: Callable[[Ask], Result], result: Future[Result]) -> None:
        try:
            result.set_result(search(ask))
        except BaseException as error:
            result.set_exception(error)
        inbox.put(None)

    for pair in zip(searches, results, strict=True):
        threading.Thread(target=run, args=pair, daemon=True).start()
    n_running = len(searches)
    while waiting := list(filter(None, [inbox.get() for _ in range(n_running)])):
        try:
            answers = answer_all([question for question, _ in waiting])
        except BaseException:
            for _, reply in waiting:
                reply.cancel()
            raise
        for (_, reply), answer in zip(waiting, answers, strict=True):
            reply.set_result(answer)
        n_running = len(waiting)
    return [result.result() for result in results]
