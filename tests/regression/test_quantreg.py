import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fractile as fr
from tests.solver.oracle import input_b, summed_loss

B = pd.DataFrame(dict(zip("xy", input_b(), strict=True)))
RICH = (
    "np.log(price) ~ bs(age, df=4) + poly(`living area`, 2) + scale(basement_area) "
    "+ cr(lot_area, df=3, constraints='center') + C(old, contr.sum) * I(garage_area / 100) + town"
)


@pytest.fixture(scope="module")
def homes(ames):
    X, y = ames
    town = X.neighborhood.where(X.neighborhood.isin(["NAmes", "OldTown"]), "Other")
    return X.assign(price=y, town=town, old=X.age > 40).rename(
        columns={"living_area": "living area"}
    )


@pytest.fixture(scope="module")
def rich(homes):
    return fr.quantreg(RICH, homes, [0.05, 0.5, 0.95])


def test_new_rows_get_the_training_encoding(rich, homes):
    everything = rich.predict(homes)
    few = homes[homes.town == "OldTown"][:3].drop(columns="price")
    pd.testing.assert_frame_equal(rich.predict(few), everything.loc[few.index])
    medians = everything.estimate[everything["quantile"] == 0.5]
    assert medians.isna().sum() == rich.n_dropped == 2
    loss = summed_loss((np.log(homes.price) - medians).dropna(), 0.5)
    assert loss == pytest.approx(rich.certificate.loss[1], rel=1e-3)
    with pytest.raises(ValueError, match="Atlantis"):
        rich.predict(few.assign(town="Atlantis"))
    with pytest.raises(ValueError, match="no column 'age'"):
        rich.predict(few.drop(columns="age"))


def test_prediction_intervals_are_not_confidence_bands(rich, homes):
    homes = homes.dropna()
    fitted = rich.predict(homes)
    assert_allclose(rich.predict_interval(homes), fitted.estimate.to_numpy().reshape(-1, 3)[:, ::2])
    found = fr.evaluate(rich, homes, np.log(homes.price), coverage=0.8).coverage
    assert found.observed == pytest.approx(0.8, abs=0.01)
    assert found.width > 4 * (fitted.conf_high - fitted.conf_low).median()


def test_saves_and_loads_without_its_rows(rich, homes, tmp_path):
    fr.save(rich, tmp_path / "fit")
    loaded, few = fr.load(tmp_path / "fit"), homes[:5]
    assert str(loaded.summary()) == str(rich.summary())
    pd.testing.assert_frame_equal(loaded.predict(few), rich.predict(few))
    assert_array_equal(loaded.predict_interval(few, 0.7), rich.predict_interval(few, 0.7))
    assert loaded.equal_slopes_test() == rich.equal_slopes_test()
    with pytest.raises(ValueError, match="needs the rows"):
        loaded.fluctuation_test(quantile=0.5)


def test_own_functions_work_but_are_not_saved(tmp_path):
    def halve(values):
        return values / 2

    fit = fr.quantreg("y ~ halve(x)", B)
    assert fit.predict({"x": [9]}).estimate[0] == pytest.approx(416 / 9 + 43 / 2)
    with pytest.raises(TypeError, match=r"cannot hold the term 'halve\(x\)'"):
        fr.save(fit, tmp_path / "fit")


