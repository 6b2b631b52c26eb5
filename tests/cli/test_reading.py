import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fractile.cli.reading import Reader
from fractile.core.schema import Feature

CLEAN = "size,town,sold\n1234.5,a,2024-01-31\n,b,2024-02-01\n-0.25,,\n"


@pytest.fixture
def read(tmp_path):
    def read(text, decimal=None, date_format=None, name="it's [a] file*.csv"):
        (tmp_path / name).write_bytes(text.encode())
        reader = Reader(tmp_path / name, decimal, date_format)
        return reader.read({name: Feature(name, reader.kind_of(name)) for name in reader.types})

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,50 €").replace("0.25", "0,25"),
        CLEAN.replace("1234.5", '"$1,234.50"'),
        CLEAN.replace(",", " , "),
        "Homes sold\n\n" + CLEAN,
        "Exported:,2024-03-01,\n" + CLEAN,
        "Homes sold,,\n,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n,b", "\n#N/A,b").replace(",,", ",NA,-"),
        CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
        CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24"),
        CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", "1 Feb 2024"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    table = read(text)
    assert list(table) == ["size", "town", "sold"]
    assert_array_equal(table["size"], [1234.5, np.nan, -0.25])
    assert table.town.astype(object).fillna("gap").tolist() == ["a", "b", "gap"]
    assert table.sold.tolist() == pd.to_datetime(["2024-01-31", "2024-02-01", None]).tolist()


def test_doubt_is_an_error_that_names_the_option(read):
    numbers, dates = "x;y\n1.234;1\n5.678;2\n", "x,y\n01/02/2024,1\n03/04/2024,2\n"
    with pytest.raises(ValueError, match=r"could be 1\.234 or 1234.*--decimal"):
        read(numbers)
    assert read(numbers, decimal=",").x.tolist() == [1234, 5678]
    with pytest.raises(ValueError, match="--date-format '%d/%m/%Y'"):
        read(dates)
    assert read(dates, date_format="%d/%m/%Y").x.dt.month.tolist() == [2, 4]


@pytest.mark.parametrize("cells", [["1", "2", "3", "oops"], ["12%", "7.5%"], ["4 kg", "5 kg"]])
def test_a_numeric_column_never_becomes_a_category(read, cells):
    with pytest.raises(ValueError, match="'x' is read as numbers, but holds"):
        read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))


def test_a_stray_word_far_down_is_found(read):
    with pytest.raises(ValueError, match="holds 'oops'"):
        read("x,y\n" + "1.5,2\n" * 200_000 + "oops,2\n")


def test_a_row_of_totals_is_no_observation(read):
    rows = "town,x,y\na,1,10\nb,2,20\nc,3,30\nd,3,25\n"
    assert len(read(rows + "Total,9,85\n")) == 4
    assert len(read(rows + "e,10,80\n")) == 5


def test_a_column_without_a_name_does_not_make_data_the_header(read):
    assert read("x,y,\n1,2,\n3,4,check\n5,6,\n").x.tolist() == [1, 3, 5]


def test_namibia_is_no_gap_and_one_padded_number_is_no_code(read):
    table = read(
        "land,n\nNA,007\n" + "".join(f"{'US' if n % 2 else 'DE'},{n}\n" for n in range(100, 160))
    )
    assert table.iloc[0].tolist() == ["NA", 7]


def test_names_and_labels_stay_text(read):
    table = read('"x""; DROP TABLE source; --",y\n#1 \'a\',1\nb,2\nc,3\n')
    assert table['x"; DROP TABLE source; --'].tolist() == ["#1 'a'", "b", "c"]


def test_a_file_of_nothing_but_decimal_commas(read):
    assert read("x;y\n1,5;2,5\n0,5;1,5\n").to_dict("list") == {"x": [1.5, 0.5], "y": [2.5, 1.5]}


@pytest.mark.parametrize(
    "cells", [["18-24", "65+"], ["08:30", "17:00"], ["10-AB-0"], ["02139", "10001"]]
)
def test_labels_made_of_digits_are_labels(read, cells):
    assert read("x,y\n" + "".join(f"{cell},1\n" for cell in cells)).x.tolist() == cells
