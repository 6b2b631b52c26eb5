"""On a real cluster: two worker processes on loopback."""

import functools
import itertools
import os
import sys
import warnings

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal

import fractile as fr
from fractile import distributed
from fractile.cli.app import main
from tests.helpers import forest, noisy_line, saved_and_loaded

pytestmark = pytest.mark.xdist_group("cluster")
LEVELS = [0.1, 0.5, 0.97]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def sales(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    table["town"] = rng.choice(["north", "south", "east"], n_rows, p=[0.6, 0.39, 0.01])
    noise = (1 + np.abs(table.a)) * rng.standard_t(4, n_rows)
    table["y"] = 2 * table.a + np.sin(2 * table.b) + 9 * (table.town == "east") + noise
    return table.assign(c=table.c.mask(table.c > 2), w=rng.integers(0, 4, n_rows))


def awkwardly_cut(table):
    """Sorted by the target, uneven, one empty, and some without a category."""
    table, cuts = (
        table.sort_values("y"),
        (np.array([0, 0.01, 0.01, 0.6, 0.7, 1]) * len(table)).astype(int),
    )
    return dd.from_delayed(
        [dask.delayed(table[a:b]) for a, b in itertools.pairwise(cuts)], table[:0]
    )


def split(table):
    return table.drop(columns=["y", "w"]), table.y


@pytest.mark.parametrize("case", ["plain", "weighted", "tied", "rare", "redundant", "tiny"])
def test_the_linear_loss_equals_that_in_memory(client, case):
    table = sales(30 if case == "tiny" else 60_000)
    table = {
        "tied": table.assign(
            y=table.y.round().clip(0), a=table.a.round(), b=table.b.round(), c=table.c > 0
        ),
        "rare": table.assign(flag=(table.index % 20_000 == 7) * 1.0, y=table.y + 1e9),
        "redundant": table.assign(twice=2 * table.a),
    }.get(case, table)
    weight, model, (X, y) = (
        "w" if case == "weighted" else None,
        fr.LinearQuantileRegressor(LEVELS),
        split(table),
    )
    with warnings.catch_warnings(
        action="ignore" if case in ("tied", "redundant", "tiny") else "error"
    ):
        spread = distributed.fit(
            model, awkwardly_cut(table), "y", features=list(X), sample_weight=weight, client=client
        )
        model.fit(X, y, weight and table.w)
    assert_allclose(spread.certificate_.loss, model.certificate_.loss, rtol=1e-9)
    assert (spread.terms_, spread.redundant_) == (model.terms_, model.redundant_)
    if case in ("plain", "weighted"):
        assert_allclose(spread.predict_quantiles(X), model.predict_quantiles(X), atol=1e-2)


def test_a_formula_gives_the_same_fit_and_like_errors(client):
    table, formula = (
        sales(60_000).eval("unused = 1").eval("b = b.mask(b > 3)"),
        "y ~ a * town + I(b**2) + c.fillna(0) + C(w)",
    )
    fit = distributed.quantreg(formula, awkwardly_cut(table), [0.25, 0.5], client=client)
    expected = fr.quantreg(formula, table, [0.25, 0.5], se="ker")
    assert (fit.terms, fit.n_rows, fit.n_dropped) == (
        expected.terms,
        expected.n_rows,
        expected.n_dropped,
    )
    assert_allclose(fit.certificate.loss, expected.certificate.loss, rtol=1e-9)
    assert np.median(fit.tidy().std_error / expected.tidy().std_error) == pytest.approx(1, abs=0.07)


def test_errors_match_theory_and_a_folder_is_read_without_a_cluster(tmp_path):
    X, y = noisy_line(100_000)
    dd.from_pandas(pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y), 3).to_parquet(tmp_path)
    model = distributed.fit(fr.LinearQuantileRegressor(0.5), tmp_path, target="y")
    assert_allclose(model.std_errors_[1:], np.sqrt(np.pi / 2 * 12 / 100_000), rtol=0.08)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "model",
    [forest(30, min_samples_leaf=30), fr.BoostedQuantileRegressor(random_state=0)],
    ids=["forest", "boosted"],
)
def test_trees_score_as_in_memory(client, model, weight, tmp_path, monkeypatch):
    monkeypatch.setattr("fractile.distributed.boosted._SMALL_SHARD", 10_000)
    monkeypatch.setattr("fractile.distributed.forest._LARGEST_SHARD", 10_000)
    monkeypatch.setattr("fractile.distributed.forest._LARGEST_BAG", 6_000)
    table, new = sales(30_000), sales(20_000, 1)
    for rows in table, new:
        rows["w"] = np.where(rows.y > 2 * rows.a, 3, 1)
    (X, y), weights = split(table), weight and new.w
    spread = distributed.fit(
        model, awkwardly_cut(table), "y", features=list(X), sample_weight=weight, client=client
    )
    spread, whole = saved_and_loaded(spread, tmp_path), model.fit(X, y, weight and table.w)
    assert spread.score(new, new.y, weights) == pytest.approx(
        whole.score(new, new.y, weights), abs=0.02
    )
    assert fr.metrics.coverage(
        new.y, spread.predict_interval(new), sample_weight=weights
    ) == pytest.approx(0.9, abs=0.012)


