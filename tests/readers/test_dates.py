"""Dates as people write them, and the splits that follow them."""

import csv
from datetime import date, timedelta

import pytest

from longdoc.errors import LongdocError
from longdoc.readers.collection import read_collection
from longdoc.readers.dates import date_column, read_dates
from longdoc.readers.options import FileOptions
from longdoc.readers.rows import Row
from longdoc.readers.splitting import split_collection


def rows(*cells, column="when"):
    return [Row(f"line {n}", {column: cell}) for n, cell in enumerate(cells, 2)]


@pytest.mark.parametrize(
    "cells",
    [
        *(["2024-03-01"], ["2024/3/1"], ["2024-03-01T09:30:00+02:00"], [20240301], ["202403"]),
        *(["1 March 2024"], ["Mar 1st, 2024"], ["March 2024"], ["01-Mar-24"], ["2024年3月1日"]),
        *(["Fri, 01 Mar 2024 09:30:00 CET"], [45352], [1709285400], [1709285400000.0]),
        *(["2024-03"], ["03/2024"], ["03.2024"], [date(2024, 3, 1)]),
        *(["01.03.2024", "31.03.2024"], ["3/1/24 9:30", "3/31/24"], ["2024-03-01", "31/3/2024"]),
    ],
)
def test_the_first_of_march(cells):
    assert read_dates(rows(*cells), "when", None)[0] == date(2024, 3, 1).toordinal()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1/1/2024", "01/03/2024"], r"line 3.*ambiguous.*--date-format '%d/%m/%Y'"),
        (["31/03/2024", "03/30/2024"], "line 2.*day first.*line 3 has the month first"),
        (["2024-03-01", "soon"], "line 3, column 'when': 'soon' is not a date"),
        (["March"], "not a date"),
        (["17"], "not a date"),
    ],
)
def test_what_cannot_be_read_is_named(cells, message):
    with pytest.raises(LongdocError, match=message):
        read_dates(rows(*cells), "when", None)


def test_a_format_settles_the_order_and_a_gap_stays_one():
    days = read_dates(rows("01/03/2024 10:00", "NA", None), "when", "%m/%d/%Y")
    assert days == [date(2024, 1, 3).toordinal(), None, None]


@pytest.mark.parametrize(
    ("column", "cells", "is_found"),
    [
        ("x", ["2024-03-01", "2023-01-09", "2022-12-30"], True),
        ("year", [2019, 2020, 2021], True),
        ("words", [2019, 2020, 2021], False),
        ("author", ["May", "June", "August"], False),
        ("version", ["1.2.3", "2.10.4", "3.1.1"], False),
    ],
)
def test_a_column_of_dates_is_noticed(column, cells, is_found):
    assert bool(date_column([column], rows(*cells, column=column))) == is_found


def test_the_splits_follow_the_days_and_cut_through_none(tmp_path):
    days = [date(2020, 1, 1) + timedelta(n * 37 % 100 // 4) for n in range(100)]
    with (tmp_path / "a.csv").open("w") as file:
        lines = ([f"the text of number {n}", "ab"[n % 2], day] for n, day in enumerate(days))
        csv.writer(file).writerows([["text", "label", "sent"], *lines])
    assert "add --date sent" in read_collection(FileOptions(path=file.name)).risks[0]
    train, dev, test = split_collection(
        read_collection(FileOptions(path=file.name, date="sent"))
    ).dates.values()
    assert max(train) < min(dev) and max(dev) < min(test) and len(test) == 16
