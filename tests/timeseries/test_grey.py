import numpy as np
import pytest
from numpy.testing import assert_allclose

from fractile.timeseries import QuantileGreyModel

GROWTH = 10 * 1.1 ** np.arange(12)


def test_steady_growth_is_fitted_exactly():
    model = QuantileGreyModel().fit(GROWTH)
    assert_allclose([*model.a_, *model.b_], [-0.0952381, 9.5238095], rtol=1e-6)
    totals = (10 - model.b_ / model.a_) * np.exp(-model.a_ * np.arange(11, 15))
    assert_allclose(model.forecast(3), np.diff(totals))


@pytest.mark.parametrize(("position", "a"), [(11, -0.0952381), (5, -0.08573)])
def test_an_outlier_moves_the_median_fit_little(position, a):
    with pytest.warns(UserWarning, match="jumps at position"):
        model = QuantileGreyModel().fit(GROWTH * (1 + (np.arange(12) == position)))
    assert model.a_[0] == pytest.approx(a, abs=1e-5)


def test_levels_keep_their_order_and_a_flat_series_stays_flat():
    curves = (
        QuantileGreyModel([0.9, 0.1, 0.5]).fit([2.874, 3.278, 3.337, 3.390, 3.679]).forecast(20)
    )
    assert (np.diff(curves[:, [1, 2, 0]]) >= 0).all()
    assert_allclose(QuantileGreyModel().fit([7] * 5).forecast(2), 7)
    with pytest.raises(ValueError, match="all positive"):
        QuantileGreyModel().fit([1, 2, 0, 3])
