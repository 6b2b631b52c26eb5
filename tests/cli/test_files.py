"""Each command on files as people have them."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fractile as fr
from fractile.cli.selection import reasons_to_leave_out

FIT = "--target price --model ridge -o model"


@pytest.fixture
def homes(run, ames):
    table = ames[0].assign(price=ames[1])[::10].reset_index(drop=True)
    table["sold"] = pd.date_range("2024-01-01", periods=len(table))
    table.to_csv("homes.csv", index=False)
    return table


def predictions(run, line):
    assert run(f"fit {line} {FIT}").error is None
    return pd.read_csv(io.StringIO(run("predict model homes.csv").out)).upper


def test_workbooks_gzip_and_standard_input_read_like_the_file(run, homes, monkeypatch):
    expected = predictions(run, "homes.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        homes.to_excel(book, sheet_name="Sales", index=False, startrow=2)
        book.sheets["Sales"]["A1"] = "Homes sold"
        homes[:3].to_excel(book, sheet_name="Notes")
    Path("homes.csv.gz").write_bytes(gzip.compress(Path("homes.csv").read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(homes.to_parquet())))
    for name in ("book.xlsx#Sales", "homes.csv.gz", "-"):
        assert_array_equal(predictions(run, name), expected)
    assert "Name one, as in 'book.xlsx#Sales'" in run(f"fit book.xlsx {FIT}").error
    assert "would overwrite" in run("fit book.xlsx#Sales --target price -o book.xlsx").error


def test_ids_and_letter_case_do_not_mislead(run, homes):
    expected = predictions(run, "homes.csv")
    messy = homes.assign(
        line=range(1, 294), OrderID=7 * homes.index[::-1], ref=[f"A{i}" for i in homes.index]
    )
    assert not reasons_to_leave_out(
        pd.DataFrame(dict.fromkeys(["no_of_staff", "price_index", "dose"], np.arange(99.0))), False
    )
    messy.loc[messy.neighborhood.eq("NAmes") & (messy.index % 4 == 0), "neighborhood"] = "NAMES"
    messy.to_csv("messy.csv", index=False)
    assert_array_equal(predictions(run, "messy.csv"), expected)
    summary = json.loads(run(f"fit messy.csv {FIT} --json").out)
    assert summary["left_out"] == dict.fromkeys(["line", "OrderID", "ref"], "an id")
    assert list(
        json.loads(run(f"fit messy.csv {FIT} --features LINE,age --json").out)["features"]
    ) == ["line", "age"]


def test_doubtful_values_are_read_as_they_were_in_training(run, homes):
    homes[["sold", "price"]].assign(x=homes.age + 0.5).to_csv(
        "homes.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y"
    )
    assert "date, as %d/%m/%Y" in run(f"fit homes.csv {FIT}").out
    Path("new.csv").write_text("sold;x\n01/02/2024;1,234\n")
    expected = fr.load("model").predict(
        pd.DataFrame({"sold": [pd.Timestamp("2024-02-01")], "x": 1.234})
    )
    assert json.loads(run("predict model new.csv --json").out)[0]["q0.5"] == expected[0]


def test_every_report_is_written(run, homes):
    for line, words in {
        f"fit homes.csv {FIT}": "74 rows that were held out from a fit on 219 others",
        "evaluate model homes.csv --target price": "Judged on 293 rows",
        "regress homes.csv price~age": "Which terms matter?",
        "forecast homes.csv --time sold --target price --horizon 2": "2024-10-21",
    }.items():
        assert run(f"{line} --report r.html").error is None
        assert words in Path("r.html").read_text(encoding="utf-8")
    assert "Both outputs" in run(f"fit homes.csv {FIT} --report model").error


def test_impute_fills_gaps_in_the_files_own_spelling_and_nothing_else(run):
    rng = np.random.default_rng(0)
    big = rng.random(200) < 0.5
    whole = pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(200)],
            'cell"; --': np.where(big, "1.200,50", "3,25"),
            "position": np.where(big, "31.01.2024", "01.02.2023"),
            "own": np.where(big, "big", "small"),
        }
    )
    gaps = whole.copy()
    for j in (1, 2, 3):
        gaps.iloc[j::9, j] = "NA"
    gaps.to_csv("gaps.csv", sep=";", index=False)
    assert "an id, left as it is" in run("impute gaps.csv --imputations 2 -o out.csv").err
    filled = pd.read_csv("out.csv", sep=";", dtype=str)
    assert list(filled.pop("imputation")) == ["1"] * 200 + ["2"] * 200
    pd.testing.assert_frame_equal(filled, pd.concat([whole] * 2, ignore_index=True))
