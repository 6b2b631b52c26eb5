import io
import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fractile as fr
from fractile.core.estimator import TableModel
from fractile.names import MODELS
from tests.helpers import forest

FIT = "fit homes.csv --target price -o model --model forest --set n_estimators=50"


@pytest.fixture
def homes(run, ames):
    table = ames[0].assign(price=ames[1])[::5]
    table.to_csv("homes.csv", index=False)
    table.to_parquet("homes.parquet", index=False)
    assert run(FIT).error is None
    return table


def test_demo_fits_one_screen_and_shows_the_gain(run):
    lines = run("demo").out.splitlines()
    assert "Does 90% mean 90%?" in Path("fractile-demo.html").read_text(encoding="utf-8")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    raw, calibrated = (float(line[15:].split("%")[0]) for line in lines[4:6])
    assert raw > calibrated + 1.5
    assert calibrated == pytest.approx(90, abs=1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_commands_give_what_the_library_gives(run, homes, suffix):
    X, y = homes.drop(columns="price"), homes.price
    model = fr.TransformedQuantileRegressor(forest(), "log").fit(X, y)
    assert "neighborhood" in run(FIT.replace("csv", suffix) + " --transform log").out
    run(f"predict model homes.{suffix} --quantiles 0.5,0.25 --coverage 0.8 -o scored.{suffix}")
    scored = getattr(pd, f"read_{suffix}")(f"scored.{suffix}")
    assert list(scored) == [*homes, "q0.5", "q0.25", "lower", "upper"]
    assert_array_equal(scored.iloc[:, -4:], model.predict_quantiles(X, [0.5, 0.25, 0.1, 0.9]))

    printed = run(f"evaluate model homes.{suffix} --target price --by neighborhood --json").out
    expected = fr.evaluate(model, X, y, by="neighborhood").to_dict()
    assert json.loads(printed) == json.loads(json.dumps(expected))


def test_predict_keeps_many_rows_in_order_and_unchanged(run, homes):
    many = pd.concat([homes] * 400).assign(id=lambda rows: [f"{i:07}" for i in range(len(rows))])
    many.assign(note='a "b", c').to_csv("many.csv", index=False)
    printed = run("predict model many.csv --kind shortest").out
    original = Path("many.csv").read_text().splitlines()
    assert [line.rsplit(",", 5)[0] for line in printed.splitlines()] == original
    expected = fr.load("model").predict_interval(homes, kind="shortest")
    assert_array_equal(
        pd.read_csv(io.StringIO(printed))[-len(homes) :][["lower", "upper"]], expected
    )


def test_help_lists_every_model_and_each_one_fits(run, homes):
    names = [name for name, kind in MODELS.items() if issubclass(kind, TableModel)]
    assert ",".join(names) in "".join(run("fit --help").out.split())
    homes[["age", "living_area", "price"]][:99].to_csv("few.csv", index=False)
    for name in names:
        printed = run(f"fit few.csv --target price -o model --model {name}").out
        assert ("Held-out pinball" in printed) == (name == "auto")
        assert len(run("predict model few.csv").out.splitlines()) == 100


def test_compare_and_groups_give_what_the_library_gives(run, homes):
    X, y, groups = homes.drop(columns=["price", "neighborhood"]), homes.price, homes.neighborhood
    options = "homes.csv --target price --group neighborhood"
    printed = json.loads(run(f"compare {options} --models ridge,residual --folds 3 --json").out)
    expected = fr.compare(["ridge", "residual"], X, y, cv=3, groups=groups).standings["residual"]
    assert printed["standings"]["residual"]["pinball"] == pytest.approx(expected.pinball)

    run(f"fit {options} -o model")
    model = fr.BoostedQuantileRegressor(random_state=0).fit(X, y, groups=groups)
    assert_allclose(fr.load("model").predict(X), model.predict(X))
    assert "cannot hold out whole groups" in run(f"fit {options} -o model --model forest").error


def test_new_categories_are_counted(run, homes):
    homes[:3].assign(neighborhood=["NAmes", "Atlantis", None]).to_csv("new.csv", index=False)
    assert "'neighborhood', taken as a gap: 1." in run("predict model new.csv").err


def test_fit_takes_weights_and_leaves_out_what_it_is_told_to(run, homes):
    homes.assign(price=homes.price.where(homes.age > 0), blank=None).to_csv("homes.csv")
    options = "--weight lot_area --ignore age --categorical overall_quality --drop-missing"
    assert f"Skipped {(homes.age <= 0).sum()} of 586 rows" in run(f"{FIT} {options}").err
    kept = homes[homes.age > 0].astype({"overall_quality": "category"})
    X = kept.drop(columns=["price", "age", "lot_area"])
    expected = forest().fit(X, kept.price, kept.lot_area).predict(X)
    assert_array_equal(fr.load("model").predict(X), expected)


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("fit bad --target y", "", "bad is empty"),
        ("fit bad --target y", "x,y\n", "no rows"),
        ("fit bad --target y", "x,y\n1,2\n2,NaN\n", "NaN in 1 of 2 rows, first in data row 2"),
        ("fit bad --target y", "x,y\n1,2\n2,inf\n", "infinite in data row 2"),
        ("fit bad --target y", "x,y\n1,low\n", "holds 'low'"),
        ("fit bad --target y", "x,y\n1,2\n3,4\n5\n6,7\n", "Line: 4"),
        ("fit bad --target y", "x,y\n" + "1,2\n" * 20 + "x,y,z\n" + "1,2,3\n" * 90, "Line: 22"),
        ("fit bad --target y", "y\n1\n", "no column left"),
        ("fit nowhere.csv --target y", "", "nowhere.csv: No such file"),
        ("fit homes.csv --target prise", "", "Did you mean 'price'"),
        ("fit homes.csv --target price --model tree", "", "Choose from auto, boosted"),
        ("fit homes.csv --target price --set trees=3", "", "'trees'"),
        ("predict model bad", "lot_area,age\n1,2\n", "no column 'neighborhood'"),
        ("predict model homes.csv --quantiles 50", "", "For 50%, pass 0.5"),
        ("predict model homes.csv --coverage 90", "", "For 90%, pass 0.9"),
        ("predict model homes.csv --kind widest", "", "'shortest'"),
        ("predict model bad", "lower\n1\n", "already has a column 'lower'"),
        ("predict bad homes.csv", "PK\x03\x04", "cut short or damaged"),
    ],
)
def test_errors_are_clear_and_nothing_is_written(run, homes, line, content, message):
    Path("bad").write_text(content)
    Path("out").write_text("old")
    before = set(Path().iterdir())
    assert message in run(f"{line} -o out").error
    assert Path("out").read_text() == "old"
    assert set(Path().iterdir()) == before