def test_predictions_and_evaluation_equal_those_in_memory(client):
    table = sales(3000)
    model, frame = forest(20).fit(*split(sales(1000, 1))), awkwardly_cut(table)
    scored = client.compute(distributed.predict(model, frame)).result().loc[table.index]
    assert list(scored) == [*table, "q0.1", "q0.5", "q0.9", "lower", "upper"]
    assert_array_equal(
        scored.iloc[:, -5:], model.predict_quantiles(table, [0.1, 0.5, 0.9, 0.05, 0.95])
    )

    found = client.compute(
        distributed.evaluate(model, frame, "y", by=["town", "c"], sample_weight="w")
    ).result()
    expected = fr.evaluate(model, table, table.y, by=["town", "c"], sample_weight=table.w)
    assert str(found) == str(expected)
    assert found.hit_rates == pytest.approx(expected.hit_rates)
    with pytest.raises(ValueError, match="no column 'town'"):
        distributed.predict(model, frame.drop(columns="town"))


def test_joblib_sends_the_bootstrap_and_comparisons_to_the_cluster(client):
    engel, (X, y) = fr.datasets.load_engel(), noisy_line(200)

    def work():
        fit = fr.quantreg("foodexp ~ income", engel, se="boot", n_boot=40, random_state=0)
        model = fr.BootstrapQuantileRegressor(n_boot=8, random_state=0).fit(X, y)
        best = next(iter(fr.compare(["linear", "least-squares"], X, y, cv=2).standings.values()))
        return [*fit.tidy().std_error, *model.predict(X), best.pinball]

    with joblib.parallel_config(backend="dask", client=client), get_task_stream(client) as seen:
        found = work()
    assert_allclose(found, work())
    assert sum("run" in str(task["key"]) for task in seen.data) >= 2


def test_the_command_line(client, tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(
            sys, "argv", ["fractile", *line.split(), "--scheduler", client.scheduler.address]
        )
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    table = sales(5000).assign(row_id=np.arange(5000.0))
    dd.from_pandas(table, 3).to_parquet("sales", write_index=False)
    assert "an id" in run(
        "fit sales --target Y --ignore w --model linear --set quantiles=[.05,.5,.95] -o m"
    )
    assert run("predict m sales --quantiles 0.5 -o scored") == ""
    assert_allclose(pd.read_parquet("scored")["q0.5"], fr.load("m").predict(table))
    assert "already exists" in run("predict m sales --quantiles 0.5 -o scored")
    assert f"{fr.quantreg('y ~ a', table).estimates[0, 1]:.6g}" in run("regress sales y~a")
    assert "does not go with --scheduler" in run("regress sales y~a --cluster town")


def test_what_cannot_be_spread_is_refused(client):
    frame = dd.from_pandas(sales(50), 2)
    with pytest.raises(TypeError, match="Fit that on a sample"):
        distributed.fit(fr.NeuralQuantileRegressor(), frame, "y", client=client)
    with pytest.raises(ValueError, match="depends on other rows"):
        distributed.quantreg("y ~ I(a / np.ptp(a))", frame, client=client)
    with pytest.raises(ValueError, match="takes no penalty"):
        distributed.fit(fr.LinearQuantileRegressor(penalty=1), frame, "y", client=client)
    with pytest.raises(ValueError, match="target 'c' has NaN"):
        distributed.fit(
            fr.LinearQuantileRegressor(), dd.from_pandas(sales(500), 2), "c", client=client
        )


@pytest.mark.parametrize(
    ("model", "fatal_read"),
    [(fr.LinearQuantileRegressor(LEVELS), 4), (forest(20), 3)],
    ids=["linear", "forest"],
)
def test_losing_a_worker_changes_nothing(client, model, fatal_read, tmp_path):
    table, log = sales(20_000), tmp_path / "reads"

    def read(number, is_mortal):
        if number == 2 and is_mortal:
            with log.open("a") as file:
                file.write(".")
            if len(log.read_text()) == fatal_read:
                os._exit(1)  # of this test's own worker, which its nanny then replaces
        return table[number::4]

    def fit(is_mortal):
        frame = dd.from_map(functools.partial(read, is_mortal=is_mortal), range(4), meta=table[:0])
        return distributed.fit(model, frame, "y", client=client).predict_quantiles(table[:500])

    client.wait_for_workers(2)
    expected, before = fit(False), set(client.nthreads())
    assert_array_equal(fit(True), expected)
    assert before - set(client.nthreads())
