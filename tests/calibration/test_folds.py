import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

from fractile.calibration.splitting import make_folds


def folds_of(cv, n_rows, groups=None):
    random = np.random.RandomState(0)
    return make_folds(cv, np.zeros(n_rows), np.ones(n_rows, bool), groups, random, 1)


@given(
    st.lists(st.integers(0, 30), min_size=2).filter(lambda g: len(set(g)) > 1), st.integers(2, 6)
)
def test_no_judge_has_trained_on_a_rows_group(groups, n_folds):
    groups = np.array(groups)
    splitters = [n_folds, GroupKFold(min(n_folds, len(set(groups))))]
    for folds in (folds_of(cv, len(groups), groups) for cv in splitters):
        assert len(folds.tested) == len(groups)
        for k, split in enumerate(folds.splits):
            is_judged = (folds.judge == k) | (folds.second_judge == k)
            assert_array_equal(np.isin(groups, groups[split.train]), ~is_judged)


def test_gather_keeps_the_rows_in_order():
    folds, rows = folds_of(4, 50), np.array([7, 3, 40, 41, 0])
    assert_array_equal(
        folds.gather(lambda k, test: 100 * k + test, rows), 100 * folds.judge[rows] + rows
    )


@pytest.mark.parametrize("cv", [TimeSeriesSplit(4), ShuffleSplit(1, random_state=0)], ids=repr)
def test_a_second_stage_never_trains_on_what_it_tests(cv):
    folds = folds_of(cv, 200)
    assert folds.needs_refit
    for train, test, _ in folds.among_tested().splits:
        assert len(train) > 0
        assert not np.isin(test, train).any()


def test_a_large_table_has_one_held_out_part():
    folds = folds_of("auto", 100_000)
    assert [(len(s.train), len(s.test)) for s in folds.splits] == [(80_000, 20_000)]
    assert not folds.needs_refit


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (5, [1, 2], "shape"),
        (5, [1] * 10, "only one group"),
        (5, [None] + [1, 2, 3] * 3, "gaps"),
        ([([0, 1], [1, 2])], None, "also trains on"),
        ([], None, "no split"),
        (1, None, "from 2"),
    ],
)
def test_bad_folds_are_named(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        folds_of(cv, 10, groups)
