import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest, chi2_contingency

import fractile as fr
from tests.helpers import forest, noisy_line


@pytest.fixture(scope="module")
def held_out(ames):
    return ames[0][1::2], ames[1][1::2].to_numpy()


def test_every_figure_equals_a_plain_calculation(ames_forest, held_out):
    X, y = held_out
    found = fr.evaluate(ames_forest, X, y, coverage=0.8, by="neighborhood")
    lower, median, upper = ames_forest.predict_quantiles(X, [0.1, 0.5, 0.9]).T
    inside = (lower <= y) & (y <= upper)
    wilson = binomtest(inside.sum(), len(y)).proportion_ci(method="wilson")
    expected = [len(y), len(y), inside.mean(), *wilson, np.mean(y < lower), np.mean(y > upper)]
    expected += [np.mean(upper - lower), np.mean((upper - lower) / median)]
    assert_allclose(list(found.to_dict()["coverage"].values()), expected)
    errors = abs(y - median)
    expected = [errors.mean(), np.sqrt(np.mean(errors**2)), np.mean(errors / y)]
    assert_allclose([found.mae, found.rmse, found.mape], expected)
    assert found.calibration[0.8] == pytest.approx(inside.mean())
    assert found.d2 == pytest.approx(ames_forest.score(X, y))

    by_town = found.by_column["neighborhood"]
    rates = pd.Series(inside).groupby(X.neighborhood.to_numpy()).mean().to_dict()
    assert {town: group.observed for town, group in by_town.groups.items()} == pytest.approx(rates)
    for breakdown, groups in (by_town, X.neighborhood), (found.by_prediction, pd.qcut(median, 5)):
        test = chi2_contingency(pd.crosstab(np.asarray(groups), inside))
        assert_allclose([breakdown.chi_square, breakdown.p_value], [test.statistic, test.pvalue])
        assert breakdown.degrees_of_freedom == test.dof


def test_groups_come_from_any_kind_of_column(ames_forest, held_out):
    X, y = held_out
    X = X.assign(day=pd.date_range("2020-01-01", periods=len(X)), big=X.living_area > 2000)
    X["frontage"] = X.lot_area.where(X.age > 0)
    by = ["day", "big", "overall_quality", "frontage"]
    found = fr.evaluate(ames_forest, X, y, by=by).by_column
    labels = {name: list(breakdown.groups) for name, breakdown in found.items()}
    assert labels["day"][0] == "2020-01-01 to 2020-10-19"
    assert labels["big"] == ["False", "True"]
    assert labels["overall_quality"] == list(map(str, range(1, 11)))
    assert found["frontage"].groups["(missing)"].n_rows == (X.age <= 0).sum()
    assert fr.evaluate(ames_forest, pl.from_pandas(X), y, by=by).by_column == found


def test_weight_zero_deletes_the_row(ames_forest, held_out):
    X, y = held_out
    new = (X.age < 30).to_numpy()
    weighted = fr.evaluate(ames_forest, X, y, by="age", sample_weight=5 * new)
    assert weighted == fr.evaluate(ames_forest, X[new], y[new], by="age")


def test_undefined_figures_are_none_and_the_rest_is_json():
    X, y = noisy_line(200)
    found = fr.evaluate(forest().fit(X, y - 2), X[:1], [0], by={"group": ["a\x1b[2J"]})
    assert found.mape is None
    assert "MAPE n/a" in str(found)
    assert "\x1b" not in str(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["coverage"]["n_rows"] == 1


def test_bad_arguments_are_named(ames_forest, held_out):
    X, y = held_out
    with pytest.raises(ValueError, match="Did you mean 'neighborhood'"):
        fr.evaluate(ames_forest, X, y, by="neighbourhood")
    with pytest.raises(ValueError, match="9 values for 1,465 rows"):
        fr.evaluate(ames_forest, X, y[:9])
    with pytest.raises(TypeError, match="Expected a fractile model"):
        fr.evaluate("forest", X, y)
