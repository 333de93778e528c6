"""Daily prices, as Coin Metrics, Yahoo Finance, CoinGecko or a spreadsheet saves them."""

import contextlib
import csv
import datetime
import itertools
import math
import random
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from dateutil import parser

from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_text

MAX_BYTES, MOST_DAYS, FEWEST_DAYS = 20_000_000, 50_000, 7
T = TypeVar("T")
Series = list[tuple[datetime.date, float]]
_DATE_NAMES = ("date", "day", "time", "timestamp", "snappedat", "datetime", "timeopen", "datum")
_PRICE_NAMES = (
    "priceusd",
    "close",
    "closeprice",
    "closingprice",
    "adjclose",
    "price",
    "closelast",
    "referencerateusd",
)
_MISSING = ("", "null", "nan", "na", "n/a", "#n/a", "none", "-", "–", "—")
_NUMERIC_DATE = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})\b")
_HEADER_LINES = 30
_DAY = datetime.timedelta(1)


class _Row(NamedTuple):
    line: int
    date: str
    price: str


class _Bad(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(f", line {line}: {cause}" if line else f": {cause}")


def synthetic() -> Series:
    """Ten years of a random walk whose drift and volatility change now and then."""
    rng, price, series = random.Random("prices"), 1000.0, Series()
    drift, volatility = 0.0, 0.03
    for day in range(3653):
        if rng.random() < 1 / 120:
            drift, volatility = rng.gauss(0.0008, 0.003), rng.uniform(0.015, 0.05)
        price *= math.exp(rng.gauss(drift, volatility))
        series.append((datetime.date(2000, 1, 1) + day * _DAY, float(f"{price:.6g}")))
    return series


def read_prices(path: Path) -> Series:
    """Oldest first, with a price for every day."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        rows = _rows(read_text(path, MAX_BYTES))
        days = sorted(zip(_dates(rows), _prices(rows), rows, strict=True))
        for (before, old, _), (day, new, row) in itertools.pairwise(days):
            if day == before and new != old:
                raise _Bad(row.line, f"{day} has two prices; give one a day")
            if day - before > _DAY:
                raise _Bad(row.line, f"there is a gap: no price for {before + _DAY}")
        series = list({day: price for day, price, _ in days}.items())
        if len(series) < FEWEST_DAYS:
            raise _Bad(
                None, f"it has {len(series)} days of prices, and {FEWEST_DAYS} are the fewest"
            )
    except (_Bad, csv.Error) as problem:
        raise UsageError(f"{path}{': ' * isinstance(problem, csv.Error)}{problem}.") from None
    return series


def _rows(text: str) -> list[_Row]:
    lines = unicodedata.normalize("NFKC", text).split("\n")
    first, separator, date_column, price_column, width = _layout(lines[:_HEADER_LINES])
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    rows = []
    for cells in reader:
        line = first + reader.line_num
        date, price = (
            cells[n].strip().lstrip("'") if n < len(cells) else ""
            for n in (date_column, price_column)
        )
        is_note = "".join(cells).lstrip().startswith("#")
        # Anything else is a blank, a second header or a total. A lost day shows as a gap.
        if re.search(r"\d", date) and not is_note and (len(cells) > 1 or date[0].isdigit()):
            if any(cell.strip() for cell in cells[width:]):
                raise _Bad(
                    line,
                    f"it has too many columns; quote any value with {separator!r} in it",
                )
            rows.append(_Row(line, date, price))
        elif (
            not date
            and re.search(r"\d", price)
            and not is_note
            and not re.search("[a-z]", "".join(cells), re.I)
        ):
            raise _Bad(line, "the date is missing")
        if len(rows) > MOST_DAYS:
            raise _Bad(None, f"it has over {MOST_DAYS:,} rows; give one price a day")
    # Coin Metrics lists days before there was a market, and today before it has closed.
    priced = [n for n, row in enumerate(rows) if row.price.lower() not in _MISSING]
    if not priced:
        raise _Bad(None, "it has no prices")
    return rows[priced[0] : priced[-1] + 1]


def _layout(lines: list[str]) -> tuple[int, str, int, int, int]:
    """The first line of data, the separator, the columns of date and price, and how many."""
    for (number, line), separator in itertools.product(enumerate(lines), "\t;|,"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
        below = [
            each.split(separator)[0].strip().lower() for each in lines[number + 1 : number + 3]
        ]
        if below == ["ticker", "date"]:  # yfinance's three-line header.
            names[0], number = "date", number + 2
        date = _column(names, _DATE_NAMES)
        others = [n for n, name in enumerate(names) if name and n != date]
        price = _column(names, _PRICE_NAMES)
        if (
            date is not None
            and price != date
            and (price is not None or (len(others) == 1 and not re.search(r"\d", line)))
        ):
            return number + 1, separator, date, others[0] if price is None else price, len(cells)
        if len(cells) == 2 and _is_date(cells[0]) and re.fullmatch(r"\W*[\d.,' ]+", cells[1]):
            return number, separator, 0, 1, 2
    raise _Bad(None, "it needs a header that names a date column, and a price or close column")


def _column(names: list[str], wanted: Sequence[str]) -> int | None:
    """Exact names first; then such as `Close (USD)` or `BTC / USD Denominated Closing Price`."""
    exact = (names.index(name) for name in wanted if name in names)
    loose = (
        n for w in wanted for n, name in enumerate(names) if name.startswith(w) or name.endswith(w)
    )
    return next(itertools.chain(exact, loose), None)


def _is_date(text: str) -> bool:
    with contextlib.suppress(ValueError, OverflowError):
        return bool(text.strip()[:1].isdigit() and _date(text.strip(), day_first=False))
    return False


def _dates(rows: list[_Row]) -> list[datetime.date]:
    numeric = [(row, found) for row in rows if (found := _NUMERIC_DATE.match(row.date))]
    day_first, month_first = (any(int(found[part]) > 12 for _, found in numeric) for part in (1, 2))
    if day_first == month_first and (
        unsure := [row for row, found in numeric if int(found[1]) != int(found[2])]
    ):
        raise _Bad(
            unsure[0].line,
            f"{unsure[0].date} is ambiguous: day first, or month first? Write dates as 2024-01-31",
        )
    return _each(rows, lambda row: _date(row.date, day_first=day_first), "date")


def _date(text: str, *, day_first: bool) -> datetime.date:
    if re.fullmatch(r"\d{5}([.,]\d*)?", text):  # A spreadsheet's day number.
        return datetime.date(1899, 12, 30) + int(text[:5]) * _DAY
    if re.fullmatch(r"\d{10}(\d{3})?(\.0+)?", text):  # Unix seconds or milliseconds.
        return datetime.date(1970, 1, 1) + int(text[:10]) // 86_400 * _DAY
    day_first = day_first and bool(_NUMERIC_DATE.match(text))
    # Two defaults, to notice a part that the text does not give.
    first, second = (
        parser.parse(
            text,
            default=datetime.datetime(2000 + n, 1 + 2 * n, 1 + n),
            dayfirst=day_first,
            ignoretz=True,
        ).date()
        for n in (0, 1)
    )
    if first != second:
        raise ValueError(text)
    return first


def _prices(rows: list[_Row]) -> list[float]:
    def bare(row: _Row) -> str:
        return re.sub(r"(?i)us\$|usd|eur|[$€£¥\s'’]", "", row.price)

    def read(row: _Row, point: str) -> float:
        group = "," if point == "." else "."
        grouped = rf"[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}"
        form = rf"\+?(\d*|{grouped})([{point}]\d*)?([eE][-+]?\d+)?"
        if not re.fullmatch(form, bare(row)):
            raise ValueError(row.price)
        return float(bare(row).replace(group, "").replace(point, "."))

    def readable(point: str) -> int:
        count = 0
        for row in rows:
            with contextlib.suppress(ValueError):
                count += read(row, point) >= 0
        return count

    counts = {point: readable(point) for point in ".,"}
    prices = _each(rows, lambda row: read(row, max(counts, key=counts.__getitem__)), "price")
    for row, price in zip(rows, prices, strict=True):
        if counts[","] == counts["."] and price != read(row, ","):
            raise _Bad(
                row.line,
                f"{row.price} is ambiguous: decimals, or thousands? Save prices with two decimals",
            )
        if not 1e-12 < price < 1e12:
            raise _Bad(row.line, f"the price must be above 0 and below 1e12, not {row.price}")
    return prices


def _each(rows: list[_Row], read: Callable[[_Row], T], what: str) -> list[T]:
    values = []
    for row in rows:
        try:
            values.append(read(row))
        except (ValueError, OverflowError):
            text = getattr(row, what)
            cause = (
                f"there is a gap: no price for {row.date}"
                if text.lower() in _MISSING
                else f"{text[:40]!r} is not a {what}"
            )
            raise _Bad(row.line, cause) from None
    return values