def test_inputs_are_never_overwritten(run, homes):
    assert "would overwrite" in run("fit homes.csv --target price -o homes.csv").error
    assert "would overwrite" in run("predict model homes.csv -o model").error
    assert "does not exist" in run("predict model homes.csv -o no/out.csv").error


def test_regress_gives_what_the_library_gives(run, homes):
    line = "regress homes.csv log(PRICE)~Age+living_area --quantiles 0.1,0.9 --cluster neighborhood"
    assert "Quantile 0.9" in run(f"{line} -o terms.csv").out
    fit = fr.quantreg("log(price) ~ age + living_area", homes, [0.1, 0.9], cluster="neighborhood")
    for found in (pd.read_csv("terms.csv"), pd.DataFrame(json.loads(run(f"{line} --json").out))):
        pd.testing.assert_frame_equal(found.drop(columns="term"), fit.tidy().drop(columns="term"))
    assert "Did you mean 'age'" in run("regress homes.csv price~agee").error

    fr.save(fit, "fit")
    assert_allclose(
        pd.read_csv(io.StringIO(run("predict fit homes.csv").out)).upper,
        fit.predict_interval(homes)[:, 1],
    )


def test_a_linear_model_from_the_command_line(run, homes):
    run("fit homes.csv --target price --model linear -o linear")
    assert "90% intervals covered" in run("evaluate linear homes.csv --target price").out