@pytest.mark.parametrize(
    "term", ["print(x)", "np.load(x)", "{x.to_csv('out')}", "{[x for x in x]}"]
)
def test_a_file_whose_formula_holds_code_is_refused(term, tmp_path):
    fr.save(fr.quantreg("y ~ x", B), tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        manifest["model"]["state"]["formula"]["right"] = term
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    with pytest.raises(fr.ModelFileError, match="formula"):
        fr.load(tmp_path / "new")


def test_missing_rows_are_counted_and_clusters_stay_aligned():
    gappy = B.assign(y=B.y.where(B.x != 5)).set_axis([0] * 41)
    fit = fr.quantreg("y ~ x", gappy, cluster=gappy.x // 5)
    assert "Observations: 40 (1 dropped for missing values)" in str(fit.summary())
    assert fit.certificate.loss == pytest.approx(524)
    clean = gappy.dropna()
    pd.testing.assert_frame_equal(
        fit.tidy(), fr.quantreg("y ~ x", clean, cluster=clean.x // 5).tidy()
    )


def test_a_collinear_term_is_marked_and_spares_the_rest():
    with pytest.warns(UserWarning, match=r"Not estimable.*'I\(2 \* x\)'"):
        fit = fr.quantreg("y ~ x + I(2 * x)", B)
    plain = fr.quantreg("y ~ x", B)
    pd.testing.assert_frame_equal(fit.tidy()[:2], plain.tidy())
    pd.testing.assert_frame_equal(fit.predict(B), plain.predict(B))
    assert fit.tidy().iloc[2, 2:].isna().all()
    assert "not estimable" in str(fit.summary())


@pytest.mark.parametrize("se", ["nid", "rank", "boot"])
def test_formulas_with_one_term(se):
    options = {"se": se, "n_boot": 20, "random_state": 0}
    weighted_median = np.quantile(B.y, 0.5, weights=B.x, method="inverted_cdf")
    for formula, estimate in ("y ~ 1", B.y.median()), ("I(y * x) ~ 0 + x", weighted_median):
        found = fr.quantreg(formula, B, **options).tidy().iloc[0]
        assert found.conf_low < found.estimate < found.conf_high
        assert found.estimate == pytest.approx(estimate)


def test_a_dot_leaves_out_weights_and_any_table_will_do():
    data = B.assign(w=1 + B.x % 3)
    expected = fr.quantreg("y ~ x", data, weights="w").tidy()
    pd.testing.assert_frame_equal(
        fr.quantreg("y ~ .", pl.from_pandas(data), weights="w").tidy(), expected
    )


def test_a_factor_with_many_levels():
    rng, firm = np.random.default_rng(0), np.arange(6060) % 60
    data = pd.DataFrame({"firm": firm.astype(str), "x": rng.normal(size=6060)})
    data["y"] = firm + data.x + rng.normal(size=6060)
    sparse, dense = (
        fr.quantreg("y ~ x + firm", data),
        fr.quantreg("y ~ x + C(firm)", data.assign(firm=firm)),
    )
    pd.testing.assert_frame_equal(sparse.predict(data), dense.predict(data.assign(firm=firm)))


def test_names_stay_text_in_the_notebook():
    page = fr.quantreg(
        "y ~ x + g", B.assign(g=np.where(B.x % 2, "<b>", "</td>")), se="ker"
    )._repr_html_()
    assert "g[T.&lt;b&gt;]" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column 'xx'"),
        ("y ~ x +", {}, "Cannot apply the formula"),
        ("x + y", {}, "has the form"),
        ("C(y) ~ x", {}, "one column of numbers"),
        ("y ~ log(x - 1)", {}, r"'log\(x - 1\)' is infinite"),
        ("y ~ x", {"quantiles": 50}, "got 50"),
        ("y ~ x", {"se": "robust"}, "se must be one of"),
        ("y ~ x", {"se": "iid", "cluster": "x"}, "assumes independent rows"),
        ("y ~ x", {"weights": -B.x}, "cannot be negative"),
        ("y ~ x", {"weights": [1, 2]}, "each of the 41 rows"),
        ("y ~ x", {"weights": B.x / 2, "weight_type": "frequency"}, "whole numbers"),
    ],
)
def test_bad_arguments_are_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.quantreg(formula, B, **options)


def test_narrow_integers_dates_and_objects_are_numbers():
    expected = fr.quantreg("y ~ x + I(x**2)", B).certificate.loss
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(B.x, "D")
    for x in (B.x.astype("int8"), B.x.astype(object), days):
        fit = fr.quantreg("y ~ x + I(x**2)", B.assign(x=x))
        assert fit.certificate.loss == pytest.approx(expected)


def test_a_factors_labels(tmp_path):
    data = B.assign(band=pd.cut(B.x, [-9, 0, 20, 50]), k=B.x % 2)
    fr.save(fr.quantreg("y ~ band + C(k)", data, se="ker"), tmp_path / "fit")
    fit = fr.load(tmp_path / "fit")
    assert fit.formula.terms == ("Intercept", "band[T.(20, 50]]", "C(k)[T.1]")
    assert fit.predict(data).estimate.nunique() == 4
    with pytest.raises(ValueError, match="outside of the nominated levels"):
        fit.predict({"band": 50, "k": 1})


def test_rows_that_cannot_be_predicted_get_nan():
    data = B.assign(g=np.where(B.x > 30, "a", "b"))
    with pytest.warns(UserWarning, match="Not estimable"):
        fit = fr.quantreg("y ~ g * I(x > 15)", data, se="ker")
    new = {"g": ["a", "a", "b"], "x": [35, 5, None]}
    assert fit.predict(new).estimate.isna().tolist() == [False, True, True]
    assert fit.predict({"g": "a", "x": None}).estimate.isna().all()


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x^2)", r"with \*\*"),
        ("lag(x)", "other rows"),
        ("factor(x)", r"C\(\)"),
        ("scale", "no column"),
    ],
)
def test_terms_that_would_mislead_are_refused(term, message):
    with pytest.raises(ValueError, match=message):
        fr.quantreg(f"y ~ {term}", B)


def test_a_spline_column_that_is_half_zero_keeps_its_errors():
    x = np.random.default_rng(0).permutation(np.linspace(-0.999, 1, 301))
    data = {"y": np.cos(997 * x), "x": x, "bend": (x + 1e-4).clip(0) ** 3}
    assert fr.quantreg("y ~ x + bend", data).tidy().std_error.between(0.01, 2).all()
