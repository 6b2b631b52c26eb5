import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fractile as fr

DECILES = np.arange(1, 10) / 10


def with_gaps(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, n_rows)
    y, is_gap = 1 + x + (1 + x) * rng.normal(size=n_rows), rng.random(n_rows) < 0.1 + 0.3 * x
    return np.column_stack([x, np.where(is_gap, np.nan, y)]), y, is_gap


@parametrize_with_checks([fr.QuantileImputer(n_iter=1, random_state=0)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator", [None, fr.LinearQuantileRegressor()], ids=["forest", "linear"]
)
def test_draws_match_the_deleted_values(estimator):
    X, y, is_gap = with_gaps(20_000)
    filled = fr.QuantileImputer(estimator, random_state=0).fit_transform(X)
    assert_array_equal(filled[~is_gap], X[~is_gap])
    found, deleted = (
        [v.mean(), v.std(), *np.quantile(v, DECILES)] for v in (filled[is_gap, 1], y[is_gap])
    )
    assert_allclose(found, deleted, atol=0.2)


def test_pooled_intervals_cover_the_true_mean():
    covered = []
    for seed in range(200):
        copies = np.array(fr.QuantileImputer(random_state=seed).impute(with_gaps(300, seed)[0], 5))[
            ..., 1
        ]
        pooled = fr.pool(copies.mean(axis=1), copies.std(axis=1, ddof=1) / 300**0.5)
        covered.append(pooled.conf_low[0] < 2 < pooled.conf_high[0])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)  # two standard errors


def test_rubins_rules_by_hand():
    pooled = fr.pool([1, 2, 3], [1, 1, 1]).iloc[0]
    assert (pooled.estimate, pooled.std_error**2, pooled.df) == pytest.approx(
        (2, 7 / 3, 2 * (7 / 4) ** 2)
    )
    fit = fr.quantreg("foodexp ~ income", fr.datasets.load_engel())
    assert_frame_equal(fr.pool([fit, fit]).iloc[:, :5], fit.tidy().iloc[:, :5])
    with pytest.raises(ValueError, match="two or more imputations"):
        fr.pool([fit])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_every_kind_of_column_keeps_its_kind_and_its_relations(convert):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    whole = pd.DataFrame(
        {
            "town": np.array(["a", "b", "c"])[kind],
            "grade": pd.Categorical.from_codes(kind, ["z", "y", "x"]),
            "rooms": pd.array(2 * kind, "Int64"),
            "sold": pd.Timestamp("2024") + pd.to_timedelta(100 * kind, "D"),
            "flag": pd.array(kind == 1, "boolean"),
        }
    )
    X = convert(whole.mask(rng.random(whole.shape) < 0.15))
    filled = fr.QuantileImputer(random_state=0).fit_transform(X)
    assert type(filled) is type(X)
    if convert is pd.DataFrame:
        assert filled.dtypes.equals(X.dtypes)
    else:
        assert (
            filled.schema.equals(X.schema)
            if hasattr(X.schema, "equals")
            else filled.schema == X.schema
        )
        filled = filled.to_pandas()
    assert np.mean(filled.astype(object) == whole.astype(object)) > 0.98


def test_new_rows_may_have_new_gaps_and_new_labels():
    X = pd.DataFrame(
        {"a": np.arange(200.0), "b": 2 * np.arange(200.0), "town": ["x", "y"] * 100, "void": np.nan}
    )
    imputer = fr.QuantileImputer(random_state=0).fit(X)
    filled = imputer.transform(
        pd.DataFrame({"town": "new", "a": [50, 150], "b": None, "void": np.nan})
    )
    assert_allclose(filled.b, [100, 300], atol=30)
    assert list(filled.town) == ["new", "new"]
    assert filled.void.isna().all()


def test_rows_filled_one_by_one_get_different_levels():
    X, y, _ = with_gaps(1000)
    pipeline = make_pipeline(fr.QuantileImputer(random_state=0), LinearRegression()).fit(X, y)
    assert np.std([pipeline[0].transform([[1 + k / 1e6, np.nan]])[0, 1] for k in range(50)]) > 1


def test_whole_numbers_make_room_for_fractions():
    imputer = fr.QuantileImputer().fit(
        pd.DataFrame({"x": range(50), "z": np.linspace(0.1, 0.9, 50)})
    )
    new = pl.DataFrame({"x": [0, 25], "z": [1, None]})
    for table in (new, new.to_pandas().astype("Int64")):
        assert 0.1 <= imputer.transform(table)["z"][1] <= 0.9


def test_terms_are_pooled_by_name():
    estimates = [pd.Series({"a": 1, "b": 50}), pd.Series({"b": 50, "a": 1})]
    pooled = fr.pool(estimates, pd.DataFrame({"b": [10, 10], "a": [0.1, 0.1]}))
    assert_allclose(pooled.set_index("term").loc["a", ["estimate", "std_error"]], [1, 0.1])
