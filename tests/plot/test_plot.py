import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import fractile as fr
from fractile import plot
from fractile.timeseries import QuantileForecaster
from tests.helpers import Shifted, noisy_line

AWKWARD = r"_$\oops$ <b>"


class Truth:
    def predict_distribution(self, X):
        return Shifted(3 * np.asarray(X)[:, 0])


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def perfect():
    X, y = noisy_line(20_000)
    return fr.evaluate(Truth(), X, pd.Series(y, name=AWKWARD))


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


@pytest.mark.parametrize("draw", [plot.calibration, plot.hit_rates])
def test_true_quantiles_follow_the_diagonal(draw, perfect, ax):
    asked, observed = draw(perfect, ax).containers[0][0].get_xydata().T
    assert_allclose(observed, asked, atol=0.01)


def test_true_quantiles_are_flat_by_group_and_by_level(perfect, ax):
    assert_allclose(
        plot.coverage_by_group(perfect, ax=ax).containers[0][0].get_xydata()[:, 0], 0.9, atol=0.015
    )
    assert_allclose(plot.outcome_levels(perfect, ax).patches[0].get_data().values, 1, atol=0.12)


def test_widths_are_the_true_ones(ax):
    X, y = noisy_line(100)
    bars = plot.width_by_group(fr.evaluate(Truth(), X - 0.5, y), ax=ax).patches
    assert_allclose([bar.get_width() for bar in bars], [2 * stats.norm.ppf(0.95)] * 5)


@pytest.mark.parametrize("draw", [plot.ordered_intervals, plot.sample_intervals, plot.residuals])
def test_a_bounded_sample_is_drawn_and_names_stay_text(draw, perfect, ax):
    inside, outside = (len(points.get_offsets()) for points in draw(perfect, ax=ax).collections[1:])
    assert inside + outside <= 1500
    assert inside / (inside + outside) == pytest.approx(0.9, abs=0.09)
    assert "oops" in ax.get_xlabel() + ax.get_ylabel()
    ax.figure.savefig(io.BytesIO())  # which a formula would fail


def test_curves_are_the_models(ax):
    X, y = noisy_line(5000)
    plot.quantile_curves(Truth(), X, y, truth=lambda x, level: 3 * x + stats.norm.ppf(level), ax=ax)
    assert_allclose(line(ax, "Quantile 0.1").get_xydata(), line(ax, "Truth").get_xydata())
    assert_allclose(np.polyfit(*line(ax, "Least squares").get_xydata().T, 1), [3, 0], atol=0.1)


def test_a_category_and_its_effects_are_labelled(ames, ames_forest):
    X, y = ames
    first, second, third = Figure().subplots(3)
    plot.quantile_curves(ames_forest, X, y, "neighborhood", ax=first)
    plot.partial_dependence(
        fr.partial_dependence(ames_forest, X, "neighborhood", max_rows=20), "price", second
    )
    plot.importance(fr.permutation_importance(ames_forest, X[1::9], y[1::9]), third)
    assert (first.get_xlabel().split()[0], first.get_ylabel()) == ("neighborhood", "price")
    assert "NAmes" in [label.get_text() for label in second.get_yticklabels()]
    assert third.get_yticklabels()[0].get_text() == "overall_quality"


def test_a_fit_is_shown_beside_least_squares_and_its_test():
    engel, (first, second) = fr.datasets.load_engel(), Figure().subplots(2)
    fit = fr.quantreg("foodexp ~ income", engel, [0.25, 0.5, 0.75])
    plot.coefficients(fit, ax=first)
    assert_allclose(line(first, "Estimate").get_ydata(), fit.coefficients.loc["income"])
    assert line(first, "Least squares").get_ydata()[0] == pytest.approx(0.4851784)

    plot.fluctuation(fit, quantile=0.5, ax=second)
    assert max(second.lines[0].get_ydata()) == fit.fluctuation_test(quantile=0.5).statistic
    assert second.lines[1].get_ydata()[0] == pytest.approx(1.478, abs=1e-3)


def test_distributions_and_losses_are_the_textbook_ones():
    first, second, third = Figure().subplots(3)
    assert (
        plot.distributions(Shifted([0, 1]), ax=first).collections[0].get_label()
        == "Largest gap, 0.38"
    )
    values, density = plot.distributions(Shifted([0]), density=True, ax=second).lines[0].get_data()
    assert_allclose(density, stats.norm.pdf(values), atol=1e-3)
    assert_allclose(plot.pinball_loss(0.8, third).lines[0].get_ydata(), [0.8, 0, 0.2])


def test_series_are_drawn_over_their_times():
    y = pd.Series(noisy_line(300)[1], pd.date_range("2024", periods=300), name="sales")
    model, (first, second, third, fourth) = (
        QuantileForecaster(horizon=3, random_state=0),
        Figure().subplots(4),
    )
    tested, ahead = model.backtest(y), model.fit(y).forecast()
    assert_allclose(line(plot.forecast(ahead, y, first), "Quantile 0.5").get_ydata(), ahead["q0.5"])
    assert plot.backtest(tested, 3, second).get_ylabel() == "sales"
    assert_allclose(
        plot.score_by_horizon(tested, "width", third).lines[0].get_ydata(),
        tested.by_horizon().width,
    )
    assert (
        len(plot.value_at_risk(y, np.zeros(300), fourth).collections[1].get_offsets())
        == (y < 0).sum()
    )


def test_special_plots_draw_what_the_models_predict(veteran, soybean):
    X, time, event = veteran
    forest = fr.survival.SurvivalForest(20, random_state=0).fit(X, time, event=event)
    line = plot.survival_curves(forest, X[:2], ax=Figure().add_subplot()).lines[1]
    assert_allclose(line.get_ydata(), forest.predict_survival(X[:2], line.get_xdata())[1])

    fit = fr.nonlinear_quantreg(
        "weight ~ logistic(Time)", soybean, groups="Plot", random="asymptote"
    )
    line = plot.cluster_curves(fit, soybean, "Time", Figure().add_subplot()).lines[-1]
    assert_allclose(line.get_ydata(), fit.predict({"Time": line.get_xdata()}).estimate)

    chart = fr.GrowthChart([0.1, 0.9]).fit(soybean.Time, soybean.weight)
    line = plot.growth_chart(chart, [20, 30], [1, 2], Figure().add_subplot()).lines[1]
    assert_allclose(line.get_ydata(), chart.predict_quantiles(line.get_xdata())[:, 1])
