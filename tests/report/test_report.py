import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import fractile as fr
from fractile.timeseries import QuantileForecaster
from tests.helpers import forest, noisy_line

HOSTILE = "<script>x</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(html)
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_good_model_passes_on_a_self_contained_page(tmp_path):
    X, y = noisy_line(6000)
    model = fr.LeastSquaresQuantileRegressor().fit(X[:3000], y[:3000])
    html = fr.evaluate(model, X[3000:], y[3000:]).to_html(
        tmp_path / "r.html", fr.evaluate(model, X[:3000], y[:3000])
    )
    page = Page(html)
    assert (tmp_path / "r.html").read_text(encoding="utf-8") == html
    for words in ("Does 90% mean 90%? Yes", "No group stands out", "Training against", "same x0"):
        assert words in page.text
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)


@pytest.mark.parametrize(
    ("n_rows", "scale", "verdict"),
    [
        (2000, 2, "No, the ranges are too narrow"),
        (2000, 0.5, "They cover more"),
        (12, 1, "Too few outcomes"),
    ],
)
def test_the_verdict_is_no_kinder_than_the_facts(n_rows, scale, verdict):
    model, (X, y) = fr.LeastSquaresQuantileRegressor().fit(*noisy_line(2000)), noisy_line(n_rows, 1)
    assert verdict in fr.evaluate(model, X, 3 * X[:, 0] + scale * (y - 3 * X[:, 0])).to_html()


def test_the_failing_group_is_found_and_its_name_stays_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {HOSTILE: rng.choice(["calm", f"{HOSTILE}$^", "東京"], 3000), "x": rng.random(3000)}
    )
    y = pd.Series(
        np.where(X[HOSTILE] == f"{HOSTILE}$^", 4, 1) * rng.normal(size=3000), name=HOSTILE
    )
    page = Page(fr.evaluate(fr.LeastSquaresQuantileRegressor().fit(X, y), X, y).to_html())
    assert f"Where {HOSTILE} is {HOSTILE}$^" in page.text
    assert "script" not in page.tags
    for address in page.addresses:
        svg = ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))
        assert not svg.findall(".//{*}script")


@pytest.mark.parametrize(
    "model",
    [fr.LinearQuantileRegressor([0.05, 0.5, 0.95]), fr.ConformalQuantileRegressor(forest(5))],
    ids=["fixed levels", "conformal"],
)
def test_awkward_tables_and_models_get_a_report(model):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=400), "flag": np.arange(400) % 2 == 0})
    y = np.arange(400) / 50 + 3 * X.flag + noisy_line(400)[1]
    X["gaps"] = X.day.dt.day.where(X.day.dt.day > 4)
    assert "same day" in fr.evaluate(model.fit(X, y), X, y).to_html()


def test_a_regression_and_a_backtest_have_theirs():
    engel = fr.datasets.load_engel()
    text = Page(fr.quantreg("foodexp ~ income", engel, [0.25, 0.75]).to_html()).text
    assert "1 of 1 clearly do" in text
    assert "differ between levels? Yes" in text
    assert "Not tested" in fr.quantreg("foodexp ~ 1", engel).to_html()
    assert (
        "90%? Yes"
        in Page(
            QuantileForecaster(horizon=2, random_state=0).backtest(noisy_line(2000)[1]).to_html()
        ).text
    )


def test_varying_effects_are_reported_as_curves():
    t, steady, growing, noise = np.random.default_rng(0).normal(size=(4, 2000))
    data = {"y": steady + t * growing + noise, "t": t, "steady": steady, "growing": growing}
    page = Page(fr.varying_quantreg("y ~ steady + growing", data, index="t").to_html())
    assert "vary with t? 1 of 3 clearly do 'growing'" in page.text
    assert len(page.addresses) == 3
