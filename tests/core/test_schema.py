import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fractile.core.columns import Table
from fractile.core.schema import learn_schema

NAN = np.nan


def encode(training, new=None):
    return (
        learn_schema(Table(training))
        .encode(Table(training if new is None else new), "Model", 1)
        .matrix
    )


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([1, None, 3], dtype="Int64"), [1, NAN, 3]),
        (pd.array([1.5, None], dtype="float64[pyarrow]"), [1.5, NAN]),
        (pd.array([True, None, False], dtype="boolean"), [1, NAN, 0]),
        ([True, None, False], [1, NAN, 0]),
        ([decimal.Decimal("1.5"), None], [1.5, NAN]),
        ([None, None], [NAN, NAN]),
        (["b", None, "a", "b"], [0, NAN, 1, 0]),
        (pd.Categorical([7, 5, 7]), [0, 1, 0]),
        (pd.to_datetime(["1970-01-02", None]), [86400, NAN]),
        (pd.to_datetime(["1970-01-02 01:00"]).tz_localize("Europe/Paris"), [86400]),
        (["1970-01-02", None], [86400, NAN]),
        (pd.to_timedelta([2, None], "min"), [120, NAN]),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_each_kind_of_column(column, expected, convert):
    frame = pd.DataFrame({"x": column})
    if convert is pl.from_pandas and isinstance(column, pd.Categorical):
        frame = frame.astype(str).astype("category")
    assert_array_equal(encode(convert(frame))[:, 0], expected)


def test_integer_labels_match_after_a_gap_makes_them_floats():
    training = pd.DataFrame({"zip": pd.Categorical([10, 10, 20])})
    new = pd.DataFrame({"zip": [20, None, 30]})
    assert_array_equal(encode(training, new)[:, 0], [1, NAN, NAN])


def test_dates_may_come_back_as_iso_text_but_not_as_numbers():
    training = pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])})
    assert encode(training, pd.DataFrame({"day": ["1970-01-02"]})) == 86400
    with pytest.raises(ValueError, match="'day' must hold dates"):
        encode(training, pd.DataFrame({"day": [2020]}))


@pytest.mark.parametrize("convert", [list, np.array])
def test_numbers_beside_text_in_an_array_stay_numbers(convert):
    assert_array_equal(encode(convert([[1.5, "a"], [2.5, "b"]])), [[1.5, 0], [2.5, 1]])


def test_a_masked_value_is_a_gap():
    assert_array_equal(encode(np.ma.masked_equal([[1], [-999]], -999)), [[1], [NAN]])


def test_numbers_as_text_do_not_become_categories_silently():
    with pytest.warns(UserWarning, match="'x' is text that looks like numbers"):
        encode(pd.DataFrame({"x": [*map(str, np.arange(50) / 7), "?"]}))
    with pytest.raises(TypeError, match=r"'x' holds 2.5 and '\?'"):
        encode(pd.DataFrame({"x": [1.5, 2.5, "?"]}))


def test_repeated_names_and_lazy_tables_are_refused():
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        encode(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(TypeError, match="lazy"):
        encode(pl.LazyFrame({"a": [1]}))


def test_a_label_reads_the_same_whatever_rows_come_with_it():
    assert encode([["01"], ["02"], ["A3"]], [["02"]]) == 1


def test_periods_and_arrow_backed_columns():
    arrow = {"a": pa.array(["x", "y"]).dictionary_encode(), "b": pa.array([None, None])}
    frame = pa.table(arrow).to_pandas(types_mapper=pd.ArrowDtype)
    frame["c"] = pd.period_range("1970-01-01", periods=2, freq="D")
    assert_array_equal(encode(frame), [[0, NAN, 0], [1, NAN, 86400]])
    assert_array_equal(encode(frame, frame.assign(b="new")), encode(frame))


def test_a_change_of_type_is_not_silent():
    with pytest.raises(ValueError, match="'x' must hold durations"):
        encode(pd.DataFrame({"x": pd.to_timedelta([1], "D")}), pd.DataFrame({"x": [1]}))
    with pytest.warns(UserWarning, match="only new labels, such as '1'"):
        encode(pd.DataFrame({"x": ["01", "02"]}), pd.DataFrame({"x": [1, 2]}))
