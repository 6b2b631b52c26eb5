"""How people's files spell gaps, numbers and dates."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

GAPS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>"})
# These could be labels, but not numbers or dates.
NUMERIC_GAPS = GAPS | {"none", "missing", ".", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}

_TRUTHS = {"true": 1.0, "false": 0.0}
_CURRENCY = re.compile(r"\s?[$€£¥]\s?")
_NUMBERS = {
    decimal: re.compile(
        rf"([-+]?(?:[1-9]\d{{0,2}}(?:[{thousands}\s'\u2019]\d{{3}})+|\d*))"
        rf"(?:\{decimal}(\d*))?([eE][-+]?\d+)?"
    )
    for decimal, thousands in (".,", ",.")
}
# One number with a unit or sign, as in "12%", "(3.5)" or "4 kg", but not "A12", "3rd" or "18-24".
_NEARLY_NUMBER = re.compile(
    r"[-+(]?\d[\d.,]*(?:\)|-|\s?%| [a-zA-Z]{1,3}\d?)?|\d+[.,]\d+[a-zA-Z]{1,3}"
)

ISO = "ISO8601"
_DAYS = [
    *(
        separator.join((*order, year))
        for separator in "/.-"
        for year in ("%Y", "%y")
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
    "%y-%m-%d",
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%d %b %y", "%b %Y", "%B %Y", "%b-%y", "%b-%Y", "%m/%Y"),
]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_QUARTER = re.compile(r"^(\d{4})[- ]?Q([1-4])$")
_NEARLY_DATE = re.compile(
    r"\d{1,4}([-/. ])(?:\d\d?|[a-zA-Z]{3,9})\1\d{1,4}(?:$|[ T])|[a-zA-Z]{3,9} \d\d?, \d{4}"
    r"|(?:19|20)\d\d-[01]\d$"
)


def parse_number(text: str, decimal: str) -> float | None:
    """Allows a currency sign, and thousands separators where they really mark off thousands."""
    match = _NUMBERS[decimal].fullmatch(_CURRENCY.sub("", text, 1).replace("\N{MINUS SIGN}", "-"))
    if match is None:
        return _TRUTHS.get(text.lower())
    whole, fraction, exponent = match.groups("")
    try:
        return float(f"{re.sub('[^-0-9]', '', whole)}.{fraction}{exponent}")
    except ValueError:  # no digits at all
        return None


def decimal_marks_proved(texts: Iterable[str]) -> set[str]:
    """The marks that some value needs: 1.5 needs the point, but 1.500 could be 1500."""
    proved = set()
    for text in texts:
        marks = [mark for mark in ".," if parse_number(text, mark) is not None]
        if len(marks) == 1:
            proved.add(marks[0])
    return proved


def looks_numeric(text: str) -> bool:
    is_number = any(parse_number(text, mark) is not None for mark in ".,")
    return is_number or _NEARLY_NUMBER.fullmatch(text) is not None


def looks_like_code(text: str) -> bool:
    """Nobody writes a quantity as 02139."""
    return len(text) > 2 and text.isdigit() and text.startswith("0")


def looks_like_date(text: str) -> bool:
    return _NEARLY_DATE.match(text) is not None and parse_number(text, ".") is None


def parse_dates(texts: list[str], date_format: str) -> pd.DatetimeIndex:
    """In UTC, with NaT for text that does not fit."""
    texts = [_QUARTER.sub(_first_month, text.removesuffix(" UTC")) for text in texts]
    return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True).tz_localize(None)


def _first_month(quarter: re.Match[str]) -> str:
    return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"


def best_date_formats(texts: list[str], preferred: str | None = None) -> list[str]:
    """The formats that read the most values, one for each different reading."""
    probes = texts[:: len(texts) // 5 + 1]
    formats = [ISO]
    if not texts or parse_dates(probes, ISO).isna().any():
        formats += [day + time for day in _DAYS for time in _TIMES]
        formats = [form for form in formats if parse_dates(probes, form).notna().any()] or [ISO]
    readings = {form: parse_dates(texts, form) for form in formats}
    most = max(np.count_nonzero(dates.notna()) for dates in readings.values())
    if preferred in readings and readings[preferred].notna().sum() == most:
        return [preferred]
    distinct = {
        tuple(dates): form for form, dates in readings.items() if dates.notna().sum() == most
    }
    return list(distinct.values())
