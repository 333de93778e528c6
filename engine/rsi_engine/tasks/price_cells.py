"""Reads one cell of a table of prices, as a date or as a price, in a given style."""

import datetime
import re
from typing import NamedTuple

from dateutil import parser

NUMERIC_DATE = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})\b")
_SPREADSHEET_DAY = re.compile(r"\d{5}([.,]\d*)?")
_UNIX_TIME = re.compile(r"\d{10}(\d{3})?(\.0+)?")  # In seconds or milliseconds.
# A part that a date leaves out comes from the parser's default, so two defaults reveal it.
_DEFAULTS = (datetime.datetime(2000, 1, 1), datetime.datetime(2001, 3, 2))
_CURRENCY_AND_SPACING = re.compile(r"(?i)us\$|usd|eur|[$€£¥\s'’]")
_UNGROUPED = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class NumberStyle(NamedTuple):
    """Says how a country writes large numbers."""

    separator: str  # It stands between groups of digits.
    point: str
    grouped: str  # The pattern of a number that has separators.


NUMBER_STYLES = (
    NumberStyle(",", ".", r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),  # 123,456.7
    NumberStyle(".", ",", r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),  # 123.456,7
    NumberStyle(",", ".", r"[-+]?[1-9]\d?(,\d{2})*,\d{3}(\.\d*)?"),  # 1,23,456.7
)


def parse_price(text: str, style: NumberStyle) -> float | None:
    """Returns the number in a cell, or None if it is not one in this style."""
    number = _CURRENCY_AND_SPACING.sub("", text)
    if style.separator in number and not re.fullmatch(style.grouped, number):
        return None
    number = number.replace(style.separator, "").replace(style.point, ".")
    if not _UNGROUPED.fullmatch(number):
        return None
    return float(number)


def parse_date(text: str, day_first: bool) -> datetime.date | None:
    """Returns the date in a cell, or None if it is not a whole date in this order."""
    if _SPREADSHEET_DAY.fullmatch(text):
        return datetime.date(1899, 12, 30) + datetime.timedelta(days=int(text[:5]))
    if _UNIX_TIME.fullmatch(text):
        return datetime.date(1970, 1, 1) + datetime.timedelta(seconds=int(text[:10]))
    numeric = NUMERIC_DATE.match(text)
    order = day_first and numeric is not None
    try:
        first, second = (
            parser.parse(text, default=default, dayfirst=order, ignoretz=True)
            for default in _DEFAULTS
        )
    except (ValueError, ArithmeticError):
        return None
    if first != second:
        return None
    # The parser swaps the day and the month if the order that it was given does not fit.
    if numeric and first.day != int(numeric[1 if day_first else 2]):
        return None
    return first.date()
