"""Reads a column of dates as people write them, and notices one that was not named."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dateutil import parser

from longdoc.errors import LongdocError
from longdoc.readers.labels import as_text
from longdoc.readers.rows import SAMPLE, Row

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_NAMES = re.compile(r"(?i)date|datum|fecha|year|time|created|published")
_MISSING = {"", "na", "n/a", "nan", "nat", "null", "none", "-", "?", "unknown"}
_EXCELS_DAY_0, _JANUARY_1 = datetime(1899, 12, 30), datetime(1, 1, 1)


def _from_number(number: float) -> datetime:
    """Read a year, 20240301, 202403, Excel's count of days, or Unix time in any unit."""
    for low, high, form in ((1e3, 3e3, "%Y"), (1e5, 3e5, "%Y%m"), (1e7, 3e7, "%Y%m%d")):
        if low <= number < high:
            return datetime.strptime(f"{number:.0f}", form)
    if 1e4 <= number < 8e4:
        return _EXCELS_DAY_0 + timedelta(number)
    if not 1e8 <= number < 1e19:
        raise ValueError(number)
    while number >= 1e11:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _parsed(text: str, is_day_first: bool, form: str | None) -> date:
    if form:
        return datetime.strptime(text, form).date()
    if re.fullmatch(r"\d+(\.\d+)?", text) and not re.fullmatch(r"\d\d?\.\d{4}", text):
        return _from_number(float(text)).date()
    text = re.sub(r"(?i)^(\d{4})[- ]?q([1-4])$", lambda q: f"{q[1]}-{3 * int(q[2]) - 2}", text)
    text = re.sub(r"^(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3", text)
    text = re.sub(r"^(\d\d?)\.(\d{4})$", r"\2-\1", text)
    with warnings.catch_warnings(action="ignore"):  # of a time zone's name, which plays no part
        day_first = is_day_first and bool(_DAY_AND_MONTH.match(text))
        parsed = parser.parse(text, default=_JANUARY_1, dayfirst=day_first)
    if parsed.year < 1000:
        raise ValueError(text)
    return parsed.date()


def _is_day_first(texts: Sequence[str], places: Sequence[str], column: str) -> bool:
    found = [(m, at) for t, at in zip(texts, places, strict=True) if (m := _DAY_AND_MONTH.match(t))]
    day_first, month_first = ([(m, at) for m, at in found if int(m[n]) > 12] for n in (1, 3))
    if day_first and month_first:
        (one, here), (other, there) = day_first[0], month_first[0]
        raise LongdocError(
            f"{here}, column '{column}': '{one[0]}' has the day first, and '{other[0]}' at {there} "
            "has the month first. Write all dates in one way, such as 2024-03-31."
        )
    unclear = next(((m, at) for m, at in found if int(m[1]) != int(m[3])), None)
    if unclear and not day_first and not month_first:
        match, place = unclear
        day, month = (
            match[2].join([*order, "%Y" if len(match[4]) == 4 else "%y"])
            for order in (("%d", "%m"), ("%m", "%d"))
        )
        raise LongdocError(
            f"{place}, column '{column}': the order of day and month in '{match[0]}' is ambiguous, "
            f"and no other date settles it. Add --date-format '{day}' if the day is first, or "
            f"'{month}'."
        )
    return bool(day_first)


def read_dates(rows: Sequence[Row], column: str, form: str | None) -> list[int | None]:
    """Return each row's day, as `date.toordinal` counts it, or None where it has none."""
    texts, places = [as_text(row.cells.get(column)) for row in rows], [row.place for row in rows]
    is_day_first = not form and _is_day_first(texts, places, column)
    days: dict[str, int | None] = {}
    for text, place in zip(texts, places, strict=True):
        if text in days or text.casefold() in _MISSING:
            continue
        try:
            # A format may leave out the time of day.
            given = text.split()[0] if form and " " not in form else text
            days[text] = _parsed(given, is_day_first, form).toordinal()
        except (ValueError, OverflowError) as error:
            raise LongdocError(
                f"{place}, column '{column}': '{text[:40]}' is not a date"
                f"{f' of the form {form}' if form else ''}. Write it like 2024-03-31, leave it "
                "empty, or say how it is written, as in --date-format '%d.%m.%Y'."
            ) from error
    return list(map(days.get, texts))


def _looks_like_date(cell: Any, is_named: bool) -> bool:
    text = as_text(cell)
    try:
        return (
            len(text) < 50
            and (is_named or not re.fullmatch(r"\d+\.?\d*|\d+\.\d+\.\d\d?", text))
            and bool(_parsed(text, False, None))
        )
    except (ValueError, OverflowError):
        return False


def date_column(columns: Sequence[str], rows: Sequence[Row]) -> str | None:
    """Return the first of these columns that holds various dates. Numbers need a telling name."""
    sample = rows[:: len(rows) // SAMPLE + 1]
    for column in columns:
        cells = list({as_text(row.cells.get(column)) for row in sample} - {""})
        some, is_named = sorted(cells)[:: len(cells) // 20 + 1], bool(_NAMES.search(column))
        if len(cells) > 2 and sum(_looks_like_date(c, is_named) for c in some) >= 0.8 * len(some):
            return column
    return None
