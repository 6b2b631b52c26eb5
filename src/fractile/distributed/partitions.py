"""A table in partitions, and passes over it.

Every task is a pure function of its partition and that partition's number, and results are added
in that order. So neither the number of workers nor the loss of one changes anything.
"""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet
from distributed import Client, get_client

from fractile.core.progress import show_progress
from fractile.core.schema import list_some, locate_columns
from fractile.core.threads import count_threads, serial_blas

Result = TypeVar("Result")


@contextlib.contextmanager
def connect(client: Client | str | None) -> Iterator[Client]:
    """The given client or address; else the current client; else a cluster in this process."""
    if client is None:
        with contextlib.suppress(ValueError):
            client = get_client()
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        # What we send is a model or its settings. Scattering those would lose them with a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        if client is None or client == "local":
            # Threads are enough, as kernels and readers release the GIL.
            local = {
                "n_workers": 1,
                "threads_per_worker": count_threads(None),
                "memory_limit": None,
                "dashboard_address": "127.0.0.1:0",
                "scheduler_kwargs": {"dashboard": False},
            }
            client = stack.enter_context(Client(processes=False, set_as_default=False, **local))
        elif isinstance(client, str):
            client = stack.enter_context(Client(client, set_as_default=False))
        yield client


def open_frame(data: Any) -> dd.DataFrame:
    if isinstance(data, str | os.PathLike):
        frame = dd.read_parquet(os.fspath(data))
        if len(frame.columns) == 0:
            raise ValueError(f"{data} holds no Parquet files.")
        if Path(data).is_dir():
            _check_alike(Path(data))
        return frame
    if not isinstance(data, dd.DataFrame):
        raise TypeError(
            f"Expected a Dask DataFrame or a folder of Parquet files, not a {type(data).__name__}. "
            "A table that is in memory needs no cluster: use the model's own methods."
        )
    return data if all(isinstance(name, str) for name in data.columns) else data.rename(columns=str)


def _check_alike(folder: Path) -> None:
    """Dask goes by the first file, and would pass over a column that only later ones have."""
    files = sorted(folder.rglob("*.parquet"))
    names = [set(pyarrow.parquet.read_schema(file).names) for file in files]
    for file, own in zip(files, names, strict=True):
        if odd := sorted(own ^ names[0]):
            raise ValueError(
                f"Only one of {files[0]} and {file} has {list_some(odd)}. Add it to all."
            )


def select(frame: dd.DataFrame, names: Sequence[str | None]) -> dd.DataFrame:
    wanted = list(dict.fromkeys(name for name in names if name is not None))
    positions = locate_columns(wanted, list(frame.columns))
    # Selecting copies each partition twice, even if it leaves nothing out.
    return frame if len(positions) == len(frame.columns) else frame[list(frame.columns[positions])]


def lazily(frame: dd.DataFrame, work: Callable[..., Any], *shared: Any) -> list[Any]:
    """`work(partition, its number, *shared)` for each partition, as Dask's delayed values."""
    once = [dask.delayed(value, traverse=False) for value in (work, *shared)]
    return [dask.delayed(_run)(part, k, *once) for k, part in enumerate(frame.to_delayed())]


def compute(client: Client, tasks: list[Any], description: str) -> Iterator[Any]:
    """The results in order, each fetched only when it is wanted."""
    futures = client.compute(tasks)[::-1]
    for _ in show_progress(range(len(futures)), len(futures), description):
        yield futures.pop().result()


def scan(
    client: Client,
    frame: dd.DataFrame,
    work: Callable[[pd.DataFrame, int], Result],
    description: str,
) -> Iterator[Result]:
    return compute(client, lazily(frame, work), description)


def lottery(seed: int, partition: int, n_rows: int) -> np.ndarray[Any, np.dtype[np.float64]]:
    """A number between 0 and 1 for each row, the same in every pass. Low ones make a sample."""
    return np.random.default_rng([seed, partition]).random(n_rows)


def _run(part: pd.DataFrame, number: int, work: Callable[..., Any], *shared: Any) -> Any:
    with serial_blas():
        return work(part, number, *shared)
