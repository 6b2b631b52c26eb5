"""Fits on a cluster of two worker processes, each with one thread and 2 GB."""

import contextlib
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fractile as fr
from benchmarks.data import friedman
from benchmarks.runner import show
from fractile.core.levels import SCORING_LEVELS

FILE_ROWS = 500_000


@contextlib.contextmanager
def cluster():
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def as_table(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def write_linear(folder, n_rows):
    slopes = np.random.default_rng(0).normal(size=20)
    for k in range(n_rows // FILE_ROWS):
        rng = np.random.default_rng([1, k])
        X = rng.normal(size=(FILE_ROWS, 20))
        y = X @ slopes + (1 + np.abs(X[:, 0]) / 2) * rng.standard_t(3, FILE_ROWS)
        as_table(X, y).to_parquet(Path(folder, f"{k:03}.parquet"))


@contextlib.contextmanager
def traffic():
    """The passes over the table, and the bytes of their results."""
    from fractile.distributed import partitions

    tally, compute = {"passes": 0, "bytes": 0}, partitions.compute

    def counted(*arguments):
        tally["passes"] += 1
        for result in compute(*arguments):
            buffers = []
            tally["bytes"] += len(pickle.dumps(result, 5, buffer_callback=buffers.append))
            tally["bytes"] += sum(buffer.raw().nbytes for buffer in buffers)
            yield result

    partitions.compute = counted
    yield tally
    partitions.compute = compute


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def linear_scaling(options):
    import dask.dataframe as dd

    rows = []
    for n_rows in 500_000, 5_000_000, 50_000_000:
        with tempfile.TemporaryDirectory() as folder, cluster() as client:
            write_linear(folder, n_rows)
            frame = dd.read_parquet(folder)
            fr.distributed.fit(
                fr.LinearQuantileRegressor(0.5), frame.partitions[:2], "y"
            )  # a warm-up
            # Two different questions, or Dask would answer the second from memory.
            scan = min(timed(total.compute)[1] for total in (frame.sum(), frame.sum(min_count=1)))
            for levels in [0.9], [0.1, 0.5, 0.9]:
                workers = set(client.nthreads())
                with traffic() as tally:
                    seconds = timed(
                        lambda levels=levels, frame=frame: fr.distributed.fit(
                            fr.LinearQuantileRegressor(levels), frame, "y"
                        )
                    )[1]
                assert workers == set(client.nthreads()), "a worker ran out of memory"
                times = f"{scan:.1f}", f"{seconds:.1f}", f"{seconds / scan:.1f}x"
                rows.append(
                    [
                        f"{n_rows:,}",
                        len(levels),
                        *times,
                        f"1 + {tally['passes'] - 1}",
                        f"{tally['bytes'] / 1e6:.0f}",
                    ]
                )
    header = ["Rows", "Levels", "Scan, s", "Fit, s", "Scans", "Passes", "MB to the client"]
    show("Linear fits of 20 columns from Parquet; a scan sums every column", header, rows)


def trees(options):
    X, y = friedman(1_100_000)
    table, test, rows = as_table(X, y)[:1_000_000].sort_values("y"), as_table(X, y)[1_000_000:], []
    with tempfile.TemporaryDirectory() as folder:
        for k in range(10):
            table[100_000 * k : 100_000 * (k + 1)].to_parquet(Path(folder, f"{k}.parquet"))
        for model in (
            fr.ForestQuantileRegressor(random_state=0),
            fr.BoostedQuantileRegressor(random_state=0),
        ):
            with cluster():
                spread = timed(lambda model=model: fr.distributed.fit(model, folder, "y"))
            whole = timed(lambda model=model: model.fit(table.drop(columns="y"), table.y))
            for place, (fitted, seconds) in {"cluster": spread, "memory": whole}.items():
                quantiles = fitted.predict_quantiles(test, SCORING_LEVELS)
                loss, covered = (
                    fr.metrics.pinball(test.y, quantiles, SCORING_LEVELS),
                    fr.metrics.coverage(test.y, quantiles[:, [0, -1]]),
                )
                size = len(pickle.dumps(fitted)) / 1e6
                rows.append(
                    [
                        type(model).__name__,
                        place,
                        f"{seconds:.0f}",
                        f"{loss:.4f}",
                        f"{covered:.1%}",
                        f"{size:.0f}",
                    ]
                )
    show(
        "friedman(1,000,000), sorted by y",
        ["Model", "Fitted in", "Seconds", "Pinball", "90% covers", "MB"],
        rows,
    )


SUITES = {"distributed-linear": linear_scaling, "distributed-trees": trees}
